//! Sends many items at once, with as many under way as the link carries in good time, and sorts out the failures.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use settee_storage::{Bytes, Cursor};

use super::buckets::{Buckets, LARGE_BYTES, not_a_bucket};
use super::devices::Devices;
use super::items::{Fault, Items};
use crate::cluster::{ClusterError, Result};
use crate::series::forwarding::contents::PartKey;
use crate::series::forwarding::ledger::{KNOWN, Kind, Ledger};

/// The SDK's state for an item under way takes tens of kilobytes, which is most of a forwarder's memory.
const MAX_UNDER_WAY: usize = 128;
/// The bounds of the bytes under way.
const MIN_WINDOW: usize = 4 << 10;
const FIRST_WINDOW: usize = 32 << 10;
const MAX_WINDOW: usize = 1 << 20;
/// What an item counts for besides its value.
const JOB_BYTES: usize = 1 << 10;
/// A batch ends at any of these, so that the checkpoint moves and the snapshot is let go.
const MAX_JOBS: usize = 16 << 10;
const MAX_TIME: Duration = Duration::from_secs(2);
const MAX_DOUBTS: usize = 32;
const MAX_HELD_BYTES: usize = 1 << 20;
/// When so many have failed for no clear reason, and none has succeeded, the fault is upstream's and not theirs.
const MAX_SET_ASIDE_IN_A_ROW: usize = 1024;

/// One version of a local item.
pub(super) struct Job {
    pub key: Bytes,
    pub value: Bytes,
    pub is_json: bool,
    pub seq: u64,
    /// Whether the store will lose it by itself.
    pub expires: bool,
    /// Where the feed must go on from if this is not dealt with.
    pub before: Cursor,
}

/// What is known of upstream's copy of an item, as JSON.
type Note = Vec<u8>;

/// What came of a batch.
#[derive(Default)]
pub(super) struct Batch {
    /// How many items upstream now has.
    pub done: u64,
    /// Their keys, if those are wanted.
    pub done_keys: Option<Vec<Bytes>>,
    /// What is to be remembered of some of them across restarts, by key.
    pub notes: Vec<(Bytes, Note)>,
    pub refused: Vec<(Job, String)>,
    /// The first job that was neither sent nor refused, and why.
    pub failure: Option<(Cursor, ClusterError)>,
    /// Whether there were no more jobs.
    pub is_last: bool,
    /// The jobs whose fate is open, each with its place among all.
    failed: Vec<(usize, Job, Fault)>,
    held_bytes: usize,
}

/// What a forwarder keeps from batch to batch, and from connection to connection.
pub(super) struct Sender {
    buckets: Buckets,
    devices: Devices,
    window: Cell<usize>,
    set_aside_in_a_row: Cell<usize>,
    /// How many readings upstream has acknowledged.
    pub readings: Cell<u64>,
}

/// Where a batch goes, and where it comes from.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub kind: Kind,
    pub items: &'a Items,
    pub ledger: &'a Ledger,
}

impl Sender {
    pub fn new(upstream: &str) -> Self {
        Self {
            buckets: Buckets::new(upstream),
            devices: Devices::new(upstream),
            window: Cell::new(FIRST_WINDOW),
            set_aside_in_a_row: Cell::new(0),
            readings: Cell::new(0),
        }
    }

    /// Every job that it takes from `next` is sent, is refused, or is at or after the batch's failure.
    pub async fn send(
        &self,
        route: Route<'_>,
        mut batch: Batch,
        mut next: impl FnMut() -> Result<Option<Job>>,
    ) -> Result<Batch> {
        let (started, mut places, mut is_last) = (Instant::now(), 0..MAX_JOBS, false);
        let first_tries = |batch: &Batch| {
            let has_room = batch.failed.len() < MAX_DOUBTS && batch.held_bytes < MAX_HELD_BYTES;
            let place = places.next().filter(|&place| place == 0 || has_room && started.elapsed() < MAX_TIME);
            let Some(place) = place else { return Ok(None) };
            let job = next()?;
            is_last = job.is_none();
            Ok(job.map(|job| (place, job)))
        };
        self.run(route, &mut batch, first_tries).await?;
        batch.is_last = is_last;
        let mut verdict = self.judge(route.items, &mut batch).await;
        if verdict.is_ok() && !batch.failed.is_empty() {
            let mut doubtful = std::mem::take(&mut batch.failed).into_iter();
            let second_tries = |batch: &Batch| {
                Ok((batch.failed.len() < MAX_DOUBTS)
                    .then(|| doubtful.next().map(|(place, job, _)| (place, job)))
                    .flatten())
            };
            self.run(Route { items: &route.items.careful(), ..route }, &mut batch, second_tries).await?;
            batch.failed.extend(doubtful);
            verdict = self.judge(route.items, &mut batch).await;
        }
        let failed = std::mem::take(&mut batch.failed).into_iter();
        match verdict {
            Ok(()) => {
                self.set_aside_in_a_row.set(self.set_aside_in_a_row.get() + failed.len());
                batch.refused.extend(failed.map(|(_, job, fault)| (job, fault.into_reason())));
            }
            Err(reason) => {
                self.window.set(self.window.get().min(FIRST_WINDOW));
                let first = failed.min_by_key(|(place, ..)| *place);
                batch.failure =
                    first.map(|(_, job, _)| (job.before, ClusterError::about(&route.items.name, reason)));
            }
        }
        Ok(batch)
    }

    /// Fails, with the reason, if the batch's failures are the link's or upstream's rather than the items'.
    async fn judge(&self, items: &Items, batch: &mut Batch) -> Result<(), String> {
        let is_general = |(_, _, fault): &&(_, _, Fault)| matches!(fault, Fault::General(_));
        match batch.failed.iter().find(is_general).or(batch.failed.first()).map(|(_, _, fault)| fault) {
            Some(Fault::General(reason)) => Err(reason.clone()),
            Some(Fault::Doubtful(reason)) if self.set_aside_in_a_row.get() >= MAX_SET_ASIDE_IN_A_ROW => {
                Err(reason.clone())
            }
            Some(_) => items.probe().await.map_err(Fault::into_reason),
            None => Ok(()),
        }
    }

    async fn run(
        &self,
        route: Route<'_>,
        batch: &mut Batch,
        mut next: impl FnMut(&Batch) -> Result<Option<(usize, Job)>>,
    ) -> Result<()> {
        let (mut under_way, mut bytes) = (FuturesUnordered::new(), 0);
        let mut waiting = next(batch)?;
        loop {
            while let Some((place, job)) = waiting.take_if(|(_, job)| {
                bytes == 0 || under_way.len() < MAX_UNDER_WAY && bytes + job.weight() <= self.window.get()
            }) {
                bytes += job.weight();
                under_way.push(async move {
                    let started = Instant::now();
                    let outcome = self.send_one(route, &job).await;
                    (place, job, outcome, started.elapsed())
                });
                waiting = next(batch)?;
            }
            let Some((place, job, outcome, took)) = under_way.next().await else { return Ok(()) };
            bytes -= job.weight();
            self.adapt(job.weight(), took.div_duration_f64(route.items.patience), outcome.is_ok());
            if outcome.is_ok() {
                self.set_aside_in_a_row.set(0);
            }
            batch.add(place, job, outcome);
        }
    }

    /// Doubles the window in each round trip that is quick, and halves it in each that is slow.
    fn adapt(&self, weight: usize, share_of_patience: f64, is_done: bool) {
        let window = match share_of_patience {
            ..0.4 if is_done => self.window.get() + weight,
            0.7.. => self.window.get().saturating_sub(weight / 2),
            _ => return,
        };
        self.window.set(window.clamp(MIN_WINDOW, MAX_WINDOW));
    }

    async fn send_one(
        &self,
        Route { kind, items, ledger }: Route<'_>,
        job: &Job,
    ) -> Result<Option<Note>, Fault> {
        let key = str::from_utf8(&job.key)
            .map_err(|_| Fault::Refused("the SDK takes only keys in UTF-8".into()))?;
        if kind == Kind::Device {
            let now = Timestamp::from_nanosecond(ledger.readings.store().now().into()).unwrap_or_default();
            let agreed = self.devices.send(items, (key, &job.value), job.note(ledger), now).await?;
            return Ok(agreed.and_then(|agreed| serde_json::to_vec(&agreed).ok()));
        }
        let key = PartKey::parse(&job.key).filter(|_| job.is_json).ok_or_else(|| not_a_bucket("here"))?;
        let known = self.buckets.send(items, (key, &job.value), || job.note(ledger), &self.readings).await?;
        Ok((job.value.len() > LARGE_BYTES).then(|| serde_json::to_vec(&known).ok()).flatten())
    }
}

impl Job {
    fn note<T: DeserializeOwned>(&self, ledger: &Ledger) -> Option<T> {
        serde_json::from_slice(&ledger.row(KNOWN, &self.key).ok()??).ok()
    }

    fn weight(&self) -> usize {
        self.value.len() + JOB_BYTES
    }
}

impl Batch {
    pub fn listing_keys() -> Self {
        Self { done_keys: Some(Vec::new()), ..Self::default() }
    }

    fn add(&mut self, place: usize, job: Job, outcome: Result<Option<Note>, Fault>) {
        match outcome {
            Ok(note) => {
                self.done += 1;
                self.done_keys.iter_mut().for_each(|keys| keys.push(job.key.clone()));
                self.notes.extend(note.map(|note| (job.key, note)));
            }
            Err(fault) => {
                self.held_bytes += job.weight();
                match fault {
                    Fault::Refused(_) | Fault::Full => self.refused.push((job, fault.into_reason())),
                    _ => self.failed.push((place, job, fault)),
                }
            }
        }
    }
}

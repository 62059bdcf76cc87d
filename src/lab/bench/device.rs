//! One device's two writers, in simulated time.
//!
//! An event is a call reaching the store, where it is really made. Each writer has one call under way, so the
//! other's can come between its get and its replace. Devices share nothing, so each has a clock of its own.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::books::Books;
use super::model::Model;
use super::steps::{Job, Next, Steps};
use super::target::{Address, Call, Reply, Space, Target};
use super::workload::{Unit, Workload};
use super::{Bench, Result};
use crate::lab::ledger::Entry;

const WORKER: usize = 0;
const CHECKER: usize = 1;

pub struct Device<'a> {
    bench: &'a Bench,
    workload: &'a Workload,
    steps: Steps<'a>,
    rng: Rng,
    writers: [Writer; 2],
    /// When the next health check is due, and when it starts.
    next_check: Option<(Duration, Duration)>,
    pub unit: &'a Unit,
    pub last_reading: Option<Duration>,
    /// The items that hold its readings or their sums, oldest first.
    pub items: Vec<Held>,
    pub largest_item_bytes: usize,
    /// When the first reading arrived that an item had no room for.
    pub full_at: Option<Duration>,
}

pub struct Held {
    pub address: Address,
    pub last_reading: Duration,
    pub size: usize,
}

/// Does its jobs one at a time, in order.
#[derive(Default)]
struct Writer {
    /// Each with the time of its arrival.
    waiting: VecDeque<(Duration, Job)>,
    flight: Option<Flight>,
    idle_since: Duration,
}

/// A job, and its call on the way to the store.
struct Flight {
    job: Job,
    arrived: Duration,
    call: Call,
    lands: Duration,
    /// The store's real time for the job so far, if all its calls were made at their full size.
    engine_time: Option<Duration>,
}

impl<'a> Device<'a> {
    pub fn new(bench: &'a Bench, workload: &'a Workload, model: Model, unit: &'a Unit) -> Self {
        Self {
            bench,
            workload,
            steps: Steps::new(model, unit, workload.start),
            rng: Rng::with_seed(xxh3_64_with_seed(unit.name.as_bytes(), bench.seed)),
            writers: Default::default(),
            next_check: None,
            unit,
            last_reading: None,
            items: Vec::new(),
            largest_item_bytes: 0,
            full_at: None,
        }
    }

    /// Runs up to a reading's time, and gives it to the worker. Readings come in time order.
    pub fn receive(
        &mut self,
        time: Timestamp,
        json: String,
        target: &mut dyn Target,
        books: &mut Books,
    ) -> Result<()> {
        let now = self.workload.elapsed(time);
        if self.last_reading.is_none() {
            target.call(&self.steps.register(time))?;
        }
        self.run(now, now, target, books)?;
        self.last_reading = Some(now);
        if self.next_check.is_none() {
            self.plan_check(now);
        }
        self.give(WORKER, now, Job::Reading { time, json });
        Ok(())
    }

    /// Starts the health checks that are due by `now`, and sees every job through.
    pub fn settle(&mut self, now: Duration, target: &mut dyn Target, books: &mut Books) -> Result<()> {
        self.run(now, Duration::MAX, target, books)
    }

    fn run(
        &mut self,
        checks_until: Duration,
        calls_until: Duration,
        target: &mut dyn Target,
        books: &mut Books,
    ) -> Result<()> {
        loop {
            let landings = [WORKER, CHECKER].map(|who| Some((self.writers[who].flight.as_ref()?.lands, who)));
            let landing = landings.into_iter().flatten().min().filter(|&(lands, _)| lands <= calls_until);
            let check = self.next_check.filter(|&(_, start)| start <= checks_until);
            match (check, landing) {
                (Some((due, start)), _) if landing.is_none_or(|(lands, _)| start <= lands) => {
                    self.check(due, start)
                }
                (_, Some((_, who))) => self.land(who, target, books)?,
                _ => return Ok(()),
            }
        }
    }

    fn plan_check(&mut self, last_due: Duration) {
        let health = self.bench.health;
        let due = last_due + health.every;
        self.next_check = (due > last_due).then(|| (due, health.start(due, &mut self.rng)));
    }

    fn check(&mut self, due: Duration, start: Duration) {
        if start.saturating_sub(self.last_reading.unwrap_or_default()) > self.workload.patience() {
            self.next_check = None;
            return;
        }
        let job = self.steps.health_check(self.workload.time(start), self.rng.i32(-3..=3));
        self.give(CHECKER, start, job);
        self.plan_check(due);
    }

    fn give(&mut self, who: usize, now: Duration, job: Job) {
        self.writers[who].waiting.push_back((now, job));
        self.take_next_job(who);
    }

    fn take_next_job(&mut self, who: usize) {
        let writer = &mut self.writers[who];
        if writer.flight.is_none()
            && let Some((arrived, job)) = writer.waiting.pop_front()
        {
            let call = self.steps.first(&job);
            let lands =
                arrived.max(writer.idle_since) + self.bench.network.trip(call.wire_bytes(), &mut self.rng);
            writer.flight = Some(Flight { job, arrived, call, lands, engine_time: Some(Duration::ZERO) });
        }
    }

    fn land(&mut self, who: usize, target: &mut dyn Target, books: &mut Books) -> Result<()> {
        let Some(mut flight) = self.writers[who].flight.take() else { return Ok(()) };
        let (reply, took) = target.call(&flight.call)?;
        flight.engine_time = flight.engine_time.zip(took).map(|(before, took)| before + took);
        self.account(&flight, &reply, books);

        let network = &self.bench.network;
        let answered = flight.lands + network.trip(reply.wire_bytes(), &mut self.rng);
        match (self.steps.after(&flight.job, &flight.call, reply), who) {
            (Next::Call(call), _) => {
                let lands = answered + network.trip(call.wire_bytes(), &mut self.rng);
                self.writers[who].flight = Some(Flight { call, lands, ..flight });
                return Ok(());
            }
            (Next::Done, WORKER) => books.stored(answered - flight.arrived, flight.engine_time),
            (Next::Refused, WORKER) => books.readings.totals.rejected += 1,
            _ => {}
        }
        self.writers[who].idle_since = answered;
        self.take_next_job(who);
        Ok(())
    }

    fn account(&mut self, Flight { job, call, arrived, .. }: &Flight, reply: &Reply, books: &mut Books) {
        books.network_bytes += (call.wire_bytes() + reply.wire_bytes()) as u64;
        let is_reading = matches!(job, Job::Reading { .. });
        let ledger = match call.address.space {
            _ if !is_reading => &mut books.health,
            Space::Daily => &mut books.rollups,
            _ => &mut books.readings,
        };
        match *reply {
            Reply::Written(size) => {
                let key = call.address.key.as_bytes();
                ledger.record(Entry {
                    key,
                    at: *arrived,
                    changed_bytes: job.changed_bytes(),
                    item_bytes: size,
                });
                books.written(*arrived, size, call.wire_bytes());
                self.largest_item_bytes = self.largest_item_bytes.max(size);
                if is_reading {
                    self.hold(Held { address: call.address.clone(), last_reading: *arrived, size });
                }
            }
            Reply::CasMismatch => ledger.totals.cas_conflicts += 1,
            Reply::TooLarge if is_reading => _ = self.full_at.get_or_insert(*arrived),
            Reply::TooLarge | Reply::Found(..) => {}
        }
    }

    fn hold(&mut self, held: Held) {
        let latest = self.items.iter_mut().rfind(|known| known.address.space == held.address.space);
        match latest.filter(|known| known.address.key == held.address.key) {
            Some(known) => *known = held,
            None => self.items.push(held),
        }
    }
}

//! Gets each reading of one bucket upstream, once.
//!
//! An append is not idempotent, so each is made under the CAS of a version whose readings are known. Whatever goes
//! wrong, that CAS is forgotten and the bucket is read again. A write that lands late either comes before that read,
//! or has the same CAS as the next write, so that only one of the two is carried out.
//!
//! Upstream divides an hour into parts by its own contents. Only its last part is added to, and a part is marked
//! as full before the next is made, so the CAS of the last stands for them all.

use std::cell::Cell;
use std::time::Duration;

use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::items::{Fault, Items, after_conflict};
use super::memory::Memory;
use crate::series::forwarding::contents::{self, MAX_BUCKET_BYTES, NEXT, PartKey, READINGS};

/// The most that one request carries, unless a reading is larger.
const CHUNK_BYTES: usize = 512 << 10;
/// A larger bucket is never sent on the guess that upstream lacks it, and is remembered across restarts.
pub(super) const LARGE_BYTES: usize = 4 << 10;
/// After so many buckets in a row that upstream lacked, the next is inserted without asking.
const STREAK: u32 = 8;

/// The upstream part that takes an hour's next readings.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tail {
    part: u32,
    size: u32,
    /// 0 if it does not exist.
    cas: u64,
}

/// Upstream has the first `count` readings of a bucket, and any others that it has are no later than `others_until`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Known {
    tail: Tail,
    count: u32,
    /// Of those readings, since the bucket may have been corrected, or dropped and begun again.
    hash: u64,
    others_until: Option<Timestamp>,
}

pub(super) struct Buckets {
    /// Differs between upstreams.
    seed: u64,
    known: Memory<Known>,
    absent_in_a_row: Cell<u32>,
}

/// What remains to be done for a bucket.
struct Plan<'a> {
    missing: Vec<&'a [u8]>,
    tail: Tail,
    others_until: Option<Timestamp>,
}

/// One bucket on its way.
struct Delivery<'a> {
    items: &'a Items,
    key: PartKey<'a>,
    value: &'a [u8],
    readings: Vec<&'a [u8]>,
    /// Upstream's parts before this one take no readings.
    first_open: u32,
    sent: &'a Cell<u64>,
}

impl Buckets {
    pub fn new(upstream: &str) -> Self {
        let seed = xxh3_64_with_seed(upstream.as_bytes(), 0);
        Self { seed, known: Memory::default(), absent_in_a_row: Cell::new(0) }
    }

    /// Returns once upstream has persisted every reading in `value`. `sent` counts those that it acknowledges.
    pub async fn send(
        &self,
        items: &Items,
        (key, value): (PartKey<'_>, &[u8]),
        saved: impl FnOnce() -> Option<Known>,
        sent: &Cell<u64>,
    ) -> Result<Known, Fault> {
        let readings = contents::readings(value).ok_or_else(|| not_a_bucket("here"))?;
        let id = xxh3_64_with_seed(key.of_part(key.part()).as_bytes(), self.seed);
        let known = self.known.take(id).or_else(|| (value.len() > LARGE_BYTES).then(saved)?);
        let mut plan = match known {
            Some(known) => known.plan(id, &readings),
            None => self.is_likely_new(key, value, &readings).then(|| Plan::all(&readings)),
        };
        let mut delivery = Delivery { items, key, value, readings, first_open: 1, sent };
        let mut tries = 0;
        let (tail, others_until) = loop {
            match self.attempt(&mut delivery, plan.take()).await {
                Err(Fault::Conflict) => tries += 1,
                outcome => break outcome?,
            }
            after_conflict(tries).await?;
        };
        let (count, hash) = (delivery.readings.len() as u32, hash(id, &delivery.readings));
        let known = Known { tail, count, hash, others_until };
        self.known.put(id, known);
        Ok(known)
    }

    /// A wrong guess sends the bucket in vain, where asking first costs a round trip.
    fn is_likely_new(&self, key: PartKey<'_>, value: &[u8], readings: &[&[u8]]) -> bool {
        let is_plain = key.part() == 1 && value.len() <= LARGE_BYTES && !readings.is_empty();
        is_plain && (readings.len() == 1 || self.absent_in_a_row.get() >= STREAK)
    }

    async fn attempt<'a>(
        &self,
        delivery: &mut Delivery<'a>,
        plan: Option<Plan<'a>>,
    ) -> Result<(Tail, Option<Timestamp>), Fault> {
        let plan = match plan {
            Some(plan) => plan,
            None => {
                let plan = delivery.read().await?;
                let streak = self.absent_in_a_row.get().saturating_add(1);
                self.absent_in_a_row.set(if plan.tail.cas == 0 { streak } else { 0 });
                plan
            }
        };
        Ok((delivery.write(&plan.missing, plan.tail).await?, plan.others_until))
    }
}

impl Known {
    /// `None` unless the readings since then are sure to be new to upstream.
    fn plan<'a>(self, id: u64, readings: &[&'a [u8]]) -> Option<Plan<'a>> {
        let (old, new) = readings.split_at_checked(self.count as usize)?;
        let is_new =
            |reading: &&[u8]| self.others_until.is_none_or(|until| contents::time_of(reading) > until);
        (hash(id, old) == self.hash && new.iter().all(is_new)).then(|| Plan {
            missing: new.into(),
            tail: self.tail,
            others_until: self.others_until,
        })
    }
}

impl<'a> Plan<'a> {
    fn all(readings: &[&'a [u8]]) -> Self {
        Self { missing: readings.into(), tail: Tail::absent(1), others_until: None }
    }
}

impl Tail {
    fn absent(part: u32) -> Self {
        Self { part, size: 0, cas: 0 }
    }
}

impl<'a> Delivery<'a> {
    /// Compares the bucket with each of upstream's parts of its hour.
    async fn read(&self) -> Result<Plan<'a>, Fault> {
        let (mut plan, mut tail) = (Plan::all(&self.readings), None);
        let mut holders = Vec::new();
        for part in 1.. {
            let key = self.key.of_part(part);
            let (mut this, mut is_full) = (Tail::absent(part), false);
            if let Some(found) = self.items.get(&key, self.value.len()).await? {
                let (value, missing) = (found.content_as_raw().0, plan.missing.len());
                let theirs = contents::checked_readings(value).ok_or_else(|| not_a_bucket("upstream"))?;
                plan.others_until = plan.others_until.max(contents::remove_shared(&mut plan.missing, theirs));
                this = Tail { part, size: value.len() as u32, cas: found.cas() };
                is_full = contents::is_full(value) || part < self.first_open;
                holders.extend((plan.missing.len() < missing).then_some(this));
            }
            tail = tail.or((!is_full).then_some(this));
            // A part may have outlived those before it.
            if tail.is_some() && !is_full && part >= self.key.part() {
                break;
            }
        }
        plan.tail = tail.unwrap_or(plan.tail);
        // Readings can be read before they are persisted. A write to their part will see to that, if one follows.
        for holder in holders {
            let is_tail = holder.part == plan.tail.part;
            if !is_tail || plan.missing.is_empty() {
                let cas = self.items.persist(&self.key.of_part(holder.part), holder.cas).await?;
                plan.tail.cas = if is_tail { cas } else { plan.tail.cas };
            }
        }
        Ok(plan)
    }

    async fn write(&mut self, mut missing: &[&[u8]], mut tail: Tail) -> Result<Tail, Fault> {
        while !missing.is_empty() {
            let key = self.key.of_part(tail.part);
            let room = MAX_BUCKET_BYTES.saturating_sub(tail.size as usize).min(CHUNK_BYTES);
            let (chunk, bytes) = first_chunk(missing, room);
            let written = match tail.cas {
                0 => self.insert(&key, chunk, tail.part).await,
                _ if tail.size as usize + bytes > MAX_BUCKET_BYTES => Err(Fault::Full),
                cas => {
                    let append = [MutateInSpec::array_append_raw(READINGS, chunk.join(&b','), None)];
                    let appended = self.items.mutate(&key, &append, cas).await;
                    appended.map(|cas| Tail { cas, size: tail.size + bytes as u32, ..tail })
                }
            };
            tail = match written {
                Err(Fault::Full) if tail.cas != 0 => self.close(&key, tail).await?,
                written => written.inspect(|_| {
                    self.sent.set(self.sent.get() + chunk.len() as u64);
                    missing = &missing[chunk.len()..];
                })?,
            };
        }
        Ok(tail)
    }

    async fn insert(&self, key: &str, chunk: &[&[u8]], part: u32) -> Result<Tail, Fault> {
        // A whole bucket goes as it is, with any fields that an application has given it.
        let is_whole = chunk.len() == self.readings.len() && !contents::is_full(self.value);
        let built = (!is_whole).then(|| self.key.bucket_of(chunk));
        let body = built.as_deref().unwrap_or(self.value);
        let expiry = if part > 1 { self.time_left(part - 1).await? } else { None };
        Ok(Tail { part, size: body.len() as u32, cas: self.items.insert(key, body, expiry).await? })
    }

    /// The parts of an hour expire together. The SDK takes only the time that is left, by this machine's clock.
    async fn time_left(&self, part: u32) -> Result<Option<Duration>, Fault> {
        let expiry = self.items.figure(&self.key.of_part(part), "$document.exptime").await?.unwrap_or(0);
        let left = expiry.saturating_sub(Timestamp::now().as_second().max(0) as u64);
        Ok((left > 0).then(|| Duration::from_secs(left)))
    }

    /// Marks a part as full, and returns the next.
    async fn close(&mut self, key: &str, tail: Tail) -> Result<Tail, Fault> {
        let link = [MutateInSpec::upsert(NEXT, self.key.of_part(tail.part + 1), None)?];
        match self.items.mutate(key, &link, tail.cas).await {
            // Someone else filled it to the brim. Parts are found by their keys, so the link can be spared.
            Err(Fault::Full) => self.items.persist(key, tail.cas).await?,
            linked => linked?,
        };
        self.first_open = tail.part + 1;
        Ok(Tail::absent(tail.part + 1))
    }
}

/// As many readings as fit in `room`, but at least one, and their size with a comma each.
fn first_chunk<'a, 'r>(readings: &'a [&'r [u8]], room: usize) -> (&'a [&'r [u8]], usize) {
    let (mut count, mut bytes) = (0, 0);
    while let Some(next) = readings.get(count).filter(|next| count == 0 || bytes + next.len() < room) {
        (count, bytes) = (count + 1, bytes + next.len() + 1);
    }
    (&readings[..count], bytes)
}

fn hash(seed: u64, readings: &[&[u8]]) -> u64 {
    readings.iter().fold(seed, |hash, reading| xxh3_64_with_seed(reading, hash))
}

pub(super) fn not_a_bucket(place: &str) -> Fault {
    Fault::Refused(format!("the item with its key {place} is not a JSON object with a \"{READINGS}\" array"))
}

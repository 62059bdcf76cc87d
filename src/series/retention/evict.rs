//! Evicts the buckets of some hours, and keeps count.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use settee_storage::{Cas, Collection, Error, Eviction, Meta, PartitionInfo, Result, Store};

use crate::series::key::{BucketKey, Hour};
use crate::series::{bucket, hours::note_evicted};

const NOTE: &str = "dropped";
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// What has been evicted from a scope, by any means. It is written with each eviction, so no crash can lose a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    /// The end of the latest hour that has lost a bucket.
    pub until: Option<Timestamp>,
    /// How many buckets have gone.
    pub buckets: u64,
    /// How many of them had yet to be forwarded or archived.
    pub unforwarded_buckets: u64,
    /// The readings in those. Upstream may have the earlier ones of a bucket that was still being added to.
    pub unforwarded_readings: u64,
}

impl Dropped {
    /// The figures of the scope with these readings.
    pub fn of(readings: &Collection) -> Result<Self> {
        Ok(readings.note(NOTE)?.and_then(|note| serde_json::from_slice(&note).ok()).unwrap_or_default())
    }
}

/// The hours from `first`, and before `end`.
#[derive(Clone, Copy, Default)]
pub(super) struct Hours {
    pub first: Option<Hour>,
    pub end: Option<Hour>,
}

impl Hours {
    pub fn starting_between(from: Option<Timestamp>, before: Option<Timestamp>) -> Self {
        let next = |time: Timestamp| {
            Hour::of(time.checked_add(HOUR - SignedDuration::from_nanos(1)).unwrap_or(Timestamp::MAX))
        };
        Self { first: from.map(next), end: before.map(next) }
    }

    pub fn has(self, hour: Hour) -> bool {
        self.first.is_none_or(|first| first <= hour) && self.end.is_none_or(|end| hour < end)
    }

    pub fn may_be_in(self, partition: PartitionInfo) -> bool {
        partition.day.map(Hour::first_of_day).is_none_or(|start| {
            self.first.is_none_or(|first| first.at(0) <= start) && self.end.is_none_or(|end| start < end)
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Keep,
    Evict,
    /// Evict it, and leave reads of its hour to the scope's archive, if it has one.
    Defer,
    /// Evict it although it has no copy elsewhere, and count its readings.
    Lose,
}

/// A bucket that is to go with no copy elsewhere.
struct Loss {
    key: Vec<u8>,
    cas: Cas,
    readings: u64,
}

/// Evicts what `judge` says of the buckets in `hours`, frees the room, and returns how many went. The caller has the
/// store's eviction turn.
pub(super) fn evict(
    readings: &Collection,
    hours: Hours,
    is_worth_reading: impl Fn(PartitionInfo) -> bool,
    mut judge: impl FnMut(&[u8], Hour, &Meta) -> Verdict,
) -> Result<u64> {
    let (mut done, mut total) = (None, 0);
    loop {
        let mut eviction = readings.eviction()?;
        let (mut latest, mut doomed, mut is_last) = (None, Vec::new(), true);
        let mut deferred = BTreeSet::new();
        for partition in eviction.partitions() {
            if Some(partition.day) <= done || !hours.may_be_in(partition) || !is_worth_reading(partition) {
                continue;
            }
            done = Some(partition.day);
            let chosen = eviction.choose(partition, |key, meta| {
                let Some(hour) = hour_of(key).filter(|&hour| hours.has(hour)) else { return false };
                let verdict = judge(key, hour, meta);
                doomed.extend((verdict == Verdict::Lose).then(|| (key.to_vec(), meta.seq)));
                deferred.extend((verdict == Verdict::Defer).then_some(hour));
                latest = latest.max((verdict != Verdict::Keep).then_some(hour));
                verdict != Verdict::Keep
            });
            // One damaged day must not keep the others on the disk.
            if !matches!(chosen, Err(Error::Damaged { .. })) {
                chosen?;
            }
            if eviction.is_full() {
                is_last = false;
                break;
            }
        }
        if eviction.count() > 0 {
            total += eviction.count();
            doomed.retain(|(key, seq)| eviction.takes(key, *seq));
            if !deferred.is_empty() {
                note_evicted(readings, deferred)?;
            }
            commit(readings, eviction, latest, doomed)?;
            readings.store().purge()?;
        }
        if is_last {
            return Ok(total);
        }
    }
}

/// An item whose key spells no real hour is not Settee's to drop.
pub(super) fn hour_of(key: &[u8]) -> Option<Hour> {
    BucketKey::parse(key).map(|bucket| bucket.hour).filter(|hour| hour.start().is_some())
}

fn commit(
    readings: &Collection,
    eviction: Eviction,
    latest: Option<Hour>,
    doomed: Vec<(Vec<u8>, u64)>,
) -> Result<()> {
    let count_readings = |(key, _): (Vec<u8>, u64)| {
        let item = eviction.snapshot().get(readings, &key)?.into();
        let readings = bucket::readings(&item).map_or(0, |all| all.len() as u64);
        Ok(Loss { key, cas: item.meta().cas, readings })
    };
    let losses = doomed.into_iter().map(count_readings).collect::<Result<Vec<_>>>()?;
    // `devices` must have seen a device's last reading before that goes.
    catch_up(readings.store())?;
    let mut dropped = Dropped::of(readings)?;
    dropped.until = dropped.until.max(latest.and_then(|hour| hour.start()?.checked_add(HOUR).ok()));
    dropped.buckets += eviction.count();
    eviction.commit(|transaction| {
        for Loss { key, cas, readings: count } in losses {
            // One that has been added to meanwhile stays.
            if transaction.meta(readings, &key)?.is_some_and(|meta| meta.cas == cas) {
                dropped.unforwarded_buckets += 1;
                dropped.unforwarded_readings += count;
            } else {
                dropped.buckets -= 1;
            }
        }
        transaction.set_note(readings, NOTE, super::to_json(&dropped)?.as_bytes())
    })
}

/// Brings the derived collections up to date, as far as there is room for them.
pub(super) fn catch_up(store: &Store) -> Result<()> {
    match store.snapshot() {
        Err(error) if !error.is_disk_limit() => Err(error),
        _ => Ok(()),
    }
}

//! Reads a device's readings back, in time order.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::ops::{Bound, Range, RangeBounds};

use bytes::Bytes;
use jiff::Timestamp;
use settee_storage::{Error, Item, Items, KeyRange, Timeline};

use super::key::{self, BUCKET_PREFIX, BucketKey, DEVICE_PREFIX, Hour};
use super::{DEVICES, READINGS, Result, Series, SeriesError, bucket};

/// One stored reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    json: Bytes,
    hour: Hour,
}

impl Reading {
    /// Its text, as stored.
    #[inline]
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// Its `ts`. For a reading that an application appended without one, the start of its bucket.
    pub fn time(&self) -> Timestamp {
        time_or_start(&self.json, self.hour)
    }
}

fn time_or_start(reading: &[u8], hour: Hour) -> Timestamp {
    bucket::time_of(reading).or_else(|| hour.start()).unwrap_or(Timestamp::MIN)
}

/// One hour's readings that are still to be given.
enum Pending {
    /// The usual case: the bucket is known to be in order.
    InOrder {
        value: Bytes,
        timeline: Timeline,
        rest: Range<usize>,
    },
    Sorted(std::vec::IntoIter<(Timestamp, Bytes)>),
}

/// A device's readings in time order; those of one instant in the order in which they arrived.
pub struct Readings {
    device: Box<[u8]>,
    times: (Bound<Timestamp>, Bound<Timestamp>),
    /// The hours that the range starts and ends in. Only theirs need their times checked.
    edges: [Hour; 2],
    buckets: Peekable<Items>,
    hour: Hour,
    pending: Pending,
}

impl Series {
    /// A device's readings within `times`, as they are when this is called.
    pub fn read(&self, device: &str, times: impl RangeBounds<Timestamp>) -> Result<Readings> {
        let times = (times.start_bound().cloned(), times.end_bound().cloned());
        let hour = |bound, unbounded: &Hour| match bound {
            Bound::Included(time) | Bound::Excluded(time) => Hour::of(time),
            Bound::Unbounded => *unbounded,
        };
        let edges = [hour(times.0, key::all_hours().start()), hour(times.1, key::all_hours().end())];
        let buckets = self.readings.scan(key::range(device.as_bytes(), edges[0]..=edges[1]))?.peekable();
        let pending = Pending::Sorted(Vec::new().into_iter());
        Ok(Readings { device: device.as_bytes().into(), times, edges, buckets, hour: edges[0], pending })
    }

    /// The names of the devices that have readings, in order.
    pub fn devices(&self) -> Result<Vec<String>> {
        let mut keys = self.readings.keys(KeyRange::prefix(BUCKET_PREFIX))?;
        let (mut devices, mut last) = (BTreeSet::new(), Vec::new());
        while let Some(key) = keys.next_key()? {
            if let Some(bucket) = BucketKey::parse(key).filter(|bucket| bucket.device != last) {
                bucket.device.clone_into(&mut last);
                devices.extend(String::from_utf8(last.clone()));
            }
        }
        Ok(devices.into_iter().collect())
    }

    /// The names of the devices whose document in `devices` has this `site`, in order.
    pub fn devices_at(&self, site: &str) -> Result<Vec<String>> {
        let registry = match self.readings.store().collection(&format!("{}.{DEVICES}", self.scope)) {
            Err(Error::CollectionNotFound(_)) => return Ok(Vec::new()),
            found => found?,
        };
        let mut devices = Vec::new();
        for item in registry.scan(KeyRange::prefix(DEVICE_PREFIX))? {
            let item = item?;
            let Some(found) = bucket::field(&item.value, "site").map(|at| &item.value[at]) else { continue };
            // A site may be a number, too.
            if serde_json::from_slice::<String>(found).map_or(found == site.as_bytes(), |found| found == site)
            {
                devices.extend(String::from_utf8(item.key[DEVICE_PREFIX.len()..].to_vec()));
            }
        }
        Ok(devices)
    }
}

impl Iterator for Readings {
    type Item = Result<Reading>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let json = match &mut self.pending {
                Pending::InOrder { value, timeline, rest } => {
                    rest.next().map(|index| value.slice(bucket::trimmed(value, timeline.element(index))))
                }
                Pending::Sorted(rest) => rest.next().map(|(_, json)| json),
            };
            if let Some(json) = json {
                return Some(Ok(Reading { json, hour: self.hour }));
            }
            if let Err(error) =
                self.buckets.next()?.map_err(SeriesError::from).and_then(|item| self.open(item))
            {
                return Some(Err(error));
            }
        }
    }
}

impl Readings {
    /// Makes the readings of `item`, and of any items that it continues in, the pending ones.
    fn open(&mut self, item: Item) -> Result<()> {
        let Some(key) = BucketKey::parse(&item.key).filter(|key| *key.device == *self.device) else {
            return Ok(());
        };
        self.hour = key.hour;
        let first_key = if key.part == 1 { item.key.clone() } else { key.part(1).to_vec().into() };
        let mut later_parts = Vec::new();
        let may_be_part = |next: &settee_storage::Result<Item>| {
            next.as_ref()
                .is_ok_and(|next| next.key.len() > first_key.len() && next.key.starts_with(&first_key))
        };
        while let Some(next) = self.buckets.next_if(may_be_part) {
            later_parts.push(next?);
        }
        self.pending = match item.timeline(READINGS).filter(|_| later_parts.is_empty()) {
            Some(timeline) => {
                Pending::InOrder { rest: self.within_times(&item, &timeline), value: item.value, timeline }
            }
            None => Pending::Sorted(self.sorted([item].into_iter().chain(later_parts))?.into_iter()),
        };
        Ok(())
    }

    fn within_times(&self, item: &Item, timeline: &Timeline) -> Range<usize> {
        // The first element for which `is_before` fails.
        let search = |is_before: &dyn Fn(Timestamp) -> bool| {
            let mut candidates = 0..timeline.count();
            while !candidates.is_empty() {
                let middle = candidates.start.midpoint(candidates.end);
                if is_before(time_or_start(&item.value[timeline.element(middle)], self.hour)) {
                    candidates.start = middle + 1;
                } else {
                    candidates.end = middle;
                }
            }
            candidates.start
        };
        let (start, end) = self.times;
        let first = if self.hour == self.edges[0] {
            search(&|time| !(start, Bound::Unbounded).contains(&time))
        } else {
            0
        };
        first..if self.hour == self.edges[1] {
            search(&|time| (Bound::Unbounded, end).contains(&time))
        } else {
            timeline.count()
        }
    }

    fn sorted(&self, items: impl Iterator<Item = Item>) -> Result<Vec<(Timestamp, Bytes)>> {
        let is_ours = |key: &BucketKey<'_>| *key.device == *self.device && key.hour == self.hour;
        let mut parts: Vec<_> = items
            .filter_map(|item| Some((BucketKey::parse(&item.key).filter(is_ours)?.part, item)))
            .collect();
        parts.sort_by_key(|(part, _)| *part);
        let mut readings = Vec::new();
        for (_, item) in parts {
            let all = bucket::readings(&item)
                .ok_or_else(|| SeriesError::NotABucket(item.key.escape_ascii().to_string()))?;
            let timed = all
                .into_iter()
                .map(|at| (time_or_start(&item.value[at.clone()], self.hour), item.value.slice(at)));
            readings.extend(timed.filter(|(time, _)| self.times.contains(time)));
        }
        readings.sort_by_key(|(time, _)| *time);
        Ok(readings)
    }
}

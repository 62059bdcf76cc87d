//! Reads a device's readings back, in time order.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use jiff::{SignedDuration, Timestamp};
use settee_storage::{Collection, Error, Items, KeyRange, SharedItem, Snapshot, Timeline};

use super::key::{self, BUCKET_PREFIX, BucketKey, DEVICE_PREFIX, Hour, SECONDS_PER_HOUR};
use super::{DEVICES, READINGS, Result, Series, SeriesError, bucket};

/// One stored reading.
#[derive(Clone)]
pub struct Reading {
    item: SharedItem,
    at: Range<usize>,
    pub(super) hour: Hour,
}

impl Reading {
    /// Its text, as stored.
    #[inline]
    pub fn json(&self) -> &[u8] {
        &self.item.value()[self.at.clone()]
    }

    /// Its `ts`. For a reading that an application appended without one, the start of its bucket.
    pub fn time(&self) -> Timestamp {
        time_or_start(self.json(), self.hour)
    }
}

impl fmt::Debug for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.json()))
    }
}

fn time_or_start(reading: &[u8], hour: Hour) -> Timestamp {
    bucket::time_of(reading).or_else(|| hour.start()).unwrap_or(Timestamp::MIN)
}

/// A device's readings in time order; those of one instant in the order in which they arrived.
pub struct Readings {
    device: Box<[u8]>,
    times: (Bound<Timestamp>, Bound<Timestamp>),
    /// The hours that the range starts and ends inside. Only their readings need their times checked.
    cut_hours: [Option<Hour>; 2],
    buckets: Items,
    next_bucket: Option<SharedItem>,
    /// The hour in hand: its bucket's parts, and the part and place of each reading still to give, last first.
    hour: Hour,
    parts: Vec<SharedItem>,
    pending: Vec<(usize, Range<usize>)>,
}

impl Series {
    /// From now on, this handle gives the readings and their devices as they are at this moment.
    pub fn freeze(&mut self) -> Result<()> {
        self.moment = Some(self.readings.snapshot()?);
        Ok(())
    }

    pub(super) fn moment(&self) -> Result<Snapshot, Error> {
        self.moment.clone().map_or_else(|| self.readings.snapshot(), Ok)
    }

    /// A device's readings within `times`, as they are when this is called.
    pub fn read(&self, device: &str, times: impl RangeBounds<Timestamp>) -> Result<Readings> {
        let scan = |readings: &Collection, range| match &self.moment {
            None => readings.scan(range),
            Some(moment) => moment.scan(readings, range),
        };
        self.read_by(scan, device, times)
    }

    /// For when [`Self::read`] meets damage: the readings in the buckets that the damage does not hide.
    pub fn read_undamaged(&self, device: &str, times: impl RangeBounds<Timestamp>) -> Result<Readings> {
        self.read_by(|readings, range| self.moment()?.scan_undamaged(readings, range), device, times)
    }

    #[inline]
    fn read_by(
        &self,
        scan: impl FnOnce(&Collection, KeyRange) -> Result<Items, Error>,
        device: &str,
        times: impl RangeBounds<Timestamp>,
    ) -> Result<Readings> {
        let times = (times.start_bound().cloned(), times.end_bound().cloned());
        let is_on_the_hour =
            |time: Timestamp| time.subsec_nanosecond() == 0 && time.as_second() % SECONDS_PER_HOUR == 0;
        let (first, is_first_cut) = match times.0 {
            Bound::Included(time) => (Hour::of(time), !is_on_the_hour(time)),
            Bound::Excluded(time) => (Hour::of(time), true),
            Bound::Unbounded => (*key::all_hours().start(), false),
        };
        let (last, is_last_cut) = match times.1 {
            Bound::Excluded(time) if is_on_the_hour(time) => {
                (Hour::of(time.checked_sub(SignedDuration::from_secs(1)).unwrap_or(time)), false)
            }
            Bound::Included(time) | Bound::Excluded(time) => (Hour::of(time), true),
            Bound::Unbounded => (*key::all_hours().end(), false),
        };
        let mut buckets = scan(&self.readings, key::range(device.as_bytes(), first..=last))?;
        Ok(Readings {
            device: device.as_bytes().into(),
            times,
            cut_hours: [is_first_cut.then_some(first), is_last_cut.then_some(last)],
            next_bucket: buckets.next_shared()?,
            buckets,
            hour: first,
            parts: Vec::new(),
            pending: Vec::with_capacity(64),
        })
    }

    /// The names of the devices that have readings, in order.
    pub fn devices(&self) -> Result<Vec<String>> {
        let mut keys = self.moment()?.keys(&self.readings, KeyRange::prefix(BUCKET_PREFIX))?;
        let (mut devices, mut last) = (BTreeSet::new(), Vec::new());
        while let Some(key) = keys.next_key()? {
            if let Some(bucket) = BucketKey::parse(key).filter(|bucket| bucket.device != last) {
                bucket.device.clone_into(&mut last);
                devices.extend(String::from_utf8(last.clone()));
            }
        }
        Ok(devices.into_iter().collect())
    }

    /// For when [`Self::devices`] meets damage: those that have a bucket that the damage does not hide.
    pub fn undamaged_devices(&self) -> Result<Vec<String>> {
        let mut devices = BTreeSet::new();
        for item in self.moment()?.scan_undamaged(&self.readings, KeyRange::prefix(BUCKET_PREFIX))? {
            devices.extend(
                BucketKey::parse(&item?.key).and_then(|key| String::from_utf8(key.device.into()).ok()),
            );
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
        let place = self.next_place().transpose()?;
        Some(place.map(|(part, at)| Reading { item: self.parts[part].clone(), at, hour: self.hour }))
    }
}

impl Readings {
    /// The next reading's text, on loan. This is quicker than the iterator.
    #[inline]
    pub fn next_json(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.next_place()?.map(|(part, at)| &self.parts[part].value()[at]))
    }

    #[inline]
    fn next_place(&mut self) -> Result<Option<(usize, Range<usize>)>> {
        while self.pending.is_empty()
            && let Some(item) = self.next_bucket.take()
        {
            self.open(item)?;
        }
        Ok(self.pending.pop())
    }

    /// Makes the readings of `item`, and of any items that it continues in, the pending ones.
    fn open(&mut self, item: SharedItem) -> Result<()> {
        self.next_bucket = self.parts.pop();
        self.buckets.next_into(&mut self.next_bucket)?;
        let Some(key) = BucketKey::parse_of(&self.device, item.key()) else {
            return Ok(());
        };
        self.hour = key.hour;
        self.parts.clear();
        let first_key = &item.key()[..key.first_part_len()];
        let may_be_part =
            |next: &mut SharedItem| next.key().len() > first_key.len() && next.key().starts_with(first_key);
        while let Some(next) = self.next_bucket.take_if(may_be_part) {
            self.parts.push(next);
            self.next_bucket = self.buckets.next_shared()?;
        }
        if let Some(timeline) = item.timeline(READINGS).filter(|_| self.parts.is_empty()) {
            let within = self.within_times(item.value(), timeline);
            self.pending.extend(within.rev().map(|index| (0, timeline.element(index))));
            self.parts.push(item);
            return Ok(());
        }
        self.parts.push(item);
        self.sort_parts()
    }

    #[inline]
    fn within_times(&self, value: &[u8], timeline: Timeline<'_>) -> Range<usize> {
        // The first element for which `is_before` fails.
        let search = |is_before: &dyn Fn(Timestamp) -> bool| {
            let mut candidates = 0..timeline.count();
            while !candidates.is_empty() {
                let middle = candidates.start.midpoint(candidates.end);
                if is_before(time_or_start(&value[timeline.element(middle)], self.hour)) {
                    candidates.start = middle + 1;
                } else {
                    candidates.end = middle;
                }
            }
            candidates.start
        };
        let (start, end) = self.times;
        let [cuts_start, cuts_end] = self.cut_hours.map(|hour| hour == Some(self.hour));
        let first = if cuts_start { search(&|time| !(start, Bound::Unbounded).contains(&time)) } else { 0 };
        first..if cuts_end {
            search(&|time| (Bound::Unbounded, end).contains(&time))
        } else {
            timeline.count()
        }
    }

    fn sort_parts(&mut self) -> Result<()> {
        let number = |item: &SharedItem| {
            BucketKey::parse_of(&self.device, item.key())
                .filter(|key| key.hour == self.hour)
                .map(|key| key.part)
        };
        self.parts.retain(|item| number(item).is_some());
        self.parts.sort_by_key(number);
        let mut readings = Vec::new();
        for (part, item) in self.parts.iter().enumerate() {
            let all = bucket::readings(item)
                .ok_or_else(|| SeriesError::NotABucket(item.key().escape_ascii().to_string()))?;
            let timed =
                all.into_iter().map(|at| (time_or_start(&item.value()[at.clone()], self.hour), (part, at)));
            readings.extend(timed.filter(|(time, _)| self.times.contains(time)));
        }
        readings.sort_by_key(|(time, _)| *time);
        self.pending.extend(readings.into_iter().rev().map(|(_, place)| place));
        Ok(())
    }
}

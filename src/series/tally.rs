//! Counts the devices, hours and span of time that readings cover.

use foldhash::HashMap;
use jiff::Timestamp;

use super::Prepared;
use super::key::{SECONDS_PER_HOUR, whole_seconds};

/// What a number of batches covered.
#[derive(Default)]
pub struct Tally {
    devices: HashMap<Box<str>, Hours>,
    span: Option<(Timestamp, Timestamp)>,
}

/// A set of hours since 1970, as a bit for each hour in each run of 64.
#[derive(Default)]
struct Hours(Vec<(i64, u64)>);

impl Hours {
    #[inline]
    fn add(&mut self, run: i64, bits: u64) {
        if let Some(last) = self.0.last_mut().filter(|last| last.0 == run) {
            last.1 |= bits;
            return;
        }
        match self.0.binary_search_by_key(&run, |&(run, _)| run) {
            Ok(at) => self.0[at].1 |= bits,
            Err(at) => self.0.insert(at, (run, bits)),
        }
    }
}

impl Tally {
    /// Counts a batch's readings in.
    pub fn add(&mut self, batch: &Prepared) {
        for (device, time, _) in batch.readings() {
            let hour = whole_seconds(time).div_euclid(SECONDS_PER_HOUR);
            let (run, bit) = (hour >> 6, 1 << (hour & 63));
            match self.devices.get_mut(device) {
                Some(hours) => hours.add(run, bit),
                None => self.devices.entry(device.into()).or_default().add(run, bit),
            }
            self.widen(time, time);
        }
    }

    /// Counts in everything that `other` covered.
    pub fn merge(&mut self, other: Self) {
        for (device, hours) in other.devices {
            let known = self.devices.entry(device).or_default();
            hours.0.into_iter().for_each(|(run, bits)| known.add(run, bits));
        }
        if let Some((first, last)) = other.span {
            self.widen(first, last);
        }
    }

    /// The number of different devices.
    pub fn devices(&self) -> u64 {
        self.devices.len() as u64
    }

    /// The number of different pairs of device and hour.
    pub fn buckets(&self) -> u64 {
        self.devices.values().flat_map(|hours| &hours.0).map(|(_, bits)| u64::from(bits.count_ones())).sum()
    }

    /// The earliest time.
    pub fn first(&self) -> Option<Timestamp> {
        self.span.map(|(first, _)| first)
    }

    /// The latest time.
    pub fn last(&self) -> Option<Timestamp> {
        self.span.map(|(_, last)| last)
    }

    #[inline]
    fn widen(&mut self, first: Timestamp, last: Timestamp) {
        let span = self.span.get_or_insert((first, last));
        *span = (span.0.min(first), span.1.max(last));
    }
}

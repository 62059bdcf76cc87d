//! Counts the devices, hours and span of time that readings cover.

use jiff::Timestamp;

use super::Prepared;
use super::device_map::DeviceMap;
use super::key::Time;

/// What a number of batches covered.
#[derive(Default)]
pub struct Tally {
    devices: DeviceMap<Hours>,
    span: Option<(Time, Time)>,
}

/// A set of hours since 1970, as runs of 64 with a bit for each.
#[derive(Default)]
struct Hours {
    /// The run last added to, which is kept at hand.
    latest: (i64, u64),
    /// In order.
    others: Vec<(i64, u64)>,
}

impl Hours {
    fn add(&mut self, (run, mut bits): (i64, u64)) {
        let place = |others: &[(i64, u64)], run| others.binary_search_by_key(&run, |&(run, _)| run);
        if run == self.latest.0 {
            bits |= self.latest.1;
        } else {
            let (Ok(at) | Err(at)) = place(&self.others, self.latest.0);
            self.others.insert(at, self.latest);
            bits |= place(&self.others, run).map_or(0, |at| self.others.remove(at).1);
        }
        self.latest = (run, bits);
    }

    fn runs(&self) -> impl Iterator<Item = (i64, u64)> {
        self.others.iter().copied().chain([self.latest])
    }
}

impl Tally {
    /// Counts a batch's readings in.
    pub fn add(&mut self, batch: &Prepared) {
        for (device, time) in batch.labels() {
            let (run, bit) = (time.hour() >> 6, 1 << (time.hour() & 63));
            match self.devices.get_mut(device) {
                Some(hours) if hours.latest.0 == run => hours.latest.1 |= bit,
                Some(hours) => hours.add((run, bit)),
                None => self.devices.insert(device, Hours { latest: (run, bit), others: Vec::new() }),
            }
            self.widen(time, time);
        }
    }

    /// Counts in everything that `other` covered.
    pub fn merge(&mut self, other: Self) {
        self.devices.merge(other.devices, |known, hours| hours.runs().for_each(|run| known.add(run)));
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
        self.devices.values().flat_map(Hours::runs).map(|(_, bits)| u64::from(bits.count_ones())).sum()
    }

    /// The earliest time.
    pub fn first(&self) -> Option<Timestamp> {
        self.span.map(|(first, _)| first.into())
    }

    /// The latest time.
    pub fn last(&self) -> Option<Timestamp> {
        self.span.map(|(_, last)| last.into())
    }

    #[inline]
    fn widen(&mut self, first: Time, last: Time) {
        let span = self.span.get_or_insert((first, last));
        *span = (span.0.min(first), span.1.max(last));
    }
}

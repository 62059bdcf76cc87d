//! A device's first and last readings, found without reading all of them.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::series::key::{self, BucketKey, Hour};
use crate::series::{Reading, Result, Series};

/// How far before the hour in hand each try looks. The last takes in everything.
const REACHES: [SignedDuration; 4] = [
    SignedDuration::from_hours(1),
    SignedDuration::from_hours(24),
    SignedDuration::from_hours(24 * 30),
    SignedDuration::MAX,
];

impl Series {
    /// Up to `count` of a device's last readings at or before `until`, newest first.
    pub fn latest(&self, device: &str, until: Timestamp, count: usize) -> Result<Vec<Reading>> {
        self.look_back(device, until, count, |found| found.len() == count)
    }

    /// Looks further and further back, until the last `most` readings so far are enough.
    pub(super) fn look_back(
        &self,
        device: &str,
        until: Timestamp,
        most: usize,
        mut is_enough: impl FnMut(&VecDeque<Reading>) -> bool,
    ) -> Result<Vec<Reading>> {
        let (hour, mut found) = (Hour::of(until).start().unwrap_or(until), VecDeque::new());
        for reach in REACHES {
            found.clear();
            for reading in self.read(device, hour.checked_sub(reach).unwrap_or(Timestamp::MIN)..=until)? {
                found.push_front(reading?);
                found.truncate(most);
            }
            if is_enough(&found) {
                break;
            }
        }
        Ok(found.into())
    }

    /// The times of a device's first and last readings, if it has any.
    pub fn span(&self, device: &str) -> Result<Option<(Timestamp, Timestamp)>> {
        let Some(first) = self.read(device, ..)?.next().transpose()?.map(|reading| reading.time()) else {
            return Ok(None);
        };
        let mut keys = self.held_keys(key::range(device.as_bytes(), key::all_hours()))?;
        let mut hour = Hour::of(first);
        while let Some(key) = keys.next_key()? {
            hour = BucketKey::parse_of(device.as_bytes(), key).map_or(hour, |key| key.hour);
        }
        let last = self.latest(device, end_of(hour), 1)?.first().map_or(first, Reading::time);
        Ok(Some((first, last)))
    }
}

/// An hour's last instant.
pub(super) fn end_of(hour: Hour) -> Timestamp {
    let length = SignedDuration::from_hours(1) - SignedDuration::from_nanos(1);
    hour.start().and_then(|start| start.checked_add(length).ok()).unwrap_or(Timestamp::MAX)
}

//! What an archive needs to know of buckets. Hours are counted from 1970.

use std::ops::{Bound, RangeBounds, RangeInclusive};

use jiff::{SignedDuration, Timestamp};
use settee_storage::{Archived, Collection, Error};

#[cfg(feature = "lake")]
pub(crate) use self::buckets::*;
use super::key::{Hour, Time};
use super::{DEVICES, Result, Series, key};

/// The hour that a time is in.
#[inline]
pub(crate) fn hour_of(time: Timestamp) -> i64 {
    Time::from(time).hour()
}

/// The hours that a range of times touches.
pub(crate) fn hours_of(times: &impl RangeBounds<Timestamp>) -> RangeInclusive<i64> {
    let first = match times.start_bound() {
        Bound::Included(&time) | Bound::Excluded(&time) => time,
        Bound::Unbounded => Timestamp::MIN,
    };
    let last = match times.end_bound() {
        Bound::Included(&time) => time,
        Bound::Excluded(time) => time.checked_sub(SignedDuration::from_nanos(1)).unwrap_or(*time),
        Bound::Unbounded => Timestamp::MAX,
    };
    hour_of(first)..=hour_of(last)
}

/// Notes that hours are about to be evicted because the series' archives, if it has any, hold them. No read then
/// answers from what is left.
pub(super) fn note_evicted(
    readings: &Collection,
    hours: impl IntoIterator<Item = Hour>,
) -> Result<(), Error> {
    if readings.store().catalog().archives(readings.id()).next().is_none() {
        return Ok(());
    }
    let spans = hours.into_iter().filter_map(Hour::start).map(|start| hour_of(start)..=hour_of(start));
    readings.store().change_archives(readings.id(), |all| {
        if let Some(oldest) = all.first_mut() {
            oldest.add(spans);
        }
    })
}

impl Series {
    /// As [`Self::freeze`], but reads then give what the store has of hours that were evicted to an archive, and do
    /// not fail. [`Self::archived`] says what they lack.
    pub fn freeze_local(&mut self) -> Result<()> {
        self.moment = Some(self.readings.snapshot()?.local());
        Ok(())
    }

    /// Each archive to which hours within `times` were evicted, with only those hours.
    pub fn archived(&self, times: impl RangeBounds<Timestamp>) -> Result<Vec<Archived>> {
        let wanted = hours_of(&times);
        let within = |archived: &Archived| {
            let cut = |span: &RangeInclusive<i64>| {
                *span.start().max(wanted.start())..=*span.end().min(wanted.end())
            };
            let hours = Vec::from_iter(archived.hours.iter().map(cut).filter(|span| !span.is_empty()));
            (!hours.is_empty()).then(|| Archived { hours, ..archived.clone() })
        };
        Ok(self.moment()?.catalog().archived(self.readings.id()).filter_map(within).collect())
    }

    /// Whether a device has a document in `devices`, which outlasts its readings.
    pub fn knows(&self, device: &str) -> Result<bool> {
        match self.readings.store().collection(&format!("{}.{DEVICES}", self.scope)) {
            Err(Error::CollectionNotFound(_)) => Ok(false),
            Ok(_) if device.len() > super::MAX_DEVICE_BYTES => Ok(false),
            registry => Ok(registry?.exists(format!("{}{device}", key::DEVICE_PREFIX))?),
        }
    }
}

#[cfg(feature = "lake")]
mod buckets {
    use jiff::Timestamp;
    use settee_storage::subdoc::members;
    use settee_storage::{Archived, Collection, Datatype, SharedItem};

    use super::hour_of;
    use crate::series::key::{BUCKET_PREFIX, BucketKey, SECONDS_PER_HOUR};
    use crate::series::{READINGS, Reading, Series, bucket};

    /// The name of a bucket's array.
    pub const ARRAY: &str = READINGS;
    const START: &str = "bucketStart";

    /// The device, hour and part that a bucket's key names.
    #[inline]
    pub fn parse_key(key: &[u8]) -> Option<(&[u8], i64, u32)> {
        let key = BucketKey::parse(key)?;
        Some((key.device, hour_of(key.hour.start()?), key.part))
    }

    pub fn start_of(hour: i64) -> Timestamp {
        let limit = if hour < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_second(hour.saturating_mul(SECONDS_PER_HOUR)).unwrap_or(limit)
    }

    /// As [`Reading::time`], for a reading in a bucket of that hour.
    pub fn time_of(reading: &[u8], hour: i64) -> Timestamp {
        bucket::time_of(reading).unwrap_or_else(|| start_of(hour))
    }

    /// The hour of a reading's bucket.
    pub fn bucket_hour(reading: &Reading) -> i64 {
        hour_of(reading.hour.start().unwrap_or(Timestamp::MIN))
    }

    /// `None` if the item is no bucket.
    pub fn readings(item: &SharedItem) -> Option<impl Iterator<Item = &[u8]>> {
        let places = (item.meta().datatype() == Datatype::Json).then(|| bucket::readings(item))??;
        Some(places.into_iter().map(|at| &item.value()[at]))
    }

    /// Whether an item is a bucket with nothing but its readings and what its key says.
    pub fn is_plain(item: &SharedItem, device: &str, hour: i64) -> bool {
        let is_plain = |(name, at): (&[u8], std::ops::Range<usize>)| {
            let text = || serde_json::from_slice::<String>(&item.value()[at.clone()]).ok();
            match str::from_utf8(name) {
                Ok("serial") => text().is_some_and(|serial| serial == device),
                Ok(START) => text().is_some_and(|start| start == start_of(hour).to_string()),
                Ok("next") => text().is_some_and(|key| parse_key(key.as_bytes()).is_some()),
                name => name == Ok(ARRAY),
            }
        };
        readings(item).is_some() && item.meta().xattrs().is_empty() && members(item.value()).all(is_plain)
    }

    pub fn collection(series: &Series) -> &Collection {
        &series.readings
    }

    /// The record of an archive to which nothing has been evicted yet.
    pub fn nothing_archived(series: &Series, location: String) -> Archived {
        Archived {
            collection: series.readings.id(),
            location,
            key_prefix: BUCKET_PREFIX.into(),
            hours: Vec::new(),
            has_odd_names: false,
            start_field: START.into(),
            element_time: Some((ARRAY.into(), "ts".into())),
        }
    }
}

//! Readings that have been checked and split, ready to be appended.

use std::ops::Range;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use settee_storage::{Field, Row, Rows, limits};

use super::device_map::Name;
use super::key::Time;
use crate::formats::with_utc_ts;

/// The longest device name: a key holds 246 bytes, of which the rest of a bucket's key may take 30.
pub const MAX_DEVICE_BYTES: usize = 216;
/// The largest reading: it must fit an empty bucket, beside the bucket's own fields.
pub const MAX_READING_BYTES: usize = limits::MAX_VALUE_BYTES - 4096;

/// The deepest reading: with the bucket and its array around it, sub-document calls can still reach it all.
pub const MAX_NESTING: usize = limits::MAX_DEPTH - 2;

/// Why a reading cannot be stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadReading {
    /// The text is not one JSON object.
    #[error("not a JSON object: {0}")]
    NotJson(String),
    /// The reading has no usable time.
    #[error("{0}")]
    BadTime(String),
    /// The device's name is empty.
    #[error("the device name is empty")]
    EmptyDevice,
    /// The device's name does not fit a key.
    #[error("the device name has {0} bytes; the limit is {MAX_DEVICE_BYTES}")]
    DeviceTooLong(usize),
    /// The reading does not fit a bucket.
    #[error("the reading has {0} bytes; the limit is {MAX_READING_BYTES}")]
    TooLarge(usize),
    /// The reading's arrays and objects go too deep.
    #[error("the reading is nested {0} levels deep; the limit is {MAX_NESTING}")]
    TooDeep(usize),
    /// The batch is full.
    #[error("a batch may hold at most {} bytes of readings", Rows::MAX_BYTES)]
    BatchFull,
}

/// A batch of readings, checked and split for storage. That is most of an append's work and needs no
/// lock, so several threads can each fill one. Reuse it: it remembers the shapes that it has seen.
#[derive(Default)]
pub struct Prepared {
    rows: Rows,
    labels: Vec<(Range<u32>, Time)>,
    /// The devices' names, which are UTF-8, one after another.
    devices: Vec<u8>,
    /// The last device field asked for, and its place.
    device_field: Option<(String, Field)>,
}

impl Prepared {
    /// Drops the readings.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.labels.clear();
        self.devices.clear();
    }

    /// The number of readings.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no readings.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// Adds a reading: a JSON object whose `ts` is RFC 3339 text in UTC. It is stored byte for byte.
    #[inline]
    pub fn push(&mut self, device: &str, json: &[u8]) -> Result<(), BadReading> {
        check_sizes(device.as_bytes(), json)?;
        let Some(row) = self.rows.push(json) else { return Err(self.why_refused(json)) };
        let time = match time_of_row(row) {
            Some(time) => time,
            None => time_of_unusual(row, json).inspect_err(|_| self.rows.pop())?.into(),
        };
        self.labels.push((add_name(&mut self.devices, device.as_bytes()), time));
        Ok(())
    }

    /// As [`Self::push`], but a `ts` in another form is converted, and moves to `tsRaw`.
    #[inline]
    pub(super) fn push_converting(&mut self, device: &str, json: &[u8]) -> Result<(), BadReading> {
        match self.push(device, json) {
            Err(BadReading::BadTime(_)) => {
                self.push(device, &with_utc_ts(json).map_err(|cause| BadReading::BadTime(cause.to_string()))?)
            }
            other => other,
        }
    }

    /// Adds a reading that names its own device, if it needs no conversion: its `ts` is RFC 3339 text
    /// in UTC, and `device_field`, a dotted path, is a whole number or a string without escapes.
    /// Returns whether it did.
    #[inline]
    pub fn push_verbatim(&mut self, device_field: &str, json: &[u8]) -> bool {
        let field = match &self.device_field {
            Some((name, field)) if name == device_field => *field,
            _ => self.device_field.insert((device_field.into(), Field::at(device_field.split('.')))).1,
        };
        let Some(row) = self.rows.push(json) else { return false };
        let mut digits = itoa::Buffer::new();
        let device = row.plain_string(field).or_else(|| Some(digits.format(row.integer(field)?).as_bytes()));
        let Some((device, time)) =
            device.filter(|device| check_sizes(device, json).is_ok()).zip(time_of_row(row))
        else {
            self.rows.pop();
            return false;
        };
        self.labels.push((add_name(&mut self.devices, device), time));
        true
    }

    /// Each reading's device, time and text.
    pub fn readings(&self) -> impl Iterator<Item = (&str, Timestamp, &[u8])> {
        self.timed()
            .map(|(device, time, json)| (str::from_utf8(device).unwrap_or_default(), time.into(), json))
    }

    /// As [`Self::readings`], without the conversions.
    #[inline]
    pub(crate) fn timed(&self) -> impl Iterator<Item = (&[u8], Time, &[u8])> {
        self.labels().enumerate().map(|(index, (device, time))| (device.bytes, time, self.rows.json(index)))
    }

    /// Whether there are many readings, and over one in eight is of an earlier hour than the one before it.
    pub(crate) fn is_scattered(&self) -> bool {
        let steps_back = self.labels.windows(2).filter(|pair| pair[1].1.hour() < pair[0].1.hour());
        self.len() >= 100 && steps_back.count() * 8 > self.len()
    }

    #[inline]
    pub(super) fn labels(&self) -> impl Iterator<Item = (Name<'_>, Time)> {
        self.labels.iter().map(|(device, time)| {
            (Name::new(&self.devices[device.start as usize..device.end as usize]), *time)
        })
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.rows
    }

    #[cold]
    fn why_refused(&self, json: &[u8]) -> BadReading {
        if self.rows.text_len() + json.len() > Rows::MAX_BYTES {
            return BadReading::BatchFull;
        }
        let error = serde_json::from_slice::<&RawValue>(json).err();
        BadReading::NotJson(error.map_or_else(|| "invalid UTF-8".into(), |error| error.to_string()))
    }
}

#[inline]
fn add_name(names: &mut Vec<u8>, name: &[u8]) -> Range<u32> {
    let start = names.len() as u32;
    names.extend_from_slice(name);
    start..names.len() as u32
}

#[inline]
fn check_sizes(device: &[u8], json: &[u8]) -> Result<(), BadReading> {
    check_device(device)?;
    if json.len() > MAX_READING_BYTES { Err(BadReading::TooLarge(json.len())) } else { Ok(()) }
}

#[inline]
pub(super) fn check_device(device: &[u8]) -> Result<(), BadReading> {
    match device.len() {
        0 => Err(BadReading::EmptyDevice),
        len if len > MAX_DEVICE_BYTES => Err(BadReading::DeviceTooLong(len)),
        _ => Ok(()),
    }
}

/// The time of a reading that has nothing unusual about it.
#[inline]
fn time_of_row(row: Row<'_>) -> Option<Time> {
    let (second, nanos) = row.time().filter(|_| row.nesting() <= MAX_NESTING)?;
    (second <= Timestamp::MAX.as_second()).then_some(Time { second, nanos })
}

/// For the few readings whose `ts` is not a cell: very wide ones, and nanoseconds in a far century.
#[cold]
fn time_of_unusual(row: Row<'_>, json: &[u8]) -> Result<Timestamp, BadReading> {
    #[derive(Deserialize)]
    struct Timed<'a> {
        #[serde(borrow)]
        ts: Option<&'a RawValue>,
    }
    if row.nesting() > MAX_NESTING {
        return Err(BadReading::TooDeep(row.nesting()));
    }
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(BadReading::NotJson("it is an array or a single value".into()));
    }
    let timed: Timed<'_> =
        serde_json::from_slice(json).map_err(|error| BadReading::NotJson(error.to_string()))?;
    let ts = timed.ts.ok_or_else(|| BadReading::BadTime("the reading has no \"ts\"".into()))?.get();
    let in_utc = ts.strip_prefix('"').and_then(|ts| ts.strip_suffix('"')).filter(|ts| ts.ends_with('Z'));
    in_utc
        .filter(|ts| ts.as_bytes().get(10) == Some(&b'T') && ts.as_bytes().get(16) == Some(&b':'))
        .and_then(|ts| ts.parse().ok())
        .ok_or_else(|| {
            BadReading::BadTime(format!("\"ts\" is {ts:.60}, which is not an RFC 3339 time in UTC"))
        })
}

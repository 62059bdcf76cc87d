//! The keys of buckets and of devices.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use settee_storage::KeyRange;

pub(super) const BUCKET_PREFIX: &str = "reading::";
pub(super) const DEVICE_PREFIX: &str = "device::";
const SEPARATOR: &str = "::";

pub(super) const SECONDS_PER_HOUR: i64 = 3600;

/// An instant that a [`Timestamp`] can hold, in a form that is quicker to make and to place in its hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time {
    pub second: i64,
    /// Never negative, also before 1970.
    pub nanos: u32,
}

impl Time {
    pub const MIN: Self = Self { second: i64::MIN, nanos: 0 };

    /// The number of its hour, counted from 1970.
    #[inline]
    pub fn hour(self) -> i64 {
        self.second.div_euclid(SECONDS_PER_HOUR)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        let nanos = time.subsec_nanosecond();
        Self {
            second: time.as_second() - i64::from(nanos < 0),
            nanos: nanos.rem_euclid(1_000_000_000) as u32,
        }
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::new(time.second, time.nanos as i32).unwrap_or(Self::MIN)
    }
}

/// An hour in UTC, as the `yyyyMMddHH` of a key. Hours and their digits sort alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hour([u8; 10]);

impl Hour {
    /// The hour that `time` is in. A time before the year 0 counts as its first hour.
    pub fn of(time: Timestamp) -> Self {
        let civil = Offset::UTC.to_datetime(time);
        let parts = [civil.month(), civil.day(), civil.hour()];
        let number = u64::try_from(civil.year())
            .map_or(0, |year| parts.iter().fold(year, |all, &part| all * 100 + part as u64));
        Self::spelling(number)
    }

    /// The first hour of the day `yyyyMMdd`.
    pub fn first_of_day(day: u32) -> Self {
        Self::spelling(u64::from(day) * 100)
    }

    fn spelling(mut number: u64) -> Self {
        let mut digits = [b'0'; 10];
        for digit in digits.iter_mut().rev() {
            (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
        }
        Self(digits)
    }

    /// Its first instant, unless a key that someone else wrote spells no real hour.
    pub fn start(self) -> Option<Timestamp> {
        let part = |at: usize| ((self.0[at] - b'0') * 10 + (self.0[at + 1] - b'0')) as i8;
        let year = i16::from(part(0)) * 100 + i16::from(part(2));
        Offset::UTC.to_timestamp(DateTime::new(year, part(4), part(6), part(8), 0, 0, 0).ok()?).ok()
    }

    /// From 0 to 23, unless a key that someone else wrote spells no real hour.
    #[inline]
    pub fn of_day(self) -> Option<usize> {
        Some(usize::from((self.0[8] - b'0') * 10 + (self.0[9] - b'0'))).filter(|&hour| hour < 24)
    }

    /// Another hour of the same day.
    #[inline]
    pub fn at(mut self, hour: usize) -> Self {
        self.0[8..].copy_from_slice(&[b'0' + hour as u8 / 10, b'0' + hour as u8 % 10]);
        self
    }

    /// Its `yyyyMMdd`.
    pub fn day_digits(&self) -> &[u8] {
        &self.0[..8]
    }

    /// Adds its first instant as RFC 3339 text.
    pub fn write_start(self, out: &mut Vec<u8>) {
        let [a, b, c, d, e, f, g, h, i, j] = self.0;
        out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h, b'T', i, j]);
        out.extend_from_slice(b":00:00Z");
    }
}

/// The parts of a bucket's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BucketKey<'a> {
    pub device: &'a [u8],
    pub hour: Hour,
    /// 1 for the bucket itself, and 2 and up for the items that it continues in.
    pub part: u32,
}

impl<'a> BucketKey<'a> {
    /// Reads from the right, since a device's name may contain anything.
    #[inline]
    pub fn parse(key: &'a [u8]) -> Option<Self> {
        let with_hour = |name: &'a [u8], part| {
            let (rest, digits) = name
                .split_last_chunk()
                .filter(|(_, digits)| digits.iter().fold(true, |all, digit| all & digit.is_ascii_digit()))?;
            Some(Self { device: rest.strip_suffix(SEPARATOR.as_bytes())?, hour: Hour(*digits), part })
        };
        let name = key.strip_prefix(BUCKET_PREFIX.as_bytes())?;
        with_hour(name, 1).or_else(|| {
            let (rest, digits) = name.split_at(name.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
            let part = str::from_utf8(digits).ok()?.parse().ok().filter(|&part| part > 1)?;
            with_hour(rest.strip_suffix(SEPARATOR.as_bytes())?, part)
        })
    }

    /// [`Self::parse`] for a key in a [`range`] of `device`, unless it is another device's. All such keys start
    /// alike, so the length of the name tells.
    #[inline]
    pub fn parse_of(device: &[u8], key: &'a [u8]) -> Option<Self> {
        Self::parse(key).filter(|key| key.device.len() == device.len())
    }

    /// Replaces `key` with this one's bytes.
    #[inline]
    pub fn write(self, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(BUCKET_PREFIX.as_bytes());
        key.extend_from_slice(self.device);
        key.extend_from_slice(SEPARATOR.as_bytes());
        key.extend_from_slice(&self.hour.0);
        if self.part > 1 {
            key.extend_from_slice(SEPARATOR.as_bytes());
            key.extend_from_slice(itoa::Buffer::new().format(self.part).as_bytes());
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut key = Vec::with_capacity(self.device.len() + 32);
        self.write(&mut key);
        key
    }

    /// The length of the key of the bucket's first part, with which the others' keys start.
    pub fn first_part_len(self) -> usize {
        BUCKET_PREFIX.len() + self.device.len() + SEPARATOR.len() + self.hour.0.len()
    }

    pub fn part(self, part: u32) -> Self {
        Self { part, ..self }
    }
}

/// A range that holds a device's buckets for some hours. It may hold other devices' too.
pub(super) fn range(device: &[u8], hours: RangeInclusive<Hour>) -> KeyRange {
    let key = |&hour| BucketKey { device, hour, part: 1 }.to_vec();
    let mut end = key(hours.end());
    // Just after the separator, so that the last hour's continuations are in.
    end.push(b';');
    KeyRange::new(key(hours.start())..end)
}

pub(super) fn all_hours() -> RangeInclusive<Hour> {
    Hour([b'0'; 10])..=Hour([b'9'; 10])
}

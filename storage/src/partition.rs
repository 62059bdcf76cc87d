//! Groups a collection's keys by day, so that a key names the few segments that can hold it.

use std::ops::{Bound, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::codec::word_at;

/// A day as `yyyyMMdd`, or [`UNDATED`].
pub(crate) type Partition = u32;
pub(crate) const UNDATED: Partition = 0;
const TOP_BITS: u64 = u64::from_le_bytes([0x80; 8]);

/// How a collection's keys are grouped on disk. It changes speed and size, never results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Partitioning {
    /// All together.
    #[default]
    None,
    /// By day, for keys like `kind::name::yyyyMMdd…`. Keys of any other form share one group.
    Day,
}

impl Partitioning {
    #[inline]
    pub(crate) fn of(self, key: &[u8]) -> Partition {
        self.split(key).map_or(UNDATED, |(_, day)| day)
    }

    /// The part of a key that stays the same over time: neighbours that share it hold like values.
    #[inline]
    pub(crate) fn series(self, key: &[u8]) -> &[u8] {
        self.split(key).map_or(&[], |(series, _)| series)
    }

    /// The days that keys in a range can have. [`UNDATED`] keys can lie in any range.
    pub(crate) fn days_between(self, start: Bound<&[u8]>, end: Bound<&[u8]>) -> RangeInclusive<Partition> {
        let split = |bound| match bound {
            Bound::Included(key) | Bound::Excluded(key) => self.split(key),
            Bound::Unbounded => None,
        };
        let is_within = |bound: Bound<&[u8]>, series: &[u8]| matches!(bound, Bound::Included(key) | Bound::Excluded(key) if key.starts_with(series));
        match (split(start), split(end)) {
            (Some((series, first)), Some((other, last))) if series == other => first.max(UNDATED + 1)..=last,
            (Some((series, first)), None) if is_within(end, series) => {
                first.max(UNDATED + 1)..=Partition::MAX
            }
            (None, Some((series, last))) if is_within(start, series) => UNDATED + 1..=last,
            _ => UNDATED + 1..=Partition::MAX,
        }
    }

    #[inline]
    fn split(self, key: &[u8]) -> Option<(&[u8], Partition)> {
        if self == Self::None {
            return None;
        }
        let (series, rest) = key.split_at(after_separator(key, after_separator(key, 0)?)?);
        let digits = u64::from_le_bytes(*rest.first_chunk()?) ^ u64::from_le_bytes([b'0'; 8]);
        if (digits | digits.wrapping_add(u64::from_le_bytes([0x76; 8]))) & TOP_BITS != 0 {
            return None;
        }
        Some((series, digits.to_le_bytes().iter().fold(0, |day, &digit| day * 10 + Partition::from(digit))))
    }
}

/// The position after the first `::` from `at` on. Every read and write of a key asks, so it goes by words.
#[inline]
fn after_separator(key: &[u8], mut at: usize) -> Option<usize> {
    while at < key.len() {
        let other = word_at(key, at) ^ u64::from_le_bytes([b':'; 8]);
        let colons = !((other & !TOP_BITS).wrapping_add(!TOP_BITS) | other) & TOP_BITS;
        match colons & colons >> 8 {
            0 => at += 7,
            pairs => return Some(at + pairs.trailing_zeros() as usize / 8 + 2),
        }
    }
    None
}

//! Groups a collection's keys by day, so that a key names the few segments that can hold it.

use std::ops::{Bound, RangeInclusive};

use serde::{Deserialize, Serialize};

/// A day as `yyyyMMdd`, or [`UNDATED`].
pub(crate) type Partition = u32;
pub(crate) const UNDATED: Partition = 0;
const DAY_DIGITS: usize = 8;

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
        match (split(start), split(end)) {
            (Some((series, first)), Some((other, last))) if series == other => first.max(UNDATED + 1)..=last,
            _ => UNDATED + 1..=Partition::MAX,
        }
    }

    #[inline]
    fn split(self, key: &[u8]) -> Option<(&[u8], Partition)> {
        if self == Self::None {
            return None;
        }
        let after_separator =
            |from: usize| Some(from + key[from..].windows(2).position(|pair| pair == b"::")? + 2);
        let (series, rest) = key.split_at(after_separator(after_separator(0)?)?);
        let digits: &[u8; DAY_DIGITS] = rest.first_chunk()?;
        let day = || digits.iter().fold(0, |day, digit| day * 10 + Partition::from(digit - b'0'));
        digits.iter().all(u8::is_ascii_digit).then(|| (series, day()))
    }
}

//! Hours whose items have moved to an archive. A read that needs one fails, so that none answers from a part.

use std::ops::{Bound, RangeInclusive};

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use serde::{Deserialize, Serialize};

use crate::{Catalog, CollectionId, Error, KeyRange, Result, Store};

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const SEPARATOR: &[u8] = b"::";

/// One of a collection's archives, and the hours that are there and no longer whole in the store.
///
/// An hour's items have keys like `<key_prefix><name>::<yyyyMMddHH>`, perhaps with `::<number>` after that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archived {
    /// The collection.
    pub collection: CollectionId,
    /// The archive's URL.
    pub location: String,
    /// What the items' keys start with.
    pub key_prefix: String,
    /// The hours, counted from 1970: in order, and apart.
    pub hours: Vec<RangeInclusive<i64>>,
    /// Whether some name has a `::` in it or ends in `:`, so that a range of keys says nothing of their hours.
    pub has_odd_names: bool,
    /// The field in which each item has the start of its hour, as RFC 3339 text in UTC.
    pub start_field: String,
    /// An array of each item, and the field in which each of its elements has such a time within the hour.
    pub element_time: Option<(String, String)>,
}

impl Archived {
    /// The start of an hour in UTC.
    pub fn start_of(hour: i64) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_secs(hour.saturating_mul(3600)))
    }

    /// Whether it has an hour.
    pub fn has(&self, hour: i64) -> bool {
        let after = self.hours.partition_point(|span| *span.end() < hour);
        self.hours.get(after).is_some_and(|span| span.contains(&hour))
    }

    /// Adds hours.
    pub fn add(&mut self, hours: impl IntoIterator<Item = RangeInclusive<i64>>) {
        self.hours.extend(hours);
        self.hours.sort_unstable_by_key(|span| *span.start());
        self.hours.dedup_by(|next, span| {
            let touches = *next.start() <= span.end() + 1;
            if touches {
                *span = *span.start()..=*span.end().max(next.end());
            }
            touches
        });
    }

    /// The error for a read that needs these of its hours.
    pub fn refusal(&self, hours: &RangeInclusive<i64>) -> Error {
        let [from, to] = [*hours.start(), hours.end() + 1].map(|hour| format!("{}Z", Self::start_of(hour)));
        Error::Archived { location: self.location.clone(), hours: format!("{from} to {to}") }
    }

    /// Its spans of hours that may have keys in a range.
    pub fn spans_in<'a>(&'a self, range: &'a KeyRange) -> impl Iterator<Item = &'a RangeInclusive<i64>> {
        let overlaps = |first: &[u8], past: &[u8]| range.start_key() < past && range.reaches(first);
        let prefix = self.key_prefix.as_bytes();
        let has_prefix = overlaps(prefix, &[prefix, &[u8::MAX]].concat());
        let series = self.only_series(range);
        self.hours.iter().filter(move |span| {
            let key = |series: &[u8], hour, more: &[u8]| {
                [series, Self::start_of(hour).strftime("%Y%m%d%H").to_string().as_bytes(), more].concat()
            };
            series.map_or(has_prefix, |series| {
                overlaps(&key(series, *span.start(), b""), &key(series, *span.end(), b";"))
            })
        })
    }

    /// The `<key_prefix><name>::` that every key in a range starts with, if there is one.
    fn only_series<'a>(&self, range: &'a KeyRange) -> Option<&'a [u8]> {
        let (start, prefix) = (range.start_key(), self.key_prefix.as_bytes());
        let name = memchr::memmem::find(start.strip_prefix(prefix)?, SEPARATOR)?;
        let series = &start[..prefix.len() + name + SEPARATOR.len()];
        let (Bound::Included(end) | Bound::Excluded(end)) = range.end() else { return None };
        let past = [&series[..series.len() - 1], b";"].concat();
        (!self.has_odd_names && end <= &past[..]).then_some(series)
    }

    fn hour_of(&self, key: &[u8]) -> Option<i64> {
        let stamped = |name: &[u8]| {
            let (_, digits) = name.split_last_chunk::<10>().filter(|(rest, _)| rest.ends_with(SEPARATOR))?;
            let number: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
            let part = |unit: u64| (number / unit % 100) as i8;
            let start = DateTime::new((number / 1_000_000) as i16, part(10_000), part(100), part(1), 0, 0, 0);
            Some(start.ok()?.duration_since(EPOCH).as_hours())
        };
        let name = key.strip_prefix(self.key_prefix.as_bytes())?;
        stamped(name).or_else(|| {
            let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            stamped(name[..name.len() - digits].strip_suffix(SEPARATOR).filter(|_| digits > 0)?)
        })
    }
}

impl Catalog {
    /// A collection's archives, oldest first.
    #[inline]
    pub fn archives(&self, collection: CollectionId) -> impl Iterator<Item = &Archived> + Clone {
        self.archived.iter().filter(move |archived| archived.collection == collection)
    }

    /// Those to which some of its hours have moved.
    #[inline]
    pub fn archived(&self, collection: CollectionId) -> impl Iterator<Item = &Archived> + Clone {
        self.archives(collection).filter(|archived| !archived.hours.is_empty())
    }

    /// Fails with [`Error::Archived`] if the key is of an hour that has moved to an archive.
    #[inline]
    pub fn check_key_is_local(&self, collection: CollectionId, key: &[u8]) -> Result<()> {
        self.archived(collection).try_for_each(|archived| {
            let moved = archived.hour_of(key).filter(|&hour| archived.has(hour));
            moved.map_or(Ok(()), |hour| Err(archived.refusal(&(hour..=hour))))
        })
    }

    /// Likewise if the range may have such keys.
    #[inline]
    pub(crate) fn check_range_is_local(&self, collection: CollectionId, range: &KeyRange) -> Result<()> {
        self.archived(collection).try_for_each(|archived| {
            archived.spans_in(range).next().map_or(Ok(()), |hours| Err(archived.refusal(hours)))
        })
    }
}

impl Store {
    /// Changes a collection's [archives](Catalog::archives), durably. `change` must not use the store.
    pub fn change_archives(
        &self,
        collection: CollectionId,
        change: impl FnOnce(&mut Vec<Archived>),
    ) -> Result<()> {
        self.change_catalog(|catalog| {
            catalog.collection(collection)?;
            let mut own = Vec::from_iter(catalog.archives(collection).cloned());
            change(&mut own);
            catalog.archived.retain(|other| other.collection != collection);
            catalog.archived.append(&mut own);
            catalog.archived.sort_by_key(|archived| archived.collection);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2026-12-01 from 01:00 to 03:00.
    fn archived() -> Archived {
        Archived {
            collection: CollectionId(1),
            location: "s3://lake".into(),
            key_prefix: "reading::".into(),
            hours: vec![498_913..=498_914],
            has_odd_names: false,
            start_field: "bucketStart".into(),
            element_time: None,
        }
    }

    #[test]
    fn a_key_names_its_hour_from_the_right() {
        let has = |key: &str| archived().hour_of(key.as_bytes()).is_some_and(|hour| archived().has(hour));
        assert!(has("reading::a::2026120101") && has("reading::a::2026120102::12"));
        assert!(has("reading::a::2030010100::2026120101"));
        assert!(!has("reading::a::2026120100") && !has("reading::a::2026120103"));
        assert!(!has("reading::a::2026120101::2030010100") && !has("device::a::2026120101"));
    }

    #[test]
    fn a_range_needs_the_hours_unless_its_bounds_rule_them_out() {
        let needs = |range| archived().spans_in(&range).next().is_some();
        for prefix in
            ["", "read", "reading::a", "reading::a::", "reading::a::202612", "reading::a::2026120102"]
        {
            assert!(needs(KeyRange::prefix(prefix)), "{prefix}");
        }
        for prefix in ["device::", "s", "reading::a::20261202", "reading::a::2026120100"] {
            assert!(!needs(KeyRange::prefix(prefix)), "{prefix}");
        }
        assert!(!needs(KeyRange::prefix("reading::a::").after("reading::a::2026120103")));
        assert!(needs(KeyRange::new("reading::a::2026120103".."reading::b::2026120104")));
        let odd = Archived { has_odd_names: true, ..archived() };
        assert!(odd.spans_in(&KeyRange::prefix("reading::a::20261202")).next().is_some());
    }
}

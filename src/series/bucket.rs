//! What is inside a bucket, whoever wrote it.

use std::ops::Range;

use jiff::Timestamp;
use settee_storage::subdoc::{elements, members};
use settee_storage::{Item, Result, SharedItem};

use super::READINGS;
use super::key::BucketKey;
use crate::formats::with_utc_ts;

/// Where a top-level field's value is.
pub(super) fn field(object: &[u8], name: &str) -> Option<Range<usize>> {
    members(object).find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value)
}

/// Where each reading is in a bucket, or `None` if it has no array of them.
pub(super) fn readings(bucket: &SharedItem) -> Option<Vec<Range<usize>>> {
    if let Some(timeline) = bucket.timeline(READINGS) {
        return Some((0..timeline.count()).map(|index| timeline.element(index)).collect());
    }
    readings_in(bucket.value())
}

/// [`readings`], for a bucket's text.
pub(super) fn readings_in(bucket: &[u8]) -> Option<Vec<Range<usize>>> {
    let array = field(bucket, READINGS).filter(|array| bucket[array.start] == b'[')?;
    Some(elements(&bucket[array.clone()]).map(|at| array.start + at.start..array.start + at.end).collect())
}

/// A reading's time. One that an application appended by itself may have it in another form, or have none.
pub(super) fn time_of(reading: &[u8]) -> Option<Timestamp> {
    time_in(reading, "ts").or_else(|| time_in(&with_utc_ts(reading).ok()?, "ts"))
}

/// The instant in a top-level field that is RFC 3339 text.
pub(super) fn time_in(object: &[u8], name: &str) -> Option<Timestamp> {
    let text = object[field(object, name)?].strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    jiff::fmt::temporal::DateTimeParser::new().parse_timestamp(text).ok()
}

/// A bucket and each item that it continues in.
pub(super) fn parts<'a>(
    bucket: BucketKey<'a>,
    mut get: impl FnMut(&[u8]) -> Result<Option<Item>> + 'a,
) -> impl Iterator<Item = Result<SharedItem>> + 'a {
    (1..)
        .map_while(move |part| get(&bucket.part(part).to_vec()).transpose())
        .map(|item| item.map(SharedItem::from))
}

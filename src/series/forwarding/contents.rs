//! Buckets and device documents as a forwarder sees them: what one copy has that another lacks.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;
use settee_storage::is_json;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::series::key::{BucketKey, DEVICE_PREFIX};
use crate::series::{append, bucket, devices};

pub const READINGS: &str = crate::series::READINGS;
pub const DEVICES: &str = crate::series::DEVICES;
pub const MAX_BUCKET_BYTES: usize = append::MAX_BUCKET_BYTES;
/// The field by which a full bucket names the item that it continues in.
pub const NEXT: &str = "next";
pub const LAST_SEEN: &str = "lastSeen";

/// The key of one of the items that hold a device's hour.
#[derive(Clone, Copy)]
pub struct PartKey<'a>(BucketKey<'a>);

impl<'a> PartKey<'a> {
    pub fn parse(key: &'a [u8]) -> Option<Self> {
        BucketKey::parse(key).map(Self)
    }

    /// From 1.
    pub fn part(self) -> u32 {
        self.0.part
    }

    /// The key of any part of the same hour.
    pub fn of_part(self, part: u32) -> String {
        String::from_utf8_lossy(&self.0.part(part).to_vec()).into()
    }

    /// A bucket of that hour with these readings.
    pub fn bucket_of(self, readings: &[&[u8]]) -> Vec<u8> {
        let mut text = Vec::new();
        append::write_envelope(self.0, &mut text);
        let end = text.split_off(text.len() - "]}".len());
        [text, readings.join(&b','), end].concat()
    }
}

/// The text of each reading, or `None` if the value is not a bucket.
pub fn readings(value: &[u8]) -> Option<Vec<&[u8]>> {
    Some(bucket::readings_in(value)?.into_iter().map(|at| &value[at]).collect())
}

/// [`readings`], for a value that may be anything.
pub fn checked_readings(value: &[u8]) -> Option<Vec<&[u8]>> {
    is_object(value).then(|| readings(value))?
}

pub fn is_object(value: &[u8]) -> bool {
    value.trim_ascii_start().starts_with(b"{") && is_json(value)
}

/// Whether no writer adds to this part any more.
pub fn is_full(bucket: &[u8]) -> bool {
    bucket.len() > MAX_BUCKET_BYTES || field(bucket, NEXT).is_some()
}

pub fn field<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    bucket::field(object, name).map(|at| &object[at])
}

/// A reading's time. Readings that are the same have the same one, also if they have none.
pub fn time_of(reading: &[u8]) -> Timestamp {
    reading.starts_with(b"{").then(|| bucket::time_of(reading)).flatten().unwrap_or(Timestamp::MIN)
}

/// Takes one reading out of `ours` for each of `theirs` that is the same. Returns the time of the latest of
/// theirs that was none of ours.
pub fn remove_shared(ours: &mut Vec<&[u8]>, theirs: Vec<&[u8]>) -> Option<Timestamp> {
    let others = remove_alike(ours, theirs, |reading| Some(xxh3_128_with_seed(reading, 0)));
    if others.is_empty() || ours.is_empty() {
        return others.into_iter().map(time_of).max();
    }
    // A writer that reads a bucket and writes it back may respell every reading in it.
    let times = |all: &[&[u8]]| HashSet::from_iter(all.iter().map(|reading| time_of(reading)));
    let shared_times = &times(ours) & &times(&others);
    let meaning = |reading: &[u8]| {
        let parsed = shared_times.contains(&time_of(reading)).then(|| serde_json::from_slice(reading).ok());
        parsed.flatten().map(|value| meaning(&value))
    };
    remove_alike(ours, others, meaning).into_iter().map(time_of).max()
}

/// Pairs off those with the same `identity`, and returns the rest of `theirs`.
fn remove_alike<'t>(
    ours: &mut Vec<&[u8]>,
    theirs: Vec<&'t [u8]>,
    identity: impl Fn(&[u8]) -> Option<u128>,
) -> Vec<&'t [u8]> {
    let theirs = Vec::from_iter(theirs.into_iter().map(|reading| (identity(reading), reading)));
    let mut unpaired = HashMap::<u128, usize>::default();
    theirs.iter().filter_map(|(id, _)| *id).for_each(|id| *unpaired.entry(id).or_default() += 1);
    let mut take = |id| unpaired.get_mut(&id).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    ours.retain(|reading| !identity(reading).is_some_and(&mut take));
    theirs.into_iter().filter(|(id, _)| id.is_none_or(&mut take)).map(|(_, reading)| reading).collect()
}

/// A hash that takes no notice of spaces, escapes, the order of fields or the spelling of numbers.
fn meaning(value: &Value) -> u128 {
    let pair = |a: u128, b: u128| xxh3_128_with_seed([a.to_le_bytes(), b.to_le_bytes()].as_flattened(), 0);
    match value {
        Value::String(text) => xxh3_128_with_seed(text.as_bytes(), 1),
        Value::Number(number) => {
            let float = number.as_f64().unwrap_or_default();
            let whole = number.as_i128().or((float as i128 as f64 == float).then_some(float as i128));
            whole.map_or_else(|| pair(2, float.to_bits().into()), |whole| pair(3, whole as u128))
        }
        Value::Array(elements) => elements.iter().map(meaning).fold(4, pair),
        Value::Object(fields) => {
            let each = fields
                .iter()
                .map(|(name, value)| pair(xxh3_128_with_seed(name.as_bytes(), 1), meaning(value)));
            pair(5, each.fold(0, u128::wrapping_add))
        }
        Value::Bool(truth) => pair(6, (*truth).into()),
        Value::Null => pair(7, 0),
    }
}

/// The readings of two versions of a bucket, each once. If one is no bucket, the other as it is.
pub fn union(key: &[u8], older: &[u8], newer: &[u8]) -> Vec<u8> {
    match (PartKey::parse(key), checked_readings(older), checked_readings(newer)) {
        (Some(key), Some(mut older), Some(newer)) => {
            remove_shared(&mut older, newer.clone());
            key.bucket_of(&[older, newer].concat())
        }
        (_, Some(_), None) => older.into(),
        _ => newer.into(),
    }
}

pub fn is_device_key(key: &[u8]) -> bool {
    key.starts_with(DEVICE_PREFIX.as_bytes())
}

/// The fields of a device's document that come from its readings.
pub const DEVICE_FIELDS: [&str; 6] = {
    let [a, b, c, d] = devices::COPIED_FIELDS;
    ["serial", LAST_SEEN, a, b, c, d]
};

/// Whether a document with `last_seen` keeps its fields against a copy that was last seen at `time`.
pub fn outranks(last_seen: Timestamp, time: Timestamp, now: Timestamp) -> bool {
    devices::outranks(last_seen, time, now.checked_add(devices::CLOCK_TOLERANCE).unwrap_or(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(ours: &[&str], theirs: &[&str]) -> (Vec<String>, Option<i64>) {
        let mut ours = Vec::from_iter(ours.iter().map(|text| text.as_bytes()));
        let latest = remove_shared(&mut ours, theirs.iter().map(|text| text.as_bytes()).collect());
        (
            ours.iter().map(|text| String::from_utf8_lossy(text).into()).collect(),
            latest.map(Timestamp::as_second),
        )
    }

    #[test]
    fn equal_readings_are_paired_off_one_for_one() {
        assert_eq!(missing(&["1", "1", "2"], &["1"]), (vec!["1".into(), "2".into()], None));
        assert_eq!(missing(&["1"], &["1", "1"]), (vec![], Some(Timestamp::MIN.as_second())));
    }

    #[test]
    fn a_respelled_reading_is_the_same_and_a_different_one_is_not() {
        let ours = r#"{"ts":"1970-01-01T00:00:09Z","v":21.50,"n":3.0,"s":"\u00e9","id":9007199254740993}"#;
        let same = r#"{ "id": 9007199254740993, "s": "é", "n": 3, "v": 21.5, "ts": "1970-01-01T00:00:09Z" }"#;
        assert_eq!(missing(&[ours], &[same]), (vec![], None));
        for other in
            [same.replace("993", "992"), same.replace("21.5", "21.51"), same.replace(" 3,", r#" "3","#)]
        {
            assert_eq!(missing(&[ours], &[&other]), (vec![ours.into()], Some(9)), "{other}");
        }
    }
}

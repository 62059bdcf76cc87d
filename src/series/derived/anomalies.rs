//! The documents of `anomalies`: each a reading with its device's name.
//!
//! A key is made from the reading's bucket and text, so working a bucket out again changes nothing. A document is
//! marked when its reading expires or is evicted, and from then on stays whatever happens to that bucket's key.

use std::collections::BTreeMap;

use settee_storage::subdoc::members;
use settee_storage::{Collection, KeyRange, Meta, MutateSpec, Result, Snapshot};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::day::{Action, Day, Hours, Write};
use crate::series::bucket;
use crate::series::key::{BUCKET_PREFIX, BucketKey};

pub(super) const PREFIX: &str = "anomaly::";
const XATTR: &str = "_series";
/// A longer name is cut short, and gets a hash of the whole, so that the key fits.
const MAX_NAME_BYTES: usize = 200;
/// What follows a key's day: the hour, `::` and a hash.
const SUFFIX_BYTES: usize = 2 + 2 + 16;

/// How much `anomalies` adds to the readings that are stored now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AnomalyShare {
    /// How many readings there are.
    pub readings: u64,
    /// How many of those have a document in `anomalies`.
    pub anomalies: u64,
}

impl AnomalyShare {
    pub(super) fn of(readings: &Collection, anomalies: &Collection) -> Result<Self> {
        let (snapshot, mut share) = (anomalies.snapshot()?, Self::default());
        let mut items = snapshot.scan(anomalies, KeyRange::prefix(PREFIX))?;
        while let Some(item) = items.next_shared()? {
            share.anomalies += u64::from(!has_ended(item.meta()));
        }
        let mut items = snapshot.scan(readings, KeyRange::prefix(BUCKET_PREFIX))?;
        while let Some(item) = items.next_shared()? {
            let all = BucketKey::parse(item.key()).and_then(|_| bucket::readings(&item));
            share.readings += all.map_or(0, |all| all.len() as u64);
        }
        Ok(share)
    }

    /// The writes that it adds for each reading written, from 0 to 1.
    pub fn ratio(self) -> f64 {
        self.anomalies as f64 / self.readings.max(1) as f64
    }
}

fn has_ended(meta: &Meta) -> bool {
    meta.xattrs().get(XATTR).is_some()
}

/// A reading's copy. If its own `serial` is not the device's name, that moves to `serialRaw`.
pub(super) fn document(serial: &str, reading: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(reading.len() + serial.len() + 16);
    out.extend_from_slice(br#"{"serial":"#);
    out.extend_from_slice(serial.as_bytes());
    for (name, at) in members(reading) {
        let value = &reading[at];
        if name != b"serial" || value != serial.as_bytes() {
            let name: &[u8] = if name == b"serial" { b"serialRaw" } else { name };
            [&b",\""[..], name, b"\":", value].iter().for_each(|part| out.extend_from_slice(part));
        }
    }
    out.push(b'}');
    out
}

struct Match {
    body: Vec<u8>,
    has_ended: bool,
    /// Whether its bucket has been written since the last catch-up. If not, a missing document was removed.
    is_new: bool,
}

/// The matching readings of one device's day.
pub(super) struct Matches {
    prefix: Vec<u8>,
    all: BTreeMap<Vec<u8>, Match>,
    /// How often the bucket in hand has had each text.
    repeats: foldhash::HashMap<u64, u64>,
}

impl Matches {
    pub fn new(day: &Day) -> Self {
        let mut prefix = [PREFIX.as_bytes(), &day.device].concat();
        if day.device.len() > MAX_NAME_BYTES {
            let kept = &day.device[..MAX_NAME_BYTES - 16];
            prefix.truncate(PREFIX.len() + kept.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()));
            prefix.extend(format!("~{:016x}", xxh3_64(&day.device)).bytes());
        }
        prefix.extend([b"::", day.start.day_digits()].concat());
        Self { prefix, all: BTreeMap::new(), repeats: Default::default() }
    }

    pub fn start_bucket(&mut self) {
        self.repeats.clear();
    }

    pub fn add(&mut self, (hour, part): (usize, u32), body: Vec<u8>, has_ended: bool, is_new: bool) {
        let text = xxh3_64_with_seed(&body, part.into());
        let repeats = self.repeats.entry(text).or_default();
        let hash = xxh3_64_with_seed(&text.to_le_bytes(), std::mem::replace(repeats, *repeats + 1));
        let key = [&self.prefix, format!("{hour:02}::{hash:016x}").as_bytes()].concat();
        let found = self.all.entry(key).or_insert(Match { body, has_ended, is_new });
        found.has_ended |= has_ended;
        found.is_new |= is_new;
    }

    /// The writes that leave `hours` with these matches, and those of readings that ended before.
    pub fn writes(mut self, snapshot: &Snapshot, anomalies: &Collection, hours: Hours) -> Result<Vec<Write>> {
        let mark = || MutateSpec::upsert(XATTR, r#"{"ended":true}"#).xattr();
        let at = |hour: usize| [&self.prefix, format!("{hour:02}").as_bytes()].concat();
        let [first, last] = [hours.iter().next(), hours.iter().next_back()].map(Option::unwrap_or_default);
        let (mut stored, mut writes) =
            (snapshot.scan(anomalies, KeyRange::new(at(first)..at(last + 1)))?, Vec::new());
        while let Some(item) = stored.next_shared()? {
            // A longer key is that of a device whose name starts like this one's keys.
            let suffix = item.key().get(self.prefix.len()..).filter(|suffix| suffix.len() == SUFFIX_BYTES);
            let hour = suffix.and_then(|suffix| str::from_utf8(&suffix[..2]).ok()?.parse().ok());
            if !hour.is_some_and(|hour| hour < 24 && hours.has(hour)) {
                continue;
            }
            let action = match self.all.remove(item.key()) {
                _ if has_ended(item.meta()) => continue,
                Some(Match { has_ended: true, .. }) => Action::Mutate(vec![mark()]),
                Some(_) => continue,
                None => Action::Remove,
            };
            writes.push(Write { key: item.key().into(), over: Some(item.meta().cas), action });
        }
        for (key, Match { body, has_ended, .. }) in self.all.into_iter().filter(|(_, found)| found.is_new) {
            let action = if has_ended {
                Action::Mutate(vec![mark(), MutateSpec::set_body(body)])
            } else {
                Action::Store(body)
            };
            writes.push(Write { key, over: None, action });
        }
        Ok(writes)
    }
}

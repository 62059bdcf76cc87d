//! Brings the fields that a device's document takes from its readings up to date upstream, and no others.
//!
//! A field is written only if it has changed here since both sides last agreed on it, so that another writer's value
//! is not put back to an old one.

use couchbase::error::ErrorKind;
use couchbase::subdoc::lookup_in_specs::LookupInSpec;
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::items::{Fault, Items, after_conflict};
use super::memory::Memory;
use crate::series::forwarding::contents::{self, DEVICE_FIELDS, LAST_SEEN};

type Fields<T> = [Option<T>; DEVICE_FIELDS.len()];

/// One version of upstream's document.
#[derive(Clone, Copy)]
struct Theirs {
    cas: u64,
    last_seen: Option<Timestamp>,
    hashes: Fields<u64>,
    /// Whether this forwarder wrote it.
    is_ours: bool,
}

/// The hash of the value that each field last had on both sides. `lastSeen` has none, since the later one wins.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Agreed {
    upstream: u64,
    hashes: Fields<u64>,
}

/// The gateway's document.
struct Ours<'a> {
    values: Fields<&'a [u8]>,
    last_seen: Option<Timestamp>,
    agreed: Agreed,
}

pub(super) struct Devices {
    /// A hash of its name.
    upstream: u64,
    known: Memory<Theirs>,
}

impl Devices {
    pub fn new(upstream: &str) -> Self {
        Self { upstream: xxh3_64(upstream.as_bytes()), known: Memory::default() }
    }

    /// Returns what is now agreed, if that differs from what was `saved`.
    pub async fn send(
        &self,
        items: &Items,
        (key, value): (&str, &[u8]),
        saved: Option<Agreed>,
        now: Timestamp,
    ) -> Result<Option<Agreed>, Fault> {
        let nothing = Agreed { upstream: self.upstream, hashes: Fields::default() };
        let ours = Ours {
            values: DEVICE_FIELDS.map(|name| contents::field(value, name)),
            last_seen: contents::field(value, LAST_SEEN).and_then(time_in),
            agreed: saved.filter(|saved| saved.upstream == self.upstream).unwrap_or(nothing),
        };
        if ours.values.iter().all(Option::is_none) {
            return Ok(None);
        }
        let id = xxh3_64(key.as_bytes());
        let (mut known, mut tries) = (self.known.take(id), 0);
        let theirs = loop {
            let theirs = if known.is_some() { known.take() } else { read(items, key).await? };
            let written = match theirs {
                Some(theirs) => update(items, key, &ours, theirs, now).await,
                None => insert(items, key, &ours).await,
            };
            match written {
                Err(Fault::Conflict) => tries += 1,
                written => break written?,
            }
            after_conflict(tries).await?;
        };
        self.known.put(id, theirs);
        let hashes = std::array::from_fn(|place| {
            let shared = ours.values[place].map(xxh3_64).filter(|&hash| Some(hash) == theirs.hashes[place]);
            shared.or(ours.agreed.hashes[place]).filter(|_| DEVICE_FIELDS[place] != LAST_SEEN)
        });
        Ok(Some(Agreed { hashes, ..nothing }).filter(|agreed| *agreed != ours.agreed))
    }
}

/// The document may be large, if it is of the model that has the readings in it, so only these fields are read.
async fn read(items: &Items, key: &str) -> Result<Option<Theirs>, Fault> {
    let specs = DEVICE_FIELDS.map(|name| LookupInSpec::get(name, None));
    let Some(found) = items.lookup(key, &specs).await? else { return Ok(None) };
    let mut theirs = Theirs { cas: found.cas(), last_seen: None, hashes: Fields::default(), is_ours: false };
    for (place, name) in DEVICE_FIELDS.into_iter().enumerate() {
        let value = match found.content_as_raw(place) {
            Err(error) if *error.kind() == ErrorKind::PathNotFound => continue,
            value => value?,
        };
        theirs.hashes[place] = Some(xxh3_64(&value));
        theirs.last_seen = if name == LAST_SEEN { time_in(&value) } else { theirs.last_seen };
    }
    Ok(Some(theirs))
}

async fn insert(items: &Items, key: &str, ours: &Ours<'_>) -> Result<Theirs, Fault> {
    let member =
        |(name, value): (&&str, Option<&[u8]>)| Some([b"\"", name.as_bytes(), b"\":", value?].concat());
    let members = Vec::from_iter(DEVICE_FIELDS.iter().zip(ours.values).filter_map(member));
    let cas = items.insert(key, &[b"{", &members.join(&b',')[..], b"}"].concat(), None).await?;
    let hashes = ours.values.map(|value| value.map(xxh3_64));
    Ok(Theirs { cas, last_seen: ours.last_seen, hashes, is_ours: true })
}

async fn update(
    items: &Items,
    key: &str,
    ours: &Ours<'_>,
    mut theirs: Theirs,
    now: Timestamp,
) -> Result<Theirs, Fault> {
    // A CAS is a time by upstream's clock, which helps where this one is far behind.
    let now = now.max(Timestamp::from_nanosecond(theirs.cas.min(i64::MAX as u64).into()).unwrap_or(now));
    let is_repeat = ours.last_seen == theirs.last_seen && !theirs.is_ours;
    let is_news = match (theirs.last_seen, ours.last_seen) {
        (Some(last_seen), Some(time)) => !is_repeat && !contents::outranks(last_seen, time, now),
        // A `lastSeen` that is no time to us is another writer's own.
        (None, Some(_)) => {
            !DEVICE_FIELDS.iter().zip(theirs.hashes).any(|(&name, it)| name == LAST_SEEN && it.is_some())
        }
        (_, None) => false,
    };
    let mut specs = Vec::new();
    for (place, name) in DEVICE_FIELDS.into_iter().enumerate() {
        let Some(value) = ours.values[place] else { continue };
        let (hash, old) = (Some(xxh3_64(value)), theirs.hashes[place]);
        let is_changed = name != "serial" && hash != old && hash != ours.agreed.hashes[place];
        if old.is_none() || is_news && is_changed {
            specs.push(MutateInSpec::upsert_raw(name, value.to_vec(), None));
            theirs.hashes[place] = hash;
            theirs.last_seen = if name == LAST_SEEN { ours.last_seen } else { theirs.last_seen };
        }
    }
    if !specs.is_empty() {
        (theirs.cas, theirs.is_ours) = (items.mutate(key, &specs, theirs.cas).await?, is_news);
    } else if is_repeat {
        // This may be a write whose answer was lost.
        theirs.cas = items.persist(key, theirs.cas).await?;
    }
    Ok(theirs)
}

fn time_in(json: &[u8]) -> Option<Timestamp> {
    serde_json::from_slice(json).ok()
}

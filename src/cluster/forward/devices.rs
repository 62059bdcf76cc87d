//! Brings the fields that a device's document takes from its readings up to date upstream, and no others.

use couchbase::error::ErrorKind;
use couchbase::subdoc::lookup_in_specs::LookupInSpec;
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use jiff::Timestamp;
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

#[derive(Default)]
pub(super) struct Devices(Memory<Theirs>);

impl Devices {
    pub async fn send(
        &self,
        items: &Items,
        (key, value): (&str, &[u8]),
        now: Timestamp,
    ) -> Result<(), Fault> {
        let ours = DEVICE_FIELDS.map(|name| contents::field(value, name));
        if ours.iter().all(Option::is_none) {
            return Ok(());
        }
        let (id, time) = (xxh3_64(key.as_bytes()), contents::field(value, LAST_SEEN).and_then(time_in));
        let (mut known, mut tries) = (self.0.take(id), 0);
        loop {
            let theirs = if known.is_some() { known.take() } else { read(items, key).await? };
            let written = match theirs {
                Some(theirs) => update(items, key, (&ours, time), theirs, now).await,
                None => insert(items, key, &ours, time).await,
            };
            match written {
                Err(Fault::Conflict) => tries += 1,
                written => return written.map(|theirs| self.0.put(id, theirs)),
            }
            after_conflict(tries).await?;
        }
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

async fn insert(
    items: &Items,
    key: &str,
    ours: &Fields<&[u8]>,
    time: Option<Timestamp>,
) -> Result<Theirs, Fault> {
    let member =
        |(name, value): (&&str, &Option<&[u8]>)| Some([b"\"", name.as_bytes(), b"\":", (*value)?].concat());
    let members = Vec::from_iter(DEVICE_FIELDS.iter().zip(ours).filter_map(member));
    let cas = items.insert(key, &[b"{", &members.join(&b',')[..], b"}"].concat(), None).await?;
    Ok(Theirs { cas, last_seen: time, hashes: ours.map(|value| value.map(xxh3_64)), is_ours: true })
}

async fn update(
    items: &Items,
    key: &str,
    (ours, time): (&Fields<&[u8]>, Option<Timestamp>),
    mut theirs: Theirs,
    now: Timestamp,
) -> Result<Theirs, Fault> {
    // A CAS is a time by upstream's clock, which helps where this one is far behind.
    let now = now.max(Timestamp::from_nanosecond(theirs.cas.min(i64::MAX as u64).into()).unwrap_or(now));
    let is_repeat = time == theirs.last_seen && !theirs.is_ours;
    let is_news = match (theirs.last_seen, time) {
        (Some(last_seen), Some(time)) => !is_repeat && !contents::outranks(last_seen, time, now),
        (None, Some(_)) => true,
        (_, None) => false,
    };
    let mut specs = Vec::new();
    for ((name, value), hash) in DEVICE_FIELDS.into_iter().zip(ours).zip(&mut theirs.hashes) {
        let is_wanted =
            |value: &&[u8]| hash.is_none_or(|hash| is_news && name != "serial" && hash != xxh3_64(value));
        if let Some(value) = value.filter(is_wanted) {
            specs.push(MutateInSpec::upsert_raw(name, value.to_vec(), None));
            *hash = Some(xxh3_64(value));
            theirs.last_seen = if name == LAST_SEEN { time } else { theirs.last_seen };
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

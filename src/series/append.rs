//! Puts each reading of a batch into its bucket, once.
//!
//! The appender remembers where each device's last reading went, and its time. A later reading for the same
//! bucket cannot be a repeat, so it goes straight in. Any other is compared with the bucket's contents.

use jiff::Timestamp;
use settee_storage::limits::MAX_VALUE_BYTES;
use settee_storage::{
    ArrayDocument, ArrayTail, Cas, Collection, Element, Error, Expiry, MutateOptions, MutateSpec, Result,
    Rows, StoreSemantics, Transaction,
};

use super::device_map::{DeviceMap, Name};
use super::key::{BucketKey, Hour, Time};
use super::known::{KnownBuckets, fingerprint};
use super::{Appended, JSON_FLAGS, Prepared, READINGS};

/// A bucket is full this far short of the item limit, which leaves room for its `next` field.
const MAX_BUCKET_BYTES: usize = MAX_VALUE_BYTES - 2048;
/// With this many devices remembered, all are forgotten. A memtable seldom has more buckets.
const MAX_OPEN_BUCKETS: usize = 200_000;

pub(super) struct Appender {
    kind: ArrayDocument,
    open: DeviceMap<Open>,
    known: KnownBuckets,
    key: Vec<u8>,
    envelope: Vec<u8>,
    envelopes: Rows,
    /// The last hour that a key was made for, and its number.
    hour: (i64, Hour),
}

/// A bucket of one part, in which no reading is later than `latest`.
#[derive(Clone, Copy)]
struct Open {
    latest: Time,
    tail: ArrayTail,
}

impl Default for Appender {
    fn default() -> Self {
        Self {
            kind: ArrayDocument::new(READINGS, JSON_FLAGS),
            open: DeviceMap::default(),
            known: KnownBuckets::default(),
            key: Vec::new(),
            envelope: Vec::new(),
            envelopes: Rows::default(),
            hour: (0, Hour::of(Timestamp::UNIX_EPOCH)),
        }
    }
}

/// One reading on its way in.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    readings: &'a Collection,
    device: Name<'a>,
    bucket: BucketKey<'a>,
    time: Time,
    element: Element<'a>,
}

impl Appender {
    /// An error comes with the key of the bucket that it arose at.
    pub fn append(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        readings: &Collection,
        batch: &Prepared,
    ) -> Result<Appended, (String, Error)> {
        self.known.start_batch();
        let mut stored = 0;
        for (index, (device, time)) in batch.labels().enumerate() {
            let element = Element { rows: batch.rows(), index };
            let is_new = match self.append_to_open(transaction, device, time, element) {
                Ok(false) => {
                    let bucket = self.bucket(device, time);
                    self.store(transaction, Arrival { readings, device, bucket, time, element })
                }
                done => done,
            };
            match is_new {
                Ok(is_new) => stored += u64::from(is_new),
                Err(error) => {
                    self.known = KnownBuckets::default();
                    return Err((String::from_utf8_lossy(&self.bucket(device, time).to_vec()).into(), error));
                }
            }
        }
        Ok(Appended { readings: stored, duplicates: batch.len() as u64 - stored })
    }

    /// The quick way. Returns false if the reading has to take the other.
    #[inline]
    fn append_to_open(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        device: Name<'_>,
        time: Time,
        element: Element<'_>,
    ) -> Result<bool> {
        let Some(open) = self.open.get_mut(device).filter(|open| open.latest.hour() == time.hour()) else {
            return Ok(false);
        };
        if time > open.latest
            && let Some(tail) = transaction.append_at(open.tail, element, MAX_BUCKET_BYTES)?
        {
            *open = Open { latest: time, tail };
            return Ok(true);
        }
        self.open.remove(device);
        Ok(false)
    }

    fn bucket<'a>(&mut self, device: Name<'a>, time: Time) -> BucketKey<'a> {
        if time.hour() != self.hour.0 {
            self.hour = (time.hour(), Hour::of(time.into()));
        }
        BucketKey { device: device.bytes, hour: self.hour.1, part: 1 }
    }

    /// Returns false for a repeat.
    #[inline(never)]
    fn store(&mut self, transaction: &mut Transaction<'_, '_>, arrival: Arrival<'_>) -> Result<bool> {
        arrival.bucket.write(&mut self.key);
        if !self.known.contains(&self.key) && self.create(transaction, arrival)? {
            return Ok(true);
        }
        self.store_unless_repeat(transaction, arrival)
    }

    /// Returns false if the bucket exists.
    #[inline(never)]
    fn create(&mut self, transaction: &mut Transaction<'_, '_>, arrival: Arrival<'_>) -> Result<bool> {
        write_envelope(arrival, &mut self.envelope);
        self.envelopes.clear();
        self.envelopes
            .push(&self.envelope)
            .ok_or(Error::InvalidArgument("a bucket's own fields must be JSON"))?;
        let envelope = Element { rows: &self.envelopes, index: 0 };
        let tail =
            transaction.insert_array(arrival.readings, &self.key, &self.kind, envelope, arrival.element)?;
        Ok(tail.map(|tail| self.keep_open(arrival, tail)).is_some())
    }

    fn keep_open(&mut self, arrival: Arrival<'_>, tail: ArrayTail) {
        let open = Open { latest: arrival.time, tail };
        if let Some(old) = self.open.get_mut(arrival.device) {
            *old = open;
            return;
        }
        if self.open.len() >= MAX_OPEN_BUCKETS {
            self.open = DeviceMap::default();
        }
        self.open.insert(arrival.device, open);
    }

    #[inline(never)]
    fn store_unless_repeat(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        arrival: Arrival<'_>,
    ) -> Result<bool> {
        let Arrival { readings, bucket, time, element, .. } = arrival;
        let (known, loaded) = self.known.get(transaction, readings, (&self.key, bucket), time)?;
        let Some(last_part) = known.parts.len().checked_sub(1) else {
            self.known.forget(&self.key);
            return self.create(transaction, arrival);
        };
        if known.fingerprints.as_mut().is_some_and(|all| !all.insert(fingerprint(element.json()))) {
            return Ok(false);
        }
        let is_latest = time > known.latest;
        known.latest = known.latest.max(time);
        if let Some(tail) = known
            .tail
            .map(|tail| transaction.append_at(tail, element, MAX_BUCKET_BYTES))
            .transpose()?
            .flatten()
        {
            (known.parts[last_part], known.tail) = (tail.cas(), Some(tail));
            return Ok(true);
        }
        let last = bucket.part(last_part as u32 + 1);
        let last_key = last.to_vec();
        let Some(cas) = append_if_room(transaction, arrival, &last_key)? else {
            let [full, next] = continue_bucket(transaction, arrival, last)?;
            (known.parts[last_part], known.tail) = (full, None);
            known.parts.push(next);
            return Ok(true);
        };
        (known.parts[last_part], known.tail) =
            (cas, transaction.array_tail(readings, &last_key, &self.kind)?);
        // Mostly the bucket is here only because it was sealed, and can go back to the quick way. But
        // two hours that took turns at that, as a backlog and live readings do, would be read again each time.
        let is_free = self.open.get_mut(arrival.device).is_none();
        if let Some(tail) = known.tail.filter(|_| loaded && last_part == 0 && is_latest && is_free) {
            self.known.forget(&self.key);
            self.keep_open(arrival, tail);
        }
        Ok(true)
    }
}

/// A bucket with no readings.
fn write_envelope(arrival: Arrival<'_>, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(br#"{"serial":"#);
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(&mut *out, str::from_utf8(arrival.device.bytes).unwrap_or_default());
    out.extend_from_slice(br#","bucketStart":""#);
    arrival.bucket.hour.write_start(out);
    out.extend_from_slice(br#"","readings":[]}"#);
}

fn keeping_expiry() -> MutateOptions {
    MutateOptions { preserve_expiry: true, ..MutateOptions::default() }
}

/// Appends to one part of a bucket, and returns its new CAS, unless it is full.
fn append_if_room(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    key: &[u8],
) -> Result<Option<Cas>> {
    let Arrival { readings, element, .. } = arrival;
    let meta = transaction.meta(readings, key)?.ok_or(Error::NotFound)?;
    if meta.size as usize + meta.xattrs().user_size() + 1 + element.json().len() > MAX_BUCKET_BYTES {
        return Ok(None);
    }
    let append = MutateSpec::array_append(READINGS, element.json()).create_parents();
    Ok(Some(transaction.mutate_in(readings, key, &[append], keeping_expiry())?.cas))
}

/// Starts the part after `full` with the reading, and returns the CAS of both. They expire together.
fn continue_bucket(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    full: BucketKey<'_>,
) -> Result<[Cas; 2]> {
    let (readings, full_key, next_key) = (arrival.readings, full.to_vec(), full.part(full.part + 1).to_vec());
    let meta = transaction.meta(readings, &full_key)?.ok_or(Error::NotFound)?;
    let link =
        MutateSpec::upsert("next", serde_json::Value::from(String::from_utf8_lossy(&next_key)).to_string());
    let full_cas = match transaction.mutate_in(readings, &full_key, &[link], keeping_expiry()) {
        // Someone else filled it to the brim. Parts are found by their keys, so the link can be spared.
        Err(Error::ValueTooLarge { .. }) => meta.cas,
        linked => linked?.cas,
    };
    let mut envelope = Vec::new();
    write_envelope(arrival, &mut envelope);
    let specs = [MutateSpec::set_body(envelope), MutateSpec::array_append(READINGS, arrival.element.json())];
    let options = MutateOptions {
        semantics: StoreSemantics::Insert,
        expiry: Expiry::At(meta.expiry.into()),
        flags: Some(JSON_FLAGS),
        ..MutateOptions::default()
    };
    Ok([full_cas, transaction.mutate_in(readings, &next_key, &specs, options)?.cas])
}

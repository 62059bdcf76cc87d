//! Puts each reading of a batch into its bucket, once.
//!
//! The appender remembers where each device's last reading went, and its time. A later reading for the same
//! bucket cannot be a repeat, so it goes straight in. Any other is compared with the bucket's contents.

use jiff::Timestamp;
use settee_storage::limits::MAX_VALUE_BYTES;
use settee_storage::{
    Appending, ArrayDocument, ArrayTail, Cas, Collection, Element, Error, Expiry, MutateOptions, MutateSpec,
    Result, Rows, StoreSemantics, Transaction, push_string,
};

use super::device_map::{DeviceMap, Name};
use super::key::{BucketKey, Hour, Time};
use super::known::{KnownBuckets, fingerprint};
use super::{Appended, JSON_FLAGS, Prepared, READINGS};

/// A bucket is full this far short of the item limit, which leaves room for its `next` field.
pub(super) const MAX_BUCKET_BYTES: usize = MAX_VALUE_BYTES - 2048;
/// With this many devices remembered, all are forgotten. A memtable seldom has more buckets.
const MAX_OPEN_BUCKETS: usize = 220_000;

pub(super) struct Appender {
    kind: ArrayDocument,
    open: DeviceMap<Open>,
    known: KnownBuckets,
    key: Vec<u8>,
    envelope: Vec<u8>,
    envelopes: Rows,
    /// The last hour that a key was made for, and its number.
    hour: (i64, Hour),
    /// The number of the latest day that a reading has had.
    latest_day: i64,
    /// The most parts that any bucket had been continued to, once this batch has needed to know.
    most_parts: Option<u32>,
}

/// The item that a bucket's new readings go to: the bucket itself, or the last that it continues in.
#[derive(Clone, Copy)]
struct LastPart {
    part: u32,
    tail: ArrayTail,
}

/// A bucket in which no reading is later than `latest`. It is never among the known buckets as well.
#[derive(Clone, Copy)]
struct Open {
    latest: Time,
    last: LastPart,
}

impl Open {
    #[inline]
    fn is_followed_by(&self, time: Time) -> bool {
        time > self.latest && time.hour() == self.latest.hour()
    }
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
            latest_day: i64::MIN,
            most_parts: None,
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
        self.known.start_batch(transaction.moment());
        self.most_parts = None;
        let mut stored = 0;
        for (index, (device, time)) in batch.labels().enumerate() {
            let element = Element { rows: batch.rows(), index };
            let is_new = match self.append_quickly(transaction, device, time, element) {
                Ok(false) => {
                    let bucket = self.bucket(device, time);
                    self.store(transaction, Arrival { readings, device, bucket, time, element })
                }
                done => done,
            };
            match is_new {
                Ok(is_new) => stored += u64::from(is_new),
                Err(error) => {
                    return Err((String::from_utf8_lossy(&self.bucket(device, time).to_vec()).into(), error));
                }
            }
        }
        self.known.end_batch(transaction.moment());
        Ok(Appended { readings: stored, duplicates: batch.len() as u64 - stored })
    }

    /// What nearly every reading does. Returns false if this one cannot.
    #[inline]
    fn append_quickly(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        device: Name<'_>,
        time: Time,
        element: Element<'_>,
    ) -> Result<bool> {
        let Some(open) = self.open.get_mut(device).filter(|open| open.is_followed_by(time)) else {
            return Ok(false);
        };
        let Some(tail) = transaction.append_at(open.last.tail, element, MAX_BUCKET_BYTES)? else {
            return Ok(false);
        };
        (open.latest, open.last.tail) = (time, tail);
        Ok(true)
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
        if transaction.may_hide_items() {
            // The clock may yet come back, and a new bucket would have replaced this one's readings.
            let mut part = 1;
            while transaction.reveal(arrival.readings, &arrival.bucket.part(part).to_vec())? {
                part += 1;
            }
        }
        let Arrival { device, time, .. } = arrival;
        if let Some(open) = self.open.get_mut(device).filter(|open| open.latest.hour() == time.hour()) {
            if time > open.latest
                && let Some(last) = append_to_last(transaction, arrival, &self.kind, open.last)?
            {
                *open = Open { latest: time, last };
                return Ok(true);
            }
            self.open.remove(device);
        }
        arrival.bucket.write(&mut self.key);
        let most_parts = self.most_parts.map_or_else(|| transaction.mark(arrival.readings), Ok)?;
        self.most_parts = Some(most_parts);
        if most_parts > 1
            && !self.known.is_checked(&self.key)
            && restore_parts(transaction, arrival, most_parts)?
        {
            self.known.forget(&self.key);
        }
        if !self.known.contains(&self.key) && self.create(transaction, arrival)? {
            return Ok(true);
        }
        self.store_unless_repeat(transaction, arrival)
    }

    /// Returns false if the bucket exists.
    fn create(&mut self, transaction: &mut Transaction<'_, '_>, arrival: Arrival<'_>) -> Result<bool> {
        let day = arrival.time.hour().div_euclid(24);
        if day > self.latest_day {
            self.latest_day = day;
            transaction.suggest_seal();
        }
        write_envelope(arrival.bucket, &mut self.envelope);
        self.envelopes.clear();
        self.envelopes
            .push(&self.envelope)
            .ok_or(Error::InvalidArgument("a bucket's own fields must be JSON"))?;
        let envelope = Element { rows: &self.envelopes, index: 0 };
        let tail =
            transaction.insert_array(arrival.readings, &self.key, &self.kind, envelope, arrival.element)?;
        Ok(tail.map(|tail| self.keep_open(arrival, LastPart { part: 1, tail })).is_some())
    }

    fn keep_open(&mut self, arrival: Arrival<'_>, last: LastPart) {
        let open = Open { latest: arrival.time, last };
        if let Some(old) = self.open.get_mut(arrival.device) {
            *old = open;
            return;
        }
        if self.open.len() >= MAX_OPEN_BUCKETS {
            self.open = DeviceMap::default();
        }
        self.open.insert(arrival.device, open);
    }

    fn store_unless_repeat(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        arrival: Arrival<'_>,
    ) -> Result<bool> {
        let Arrival { readings, bucket, time, element, .. } = arrival;
        let (known, loaded) = self.known.get(transaction, readings, (&self.key, bucket), time)?;
        let Some(&tail) = known.parts.last() else {
            self.known.forget(&self.key);
            return self.create(transaction, arrival);
        };
        if known.fingerprints.as_mut().is_some_and(|all| !all.insert(fingerprint(element.json()))) {
            return Ok(false);
        }
        let is_latest = time > known.latest;
        known.latest = known.latest.max(time);
        let before = LastPart { part: known.parts.len() as u32, tail };
        let last = append_to_last(transaction, arrival, &self.kind, before)?.ok_or(Error::CasMismatch)?;
        if last.part > before.part {
            let full =
                transaction.meta(readings, &bucket.part(before.part).to_vec())?.ok_or(Error::NotFound)?;
            known.parts.pop();
            known.parts.extend([ArrayTail::of(full.cas), last.tail]);
        } else if let Some(tail) = known.parts.last_mut() {
            *tail = last.tail;
        }
        // Mostly the bucket is here only because this appender is new, and can go the quick way. But two hours
        // that took turns at that, as a backlog and live readings do, would be read again each time.
        if loaded && is_latest && self.open.get_mut(arrival.device).is_none() {
            self.known.forget(&self.key);
            self.keep_open(arrival, last);
        }
        Ok(true)
    }
}

/// A bucket with no readings.
pub(super) fn write_envelope(bucket: BucketKey<'_>, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(br#"{"serial":"#);
    push_string(out, str::from_utf8(bucket.device).unwrap_or_default());
    out.extend_from_slice(br#","bucketStart":""#);
    bucket.hour.write_start(out);
    out.extend_from_slice(br#"","readings":[]}"#);
}

/// Appends to a bucket's last part, or starts the next if that is full. `None` if the part has changed.
fn append_to_last(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    kind: &ArrayDocument,
    LastPart { part, tail }: LastPart,
) -> Result<Option<LastPart>> {
    let last = arrival.bucket.part(part);
    Ok(
        match transaction.append_to(
            arrival.readings,
            &last.to_vec(),
            (kind, tail),
            arrival.element,
            MAX_BUCKET_BYTES,
        )? {
            Appending::Done(tail) => Some(LastPart { part, tail }),
            Appending::Full => continue_bucket(transaction, arrival, last)?
                .map(|cas| LastPart { part: part + 1, tail: ArrayTail::of(cas) }),
            Appending::Changed => None,
        },
    )
}

/// Starts the part after `full` with the reading, unless there is one. The two expire together.
fn continue_bucket(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    full: BucketKey<'_>,
) -> Result<Option<Cas>> {
    let (readings, full_key, next_key) = (arrival.readings, full.to_vec(), full.part(full.part + 1).to_vec());
    let meta = transaction.meta(readings, &full_key)?.ok_or(Error::NotFound)?;
    match transaction.mutate_in(
        readings,
        &full_key,
        &[link_to(&next_key)],
        MutateOptions { preserve_expiry: true, ..MutateOptions::default() },
    ) {
        // Someone else filled it to the brim. Parts are found by their keys, so the link can be spared.
        Ok(_) | Err(Error::ValueTooLarge { .. }) => {}
        Err(error) => return Err(error),
    }
    if transaction.meta(readings, &next_key)?.is_some() {
        return Ok(None);
    }
    transaction.raise_mark(readings, full.part + 1)?;
    let first = MutateSpec::array_append(READINGS, arrival.element.json());
    insert_part(transaction, arrival, &next_key, meta.expiry, first).map(Some)
}

/// Where a later part has outlived earlier ones, puts those back empty, so that its readings are found again.
/// Returns whether there were any.
#[cold]
fn restore_parts(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    most_parts: u32,
) -> Result<bool> {
    let (mut next, mut any) = (None::<(Vec<u8>, u32)>, false);
    for part in (1..=most_parts).rev() {
        let key = arrival.bucket.part(part).to_vec();
        let expiry = match (transaction.meta(arrival.readings, &key), &next) {
            (Ok(Some(meta)), _) => meta.expiry,
            (Ok(None), Some((next_key, expiry))) => {
                insert_part(transaction, arrival, &key, *expiry, link_to(next_key))?;
                any = true;
                *expiry
            }
            // Damage is dealt with when the bucket is read.
            (Ok(None) | Err(Error::Damaged { .. }), _) => continue,
            (Err(error), _) => return Err(error),
        };
        next = Some((key, expiry));
    }
    Ok(any)
}

fn link_to(next_key: &[u8]) -> MutateSpec {
    MutateSpec::upsert("next", serde_json::Value::from(String::from_utf8_lossy(next_key)).to_string())
}

/// Inserts a bucket with no readings, and makes one change to it.
fn insert_part(
    transaction: &mut Transaction<'_, '_>,
    arrival: Arrival<'_>,
    key: &[u8],
    expiry: u32,
    change: MutateSpec,
) -> Result<Cas> {
    let mut envelope = Vec::new();
    write_envelope(arrival.bucket, &mut envelope);
    let specs = [MutateSpec::set_body(envelope), change];
    let options = MutateOptions {
        semantics: StoreSemantics::Insert,
        expiry: Expiry::At(expiry.into()),
        flags: Some(JSON_FLAGS),
        ..MutateOptions::default()
    };
    Ok(transaction.mutate_in(arrival.readings, key, &specs, options)?.cas)
}

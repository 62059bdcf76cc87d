//! Keeps `device::<serial>` in step with the device's newest reading, as a follower of the change feed.
//!
//! It catches up only when someone uses `devices`, so an append pays nothing for it.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use settee_storage::{
    Bytes, Collection, CollectionId, Commit, Cursor, Error, Follower, MutateOptions, MutateSpec, Result,
    Snapshot, Store, StoreSemantics, Transaction,
};

use settee_storage::subdoc::members;

use super::key::{self, BucketKey, DEVICE_PREFIX, Hour};
use super::migrate::UnderWay;
use super::{DEVICES, JSON_FLAGS, READINGS, bucket};

/// The fields that a device's document takes from its newest reading, if that has them.
pub(super) const COPIED_FIELDS: [&str; 4] = ["firmware", "signalStrength", "reportIntervalSec", "site"];
/// A reading this far ahead of the store's clock still counts as from the present.
pub(super) const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);
const DEVICES_PER_TRANSACTION: usize = 1024;

/// Makes sure that a scope's `devices` follows its `readings`, now and whenever the store is reopened.
pub(super) fn start_following(readings: &Collection, scope: &str) -> Result<()> {
    let store = readings.store();
    let devices = store.ensure_collection(&format!("{scope}.{DEVICES}"))?;
    let follower = readings.follower(DEVICES)?;
    if follower.checkpoint()?.is_none() {
        store.transact(Commit::Derived, |transaction| transaction.save(&follower, &Cursor::default()))?;
    }
    attach(&devices, scope);
    Ok(())
}

/// Attaches the follower to every collection named `devices`. It acts only where it has a checkpoint.
pub(crate) fn attach_all(store: &Store) {
    for info in store.catalog().collections().iter().filter(|info| info.name.collection == DEVICES) {
        if let Ok(devices) = store.collection(&info.name.to_string()) {
            attach(&devices, &format!("{}.{}", info.name.bucket, info.name.scope));
        }
    }
}

fn attach(devices: &Collection, scope: &str) {
    let names = [READINGS, DEVICES].map(|name| format!("{scope}.{name}"));
    // A checkpoint is saved only when a device changes, so between those the place is kept here.
    let mut place: Option<((CollectionId, u64), Cursor)> = None;
    devices.derive_with(move |store| {
        let [Ok(readings), Ok(devices)] = names.each_ref().map(|name| store.collection(name)) else {
            return Ok(true);
        };
        let follower = readings.follower(DEVICES)?;
        let source = (readings.id(), store.restores());
        let kept = place.take().filter(|(of, _)| *of == source).map(|(_, cursor)| Ok(Some(cursor)));
        if let Some(cursor) = kept.unwrap_or_else(|| follower.checkpoint())? {
            let present = Timestamp::from_nanosecond(store.now().into())
                .and_then(|now| now.checked_add(CLOCK_TOLERANCE));
            let catch_up = CatchUp {
                readings: &readings,
                devices: &devices,
                migrating: UnderWay::of(&devices),
                present: present.unwrap_or(Timestamp::MAX),
            };
            let reached = catch_up.run(&follower, cursor.clone())?;
            let is_complete = reached.is_some();
            place = Some((source, reached.unwrap_or(cursor)));
            return Ok(is_complete);
        }
        Ok(true)
    });
}

/// Whether a document with `last_seen` stays as it is for a reading at `time`.
pub(super) fn outranks(last_seen: Timestamp, time: Timestamp, present: Timestamp) -> bool {
    last_seen <= present && (time < last_seen || time > present)
}

/// The latest hours in which one device has buckets.
#[derive(Default)]
struct Latest {
    device: Vec<u8>,
    /// The last two that have begun, latest first: all of the latest's readings may be from the future.
    begun: [Option<Hour>; 2],
    future: Option<Hour>,
}

impl Latest {
    /// Hours come in order.
    #[inline]
    fn add(&mut self, hour: Hour, present: Hour) {
        if hour > present {
            self.future = Some(hour);
        } else if self.begun[0] != Some(hour) {
            self.begun = [Some(hour), self.begun[0]];
        }
    }
}

struct CatchUp<'a> {
    readings: &'a Collection,
    devices: &'a Collection,
    migrating: UnderWay,
    present: Timestamp,
}

impl CatchUp<'_> {
    /// Returns the cursor to go on from, or `None` if these changes must be tried again.
    fn run(&self, follower: &Follower, from: Cursor) -> Result<Option<Cursor>> {
        let present = Hour::of(self.present);
        let mut changes = follower.changes(from);
        let snapshot = changes.snapshot().clone();
        let mut changed: Vec<Latest> = Vec::new();
        let (mut any, mut complete) = (false, true);
        while let Some(change) = changes.next_change()? {
            any = true;
            let Some(bucket) = BucketKey::parse(change.key).filter(|_| change.meta.removal().is_none())
            else {
                continue;
            };
            if changed.last().is_none_or(|last| last.device != bucket.device) {
                if changed.len() == DEVICES_PER_TRANSACTION {
                    complete &= self.update_all(&snapshot, &std::mem::take(&mut changed))?;
                }
                changed.push(Latest { device: bucket.device.into(), ..Latest::default() });
            }
            changed.last_mut().into_iter().for_each(|latest| latest.add(bucket.hour, present));
        }
        if !(self.update_all(&snapshot, &changed)? && complete) {
            return Ok(None);
        }
        if any {
            self.devices
                .store()
                .transact(Commit::Derived, |transaction| transaction.save(follower, &changes.cursor()))?;
        }
        Ok(Some(changes.cursor()))
    }

    /// Returns false if a document was locked, and must be tried again.
    fn update_all(&self, snapshot: &Snapshot, changed: &[Latest]) -> Result<bool> {
        let newest: Vec<_> =
            changed.iter().map(|latest| self.newest(snapshot, latest)).collect::<Result<_>>()?;
        if newest.is_empty() {
            return Ok(true);
        }
        self.devices.store().transact(Commit::Derived, |transaction| {
            let mut complete = true;
            for (latest, (time, reading)) in
                changed.iter().zip(newest).filter_map(|(latest, newest)| Some((latest, newest?)))
            {
                match self.update(transaction, &latest.device, time, &reading) {
                    Err(Error::Locked) => complete = false,
                    // The item is not a JSON object, or has no room: it is someone else's, and stays as it is.
                    Err(Error::Path { .. } | Error::ValueTooLarge { .. }) => {}
                    other => other?,
                }
            }
            Ok(complete)
        })
    }

    /// The newest reading in the changed hours that is not from the future. If there is none, the device's
    /// clock is ahead, and its other hours are searched too; failing those, the future will have to do.
    fn newest(&self, snapshot: &Snapshot, changed: &Latest) -> Result<Option<(Timestamp, Bytes)>> {
        let device = &changed.device[..];
        let search = |hours: &[Option<Hour>], limit| {
            let mut found = hours
                .iter()
                .flatten()
                .map(|&hour| self.newest_in(snapshot, BucketKey { device, hour, part: 1 }, limit));
            found.find_map(Result::transpose).transpose()
        };
        if changed.future.is_none()
            && let Some(found) = search(&changed.begun, self.present)?
        {
            return Ok(Some(found));
        }
        let (mut all, present) = (Latest::default(), Hour::of(self.present));
        let mut keys = snapshot.keys(self.readings, key::range(device, key::all_hours()))?;
        while let Some(key) = keys.next_key()? {
            BucketKey::parse(key)
                .filter(|bucket| bucket.device == device)
                .inspect(|bucket| all.add(bucket.hour, present));
        }
        search(&all.begun, self.present)?
            .map_or_else(|| search(&[all.future, all.begun[0]], Timestamp::MAX), |found| Ok(Some(found)))
    }

    fn newest_in(
        &self,
        snapshot: &Snapshot,
        bucket: BucketKey<'_>,
        limit: Timestamp,
    ) -> Result<Option<(Timestamp, Bytes)>> {
        let get = |key: &[u8]| match snapshot.get(self.readings, key) {
            Err(Error::NotFound | Error::KeyLength { .. }) => Ok(None),
            found => found.map(Some),
        };
        let mut newest: Option<(Timestamp, Bytes)> = None;
        for item in bucket::parts(bucket, get) {
            let item = item?;
            let timed = |at: Range<usize>| {
                Some((bucket::time_of(&item.value()[at.clone()]).filter(|&time| time <= limit)?, at))
            };
            let found = match item.timeline(READINGS) {
                Some(timeline) => {
                    (0..timeline.count()).rev().find_map(|index| timed(timeline.element(index)))
                }
                None => bucket::readings(&item)
                    .into_iter()
                    .flatten()
                    .filter_map(timed)
                    .max_by_key(|(time, _)| *time),
            };
            if let Some((time, at)) =
                found.filter(|(time, _)| newest.as_ref().is_none_or(|(best, _)| time >= best))
            {
                newest = Some((time, Bytes::copy_from_slice(&item.value()[at])));
            }
        }
        Ok(newest)
    }

    fn update(
        &self,
        transaction: &mut Transaction<'_, '_>,
        device: &[u8],
        time: Timestamp,
        reading: &[u8],
    ) -> Result<()> {
        let key = [DEVICE_PREFIX.as_bytes(), device].concat();
        if transaction.meta(self.devices, &key)?.is_some_and(|meta| self.migrating.covers_size(&meta)) {
            return Ok(());
        }
        let stored = transaction.get(self.devices, &key)?.map(|item| item.value);
        if stored.as_ref().is_some_and(|stored| self.migrating.covers(stored)) {
            return Ok(());
        }
        let last_seen = stored.as_ref().and_then(|stored| bucket::time_in(stored, "lastSeen"));
        if last_seen.is_some_and(|last_seen| outranks(last_seen, time, self.present)) {
            return Ok(());
        }
        let serial = serde_json::Value::from(String::from_utf8_lossy(device)).to_string();
        let mut found = [None; COPIED_FIELDS.len()];
        let mut own_spelling = None;
        for (name, at) in members(reading) {
            match COPIED_FIELDS.iter().position(|field| field.as_bytes() == name) {
                Some(index) => _ = found[index].get_or_insert(&reading[at]),
                None if name == b"ts" => _ = own_spelling.get_or_insert(&reading[at]),
                None => {}
            }
        }
        let last_seen = own_spelling
            .filter(|ts| ts.ends_with(b"Z\""))
            .map_or_else(|| format!("\"{time}\"").into_bytes(), Vec::from);
        let copied = COPIED_FIELDS.into_iter().zip(found).filter_map(|(name, value)| Some((name, value?)));
        let fields = [("serial", serial.as_bytes()), ("lastSeen", &last_seen)].into_iter().chain(copied);
        let specs: Vec<_> = match &stored {
            Some(old) => fields
                .filter(|(name, value)| {
                    bucket::field(old, name).is_none_or(|at| *name != "serial" && old[at] != **value)
                })
                .map(|(name, value)| MutateSpec::upsert(name, value))
                .collect(),
            None => {
                let mut body = Vec::with_capacity(256);
                for (name, value) in fields {
                    let start = if body.is_empty() { b"{\"" } else { b",\"" };
                    [start, name.as_bytes(), b"\":", value]
                        .iter()
                        .for_each(|part| body.extend_from_slice(part));
                }
                body.push(b'}');
                vec![MutateSpec::set_body(body)]
            }
        };
        if specs.is_empty() {
            return Ok(());
        }
        let flags = stored.is_none().then_some(JSON_FLAGS);
        let options = MutateOptions {
            semantics: StoreSemantics::Upsert,
            preserve_expiry: true,
            flags,
            ..MutateOptions::default()
        };
        transaction.mutate_in(self.devices, &key, &specs, options).map(drop)
    }
}

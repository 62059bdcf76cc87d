//! Brings a file up to date with the store, which may have more of its hours, or less.
//!
//! A reading leaves the archive only if it was plainly corrected or deleted. One that the store has lost in any other
//! way stays, and so a bucket that has come back with a late or re-sent reading only adds to what is there.

use std::collections::BTreeSet;

use foldhash::HashSet;
use settee_storage::SharedItem;

use super::Result;
use super::decode::Stored;
use super::files::Hours;
use super::held::{self, Bucket, Held};
use super::readings::{Reading, Readings};
use super::split::Splitter;
use crate::series::hours;

pub struct Merge<'a> {
    pub held: &'a Held,
    pub old: &'a Stored,
    /// Whether the store may have lost buckets of an hour since it wrote the file, if it did write it.
    pub may_have_lost: &'a dyn Fn(i64) -> bool,
}

#[derive(Default)]
pub struct Merged {
    pub is_changed: bool,
    /// The hours in which readings were kept that the store does not have.
    pub outlived: BTreeSet<i64>,
    /// The keys of items that are no buckets.
    pub others: Vec<Vec<u8>>,
}

impl Merge<'_> {
    /// Gives `splitter` all that the file is to hold.
    pub fn run(&self, file: &Hours, splitter: &mut Splitter) -> Result<Merged> {
        let (mut buckets, mut merged) = (self.held.buckets(file)?, Merged::default());
        let mut settle = |device: &str, hour, archived: &Readings, bucket: Bucket| -> Result<()> {
            let items = self.held.items(&bucket)?;
            let others = items.iter().filter(|item| hours::readings(item).is_none());
            merged.others.extend(others.map(|item| item.key().to_vec()));
            let local = held::readings_of(&items, hour);
            let mut wanted = &local;
            let joined;
            if local != *archived {
                let is_removed = self.removals((device, hour), archived, (&local, &items, &bucket));
                let (mut kept, mut has_outlived) = (Readings::default(), false);
                for (reading, is_held) in archived.against(&local) {
                    if is_held || !is_removed(reading) {
                        kept.push(reading);
                        has_outlived |= !is_held;
                    }
                }
                if has_outlived {
                    merged.outlived.insert(hour);
                    joined = kept.union(&local);
                    wanted = &joined;
                }
                merged.is_changed |= wanted != archived;
            }
            let bucket = splitter.table.bucket(device, hour);
            wanted.iter().for_each(|(_, json)| splitter.push_json(bucket, json));
            Ok(())
        };
        self.old.buckets(None, |device, hour, archived| {
            settle(device, hour, archived, buckets.remove(&(device.into(), hour)).unwrap_or_default())
        })?;
        let mut unnamed = Vec::new();
        for ((device, hour), bucket) in buckets {
            match str::from_utf8(&device) {
                Ok(device) => settle(device, hour, &Readings::default(), bucket)?,
                Err(_) => unnamed.extend(bucket.parts.into_iter().map(|(_, key, _)| key)),
            }
        }
        merged.others.append(&mut unnamed);
        Ok(merged)
    }

    /// Says whether an archived reading that the store does not have was corrected or deleted there.
    fn removals(
        &self,
        (device, hour): (&str, i64),
        archived: &Readings,
        (local, items, bucket): (&Readings, &[SharedItem], &Bucket),
    ) -> impl Fn(Reading<'_>) -> bool + use<> {
        let is_sure = !(self.may_have_lost)(hour) && items.iter().all(|item| hours::readings(item).is_some());
        let instants = HashSet::from_iter(archived.iter().map(|(time, _)| time));
        let are_all = if items.is_empty() {
            // To delete all of an hour is to make room.
            bucket.is_deleted && self.held.has_live(hour)
        } else {
            // A bucket may yet have been given an expiry, gone, and come back, all since the last run.
            (local.is_empty() || local.iter().any(|(time, _)| instants.contains(&time)))
                && self.held.has_unchanged(device, self.old.footer.seq)
        };
        let corrected = HashSet::from_iter(local.without(archived).map(|(time, _)| time));
        move |(time, _)| is_sure && (are_all || corrected.contains(&time))
    }
}

//! What the store holds of each hour, at one moment.

use std::collections::BTreeMap;

use foldhash::HashMap;
use settee_storage::{Collection, Datatype, Meta, Removal, SharedItem, Snapshot, Walk};

use super::Result;
use super::files::Hours;
use super::readings::Readings;
use super::split::Splitter;
use crate::series::hours;

/// The whole series, from its keys and metadata.
pub struct Held {
    readings: Collection,
    pub snapshot: Snapshot,
    /// The store's time just after it, in Unix seconds.
    pub second: u32,
    pub hours: BTreeMap<i64, Hour>,
    /// For each device, the last change to the live bucket that has gone longest without one.
    oldest_changes: HashMap<Box<[u8]>, u64>,
}

#[derive(Default)]
pub struct Hour {
    pub live_buckets: u64,
    pub bytes: u64,
    /// The last write or delete. An expiry or an eviction changes nothing in an archive.
    pub last_seq: u64,
    pub first_expiry: Option<u32>,
    partitions: Vec<u32>,
}

/// One device's hour.
#[derive(Default)]
pub struct Bucket {
    /// The number, key and metadata of each live part, in order.
    pub parts: Vec<(u32, Vec<u8>, Meta)>,
    pub is_deleted: bool,
}

/// By device and hour.
pub type Buckets = BTreeMap<(Vec<u8>, i64), Bucket>;

impl Held {
    pub fn survey(readings: &Collection) -> Result<Self> {
        let snapshot = readings.snapshot()?.local();
        let second = (readings.store().now() / 1_000_000_000) as u32;
        // A power cut must not take back a change that the archive is noted as having.
        readings.store().sync()?;
        let (mut hours, mut oldest_changes) = (HashMap::<i64, Hour>::default(), HashMap::default());
        let mut walk = snapshot.walk(readings, None)?;
        while walk.next_key()?.is_some() {
            let meta = walk.meta()?;
            let is_change = matches!(meta.removal(), None | Some(Removal::Delete));
            let Some((device, hour, _)) = hours::parse_key(walk.key()).filter(|_| is_change) else {
                continue;
            };
            let (hour, partition) = (hours.entry(hour).or_default(), walk.partition());
            hour.last_seq = hour.last_seq.max(meta.seq);
            if !hour.partitions.contains(&partition) {
                hour.partitions.push(partition);
            }
            if meta.removal().is_some() {
                continue;
            }
            hour.live_buckets += 1;
            hour.bytes += u64::from(meta.size);
            if meta.expiry != 0 {
                hour.first_expiry =
                    Some(hour.first_expiry.map_or(meta.expiry, |first| first.min(meta.expiry)));
            }
            match oldest_changes.get_mut(device) {
                Some(oldest) => *oldest = meta.seq.min(*oldest),
                None => _ = oldest_changes.insert(Box::from(device), meta.seq),
            }
        }
        Ok(Self {
            readings: readings.clone(),
            snapshot,
            second,
            hours: hours.into_iter().collect(),
            oldest_changes,
        })
    }

    pub fn within(&self, hours: &Hours) -> impl Iterator<Item = (i64, &Hour)> {
        self.hours.range(hours.clone()).map(|(&number, hour)| (number, hour))
    }

    pub fn has_live(&self, hour: i64) -> bool {
        self.hours.get(&hour).is_some_and(|hour| hour.live_buckets > 0)
    }

    /// Whether some bucket of a device is still as it was at a change, and so no bulk expiry has come over them since.
    pub fn has_unchanged(&self, device: &str, since: u64) -> bool {
        self.oldest_changes.get(device.as_bytes()).is_some_and(|&oldest| oldest <= since)
    }

    /// Calls `each` at every key of some hours, with its device, hour, part and metadata.
    fn walk(
        &self,
        wanted: &Hours,
        mut each: impl FnMut(&mut Walk, (&[u8], i64, u32), Meta) -> Result<()>,
    ) -> Result<()> {
        let mut partitions =
            Vec::from_iter(self.within(wanted).flat_map(|(_, hour)| hour.partitions.clone()));
        partitions.sort_unstable();
        partitions.dedup();
        let (mut walk, mut name) = (self.snapshot.walk(&self.readings, Some(&partitions))?, Vec::new());
        while let Some(key) = walk.next_key()? {
            if let Some((device, hour, part)) =
                hours::parse_key(key).filter(|(_, hour, _)| wanted.contains(hour))
            {
                device.clone_into(&mut name);
                let meta = walk.meta()?;
                each(&mut walk, (&name, hour, part), meta)?;
            }
        }
        Ok(())
    }

    /// Gives `splitter` the readings of some hours. Returns the keys of the items there that are no buckets.
    pub fn split(&self, wanted: &Hours, splitter: &mut Splitter) -> Result<Vec<Vec<u8>>> {
        let mut others = Vec::new();
        self.walk(wanted, |walk, (device, hour, _), meta| {
            if meta.removal().is_some() {
                return Ok(());
            }
            let Ok(device) = str::from_utf8(device) else {
                others.push(walk.key().into());
                return Ok(());
            };
            let bucket = splitter.table.bucket(device, hour);
            if meta.datatype() == Datatype::Json
                && walk.elements(hours::ARRAY, |row| splitter.push_row(bucket, row))?
            {
                return Ok(());
            }
            let item = self.snapshot.get(&self.readings, walk.key())?.into();
            match hours::readings(&item) {
                Some(readings) => readings.for_each(|json| splitter.push_json(bucket, json)),
                None => others.push(item.key().into()),
            }
            Ok(())
        })?;
        Ok(others)
    }

    pub fn buckets(&self, wanted: &Hours) -> Result<Buckets> {
        let mut buckets = Buckets::new();
        self.walk(wanted, |walk, (device, hour, part), meta| {
            let bucket = buckets.entry((device.into(), hour)).or_default();
            match meta.removal() {
                None => {
                    let place = bucket.parts.partition_point(|(other, ..)| *other < part);
                    bucket.parts.insert(place, (part, walk.key().into(), meta));
                }
                Some(removal) => bucket.is_deleted |= removal == Removal::Delete && part == 1,
            }
            Ok(())
        })?;
        Ok(buckets)
    }

    pub fn items(&self, bucket: &Bucket) -> Result<Vec<SharedItem>> {
        bucket.parts.iter().map(|(_, key, _)| Ok(self.snapshot.get(&self.readings, key)?.into())).collect()
    }
}

/// The readings in those of an hour's items that are buckets.
pub fn readings_of(items: &[SharedItem], hour: i64) -> Readings {
    let all = items.iter().filter_map(hours::readings).flatten();
    Readings::from_iter(all.map(|json| (hours::time_of(json, hour), json))).sorted()
}

//! Remembers what is in the buckets that get late or repeated readings, so that each is read only once.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use settee_storage::{ArrayTail, Collection, Moment, Result, Transaction};
use xxhash_rust::xxh3::xxh3_128;

use super::bucket;
use super::key::{BucketKey, Time};

/// After this much has been added, counting a reading as 1, buckets are forgotten: all small ones, which
/// are quick to read again, and the large ones that have not been used since the time before.
const PERIOD: usize = 1 << 19;
const BUCKET_WEIGHT: usize = 12;
const LARGE: usize = 1024;

/// Stands for a reading's text. Two different readings with one fingerprint are not to be expected
/// before the sun burns out.
pub(super) fn fingerprint(reading: &[u8]) -> u128 {
    xxh3_128(reading.trim_ascii())
}

pub(super) struct Known {
    /// The version of the bucket and of each item that it continues in.
    pub parts: Vec<ArrayTail>,
    /// No reading in them is later than this.
    pub latest: Time,
    /// Left out for a bucket of several parts, until a reading comes that is not the latest.
    pub fingerprints: Option<HashSet<u128>>,
    /// The last run in which `parts` were found unchanged.
    checked_in: u64,
    used: bool,
}

impl Known {
    fn load(
        transaction: &mut Transaction<'_, '_>,
        readings: &Collection,
        bucket: BucketKey<'_>,
        whole: bool,
    ) -> Result<Self> {
        let mut known = Self {
            parts: Vec::new(),
            latest: Time::MIN,
            fingerprints: Some(HashSet::default()),
            checked_in: 0,
            used: true,
        };
        for item in bucket::parts(bucket, |key| transaction.get_intact(readings, key)) {
            let item = item?;
            known.parts.push(ArrayTail::of(item.meta().cas));
            let texts = bucket::readings(&item).unwrap_or_default().into_iter().map(|at| &item.value()[at]);
            let earlier = item.timeline(super::READINGS).map_or(0, |timeline| timeline.count() - 1);
            let times = texts.clone().skip(earlier).filter_map(bucket::time_of);
            known.latest = times.map(Time::from).fold(known.latest, Time::max);
            known.fingerprints.take_if(|_| known.parts.len() > 1 && !whole);
            known.fingerprints.iter_mut().for_each(|all| all.extend(texts.clone().map(fingerprint)));
        }
        Ok(known)
    }

    fn is_current(
        &self,
        transaction: &Transaction<'_, '_>,
        readings: &Collection,
        bucket: BucketKey<'_>,
        run: u64,
    ) -> Result<bool> {
        for (part, tail) in (1..).zip(&self.parts).filter(|_| self.checked_in != run) {
            if transaction
                .meta(readings, &bucket.part(part).to_vec())?
                .is_none_or(|meta| meta.cas != tail.cas())
            {
                return Ok(false);
            }
        }
        // Another appender that started a new part has changed the last one too, by naming the new one in it.
        Ok(!self.parts.is_empty())
    }
}

#[derive(Default)]
pub(super) struct KnownBuckets {
    buckets: HashMap<Vec<u8>, Known, RandomState>,
    added: usize,
    /// Counts the runs of batches between which nothing else happened to the store.
    run: u64,
    /// The moment at which the last batch ended, unless it failed.
    moment: Option<Moment>,
}

impl KnownBuckets {
    pub fn start_batch(&mut self, moment: Moment) {
        match self.moment.take() {
            None => self.buckets.clear(),
            Some(last) if last != moment => self.run += 1,
            Some(_) => {}
        }
    }

    pub fn end_batch(&mut self, moment: Moment) {
        self.moment = Some(moment);
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        !self.buckets.is_empty() && self.buckets.contains_key(key)
    }

    /// Whether nothing but this appender has changed the store since the bucket's parts were last looked at.
    pub fn is_checked(&self, key: &[u8]) -> bool {
        self.buckets.get(key).is_some_and(|known| known.checked_in == self.run)
    }

    pub fn forget(&mut self, key: &[u8]) {
        self.buckets.remove(key);
    }

    /// What is in the bucket with `key`, with fingerprints unless a reading at `time` would be its
    /// latest; and whether that had to be read.
    pub fn get(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        readings: &Collection,
        (key, bucket): (&[u8], BucketKey<'_>),
        time: Time,
    ) -> Result<(&mut Known, bool)> {
        self.added += 1;
        if self.added >= PERIOD {
            self.added = 0;
            self.buckets.retain(|_, known| {
                std::mem::take(&mut known.used)
                    && known.fingerprints.as_ref().is_none_or(|all| all.len() >= LARGE)
            });
        }
        let loaded = match self.buckets.get(key) {
            Some(known) => !known.is_current(transaction, readings, bucket, self.run)?,
            None => true,
        };

        let known = match self.buckets.entry_ref(key) {
            EntryRef::Occupied(known) if !loaded => known.into_mut(),
            entry => entry.insert(Known::load(transaction, readings, bucket, false)?).into_mut(),
        };
        if known.fingerprints.is_none() && time <= known.latest {
            *known = Known::load(transaction, readings, bucket, true)?;
        }
        if loaded {
            self.added += BUCKET_WEIGHT + known.fingerprints.as_ref().map_or(0, |all| all.len().min(LARGE));
        }
        (known.checked_in, known.used) = (self.run, true);
        Ok((known, loaded))
    }
}

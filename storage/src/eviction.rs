//! Evicts many items at once, a partition at a time, and frees their room.
//!
//! An eviction is one logged [rule](crate::rules). From then on its items read as evicted, though they keep
//! their values for the followers that must see those. Then they are erased, with no tombstones.

use std::sync::Arc;

use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::clock::unix_seconds;
use crate::partition::{Partition, UNDATED};
use crate::rules::Rule;
use crate::{Collection, Meta, Partitioning, Result, Snapshot, Store, Transaction};

/// The expiry that marks a version as evicted.
pub(crate) const EVICTED: u32 = 2;
/// These two keep a rule small enough for the manifest.
const MAX_PARTITIONS: usize = 64;
const MAX_SPARED: usize = 1024;

/// The items of a collection that are stored together: a day's, or all that have no day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionInfo {
    /// As `yyyyMMdd`.
    pub day: Option<u32>,
    /// What its segments take.
    pub bytes: u64,
    /// No version in it has a lower sequence number.
    pub first_seq: u64,
}

/// Which versions a rule evicts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reach {
    partitioning: Partitioning,
    swaths: Vec<Swath>,
}

/// Some versions of one partition, described so that the usual choice, "old and passed on", takes a few bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Swath {
    partition: Partition,
    last_seq: u64,
    /// The lowest and the highest [`stamp`].
    stamps: (u64, u64),
    /// The hashes of the keys that fit those and are to stay, in order. A collision only spares another.
    spared: Vec<u64>,
}

/// The time in a key, roughly: the first ten digits of the last field that is a long number.
fn stamp(key: &[u8]) -> u64 {
    let is_time = |field: &&[u8]| field.len() >= 8 && field.iter().all(u8::is_ascii_digit);
    let field = key.rsplit(|&byte| byte == b':').find(is_time).unwrap_or_default();
    field.iter().take(10).fold(0, |number, digit| number * 10 + u64::from(digit - b'0'))
}

impl Swath {
    fn spans(&self, seq: u64, stamp: u64) -> bool {
        seq <= self.last_seq && (self.stamps.0..=self.stamps.1).contains(&stamp)
    }
}

impl Reach {
    pub fn touches(&self, partition: Partition) -> bool {
        self.swaths.iter().any(|swath| swath.partition == partition)
    }

    pub fn includes(&self, key: &[u8], seq: u64) -> bool {
        let partition = self.partitioning.of(key);
        self.swaths.iter().any(|swath| {
            swath.partition == partition
                && swath.spans(seq, stamp(key))
                && swath.spared.binary_search(&xxh3_64(key)).is_err()
        })
    }
}

/// Versions that are chosen to be evicted. One that is replaced before [`Self::commit`] stays.
///
/// ```
/// let store = settee_storage::Store::temp()?;
/// let items = store.ensure_collection("a.b.c")?;
/// items.upsert("old", "1")?;
/// items.upsert("new", "2")?;
///
/// let mut eviction = items.eviction()?;
/// for partition in eviction.partitions() {
///     eviction.choose(partition, |key, _| key == b"old")?;
/// }
/// eviction.commit(|_| Ok(()))?;
/// store.purge()?;
/// assert!(!items.exists("old")? && items.exists("new")?);
/// # Ok::<(), settee_storage::Error>(())
/// ```
pub struct Eviction {
    collection: Collection,
    snapshot: Snapshot,
    reach: Reach,
    count: u64,
}

impl Collection {
    /// An eviction with nothing chosen yet, of the items as they are now.
    pub fn eviction(&self) -> Result<Eviction> {
        let partitioning = self.info()?.settings.partitioning;
        let (snapshot, reach) =
            (self.snapshot()?.at_trusted_time().local(), Reach { partitioning, swaths: Vec::new() });
        Ok(Eviction { collection: self.clone(), snapshot, reach, count: 0 })
    }
}

impl Eviction {
    /// The store as it was when this was made.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The collection's partitions: the one without a day, and then the oldest first.
    pub fn partitions(&self) -> Vec<PartitionInfo> {
        self.snapshot.view.partition_infos(self.collection.id())
    }

    /// Calls `f` with each live item of a partition, in key order. No value is read.
    pub fn each(
        &self,
        partition: PartitionInfo,
        mut f: impl FnMut(&[u8], &Meta) -> Result<()>,
    ) -> Result<()> {
        let (view, partition) = (&self.snapshot.view, partition.day.unwrap_or(UNDATED));
        let mut versions = view.clone().versions_in(self.collection.id(), |other| other == partition)?;
        while versions.advance()? {
            let meta = versions.meta()?;
            if meta.is_live(view.now()) && self.reach.partitioning.of(versions.key()) == partition {
                f(versions.key(), &meta)?;
            }
        }
        Ok(())
    }

    /// Adds the items of a partition for which `is_chosen` holds. If they are mixed up with very many that are to
    /// stay, the later ones stay too: [`Self::takes`] tells.
    pub fn choose(
        &mut self,
        partition: PartitionInfo,
        mut is_chosen: impl FnMut(&[u8], &Meta) -> bool,
    ) -> Result<()> {
        let (mut chosen, mut others) = (Vec::new(), Vec::new());
        let mut swath = Swath {
            partition: partition.day.unwrap_or(UNDATED),
            last_seq: 0,
            stamps: (u64::MAX, 0),
            spared: Vec::new(),
        };
        self.each(partition, |key, meta| {
            let stamp = stamp(key);
            if is_chosen(key, meta) {
                swath.stamps = (swath.stamps.0.min(stamp), swath.stamps.1.max(stamp));
                swath.last_seq = swath.last_seq.max(meta.seq);
                chosen.push(meta.seq);
            } else {
                others.push((meta.seq, stamp, xxh3_64(key)));
            }
            Ok(())
        })?;
        others.retain(|&(seq, stamp, _)| swath.spans(seq, stamp));
        others.sort_unstable();
        let room = MAX_SPARED - self.spared();
        swath.last_seq = others.get(room).map_or(swath.last_seq, |(seq, ..)| seq - 1);
        swath.spared = others.iter().filter(|other| other.0 <= swath.last_seq).map(|other| other.2).collect();
        swath.spared.sort_unstable();
        let count = chosen.iter().filter(|&&seq| seq <= swath.last_seq).count() as u64;
        if count > 0 {
            self.count += count;
            self.reach.swaths.push(swath);
        }
        Ok(())
    }

    fn spared(&self) -> usize {
        self.reach.swaths.iter().map(|swath| swath.spared.len()).sum()
    }

    /// Whether it should be committed, and another begun for any more partitions.
    pub fn is_full(&self) -> bool {
        self.reach.swaths.len() >= MAX_PARTITIONS || self.spared() > MAX_SPARED / 2
    }

    /// How many items it holds.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether it holds this version of a key.
    pub fn takes(&self, key: &[u8], seq: u64) -> bool {
        self.reach.includes(key, seq)
    }

    /// Evicts the items, in one durable write with those of `also`, which still sees them. Their room comes back
    /// with [`Store::purge`].
    pub fn commit(self, also: impl FnOnce(&mut Transaction<'_, '_>) -> Result<()>) -> Result<()> {
        let (store, collection) = (self.collection.store(), self.collection.id());
        let rule = store.engine().add_rule(|writer| {
            self.snapshot.check_not_restored()?;
            writer.catalog().collection(collection)?;
            also(&mut Transaction::new(store, writer))?;
            let ((cas, seq), second) = (writer.next_stamp(), unix_seconds(writer.trusted_time()));
            Ok(Rule {
                collection,
                prefix: Vec::new(),
                only_unset: false,
                expiry: EVICTED,
                second,
                seq,
                cas: cas.0,
                erases: false,
                evicts: Some(Arc::new(self.reach.clone())),
            })
        });
        rule.map(drop)
    }
}

impl Store {
    /// Erases what has been evicted, once the derived collections have seen it. A partition that goes whole is not
    /// written again. No tombstone is left, so a follower that is behind never hears of these items.
    pub fn purge(&self) -> Result<()> {
        if self.engine().has_evicted() {
            self.refresh_past_damage(|_| true)?;
            self.engine().purge()?;
        }
        Ok(())
    }

    /// The lock by which those who evict take turns. It holds two numbers of theirs, which are 0 at first.
    pub fn eviction_turn(&self) -> MutexGuard<'_, [u64; 2]> {
        self.0.eviction_turn.lock()
    }
}

impl Snapshot {
    /// The last change to a collection of which [`Store::purge`] has left no trace, or 0.
    pub fn last_purged(&self, collection: &Collection) -> u64 {
        self.catalog().purged.get(&collection.id()).copied().unwrap_or(0)
    }
}

//! Pessimistic locks, which live in memory only.
//!
//! A lock is on one version of an item. A write that commits makes a new version and so ends the lock,
//! and one that is refused or rolled back does not: writes never have to change this table.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::catalog::CollectionId;
use crate::clock::{NANOS_PER_SECOND, nanos};
use crate::{Cas, Error, Meta, Result};

const DEFAULT_LOCK_TIME: Duration = Duration::from_secs(15);
const MAX_LOCK_TIME: Duration = Duration::from_secs(30);

impl Cas {
    /// What reads show as the CAS of a locked item. No write accepts it.
    pub const LOCKED: Self = Self(u64::MAX);
}

#[derive(Clone)]
struct Lock {
    /// The CAS of the version that is locked.
    version: Cas,
    /// The CAS that the holder was given.
    cas: Cas,
    until: u64,
}

impl Lock {
    /// A lock outlasts a small step back of the clock, but a large one must not leave it on for hours.
    fn holds_at(&self, now: u64) -> bool {
        now < self.until && self.until - now <= 2 * nanos(MAX_LOCK_TIME)
    }
}

#[derive(Clone, Default)]
struct Table {
    collections: HashMap<CollectionId, HashMap<Box<[u8]>, Lock>>,
    swept_at: u64,
}

/// The locks of one store.
#[derive(Default)]
pub(crate) struct Locks {
    /// False while the table is empty, so that nobody need take its mutex.
    in_use: AtomicBool,
    table: Mutex<Table>,
}

/// The locks at one moment.
pub(crate) struct SavedLocks(Table);

impl Locks {
    pub fn save(&self) -> SavedLocks {
        SavedLocks(self.table.lock().clone())
    }

    pub fn restore(&self, SavedLocks(saved): &SavedLocks) {
        let mut table = self.table.lock();
        *table = saved.clone();
        self.in_use.store(!table.collections.is_empty(), Ordering::Release);
    }

    #[inline]
    pub fn are_in_use(&self) -> bool {
        self.in_use.load(Ordering::Acquire)
    }

    /// The CAS of the lock on this version of an item, if it is locked.
    pub fn holder(&self, id: CollectionId, key: &[u8], meta: &Meta, now: u64) -> Option<Cas> {
        if !self.are_in_use() {
            return None;
        }
        let mut table = self.table.lock();
        if table.swept_at.abs_diff(now) >= NANOS_PER_SECOND {
            self.sweep(&mut table, now);
        }
        let lock = table.collections.get(&id)?.get(key)?;
        (lock.version == meta.cas && lock.holds_at(now) && meta.is_live(now)).then_some(lock.cas)
    }

    /// Lets a write replace `meta` if it brings the lock's CAS or, with no lock, that version's or none.
    pub fn admit(&self, id: CollectionId, key: &[u8], meta: &Meta, cas: Option<Cas>, now: u64) -> Result<()> {
        match self.holder(id, key, meta, now) {
            Some(lock) if cas != Some(lock) => Err(Error::Locked),
            None if cas.is_some_and(|cas| cas != meta.cas) => Err(Error::CasMismatch),
            _ => Ok(()),
        }
    }

    /// Locks `version` of an item under `cas`. The caller holds the writer, and has found no lock.
    pub(super) fn lock(
        &self,
        id: CollectionId,
        key: &[u8],
        version: Cas,
        cas: Cas,
        time: Duration,
        now: u64,
    ) {
        let time = if time.is_zero() || time > MAX_LOCK_TIME { DEFAULT_LOCK_TIME } else { time };
        let lock = Lock { version, cas, until: now.saturating_add(nanos(time)) };
        let mut table = self.table.lock();
        table.collections.entry(id).or_default().insert(key.into(), lock);
        self.in_use.store(true, Ordering::Release);
    }

    pub(super) fn unlock(&self, id: CollectionId, key: &[u8]) {
        if let Some(locks) = self.table.lock().collections.get_mut(&id) {
            locks.remove(key);
        }
    }

    fn sweep(&self, table: &mut Table, now: u64) {
        table.collections.retain(|_, locks| {
            locks.retain(|_, lock| lock.holds_at(now));
            !locks.is_empty()
        });
        table.swept_at = now;
        self.in_use.store(!table.collections.is_empty(), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subdoc::Document;

    #[test]
    fn lapsed_locks_are_forgotten() {
        let (locks, id, meta) = (Locks::default(), CollectionId(8), Document::blank().meta);
        for key in 0..100_u8 {
            locks.lock(id, &[key], meta.cas, Cas(7), Duration::from_secs(5), 0);
        }
        assert_eq!(locks.holder(id, &[3], &meta, 4 * NANOS_PER_SECOND), Some(Cas(7)));
        assert_eq!(locks.holder(id, b"another key", &meta, 5 * NANOS_PER_SECOND), None);
        assert!(locks.table.lock().collections.is_empty());
        assert!(!locks.in_use.load(Ordering::Acquire));
    }
}

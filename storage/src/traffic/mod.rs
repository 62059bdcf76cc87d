//! Tells an [`Observer`] what the writes of items do.
//!
//! To measure a write takes a look at the version that it replaces. So past a number in each second, small
//! writes are sampled, and each one that is picked stands for those that are not.

mod difference;

use std::any::Any;
use std::sync::Arc;

pub(crate) use self::difference::{changed_bytes, changed_xattr_bytes};
use crate::clock::unix_seconds;
use crate::{Catalog, CollectionId, Store};

/// So many writes are measured in each second before sampling starts. A write counts once more for each KiB.
const MEASURED_A_SECOND: usize = 20_000;
/// A sampled write stands for about this many bytes of items, and for at most `MAX_WEIGHT` writes.
const SAMPLE_BYTES: usize = 64 << 10;
const MAX_WEIGHT: usize = 256;
/// The multiples of the golden ratio spread evenly, whatever the rhythm of the writes.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const KEPT_EVENTS: usize = 4096;

/// Hears of the writes of items: not of readings that a series appends, derived items or bulk expiries.
pub trait Observer: Any + Send + Sync {
    /// Called at the end of a transaction, before any other write. It must not use the store.
    fn observe(&self, traffic: &Traffic<'_>);
}

/// What one transaction did.
pub struct Traffic<'a> {
    /// The keyspaces.
    pub catalog: &'a Catalog,
    /// The time by the store's clock, in nanoseconds since 1970.
    pub now: u64,
    /// See [`Store::restores`].
    pub restores: u64,
    keys: &'a [u8],
    events: &'a [Event],
}

impl<'a> Traffic<'a> {
    /// Each write's collection and key, and what came of it.
    pub fn writes(&self) -> impl Iterator<Item = (CollectionId, &'a [u8], Outcome)> {
        let keys = self.keys;
        self.events.iter().map(move |event| (event.collection, &keys[event.key.clone()], event.outcome))
    }
}

/// What came of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It made a version.
    Stored {
        /// How many writes it stands for: 1, unless they are being sampled.
        weight: u32,
        /// Whether no live item had the key.
        is_new: bool,
        /// For a change at a path, the bytes put there. For a whole value, the bytes that differ from the last.
        changed_bytes: usize,
        /// The value and xattrs afterwards.
        item_bytes: usize,
    },
    /// It left a tombstone.
    Removed {
        /// How many writes it stands for.
        weight: u32,
    },
    /// It named the CAS of another version. These are never sampled.
    CasMismatch,
    /// The item would have passed its limit. These are never sampled.
    TooLarge,
}

struct Event {
    collection: CollectionId,
    key: std::ops::Range<usize>,
    outcome: Outcome,
}

/// An observer, and what it has yet to hear of the transaction under way.
pub(crate) struct Tap {
    observer: Arc<dyn Observer>,
    keys: Vec<u8>,
    events: Vec<Event>,
    second: u32,
    credit: usize,
    phase: u64,
}

impl Tap {
    /// Readies it for a transaction at `now`.
    #[inline]
    pub fn begin(&mut self, now: u64) {
        if self.second != unix_seconds(now) {
            (self.second, self.credit) = (unix_seconds(now), MEASURED_A_SECOND);
        }
    }

    /// The weight of a write that leaves a value of `size` bytes, if it is to be measured.
    #[inline]
    pub fn pick(&mut self, size: usize) -> Option<u32> {
        if self.credit > 0 {
            self.credit = self.credit.saturating_sub(1 + (size >> 10));
            return Some(1);
        }
        let bits = SAMPLE_BYTES.ilog2().saturating_sub(size.max(SAMPLE_BYTES / MAX_WEIGHT).ilog2());
        self.phase = self.phase.wrapping_add(GOLDEN_RATIO);
        (self.phase.leading_zeros() >= bits).then_some(1 << bits)
    }

    pub fn note(&mut self, collection: CollectionId, key: &[u8], outcome: Outcome) {
        let start = self.keys.len();
        self.keys.extend_from_slice(key);
        self.events.push(Event { collection, key: start..self.keys.len(), outcome });
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        !self.events.is_empty()
    }

    /// Ends a transaction. Of one that was taken back, only the refusals happened.
    #[inline(never)]
    pub fn deliver(&mut self, catalog: &Catalog, now: u64, restores: u64, is_committed: bool) {
        if !is_committed {
            self.events.retain(|event| matches!(event.outcome, Outcome::CasMismatch | Outcome::TooLarge));
        }
        self.observer.observe(&Traffic { catalog, now, restores, keys: &self.keys, events: &self.events });
        self.keys.clear();
        self.events.clear();
        if self.events.capacity() > KEPT_EVENTS {
            (self.keys, self.events) = Default::default();
        }
    }
}

impl Store {
    /// Has `observer` hear of later writes, in place of any other. It must hold no handle of the store.
    pub fn set_observer(&self, observer: Option<Arc<dyn Observer>>) {
        let tap =
            |observer| Tap { observer, keys: Vec::new(), events: Vec::new(), second: 0, credit: 0, phase: 0 };
        self.engine().with_tap(|old| *old = observer.map(tap));
    }

    /// The observer, if there is one and it is of this type.
    pub fn observer<T: Observer>(&self) -> Option<Arc<T>> {
        let observer: Arc<dyn Any + Send + Sync> =
            self.engine().with_tap(|tap| Some(tap.as_ref()?.observer.clone()))?;
        observer.downcast().ok()
    }
}

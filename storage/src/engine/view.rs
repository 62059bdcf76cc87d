//! The store as it was at one moment.

use std::collections::HashSet;
use std::sync::Arc;

use super::layers::{Layers, Lookup};
use crate::catalog::{Catalog, CollectionId};
use crate::item::has_expired;
use crate::segment::SegmentInfo;
use crate::timekeeper::Time;
use crate::{Item, Meta, Result};

#[derive(Clone)]
pub(crate) struct View {
    pub(super) layers: Arc<Layers>,
    pub(super) seq: u64,
    pub(super) time: Time,
}

impl View {
    #[inline]
    pub fn now(&self) -> u64 {
        self.time.now
    }

    /// The same, but with the items that only a leap of the clock has expired.
    pub fn at_trusted_time(self) -> Self {
        Self { time: Time { now: self.time.trusted, ..self.time }, ..self }
    }

    /// The same, less the changes that are not yet in segments.
    pub fn sealed(&self) -> Self {
        Self { seq: self.layers.sealed_seq().min(self.seq), ..self.clone() }
    }

    /// The same, but with items expiring as they do for `other`.
    pub fn at_time_of(self, other: &Self) -> Self {
        Self { time: other.time, ..self }
    }

    /// How many versions a collection has in all layers, live or not.
    pub fn count_versions(&self, collection: CollectionId) -> u64 {
        let stored = self.partitions(collection).flat_map(|(_, segments)| segments);
        let unsealed =
            self.layers.recent.iter().flat_map(|recent| {
                recent.table.read().runs(collection, std::ops::Bound::Unbounded, self.seq)
            });
        stored.map(|segment| segment.info.entries).sum::<u64>()
            + unsealed.map(|run| run.size_hint().0 as u64).sum::<u64>()
    }

    /// To be called on each version that a reader gets, so that what has been seen to expire stays expired.
    #[inline]
    pub(super) fn witness(&self, meta: &Meta) {
        if has_expired(meta.expiry, self.time.trusted) {
            self.layers.engine.upgrade().inspect(|engine| engine.save_time(meta.expiry));
        }
    }

    pub fn restores(&self) -> u64 {
        self.layers.restores
    }

    pub fn seq(&self) -> u64 {
        self.seq
    }

    #[inline]
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.layers.catalog
    }

    /// The newest version's metadata, whether it is live, expired or a tombstone.
    #[inline]
    pub fn meta(&self, collection: CollectionId, key: &[u8]) -> Result<Option<Meta>> {
        let meta = self.layers.meta(Lookup { collection, key, seq: self.seq, active: None })?;
        Ok(meta.inspect(|meta| self.witness(meta)))
    }

    /// The newest version, whether it is live, expired or a tombstone.
    #[inline]
    pub fn item(&self, collection: CollectionId, key: &[u8]) -> Result<Option<Item>> {
        let found = self.layers.item(Lookup { collection, key, seq: self.seq, active: None });
        if let Ok(Some(item)) = &found {
            self.witness(&item.meta);
        }
        found
    }

    pub fn foresee(&self, collection: CollectionId, keys: &[&[u8]]) {
        self.layers.recent[0].table.read().foresee(collection, keys, true);
    }

    pub fn segments(&self) -> impl Iterator<Item = &SegmentInfo> {
        self.layers.partitions.values().flatten().map(|segment| &segment.info)
    }

    /// Calls `f` with the template of each shape in the collection's segments, and with each value that is not
    /// sealed yet, since that may have no shape.
    pub fn each_outline(&self, collection: CollectionId, mut f: impl FnMut(&[u8])) -> Result<()> {
        let mut seen = HashSet::new();
        let segments = self.layers.partitions.values().flatten();
        for segment in segments.filter(|segment| segment.info.collection == collection) {
            segment
                .shapes()?
                .iter()
                .filter(|shape| seen.insert(shape.hash))
                .for_each(|shape| f(shape.template()));
        }
        for recent in &self.layers.recent {
            let keys: Vec<_> = recent.table.read().keys_in(collection).map(<[u8]>::to_vec).collect();
            for key in keys {
                self.item(collection, &key)?.inspect(|item| f(&item.value));
            }
        }
        Ok(())
    }

    pub fn log_bytes(&self) -> u64 {
        self.layers.recent.iter().filter_map(|recent| recent.log.get()).map(|log| log.len()).sum()
    }

    /// Whether any layer has a version, live or not, in the collection.
    pub fn has_versions(&self, collection: CollectionId) -> bool {
        self.segments().any(|info| info.collection == collection)
            || self.layers.recent.iter().any(|recent| recent.table.read().has_collection(collection))
    }
}

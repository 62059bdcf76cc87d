//! Reading the store as it was at one moment: single items, and ranges.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::engine::{Versions, View};
use crate::{Collection, Item, KeyRange, Meta, Result, SharedItem, Store};

/// The store at one moment. It keeps the memory and files of that moment, so do not hold it for long.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) store: Store,
    pub(crate) view: View,
    /// Whether a read of hours that have moved to an archive gives what the store has of them, and does not fail.
    is_local: bool,
}

impl Snapshot {
    pub(crate) fn new(store: &Store, view: View) -> Self {
        Self { store: store.clone(), view, is_local: false }
    }

    /// The same, but reading only what the store holds. For upkeep, and for readers that see to
    /// [archived hours](crate::Archived) themselves.
    pub fn local(self) -> Self {
        Self { is_local: true, ..self }
    }

    #[inline]
    fn id_for(&self, collection: &Collection, range: &KeyRange) -> Result<crate::CollectionId> {
        let id = self.id_of(collection)?;
        if self.is_local { Ok(id) } else { self.catalog().check_range_is_local(id, range).map(|()| id) }
    }

    pub(crate) fn id_of(&self, collection: &Collection) -> Result<crate::CollectionId> {
        collection.id_in(&self.store)
    }

    /// The sequence number of the last change that it includes.
    pub fn seq(&self) -> u64 {
        self.view.seq()
    }

    /// The buckets, scopes and collections of that moment.
    pub fn catalog(&self) -> &crate::Catalog {
        self.view.catalog()
    }

    /// The item with this key, or [`Error::NotFound`](crate::Error::NotFound).
    pub fn get(&self, collection: &Collection, key: impl AsRef<[u8]>) -> Result<Item> {
        let (id, key) = (self.id_of(collection)?, key.as_ref());
        if !self.is_local {
            self.catalog().check_key_is_local(id, key)?;
        }
        self.view.live_item(id, key)
    }

    /// The tombstone with this key, if the item has been deleted.
    pub fn tombstone(&self, collection: &Collection, key: &[u8]) -> Result<Option<Meta>> {
        let newest = self.view.item(collection.id_in(&self.store)?, key)?;
        Ok(newest.map(|item| item.meta).filter(|meta| meta.removal().is_some()))
    }

    /// The items in a range, in key order.
    pub fn scan(&self, collection: &Collection, range: KeyRange) -> Result<Items> {
        self.view.clone().versions(self.id_for(collection, &range)?, range).map(Items)
    }

    /// As [`Collection::scan_undamaged`].
    pub fn scan_undamaged(&self, collection: &Collection, range: KeyRange) -> Result<Items> {
        self.view.clone().undamaged_versions(self.id_for(collection, &range)?, range).map(Items)
    }

    /// How many of a collection's segments a scan of a range opens, and how many their days rule out.
    pub fn segments_for(&self, collection: &Collection, range: &KeyRange) -> Result<(usize, usize)> {
        let id = collection.id_in(&self.store)?;
        let days =
            self.catalog().partitioning(id).unwrap_or_default().days_between(range.start(), range.end());
        Ok(self.view.partitions(id).fold((0, 0), |(opened, skipped), (day, segments)| {
            if day == crate::partition::UNDATED || days.contains(&day) {
                (opened + segments.len(), skipped)
            } else {
                (opened, skipped + segments.len())
            }
        }))
    }

    /// Roughly how many items a collection has, found at once. It counts old versions and tombstones too.
    pub fn rough_count(&self, collection: &Collection) -> Result<u64> {
        Ok(self.view.count_versions(collection.id_in(&self.store)?))
    }

    /// The keys in a range, in order. No value is read.
    pub fn keys(&self, collection: &Collection, range: KeyRange) -> Result<Keys> {
        self.view.clone().versions(self.id_for(collection, &range)?, range).map(Keys)
    }

    /// The names of a collection's fields at any depth, as JSON strings. Those of sealed documents come from the
    /// segments' schemas, so this is a hint: it may have names that no live document has, and lacks those of the
    /// documents that are too large or too varied for a schema.
    pub fn field_names(&self, collection: &Collection) -> Result<BTreeSet<Vec<u8>>> {
        let mut names = BTreeSet::new();
        self.view.each_outline(collection.id_in(&self.store)?, |json| {
            for name in crate::json::keys(json) {
                if !names.contains(name) {
                    names.insert(name.to_vec());
                }
            }
        })?;
        Ok(names)
    }
}

/// The live items of a range.
pub struct Items(Versions);

impl Items {
    pub(crate) fn new(versions: Versions) -> Self {
        Self(versions)
    }

    /// Replaces `slot` with the next item, or with `None` at the end or on an error. This costs least,
    /// above all if `slot` holds one of the last few items.
    #[inline]
    pub fn next_into(&mut self, slot: &mut Option<SharedItem>) -> Result<()> {
        loop {
            self.0.next_into(slot)?;
            if slot.as_ref().is_none_or(|item| item.meta().is_live(self.0.view().now())) {
                return Ok(());
            }
        }
    }

    /// The next item, in a form that is cheaper to make than the iterator's.
    #[inline]
    pub fn next_shared(&mut self) -> Result<Option<SharedItem>> {
        let mut slot = None;
        self.next_into(&mut slot).map(|()| slot)
    }
}

impl Iterator for Items {
    type Item = Result<Item>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_shared().map(|item| item.map(Item::from)).transpose()
    }
}

/// The keys of a range's live items.
pub struct Keys(Versions);

impl Keys {
    pub(crate) fn new(versions: Versions) -> Self {
        Self(versions)
    }

    /// The next key, without the copy that the iterator makes.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.next_meta()?.map(|_| self.0.key()))
    }

    /// The next key, with its item's metadata. The datatype may be `Binary` for JSON that was appended as bytes.
    #[inline]
    pub fn next_with_meta(&mut self) -> Result<Option<(&[u8], Meta)>> {
        Ok(self.next_meta()?.map(|meta| (self.0.key(), meta)))
    }

    #[inline]
    fn next_meta(&mut self) -> Result<Option<Meta>> {
        while self.0.advance()? {
            let meta = self.0.meta()?;
            if meta.is_live(self.0.view().now()) {
                return Ok(Some(meta));
            }
        }
        Ok(None)
    }
}

impl Iterator for Keys {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_key().map(|key| key.map(Bytes::copy_from_slice)).transpose()
    }
}

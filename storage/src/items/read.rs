//! The reads of one item.

use super::LookupOptions;
use super::check_key;
use super::expiry::as_of;
use crate::engine::View;
use crate::item::Content;
use crate::subdoc::{Document, LookupResult, LookupSpec, Lookups};
use crate::{Cas, Collection, CollectionId, Error, Item, Meta, Result};

impl View {
    #[inline]
    pub fn live_item(&self, collection: CollectionId, key: &[u8]) -> Result<Item> {
        check_key(self.catalog(), collection, key)?;
        self.item(collection, key)?.filter(|item| item.meta.is_live(self.now())).ok_or(Error::NotFound)
    }
}

/// A collection at one moment, for a run of reads that share the cost of finding that moment.
pub struct Reads<'a> {
    collection: &'a Collection,
    view: View,
}

impl Collection {
    /// The item with this key, or [`Error::NotFound`]. While it is locked its CAS is [`Cas::LOCKED`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Item> {
        self.reads()?.get(key.as_ref())
    }

    /// The metadata of the item or its tombstone, which [`Meta::removal`] tells apart.
    pub fn get_meta(&self, key: impl AsRef<[u8]>) -> Result<Meta> {
        self.reads()?.get_meta(key.as_ref())
    }

    /// Whether a live item has this key.
    pub fn exists(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        let reads = self.reads()?;
        Ok(reads.newest(key.as_ref())?.is_some_and(|meta| meta.is_live(reads.view.now())))
    }

    /// Reads up to 16 paths of one version of an item. A path that fails does not fail the others.
    pub fn lookup_in(&self, key: impl AsRef<[u8]>, specs: &[LookupSpec]) -> Result<LookupResult> {
        self.lookup_in_with(key, specs, LookupOptions::default())
    }

    /// [`Self::lookup_in`] with options.
    pub fn lookup_in_with(
        &self,
        key: impl AsRef<[u8]>,
        specs: &[LookupSpec],
        options: LookupOptions,
    ) -> Result<LookupResult> {
        self.reads()?.lookup_in(key.as_ref(), specs, options)
    }

    /// The collection as it is now.
    #[inline]
    pub fn reads(&self) -> Result<Reads<'_>> {
        Ok(Reads { collection: self, view: self.view()? })
    }
}

impl Reads<'_> {
    /// A hint that these keys are about to be read, so that the waits for memory overlap.
    pub fn foresee(&self, keys: &[&[u8]]) {
        self.view.foresee(self.collection.id(), keys);
    }

    /// See [`Collection::get`].
    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Item> {
        self.view.catalog().check_key_is_local(self.collection.id(), key)?;
        let mut item = self.view.live_item(self.collection.id(), key)?;
        self.mask_if_locked(key, &mut item.meta);
        Ok(item)
    }

    /// See [`Collection::get_meta`].
    pub fn get_meta(&self, key: &[u8]) -> Result<Meta> {
        let mut meta = self.visible_meta(key)?;
        if meta.traits.content == Content::Unchecked {
            meta.traits = self.stored(key)?.meta.traits;
        }
        Ok(meta)
    }

    /// See [`Collection::lookup_in_with`].
    pub fn lookup_in(
        &self,
        key: &[u8],
        specs: &[LookupSpec],
        options: LookupOptions,
    ) -> Result<LookupResult> {
        let lookups = Lookups::new(specs)?;
        let meta = self.visible_meta(key)?;
        if meta.removal().is_some() && !options.access_deleted {
            return Err(Error::NotFound);
        }
        let read = || self.stored(key);
        let mut document = Document::stored(meta, &read);
        document.bucket_uuid = self.view.catalog().bucket_uuid(self.collection.id())?;
        document.hides_system_xattrs = options.hide_system_xattrs;
        lookups.run(&document, self.view.now())
    }

    fn newest(&self, key: &[u8]) -> Result<Option<Meta>> {
        check_key(self.view.catalog(), self.collection.id(), key)?;
        self.view.catalog().check_key_is_local(self.collection.id(), key)?;
        self.view.meta(self.collection.id(), key)
    }

    fn stored(&self, key: &[u8]) -> Result<Item> {
        self.view.item(self.collection.id(), key)?.ok_or(Error::NotFound)
    }

    fn visible_meta(&self, key: &[u8]) -> Result<Meta> {
        let mut meta = as_of(self.newest(key)?.ok_or(Error::NotFound)?, self.view.now());
        self.mask_if_locked(key, &mut meta);
        Ok(meta)
    }

    #[inline]
    fn mask_if_locked(&self, key: &[u8], meta: &mut Meta) {
        if self.collection.locks().holder(self.collection.id(), key, meta, self.view.now()).is_some() {
            meta.cas = Cas::LOCKED;
        }
    }
}

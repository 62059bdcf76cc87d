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

impl Collection {
    /// The item with this key, or [`Error::NotFound`]. While it is locked its CAS is [`Cas::LOCKED`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Item> {
        let key = key.as_ref();
        let view = self.view()?;
        let mut item = view.live_item(self.id(), key)?;
        self.mask_if_locked(key, &mut item.meta, view.now());
        Ok(item)
    }

    /// The metadata of the item or its tombstone, which [`Meta::removal`] tells apart.
    pub fn get_meta(&self, key: impl AsRef<[u8]>) -> Result<Meta> {
        let key = key.as_ref();
        let view = self.view_for(key)?;
        let mut meta = self.visible_meta(&view, key)?;
        if meta.traits.content == Content::Unchecked {
            meta.traits = view.item(self.id(), key)?.ok_or(Error::NotFound)?.meta.traits;
        }
        Ok(meta)
    }

    /// Whether a live item has this key.
    pub fn exists(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        let key = key.as_ref();
        let view = self.view_for(key)?;
        Ok(view.meta(self.id(), key)?.is_some_and(|meta| meta.is_live(view.now())))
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
        let key = key.as_ref();
        let lookups = Lookups::new(specs)?;
        let view = self.view_for(key)?;
        let meta = self.visible_meta(&view, key)?;
        if meta.removal().is_some() && !options.access_deleted {
            return Err(Error::NotFound);
        }
        let read = || view.item(self.id(), key)?.ok_or(Error::NotFound);
        lookups.run(&Document::stored(meta, &read), view.now())
    }

    fn view_for(&self, key: &[u8]) -> Result<View> {
        let view = self.view()?;
        check_key(view.catalog(), self.id(), key)?;
        Ok(view)
    }

    fn visible_meta(&self, view: &View, key: &[u8]) -> Result<Meta> {
        let mut meta = as_of(view.meta(self.id(), key)?.ok_or(Error::NotFound)?, view.now());
        self.mask_if_locked(key, &mut meta, view.now());
        Ok(meta)
    }

    fn mask_if_locked(&self, key: &[u8], meta: &mut Meta, now: u64) {
        if self.locks().holder(self.id(), key, meta, now).is_some() {
            meta.cas = Cas::LOCKED;
        }
    }
}

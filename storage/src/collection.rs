//! The handle to one collection. Its reads and writes of single items are in `items`.

use crate::catalog::{CollectionId, CollectionInfo, CollectionSettings};
use crate::engine::{View, Writer};
use crate::items::Locks;
use crate::{Error, Items, KeyRange, Keys, Result, Store};

/// A collection of items. Clones are cheap, and keep the store open.
#[derive(Clone)]
pub struct Collection {
    store: Store,
    id: CollectionId,
}

impl Collection {
    pub(crate) fn new(store: Store, id: CollectionId) -> Self {
        Self { store, id }
    }

    /// The collection's id.
    #[inline]
    pub fn id(&self) -> CollectionId {
        self.id
    }

    /// The store that it is in.
    #[inline]
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Its name and settings.
    pub fn info(&self) -> Result<CollectionInfo> {
        self.store.catalog().collection(self.id).cloned()
    }

    /// The Unix time, or 0, at which an item written now with `expiry` would expire.
    pub fn expiry_of(&self, expiry: crate::Expiry) -> Result<u32> {
        expiry.resolve(&self.store.catalog(), self.id, self.store.now())
    }

    /// Changes its settings.
    pub fn set(&self, settings: CollectionSettings) -> Result<()> {
        self.store.engine().change_catalog(|catalog, view| {
            if settings.partitioning != catalog.collection(self.id)?.settings.partitioning
                && view.has_versions(self.id)
            {
                return Err(Error::InvalidArgument(
                    "a collection's partitioning is fixed by its first write",
                ));
            }
            catalog.set_collection(self.id, settings)
        })
    }

    /// As [`Store::snapshot`], but no other derived collection is brought up to date for it.
    pub fn snapshot(&self) -> Result<crate::Snapshot> {
        Ok(crate::Snapshot::new(&self.store, self.view()?))
    }

    /// As [`Self::snapshot`], but if this collection is derived it is left behind too, and it is [local](crate::Snapshot::local).
    pub fn stale_snapshot(&self) -> crate::Snapshot {
        crate::Snapshot::new(&self.store, self.store.engine().view()).local()
    }

    /// The items in a range, in key order, as they are when this is called.
    pub fn scan(&self, range: KeyRange) -> Result<Items> {
        self.view_of(&range)?.versions(self.id, range).map(Items::new)
    }

    /// The keys in a range, in order, as they are when this is called. No value is read.
    pub fn keys(&self, range: KeyRange) -> Result<Keys> {
        self.view_of(&range)?.versions(self.id, range).map(Keys::new)
    }

    #[inline]
    pub(crate) fn view_of(&self, range: &KeyRange) -> Result<View> {
        let view = self.view()?;
        view.catalog().check_range_is_local(self.id, range).map(|()| view)
    }

    #[inline]
    pub(crate) fn view(&self) -> Result<View> {
        self.store.refresh(|id| id == self.id)?;
        Ok(self.store.engine().view())
    }

    #[inline]
    pub(crate) fn write<T>(&self, f: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        self.store.write_to(&[self.id], f)
    }

    #[inline]
    pub(crate) fn locks(&self) -> &Locks {
        self.store.locks()
    }

    /// The id, if this is one of `store`'s collections: in another store it would name something else.
    #[inline]
    pub(crate) fn id_in(&self, store: &Store) -> Result<CollectionId> {
        let is_ours = std::sync::Arc::ptr_eq(&self.store.0, &store.0);
        if is_ours {
            Ok(self.id)
        } else {
            Err(Error::InvalidArgument("the collection belongs to another store"))
        }
    }
}

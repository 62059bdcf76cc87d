//! A key in a collection, and the checks that every write to it starts with.

use super::{Locks, StoreSemantics};
use crate::catalog::{Catalog, CollectionId};
use crate::engine::Writer;
use crate::limits::{MAX_DEFAULT_COLLECTION_KEY_BYTES, MAX_KEY_BYTES, check_size};
use crate::{Cas, Error, Expiry, Item, Meta, Result, Xattrs};

pub(crate) fn check_key(catalog: &Catalog, id: CollectionId, key: &[u8]) -> Result<()> {
    let is_default = catalog.collection(id)?.is_default();
    let limit = if is_default { MAX_DEFAULT_COLLECTION_KEY_BYTES } else { MAX_KEY_BYTES };
    if key.is_empty() || key.len() > limit {
        return Err(Error::KeyLength { length: key.len(), limit });
    }
    Ok(())
}

/// What an operation acts on.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub id: CollectionId,
    pub key: &'a [u8],
    pub locks: &'a Locks,
}

impl Slot<'_> {
    /// The newest version, live or not.
    pub(super) fn newest(self, writer: &Writer) -> Result<Option<Meta>> {
        check_key(writer.catalog(), self.id, self.key)?;
        writer.meta(self.id, self.key)
    }

    /// The live version, if a write with `cas` may replace it.
    pub(super) fn writable(self, writer: &mut Writer, cas: Option<Cas>) -> Result<Meta> {
        let Some(meta) = self.newest(writer)?.filter(|meta| meta.is_live(writer.now())) else {
            return writer.catalog().check_key_is_local(self.id, self.key).and(Err(Error::NotFound));
        };
        self.admit_over(writer, &meta, cas)?;
        Ok(meta)
    }

    /// Lets a write go ahead that may create the item, given the version that it counts as existing.
    pub(super) fn admit(
        self,
        writer: &mut Writer,
        existing: Option<&Meta>,
        semantics: StoreSemantics,
        cas: Option<Cas>,
    ) -> Result<()> {
        match (existing, semantics) {
            (_, StoreSemantics::Insert) if cas.is_some() => {
                Err(Error::InvalidArgument("an insert cannot have a CAS"))
            }
            (Some(_), StoreSemantics::Insert) => Err(Error::Exists),
            (Some(meta), _) => self.admit_over(writer, meta, cas),
            (None, _) if semantics == StoreSemantics::Replace || cas.is_some() => Err(Error::NotFound),
            (None, _) => Ok(()),
        }
    }

    #[inline]
    fn admit_over(self, writer: &mut Writer, meta: &Meta, cas: Option<Cas>) -> Result<()> {
        writer.checked(self.id, self.key, self.locks.admit(self.id, self.key, meta, cas, writer.now()))
    }

    /// Checks what the item would be after a write.
    #[inline]
    pub(super) fn check_size(self, writer: &mut Writer, value_bytes: usize, xattrs: &Xattrs) -> Result<()> {
        writer.checked(self.id, self.key, check_size(value_bytes, xattrs))
    }

    /// The newest version with its value, once its metadata has been seen.
    pub(super) fn item(self, writer: &Writer) -> Result<Item> {
        writer.item(self.id, self.key)?.ok_or(Error::NotFound)
    }

    /// The expiry of `preserved` if there is one, and otherwise `expiry` within the maxTTL.
    pub(super) fn expiry(self, writer: &Writer, expiry: Expiry, preserved: Option<&Meta>) -> Result<u32> {
        match preserved {
            Some(meta) => Ok(meta.expiry),
            None => expiry.resolve(writer.catalog(), self.id, writer.now()),
        }
    }
}

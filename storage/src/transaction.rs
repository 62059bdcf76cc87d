//! A run of reads and writes that nobody else's writes come between, and that commits whole or not at all.

use crate::engine::Writer;
use crate::item::{ArrayEnd, Content, Traits};
use crate::items::{Locks, Slot, check_key};
use crate::limits::check_size;
use crate::{
    Cas, Collection, Commit, Cursor, Error, Expiry, Follower, Item, Meta, MutateOptions, MutateResult,
    MutateSpec, Result, Rows, Store, Xattrs,
};

/// The reads and writes of [`Store::transact`].
pub struct Transaction<'a, 'w> {
    store: &'a Store,
    locks: &'a Locks,
    writer: &'a mut Writer<'w>,
}

/// One JSON value of a [`Rows`].
#[derive(Clone, Copy)]
pub struct Element<'a> {
    /// The list.
    pub rows: &'a Rows,
    /// The value's position in it.
    pub index: usize,
}

impl<'a> Element<'a> {
    /// Its text.
    #[inline]
    pub fn json(self) -> &'a [u8] {
        self.rows.json(self.index)
    }

    #[inline]
    fn len(self) -> usize {
        self.json().len()
    }
}

/// A kind of document that ends in an array: `{…,"<field>":[…]}`.
pub struct ArrayDocument {
    traits: Traits,
    /// How an empty one ends.
    ending: Vec<u8>,
}

impl ArrayDocument {
    /// `field` is a key that needs no escapes or backticks. New documents get `flags`.
    pub fn new(field: &str, flags: u32) -> Self {
        let array_end = Some(ArrayEnd { path: field.into(), tail: "]}".len() as u32 });
        let traits = Traits { content: Content::Json, flags, xattrs: Xattrs::default(), array_end };
        Self { traits, ending: format!("\"{field}\":[]}}").into() }
    }
}

impl Store {
    /// Runs `f` with no other write under way. If it fails, nothing has changed. It must use the store only
    /// through the transaction, and derived collections are not brought up to date for it.
    #[inline]
    pub fn transact<T>(
        &self,
        commit: Commit,
        f: impl FnOnce(&mut Transaction<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        self.engine().write(commit, |writer| f(&mut Transaction { store: self, locks: self.locks(), writer }))
    }
}

impl Transaction<'_, '_> {
    /// The metadata of the live item with this key.
    pub fn meta(&self, collection: &Collection, key: &[u8]) -> Result<Option<Meta>> {
        Ok(self
            .writer
            .meta(collection.id_in(self.store)?, key)?
            .filter(|meta| meta.is_live(self.writer.now())))
    }

    /// The live item with this key.
    pub fn get(&self, collection: &Collection, key: &[u8]) -> Result<Option<Item>> {
        let item = self.writer.item(collection.id_in(self.store)?, key)?;
        Ok(item.filter(|item| item.meta.is_live(self.writer.now())))
    }

    /// As [`Collection::mutate_in_with`].
    pub fn mutate_in(
        &mut self,
        collection: &Collection,
        key: &[u8],
        specs: &[MutateSpec],
        options: MutateOptions,
    ) -> Result<MutateResult> {
        Slot { id: collection.id_in(self.store)?, key, locks: self.locks }.mutate_in(
            self.writer,
            specs,
            options,
        )
    }

    /// Saves a follower's checkpoint.
    pub fn save(&mut self, follower: &Follower, cursor: &Cursor) -> Result<()> {
        follower.collection.id_in(self.store)?;
        follower.write(self.writer, Some(cursor))
    }

    /// Inserts the document that is `envelope`, whose array is empty, with `first` as its one element.
    /// Returns false, and does nothing, if a live item has the key.
    pub fn insert_array(
        &mut self,
        collection: &Collection,
        key: &[u8],
        kind: &ArrayDocument,
        envelope: Element<'_>,
        first: Element<'_>,
    ) -> Result<bool> {
        let (id, now) = (collection.id_in(self.store)?, self.writer.now());
        check_key(self.writer.catalog(), id, key)?;
        let previous = self.writer.meta(id, key)?;
        if previous.as_ref().is_some_and(|meta| meta.is_live(now)) {
            return Ok(false);
        }
        if !envelope.json().ends_with(&kind.ending) {
            return Err(Error::InvalidArgument("the envelope must end with its empty array"));
        }
        let size = envelope.len() + first.len();
        check_size(size, &kind.traits.xattrs)?;
        let expiry = Expiry::Never.resolve(self.writer.catalog(), id, now)?;
        let rows = (envelope.rows.row(envelope.index), first.rows.row(first.index));
        self.writer.put_array(id, key, previous.as_ref(), expiry, &kind.traits, rows, size).map(|_| true)
    }

    /// Leaves a number below `i64::MAX` with an item whose array this transaction has just added to, for
    /// [`Self::append_marked`], or takes it away. So does any other change to the item, and a seal.
    pub fn mark(&mut self, collection: &Collection, key: &[u8], mark: Option<i64>) -> Result<()> {
        self.writer.set_mark(collection.id_in(self.store)?, key, mark);
        Ok(())
    }

    /// The quick way to append: adds `element` to the array of a marked item, and returns its new CAS.
    /// `next_mark` is given the item's mark and the size that it would have, and answers with the new mark.
    /// Nothing happens if it declines, or if the append would be refused.
    #[inline]
    pub fn append_marked(
        &mut self,
        collection: &Collection,
        key: &[u8],
        element: Element<'_>,
        next_mark: impl FnOnce(i64, usize) -> Option<i64>,
    ) -> Result<Option<Cas>> {
        let (id, now) = (collection.id_in(self.store)?, self.writer.now());
        let Some((entry, mark, meta)) = self.writer.marked(id, key) else { return Ok(None) };
        let size = meta.size as usize + 1 + element.len();
        let allowed = meta.traits.array_end.is_some()
            && meta.is_live(now)
            && check_size(size, meta.xattrs()).is_ok()
            && self.locks.holder(id, key, &meta, now).is_none();
        let Some(mark) = next_mark(mark, size).filter(|_| allowed) else { return Ok(None) };
        self.writer.catalog().collection(id)?;
        self.writer.append_marked(entry, element.rows.row(element.index), element.len(), mark).map(Some)
    }
}

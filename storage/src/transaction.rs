//! A run of reads and writes that nobody else's writes come between, and that commits whole or not at all.

use crate::clock::unix_seconds;
use crate::engine::Writer;
use crate::item::{ArrayEnd, Content, Traits, has_expired};
use crate::items::{Locks, Slot, check_key};
use crate::limits::check_size;
use crate::memtable::Tip;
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
    field: Box<str>,
    traits: Traits,
    /// How an empty one ends.
    ending: Vec<u8>,
}

impl ArrayDocument {
    /// `field` is a key that needs no escapes or backticks. New documents get `flags`.
    pub fn new(field: &str, flags: u32) -> Self {
        let array_end = Some(ArrayEnd { path: field.into(), tail: "]}".len() as u32 });
        let traits = Traits { content: Content::Json, flags, xattrs: Xattrs::default(), array_end };
        Self { field: field.into(), traits, ending: format!("\"{field}\":[]}}").into() }
    }
}

/// One version of an item, to append to. While that is in the memtable, this also says where. It is of use
/// only in the store that it came from.
#[derive(Clone, Copy, Debug)]
pub struct ArrayTail(Tip);

impl ArrayTail {
    /// The version with this CAS.
    pub fn of(cas: Cas) -> Self {
        Self(Tip::elsewhere(cas))
    }

    /// The version's CAS.
    pub fn cas(self) -> Cas {
        self.0.cas
    }
}

/// See [`Transaction::moment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(u64, u64, u32);

/// What came of [`Transaction::append_to`].
#[derive(Clone, Copy, Debug)]
pub enum Appending {
    /// The element was added, and this is the new version.
    Done(ArrayTail),
    /// The item has no room.
    Full,
    /// The item is no longer that version.
    Changed,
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
        self.engine().write(commit, |writer| f(&mut Transaction::new(self, writer)))
    }
}

impl<'a, 'w> Transaction<'a, 'w> {
    #[inline]
    pub(crate) fn new(store: &'a Store, writer: &'a mut Writer<'w>) -> Self {
        Self { store, locks: store.locks(), writer }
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

    /// The tombstone with this key, if the item has been deleted.
    pub fn tombstone(&self, collection: &Collection, key: &[u8]) -> Result<Option<Meta>> {
        Ok(self.writer.meta(collection.id_in(self.store)?, key)?.filter(|meta| meta.removal().is_some()))
    }

    /// The live item with this key.
    pub fn get(&self, collection: &Collection, key: &[u8]) -> Result<Option<Item>> {
        let item = self.writer.item(collection.id_in(self.store)?, key)?;
        Ok(item.filter(|item| item.meta.is_live(self.writer.now())))
    }

    /// Whether a live item has this key and is locked.
    pub fn is_locked(&self, collection: &Collection, key: &[u8]) -> Result<bool> {
        let holder = |meta| self.locks.holder(collection.id(), key, &meta, self.writer.now());
        Ok(self.locks.are_in_use() && self.meta(collection, key)?.and_then(holder).is_some())
    }

    /// As [`Collection::upsert_with`], for a value that is known to be JSON. If the key, the value's size
    /// or a lock refuses it, nothing has changed and the transaction may go on.
    pub fn upsert(
        &mut self,
        collection: &Collection,
        key: &[u8],
        value: Element<'_>,
        options: crate::WriteOptions,
    ) -> Result<crate::Mutation> {
        let slot = Slot { id: collection.id_in(self.store)?, key, locks: self.locks };
        slot.store_as(self.writer, crate::StoreSemantics::Upsert, value.json(), options, |_| Content::Json)
    }

    /// As [`Self::get`], for a writer that must go on. If damage hides the item, its newest intact version is
    /// written anew and returned, so that it can be added to.
    pub fn get_intact(&mut self, collection: &Collection, key: &[u8]) -> Result<Option<Item>> {
        match self.get(collection, key) {
            Err(Error::Damaged { .. }) => {
                let item = self.writer.uncover(collection.id_in(self.store)?, key)?;
                Ok(item.filter(|item| item.meta.is_live(self.writer.now())))
            }
            found => found,
        }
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

    /// Makes writes to one collection that each succeed or fail alone.
    pub fn write_each<T>(
        &mut self,
        collection: &Collection,
        f: impl FnOnce(&mut crate::Writes<'_, '_>) -> T,
    ) -> Result<T> {
        collection.id_in(self.store)?;
        Ok(f(&mut crate::Writes { collection, writer: self.writer }))
    }

    /// Whether the clock has leapt so far ahead that the items it expires are only hidden for now.
    #[inline]
    pub fn may_hide_items(&self) -> bool {
        self.writer.now() != self.writer.trusted_time()
    }

    /// If only a leap of the clock has expired the item, gives it the expiry of a new one, so that it can be
    /// added to rather than replaced. Returns whether a live item has the key afterwards.
    pub fn reveal(&mut self, collection: &Collection, key: &[u8]) -> Result<bool> {
        let (id, now) = (collection.id_in(self.store)?, self.writer.now());
        let meta = self.writer.meta(id, key)?.filter(|meta| meta.is_live(self.writer.trusted_time()));
        if let Some(hidden) = meta.as_ref().filter(|meta| !meta.is_live(now)) {
            let expiry = Expiry::Never.resolve(self.writer.catalog(), id, now)?;
            self.writer.patch(id, key, hidden, expiry, &hidden.traits, &[])?;
        }
        Ok(meta.is_some())
    }

    /// The highest number that [`Self::raise_mark`] has been given for a collection, or 0.
    pub fn mark(&self, collection: &Collection) -> Result<u32> {
        self.writer.mark(collection.id_in(self.store)?)
    }

    /// Keeps a number with a collection, unless it has one as high. No reader of its items sees that.
    pub fn raise_mark(&mut self, collection: &Collection, mark: u32) -> Result<()> {
        if mark > self.mark(collection)? { self.writer.set_mark(collection.id(), mark) } else { Ok(()) }
    }

    /// Sets what [`Collection::note`] gives. Like a checkpoint, it is taken even at the disk limit.
    pub fn set_note(&mut self, collection: &Collection, name: &str, json: &[u8]) -> Result<()> {
        self.writer.set_note(collection.id_in(self.store)?, name, json)
    }

    /// Changes a side table of this store.
    pub fn write_side(&mut self, table: crate::SideTable, rows: &crate::SideRows) -> Result<()> {
        table.write_in(self.writer, rows)
    }

    /// Saves a follower's checkpoint.
    pub fn save(&mut self, follower: &Follower, cursor: &Cursor) -> Result<()> {
        follower.collection.id_in(self.store)?;
        follower.write(self.writer, Some(cursor))
    }

    /// Inserts the document that is `envelope`, whose array is empty, with `first` as its one element.
    /// Does nothing if a live item has the key. Damage is dealt with as in [`Self::get_intact`].
    pub fn insert_array(
        &mut self,
        collection: &Collection,
        key: &[u8],
        kind: &ArrayDocument,
        envelope: Element<'_>,
        first: Element<'_>,
    ) -> Result<Option<ArrayTail>> {
        let (id, now) = (collection.id_in(self.store)?, self.writer.now());
        check_key(self.writer.catalog(), id, key)?;
        let previous = match self.writer.meta(id, key) {
            Err(Error::Damaged { .. }) => self.writer.uncover(id, key)?.map(|item| item.meta),
            newest => newest?,
        };
        if previous.as_ref().is_some_and(|meta| meta.is_live(now)) {
            return Ok(None);
        }
        if !envelope.json().ends_with(&kind.ending) {
            return Err(Error::InvalidArgument("the envelope must end with its empty array"));
        }
        let size = envelope.len() + first.len();
        check_size(size, &kind.traits.xattrs)?;
        let expiry = Expiry::Never.resolve(self.writer.catalog(), id, now)?;
        let rows = (envelope.rows.row(envelope.index), first.rows.row(first.index));
        self.writer
            .put_array(id, key, previous.as_ref(), expiry, &kind.traits, rows, size)
            .map(|tip| Some(ArrayTail(tip)))
    }

    /// Adds `element` to the array of the version that `tail` names, keeping its expiry, unless that would
    /// take it past `max_size`.
    pub fn append_to(
        &mut self,
        collection: &Collection,
        key: &[u8],
        (kind, tail): (&ArrayDocument, ArrayTail),
        element: Element<'_>,
        max_size: usize,
    ) -> Result<Appending> {
        if let Some(tail) = self.append_at(tail, element, max_size)? {
            return Ok(Appending::Done(tail));
        }
        let Some(meta) = self.meta(collection, key)?.filter(|meta| meta.cas == tail.cas()) else {
            return Ok(Appending::Changed);
        };
        let size = meta.size as usize + 1 + element.len();
        if size + meta.xattrs().user_size() > max_size {
            return Ok(Appending::Full);
        }
        let tip = if meta.traits.array_end.as_ref().is_some_and(|array| *array.path == *kind.field) {
            self.locks.admit(collection.id(), key, &meta, None, self.writer.now())?;
            check_size(size, meta.xattrs())?;
            self.writer.append_row(collection.id(), key, &meta, element.rows.row(element.index), size)?
        } else {
            let append = MutateSpec::array_append(&*kind.field, element.json()).create_parents();
            let options = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
            Tip::elsewhere(self.mutate_in(collection, key, &[append], options)?.cas)
        };
        Ok(Appending::Done(ArrayTail(tip)))
    }

    /// Says that the writes have moved on to a new partition. If the memtable is half full it is sealed after
    /// this transaction, so that the partition is not split between two segments, which would take more room.
    pub fn suggest_seal(&mut self) {
        self.writer.suggest_seal();
    }

    /// A value that stays the same only for as long as no item is changed and none expires.
    pub fn moment(&self) -> Moment {
        let table = self.writer.table();
        Moment(table.next_seq(), table.last_cas(), unix_seconds(self.writer.now()))
    }

    /// The quick way to append: adds `element` at `tail`, and returns the new one. Does nothing if `tail` does
    /// not say where, if the item would pass `max_size`, or if the append would be refused.
    #[inline]
    pub fn append_at(
        &mut self,
        ArrayTail(tip): ArrayTail,
        element: Element<'_>,
        max_size: usize,
    ) -> Result<Option<ArrayTail>> {
        let (table, now) = (self.writer.table(), self.writer.now());
        let Some(at) = table.at_tip(tip) else { return Ok(None) };
        let size = at.size + 1 + element.len();
        let is_locked = || {
            let meta = table.meta(tip.entry, u64::MAX);
            meta.is_some_and(|meta| {
                self.locks.holder(at.collection, table.key(tip.entry).1, &meta, now).is_some()
            })
        };
        if size > max_size
            || self.writer.is_overruled(tip)
            || has_expired(at.expiry, now)
            || check_size(size, &at.traits.xattrs).is_err()
            || self.locks.are_in_use() && is_locked()
        {
            return Ok(None);
        }
        self.writer.catalog().collection(at.collection)?;
        self.writer
            .append_at(tip, element.rows.row(element.index), element.len())
            .map(|tip| Some(ArrayTail(tip)))
    }
}

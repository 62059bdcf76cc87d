//! A run of writes that each succeed or fail alone, and share one turn at the writer and one log record.

use std::time::Duration;

use super::slot::Slot;
use super::{
    Counter, CounterOptions, Delta, End, MutateOptions, MutateResult, Mutation, StoreSemantics, WriteOptions,
};
use crate::engine::Writer;
use crate::{Cas, Collection, Commit, Expiry, Item, MutateSpec, Removal, Result};

/// The writes of [`Collection::write_each`]. Each sees the ones before it, and changes nothing if it fails.
pub struct Writes<'a, 'w> {
    pub(crate) collection: &'a Collection,
    pub(crate) writer: &'a mut Writer<'w>,
}

impl Collection {
    /// Runs `f` with no other write under way. It must use the store only through its argument. An error means
    /// that none of its writes was made, unless it is [`SyncFailed`](crate::Error::SyncFailed).
    pub fn write_each<T>(&self, commit: Commit, f: impl FnOnce(&mut Writes<'_, '_>) -> T) -> Result<T> {
        self.store().refresh_past_damage(|id| id == self.id())?;
        self.store().engine().write(commit, |writer| Ok(f(&mut Writes { collection: self, writer })))
    }
}

impl<'a> Writes<'a, '_> {
    /// See [`Collection::insert_with`], [`Collection::upsert_with`] and [`Collection::replace_with`].
    pub fn store(
        &mut self,
        key: &[u8],
        semantics: StoreSemantics,
        value: &[u8],
        options: WriteOptions,
    ) -> Result<Mutation> {
        self.slot(key).store(self.writer, semantics, value, options)
    }

    /// See [`Collection::remove_with`].
    pub fn remove(&mut self, key: &[u8], cas: Option<Cas>) -> Result<Mutation> {
        self.slot(key).remove(self.writer, Removal::Delete, cas)
    }

    /// See [`Collection::touch`].
    pub fn touch(&mut self, key: &[u8], expiry: Expiry) -> Result<Mutation> {
        self.slot(key).touch(self.writer, expiry)
    }

    /// See [`Collection::get_and_touch`].
    pub fn get_and_touch(&mut self, key: &[u8], expiry: Expiry) -> Result<Item> {
        self.slot(key).get_and_touch(self.writer, expiry)
    }

    /// See [`Collection::get_and_lock`].
    pub fn get_and_lock(&mut self, key: &[u8], time: Duration) -> Result<Item> {
        self.slot(key).lock(self.writer, time)
    }

    /// See [`Collection::unlock`].
    pub fn unlock(&mut self, key: &[u8], cas: Cas) -> Result<()> {
        self.slot(key).unlock(self.writer, cas)
    }

    /// See [`Collection::append_with`] and [`Collection::prepend_with`].
    pub fn concatenate(&mut self, key: &[u8], end: End, bytes: &[u8], cas: Option<Cas>) -> Result<Mutation> {
        self.slot(key).concatenate(self.writer, end, bytes, cas)
    }

    /// See [`Collection::increment_with`] and [`Collection::decrement_with`].
    pub fn count(&mut self, key: &[u8], delta: Delta, options: CounterOptions) -> Result<Counter> {
        self.slot(key).count(self.writer, delta, options)
    }

    /// See [`Collection::mutate_in_with`].
    pub fn mutate_in(
        &mut self,
        key: &[u8],
        specs: &[MutateSpec],
        options: MutateOptions,
    ) -> Result<MutateResult> {
        self.slot(key).mutate_in(self.writer, specs, options)
    }

    /// As [`Reads::foresee`](crate::Reads::foresee), for keys that are about to be written.
    pub fn foresee(&self, keys: &[&[u8]]) {
        self.writer.table().foresee(self.collection.id(), keys, false);
    }

    /// Whether the run has changed enough that it should end, to let the store seal and others write.
    pub fn is_long(&self) -> bool {
        self.writer.bytes_written() > 1 << 20
    }

    fn slot<'k>(&self, key: &'k [u8]) -> Slot<'k>
    where
        'a: 'k,
    {
        Slot { id: self.collection.id(), key, locks: self.collection.locks() }
    }
}

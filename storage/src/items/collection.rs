//! The writes of one item. Each is atomic, and changes nothing if it fails.

use std::time::Duration;

use super::slot::Slot;
use super::write::{Delta, End};
use super::{Counter, CounterOptions, MutateOptions, MutateResult, Mutation, StoreSemantics, WriteOptions};
use crate::engine::Writer;
use crate::{Cas, Collection, Expiry, Item, MutateSpec, Removal, Result};

impl Collection {
    /// Stores a new item, or fails with [`Exists`](crate::Error::Exists).
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Mutation> {
        self.insert_with(key, value, WriteOptions::default())
    }

    /// [`Self::insert`] with options.
    pub fn insert_with(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| {
            slot.store(writer, StoreSemantics::Insert, value.as_ref(), options)
        })
    }

    /// Stores an item, new or not. One that exists keeps its xattrs and loses its expiry.
    pub fn upsert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Mutation> {
        self.upsert_with(key, value, WriteOptions::default())
    }

    /// [`Self::upsert`] with options.
    pub fn upsert_with(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| {
            slot.store(writer, StoreSemantics::Upsert, value.as_ref(), options)
        })
    }

    /// Like [`Self::upsert`], but the item must exist.
    pub fn replace(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Mutation> {
        self.replace_with(key, value, WriteOptions::default())
    }

    /// [`Self::replace`] with options.
    pub fn replace_with(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| {
            slot.store(writer, StoreSemantics::Replace, value.as_ref(), options)
        })
    }

    /// Removes an item, and leaves a tombstone with its system xattrs.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<Mutation> {
        self.remove_with(key, None)
    }

    /// [`Self::remove`], only of the version or under the lock that `cas` names.
    pub fn remove_with(&self, key: impl AsRef<[u8]>, cas: Option<Cas>) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| slot.remove(writer, Removal::Delete, cas))
    }

    /// Removes an item to make room. Its tombstone says so, so that copies elsewhere can stay.
    pub fn evict(&self, key: impl AsRef<[u8]>) -> Result<Mutation> {
        self.evict_with(key, None)
    }

    /// [`Self::evict`], only of the version or under the lock that `cas` names.
    pub fn evict_with(&self, key: impl AsRef<[u8]>, cas: Option<Cas>) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| slot.remove(writer, Removal::Eviction, cas))
    }

    /// Gives an item a new expiry.
    pub fn touch(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| slot.touch(writer, expiry.into()))
    }

    /// Gives an item a new expiry, and returns it.
    pub fn get_and_touch(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Result<Item> {
        self.change(key.as_ref(), |slot, writer| slot.get_and_touch(writer, expiry.into()))
    }

    /// Returns an item and locks it, until `time` passes or a write or unlock brings the returned CAS.
    ///
    /// A `time` of zero or over 30 seconds means 15 seconds. Locks end when the store closes.
    pub fn get_and_lock(&self, key: impl AsRef<[u8]>, time: Duration) -> Result<Item> {
        self.change(key.as_ref(), |slot, writer| slot.lock(writer, time))
    }

    /// Ends the lock that [`Self::get_and_lock`] gave `cas` for.
    pub fn unlock(&self, key: impl AsRef<[u8]>, cas: Cas) -> Result<()> {
        self.change(key.as_ref(), |slot, writer| slot.unlock(writer, cas))
    }

    /// Adds bytes to the end of an item's value, and keeps its expiry, flags and xattrs.
    pub fn append(&self, key: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) -> Result<Mutation> {
        self.append_with(key, bytes, None)
    }

    /// [`Self::append`], only to the version or under the lock that `cas` names.
    pub fn append_with(
        &self,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| slot.concatenate(writer, End::Back, bytes.as_ref(), cas))
    }

    /// Adds bytes to the start of an item's value, and keeps its expiry, flags and xattrs.
    pub fn prepend(&self, key: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) -> Result<Mutation> {
        self.prepend_with(key, bytes, None)
    }

    /// [`Self::prepend`], only to the version or under the lock that `cas` names.
    pub fn prepend_with(
        &self,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> Result<Mutation> {
        self.change(key.as_ref(), |slot, writer| slot.concatenate(writer, End::Front, bytes.as_ref(), cas))
    }

    /// Adds to a counter that exists: an item whose value is a decimal `u64`. It wraps around.
    pub fn increment(&self, key: impl AsRef<[u8]>, delta: u64) -> Result<Counter> {
        self.increment_with(key, delta, CounterOptions::default())
    }

    /// [`Self::increment`] with options, which can create the counter.
    pub fn increment_with(
        &self,
        key: impl AsRef<[u8]>,
        delta: u64,
        options: CounterOptions,
    ) -> Result<Counter> {
        self.change(key.as_ref(), |slot, writer| slot.count(writer, Delta::Up(delta), options))
    }

    /// Subtracts from a counter that exists, stopping at 0.
    pub fn decrement(&self, key: impl AsRef<[u8]>, delta: u64) -> Result<Counter> {
        self.decrement_with(key, delta, CounterOptions::default())
    }

    /// [`Self::decrement`] with options, which can create the counter.
    pub fn decrement_with(
        &self,
        key: impl AsRef<[u8]>,
        delta: u64,
        options: CounterOptions,
    ) -> Result<Counter> {
        self.change(key.as_ref(), |slot, writer| slot.count(writer, Delta::Down(delta), options))
    }

    /// Changes up to 16 paths of an item, in order, all or none. Like an upsert, this clears the item's
    /// expiry unless [`MutateOptions`] say otherwise.
    pub fn mutate_in(&self, key: impl AsRef<[u8]>, specs: &[MutateSpec]) -> Result<MutateResult> {
        self.mutate_in_with(key, specs, MutateOptions::default())
    }

    /// [`Self::mutate_in`] with options.
    pub fn mutate_in_with(
        &self,
        key: impl AsRef<[u8]>,
        specs: &[MutateSpec],
        options: MutateOptions,
    ) -> Result<MutateResult> {
        self.change(key.as_ref(), |slot, writer| slot.mutate_in(writer, specs, options))
    }

    fn change<T>(&self, key: &[u8], operation: impl FnOnce(Slot, &mut Writer) -> Result<T>) -> Result<T> {
        self.write(|writer| operation(Slot { id: self.id(), key, locks: self.locks() }, writer))
    }
}

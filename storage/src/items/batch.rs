//! Writes to any of a store's collections that take effect together or not at all.

use super::slot::Slot;
use super::write::{Delta, End};
use super::{CounterOptions, MutateOptions, Mutation, StoreSemantics, WriteOptions};
use crate::engine::Writer;
use crate::{Cas, Collection, Error, Expiry, MutateSpec, Removal, Result, Store};

/// Writes for [`Store::apply`] to make as one. Each sees the ones before it.
///
/// ```
/// use settee_storage::{Batch, Store};
///
/// let store = Store::temp()?;
/// let queued = store.ensure_collection("default._default.queued")?;
/// let sent = store.ensure_collection("default._default.sent")?;
/// queued.upsert("job", "{}")?;
/// store.apply(Batch::new().remove(&queued, "job").insert(&sent, "job", "{}"))?;
/// assert!(sent.exists("job")? && !queued.exists("job")?);
/// # Ok::<(), settee_storage::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Batch {
    operations: Vec<Operation>,
}

#[derive(Clone)]
struct Operation {
    collection: Collection,
    key: Vec<u8>,
    action: Action,
}

#[derive(Clone)]
enum Action {
    Store(StoreSemantics, Vec<u8>, WriteOptions),
    Remove(Removal, Option<Cas>),
    Touch(Expiry),
    Concatenate(End, Vec<u8>, Option<Cas>),
    Count(Delta, CounterOptions),
    MutateIn(Vec<MutateSpec>, MutateOptions),
}

impl Store {
    /// Makes all of a batch's writes, and returns the version that each made. If one is refused, none
    /// is made, and [`Error::InBatch`] says which.
    pub fn apply(&self, batch: &Batch) -> Result<Vec<Mutation>> {
        let ids = batch.operations.iter().map(|operation| operation.collection.id_in(self));
        let mut ids = ids.collect::<Result<Vec<_>>>()?;
        ids.sort_unstable();
        ids.dedup();
        self.write_to(&ids, |writer| {
            let run = |(index, operation): (usize, &Operation)| {
                operation.run(writer).map_err(|cause| Error::InBatch { index, cause: Box::new(cause) })
            };
            batch.operations.iter().enumerate().map(run).collect()
        })
    }
}

impl Operation {
    fn run(&self, writer: &mut Writer) -> Result<Mutation> {
        let slot = Slot { id: self.collection.id(), key: &self.key, locks: self.collection.locks() };
        match &self.action {
            Action::Store(semantics, value, options) => slot.store(writer, *semantics, value, *options),
            Action::Remove(removal, cas) => slot.remove(writer, *removal, *cas),
            Action::Touch(expiry) => slot.touch(writer, *expiry),
            Action::Concatenate(end, bytes, cas) => slot.concatenate(writer, *end, bytes, *cas),
            Action::Count(delta, options) => {
                slot.count(writer, *delta, *options).map(|made| Mutation { cas: made.cas, seq: made.seq })
            }
            Action::MutateIn(specs, options) => {
                slot.mutate_in(writer, specs, *options).map(|made| Mutation { cas: made.cas, seq: made.seq })
            }
        }
    }
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.operations.len()
    }

    /// Whether it holds no writes.
    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Adds a call of [`Collection::insert`].
    pub fn insert(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.insert_with(collection, key, value, WriteOptions::default())
    }

    /// Adds a call of [`Collection::insert_with`].
    pub fn insert_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> &mut Self {
        self.push(
            collection,
            key.as_ref(),
            Action::Store(StoreSemantics::Insert, value.as_ref().to_vec(), options),
        )
    }

    /// Adds a call of [`Collection::upsert`].
    pub fn upsert(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.upsert_with(collection, key, value, WriteOptions::default())
    }

    /// Adds a call of [`Collection::upsert_with`].
    pub fn upsert_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> &mut Self {
        self.push(
            collection,
            key.as_ref(),
            Action::Store(StoreSemantics::Upsert, value.as_ref().to_vec(), options),
        )
    }

    /// Adds a call of [`Collection::replace`].
    pub fn replace(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.replace_with(collection, key, value, WriteOptions::default())
    }

    /// Adds a call of [`Collection::replace_with`].
    pub fn replace_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: WriteOptions,
    ) -> &mut Self {
        self.push(
            collection,
            key.as_ref(),
            Action::Store(StoreSemantics::Replace, value.as_ref().to_vec(), options),
        )
    }

    /// Adds a call of [`Collection::remove`].
    pub fn remove(&mut self, collection: &Collection, key: impl AsRef<[u8]>) -> &mut Self {
        self.remove_with(collection, key, None)
    }

    /// Adds a call of [`Collection::remove_with`].
    pub fn remove_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Remove(Removal::Delete, cas))
    }

    /// Adds a call of [`Collection::evict`].
    pub fn evict(&mut self, collection: &Collection, key: impl AsRef<[u8]>) -> &mut Self {
        self.evict_with(collection, key, None)
    }

    /// Adds a call of [`Collection::evict_with`].
    pub fn evict_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Remove(Removal::Eviction, cas))
    }

    /// Adds a call of [`Collection::touch`].
    pub fn touch(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Touch(expiry.into()))
    }

    /// Adds a call of [`Collection::append`].
    pub fn append(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.append_with(collection, key, bytes, None)
    }

    /// Adds a call of [`Collection::append_with`].
    pub fn append_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Concatenate(End::Back, bytes.as_ref().to_vec(), cas))
    }

    /// Adds a call of [`Collection::prepend`].
    pub fn prepend(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.prepend_with(collection, key, bytes, None)
    }

    /// Adds a call of [`Collection::prepend_with`].
    pub fn prepend_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
        cas: Option<Cas>,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Concatenate(End::Front, bytes.as_ref().to_vec(), cas))
    }

    /// Adds a call of [`Collection::increment`].
    pub fn increment(&mut self, collection: &Collection, key: impl AsRef<[u8]>, delta: u64) -> &mut Self {
        self.increment_with(collection, key, delta, CounterOptions::default())
    }

    /// Adds a call of [`Collection::increment_with`].
    pub fn increment_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        delta: u64,
        options: CounterOptions,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Count(Delta::Up(delta), options))
    }

    /// Adds a call of [`Collection::decrement`].
    pub fn decrement(&mut self, collection: &Collection, key: impl AsRef<[u8]>, delta: u64) -> &mut Self {
        self.decrement_with(collection, key, delta, CounterOptions::default())
    }

    /// Adds a call of [`Collection::decrement_with`].
    pub fn decrement_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        delta: u64,
        options: CounterOptions,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::Count(Delta::Down(delta), options))
    }

    /// Adds a call of [`Collection::mutate_in`].
    pub fn mutate_in(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        specs: &[MutateSpec],
    ) -> &mut Self {
        self.mutate_in_with(collection, key, specs, MutateOptions::default())
    }

    /// Adds a call of [`Collection::mutate_in_with`].
    pub fn mutate_in_with(
        &mut self,
        collection: &Collection,
        key: impl AsRef<[u8]>,
        specs: &[MutateSpec],
        options: MutateOptions,
    ) -> &mut Self {
        self.push(collection, key.as_ref(), Action::MutateIn(specs.to_vec(), options))
    }

    fn push(&mut self, collection: &Collection, key: &[u8], action: Action) -> &mut Self {
        self.operations.push(Operation { collection: collection.clone(), key: key.to_vec(), action });
        self
    }
}

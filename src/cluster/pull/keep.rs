//! Stores the pages of one collection, and keeps how far they go.

use serde::{Deserialize, Serialize};
use settee_storage::{
    Collection, CollectionSettings, Commit, Error, Expiry, Keyspace, MutateOptions, MutateSpec, Owner,
    Partitioning, Store, StoreSemantics, Transaction, WriteOptions, Writes,
};

use super::fetch::{Fetched, Version};
use super::{Pulled, SHOWN_FAILURES};
use crate::cluster::Result;
use crate::series::Refusal;
use crate::series::forwarding::contents::READINGS;

/// The kind and the name of the definition that holds a collection's [`Marks`].
const PULL: &str = "pull";

#[derive(Default, Serialize, Deserialize)]
struct Marks {
    /// The cluster that an unfinished run is copying.
    unfinished: Option<String>,
    /// The last key that it has dealt with, or `None` once that is all of this collection's.
    after: Option<String>,
    /// The first and last sequence numbers of each stretch of pulled versions. Any other version is the user's own.
    pulled: Vec<(u64, u64)>,
    /// How many of those stretches are from before that run.
    earlier: usize,
}

pub(super) struct Keeper {
    collection: Collection,
    marks: Marks,
    overwrite: bool,
    pub pulled: Pulled,
}

impl Keeper {
    pub fn open(store: &Store, name: &Keyspace, cluster: String, overwrite: bool) -> Result<Self> {
        let partitioning = if name.collection == READINGS { Partitioning::Day } else { Partitioning::None };
        let settings = CollectionSettings { partitioning, ..CollectionSettings::default() };
        let collection = store.ensure_collection_with(&name.to_string(), settings)?;
        let catalog = store.catalog();
        let saved = catalog.definition(PULL, &Owner::Collection(collection.id()), PULL);
        let mut marks: Marks = saved.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let resumed = marks.unfinished.as_ref() == Some(&cluster);
        if !resumed {
            (marks.unfinished, marks.after, marks.earlier) =
                (Some(cluster), Some(String::new()), marks.pulled.len());
        }
        let pulled = Pulled { collection: name.to_string(), resumed, ..Pulled::default() };
        Ok(Self { collection, marks, overwrite, pulled })
    }

    /// The key to go on after, unless there are no more.
    pub fn place(&self) -> Option<&str> {
        self.marks.after.as_deref()
    }

    /// Stores the items, and then the place.
    pub fn keep(&mut self, mut page: Vec<(String, Fetched)>, is_last: bool) -> Result<()> {
        let store = self.collection.store().clone();
        store.transact(Commit::Durable, |transaction| {
            page.iter().try_for_each(|(key, fetched)| match fetched {
                Fetched::Found(version) => self.keep_one(transaction, key, version),
                Fetched::Gone => Ok(()),
                Fetched::Unsteady => {
                    self.fail(key, "it changed each time that it was read".into());
                    Ok(())
                }
            })
        })?;
        store.sync()?;
        self.marks.after = page.pop().map(|(key, _)| key).or(self.marks.after.take()).filter(|_| !is_last);
        self.save()
    }

    fn keep_one(
        &mut self,
        transaction: &mut Transaction<'_, '_>,
        key: &str,
        version: &Version,
    ) -> Result<(), Error> {
        let value = version.body.content_as_raw().0;
        let old = transaction.meta(&self.collection, key.as_bytes())?;
        if let Some(old) = &old
            && !self.overwrite
            && !self.marks.has_pulled(old.seq)
            // A crash may have come between a page and its marks.
            && !transaction.get(&self.collection, key.as_bytes())?.is_some_and(|old| version.is(&old))
        {
            self.pulled.kept += 1;
            return Ok(());
        }
        let has_xattrs = old.is_some_and(|old| !old.xattrs().is_empty());
        match transaction
            .write_each(&self.collection, |writes| write(writes, key.as_bytes(), version, has_xattrs))?
        {
            Ok(seq) => self.marks.add(seq),
            Err(
                cause @ (Error::Locked
                | Error::KeyLength { .. }
                | Error::ValueTooLarge { .. }
                | Error::Path { .. }),
            ) => {
                self.fail(key, cause.to_string());
                return Ok(());
            }
            Err(cause) => return Err(cause),
        }
        self.pulled.items += 1;
        self.pulled.bytes += value.len() as u64;
        Ok(())
    }

    fn fail(&mut self, key: &str, reason: String) {
        self.pulled.failed += 1;
        if self.pulled.failures.len() < SHOWN_FAILURES {
            self.pulled.failures.push(Refusal { key: key.into(), reason });
        }
    }

    /// Ends the run, so that the next starts afresh.
    pub fn close(mut self) -> Result<Pulled> {
        if self.pulled.failed == 0 {
            self.marks.pulled.drain(..self.marks.earlier);
        }
        (self.marks.unfinished, self.marks.earlier) = (None, 0);
        self.save().map(|()| self.pulled)
    }

    fn save(&self) -> Result<()> {
        let (owner, text) =
            (Owner::Collection(self.collection.id()), serde_json::to_string(&self.marks).ok());
        self.collection.store().define(PULL, owner, PULL, |_| Ok(text))
    }
}

impl Marks {
    fn has_pulled(&self, seq: u64) -> bool {
        self.pulled
            .get(self.pulled.partition_point(|&(_, last)| last < seq))
            .is_some_and(|&(first, _)| first <= seq)
    }

    fn add(&mut self, (first, last): (u64, u64)) {
        match self.pulled[self.earlier..].last_mut().filter(|(_, end)| *end + 1 == first) {
            Some((_, end)) => *end = last,
            None => self.pulled.push((first, last)),
        }
    }
}

impl Version {
    /// Whether to replace `item` by this would lose nothing.
    fn is(&self, item: &settee_storage::Item) -> bool {
        let has = |value: &[u8]| self.xattrs.iter().any(|(_, own)| own == value);
        self.body.content_as_raw() == (&item.value[..], item.meta.flags())
            && self.expiry == item.meta.expiry
            && item.meta.xattrs().iter().all(|(_, value)| has(value))
    }
}

/// Returns the first and the last sequence number that it took.
fn write(
    writes: &mut Writes<'_, '_>,
    key: &[u8],
    version: &Version,
    has_xattrs: bool,
) -> Result<(u64, u64), Error> {
    // An upsert would keep them.
    let removed = has_xattrs.then(|| writes.remove(key, None)).transpose()?;
    let (value, flags) = version.body.content_as_raw();
    let options =
        WriteOptions { flags, expiry: Expiry::At(version.expiry.into()), ..WriteOptions::default() };
    let stored = writes.store(key, StoreSemantics::Upsert, value, options)?;
    let mut last = stored.seq;
    for (name, value) in &version.xattrs {
        let options = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
        last = writes.mutate_in(key, &[MutateSpec::upsert(name, value).xattr()], options)?.seq;
    }
    Ok((removed.unwrap_or(stored).seq, last))
}

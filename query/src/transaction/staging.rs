//! A transaction's writes, and what it sees.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use settee_storage::{
    Cas, Collection, CollectionId, Error as StoreError, Expiry, Meta, MutateOptions, StoreSemantics,
};

use super::attempts::{self, Address, Link};
use super::memory::{Account, Charge};
use crate::context::Context;
use crate::document::{About, Version};
use crate::write::Write;
use crate::{Error, Result, code};

/// What a transaction has done to one document.
pub(super) struct Staged {
    pub collection: Collection,
    /// The version that it replaces, if the document was there.
    pub base: Option<Cas>,
    pub write: Write,
    /// How the transaction sees it; none if it is deleted.
    pub version: Option<Version>,
    _memory: Charge,
}

pub(super) type Writes = BTreeMap<CollectionId, BTreeMap<Vec<u8>, Arc<Staged>>>;

/// The documents of a collection that a transaction sees otherwise than the store has them.
pub(crate) type Overlay = BTreeMap<Vec<u8>, Option<Version>>;

/// A transaction's writes. A statement reads those from before it, and adds its own only if it succeeds.
pub(crate) struct Staging {
    pub(super) earlier: Writes,
    pub(super) memory: Account,
    statement: Scratch,
}

/// What lasts for one statement.
#[derive(Default)]
struct Scratch {
    writes: Mutex<Writes>,
    overlays: Mutex<BTreeMap<CollectionId, Option<Arc<Overlay>>>>,
    being_unstaged: OnceLock<Result<Vec<Address>>>,
}

impl Staging {
    pub(super) fn new(memory: Account) -> Self {
        Self { earlier: Writes::new(), memory, statement: Scratch::default() }
    }

    fn earlier(&self, collection: &Collection, key: &[u8]) -> Option<&Arc<Staged>> {
        self.earlier.get(&collection.id())?.get(key)
    }

    /// A document with the transaction's own writes, and with those that an SDK has committed but not yet unstaged.
    pub fn version(&self, context: &Context, collection: &Collection, key: &[u8]) -> Result<Option<Version>> {
        if let Some(staged) = self.earlier(collection, key) {
            return Ok(staged.version.clone());
        }
        let Some((meta, live)) = stored(context, collection, key)? else { return Ok(None) };
        if let Some(link) = Link::of(&meta)
            && let Some(attempt) = link.attempt(context.store(), context.catalog())
            && attempt.entry_then(&context.snapshot)?.has_committed()
        {
            return link.version(key, &meta);
        }
        Ok(live)
    }

    /// What a scan must take in place of the stored documents, if anything.
    pub fn overlay(&self, context: &Context, collection: &Collection) -> Result<Option<Arc<Overlay>>> {
        let mut overlays = self.statement.overlays.lock();
        if let Some(overlay) = overlays.get(&collection.id()) {
            return Ok(overlay.clone());
        }
        let find = || attempts::being_unstaged(context.store(), &context.snapshot);
        let others = self.statement.being_unstaged.get_or_init(find).as_ref().map_err(Error::clone)?;
        let name = &context.catalog().collection(collection.id())?.name;
        let others = others.iter().filter(|address| address.keyspace() == *name);
        let own = self.earlier.get(&collection.id()).into_iter().flat_map(BTreeMap::keys);
        let keys = own.map(Vec::as_slice).chain(others.map(|address| address.key.as_bytes()));
        let overlay: Result<Overlay> =
            keys.map(|key| Ok((key.to_vec(), self.version(context, collection, key)?))).collect();
        let overlay = Some(Arc::new(overlay?)).filter(|overlay| !overlay.is_empty());
        overlays.insert(collection.id(), overlay.clone());
        Ok(overlay)
    }

    /// Returns the document as the write leaves it.
    pub fn stage(
        &self,
        context: &Context,
        collection: &Collection,
        write: &Write,
    ) -> Result<Option<Version>> {
        if !write.xattrs.is_empty() {
            return Err(Error::new(code::XATTRS_IN_TRANSACTION, "XATTRs are not permitted in a transaction"));
        }
        let key = write.key.as_bytes();
        let latest =
            self.statement.writes.lock().get(&collection.id()).and_then(|writes| writes.get(key).cloned());
        let (base, current) = match latest.as_ref().or_else(|| self.earlier(collection, key)) {
            Some(staged) => (staged.base, staged.version.clone()),
            None => self
                .version(context, collection, key)
                .map(|version| (version.as_ref().map(|it| it.about.cas), version))?,
        };
        match (&current, write.options.semantics) {
            (Some(_), StoreSemantics::Insert) => {
                return Err(Error::new(code::KEY_EXISTS, format!("Duplicate Key: {}", write.key)));
            }
            (None, StoreSemantics::Replace) => return Err(not_found(&write.key)),
            _ => {}
        }
        let about = current.as_ref().map(|it| it.about);
        let expiry = match about.filter(|_| write.options.preserve_expiry) {
            Some(about) => about.expiry,
            None => collection.expiry_of(write.options.expiry).map_err(|cause| write.failure(cause))?,
        };
        let version = write.body.clone().map(|body| Version {
            key: key.to_vec().into(),
            about: About {
                // It stays the same all through the transaction. An SDK cannot take 0.
                cas: about.map_or_else(|| Cas(context.store().now()), |about| about.cas),
                expiry,
                flags: write.options.flags.or(about.map(|about| about.flags)).unwrap_or(0),
                is_json: settee_storage::is_json(&body),
            },
            xattrs: current.map(|it| it.xattrs).unwrap_or_default(),
            body,
        });
        self.keep(context, collection, &write.key, base, version.clone()).map(|()| version)
    }

    /// Notes that the document is to go from its version `base` to `version`.
    pub(super) fn keep(
        &self,
        context: &Context,
        collection: &Collection,
        key: &str,
        base: Option<Cas>,
        version: Option<Version>,
    ) -> Result<()> {
        let about = version.as_ref().map(|it| it.about);
        let options = MutateOptions {
            semantics: if base.is_some() { StoreSemantics::Replace } else { StoreSemantics::Insert },
            cas: base,
            expiry: Expiry::At(about.map_or(0, |about| about.expiry).into()),
            flags: about.map(|about| about.flags),
            ..MutateOptions::default()
        };
        let body = version.as_ref().map(|it| it.body.clone());
        let write = Write { key: key.into(), body, xattrs: Vec::new(), options };
        let bytes = size_of::<Staged>() + write.size() + 2 * key.len();
        let charge = || self.memory.charge(bytes, context.request.memory_limit);
        let _memory = charge().or_else(|_| {
            context.engine.transactions.forget_expired();
            charge()
        })?;
        let staged = Arc::new(Staged { collection: collection.clone(), base, write, version, _memory });
        self.statement.writes.lock().entry(collection.id()).or_default().insert(key.into(), staged);
        Ok(())
    }

    /// Keeps or drops the writes of the statement that has just run.
    pub fn end_statement(&mut self, has_succeeded: bool) {
        let writes = std::mem::take(&mut self.statement).writes.into_inner();
        for (collection, writes) in writes.into_iter().filter(|_| has_succeeded) {
            self.earlier.entry(collection).or_default().extend(writes);
        }
    }
}

/// The metadata of a document or of its tombstone, and the document if it is live.
pub(super) fn stored(
    context: &Context,
    collection: &Collection,
    key: &[u8],
) -> Result<Option<(Meta, Option<Version>)>> {
    match context.snapshot.get(collection, key) {
        Err(StoreError::KeyLength { .. }) => Ok(None),
        Err(StoreError::NotFound) => {
            Ok(context.snapshot.tombstone(collection, key)?.map(|meta| (meta, None)))
        }
        item => Ok(item.map(|item| Some((item.meta.clone(), Some(item.into()))))?),
    }
}

pub(super) fn not_found(key: &str) -> Error {
    Error::new(code::KEY_NOT_FOUND, format!("Key not found: {key}"))
}

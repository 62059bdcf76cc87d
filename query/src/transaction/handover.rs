//! What an SDK has staged over KV before its first query, which the query's transaction takes over.

use settee_storage::{Collection, Meta, Transaction};

use super::Ending;
use super::attempts::{self, Address, Attempt, Link};
use super::staging::{Staging, stored};
use crate::context::{Context, path_of};
use crate::{Error, Privilege, Result, Value, code};

pub(super) struct Handover {
    pub attempt: Attempt,
    documents: Vec<(Collection, String)>,
}

impl Handover {
    /// Stages the mutations that the `txdata` of a BEGIN WORK lists. None if the SDK has written nothing yet.
    pub fn take(context: &Context, id: &str, staging: &Staging) -> Result<Option<Self>> {
        let (data, store, catalog) = (&context.request.transaction_data, context.store(), context.catalog());
        let mutations = data.field("mutations").as_array().cloned().unwrap_or_default();
        if mutations.is_empty() && !data.field("atr").field("id").is_valued() {
            return Ok(None);
        }
        context.check_writable()?;
        let address = |value: &Value| {
            let bad = || {
                Error::new(code::BEGIN, format!("txdata must have bkt, scp, coll and id, and not {value}"))
            };
            let address = Address::of(value).ok_or_else(bad)?;
            context.authorize(Privilege::WriteItems, &path_of(&address.keyspace())).map(|()| address)
        };
        let lost = |what: &str| {
            Ending::TryAgain.error(code::BEGIN, format!("{what} is not as the transaction left it"))
        };
        let record = address(data.field("atr"))?;
        let attempt = Attempt::at(&record, id, store, catalog).ok_or_else(|| lost(&record.key))?;
        if !attempt.entry_then(&context.snapshot)?.is_pending() {
            return Err(lost(&record.key));
        }
        let mut documents = Vec::new();
        for mutation in &mutations {
            let address = address(mutation)?;
            let (key, lost) = (address.key.as_bytes(), || lost(&address.key));
            let collection = address.collection(store, catalog).ok_or_else(lost)?;
            let (meta, live) = stored(context, &collection, key)?.ok_or_else(lost)?;
            let is_unchanged = mutation.field("cas").as_str() == Some(&meta.cas.0.to_string());
            let link = Link::of(&meta).filter(|link| link.is_of(id) && is_unchanged).ok_or_else(lost)?;
            staging.keep(
                context,
                &collection,
                &address.key,
                live.map(|_| meta.cas),
                link.version(key, &meta)?,
            )?;
            documents.push((collection, address.key));
        }
        Ok(Some(Self { attempt, documents }))
    }

    /// Drops what is still staged in the documents, and the attempt's entry.
    pub fn release(&self, writer: &mut Transaction) -> Result<()> {
        let entry = self.attempt.entry_now(writer)?;
        if entry.has_committed() {
            return Ok(());
        }
        for (collection, key) in &self.documents {
            let meta = newest(writer, collection, key.as_bytes())?;
            if meta.as_ref().and_then(Link::of).is_some_and(|link| link.is_of(&self.attempt.id)) {
                attempts::discard(writer, collection, key.as_bytes())?;
            }
        }
        if entry.is_pending() { self.attempt.forget(writer) } else { Ok(()) }
    }
}

/// The metadata of a document or of its tombstone.
pub(super) fn newest(writer: &Transaction, collection: &Collection, key: &[u8]) -> Result<Option<Meta>> {
    Ok(writer
        .meta(collection, key)?
        .map_or_else(|| writer.tombstone(collection, key), |meta| Ok(Some(meta)))?)
}

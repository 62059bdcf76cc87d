//! The transactions that SDKs run over KV, as they show in the store.
//!
//! An SDK *stages* a write in the document's `txn` xattr, which links to its attempt's entry in the `attempts` xattr of
//! a *record*, a document named `_txn:atr-…`. The attempt takes effect when its entry says COMMITTED. The SDK then
//! *unstages* each document, and removes the entry.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use settee_storage::{
    Catalog, Collection, DEFAULT_NAME, Error as StoreError, Expiry, KeyRange, Keyspace, Meta, MutateOptions,
    MutateSpec, Snapshot, Store, Transaction,
};

use super::Ending;
use crate::document::{About, Version};
use crate::{Result, Text, Value, code};

pub(super) const LINK: &str = "txn";
const ENTRIES: &str = "attempts";
const RECORD_PREFIX: &str = "_txn:atr-";
const MAX_ID_BYTES: usize = 128;

/// Where a document is.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Address {
    #[serde(rename = "bkt")]
    bucket: String,
    #[serde(rename = "scp")]
    scope: Option<String>,
    #[serde(rename = "coll", alias = "col")]
    collection: Option<String>,
    #[serde(rename = "id")]
    pub key: String,
}

impl Address {
    pub fn of(value: &Value) -> Option<Self> {
        serde_json::from_slice(&value.to_json()).ok()
    }

    pub fn keyspace(&self) -> Keyspace {
        let name = |name: &Option<String>| name.as_deref().unwrap_or(DEFAULT_NAME).to_owned();
        Keyspace { bucket: self.bucket.clone(), scope: name(&self.scope), collection: name(&self.collection) }
    }

    pub fn collection(&self, store: &Store, catalog: &Catalog) -> Option<Collection> {
        catalog.find(&self.keyspace()).ok().map(|info| store.collection_of(info))
    }
}

/// A write that is staged in a document.
#[derive(Deserialize)]
pub(super) struct Link<'a> {
    id: Ids,
    atr: Address,
    #[serde(borrow)]
    op: Operation<'a>,
    #[serde(default)]
    aux: Extras,
}

#[derive(Deserialize)]
struct Ids {
    atmpt: String,
}

#[derive(Deserialize)]
struct Operation<'a> {
    r#type: String,
    #[serde(borrow)]
    stgd: Option<&'a RawValue>,
    bin: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Extras {
    /// The flags.
    uf: Option<u32>,
    docexpiry: Option<u32>,
}

impl<'a> Link<'a> {
    pub fn of(meta: &'a Meta) -> Option<Self> {
        serde_json::from_slice(meta.xattrs().get(LINK)?).ok().filter(|link: &Self| is_id(&link.id.atmpt))
    }

    pub fn is_of(&self, attempt: &str) -> bool {
        self.id.atmpt == attempt
    }

    /// None if its record's collection has gone.
    pub fn attempt(&self, store: &Store, catalog: &Catalog) -> Option<Attempt> {
        Attempt::at(&self.atr, &self.id.atmpt, store, catalog)
    }

    /// The document as it will be; none if it is being removed.
    pub fn version(&self, key: &[u8], meta: &Meta) -> Result<Option<Version>> {
        if self.op.r#type == "remove" {
            return Ok(None);
        }
        if self.op.bin.is_some() {
            let message =
                format!("{} has a binary write of another transaction", String::from_utf8_lossy(key));
            return Err(Ending::TryAgain.error(code::TRANSACTION_READ, message));
        }
        Ok(Some(Version {
            key: Bytes::copy_from_slice(key),
            body: Bytes::copy_from_slice(self.op.stgd.map_or("null", RawValue::get).as_bytes()),
            about: About { cas: meta.cas, expiry: self.expiry(meta), flags: self.flags(meta), is_json: true },
            xattrs: meta.xattrs().clone(),
        }))
    }

    fn expiry(&self, meta: &Meta) -> u32 {
        self.aux.docexpiry.unwrap_or(meta.expiry)
    }

    fn flags(&self, meta: &Meta) -> u32 {
        self.aux.uf.unwrap_or(meta.flags())
    }

    /// Makes the write, as its SDK would have.
    pub fn unstage(
        &self,
        writer: &mut Transaction,
        collection: &Collection,
        key: &[u8],
        meta: &Meta,
    ) -> Result<()> {
        let is_deleted = meta.removal().is_some();
        let from = |field: &str| MutateSpec::replace_body_with_xattr(format!("{LINK}.op.{field}")).xattr();
        let unlink = MutateSpec::remove(LINK).xattr();
        let specs = match &*self.op.r#type {
            "remove" if is_deleted => return discard(writer, collection, key),
            "remove" => [unlink, MutateSpec::delete_document()],
            _ if self.op.bin.is_some() => [from("bin").binary(), unlink],
            _ => [from("stgd"), unlink],
        };
        let options = MutateOptions {
            expiry: Expiry::At(self.expiry(meta).into()),
            flags: Some(self.flags(meta)),
            access_deleted: is_deleted,
            revive: is_deleted,
            ..MutateOptions::default()
        };
        Ok(writer.mutate_in(collection, key, &specs, options).map(drop)?)
    }
}

/// Drops the write that is staged in a document.
pub(super) fn discard(writer: &mut Transaction, collection: &Collection, key: &[u8]) -> Result<()> {
    let options = MutateOptions { access_deleted: true, preserve_expiry: true, ..MutateOptions::default() };
    Ok(writer.mutate_in(collection, key, &[MutateSpec::remove(LINK).xattr()], options).map(drop)?)
}

/// Whether this can name an attempt, and so be a step of a path.
pub(super) fn is_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// One attempt of an SDK's transaction.
pub(super) struct Attempt {
    pub id: Text,
    collection: Collection,
    record: Vec<u8>,
}

/// What its record says of an attempt.
pub(super) struct Entry(Value);

impl Attempt {
    pub fn at(record: &Address, id: &str, store: &Store, catalog: &Catalog) -> Option<Self> {
        let collection = record.collection(store, catalog)?;
        Some(Self { id: id.into(), collection, record: record.key.clone().into() })
    }

    fn entry(&self, record: Option<&Meta>) -> Entry {
        Entry(record.map(entries).unwrap_or_default().field(&self.id).clone())
    }

    pub fn entry_then(&self, snapshot: &Snapshot) -> Result<Entry> {
        match snapshot.get(&self.collection, &self.record) {
            Err(StoreError::NotFound | StoreError::KeyLength { .. }) => Ok(self.entry(None)),
            record => Ok(self.entry(Some(&record?.meta))),
        }
    }

    pub fn entry_now(&self, writer: &Transaction) -> Result<Entry> {
        Ok(self.entry(writer.meta(&self.collection, &self.record)?.as_ref()))
    }

    /// Keeps it from ever committing. An SDK commits only if it can add `p` to its entry.
    pub fn abort(&self, writer: &mut Transaction) -> Result<()> {
        let set = |field, value| MutateSpec::upsert(format!("{ENTRIES}.{}.{field}", self.id), value).xattr();
        self.edit(writer, &[set("st", r#""ABORTED""#), set("p", "0")])
    }

    /// Removes its entry.
    pub fn forget(&self, writer: &mut Transaction) -> Result<()> {
        self.edit(writer, &[MutateSpec::remove(format!("{ENTRIES}.{}", self.id)).xattr()])
    }

    fn edit(&self, writer: &mut Transaction, specs: &[MutateSpec]) -> Result<()> {
        let options = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
        Ok(writer.mutate_in(&self.collection, &self.record, specs, options).map(drop)?)
    }
}

impl Entry {
    fn state(&self) -> Option<&str> {
        self.0.field("st").as_str()
    }

    pub fn is_pending(&self) -> bool {
        self.state() == Some("PENDING")
    }

    pub fn has_committed(&self) -> bool {
        matches!(self.state(), Some("COMMITTED" | "COMPLETED"))
    }

    /// Whether its SDK may still be at work on it at `now`, in nanoseconds since 1970.
    pub fn is_alive(&self, now: u64) -> bool {
        // The start is a CAS, as `${Mutation.CAS}` spells it.
        let start = self.0.field("tst").as_str().and_then(|text| text.strip_prefix("0x"));
        let start = start.and_then(|digits| u64::from_str_radix(digits, 16).ok()).map_or(0, u64::swap_bytes);
        let milliseconds = self.0.field("exp").as_f64().unwrap_or_default();
        self.state() != Some("COMPLETED") && now < start.saturating_add((milliseconds * 1e6) as u64)
    }
}

fn entries(record: &Meta) -> Value {
    record.xattrs().get(ENTRIES).and_then(|json| Value::from_json(json).ok()).unwrap_or_default()
}

/// The documents of the attempts that have committed, but may not have been unstaged.
pub(super) fn being_unstaged(store: &Store, snapshot: &Snapshot) -> Result<Vec<Address>> {
    let mut documents = Vec::new();
    for info in snapshot.catalog().collections() {
        let mut records = snapshot.scan(&store.collection_of(info), KeyRange::prefix(RECORD_PREFIX))?;
        while let Some(record) = records.next_shared()? {
            let entries = entries(record.meta());
            let entries = entries.as_object().into_iter().flat_map(|all| all.values().cloned().map(Entry));
            for Entry(entry) in entries.filter(Entry::has_committed) {
                let lists = ["ins", "rep", "rem"].into_iter().filter_map(|name| entry.field(name).as_array());
                documents.extend(lists.flatten().filter_map(Address::of));
            }
        }
    }
    Ok(documents)
}

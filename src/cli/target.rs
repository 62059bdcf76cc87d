//! The arguments that name a collection or an item, and what writes to an item share.

use std::ffi::OsString;

use clap::Args;
use serde::Serialize;
use settee::{Cas, Collection, Error, Expiry};

use super::arguments::Global;
use super::text::key_word;
use super::{Context, Failure, Result, values};

#[derive(Args)]
pub struct CollectionName {
    /// A name in --scope, or bucket.scope.collection
    collection: String,
}

impl CollectionName {
    pub fn in_full(&self, global: &Global) -> String {
        match self.collection.contains('.') {
            true => self.collection.clone(),
            false => format!("{}.{}", global.scope, self.collection),
        }
    }

    pub fn open(&self, global: &Global, context: &mut Context) -> Result<Collection> {
        Ok(context.store.open()?.collection(&self.in_full(global))?)
    }

    pub fn open_or_create(&self, global: &Global, context: &mut Context) -> Result<Collection> {
        Ok(context.store.open_or_create()?.ensure_collection(&self.in_full(global))?)
    }
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub collection: CollectionName,
    /// The item's key
    key: OsString,
}

impl Target {
    pub fn key(&self) -> &[u8] {
        self.key.as_encoded_bytes()
    }

    /// The key as JSON can hold it.
    pub fn id(&self) -> String {
        self.key.to_string_lossy().into_owned()
    }

    /// Names the item that an error is about.
    pub fn failure(&self, cause: Error) -> Failure {
        match cause {
            Error::KeyLength { .. } => cause.into(),
            _ => Failure::about(key_word(self.key()), cause),
        }
    }

    pub fn written(&self, cas: Cas) -> Written {
        Written { id: self.id(), cas: cas.to_string() }
    }
}

/// What a write prints.
#[derive(Serialize)]
pub struct Written {
    id: String,
    cas: String,
}

#[derive(Args)]
pub struct ExpectedVersion {
    /// Only if the item exists and has this CAS, as `get --meta` shows it
    #[arg(long, value_name = "N")]
    cas: Option<u64>,
}

impl ExpectedVersion {
    pub fn cas(&self) -> Option<Cas> {
        self.cas.map(Cas)
    }
}

#[derive(Args)]
pub struct Lifetime {
    /// How long from now the item lives: 90s, 15m, 24h, 30d or never
    #[arg(long, value_name = "D", value_parser = values::ttl, default_value = "never")]
    pub ttl: Expiry,
    /// Keep the expiry of an item that exists, which is otherwise replaced by --ttl
    #[arg(long)]
    pub preserve_expiry: bool,
}

//! The version of an item that a sub-document call starts from, and its virtual xattrs.

use std::cell::OnceCell;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::clock::unix_seconds;
use crate::item::{Content, Traits};
use crate::{Cas, Datatype, Item, Meta, Result, Xattrs};

const FIELDS: [&str; 11] = [
    "CAS",
    "datatype",
    "deleted",
    "exptime",
    "flags",
    "last_modified",
    "revid",
    "seqno",
    "value_bytes",
    "value_crc32c",
    "vbucket_uuid",
];

/// One version of an item, whose value is read only if a spec needs it.
pub(crate) struct Document<'a> {
    pub meta: Meta,
    pub bucket_uuid: u64,
    pub hides_system_xattrs: bool,
    /// Reads the value; none if there is no stored value.
    read: Option<&'a dyn Fn() -> Result<Item>>,
    body: OnceCell<(Bytes, Datatype)>,
}

impl<'a> Document<'a> {
    /// A stored version. A tombstone is never read.
    pub fn stored(meta: Meta, read: &'a dyn Fn() -> Result<Item>) -> Self {
        Self::new(meta.removal().is_none().then_some(read), meta)
    }

    /// What stands for an item that is about to be created.
    pub fn blank() -> Self {
        let traits =
            Traits { content: Content::Binary, flags: 0, xattrs: Xattrs::default(), array_end: None };
        let meta = Meta { cas: Cas(0), rev: 0, seq: 0, size: 0, expiry: 0, traits: Arc::new(traits) };
        Self::new(None, meta)
    }

    fn new(read: Option<&'a dyn Fn() -> Result<Item>>, meta: Meta) -> Self {
        Self { meta, bucket_uuid: 0, hides_system_xattrs: false, read, body: OnceCell::new() }
    }

    pub(super) fn body(&self) -> Result<&(Bytes, Datatype)> {
        if let Some(body) = self.body.get() {
            return Ok(body);
        }
        let body = match self.read.map(|read| read()).transpose()? {
            Some(item) => (item.value, item.meta.datatype()),
            None => (Bytes::new(), Datatype::Binary),
        };
        Ok(self.body.get_or_init(|| body))
    }

    /// `$document`. Given a field's name it has only that one, since some fields cost a read.
    pub(super) fn describe(&self, only: Option<&str>) -> Result<Value> {
        let wanted = FIELDS.into_iter().filter(|&name| only.is_none_or(|only| only == name));
        wanted.map(|name| Ok((name, self.field(name)?))).collect()
    }

    /// One field of `$document`, or null.
    pub(super) fn field(&self, name: &str) -> Result<Value> {
        let meta = &self.meta;
        Ok(match name {
            "CAS" => hex64(meta.cas.0),
            "datatype" => self.datatype_names()?,
            "deleted" => meta.removal().is_some().into(),
            "exptime" => meta.expiry.into(),
            "flags" => meta.flags().into(),
            "last_modified" => unix_seconds(meta.cas.0).to_string().into(),
            "revid" => meta.rev.to_string().into(),
            "seqno" => hex64(meta.seq),
            "value_bytes" => meta.size.into(),
            "value_crc32c" => hex32(crc32c::crc32c(&self.body()?.0)),
            "vbucket_uuid" => hex64(self.bucket_uuid),
            _ => Value::Null,
        })
    }

    fn datatype_names(&self) -> Result<Value> {
        let unchecked = self.meta.traits.content == Content::Unchecked;
        let datatype = if unchecked { self.body()?.1 } else { self.meta.datatype() };
        Ok(match (datatype, self.meta.xattrs().is_empty()) {
            (Datatype::Json, true) => json!(["json"]),
            (Datatype::Json, false) => json!(["json", "xattr"]),
            (Datatype::Binary, true) => json!(["raw"]),
            (Datatype::Binary, false) => json!(["xattr"]),
        })
    }
}

pub(super) fn hex64(number: u64) -> Value {
    format!("{number:#018x}").into()
}

pub(super) fn hex32(number: u32) -> Value {
    format!("{number:#010x}").into()
}

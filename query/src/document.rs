//! A document as the store or a transaction has it, and as SQL++ sees it.

use bytes::Bytes;
use settee_storage::{Cas, Datatype, Item, Meta, Xattrs};

use crate::value::Needs;
use crate::{Result, Value};

/// One version of a document.
#[derive(Clone, Copy)]
pub(crate) struct Document<'d> {
    pub key: &'d [u8],
    pub body: &'d [u8],
    pub about: About,
    xattrs: &'d Xattrs,
}

#[derive(Clone, Copy)]
pub(crate) struct About {
    pub cas: Cas,
    pub expiry: u32,
    pub flags: u32,
    pub is_json: bool,
}

/// A [`Document`] that owns its parts.
#[derive(Clone)]
pub(crate) struct Version {
    pub key: Bytes,
    pub body: Bytes,
    pub about: About,
    pub xattrs: Xattrs,
}

impl From<Item> for Version {
    fn from(Item { key, value, meta, .. }: Item) -> Self {
        Self { key, body: value, about: About::of(&meta), xattrs: meta.xattrs().clone() }
    }
}

impl Version {
    pub fn document(&self) -> Document<'_> {
        Document { key: &self.key, body: &self.body, about: self.about, xattrs: &self.xattrs }
    }
}

impl About {
    #[inline]
    fn of(meta: &Meta) -> Self {
        Self {
            cas: meta.cas,
            expiry: meta.expiry,
            flags: meta.flags(),
            is_json: meta.datatype() == Datatype::Json,
        }
    }
}

impl<'d> Document<'d> {
    #[inline]
    pub fn stored(key: &'d [u8], body: &'d [u8], meta: &'d Meta) -> Self {
        Self { key, body, about: About::of(meta), xattrs: meta.xattrs() }
    }

    pub fn body(self, needs: &Needs) -> Result<Value> {
        if self.about.is_json {
            Value::from_valid_json(self.body, needs)
        } else {
            Ok(Bytes::copy_from_slice(self.body).into())
        }
    }

    /// `META()`. As in Couchbase, it has xattrs only if they are asked for by name.
    pub fn meta(self, needs: &Needs, sees_system_xattrs: bool) -> Value {
        let names = ["cas", "expiration", "flags", "id", "type"]
            .into_iter()
            .filter(|name| needs.of_field(name).is_some());
        let xattrs = needs.fields.iter().find(|(name, _)| name == "xattrs").map(|(_, needs)| {
            let visible = self.xattrs.iter().filter(|(name, _)| sees_system_xattrs || !name.starts_with('_'));
            let value =
                |text: &[u8]| Value::from_json(text).unwrap_or_else(|_| Bytes::copy_from_slice(text).into());
            let wanted = visible.filter(|(name, _)| needs.of_field(name).is_some());
            ("xattrs", Value::object(wanted.map(|(name, text)| (name, value(text)))))
        });
        Value::object(names.map(|name| (name, self.meta_field(name))).chain(xattrs))
    }

    fn meta_field(self, name: &str) -> Value {
        match name {
            "cas" => self.about.cas.0.into(),
            "expiration" => self.about.expiry.into(),
            "flags" => self.about.flags.into(),
            "id" => id(self.key),
            _ => if self.about.is_json { "json" } else { "base64" }.into(),
        }
    }
}

/// A key as `META().id` shows it.
#[inline]
pub(crate) fn id(key: &[u8]) -> Value {
    Value::from(&*String::from_utf8_lossy(key))
}

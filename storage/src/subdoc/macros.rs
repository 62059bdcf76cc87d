//! Values that the store fills in as it changes an xattr.

use serde_json::Value;

use super::Document;
use super::document::{hex32, hex64};
use crate::{Cas, Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Macro<'a> {
    Cas,
    Seqno,
    ValueCrc32c,
    /// `$document` before the change, or one of its fields.
    Document(Option<&'a str>),
}

/// What the item will have after the change.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub cas: Cas,
    pub seq: u64,
    pub value_crc32c: u32,
}

impl<'a> Macro<'a> {
    pub fn parse(value: &'a [u8]) -> Result<Self> {
        let name = str::from_utf8(value).ok().and_then(|text| text.strip_prefix("\"${")?.strip_suffix("}\""));
        let known = name.and_then(|name| match name {
            "Mutation.CAS" => Some(Self::Cas),
            "Mutation.seqno" => Some(Self::Seqno),
            "Mutation.value_crc32c" => Some(Self::ValueCrc32c),
            "$document" => Some(Self::Document(None)),
            _ => name.strip_prefix("$document.").map(|field| Self::Document(Some(field))),
        });
        known.ok_or_else(|| Error::UnknownMacro(format!("{:.80}", String::from_utf8_lossy(value))))
    }

    /// Its JSON text, or none if it names a field that `$document` lacks.
    pub fn expand(self, before: &Document, after: Upcoming) -> Result<Option<String>> {
        let value = match self {
            // Couchbase writes this one in the opposite byte order, and the SDKs swap it back.
            Self::Cas => hex64(after.cas.0.swap_bytes()),
            Self::Seqno => hex64(after.seq),
            Self::ValueCrc32c => hex32(after.value_crc32c),
            Self::Document(None) => before.describe(None)?,
            Self::Document(Some(field)) => before.field(field)?,
        };
        Ok((value != Value::Null).then(|| value.to_string()))
    }
}

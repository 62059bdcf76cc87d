//! An item and its metadata.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::Xattrs;
use crate::clock::unix_seconds;

/// A CAS's low bits are a counter, as in Couchbase. They repeat the sequence number's, and so take no room.
pub(crate) const CAS_COUNTER_BITS: u32 = 16;

/// Names one version of an item: nanoseconds since 1970, from a clock that never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cas(pub u64);

impl fmt::Display for Cas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a value is, worked out from its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datatype {
    /// One valid JSON value in UTF-8.
    Json,
    /// Anything else.
    Binary,
}

/// Why an item is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It was removed.
    Delete,
    /// Its expiry passed.
    Expiry,
    /// The local copy was dropped to make room; copies elsewhere should stay.
    Eviction,
}

/// What a stored version holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Json,
    Binary,
    /// The datatype is worked out when the value is next read, so that a binary append need not
    /// read the whole value.
    Unchecked,
    Tombstone(Removal),
}

impl Content {
    pub(crate) fn of(value: &[u8]) -> Self {
        if crate::is_json(value) { Self::Json } else { Self::Binary }
    }
}

/// Where the next append to one non-empty array lands, so that it need not read the document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArrayEnd {
    /// The array's sub-document path, as text.
    pub path: Box<str>,
    /// The number of bytes from the array's closing bracket, inclusive, to the document's end.
    pub tail: u32,
}

/// The metadata that seldom changes, which many items and versions therefore share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Traits {
    pub content: Content,
    pub flags: u32,
    pub xattrs: Xattrs,
    pub array_end: Option<ArrayEnd>,
}

/// Everything about one version of an item but its key and value.
#[derive(Clone, Debug)]
pub struct Meta {
    /// The version's CAS.
    pub cas: Cas,
    /// How many times the item has changed, counting its creation.
    pub rev: u64,
    /// The position of its last change among all of the store's changes.
    pub seq: u64,
    /// The length of the value in bytes.
    pub size: u32,
    /// The Unix time at which it expires, or 0 for never.
    pub expiry: u32,
    pub(crate) traits: Arc<Traits>,
}

impl Meta {
    /// The caller's 32 opaque bits, in which the SDKs keep the value's format.
    pub fn flags(&self) -> u32 {
        self.traits.flags
    }

    /// Whether the value is JSON.
    pub fn datatype(&self) -> Datatype {
        match self.traits.content {
            Content::Json => Datatype::Json,
            _ => Datatype::Binary,
        }
    }

    /// The extended attributes.
    pub fn xattrs(&self) -> &Xattrs {
        &self.traits.xattrs
    }

    /// Why the item is gone, if this is a tombstone.
    pub fn removal(&self) -> Option<Removal> {
        match self.traits.content {
            Content::Tombstone(removal) => Some(removal),
            _ => None,
        }
    }

    /// Works out the datatype, if that was left until the value was at hand.
    #[inline]
    pub(crate) fn resolve_content(&mut self, value: &[u8]) {
        if self.traits.content == Content::Unchecked {
            Arc::make_mut(&mut self.traits).content = Content::of(value);
        }
    }

    /// The Unix time from which this version is a tombstone, if it ever is. It is never 0.
    #[inline]
    pub(crate) fn removed_at(&self) -> Option<u32> {
        (self.expiry != 0 || self.removal().is_some())
            .then(|| self.expiry.max(unix_seconds(self.cas.0)).max(1))
    }

    /// Whether the item exists at `now`, in nanoseconds since 1970.
    pub(crate) fn is_live(&self, now: u64) -> bool {
        self.removal().is_none() && !has_expired(self.expiry, now)
    }
}

pub(crate) fn has_expired(expiry: u32, now: u64) -> bool {
    expiry != 0 && expiry <= unix_seconds(now)
}

/// An item: its key, its value byte for byte as it was stored, and its metadata.
#[derive(Clone, Debug)]
pub struct Item {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
    /// The metadata.
    pub meta: Meta,
    /// When the elements of the array at `array_end` are known to be in time order: where each starts
    /// and ends, as little-endian `u32`s. Otherwise empty.
    pub(crate) element_bounds: Bytes,
}

/// One edit to a value: `range` gives way to `text`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Splice {
    pub range: Range<usize>,
    pub text: Vec<u8>,
}

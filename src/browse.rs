//! Looking through a collection's items, and changing one part of an item at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use settee_storage::{
    Bytes, Cas, Collection, Error, Expiry, KeyRange, Keys, Meta, MutateOptions, MutateSpec, Result,
    WriteOptions, is_json,
};

use crate::series::JSON_FLAGS;

/// The flags by which the Couchbase SDKs know a value to be plain bytes.
const BINARY_FLAGS: u32 = 0x0300_0000;

/// What is known of an item without reading its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// Its key.
    pub key: Bytes,
    /// Its [`counted_size`].
    pub size: usize,
    /// The Unix time at which it expires, or 0 for never.
    pub expiry: u32,
}

impl Listed {
    fn new(key: &[u8], meta: &Meta) -> Self {
        Self { key: Bytes::copy_from_slice(key), size: counted_size(meta), expiry: meta.expiry }
    }
}

/// The bytes of an item that count towards the limit of 20 MiB.
pub fn counted_size(meta: &Meta) -> usize {
    meta.size as usize + meta.xattrs().user_size()
}

/// Hours that have moved to an archive are passed over, so that the rest can be listed.
fn held_keys(collection: &Collection, range: KeyRange) -> Result<Keys> {
    collection.snapshot()?.local().keys(collection, range)
}

/// The first items of a range, in key order.
pub fn first(collection: &Collection, range: KeyRange, count: usize) -> Result<Vec<Listed>> {
    let (mut keys, mut listed) = (held_keys(collection, range)?, Vec::new());
    while listed.len() < count
        && let Some((key, meta)) = keys.next_with_meta()?
    {
        listed.push(Listed::new(key, &meta));
    }
    Ok(listed)
}

/// The largest items of a range, largest first, and then in key order.
pub fn largest(collection: &Collection, range: KeyRange, count: usize) -> Result<Vec<Listed>> {
    let (mut keys, mut smallest_on_top) = (held_keys(collection, range)?, BinaryHeap::new());
    while let Some((key, meta)) = keys.next_with_meta()? {
        let size = Reverse(counted_size(&meta));
        if smallest_on_top.len() < count {
            smallest_on_top.push((size, Listed::new(key, &meta)));
        } else if let Some(mut smallest) = smallest_on_top.peek_mut().filter(|smallest| size < smallest.0) {
            *smallest = (size, Listed::new(key, &meta));
        }
    }
    Ok(smallest_on_top.into_sorted_vec().into_iter().map(|(_, listed)| listed).collect())
}

/// Creates an item with the flags that an SDK would give it, unless its key is taken.
pub fn create(collection: &Collection, key: &[u8], body: &[u8]) -> Result<Cas> {
    let flags = if is_json(body) { JSON_FLAGS } else { BINARY_FLAGS };
    Ok(collection.insert_with(key, body, WriteOptions { flags, ..WriteOptions::default() })?.cas)
}

/// A change to one part of an item.
#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// Replaces the body.
    Body(&'a [u8]),
    /// Sets the xattr at this path to JSON text, or else removes it.
    Xattr(&'a str, Option<&'a str>),
    /// Sets the expiry.
    Expiry(Expiry),
}

impl Edit<'_> {
    /// Changes the version that `cas` names, and keeps all the rest of it.
    pub fn apply(self, collection: &Collection, key: &[u8], cas: Cas) -> Result<Cas> {
        let options = MutateOptions { cas: Some(cas), preserve_expiry: true, ..MutateOptions::default() };
        let spec = match self {
            Self::Body(body) => MutateSpec::set_body(body),
            Self::Xattr(path, Some(json)) => MutateSpec::upsert(path, json).xattr(),
            Self::Xattr(path, None) => MutateSpec::remove(path).xattr(),
            // A touch takes no CAS.
            Self::Expiry(expiry) => {
                let item = collection.get(key)?;
                if item.meta.cas != cas {
                    return Err(if item.meta.cas == Cas::LOCKED {
                        Error::Locked
                    } else {
                        Error::CasMismatch
                    });
                }
                let options =
                    WriteOptions { cas: Some(cas), expiry, preserve_expiry: false, flags: item.meta.flags() };
                return Ok(collection.replace_with(key, &item.value, options)?.cas);
            }
        };
        Ok(collection.mutate_in_with(key, &[spec], options)?.cas)
    }
}

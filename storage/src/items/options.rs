//! The options of the `_with` calls. Name the ones you want, and end with `..Default::default()`.

use crate::{Cas, Expiry};

/// For an insert, upsert or replace.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Writes only over this version, or under the lock with this CAS.
    pub cas: Option<Cas>,
    /// When the item expires. Any expiry that it had is replaced.
    pub expiry: Expiry,
    /// Keeps the expiry of an item that exists; `expiry` then applies only to a new one.
    pub preserve_expiry: bool,
    /// 32 opaque bits to keep with the value.
    pub flags: u32,
}

/// For an increment or decrement.
#[derive(Clone, Copy, Debug, Default)]
pub struct CounterOptions {
    /// Changes only this version, or under the lock with this CAS.
    pub cas: Option<Cas>,
    /// Creates a missing counter with this value, to which the delta is not applied.
    pub initial: Option<u64>,
    /// When a new counter expires. One that exists keeps its expiry.
    pub expiry: Expiry,
}

/// For a `lookup_in`.
#[derive(Clone, Copy, Debug, Default)]
pub struct LookupOptions {
    /// Reads a tombstone too.
    pub access_deleted: bool,
    /// Leaves the names of system xattrs out of `$XTOC`.
    pub hide_system_xattrs: bool,
}

/// What a write expects of the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StoreSemantics {
    /// The item must exist.
    #[default]
    Replace,
    /// The item is created if it does not exist.
    Upsert,
    /// The item must not exist.
    Insert,
}

/// For a `mutate_in`.
#[derive(Clone, Copy, Debug, Default)]
pub struct MutateOptions {
    /// Whether the document may or must be created. If so, every spec creates its parents.
    pub semantics: StoreSemantics,
    /// Changes only this version, or under the lock with this CAS.
    pub cas: Option<Cas>,
    /// When the item expires. Any expiry that it had is replaced.
    pub expiry: Expiry,
    /// Keeps the expiry of an item that exists; `expiry` then applies only to a new one.
    pub preserve_expiry: bool,
    /// Replaces the item's flags.
    pub flags: Option<u32>,
    /// Takes a tombstone for an item that exists. It stays a tombstone unless it is revived.
    pub access_deleted: bool,
    /// Creates a missing item as a tombstone, with xattrs and no body. Implies `access_deleted`.
    pub create_as_deleted: bool,
    /// Turns a tombstone into a live item that keeps its xattrs. Needs `access_deleted`.
    pub revive: bool,
}

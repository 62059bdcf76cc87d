//! Couchbase's item semantics, on top of the engine's versions and tombstones.
//!
//! Each kind of write is one method of `Slot` that takes the engine's `Writer`. The methods of
//! `Collection` and a `Batch` both call those, so a rule holds the same either way.

mod batch;
mod bulk;
mod collection;
mod expiry;
mod locks;
mod mutate_in;
mod options;
mod read;
mod slot;
mod write;

pub use batch::Batch;
pub use bulk::ExpireOptions;
pub use expiry::Expiry;
pub(crate) use expiry::as_of;
pub(crate) use locks::Locks;
pub use mutate_in::MutateResult;
pub use options::{CounterOptions, LookupOptions, MutateOptions, StoreSemantics, WriteOptions};
pub(crate) use slot::{Slot, check_key};
pub use write::{Counter, Mutation};

//! Couchbase's item semantics, on top of the engine's versions and tombstones.
//!
//! Each kind of write is one method of `Slot` that takes the engine's `Writer`. The methods of
//! `Collection`, `Writes` and `Batch` all call those, so a rule holds the same every way.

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
mod writes;

pub use batch::Batch;
pub use bulk::ExpireOptions;
pub use expiry::Expiry;
pub(crate) use expiry::as_of;
pub(crate) use locks::{Locks, SavedLocks};
pub use mutate_in::MutateResult;
pub use options::{CounterOptions, LookupOptions, MutateOptions, StoreSemantics, WriteOptions};
pub use read::Reads;
pub(crate) use slot::{Slot, check_key};
pub use write::{Counter, Delta, End, Mutation};
pub use writes::Writes;

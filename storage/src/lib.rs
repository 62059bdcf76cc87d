//! Settee's storage engine: items with Couchbase's semantics, kept in a log and columnar segments.
//!
//! ```
//! let store = settee_storage::Store::temp()?;
//! let devices = store.ensure_collection("default._default.devices")?;
//! devices.upsert("device::pump-1", r#"{"site":"north"}"#)?;
//! assert_eq!(devices.get("device::pump-1")?.value, r#"{"site":"north"}"#);
//! # Ok::<(), settee_storage::Error>(())
//! ```

mod archived;
mod catalog;
mod checkpoint;
mod clock;
mod codec;
mod collection;
pub mod columns;
mod cpu;
mod damage;
mod definitions;
mod delta;
mod derived;
mod disk;
mod engine;
mod error;
mod eviction;
mod expiries;
mod feed;
mod folder;
pub mod fs;
#[cfg(fuzzing)]
pub mod fuzzing;
mod item;
mod items;
mod json;
mod key_range;
mod label;
pub mod limits;
mod log;
mod manifest;
mod memtable;
mod options;
mod partition;
mod row;
mod rules;
mod segment;
mod shared_item;
mod snapshot;
mod stats;
mod store;
pub mod subdoc;
mod timekeeper;
mod traffic;
mod traits_codec;
mod transaction;
mod upkeep;
mod version;
mod walk;
mod xattrs;

pub use archived::Archived;
pub use bytes::Bytes;
pub use catalog::{
    BucketInfo, BucketSettings, Catalog, CollectionId, CollectionInfo, CollectionSettings, DEFAULT_NAME,
    Keyspace, MaxTtl,
};
pub use checkpoint::Checkpoint;
pub use clock::{Clock, ManualClock, SystemClock};
pub use codec::FORMAT_VERSION;
pub use collection::Collection;
pub use damage::{Damage, Loss, Report};
pub use definitions::{Definition, Owner};
pub use disk::{BytesWritten, DiskClaim, DiskRoom, MIN_DISK_LIMIT};
pub use engine::Backup;
pub use error::{Error, Result};
pub use eviction::{Eviction, PartitionInfo};
pub use feed::{
    Change, Changes, Cursor, Ending, Follower, KeptValue, KeptValues, Point, Replaced, SideRows, SideTable,
    Written,
};
pub use item::{Cas, Datatype, Item, Meta, Removal};
pub use items::{
    Batch, Counter, CounterOptions, Delta, End, ExpireOptions, Expiry, LookupOptions, MutateOptions,
    MutateResult, Mutation, Reads, StoreSemantics, WriteOptions, Writes,
};
pub use json::{is_json, push_string};
pub use key_range::KeyRange;
pub use memtable::FORESEEN_KEYS;
pub use options::{Commit, Durability, Options};
pub use partition::Partitioning;
pub use row::{Field, Row, Rows, Scalar, Scaled};
pub use shared_item::{SharedItem, Timeline};
pub use snapshot::{Items, Keys, Snapshot};
pub use stats::{CollectionStats, Stats};
pub use store::Store;
pub use subdoc::{LookupResult, LookupSpec, MutateSpec, PathError};
pub use timekeeper::ClockReading;
pub use traffic::{Observer, Outcome, Traffic};
pub use transaction::{Appending, ArrayDocument, ArrayTail, Element, Moment, Transaction};
pub use walk::Walk;
pub use xattrs::Xattrs;

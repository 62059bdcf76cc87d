//! Settee's storage engine: items with Couchbase's semantics, kept in a log and columnar segments.

mod clock;
mod error;
mod item;
mod json;
pub mod limits;
mod row;
pub mod subdoc;
mod xattrs;

pub use bytes::Bytes;
pub use clock::{Clock, ManualClock, SystemClock};
pub use error::{Error, Result};
pub use item::{Cas, Datatype, Item, Meta, Removal};
pub use json::is_json;
pub use row::{Field, Row, Rows};
pub use subdoc::{LookupResult, LookupSpec, MutateSpec, PathError};
pub use xattrs::Xattrs;

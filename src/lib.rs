//! Settee: an embeddable time-series store with Couchbase's item semantics.

pub mod formats;
pub mod ingest;
pub mod lab;
pub mod series;

pub use settee_storage::*;

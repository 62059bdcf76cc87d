//! Settee: an embeddable time-series store with Couchbase's item semantics.

pub mod lab;
pub mod formats;
pub mod ingest;
pub mod series;

pub use settee_storage::*;

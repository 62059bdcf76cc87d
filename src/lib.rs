//! Settee: an embeddable time-series store with Couchbase's item semantics.

pub use settee_storage::*;

//! Settee: an embeddable time-series store with Couchbase's item semantics.
//!
//! [`Store`] and [`Collection`] hold items; [`Series`] keeps readings in them as hourly buckets.
//!
//! ```
//! let store = settee::Store::temp()?;
//! let series = settee::Series::open(&store, "default._default")?;
//! series.append("pump-1", br#"{"ts":"2026-12-01T08:15:00Z","temperature":21.5}"#)?;
//!
//! let bucket = store.collection("default._default.readings")?.get("reading::pump-1::2026120108")?;
//! assert!(bucket.value.ends_with(br#""temperature":21.5}]}"#));
//! assert_eq!(series.read("pump-1", ..)?.count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The Couchbase SDK's futures nest deeply.
#![recursion_limit = "256"]

pub mod browse;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod formats;
pub mod ingest;
#[cfg(feature = "server")]
pub mod intake;
pub mod lab;
#[cfg(feature = "lake")]
pub mod lake;
pub mod series;
#[cfg(feature = "server")]
pub mod server;
mod store;
pub mod transfer;

pub use jiff::Timestamp;
pub use series::{Reading, Series};
pub use settee_query as query;
pub use settee_storage::*;
pub use store::Store;

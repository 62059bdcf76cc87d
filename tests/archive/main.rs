//! Archives in folders: what a plain Parquet reader finds in them, and what comes back.
#![cfg(feature = "lake")]

mod changes;
mod evicted;
mod model;
mod readings;
mod support;

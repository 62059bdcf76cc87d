//! Readings in hourly buckets, through the library.

mod buckets;
mod devices;
mod migrate;
mod migrate_meanwhile;
mod model;
mod order;
mod repeats;
mod support;

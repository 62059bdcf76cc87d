//! Readings in hourly buckets, through the library.

mod buckets;
mod devices;
mod model;
mod order;
mod repeats;
mod support;

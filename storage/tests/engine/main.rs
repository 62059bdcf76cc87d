//! The engine as a whole: its layers, its files and its change feed.

mod bulk_expiry;
mod checkpoints;
mod clock;
mod feed;
mod format_fixture;
#[path = "../items_support/mod.rs"]
mod items_support;
mod keyspaces;
mod model;
mod recovery;
mod round_trip;
mod space;
mod support;

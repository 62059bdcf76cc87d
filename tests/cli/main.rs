//! The `settee` binary, driven as a user would, each test in a scratch folder.

#[cfg(feature = "lake")]
mod archive;
mod bench;
mod collections;
mod expire;
mod full_disk;
mod general;
mod generate;
mod ingest;
mod items;
mod killed;
mod limits;
mod migrate;
mod query;
mod read;
#[cfg(all(unix, feature = "server"))]
mod remote;
mod series;
#[cfg(unix)]
mod sharing;
mod subdoc;
mod support;
mod transfer;
mod upkeep;

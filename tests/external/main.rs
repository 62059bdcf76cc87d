//! External collections, `COPY` and Parquet in `ingest`, on local files. tests/lake has S3 and Iceberg.
#![cfg(feature = "lake")]

mod cache;
#[allow(dead_code, reason = "shared with the tests of the command line")]
#[path = "../cli/support.rs"]
mod command;
mod copy;
mod ingest;
mod parquet_files;
mod paths;
#[cfg(all(unix, feature = "server"))]
mod remote;
#[cfg(all(unix, feature = "server"))]
#[allow(dead_code, reason = "shared with the tests of the REST interface")]
#[path = "../rest/support.rs"]
mod rest;
mod support;
mod text_files;

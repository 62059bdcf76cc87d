//! The `settee` binary, driven as a user would, each test in a scratch folder.

mod collections;
mod general;
mod ingest;
mod items;
mod read;
mod subdoc;
mod support;

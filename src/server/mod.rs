//! Serves a store to the Couchbase SDKs.

pub mod access;

//! The KV port, driven over loopback with raw frames.
#![cfg(feature = "server")]

mod bootstrap;
#[cfg(unix)]
mod command;
mod durability;
mod items;
mod limits;
mod scans;
mod subdoc;
mod support;

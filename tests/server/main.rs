//! The KV port, driven over loopback with raw frames.
#![cfg(feature = "server")]

mod bootstrap;
#[cfg(unix)]
mod command;
mod controls;
mod durability;
mod faults;
mod items;
mod limits;
mod profile;
#[path = "../rest/support.rs"]
#[expect(dead_code, reason = "the REST tests use the rest")]
mod rest;
mod scans;
mod subdoc;
mod support;

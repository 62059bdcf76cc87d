//! Forwarding to, pulling from and benching on a second Settee, on loopback.
#![cfg(all(unix, feature = "cluster", feature = "server"))]

#[path = "../cli/support.rs"]
#[allow(dead_code, reason = "the command line's tests use the rest")]
mod cli;
mod commands;
#[path = "../../storage/tests/simulation/disk.rs"]
#[allow(dead_code, reason = "storage's tests use the rest")]
mod disk;
mod faults;
#[path = "../../storage/tests/simulation/file.rs"]
mod file;
mod forwarding;
mod pulling;
#[path = "../rest/support.rs"]
#[allow(dead_code, reason = "the REST tests use the rest")]
mod rest;
mod support;
mod wire;

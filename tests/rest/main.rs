//! The HTTP ports, driven over loopback.
#![cfg(feature = "server")]

mod bounds;
mod keyspaces;
mod setup;
mod support;
mod users;

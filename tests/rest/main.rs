//! The HTTP ports, driven over loopback.
#![cfg(feature = "server")]

mod bounds;
mod console;
mod keyspaces;
mod queries;
mod query_bounds;
mod query_roles;
mod setup;
mod support;
mod users;

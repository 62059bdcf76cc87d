//! One process owns a store, and other commands work by way of it, over a Unix socket in its folder.
//!
//! A [`Host`] runs each guest's command on a thread of the owner, and the guest passes on its streams.
//! An ingest may never end, so it stays in its own process and sends only batches of readings: when
//! the owner goes, it takes the store over.
//!
//! A *remote* guest says the same over an HTTP connection. The owner opens none of its paths.

mod delivery;
mod frame;
mod guest;
mod host;
mod session;
mod socket;

#[cfg(feature = "server")]
pub use guest::greet_server;
pub use guest::{Owner, knock};
pub use host::Host;

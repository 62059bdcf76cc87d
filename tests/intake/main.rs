//! Readings over MQTT and HTTP, sent on loopback. `tests/intake/run` tries published clients and a real broker.
#![cfg(feature = "server")]

mod broker;
mod client;
#[expect(dead_code)]
#[path = "../../storage/tests/simulation/disk.rs"]
mod disk;
mod durability;
#[path = "../../storage/tests/simulation/file.rs"]
mod file;
mod http;
mod payloads;
mod protocol;
mod support;

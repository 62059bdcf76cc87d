//! Damaged files, and what checking, repairing and backing up do about them.

mod backup;
mod cases;
mod ending;
mod every_file;
mod fixture;
#[path = "../engine/support.rs"]
#[allow(dead_code, reason = "it is shared with the engine's tests")]
mod support;

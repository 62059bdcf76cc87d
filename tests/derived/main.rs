//! Rollups and anomalies, through the library.

mod cases;
#[expect(dead_code)]
#[path = "../../storage/tests/simulation/disk.rs"]
mod disk;
#[path = "../../storage/tests/simulation/file.rs"]
mod file;
mod model;
#[expect(dead_code)]
#[path = "../series/support.rs"]
mod support;

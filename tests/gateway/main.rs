//! A store within bounds: the time to keep, the disk limit, what they report, and the whole gateway under faults.

#[cfg(all(unix, feature = "server"))]
mod commands;
#[expect(dead_code)]
#[path = "../../storage/tests/simulation/disk.rs"]
mod disk;
#[path = "../../storage/tests/simulation/file.rs"]
mod file;
mod keep;
mod limit;
mod power_cuts;
#[cfg(all(unix, feature = "server"))]
mod process;
mod site;
#[cfg(all(unix, feature = "cluster", feature = "server"))]
mod soak;

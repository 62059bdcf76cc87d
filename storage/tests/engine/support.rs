//! What the engine's tests share.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use settee_storage::*;
use tempfile::TempDir;

pub const ITEMS: &str = "default._default.items";
pub const DAY: u32 = 24 * 60 * 60;

/// A fixed seed, and `cases` unless `PROPTEST_CASES` says otherwise.
pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn unsynced() -> Options {
    Options { durability: Durability::Never, ..Options::default() }
}

/// What a process that was killed now would leave behind.
pub fn copy_of(dir: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for path in files(dir, "") {
        fs::copy(&path, copy.path().join(path.file_name().unwrap())).unwrap();
    }
    copy
}

/// The files whose names end with `ending`, in order.
pub fn files(dir: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_str().unwrap().ends_with(ending)).collect();
    paths.sort();
    paths
}

/// Each live item's key and value.
pub fn contents(collection: &Collection) -> Result<Vec<(Bytes, Bytes)>> {
    collection.scan(KeyRange::all())?.map(|item| item.map(|item| (item.key, item.value))).collect()
}

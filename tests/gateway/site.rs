//! A store with a clock of its own and no threads, so that each step is the test's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use settee::series::{Bounds, Forwarding, SeriesError};
use settee::{Collection, ManualClock, Options, Series, Store, Timestamp};
use tempfile::TempDir;

pub const SCOPE: &str = "default._default";
pub const UPSTREAM: &str = "couchbase://db.example.com/prod.iot";
pub const HOUR: Duration = Duration::from_secs(3600);
/// 2026-12-01T00:00:00Z.
pub const START: Duration = Duration::from_secs(1_796_083_200);
pub const LIMIT: u64 = 1_000_000;

/// The reading with a number of its own, in the hour so many after [`START`]. Its `noise` does not compress.
pub fn reading(device: &str, hour: u64, number: u64, noise: usize) -> String {
    let ts = Timestamp::from_second((START.as_secs() + hour * 3600 + number % 3600) as i64).unwrap();
    let mut rng = fastrand::Rng::with_seed(number);
    let noise = String::from_iter((0..noise).map(|_| rng.alphanumeric()));
    format!(r#"{{"serial":"{device}","ts":"{ts}","hour":{hour},"n":{number},"noise":"{noise}"}}"#)
}

/// The hour of each stored reading, by its number.
pub fn stored(store: &Store) -> BTreeMap<u64, u64> {
    let (readings, mut all) = (store.collection(&format!("{SCOPE}.readings")).unwrap(), BTreeMap::new());
    for item in readings.scan(settee::KeyRange::all()).unwrap() {
        let bucket: Value = serde_json::from_slice(&item.unwrap().value).unwrap();
        for reading in bucket["readings"].as_array().unwrap() {
            let [number, hour] = ["n", "hour"].map(|field| reading[field].as_u64().unwrap());
            assert_eq!(all.insert(number, hour), None, "{number} is stored twice");
        }
    }
    all
}

/// The room of a folder's files. Each is looked at twice, so that a file and its successor never both count in full.
pub fn room_taken(dir: &Path) -> u64 {
    let sizes = || {
        let entries = dir.read_dir().unwrap().flatten();
        BTreeMap::from_iter(entries.filter_map(|it| Some((it.file_name(), it.metadata().ok()?.len()))))
    };
    let (first, second) = (sizes(), sizes());
    first.iter().filter_map(|(name, size)| Some(size.min(second.get(name)?).next_multiple_of(4096))).sum()
}

pub struct Site {
    pub series: Series,
    pub store: Store,
    pub clock: Arc<ManualClock>,
    /// The number of the next reading.
    pub next: u64,
    folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self::open(TempDir::new().unwrap(), Arc::new(ManualClock::at(START)), 0)
    }

    pub fn forwarded() -> Self {
        let site = Self::new();
        Forwarding::start(&site.readings(), UPSTREAM).unwrap();
        site
    }

    fn open(folder: TempDir, clock: Arc<ManualClock>, next: u64) -> Self {
        let options = Options { clock: clock.clone(), background_threads: false, ..Options::default() };
        let store = Store::open_with(folder.path(), options).unwrap();
        Self { series: Series::open(&store, SCOPE).unwrap(), store, clock, next, folder }
    }

    pub fn reopen(self) -> Self {
        self.store.close().unwrap();
        Self::open(self.folder, self.clock, self.next)
    }

    pub fn readings(&self) -> Collection {
        self.store.collection(&format!("{SCOPE}.readings")).unwrap()
    }

    /// Appends one reading for each of four devices.
    pub fn add(&mut self, hour: u64, noise: usize) -> Result<(), SeriesError> {
        let batch = (self.next..).zip(["a", "b", "c", "d"]).map(|(n, it)| (it, reading(it, hour, n, noise)));
        let added = self.series.append_all(batch).map(|appended| self.next += appended.readings);
        let taken = room_taken(self.folder.path());
        assert!(self.store.disk_limit().is_none_or(|limit| taken <= limit), "the folder takes {taken}");
        added
    }

    /// Has upstream take all that is stored.
    pub fn forward(&self) {
        Forwarding::of(&self.readings()).unwrap().unwrap().skip_backlog().unwrap();
    }

    pub fn hours(&self) -> Vec<u64> {
        Vec::from_iter(BTreeSet::from_iter(stored(&self.store).into_values()))
    }

    pub fn bounds(&self) -> Bounds {
        Bounds::of(&self.store).unwrap()
    }

    pub fn ask(&self, statement: &str) -> String {
        let statement = statement.replace('@', "default._default.");
        self.store.query(&statement).unwrap()[0].to_string()
    }
}

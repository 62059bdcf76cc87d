//! A series with a clock of its own, and short ways to fill it and look at it.

use std::fs;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use settee::series::Appended;
use settee::{Collection, ManualClock, Options, Series, Store, Timestamp};
use tempfile::TempDir;

pub const SCOPE: &str = "default._default";
/// The bucket of the device `d` for the hour that [`reading`] uses.
pub const BUCKET: &str = "reading::d::2026120108";

pub struct Fixture {
    pub series: Series,
    pub store: Store,
    /// It starts at 2026-12-01T12:00:00Z.
    pub clock: Arc<ManualClock>,
    options: Options,
    folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let clock = Arc::new(ManualClock::at(Duration::from_secs(1_796_126_400)));
        Self::open(TempDir::new().unwrap(), Options { clock: clock.clone(), ..options }, clock)
    }

    fn open(folder: TempDir, options: Options, clock: Arc<ManualClock>) -> Self {
        let store = Store::open_with(folder.path(), options.clone()).unwrap();
        Self { series: Series::open(&store, SCOPE).unwrap(), store, clock, options, folder }
    }

    pub fn reopen(self) -> Self {
        self.store.close().unwrap();
        Self::open(self.folder, self.options, self.clock)
    }

    /// The store that the next process would find if this one were killed now.
    pub fn after_a_crash(&self) -> (Store, TempDir) {
        let copy = TempDir::new().unwrap();
        for file in fs::read_dir(self.folder.path()).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        (Store::open_with(copy.path(), self.options.clone()).unwrap(), copy)
    }

    pub fn collection(&self, name: &str) -> Collection {
        self.store.collection(&format!("{SCOPE}.{name}")).unwrap()
    }

    /// Appends to the device `d`, and gives the numbers of stored and of repeated readings.
    pub fn add(&self, readings: &[impl AsRef<[u8]>]) -> (u64, u64) {
        let all = readings.iter().map(|json| ("d", json));
        let Appended { readings, duplicates } = self.series.append_all(all).unwrap();
        (readings, duplicates)
    }

    pub fn read(&self, device: &str, times: impl RangeBounds<Timestamp>) -> Vec<String> {
        let readings = self.series.read(device, times).unwrap();
        readings.map(|reading| String::from_utf8(reading.unwrap().json().into()).unwrap()).collect()
    }

    pub fn device(&self, name: &str) -> Value {
        document(&self.store, "devices", &format!("device::{name}"))
    }
}

pub fn document(store: &Store, collection: &str, key: &str) -> Value {
    let item = store.collection(&format!("{SCOPE}.{collection}")).unwrap().get(key).unwrap();
    serde_json::from_slice(&item.value).unwrap()
}

pub fn at(ts: &str) -> String {
    format!(r#"{{"ts":"{ts}"}}"#)
}

/// A reading in the hour from 2026-12-01T08:00:00Z.
pub fn reading(minute: usize, value: impl std::fmt::Display) -> String {
    format!(r#"{{"ts":"2026-12-01T08:{minute:02}:00Z","v":{value}}}"#)
}

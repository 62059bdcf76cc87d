//! The fleets and stores that the benchmarks work on.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use settee::lab::{Fleet, FleetReading, FleetStyle};
use settee::{Collection, Durability, Options, Series, Store};
use tempfile::TempDir;

const HOURS: i64 = 48;
/// A cache that holds little of a fleet, and one that holds it all.
pub const CACHES: [(&str, usize); 2] = [("small_cache", 1 << 20), ("large_cache", 128 << 20)];

pub static REGULAR: LazyLock<Vec<FleetReading>> = LazyLock::new(|| generate(FleetStyle::Regular));
static IRREGULAR: LazyLock<Vec<FleetReading>> = LazyLock::new(|| generate(FleetStyle::Irregular));
/// Each style's name and readings. Fixtures are lazy so that a filtered run pays only for its own.
pub static FLEETS: [(&str, &LazyLock<Vec<FleetReading>>); 2] =
    [("regular", &REGULAR), ("irregular", &IRREGULAR)];

/// A quarter of the reference fleet's units, for two days.
fn generate(style: FleetStyle) -> Vec<FleetReading> {
    Fleet { units: 525, chatty: 10, days: HOURS as f64 / 24.0, style, ..Fleet::default() }
        .readings()
        .collect()
}

/// Devices and hours at random, each with `span` hours of the fleet still to come.
pub fn random_hours(fleet: &[FleetReading], span: i64) -> Vec<(&str, Timestamp)> {
    let mut devices: Vec<&str> = fleet.iter().map(|reading| reading.device.as_str()).collect();
    devices.sort_unstable();
    devices.dedup();
    let hours = || (0..=HOURS - span).map(|hour| Fleet::START + SignedDuration::from_hours(hour));
    let mut all: Vec<_> =
        devices.iter().flat_map(|&device| hours().map(move |hour| (device, hour))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    all
}

/// An open store in a folder that goes away with it.
pub struct Fixture {
    pub series: Series,
    pub store: Store,
    pub dir: TempDir,
}

impl Fixture {
    pub fn empty() -> Self {
        Self::open(TempDir::new().unwrap(), Options::default().cache_bytes)
    }

    /// A compacted store of `fleet`, reopened so that nothing is left in memory from writing it.
    pub fn filled(fleet: &[FleetReading], cache_bytes: usize) -> Self {
        let fixture = Self::empty();
        fixture.append_in_batches(fleet);
        fixture.reopened(cache_bytes)
    }

    pub fn reopened(self, cache_bytes: usize) -> Self {
        self.store.flush().unwrap();
        self.store.compact().unwrap();
        self.store.close().unwrap();
        Self::open(self.dir, cache_bytes)
    }

    fn open(dir: TempDir, cache_bytes: usize) -> Self {
        let durability = Durability::Interval(Duration::from_secs(1));
        let store =
            Store::open_with(dir.path(), Options { durability, cache_bytes, ..Options::default() }).unwrap();
        Self { series: Series::open(&store, "default._default").unwrap(), store, dir }
    }

    pub fn append_in_batches(&self, readings: &[FleetReading]) {
        for batch in readings.chunks(1000) {
            self.series.append_all(batch.iter().map(|r| (r.device.as_str(), r.json.as_bytes()))).unwrap();
        }
    }

    pub fn collection(&self, name: &str) -> Collection {
        self.store.ensure_collection(&format!("default._default.{name}")).unwrap()
    }
}

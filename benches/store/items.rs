//! Operations on items.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use settee::{KeyRange, LookupSpec, MutateSpec, Options};

use crate::fixture::{CACHES, FLEETS, Fixture, REGULAR, random_hours};

/// How many appends an item takes before a new one replaces it, so that it stays near its size.
const APPENDS_AN_ITEM: u64 = 10_000;

pub fn upsert(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("upsert");
    for (style, fleet) in FLEETS {
        let fixture = LazyCell::new(Fixture::empty);
        group.bench_function(style, |b| {
            let (items, mut readings) = (fixture.collection("items"), fleet.iter().cycle());
            b.iter(|| {
                let reading = readings.next().unwrap();
                items.upsert(&reading.device, &reading.json).unwrap()
            })
        });
    }
}

pub fn array_append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("array_append");
    for (size, bytes) in [("1_KB", 1_000), ("14_MB", 14_000_000)] {
        let document = LazyCell::new(|| {
            let count = bytes / REGULAR[0].json.len();
            let elements: Vec<&str> = REGULAR[..count].iter().map(|reading| reading.json.as_str()).collect();
            format!(r#"{{"readings":[{}],"firmware":"2.4.1"}}"#, elements.join(","))
        });
        group.bench_function(size, |b| {
            b.iter_custom(|appends| {
                let starts = (0..appends).step_by(APPENDS_AN_ITEM as usize);
                starts.map(|done| time_appends(&document, APPENDS_AN_ITEM.min(appends - done))).sum()
            })
        });
    }
}

/// The first append, which has to find the array, is left out.
fn time_appends(document: &str, count: u64) -> Duration {
    let fixture = Fixture::empty();
    let items = fixture.collection("items");
    items.upsert("device", document).unwrap();
    let append = || items.mutate_in("device", &[MutateSpec::array_append("readings", "21.5")]).unwrap();
    append();
    let start = Instant::now();
    for _ in 0..count {
        append();
    }
    start.elapsed()
}

pub fn reads(criterion: &mut Criterion) {
    for (style, fleet) in FLEETS {
        let keys = LazyCell::new(|| {
            let hours = random_hours(fleet, 1).into_iter();
            hours
                .map(|(device, hour)| format!("reading::{device}::{}", hour.strftime("%Y%m%d%H")))
                .collect::<Vec<_>>()
        });
        for (cache, cache_bytes) in CACHES {
            let fixture = LazyCell::new(|| Fixture::filled(fleet, cache_bytes));
            criterion.benchmark_group("get").bench_function(BenchmarkId::new(cache, style), |b| {
                let (buckets, mut keys) = (fixture.collection("readings"), keys.iter().cycle());
                b.iter(|| buckets.get(keys.next().unwrap()).unwrap())
            });
        }

        let fixture = LazyCell::new(|| Fixture::filled(fleet, Options::default().cache_bytes));
        criterion.benchmark_group("lookup_in").bench_function(style, |b| {
            let (buckets, mut keys) = (fixture.collection("readings"), keys.iter().cycle());
            let specs = [LookupSpec::get("readings[-1].ts"), LookupSpec::count("readings")];
            b.iter(|| buckets.lookup_in(keys.next().unwrap(), &specs).unwrap())
        });
        criterion.benchmark_group("scan_every_bucket").bench_function(style, |b| {
            let buckets = fixture.collection("readings");
            b.iter(|| {
                buckets.scan(KeyRange::all()).unwrap().map(|item| item.unwrap().value.len()).sum::<usize>()
            })
        });
    }
}

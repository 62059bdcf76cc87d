//! Appending and reading readings.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use jiff::SignedDuration;

use crate::fixture::{CACHES, FLEETS, Fixture, random_hours};

pub fn appends(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    group.sampling_mode(SamplingMode::Flat);
    for (style, fleet) in FLEETS {
        group.throughput(Throughput::Elements(fleet.len() as u64));
        // Each pass needs an empty store, where no reading is a repeat.
        group.bench_function(BenchmarkId::new("batches", style), |b| {
            b.iter_batched_ref(
                Fixture::empty,
                |fixture| fixture.append_in_batches(fleet),
                BatchSize::PerIteration,
            )
        });
        group.bench_function(BenchmarkId::new("singly", style), |b| {
            let append_singly = |fixture: &mut Fixture| {
                for reading in fleet.iter() {
                    fixture.series.append(&reading.device, reading.json.as_bytes()).unwrap();
                }
            };
            b.iter_batched_ref(Fixture::empty, append_singly, BatchSize::PerIteration)
        });
    }
}

pub fn reads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("read_24_hours");
    for (style, fleet) in FLEETS {
        for (cache, cache_bytes) in CACHES {
            let fixture = LazyCell::new(|| Fixture::filled(fleet, cache_bytes));
            let days = LazyCell::new(|| random_hours(fleet, 24));
            group.bench_function(BenchmarkId::new(cache, style), |b| {
                let (series, mut days) = (&fixture.series, days.iter().cycle());
                b.iter(|| {
                    let &(device, start) = days.next().unwrap();
                    for reading in series.read(device, start..start + SignedDuration::from_hours(24)).unwrap()
                    {
                        black_box(reading.unwrap().json());
                    }
                })
            });
        }
    }
}

//! Files into a store, as `settee ingest` does it.

use std::cell::LazyCell;
use std::io::Write;

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use serde_json::{Map, Value};
use settee::ingest::{IngestOptions, Plan};
use settee::lab::FleetReading;
use tempfile::NamedTempFile;

use crate::fixture::{FLEETS, Fixture};

type WriteFile = fn(&[FleetReading]) -> NamedTempFile;

pub fn files(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ingest");
    group.sampling_mode(SamplingMode::Flat);
    let [regular, irregular] = FLEETS;
    let cases: [(_, WriteFile, _); 3] =
        [("json_lines", json_lines, regular), ("json_lines", json_lines, irregular), ("csv", csv, regular)];
    for (format, write, (style, fleet)) in cases {
        let file = LazyCell::new(|| write(fleet));
        group.throughput(Throughput::Elements(fleet.len() as u64));
        group.bench_function(BenchmarkId::new(format, style), |b| {
            let path = file.path();
            let ingest = |fixture: &mut Fixture| {
                let plan = Plan::examine([path], &IngestOptions::default(), None).unwrap();
                let summary = plan.run(&fixture.series, fixture.dir.path(), |_, _| {}).unwrap();
                assert_eq!(summary.readings, fleet.len() as u64);
            };
            b.iter_batched_ref(Fixture::empty, ingest, BatchSize::PerIteration)
        });
    }
}

fn json_lines(fleet: &[FleetReading]) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".jsonl").unwrap();
    let lines: Vec<&str> = fleet.iter().map(|reading| reading.json.as_str()).collect();
    writeln!(file, "{}", lines.join("\n")).unwrap();
    file
}

/// The readings must be flat, have the same fields and hold no text that needs quoting.
fn csv(fleet: &[FleetReading]) -> NamedTempFile {
    let fields = |reading: &FleetReading| serde_json::from_str::<Map<String, Value>>(&reading.json).unwrap();
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut lines = vec![fields(&fleet[0]).keys().cloned().collect::<Vec<_>>().join(",")];
    lines
        .extend(fleet.iter().map(|reading| fields(reading).values().map(cell).collect::<Vec<_>>().join(",")));
    let mut file = NamedTempFile::with_suffix(".csv").unwrap();
    writeln!(file, "{}", lines.join("\n")).unwrap();
    file
}

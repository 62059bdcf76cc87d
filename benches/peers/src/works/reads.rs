//! Random reads on one thread, from compacted stores with warm caches.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;

use crate::bench::Bench;
use crate::report::{Row, Target};
use crate::stores::{Contender, Settings, Store, Visit};
use crate::workload::{Day, Workload};

/// Cache sizes in MiB, each with the multiple of RocksDB's rate that is the target.
const CACHES: [(usize, f64); 2] = [(16, 4.0), (512, 2.0)];
const TIMED: Duration = Duration::from_secs(1);
/// So many that a store which gets through them all cannot hold their answers in a small cache.
const QUERIES: usize = 500_000;
const VERIFIED: usize = 500;
const WARM_UP_SEED: u64 = u64::MAX;

pub trait Query: Sized {
    const NAME: &str;
    fn random(workload: &Workload, seed: u64) -> impl Iterator<Item = Self>;
    /// Queries that between them read the whole fleet.
    fn covering(workload: &Workload) -> Vec<Self>;
    fn run(&self, store: &dyn Store, visit: Visit) -> Result<()>;
    /// The readings in the store's answer, as a JSON array, given its pieces joined by commas.
    fn as_array(store: &dyn Store, answer: &str) -> Result<String>;
    fn expected(&self, workload: &Workload) -> Vec<&'static str>;
}

/// The key of a bucket to get.
pub struct Get(String);

impl Query for Get {
    const NAME: &str = "Get a bucket";

    fn random(workload: &Workload, seed: u64) -> impl Iterator<Item = Self> {
        workload.random_buckets(seed).map(|bucket| Self(bucket.key.clone()))
    }

    fn covering(workload: &Workload) -> Vec<Self> {
        workload.buckets.iter().map(|bucket| Self(bucket.key.clone())).collect()
    }

    fn run(&self, store: &dyn Store, visit: Visit) -> Result<()> {
        store.get(&self.0, visit)
    }

    fn as_array(store: &dyn Store, answer: &str) -> Result<String> {
        store.readings_in(answer)
    }

    fn expected(&self, workload: &Workload) -> Vec<&'static str> {
        workload.buckets[workload.position(&self.0)].readings.clone()
    }
}

impl Query for Day {
    const NAME: &str = "Read a device's 24 hours";

    fn random(workload: &Workload, seed: u64) -> impl Iterator<Item = Self> {
        workload.random_days(seed)
    }

    fn covering(workload: &Workload) -> Vec<Self> {
        workload.all_days()
    }

    fn run(&self, store: &dyn Store, visit: Visit) -> Result<()> {
        store.read_day(self, visit)
    }

    fn as_array(_: &dyn Store, answer: &str) -> Result<String> {
        Ok(format!("[{answer}]"))
    }

    fn expected(&self, workload: &Workload) -> Vec<&'static str> {
        let buckets =
            &workload.buckets[workload.position(&self.keys.start)..workload.position(&self.keys.end)];
        buckets.iter().flat_map(|bucket| &bucket.readings).copied().collect()
    }
}

pub fn measure<Q: Query>(bench: &Bench) -> Result<Vec<Row>> {
    let contenders = bench.contenders(Contender::is_embedded);
    let queries = |seed| Q::random(&bench.workload, seed).take(QUERIES).collect::<Vec<Q>>();
    let (covering, warm_up) = (Q::covering(&bench.workload), queries(WARM_UP_SEED));
    let rounds: Vec<Vec<Q>> = (0..bench.args.repeats).map(queries).collect();
    let mut rows = Vec::new();
    for (cache_mib, times_rocksdb) in CACHES {
        let settings = Settings { cache_bytes: cache_mib << 20, ..bench.settings(false) };
        let mut stores = BTreeMap::new();
        for &contender in &contenders {
            let store = contender.open(&bench.filled(contender)?, settings)?;
            // Twice, because some caches admit only what they have met before.
            covering.iter().chain(&covering).try_for_each(|query| query.run(&*store, &mut |_| {}))?;
            rate(&*store, &warm_up)?;
            for query in &warm_up[..VERIFIED] {
                verify(&bench.workload, &*store, query)
                    .with_context(|| format!("{}: {contender}", Q::NAME))?;
            }
            stores.insert(contender, store);
        }
        let label = format!("{}, {cache_mib} MB cache (thousands/s)", Q::NAME);
        let figures = bench.medians(&label, &contenders, |contender, round| {
            Ok((rate(&*stores[&contender], &rounds[round as usize])? / 1e3).into())
        })?;
        stores.into_values().try_for_each(Store::close)?;
        rows.push(Row::new(label, figures, Target::Rate(times_rocksdb, Contender::Rocksdb)));
    }
    Ok(rows)
}

/// Queries a second.
fn rate(store: &dyn Store, queries: &[impl Query]) -> Result<f64> {
    let start = Instant::now();
    let mut done = 0;
    for stretch in queries.chunks(100).cycle() {
        for query in stretch {
            query.run(store, &mut |bytes| _ = black_box(bytes))?;
        }
        done += stretch.len();
        if start.elapsed() >= TIMED {
            break;
        }
    }
    Ok(done as f64 / start.elapsed().as_secs_f64())
}

/// Checks that the store answers with the fleet's readings, byte for byte.
fn verify<Q: Query>(workload: &Workload, store: &dyn Store, query: &Q) -> Result<()> {
    let mut pieces = Vec::new();
    query.run(store, &mut |bytes| pieces.push(bytes.to_vec()))?;
    let array = Q::as_array(store, str::from_utf8(&pieces.join(&b','))?)?;
    let mut found: Vec<&str> =
        serde_json::from_str::<Vec<&RawValue>>(&array)?.into_iter().map(RawValue::get).collect();
    let mut expected = query.expected(workload);
    // Settee answers in time order and the peers in arrival order.
    found.sort_unstable();
    expected.sort_unstable();
    ensure!(found == expected, "got {} readings that are not the {} expected", found.len(), expected.len());
    Ok(())
}

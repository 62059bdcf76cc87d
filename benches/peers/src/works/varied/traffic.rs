//! A mix of traffic through the library beside RocksDB, and through the KV port beside memcached.

use std::time::Duration;

use anyhow::{Result, ensure};
use settee::Options;

use super::mixes::{Mix, Phases, Step};
use crate::bench::{Bench, timed};
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::rocksdb::Rocksdb;
use crate::stores::settee::UNSYNCED;
use crate::stores::{Contender, Store};
use crate::works::serve::client;
use crate::works::serve::process::Served;

/// Runs the phases on a new store, and gives the seconds of each.
type Run = fn(&Bench, &Phases, Contender) -> Result<Vec<f64>>;

pub fn measure(bench: &Bench, mix: &Mix) -> Result<Vec<Row>> {
    let (phases, mut rows) = ((mix.phases)(), Vec::new());
    let ways: [(_, Run, _); 2] =
        [("library", embedded, Contender::Rocksdb), ("KV", served, Contender::Memcached)];
    for (way, run, peer) in ways {
        let mut runs = [(Contender::Settee, Vec::new()), (peer, Vec::new())];
        for _ in 0..bench.args.repeats {
            for (side, runs) in &mut runs {
                runs.push(run(bench, &phases, *side)?);
                eprintln!("{}, {way}: {side} {:.3?} s", mix.name, runs[runs.len() - 1]);
            }
        }
        for (at, (phase, steps)) in phases.iter().enumerate() {
            let rate = |seconds: &Vec<f64>| Figure::from(steps.len() as f64 / seconds[at] / 1e3);
            let medians =
                runs.iter().map(|(side, runs)| (*side, Figure::median(runs.iter().map(rate).collect())));
            let label = format!("`{}`: {phase}, {way} (thousands a second)", mix.name);
            rows.push(Row::new(label, Figures::from_iter(medians), Target::Rate(1.0, peer)));
        }
    }
    Ok(rows)
}

fn each_phase(phases: &Phases, mut take: impl FnMut(&Step) -> Result<()>) -> Result<Vec<f64>> {
    phases.iter().map(|(_, steps)| Ok(timed(|| steps.iter().try_for_each(&mut take))?.1)).collect()
}

/// One call a step, unsynced.
fn embedded(bench: &Bench, phases: &Phases, side: Contender) -> Result<Vec<f64>> {
    let (dir, mut are_right) = (bench.folder()?, true);
    let cache_bytes = bench.settings(false).cache_bytes;
    let seconds = if side == Contender::Settee {
        let options = Options { durability: UNSYNCED, cache_bytes, ..Options::default() };
        let store = settee::Store::open_with(dir.path(), options)?;
        let items = store.ensure_collection("default._default.items")?;
        each_phase(phases, |step| {
            match step {
                Step::Set(key, value) => drop(items.upsert(key, value)?),
                Step::Get(key, value) => are_right &= items.get(key)?.value == **value,
                Step::Delete(key) => drop(items.remove(key)?),
            }
            Ok(())
        })?
    } else {
        let mut store = Rocksdb::open_for_items(dir.path(), cache_bytes)?;
        each_phase(phases, |step| match step {
            Step::Set(key, value) => store.put_all([(key.as_bytes(), &**value)].into_iter()),
            Step::Get(key, value) => store.get(key, &mut |found| are_right &= found == &**value),
            Step::Delete(key) => store.delete(key.as_bytes()),
        })?
    };
    ensure!(are_right, "{side} gave back a wrong value");
    Ok(seconds)
}

/// Pipelined on one connection.
fn served(bench: &Bench, phases: &Phases, side: Contender) -> Result<Vec<f64>> {
    let served = Served::temporary(bench, side)?;
    let mut client = served.client()?;
    let phase = |(_, steps): &(_, Vec<Step>)| {
        let requests = Vec::from_iter(steps.iter().map(|step| match step {
            Step::Set(key, value) => client::set(key, value),
            Step::Get(key, _) => client::get(key),
            Step::Delete(key) => client::delete(key),
        }));
        let (mut answered, mut are_right) = (steps.iter(), true);
        let rate = client.pipeline(&requests, Duration::ZERO, |found| {
            if let Some(Step::Get(_, value)) = answered.next() {
                are_right &= found == &**value;
            }
        })?;
        ensure!(are_right, "{side} gave back a wrong value");
        Ok(steps.len() as f64 / rate)
    };
    phases.iter().map(phase).collect()
}

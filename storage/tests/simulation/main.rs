//! Random work on a simulated disk that fails, fills up and loses power. `docs/durability.md` describes it.
//!
//! `SETTEE_SEEDS=FROM..TO` chooses the seeds. A range of one seed prints each step and each call to the disk.

mod disk;
mod file;
mod model;
mod process;
mod run;
mod threads;
mod work;

use std::ops::Range;

use disk::SyncOf;
use run::{Setup, Tally, run};

const DEFAULT_SEEDS: Range<u64> = 0..300;

fn chosen_seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SETTEE_SEEDS") else { return DEFAULT_SEEDS };
    let bounds = range.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    bounds.filter(|seeds| !seeds.is_empty()).expect("SETTEE_SEEDS must be like 0..1000")
}

fn passing(seed: u64, setup: Setup) -> Tally {
    let verdict = std::panic::catch_unwind(|| run(seed, setup)).unwrap_or(Err("a panic".into()));
    verdict.unwrap_or_else(|broken| panic!("SETTEE_SEEDS={seed}..{}: {broken}", seed + 1))
}

#[test]
fn every_seed_keeps_the_promises() {
    let seeds = chosen_seeds();
    let setup = Setup { is_traced: seeds.end - seeds.start == 1, ..Setup::default() };
    let tallies: Vec<_> = seeds.map(|seed| passing(seed, setup)).collect();
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    println!(
        "{} seeds: {} acknowledged writes, {} failed calls, {} kills, {} power cuts, {} crashes during recovery",
        tallies.len(),
        total(|tally| tally.writes),
        total(|tally| tally.failed_calls),
        total(|tally| tally.kills),
        total(|tally| tally.power_cuts),
        total(|tally| tally.crashes_in_recovery),
    );
}

#[test]
fn background_threads_keep_them_too() {
    for seed in chosen_seeds().step_by(10) {
        passing(seed, Setup { has_threads: true, ..Setup::default() });
    }
}

/// This seed opens a store whose last manifest is not durable, on a full disk, and then compacts it.
#[test]
fn a_compaction_with_nothing_to_do_still_makes_the_store_durable() {
    passing(35_490, Setup::default());
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        assert_eq!(passing(seed, Setup::default()), passing(seed, Setup::default()), "seed {seed}");
    }
}

#[test]
fn a_disk_that_ignores_any_one_kind_of_sync_is_caught() {
    for kind in [SyncOf::Log, SyncOf::Segment, SyncOf::Manifest, SyncOf::Folder] {
        let setup = Setup { ignored_sync: Some(kind), ..Setup::default() };
        assert!(DEFAULT_SEEDS.into_iter().any(|seed| run(seed, setup).is_err()), "{kind:?} went unnoticed");
    }
}

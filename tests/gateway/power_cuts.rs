//! The limit and the time to keep on storage's simulated disk, which fails calls, kills the process and loses power.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use settee::fs::FileSystem;
use settee::series::Forwarding;
use settee::{ManualClock, Options, Series, Store};

use crate::disk::{Disk, Fault, Mounted};
use crate::site::*;

const DIR: &str = "/store";

/// What has become of each reading, by its number.
#[derive(Default)]
struct Model {
    next: u64,
    hour: u64,
    /// Acknowledged, and not upstream.
    owed: BTreeSet<u64>,
    refusals: u64,
}

impl Model {
    /// Works until a fault ends the process, or for a while.
    fn run(&mut self, store: &Store, clock: &ManualClock, disk: &Mutex<Disk>, rng: &mut fastrand::Rng) {
        let Ok(series) = Series::existing(store, SCOPE) else { return };
        let readings = store.collection(&format!("{SCOPE}.readings")).unwrap();
        let is_linked = rng.bool();
        for _ in 0..60 {
            match rng.u8(..20) {
                _ if disk.lock().death.is_some() => return,
                0 | 1 if is_linked => {
                    self.owed.clear();
                    let _ = Forwarding::of(&readings).and_then(|it| it.unwrap().skip_backlog());
                }
                2 => _ = store.apply_retention(),
                3 if rng.u8(..4) == 0 => _ = store.compact(),
                _ => self.append(&series, rng),
            }
            self.hour += 1;
            clock.advance(HOUR);
        }
    }

    fn append(&mut self, series: &Series, rng: &mut fastrand::Rng) {
        let numbers = self.next..self.next + rng.u64(1..6);
        self.next = numbers.end;
        let batch = Vec::from_iter(numbers.clone().map(|number| {
            let (device, lateness) = (["a", "b", "c"][rng.usize(..3)], [0, 0, 0, 1, 30, 200][rng.usize(..6)]);
            (device, reading(device, self.hour.saturating_sub(lateness), number, rng.usize(..8000)))
        }));
        match series.append_all(batch) {
            Ok(_) => self.owed.extend(numbers),
            Err(error) => self.refusals += u64::from(error.is_disk_limit()),
        }
    }
}

#[test]
fn no_fault_loses_an_unforwarded_reading_or_takes_the_folder_past_its_limit() {
    let seeds = std::env::var("SETTEE_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    let (mut refusals, mut dropped) = (0, 0);
    for seed in 0..seeds {
        let (disk, clock) = (Arc::new(Mutex::new(Disk::new(seed))), Arc::new(ManualClock::at(START)));
        let (files, mut rng) = (Arc::new(Mounted(disk.clone())), fastrand::Rng::with_seed(seed));
        let (clock_in_use, file_system) = (clock.clone(), files.clone());
        let options =
            Options { file_system, clock: clock_in_use, background_threads: false, ..Options::default() };
        let open = || Store::open_with(DIR, options.clone()).unwrap();
        let (mut store, mut model) = (open(), Model::default());
        Series::open(&store, SCOPE).unwrap();
        Forwarding::start(&store.collection(&format!("{SCOPE}.readings")).unwrap(), UPSTREAM).unwrap();
        store.set_max_disk(Some(LIMIT), false).unwrap();
        store.set_keep(SCOPE, (seed % 2 == 1).then_some(HOUR * 40)).unwrap();
        for round in 0..12 {
            disk.lock().faults = vec![Fault::Error, Fault::Kill, Fault::PowerCut, Fault::PowerCut];
            disk.lock().risk = 0.002;
            model.run(&store, &clock, &disk, &mut rng);
            disk.lock().death.get_or_insert(Fault::PowerCut);
            drop(store);
            disk.lock().risk = 0.0;
            disk.lock().restart();

            // The process may have died in the middle of a merge, with all its working room in use.
            let names = files.list(Path::new(DIR)).unwrap();
            let taken: u64 = names.iter().map(|name| files.size(&Path::new(DIR).join(name)).unwrap()).sum();
            assert!(taken <= LIMIT, "seed {seed}, round {round}: the folder takes {taken}");
            store = open();
            let held = stored(&store);
            let lost = Vec::from_iter(model.owed.iter().filter(|number| !held.contains_key(number)));
            assert!(lost.is_empty(), "seed {seed}, round {round}: {lost:?} are lost");
        }
        // However it was left, forwarding is all that it takes to go on.
        let series = Series::open(&store, SCOPE).unwrap();
        Forwarding::all(&store).unwrap().pop().unwrap().skip_backlog().unwrap();
        let appended = series.append("a", reading("a", model.hour, model.next, 20_000));
        appended.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(store.check().unwrap().damage.is_empty(), "seed {seed}");
        (refusals, dropped) = (refusals + model.refusals, dropped + series.dropped().unwrap().buckets);
    }
    assert!(refusals > 0 && dropped > 0, "{refusals} appends were refused, and {dropped} buckets dropped");
}

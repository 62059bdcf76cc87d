//! A migration on storage's simulated disk, which fails calls, kills the process and loses power.

#[expect(dead_code)]
#[path = "../storage/tests/simulation/disk.rs"]
mod disk;
#[path = "../storage/tests/simulation/file.rs"]
mod file;

use std::ops::ControlFlow;
use std::sync::Arc;

use disk::{Disk, Fault, Mounted};
use parking_lot::Mutex;
use settee::lab::Fleet;
use settee::series::{MigrateOptions, Migration};
use settee::{Options, Series, Store};

const SCOPE: &str = "default._default";
const SOURCE: &str = "default._default.devices";

#[test]
fn each_reading_is_in_its_document_or_its_bucket_after_any_fault() {
    let fleet = Fleet { units: 8, chatty: 0, days: 0.2, ..Fleet::default() };
    let units = fleet.by_unit().map(|(unit, readings)| (unit, Vec::from_iter(readings.map(|it| it.json))));
    let units = Vec::from_iter(units);
    let migration = Migration::new(MigrateOptions::default()).unwrap();
    let mut half_done = 0;
    for seed in 0..12 {
        let disk = Arc::new(Mutex::new(Disk::new(seed)));
        let file_system = Arc::new(Mounted(disk.clone()));
        let options = Options { file_system, memtable_bytes: 2 << 10, ..Options::default() };
        let open = || Store::open_with("/store", options.clone()).unwrap();
        let mut store = open();
        for (unit, readings) in &units {
            let source = store.ensure_collection(SOURCE).unwrap();
            source.upsert(unit.key(), unit.monolith(Fleet::START, readings)).unwrap();
        }
        for risk in [0.03, 0.02, 0.01, 0.0] {
            disk.lock().faults = vec![Fault::Error, Fault::Kill, Fault::PowerCut, Fault::PowerCut];
            disk.lock().risk = risk;
            let source = store.collection(SOURCE).unwrap();
            let outcome = migration.run(&source, SCOPE, |_, _| ControlFlow::Continue(()));
            let is_complete = outcome.is_ok_and(|migrated| migrated.is_complete());
            assert!(is_complete || risk > 0.0);
            disk.lock().death.get_or_insert(Fault::PowerCut);
            drop((source, store));
            disk.lock().risk = 0.0;
            disk.lock().restart();

            store = open();
            let (series, source) = (Series::open(&store, SCOPE).unwrap(), store.collection(SOURCE).unwrap());
            let mut migrated = 0;
            for (unit, readings) in &units {
                let stored =
                    series.read(&unit.serial, ..).unwrap().map(|reading| format!("{:?}", reading.unwrap()));
                let (stored, document) = (Vec::from_iter(stored), source.get(unit.key()).unwrap().value);
                if document == unit.document(Fleet::START) {
                    assert_eq!(stored, *readings, "seed {seed}");
                    migrated += 1;
                } else {
                    assert_eq!(document, unit.monolith(Fleet::START, readings), "seed {seed}");
                    assert!(readings.starts_with(&stored) && !is_complete, "seed {seed}");
                }
            }
            half_done += usize::from((1..units.len()).contains(&migrated));
        }
    }
    println!("{half_done} runs were cut off with some documents migrated");
    assert!(half_done > 0, "no fault came in the middle");
}

//! Writers that share syncs, beside seals and compactions, while the disk fails.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use settee_storage::*;

use crate::disk::{Disk, Fault, Mounted};
use crate::run::FOLDER;

const ITEMS: &str = "default._default.items";
const WRITERS: usize = 4;
const ROUNDS: usize = 40;

#[test]
fn no_acknowledged_write_is_lost_when_a_shared_sync_fails() {
    let mut acknowledged_in_all = 0;
    for seed in 0..20 {
        let disk = Arc::new(Mutex::new(Disk::new(seed)));
        let file_system = Arc::new(Mounted(disk.clone()));
        let options = Options { memtable_bytes: 2000, file_system, ..Options::default() };
        let items = Store::open_with(FOLDER, options.clone()).unwrap().ensure_collection(ITEMS).unwrap();
        {
            let mut disk = disk.lock();
            (disk.risk, disk.sync_time) = (0.04, Duration::from_micros(50));
            disk.faults = [&[Fault::Error; 15][..], &[Fault::PowerCut]].concat();
        }
        let write = |writer: usize| -> Vec<String> {
            let keys = (0..ROUNDS).map(|round| format!("{writer}.{round}"));
            keys.filter(|key| items.insert(key, key).is_ok()).collect()
        };
        let acknowledged: Vec<_> = std::thread::scope(|scope| {
            let writers: Vec<_> = (0..WRITERS).map(|writer| scope.spawn(move || write(writer))).collect();
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        disk.lock().death = Some(Fault::PowerCut);
        drop(items);
        disk.lock().restart();
        disk.lock().risk = 0.0;

        let items = Store::open_with(FOLDER, options).unwrap().collection(ITEMS).unwrap();
        for key in &acknowledged {
            assert_eq!(items.get(key).unwrap().value, key, "seed {seed}");
        }
        acknowledged_in_all += acknowledged.len();
    }
    assert!(acknowledged_in_all > WRITERS * ROUNDS);
}

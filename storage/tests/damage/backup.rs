//! Backups: what they hold, and when they are refused.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use settee_storage::*;
use tempfile::TempDir;

use crate::ending::ending_after;
use crate::fixture::{DAYS, Fixture, flip, open};
use crate::support::{ITEMS, contents, files, unsynced};

#[test]
fn a_backup_is_one_moment_of_a_store_that_is_written_and_merged() {
    let store = Store::temp_with(Options { memtable_bytes: 4 << 10, ..unsynced() }).unwrap();
    let [list, counts] = [ITEMS, DAYS].map(|name| store.ensure_collection(name).unwrap());
    list.upsert("list", "[0]").unwrap();
    let (target, done) = (TempDir::new().unwrap(), AtomicBool::new(false));
    let backups = thread::scope(|scope| {
        scope.spawn(|| {
            for number in (1..).take_while(|_| !done.load(Ordering::Relaxed)) {
                let append = [MutateSpec::array_append("", format!("{number}"))];
                let mut batch = Batch::new();
                store
                    .apply(batch.mutate_in(&list, "list", &append).upsert(
                        &counts,
                        format!("{number:09}"),
                        "1",
                    ))
                    .unwrap();
            }
        });
        let backups = ["a", "b", "c", "d"].map(|name| {
            let before = store.snapshot().unwrap().seq();
            while store.snapshot().unwrap().seq() < before + 400 {
                thread::yield_now();
            }
            (name, before, store.backup(target.path().join(name)))
        });
        done.store(true, Ordering::Relaxed);
        backups
    });
    for (name, before, backup) in backups {
        let (seq, copy) = (backup.unwrap().seq, open(&target.path().join(name)));
        assert!(seq > before);
        assert_eq!((copy.snapshot().unwrap().seq(), copy.check().unwrap().damage), (seq, vec![]));
        let list: Vec<u64> =
            serde_json::from_slice(&copy.collection(ITEMS).unwrap().get("list").unwrap().value).unwrap();
        assert_eq!(list, Vec::from_iter(0..=seq / 2));
        assert_eq!(contents(&copy.collection(DAYS).unwrap()).unwrap().len() as u64, seq / 2);
    }
}

#[test]
fn a_folder_in_use_is_refused_and_damage_is_not_copied() {
    let fixture = Fixture::new();
    let (copy, target) = (fixture.copy(), TempDir::new().unwrap());
    flip(&copy.path().join(fixture.file(".seg", 2)), 30);
    let store = open(copy.path());
    assert!(matches!(store.backup(copy.path()), Err(Error::FolderNotEmpty(_))));
    assert!(matches!(store.backup(target.path()), Err(Error::Damaged { .. })));
    assert!(files(target.path(), "").is_empty());
}

#[test]
fn an_interrupted_backup_is_never_taken_for_a_whole_one() {
    let fixture = Fixture::new();
    let (ending, options) = ending_after(usize::MAX);
    let store = Store::open_with(fixture.folder.path(), options).unwrap();
    let mut unfinished = 0;
    for steps in 0.. {
        let target = TempDir::new().unwrap();
        ending.steps.store(steps, Ordering::Relaxed);
        let is_done = store.backup(target.path()).is_ok();
        match Store::open_with(target.path(), Options { create: false, ..unsynced() }) {
            Ok(copy) => fixture.assert_all_in(&copy),
            Err(Error::NoStore(_)) if !is_done => {}
            Err(Error::UnfinishedBackup(_)) if !is_done => unfinished += 1,
            Err(error) => panic!("after {steps} steps: {error}"),
        }
        if is_done {
            break;
        }
    }
    assert!(unfinished > 5);
}

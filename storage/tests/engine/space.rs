//! Space that comes back without anyone asking.

use std::sync::Arc;
use std::time::{Duration, Instant};

use settee_storage::*;
use tempfile::TempDir;

use crate::items_support::{Fixture, START, assert_fails, seconds};
use crate::support::{DAY, ITEMS, files};

const KEYS: u64 = 600;

/// Seals values that do not compress, and returns the size of the store.
fn fill(items: &Collection, expiry: Expiry) -> u64 {
    let (mut batch, mut random) = (Batch::new(), fastrand::Rng::with_seed(1));
    for key in 0..KEYS {
        let value: Vec<u8> = (0..400).map(|_| random.u8(..)).collect();
        batch.upsert_with(items, format!("{key:03}"), value, WriteOptions { expiry, ..Default::default() });
    }
    items.store().apply(&batch).unwrap();
    items.store().flush().unwrap();
    items.store().disk_bytes()
}

/// What a short command that writes does.
fn write_and_reopen(items: Fixture) -> Fixture {
    items.store.ensure_collection("b.s.other").unwrap().upsert("k", "1").unwrap();
    items.reopen()
}

fn segment_bytes(items: &Fixture) -> u64 {
    let stats = items.store.stats().unwrap().collections;
    stats.iter().find(|stats| stats.name.to_string() == ITEMS).unwrap().segment_bytes
}

#[test]
fn a_close_frees_a_fair_share_however_it_died() {
    let ways: [fn(&Collection, String); 4] = [
        |items, key| _ = items.remove(key).unwrap(),
        |items, key| _ = items.upsert(key, "1").unwrap(),
        |items, key| _ = items.touch(key, seconds(1)).unwrap(),
        |items, key| {
            if let Some(prefix) = key.strip_suffix("00") {
                let options = ExpireOptions { prefix: prefix.as_bytes(), only_unset: true };
                items.expire_with(seconds(1), options).unwrap();
            }
        },
    ];
    for kill in ways {
        let mut items = Fixture::new();
        let full = fill(&items, Expiry::Never);
        for (keys, least, most) in [(0..100, full - 100, full), (100..400, full / 4, full / 2)] {
            keys.for_each(|key| kill(&items, format!("{key:03}")));
            items.wait(1);
            items = write_and_reopen(items);
            assert!((least..=most).contains(&segment_bytes(&items)), "{} of {full}", segment_bytes(&items));
        }
        assert_eq!(items.get("599").unwrap().value.len(), 400);
    }
}

#[test]
fn a_process_that_only_reads_compacts_nothing() {
    let items = Fixture::new();
    fill(&items, seconds(5).into());
    let items = items.reopen();
    let before = files(items.store.dir(), ".seg");
    items.wait(5);
    assert_fails!(items.get("000"), Error::NotFound);
    assert_eq!(files(items.reopen().store.dir(), ".seg"), before);
}

#[test]
fn a_partition_that_is_all_gone_is_dropped_unread() {
    let items = Fixture::new();
    fill(&items, Expiry::Never);
    let segment = files(items.store.dir(), ".seg").remove(0);
    let items = items.reopen();
    items.expire(seconds(5)).unwrap();
    items.store.close().unwrap();
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[100..200_000].fill(0);
    std::fs::write(&segment, bytes).unwrap();
    items.wait(5 + 3 * DAY);
    assert_eq!(segment_bytes(&write_and_reopen(items.reopen())), 0);
    assert!(!segment.exists());
}

#[test]
fn a_lone_tombstone_goes_in_the_end() {
    for is_sealed in [false, true] {
        let items = Fixture::new();
        fill(&items, Expiry::Never);
        items.remove("000").unwrap();
        if is_sealed {
            items.store.flush().unwrap();
        }
        items.wait(3 * DAY - 1);
        let items = write_and_reopen(items);
        assert!(items.get_meta("000").is_ok());
        items.wait(DAY);
        assert_fails!(write_and_reopen(items).get_meta("000"), Error::NotFound);
    }
}

#[test]
fn nightly_rules_do_not_pile_up() {
    let mut items = Fixture::new();
    fill(&items, Expiry::Never);
    for _ in 0..30 {
        items.expire(seconds(30 * DAY)).unwrap();
        items.wait(DAY);
        items = items.reopen();
        let manifest = std::fs::read(items.store.dir().join("MANIFEST")).unwrap();
        assert!(String::from_utf8_lossy(&manifest).matches("only_unset").count() <= 8);
        assert!(items.store.stats().unwrap().log_bytes < 10 * 4096 + 4096);
    }
    let meta = items.get_meta("000").unwrap();
    assert_eq!((meta.rev, meta.expiry), (31, START + 59 * DAY));
}

#[test]
fn a_store_that_nobody_uses_frees_what_expires() {
    let store = Store::temp().unwrap();
    let full = fill(&store.ensure_collection(ITEMS).unwrap(), seconds(3).into());
    let started = Instant::now();
    let size = |path: &std::path::PathBuf| path.metadata().map_or(0, |file| file.len());
    while files(store.dir(), ".seg").iter().map(size).sum::<u64>() > full / 10 {
        assert!(started.elapsed() < seconds(60));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn without_threads_a_flush_does_the_work() {
    let (folder, clock) = (TempDir::new().unwrap(), Arc::new(ManualClock::at(seconds(START))));
    let options = Options { background_threads: false, clock: clock.clone(), ..Options::default() };
    let store = Store::open_with(folder.path(), options).unwrap();
    let full = fill(&store.ensure_collection(ITEMS).unwrap(), seconds(5).into());
    clock.advance(seconds(5));
    store.flush().unwrap();
    assert!(store.disk_bytes() < full / 10);
}

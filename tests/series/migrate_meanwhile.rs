//! A migration while others write, lock, interrupt and crash.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::RawValue;
use settee::series::{MigrateOptions, Migrated, Migration};
use settee::{Collection, Durability, Error, MutateSpec, Options, Series, Store, WriteOptions};

use crate::migrate::{KEY, holding, migrate, migrate_with, source, text};
use crate::support::{BUCKET, Fixture, SCOPE, at, reading};

/// Migrates, and calls `act` once when [`BUCKET`] has been written and the document is not yet changed.
fn between_copy_and_removal(fixture: &Fixture, act: impl FnOnce(&Collection) + Send) -> Migrated {
    let (old, readings, act) = (source(fixture), fixture.collection("readings"), Mutex::new(Some(act)));
    let migrated = Migration::new(MigrateOptions::default()).unwrap().run(&old, SCOPE, |_, _| {
        let mut act = act.lock().unwrap();
        act.take_if(|_| readings.exists(BUCKET).unwrap()).into_iter().for_each(|act| act(&old));
        ControlFlow::Continue(())
    });
    assert!(act.lock().unwrap().is_none());
    migrated.unwrap()
}

fn with_two_readings() -> Fixture {
    let fixture = Fixture::new();
    source(&fixture).upsert(KEY, holding(&[reading(1, 1), reading(2, 2)])).unwrap();
    fixture
}

fn elements(source: &Collection, key: &str) -> Vec<String> {
    #[derive(serde::Deserialize)]
    struct Document {
        #[serde(default)]
        readings: Vec<Box<RawValue>>,
    }
    let document: Document = serde_json::from_str(&text(source, key)).unwrap();
    document.readings.iter().map(|element| element.get().to_owned()).collect()
}

#[test]
fn whatever_changes_after_the_copy_is_kept() {
    let fixture = with_two_readings();
    let migrated = between_copy_and_removal(&fixture, |old| {
        old.mutate_in(KEY, &[MutateSpec::upsert("site", r#""b""#)]).unwrap();
    });
    assert_eq!((migrated.readings, text(&source(&fixture), KEY)), (2, r#"{"site":"b"}"#.into()));

    let fixture = with_two_readings();
    let migrated = between_copy_and_removal(&fixture, |old| {
        old.upsert(KEY, holding(&[reading(3, 3), reading(2, 20), reading(1, 1), "true".into()])).unwrap();
    });
    assert_eq!((migrated.documents, migrated.readings, migrated.left), (1, 4, 1));
    assert_eq!(fixture.read("d", ..), [reading(1, 1), reading(2, 2), reading(2, 20), reading(3, 3)]);
    assert_eq!(text(&source(&fixture), KEY), holding(&["true"]));

    let fixture = with_two_readings();
    between_copy_and_removal(&fixture, |old| _ = old.upsert(KEY, "binary").unwrap());
    assert_eq!(text(&source(&fixture), KEY), "binary");

    let fixture = with_two_readings();
    between_copy_and_removal(&fixture, |old| _ = old.remove(KEY).unwrap());
    assert!(!source(&fixture).exists(KEY).unwrap());
}

#[test]
fn a_writer_that_was_seen_appending_keeps_its_array() {
    let fixture = with_two_readings();
    let migrated = between_copy_and_removal(&fixture, |old| {
        old.mutate_in(KEY, &[MutateSpec::array_append("readings", reading(3, 3))]).unwrap();
    });
    assert_eq!((migrated.readings, migrated.is_complete()), (3, true));
    assert_eq!(text(&source(&fixture), KEY), holding(&[""]));
}

#[test]
fn nothing_is_removed_that_does_not_read_back() {
    let fixture = with_two_readings();
    let readings = fixture.collection("readings");
    let migrated = between_copy_and_removal(&fixture, |_| {
        readings.mutate_in(BUCKET, &[MutateSpec::replace("readings[1].v", "9")]).unwrap();
    });
    assert_eq!((migrated.documents, migrated.skipped), (0, 1));
    assert!(migrated.leftovers[0].reason.starts_with("1 of its readings"), "{migrated:?}");
    assert_eq!(elements(&source(&fixture), KEY).len(), 2);
}

#[test]
fn locks_are_waited_for_and_reported_if_they_last() {
    for (collection, key) in [("old", KEY), ("readings", BUCKET)] {
        let fixture = with_two_readings();
        fixture.add(&[reading(0, 0)]);
        let (old, holder) = (source(&fixture), fixture.collection(collection));
        let locked = holder.get_and_lock(key, Duration::from_secs(30)).unwrap();
        let impatient = MigrateOptions { lock_patience: Duration::from_millis(10), ..Default::default() };
        assert!(migrate_with(&old, impatient).leftovers[0].reason.contains("locked"));
        assert_eq!(elements(&old, KEY).len(), 2);

        thread::scope(|scope| {
            let migration = scope.spawn(|| migrate(&old));
            thread::sleep(Duration::from_millis(100));
            let value =
                String::from_utf8_lossy(&locked.value).replace("]}", &format!(",{}]}}", reading(3, 3)));
            holder
                .replace_with(key, value, WriteOptions { cas: Some(locked.meta.cas), ..Default::default() })
                .unwrap();
            assert!(migration.join().unwrap().is_complete());
        });
        assert_eq!(fixture.read("d", ..), [0, 1, 2, 3].map(|minute| reading(minute, minute)));
        assert!(elements(&old, KEY).is_empty());
    }
}

#[test]
fn writers_that_never_pause_lose_nothing_and_do_not_hold_it_up() {
    let fixture = Fixture::with(Options { durability: Durability::Never, ..Options::default() });
    let old = source(&fixture);
    let numbered = |number: u64| {
        at(&jiff::Timestamp::from_second(1_790_000_000 + number as i64 * 60).unwrap().to_string())
    };
    let first = Vec::from_iter((0..2000).map(numbered));
    old.upsert(KEY, holding(&first)).unwrap();
    let (next, is_over) = (AtomicU64::new(2000), AtomicBool::new(false));
    let append = |json: &str| {
        old.mutate_in(KEY, &[MutateSpec::array_append("readings", json).create_parents()]).unwrap();
    };
    let replace = |json: &str| loop {
        let item = old.get(KEY).unwrap();
        let value =
            String::from_utf8_lossy(&item.value).replacen('[', &format!("[{json},"), 1).replace(",]", "]");
        let options = WriteOptions { cas: Some(item.meta.cas), ..Default::default() };
        match old.replace_with(KEY, value, options) {
            _ if is_over.load(Ordering::SeqCst) || !item.value.contains(&b'[') => {
                // It may or may not have gone in, and a repeat does no harm.
                return append(json);
            }
            Err(Error::CasMismatch) => {}
            Ok(_) => return,
            Err(cause) => panic!("{cause}"),
        }
    };
    thread::scope(|scope| {
        for write in [&append as &(dyn Fn(&str) + Sync), &replace] {
            scope.spawn(|| {
                while !is_over.load(Ordering::SeqCst) {
                    write(&numbered(next.fetch_add(1, Ordering::SeqCst)));
                }
            });
        }
        while next.load(Ordering::SeqCst) < 2010 {
            thread::yield_now();
        }
        let migrated = migrate(&old);
        is_over.store(true, Ordering::SeqCst);
        assert!(migrated.is_complete() && migrated.readings > 2000, "{migrated:?}");
    });
    assert!(fixture.read("d", ..).starts_with(&first));
    migrate(&old);
    assert!(fixture.read("d", ..).into_iter().eq((0..next.into_inner()).map(numbered)));
}

/// A reading of one of a few times and values, in one of its spellings, and what is stored for it.
fn element() -> impl Strategy<Value = (String, Option<String>)> {
    (0..6_u8, 0..40_i64, 0..2).prop_map(|(form, step, v)| {
        let epoch = 1_796_000_000 + step * 7000;
        let time = jiff::Timestamp::from_second(epoch).unwrap();
        let plain = format!(r#"{{"ts":"{time}","v":{v}}}"#);
        match form {
            0 => (format!(r#"{{"ts":"day {step}"}}"#), None),
            1 => (format!(r#"{{"ts":{epoch}}}"#), Some(format!(r#"{{"ts":"{time}","tsRaw":{epoch}}}"#))),
            2 => (plain.replace(',', ",\n  "), Some(plain)),
            _ => (plain.clone(), Some(plain)),
        }
    })
}

/// The readings of a device, in its buckets and then in its document.
fn places(store: &Store, collection: &str, device: usize) -> (Vec<String>, Vec<String>) {
    let readings = Series::existing(store, SCOPE).unwrap().read(&device.to_string(), ..).unwrap();
    let stored = readings.map(|reading| String::from_utf8(reading.unwrap().json().into()).unwrap());
    let source = store.collection(&format!("{SCOPE}.{collection}")).unwrap();
    (stored.collect(), elements(&source, &format!("device::{device}")))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_is_lost_or_doubled(
        arrays in prop::collection::vec(prop::collection::vec(element(), 0..30), 1..6),
        appends in prop::collection::vec((0..6_usize, element()), 0..12),
        collection in prop::sample::select(vec!["old", "devices"]),
        stop_after in 0..20_usize,
        memtable_bytes in prop::sample::select(vec![4 << 10, 32 << 20]),
    ) {
        let fixture = Fixture::with(Options { memtable_bytes, durability: Durability::Never, ..Options::default() });
        let old = fixture.store.ensure_collection(&format!("{SCOPE}.{collection}")).unwrap();
        for (device, array) in arrays.iter().enumerate() {
            old.upsert(format!("device::{device}"), holding(&Vec::from_iter(array.iter().map(|it| &it.0)))).unwrap();
        }
        let count = arrays.len();
        // Each report of progress is a moment to append, to look, and at last to interrupt.
        let world = Mutex::new((arrays, appends, 0));
        Migration::new(MigrateOptions::default()).unwrap().run(&old, SCOPE, |_, _| {
            let (arrays, appends, steps) = &mut *world.lock().unwrap();
            if let Some((device, element)) = appends.pop() {
                let append = MutateSpec::array_append("readings", &element.0).create_parents();
                old.mutate_in(format!("device::{}", device % count), &[append]).unwrap();
                arrays[device % count].push(element);
            }
            *steps += 1;
            if *steps > stop_after { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }).unwrap();
        let arrays = &world.lock().unwrap().0;
        for (device, array) in arrays.iter().enumerate() {
            let (stored, held) = places(&fixture.store, collection, device);
            for (element, reading) in array {
                prop_assert!(held.contains(element) || reading.as_ref().is_some_and(|it| stored.contains(it)));
            }
        }

        migrate(&old);
        let fixture = fixture.reopen();
        for (device, array) in arrays.iter().enumerate() {
            let (mut stored, held) = places(&fixture.store, collection, device);
            stored.sort();
            let dated = BTreeSet::from_iter(array.iter().filter_map(|it| it.1.clone()));
            prop_assert_eq!(stored, Vec::from_iter(dated));
            prop_assert_eq!(held, Vec::from_iter(array.iter().filter(|it| it.1.is_none()).map(|it| it.0.clone())));
        }
    }
}

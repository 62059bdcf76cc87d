//! Checkpoints and the advanced clock of a temporary store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use settee_storage::*;

use crate::support::{DAY, ITEMS, files};

fn state(items: &Collection) -> BTreeMap<Bytes, (Bytes, Cas, u32)> {
    let all = items.scan(KeyRange::all()).unwrap().map(Result::unwrap);
    all.map(|item| (item.key, (item.value, item.meta.cas, item.meta.expiry))).collect()
}

#[test]
fn any_checkpoint_comes_back_whole_after_seals_merges_and_other_restores() {
    for background_threads in [false, true] {
        let options = Options { memtable_bytes: 2048, background_threads, ..Options::default() };
        let store = Store::temp_with(options).unwrap();
        let items = store.ensure_collection(ITEMS).unwrap();
        let (mut random, mut saved, mut last) = (fastrand::Rng::with_seed(1), Vec::new(), (Cas(0), 0));
        for step in 0..1500 {
            let key = format!("key{}", random.u8(..40));
            match random.u8(..100) {
                0..5 => saved.push((store.checkpoint().unwrap(), state(&items))),
                5..11 if !saved.is_empty() => {
                    let (checkpoint, expected) = &saved[random.usize(..saved.len())];
                    store.restore(checkpoint).unwrap();
                    assert_eq!(state(&items), *expected, "at step {step}");
                }
                11..15 if !saved.is_empty() => _ = saved.swap_remove(random.usize(..saved.len())),
                15 => store.compact().unwrap(),
                16 => _ = items.expire(Duration::from_secs(random.u64(1..9) * u64::from(DAY))).unwrap(),
                17 => store.advance_clock(Duration::from_secs(DAY.into())).unwrap(),
                18..24 => _ = items.remove(&key),
                24..60 => _ = items.mutate_in(&key, &[MutateSpec::array_append("list", step.to_string())]),
                _ => {
                    let made = items.upsert(&key, format!(r#"{{"list":[{step}]}}"#)).unwrap();
                    assert!(made.cas > last.0 && made.seq > last.1);
                    last = (made.cas, made.seq);
                }
            }
        }
        assert_eq!(store.check().unwrap().damage, []);
        let copy = tempfile::tempdir().unwrap();
        store.restore(&saved[0].0).unwrap();
        store.backup(copy.path()).unwrap();
        assert_eq!(Store::open(copy.path()).unwrap().check().unwrap().damage, []);
    }
}

#[test]
fn a_restore_under_writers_leaves_nothing_of_what_came_before_it() {
    let store = Store::temp_with(Options { memtable_bytes: 4096, ..Options::default() }).unwrap();
    let [items, noise] = [ITEMS, "default._default.noise"].map(|name| store.ensure_collection(name).unwrap());
    items.upsert("kept", "0").unwrap();
    let (checkpoint, expected, stop) = (store.checkpoint().unwrap(), state(&items), AtomicBool::new(false));
    let all_clean = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0_u32..).take_while(|_| !stop.load(Ordering::Relaxed)) {
                noise.upsert(number.to_string(), [b'1'; 500]).unwrap();
            }
        });
        let all_clean = (0..100).all(|_| {
            let before = state(&items);
            (0..30).for_each(|number| _ = items.upsert(number.to_string(), [b'1'; 500]));
            store.restore(&checkpoint).is_ok() && before == expected
        });
        stop.store(true, Ordering::Relaxed);
        all_clean
    });
    store.compact().unwrap();
    assert!(all_clean && state(&items) == expected);
}

#[test]
fn files_stay_for_as_long_as_a_checkpoint_needs_them() {
    let store = Store::temp_with(Options { background_threads: false, ..Options::default() }).unwrap();
    let items = store.ensure_collection(ITEMS).unwrap();
    let write = |value| items.upsert("key", value).and_then(|_| store.compact()).unwrap();
    write("1");
    let (checkpoint, first) = (store.checkpoint().unwrap(), files(store.dir(), ".seg"));
    write("2");
    assert_eq!(files(store.dir(), ".seg").len(), 2);
    store.restore(&checkpoint).unwrap();
    assert_eq!(files(store.dir(), ".seg"), first);
    write("3");
    drop(checkpoint);
    assert!(!first[0].exists() && files(store.dir(), ".seg").len() == 1);
}

#[test]
fn keyspaces_locks_and_the_clock_come_back_but_no_id_is_used_twice() {
    let store = Store::temp().unwrap();
    let items = store.ensure_collection(ITEMS).unwrap();
    items.upsert("locked", "1").unwrap();
    let lock = items.get_and_lock("locked", Duration::from_secs(30)).unwrap().meta.cas;
    let checkpoint = store.checkpoint().unwrap();

    store.advance_clock(Duration::from_secs(400 * u64::from(DAY))).unwrap();
    let cas = items.upsert("locked", "2").unwrap().cas;
    assert!(cas.0 > lock.0 + 400 * 86_400_000_000_000 - (1 << 20), "an advance is trusted at once");
    store.drop_collection(ITEMS).unwrap();
    let later = store.ensure_collection("other._default.later").unwrap();
    let revision = store.catalog().revision();

    store.restore(&checkpoint).unwrap();
    assert!(store.clock_ahead().is_zero() && store.now() < cas.0 && store.catalog().revision() > revision);
    assert!(matches!(items.upsert("locked", "3"), Err(Error::Locked)));
    items.unlock("locked", lock).unwrap();
    assert!(matches!(later.get("key"), Err(Error::CollectionDropped)));
    assert!(store.ensure_collection("other._default.later").unwrap().id() > later.id());
}

#[test]
fn only_a_temporary_store_can_do_this_and_only_with_its_own_checkpoints() {
    let dir = tempfile::tempdir().unwrap();
    let (lasting, temporary) = (Store::open(dir.path()).unwrap(), Store::temp().unwrap());
    assert!(lasting.checkpoint().is_err() && lasting.advance_clock(Duration::from_secs(1)).is_err());
    assert!(lasting.restore(&temporary.checkpoint().unwrap()).is_err());
    assert!(temporary.advance_clock(Duration::MAX).is_err() && temporary.clock_ahead().is_zero());
}

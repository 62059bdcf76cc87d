//! Expiry, refusals, locks, batches and threads.

mod items_support;

use std::thread;
use std::time::Duration;

use items_support::*;
use settee_storage::limits::MAX_VALUE_BYTES;
use settee_storage::*;

#[test]
fn a_duration_may_pass_30_days_but_not_2106() {
    let items = Fixture::with("1");
    for (expiry, stored) in [
        (Expiry::After(seconds(90 * 86_400)), START + 90 * 86_400),
        (Expiry::After(Duration::from_millis(1)), START + 1),
        (Expiry::After(Duration::ZERO), 0),
        (Expiry::At(u32::MAX.into()), u32::MAX),
        (Expiry::Never, 0),
    ] {
        let touched = items.get_and_touch("k", expiry).unwrap();
        assert_eq!((touched.meta.expiry, &touched.value[..]), (stored, &b"1"[..]));
    }
    for expiry in [Expiry::After(Duration::MAX), Expiry::After(seconds(u32::MAX)), Expiry::At(1 << 32)] {
        assert_fails!(items.touch("k", expiry), Error::ExpiryTooLate);
    }
}

#[test]
fn an_expired_item_behaves_as_its_tombstone() {
    let items = Fixture::new();
    items.upsert_with("k", "1", expiring(seconds(5))).unwrap();
    items.add_xattrs();
    items.get_and_lock("k", seconds(30)).unwrap();
    items.wait(5);
    assert_fails!(items.get("k"), Error::NotFound);
    assert_fails!(items.touch("k", Expiry::Never), Error::NotFound);
    assert_fails!(items.replace("k", "2"), Error::NotFound);
    assert_fails!(items.remove("k"), Error::NotFound);
    assert_fails!(items.increment("k", 1), Error::NotFound);
    assert_fails!(items.append("k", "2"), Error::NotStored);
    let meta = items.get_meta("k").unwrap();
    assert_eq!((meta.removal(), meta.size), (Some(Removal::Expiry), 0));
    assert_eq!(items.look(LookupSpec::body()), Err(PathError::NotFound));

    let on_tombstone = MutateOptions { access_deleted: true, ..Default::default() };
    assert!(items.mutate_in_with("k", &[set_xattr("_note", "3")], on_tombstone).unwrap().deleted);
    assert_eq!(items.xattr_names(), ["_system", "_note"]);
    items.insert("k", "2").unwrap();
    let meta = items.get_meta("k").unwrap();
    assert_eq!((meta.rev, meta.expiry), (4, 0));
}

#[test]
fn eviction_leaves_a_tombstone_that_says_so() {
    let items = Fixture::with("1");
    items.evict("k").unwrap();
    assert_eq!(items.reopen().get_meta("k").unwrap().removal(), Some(Removal::Eviction));
}

#[test]
fn a_refused_write_changes_nothing_not_even_the_cas() {
    let items = Fixture::with(r#"{"a":[1]}"#);
    let state = |items: &Fixture| {
        let Item { value, meta, .. } = items.get("k").unwrap();
        (value, meta.cas, meta.rev, meta.seq, meta.expiry, meta.xattrs().clone())
    };
    let before = state(&items);
    assert_fails!(items.insert("k", "2"), Error::Exists);
    assert_fails!(items.remove_with("k", Some(Cas(1))), Error::CasMismatch);
    assert_fails!(items.upsert_with("k", "2", expiring(Duration::MAX)), Error::ExpiryTooLate);
    assert_fails!(items.increment("k", 1), Error::NotACounter);
    assert_fails!(items.prepend("k", vec![0; MAX_VALUE_BYTES]), Error::ValueTooLarge { .. });
    let error = items.upsert("k", vec![0; MAX_VALUE_BYTES + 1]).unwrap_err();
    assert!(error.to_string().contains("20 MiB"), "{error}");
    assert_eq!(state(&items), before);
    assert_eq!(state(&items.reopen()), before);
}

#[test]
fn array_appends_stop_exactly_at_the_value_limit() {
    let items = Fixture::with(format!("[{}]", json_string(MAX_VALUE_BYTES - 6)));
    let append = |value| items.mutate_in("k", &[MutateSpec::array_append("", value)]);
    assert_fails!(append("1234"), Error::ValueTooLarge { .. });
    append("1").unwrap();
    assert_fails!(append("23"), Error::ValueTooLarge { .. });
    append("2").unwrap();
    let value = items.get("k").unwrap().value;
    assert!(value.len() == MAX_VALUE_BYTES && value.ends_with(b"\",1,2]"));
}

#[test]
fn a_lock_outlasts_refused_writes_and_failed_batches() {
    let items = Fixture::with("{}");
    let lock = items.get_and_lock("k", seconds(10)).unwrap().meta.cas;
    let under_lock = MutateOptions { cas: Some(lock), ..Default::default() };
    assert_fails!(items.mutate_in_with("k", &[MutateSpec::remove("a")], under_lock), Error::Path { .. });
    let mut batch = Batch::new();
    batch.replace_with(&items, "k", "1", with_cas(lock)).increment(&items, "k", 1);
    assert_fails!(
        items.store.apply(batch.clone().remove(&items, "missing")),
        Error::InBatch { index: 2, .. }
    );
    items.store.flush().unwrap();
    assert_fails!(items.upsert("k", "5"), Error::Locked);

    items.store.apply(&batch).unwrap();
    assert_eq!(items.increment("k", 1).unwrap().value, 3);
}

#[test]
fn a_lock_is_on_one_collection_and_ends_with_the_process() {
    let items = Fixture::with("1");
    items.get_and_lock("k", seconds(10)).unwrap();
    {
        let other = items.store.ensure_collection("default._default.other").unwrap();
        other.upsert("k", "1").unwrap();
        other.upsert("k", "2").unwrap();
    }
    items.reopen().upsert("k", "2").unwrap();
}

#[test]
fn a_clock_that_is_set_back_does_not_prolong_a_lock_for_hours() {
    let items = Fixture::with("1");
    items.get_and_lock("k", seconds(10)).unwrap();
    items.clock.set(seconds(START - 2));
    assert_fails!(items.upsert("k", "2"), Error::Locked);
    items.clock.set(seconds(START - 7200));
    items.wait(10);
    items.upsert("k", "2").unwrap();
}

#[test]
fn a_batch_spans_collections_and_sees_its_own_writes() {
    let items = Fixture::with("old");
    {
        let other = items.store.ensure_collection("default._default.other").unwrap();
        let append = [MutateSpec::array_append("a", "2")];
        let mut batch = Batch::new();
        batch.remove(&items, "k").insert(&items, "k", "1").append(&items, "k", "0").decrement(&items, "k", 1);
        batch
            .insert(&other, "k", r#"{"a":[1]}"#)
            .mutate_in(&other, "k", &append)
            .mutate_in(&other, "k", &append);
        batch.touch(&other, "k", seconds(5));
        let made = items.store.apply(&batch).unwrap();
        assert!(made.len() == batch.len() && made.is_sorted_by(|a, b| a.cas < b.cas && a.seq < b.seq));
        assert_eq!(other.get_meta("k").unwrap().cas, made[7].cas);
    }
    let items = items.reopen();
    let other = items.store.ensure_collection("default._default.other").unwrap().get("k").unwrap();
    assert_eq!(items.text("k"), "9");
    assert_eq!((other.value, other.meta.rev, other.meta.expiry), (r#"{"a":[1,2,2]}"#.into(), 4, START + 5));
}

#[test]
fn a_failed_batch_makes_none_of_its_writes() {
    let items = Fixture::with("[1]");
    let before = items.edit(MutateSpec::array_append("", "2")).unwrap();
    let mut batch = Batch::new();
    batch.upsert(&items, "new", "1").mutate_in(&items, "k", &[MutateSpec::array_append("", "3")]);
    let error = items.store.apply(batch.insert(&items, "k", "1")).unwrap_err();
    assert!(matches!(error, Error::InBatch { index: 2, cause } if matches!(*cause, Error::Exists)));
    drop(batch);
    assert_eq!(items.text("k"), before);
    assert_fails!(items.get_meta("new"), Error::NotFound);
    assert_eq!(items.edit(MutateSpec::array_append("", "4")).unwrap(), "[1,2,4]");
    let items = items.reopen();
    assert_eq!(items.text("k"), "[1,2,4]");
    assert_fails!(items.get_meta("new"), Error::NotFound);
}

#[test]
fn a_batch_may_be_empty_but_not_for_another_store() {
    let (ours, theirs) = (Fixture::new(), Fixture::new());
    assert_eq!(ours.store.apply(&Batch::new()).unwrap(), []);
    assert_fails!(ours.store.apply(Batch::new().upsert(&theirs, "k", "1")), Error::InvalidArgument(_));
}

#[test]
fn a_dropped_collection_refuses_every_call() {
    let items = Fixture::with("1");
    items.get_and_lock("k", seconds(10)).unwrap();
    items.store.drop_collection("default._default.items").unwrap();
    assert_fails!(items.get("k"), Error::CollectionDropped);
    assert_fails!(items.upsert("k", "2"), Error::CollectionDropped);
    items.store.ensure_collection("default._default.items").unwrap().insert("k", "3").unwrap();
}

#[test]
fn threads_lose_no_updates_while_seals_and_compactions_run() {
    const THREADS: usize = 6;
    const ROUNDS: usize = 100;
    // The memtable is sealed every few writes, so compactions run throughout.
    let store = Store::temp_with(Options { memtable_bytes: 1000, ..Options::default() }).unwrap();
    let items = store.ensure_collection("default._default.items").unwrap();
    for (key, value) in
        [("bytes", ""), ("both", "0"), ("cas", "0"), ("lock", "0"), ("counter", "0"), ("array", "[]")]
    {
        items.upsert(key, value).unwrap();
    }
    let add_one = |key: &str, read: &dyn Fn() -> Result<Item>| loop {
        let written = read().and_then(|item| {
            let number: usize = serde_json::from_slice(&item.value).unwrap();
            items.replace_with(key, (number + 1).to_string(), with_cas(item.meta.cas))
        });
        match written {
            Err(Error::CasMismatch | Error::Locked) => thread::yield_now(),
            other => break other.unwrap(),
        }
    };
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for _ in 0..ROUNDS {
                    add_one("cas", &|| items.get("cas"));
                    add_one("lock", &|| items.get_and_lock("lock", seconds(30)));
                    items.increment("counter", 1).unwrap();
                    items.mutate_in("array", &[MutateSpec::array_append("", "1")]).unwrap();
                    items.append("bytes", "x").unwrap();
                    add_one("both", &|| items.get("both"));
                    items.increment("both", 1).unwrap();
                }
            });
        }
    });
    assert!(store.stats().unwrap().segment_bytes > 0);
    assert_eq!(items.get("bytes").unwrap().value.len(), THREADS * ROUNDS);
    assert_eq!(items.get("both").unwrap().value, (2 * THREADS * ROUNDS).to_string());
    let total = (THREADS * ROUNDS).to_string();
    for key in ["cas", "lock", "counter"] {
        assert_eq!(items.get(key).unwrap().value, total, "{key}");
    }
    assert_eq!(items.lookup_in("array", &[LookupSpec::count("")]).unwrap().values, [Ok(total.into())]);
}

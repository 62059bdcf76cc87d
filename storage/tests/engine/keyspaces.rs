//! Creating and dropping keyspaces, and what that does to their items and files.

use settee_storage::*;

use crate::items_support::{Fixture, START, assert_fails, expiring, seconds};
use crate::support::{DAY, ITEMS, contents, files};

#[test]
fn a_dropped_keyspace_takes_its_items_and_files_with_it() {
    let drops: [fn(&Store) -> Result<()>; 3] = [
        |store| store.drop_collection("b.s.c"),
        |store| store.drop_scope("b", "s"),
        |store| store.drop_bucket("b"),
    ];
    for drop_it in drops {
        let fixture = Fixture::new();
        let old = fixture.store.ensure_collection("b.s.c").unwrap();
        old.upsert("sealed", "1").unwrap();
        fixture.store.flush().unwrap();
        old.upsert("logged", "2").unwrap();
        drop_it(&fixture.store).unwrap();
        assert!(files(fixture.store.dir(), ".seg").is_empty());
        assert_fails!(fixture.store.collection("b.s.c"), Error::CollectionNotFound(_));

        assert_eq!(contents(&fixture.store.ensure_collection("b.s.c").unwrap()).unwrap(), []);
        assert_fails!(old.get("sealed"), Error::CollectionDropped);
        assert_fails!(old.upsert("new", "3"), Error::CollectionDropped);
        assert_fails!(old.scan(KeyRange::all()), Error::CollectionDropped);
        drop(old);
        assert_eq!(contents(&fixture.reopen().store.collection("b.s.c").unwrap()).unwrap(), []);
    }
}

#[test]
fn a_collection_that_has_been_emptied_leaves_no_file() {
    let items = Fixture::with("1");
    items.remove("k").unwrap();
    items.wait(3 * DAY);
    items.store.compact().unwrap();
    assert!(files(items.store.dir(), ".seg").is_empty());
}

#[test]
fn a_compaction_under_a_clock_that_is_ahead_does_not_stop_time() {
    let items = Fixture::new();
    items.upsert_with("erased", "1", expiring(seconds(DAY))).unwrap();
    items.wait(10_000 * DAY);
    items.store.compact().unwrap();
    items.clock.set(seconds(START));
    let items = items.reopen();
    assert_fails!(items.touch("erased", Expiry::Never), Error::NotFound);
    items.upsert_with("new", "1", expiring(seconds(5))).unwrap();
    items.wait(5);
    assert_fails!(items.get("new"), Error::NotFound);
}

#[test]
fn names_are_checked_and_cannot_be_taken_twice() {
    let store = Store::temp().unwrap();
    for name in ["items", "b.s._c", "b.%s.c", "b.s.", ".b.s.c", "b.s.é"] {
        assert_fails!(store.ensure_collection(name), Error::InvalidName { .. });
    }
    assert!(store.catalog().buckets().is_empty());
    assert_eq!(store.ensure_collection("a.b.s.c").unwrap().info().unwrap().name.bucket, "a.b");
    assert_fails!(store.create_bucket("a.b", Default::default()), Error::BucketExists(_));
    assert_fails!(store.create_scope("a.b", "s"), Error::ScopeExists(_));
    assert_fails!(store.create_collection("a.b.s.c", Default::default()), Error::CollectionExists(_));
    assert_fails!(store.create_collection("a.b.t.c", Default::default()), Error::ScopeNotFound(_));
}

#[test]
fn partitioning_is_kept_and_is_fixed_by_the_first_write() {
    let items = Fixture::new();
    let by_day = CollectionSettings { partitioning: Partitioning::Day, ..Default::default() };
    items.set(by_day).unwrap();
    items.upsert("k::a::20261201", "1").unwrap();
    let items = items.reopen();
    assert_eq!(items.info().unwrap().settings, by_day);
    assert_fails!(items.set(CollectionSettings::default()), Error::InvalidArgument(_));
}

#[test]
fn snapshots_see_whole_batches_while_seals_and_compactions_run() {
    let store = Store::temp_with(Options { memtable_bytes: 4096, ..Options::default() }).unwrap();
    let both = [ITEMS, "b.s.other"].map(|name| store.ensure_collection(name).unwrap());
    both.iter().for_each(|collection| _ = collection.upsert("list", "[0]").unwrap());
    let append = |value: usize| {
        let (mut batch, specs) = (Batch::new(), [MutateSpec::array_append("", value.to_string())]);
        both.iter().for_each(|collection| _ = batch.mutate_in(collection, "list", &specs));
        store.apply(&batch).unwrap();
    };
    std::thread::scope(|scope| {
        let writers =
            [0, 1].map(|writer| scope.spawn(move || (1..=500).for_each(|n| append(2 * n - writer))));
        while writers.iter().any(|writer| !writer.is_finished()) {
            let snapshot = store.snapshot().unwrap();
            let [first, second] = both.each_ref().map(|items| snapshot.get(items, "list").unwrap().value);
            assert_eq!(first, second);
        }
    });
    let mut list: Vec<usize> = serde_json::from_slice(&both[0].get("list").unwrap().value).unwrap();
    list.sort_unstable();
    assert_eq!(list, (0..=1000).collect::<Vec<_>>());
}

#[test]
fn definitions_last_until_their_owner_is_dropped() {
    let fixture = Fixture::new();
    let id = fixture.store.ensure_collection("b.s.c").unwrap().id();
    let owners = [
        Owner::Store,
        Owner::Bucket("b".into()),
        Owner::Scope("b".into(), "s".into()),
        Owner::Collection(id),
    ];
    let before = fixture.store.catalog().revision();
    for (owner, text) in owners.iter().flat_map(|owner| [(owner, "x"), (owner, "y")]) {
        let extend = |old: Option<&str>| Ok::<_, Error>(Some(format!("{}{text}", old.unwrap_or_default())));
        fixture.store.define("note", owner.clone(), "n", extend).unwrap();
    }
    assert_fails!(fixture.store.define("note", Owner::Store, "n", |_| Err(Error::Exists)), Error::Exists);
    let elsewhere = Owner::Bucket("other".into());
    assert_fails!(fixture.store.define("note", elsewhere, "n", |_| Ok(None)), Error::BucketNotFound(_));

    let fixture = fixture.reopen();
    assert_eq!(fixture.store.catalog().revision(), before + 8);
    fixture.store.drop_scope("b", "s").unwrap();
    let catalog = fixture.store.catalog();
    let texts = owners.each_ref().map(|owner| catalog.definition("note", owner, "n"));
    assert_eq!(texts, [Some("xy"), Some("xy"), None, None]);
}

//! What particular damage may cost, and what it may not.

use std::fs;
use std::sync::atomic::Ordering;

use settee_storage::*;
use tempfile::TempDir;

use crate::ending::ending_after;
use crate::fixture::{DAYS, Fixture, flip, get, open, options};
use crate::support::{ITEMS, contents, copy_of, files};

/// In the first page of a file's first segment.
const IN_FIRST_PAGE: usize = 30;

fn is_damaged<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Damaged { .. }))
}

#[test]
fn a_damaged_page_costs_only_its_own_keys() {
    let fixture = Fixture::new();
    let (copy, file) = (fixture.copy(), fixture.file(".seg", 0));
    flip(&copy.path().join(&file), IN_FIRST_PAGE);
    let store = open(copy.path());
    let items = store.collection(ITEMS).unwrap();
    assert_eq!(store.known_damage(), []);
    assert!(is_damaged(items.get("k00")) && is_damaged(items.get("k05")));
    assert_eq!(store.known_damage()[0].file, file);
    for name in
        fixture.history.keys().filter(|(collection, key)| *collection == DAYS || key.as_str() >= "k32")
    {
        assert_eq!(get(&store, name).unwrap(), fixture.newest(name));
    }
    assert!(items.scan(KeyRange::new("k32"..)).unwrap().all(|item| item.is_ok()));

    assert!(is_damaged(items.insert("k00", "1")) && is_damaged(items.replace("k00", "1")));
    assert!(is_damaged(items.remove("k00")) && is_damaged(items.increment("k00", 1)));
    let losses = Vec::from_iter(store.check().unwrap().damage.iter().map(|damage| damage.loss.to_string()));
    let expected = [
        r#"in default._default.items, 32 keys before "k32" may be missing or older"#,
        r#"in default._default.items, the key "k31" is missing or older"#,
        r#"in default._default.items, the key "k05" is missing or older"#,
        r#"in default._default.items, the key "k05" is missing or older"#,
    ];
    assert_eq!(losses, expected);
    drop((store, items));
    assert_eq!(open(copy.path()).known_damage()[0].file, file);
}

#[test]
fn a_scan_that_ends_before_a_damaged_page_does_not_need_it() {
    let folder = TempDir::new().unwrap();
    let items = open(folder.path()).ensure_collection(ITEMS).unwrap();
    (10..74).for_each(|number| _ = items.upsert(format!("k{number}"), format!("text {number}")).unwrap());
    items.store().flush().unwrap();
    drop(items);
    let path = files(folder.path(), ".seg").remove(0);
    let label = memchr::memmem::find(&fs::read(&path).unwrap(), b"\xffLBL").unwrap();
    flip(&path, label - 1);
    let items = open(folder.path()).collection(ITEMS).unwrap();
    let count = |range| items.scan(range)?.try_fold(0, |count, item| item.map(|_| count + 1));
    assert_eq!(count(KeyRange::new(..="k41")).unwrap(), 32);
    assert_eq!(count(KeyRange::prefix("k41:")).unwrap(), 0);
    assert!(is_damaged(count(KeyRange::new(..="k42"))));
}

#[test]
fn pages_outlive_their_index() {
    let fixture = Fixture::new();
    let copy = fixture.copy();
    let path = copy.path().join(fixture.file(".seg", 0));
    let mut bytes = fs::read(&path).unwrap();
    let len = bytes.len();
    bytes[len - 120..].fill(0);
    fs::write(&path, bytes).unwrap();
    let store = open(copy.path());
    assert!(is_damaged(contents(&store.collection(DAYS).unwrap())));
    assert_eq!(store.repair().unwrap().damage[0].loss, Loss::Nothing);
    fixture.assert_all_in(&store);
}

#[test]
fn merging_goes_on_above_and_beside_a_damaged_segment() {
    let fixture = Fixture::new();
    let (copy, file) = (fixture.copy(), fixture.file(".seg", 2));
    flip(&copy.path().join(&file), IN_FIRST_PAGE);
    let damaged = fs::read(copy.path().join(&file)).unwrap();
    let store = open(copy.path());
    for round in 0..40 {
        for collection in [ITEMS, DAYS] {
            store.collection(collection).unwrap().upsert(format!("new{round}"), "1").unwrap();
        }
        store.flush().unwrap();
    }
    assert!(files(copy.path(), ".seg").len() < 20);
    assert_eq!(fs::read(copy.path().join(&file)).unwrap(), damaged);
    assert_eq!(store.known_damage()[0].file, file);
    assert_eq!(store.collection(ITEMS).unwrap().get("new0").unwrap().value, "1");
}

#[test]
fn after_lost_records_only_later_writes_can_be_read() {
    let fixture = Fixture::new();
    let (copy, file) = (fixture.copy(), fixture.file(".log", 0));
    flip(&copy.path().join(&file), 4096);
    let store = open(copy.path());
    let loss = Loss::Changes { after_seq: fixture.last.seq - 7, at_least: 7 };
    assert_eq!(Vec::from_iter(store.known_damage().into_iter().map(|damage| damage.loss)), [loss]);
    assert!(fixture.history.keys().all(|name| is_damaged(get(&store, name))));
    assert!(is_damaged(store.changes(Cursor::default()).unwrap().next_change()));
    assert!(is_damaged(store.backup(copy.path().join("backup"))));

    let items = store.collection(ITEMS).unwrap();
    let append = [MutateSpec::array_append("", "2")];
    assert!(is_damaged(items.mutate_in("k00", &append)) && is_damaged(items.insert("unheard of", "1")));
    items.upsert("k00", "[1]").unwrap();
    items.mutate_in("k00", &append).unwrap();
    assert_eq!(items.get("k00").unwrap().value, "[1,2]");
    let new = store.ensure_collection("default._default.new").unwrap();
    new.insert("a", "1").unwrap();
    assert_eq!(contents(&new).unwrap().len(), 1);
}

#[test]
fn a_change_made_after_a_bulk_expiry_is_not_applied_to_the_wrong_base() {
    let folder = TempDir::new().unwrap();
    let items = open(folder.path()).ensure_collection(ITEMS).unwrap();
    for value in ["[1]", "[2]"] {
        items.upsert("list", value).unwrap();
        items.store().flush().unwrap();
    }
    items.expire(Expiry::At(1_900_000_000)).unwrap();
    items.mutate_in("list", &[MutateSpec::array_append("", "3")]).unwrap();
    drop(items);
    flip(&files(folder.path(), ".seg")[1], IN_FIRST_PAGE);
    let store = open(folder.path());
    store.repair().unwrap();
    let item = store.collection(ITEMS).unwrap().get("list").unwrap();
    assert_eq!((&item.value[..], item.meta.expiry), (&b"[1]"[..], 1_900_000_000));
}

#[test]
fn a_log_that_is_lost_after_a_crash_gives_no_number_out_twice() {
    let folder = TempDir::new().unwrap();
    let store =
        Store::open_with(folder.path(), Options { durability: Durability::Always, ..options() }).unwrap();
    let items = store.ensure_collection(ITEMS).unwrap();
    let last = ["a", "b", "c"].map(|key| items.upsert(key, "1").unwrap())[2];
    let copy = copy_of(folder.path());
    fs::remove_file(&files(copy.path(), ".log")[0]).unwrap();
    open(copy.path()).repair().unwrap();
    let next = open(copy.path()).collection(ITEMS).unwrap().upsert("a", "2").unwrap();
    assert!(next.cas > last.cas && next.seq > last.seq);
}

#[test]
fn damage_to_an_open_store_is_found_and_costs_nothing_that_is_in_memory() {
    let fixture = Fixture::new();
    let copy = fixture.copy();
    let store = open(copy.path());
    let harmed = ["MANIFEST".to_owned(), fixture.file(".log", 0)];
    harmed.iter().for_each(|file| fs::write(copy.path().join(file), "rubbish").unwrap());
    for report in [store.check().unwrap(), store.repair().unwrap()] {
        assert_eq!(Vec::from_iter(report.damage.into_iter().map(|damage| damage.file)), harmed);
    }
    drop(store);
    let store = open(copy.path());
    assert_eq!(store.check().unwrap().damage, []);
    fixture.assert_all_in(&store);
}

#[test]
fn a_crash_between_the_copies_of_the_manifest_is_not_damage() {
    let fixture = Fixture::new();
    for behind in ["MANIFEST", "MANIFEST.copy"] {
        let copy = fixture.copy();
        open(copy.path()).ensure_collection("default._default.new").unwrap();
        fs::copy(fixture.folder.path().join(behind), copy.path().join(behind)).unwrap();
        let store = open(copy.path());
        assert_eq!(store.check().unwrap().damage, []);
        store.collection(ITEMS).unwrap().upsert("later", "1").unwrap();
        let [first, second] =
            ["MANIFEST", "MANIFEST.copy"].map(|name| fs::read(copy.path().join(name)).unwrap());
        assert_eq!(first, second);
    }
}

#[test]
fn every_item_outlives_both_copies_of_the_manifest() {
    let fixture = Fixture::new();
    for merged in [false, true] {
        let copy = fixture.copy();
        if merged {
            open(copy.path()).compact().unwrap();
            // What a merge has replaced may still be there, beside a live segment or after a crash.
            for old in files(fixture.folder.path(), "").iter().filter(|path| path.extension().is_some()) {
                fs::copy(old, copy.path().join(old.file_name().unwrap())).unwrap();
            }
        }
        fs::remove_file(copy.path().join("MANIFEST")).unwrap();
        fs::write(copy.path().join("MANIFEST.copy"), [0; 100]).unwrap();
        assert!(matches!(Store::open(copy.path()), Err(Error::ManifestLost(_))));
        Store::rebuild_manifest(copy.path(), options()).unwrap();
        let store = open(copy.path());
        assert_eq!(
            Vec::from_iter(store.repair().unwrap().damage.into_iter().map(|damage| damage.loss)),
            [Loss::Settings]
        );
        fixture.assert_all_in(&store);
        assert_eq!(store.collection(DAYS).unwrap().info().unwrap().settings.partitioning, Partitioning::Day);
        let next = store.collection(ITEMS).unwrap().upsert("later", "1").unwrap();
        assert!(next.cas > fixture.last.cas && next.seq > fixture.last.seq);
        store.compact().unwrap();
        fixture.assert_all_in(&store);
        assert_eq!(store.check().unwrap().damage, []);
        assert_eq!(fs::read(copy.path().join("damaged/MANIFEST.copy")).unwrap(), [0; 100]);
    }
}

#[test]
fn a_collection_that_no_label_names_is_recovered_under_its_number() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path());
    store.ensure_collection(ITEMS).unwrap().upsert("a", "1").unwrap();
    drop(store);
    let id =
        open(folder.path()).ensure_collection(DAYS).and_then(|days| days.upsert("b", "2").map(|_| days.id()));
    ["MANIFEST", "MANIFEST.copy"].iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
    Store::rebuild_manifest(folder.path(), options()).unwrap();
    let store = open(folder.path());
    assert_eq!(store.collection(ITEMS).unwrap().get("a").unwrap().value, "1");
    let recovered = store.collection(&format!("default._default.recovered-{}", id.unwrap().0)).unwrap();
    assert_eq!(recovered.get("b").unwrap().value, "2");
}

#[test]
fn an_interrupted_repair_loses_nothing_more() {
    let fixture = Fixture::new();
    let harmed = [(fixture.file(".seg", 0), 30), (fixture.file(".log", 0), 4200), ("MANIFEST".into(), 30)];
    let mut outcomes = Vec::new();
    for steps in 0.. {
        let copy = fixture.copy();
        harmed.iter().for_each(|(file, at)| flip(&copy.path().join(file), *at));
        let damaged = harmed.each_ref().map(|(file, _)| fs::read(copy.path().join(file)).unwrap());
        let is_done =
            Store::open_with(copy.path(), ending_after(steps).1).and_then(|store| store.repair()).is_ok();
        let store = open(copy.path());
        store.repair().unwrap();
        outcomes.push([ITEMS, DAYS].map(|name| contents(&store.collection(name).unwrap()).unwrap()));
        assert_eq!(
            harmed.each_ref().map(|(file, _)| fs::read(copy.path().join("damaged").join(file)).unwrap()),
            damaged
        );
        if is_done {
            break;
        }
    }
    assert!(outcomes.len() > 10 && outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn a_later_log_outlives_the_one_before_it() {
    let folder = TempDir::new().unwrap();
    let (ending, options) = ending_after(usize::MAX);
    ending.refuses_segments.store(true, Ordering::Relaxed);
    let options = Options { durability: Durability::Always, memtable_bytes: 4 << 10, ..options };
    let items = Store::open_with(folder.path(), options).unwrap().ensure_collection(ITEMS).unwrap();
    for (key, value) in
        [("kept", "1"), ("list", "[1]"), ("list", "[2]"), ("filler", &"x".repeat(5000)), ("later", "2")]
    {
        items.upsert(key, value).unwrap();
    }
    items.mutate_in("list", &[MutateSpec::array_append("", "3")]).unwrap();

    let backup = TempDir::new().unwrap();
    ending.refuses_segments.store(false, Ordering::Relaxed);
    items.store().backup(backup.path()).unwrap();
    assert_eq!(contents(&open(backup.path()).collection(ITEMS).unwrap()).unwrap(), contents(&items).unwrap());

    // Cut short, the first log would pass for torn if the second did not vouch for it.
    let copy = copy_of(folder.path());
    let [first, _] = files(copy.path(), ".log").try_into().unwrap();
    fs::write(&first, &fs::read(&first).unwrap()[..3 * 4096]).unwrap();
    for _ in 0..2 {
        let store = open(copy.path());
        let items = store.collection(ITEMS).unwrap();
        assert_eq!(store.known_damage()[0].loss, Loss::Changes { after_seq: 2, at_least: 2 });
        assert_eq!(items.get("later").unwrap().value, "2");
        assert!(is_damaged(items.get("kept")) && is_damaged(items.get("list")));
        assert!(is_damaged(items.expire(Expiry::Never)));
        store.compact().unwrap();
    }
    let store = open(copy.path());
    store.repair().unwrap();
    let expected =
        [("kept", "1"), ("later", "2"), ("list", "[1]")].map(|(key, value)| (key.into(), value.into()));
    assert_eq!(contents(&store.collection(ITEMS).unwrap()).unwrap(), expected);
}

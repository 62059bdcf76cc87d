//! A store that format 1 wrote, which every later version must open whole.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use settee_storage::*;

use crate::support::{DAY, ITEMS, copy_of, files, unsynced};

const DAYS: &str = "fleet.north.readings";
const FOLLOWER: &str = "uplink";
const WRITTEN_AT: u64 = 1_800_000_000;
const FAR_AHEAD: u64 = 4_000_000_000;

fn folder(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

fn open_at(dir: &Path, second: u64) -> Store {
    let clock = Arc::new(ManualClock::at(Duration::from_secs(second)));
    Store::open_with(dir, Options { clock, background_threads: false, ..unsynced() }).unwrap()
}

fn text(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| json!(bytes), |text| json!(text))
}

fn describe(key: &[u8], value: &[u8], meta: &Meta) -> Value {
    let xattrs: Value = meta.xattrs().iter().map(|(name, value)| (name, text(value))).collect();
    json!({
        "key": text(key),
        "value": text(value),
        "cas": meta.cas.to_string(),
        "seq": meta.seq,
        "rev": meta.rev,
        "flags": meta.flags(),
        "expiry": meta.expiry,
        "json": meta.datatype() == Datatype::Json,
        "xattrs": xattrs,
    })
}

/// Each collection's items, and then the changes that the follower has yet to see, removals among them.
fn entries(store: &Store) -> Vec<Value> {
    let mut entries = Vec::new();
    for info in store.catalog().collections() {
        let name = info.name.to_string();
        entries.push(json!({"collection": name, "by_day": info.settings.partitioning == Partitioning::Day}));
        let collection = store.collection(&name).unwrap();
        for item in collection.scan(KeyRange::all()).unwrap().map(Result::unwrap) {
            let (scanned, got) = (describe(&item.key, &item.value, &item.meta), collection.get(&item.key));
            assert_eq!(got.map(|got| describe(&got.key, &got.value, &got.meta)).unwrap(), scanned);
            entries.push(scanned);
        }
    }
    let follower = store.collection(ITEMS).unwrap().follower(FOLLOWER).unwrap();
    let mut changes = follower.changes(follower.checkpoint().unwrap().unwrap());
    while let Some(Change { key, meta, .. }) = changes.next_change().unwrap() {
        let removal = meta.removal().map(|removal| format!("{removal:?}"));
        entries.push(json!({"unseen": text(key), "cas": meta.cas.to_string(), "removal": removal}));
    }
    entries
}

#[test]
fn format_1_opens_whole() {
    let expected = fs::read(folder(1).with_extension("json")).unwrap();
    let expected: Vec<Value> = serde_json::from_slice(&expected).unwrap();
    let assert_whole = |store: &Store| {
        let found = entries(store);
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
        assert_eq!(found.len(), expected.len());
        assert_eq!(store.check().unwrap().damage, []);
    };
    let (copy, later) = (copy_of(&folder(1)), WRITTEN_AT + u64::from(DAY));
    let store = open_at(copy.path(), later);
    assert_whole(&store);
    store.compact().unwrap();
    assert_whole(&store);
    store.close().unwrap();
    drop(store);
    assert_whole(&open_at(copy.path(), later));
}

/// A reading with a cell of every kind.
fn reading(day: usize, minute: usize) -> String {
    let fraction = ["", ".250", ".000000001"][minute % 3];
    let more = match minute % 4 {
        0 => format!(r#""ok":{},"note":null"#, minute.is_multiple_of(8)),
        1 => r#""state":"caf\u00e9 \"é\"","huge":1e400"#.to_owned(),
        2 => format!(r#""at": {{"lat":-33.{minute}0, "axes":[1,-0,{minute}]}}"#),
        _ => format!(r#""count":{}"#, minute * minute * 1_000_003),
    };
    let level = 20.0 + minute as f64 / 4.0;
    format!(r#"{{"ts":"2027-01-0{day}T08:{minute:02}:00{fraction}Z","level":{level},{more}}}"#)
}

fn bucket_key(day: usize) -> String {
    format!("reading::pump-1::2027010{day}08")
}

/// Writes a bucket as a series does: an array document, and then appends.
fn write_bucket(store: &Store, day: usize, readings: usize) {
    let (days, key) = (store.collection(DAYS).unwrap(), bucket_key(day));
    let mut rows = Rows::default();
    rows.push(br#"{"device":"pump-1","readings":[]}"#).unwrap();
    rows.push(reading(day, 0).as_bytes()).unwrap();
    let [envelope, first] = [0, 1].map(|index| Element { rows: &rows, index });
    let kind = ArrayDocument::new("readings", 0x0200_0000);
    let inserted = store.transact(Commit::Durable, |transaction| {
        transaction.insert_array(&days, key.as_bytes(), &kind, envelope, first)
    });
    assert!(inserted.unwrap().is_some());
    for minute in 1..readings {
        days.mutate_in(&key, &[MutateSpec::array_append("readings", reading(day, minute))]).unwrap();
    }
}

/// Makes every kind of change, to items that `write_first` made. Each round has its own.
fn write_changes(store: &Store, round: usize) {
    let (items, days) = (store.collection(ITEMS).unwrap(), store.collection(DAYS).unwrap());
    let key = |number: usize| format!("item::{:03}", round * 12 + number);
    write_bucket(store, 3 + round, 4);
    let two = format!("{},{}", reading(1, 50 + round * 2), reading(1, 51 + round * 2));
    days.mutate_in(bucket_key(1), &[MutateSpec::array_append("readings", two)]).unwrap();
    items.upsert(key(0), format!(r#"{{"round":{round}}}"#)).unwrap();
    items.remove(key(1)).unwrap();
    items.evict(key(2)).unwrap();
    items.touch(key(3), Expiry::At(FAR_AHEAD + 3)).unwrap();
    items.mutate_in(key(4), &[MutateSpec::counter("n", 5), MutateSpec::remove("tags[0]")]).unwrap();
    let xattrs = [("_sync", r#"{"rev":"1-a"}"#), ("owner", r#""north""#)];
    items.mutate_in(key(5), &xattrs.map(|(name, value)| MutateSpec::upsert(name, value).xattr())).unwrap();
    items.mutate_in(key(6), &[MutateSpec::upsert("_kept", "true").xattr()]).unwrap();
    items.remove(key(6)).unwrap();
    items.mutate_in("long", &[MutateSpec::upsert(format!("round{round}"), "[]")]).unwrap();
    items.append("binary", [0xfe, round as u8]).unwrap();
    items.prepend("text", "1").unwrap();
    items.increment("counter", 7).unwrap();
    let prefix = format!("item::0{}", 3 + round);
    let options = ExpireOptions { prefix: prefix.as_bytes(), only_unset: round == 0 };
    items.expire_with(Expiry::At(FAR_AHEAD + 100), options).unwrap();
    items.mutate_in(format!("{prefix}1"), &[MutateSpec::array_append("tags", "3")]).unwrap();
}

fn write_first(store: &Store) {
    let items = store.ensure_collection(ITEMS).unwrap();
    let by_day = CollectionSettings { partitioning: Partitioning::Day, ..Default::default() };
    store.ensure_collection_with(DAYS, by_day).unwrap();
    for number in 0..70_u32 {
        let expiry = Expiry::At(if number % 5 == 0 { FAR_AHEAD + u64::from(number) } else { 0 });
        let options = WriteOptions { expiry, flags: (number % 3) << 24, ..Default::default() };
        let value = format!(r#"{{"n":{number},"name":"a sensor numbered {number}","tags":["a","b"]}}"#);
        items.upsert_with(format!("item::{number:03}"), value, options).unwrap();
    }
    items.upsert("long", json!({"text": "all work and no play ".repeat(40)}).to_string()).unwrap();
    items.upsert("binary", (0..=255).collect::<Vec<u8>>()).unwrap();
    items.upsert(b"key\xff", "").unwrap();
    items.upsert("text", "23").unwrap();
    items.upsert("counter", "1").unwrap();
    write_bucket(store, 1, 40);
    write_bucket(store, 2, 1);
    let follower = items.follower(FOLLOWER).unwrap();
    let mut changes = follower.changes(Cursor::default());
    while changes.next_change().unwrap().is_some() {}
    follower.save(&changes.cursor()).unwrap();
}

/// Run this once for each new format version. It refuses to replace a fixture.
#[test]
#[ignore = "writes into the source tree"]
fn write_the_fixture_of_this_format() {
    let dir = folder(FORMAT_VERSION);
    fs::create_dir(&dir).unwrap();
    let store = open_at(&dir, WRITTEN_AT);
    write_first(&store);
    store.flush().unwrap();
    write_changes(&store, 0);
    store.flush().unwrap();
    write_changes(&store, 1);
    let lines: Vec<_> = entries(&store).iter().map(Value::to_string).collect();
    store.close().unwrap();
    assert_eq!((files(&dir, ".seg").len(), files(&dir, ".log").len()), (2, 1));
    fs::remove_file(dir.join("LOCK")).unwrap();
    fs::write(dir.with_extension("json"), format!("[\n{}\n]\n", lines.join(",\n"))).unwrap();
}

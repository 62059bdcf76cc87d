use std::fs;
use std::io::Cursor;

use settee::ingest::{Input, Plan};
use settee::series::Series;
use settee::{KeyRange, Store};

use crate::support::defaults;

const START: &str = "device;time;v\na;31.01.2024 11:00;2\na;31.01.2024 10:00;1\nb;31.01.2024 10:00;5\n";
const GROWTH: &str = "a;31.01.2024 11:00;2,5\na;01.02.2024 09:00;3\n";

#[test]
fn a_grown_file_adds_only_its_new_readings() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.csv");
    let open = || Store::open(folder.path().join("store")).unwrap();
    let import = |input: Input| {
        let series = Series::open(&open(), "default._default").unwrap();
        let plan = Plan::examine([input], &defaults(), None).unwrap();
        let summary = plan.run(&series, folder.path(), |_, _| {}).unwrap();
        (summary.readings, summary.duplicates, summary.buckets)
    };
    fs::write(&path, START).unwrap();
    assert_eq!(import(Input::from(&path)), (3, 0, 3));
    fs::write(&path, [START, GROWTH].concat()).unwrap();
    assert_eq!(import(Input::from(&path)), (2, 3, 4));
    assert_eq!(import(Input::stdin(Box::new(Cursor::new([START, GROWTH].concat())))), (0, 5, 4));

    let series = Series::existing(&open(), "default._default").unwrap();
    let value = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap()["v"].to_string();
    let values: Vec<_> =
        series.read("a", ..).unwrap().map(|reading| value(reading.unwrap().json())).collect();
    assert_eq!(values, ["1", "2", "2.5", "3"]);
}

#[test]
fn a_shuffled_file_gives_the_buckets_of_a_sorted_one() {
    let row = |at: usize| format!("d{},{},{at}\n", at % 7, 1_706_695_200 + at / 7 * 300);
    let buckets_of = |rows: &[String]| {
        let (folder, store) = (tempfile::tempdir().unwrap(), Store::temp().unwrap());
        let path = folder.path().join("log.csv");
        fs::write(&path, format!("device,time,v\n{}{}d0,never,1\n", rows.concat(), rows[0])).unwrap();
        let series = Series::open(&store, "default._default").unwrap();
        let plan = Plan::examine([&path], &defaults(), None).unwrap();
        let summary = plan.run(&series, &folder.path().join("rejects"), |_, _| {}).unwrap();
        assert_eq!((summary.readings, summary.duplicates, summary.rejected), (2100, 1, 1));
        let items = store.collection("default._default.readings").unwrap().scan(KeyRange::all()).unwrap();
        Vec::from_iter(items.map(|item| item.unwrap().value))
    };
    let mut rows = Vec::from_iter((0..2100).map(row));
    let sorted = buckets_of(&rows);
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    assert_eq!((sorted.len(), buckets_of(&rows)), (7 * 25, sorted));
}

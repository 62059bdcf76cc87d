use std::fs;
use std::io::Cursor;

use settee::Store;
use settee::ingest::{Input, Plan};
use settee::series::Series;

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

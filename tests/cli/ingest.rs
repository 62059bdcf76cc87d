//! `ingest`, `stats` and `compact`.

use serde_json::json;

use crate::support::{EXAMPLE, Scratch};

#[test]
fn the_example_is_stored_once_and_described() {
    let scratch = Scratch::new();
    let first =
        scratch.run_words(&["ingest", EXAMPLE]).ends(0, "Stored 36 readings: 3 devices, 9 hourly buckets");
    assert!(first.stderr.contains(r#"CSV; device field "serial"; time field "time"; zone as in each row"#));
    assert_eq!(
        first.text(),
        "{\"readings\":36,\"duplicates\":0,\"rejected\":0,\"devices\":3,\"buckets\":9,\
         \"first\":\"2026-06-01T08:00:01Z\",\"last\":\"2026-06-01T10:45:16Z\"}\n"
    );
    let again = scratch.run_words(&["ingest", "--json", EXAMPLE]).ok().row();
    assert_eq!([&again["readings"], &again["duplicates"]], [0, 36]);
    assert_eq!(scratch.run("read").rows().len(), 36);
}

#[test]
fn every_option_reaches_the_reader() {
    let scratch = Scratch::new();
    scratch.write("log.csv", "unit;day;clock;a;b;c\nu1;01/02/2024;10:00;1,234;-200;n/a\n");
    let options =
        "--time day,clock --time-format dmy --tz -05:00 --missing -200 --missing n/a --decimal comma";
    scratch
        .run(&format!("ingest log.csv --device unit {options}"))
        .ends(0, r#"time fields "day" and "clock""#);
    let reading = json!({"ts": "2024-02-01T15:00:00Z", "unit": "u1", "day": "01/02/2024", "clock": "10:00", "a": 1.234});
    assert_eq!(scratch.run("read u1").ok().row(), reading);
    scratch.run(&format!("ingest log.csv --device-id roof {options}")).ends(0, r#"device "roof""#);
    assert_eq!(scratch.run("read roof").ok().row(), reading);
}

#[test]
fn standard_input_is_read_with_no_file_or_a_dash() {
    let scratch = Scratch::new();
    scratch.feed("ingest", "time,v\n2024-01-31 10:00,1\n").ends(0, "UTC (assumed");
    scratch.feed("ingest -", "time,v\n2024-01-31 11:00,2\n").ok();
    assert_eq!(scratch.run("read stdin").column("v"), json!([1, 2]));
    assert_eq!(scratch.feed("ingest", "").ends(0, "no rows").row()["first"], json!(null));
}

#[test]
fn a_bad_row_is_saved_in_the_store_and_the_status_is_1() {
    let scratch = Scratch::new();
    scratch
        .write("log.csv", "serial,time,v\na,2024-01-31T10:00:00Z,1\na,never,2\na,2024-01-31T11:00:00Z,3\n");
    let summary = scratch.run("ingest log.csv").ends(1, "log.csv:3:").row();
    assert_eq!([&summary["readings"], &summary["rejected"]], [2, 1]);
    let saved = scratch.path("settee-data/rejected").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(saved).unwrap().contains("a,never,2"));
    assert_eq!(scratch.run("read").ok().column("v"), json!([1, 3]));
}

#[test]
fn an_input_that_cannot_be_read_creates_no_store() {
    let scratch = Scratch::new();
    scratch.write("unclear.csv", "time,v\n01/02/2024 10:00,1\n");
    scratch.run_words(&["ingest", EXAMPLE, "unclear.csv"]).ends(1, "--time-format");
    scratch.run("ingest absent.csv").ends(1, "absent.csv");
    assert!(!scratch.path("settee-data").exists());
}

#[test]
fn a_folder_is_read_without_the_store_in_it_and_described_briefly() {
    let scratch = Scratch::new();
    (0..12).for_each(|unit| scratch.write(&format!("unit{unit}.csv"), "time,v\n2024-01-31 10:00,1\n"));
    let first = scratch.run("ingest .").ends(0, "and 11 other files: CSV; one device a file");
    assert_eq!(first.row()["devices"], 12);
    assert_eq!(scratch.run("ingest .").ok().row()["duplicates"], 12);
}

#[test]
fn stats_count_items_and_compact_frees_their_space() {
    let scratch = Scratch::with_example();
    let mut random = fastrand::Rng::with_seed(1);
    scratch.feed("put blobs big --ttl 1h", Vec::from_iter((0..100_000).map(|_| random.u8(..)))).ok();
    let stats = scratch.run("stats").ok();
    assert_eq!(stats.column("items"), json!([0, 9, 3, 1]));
    let blobs = &stats.rows()[3];
    assert_eq!([&blobs["expiring"], &blobs["value_bytes"], &blobs["largest_bytes"]], [1, 100_000, 100_000]);

    scratch.run("delete blobs big").ok();
    let readings = scratch.run("read").stdout;
    let sizes = scratch.run("compact").ok().row();
    assert!(
        sizes["bytes_before"].as_u64() > Some(100_000) && sizes["bytes_after"].as_u64() < Some(10_000),
        "{sizes}"
    );
    assert_eq!(scratch.run("read").stdout, readings);
}

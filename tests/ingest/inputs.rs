use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use settee::formats::MAX_RECORD_BYTES;
use settee::ingest::{Destination, IngestError, Plan};
use settee::series::{Prepared, SeriesError};

use crate::support::*;

fn rows(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format!("{},{number}\n", 1_706_695_200 + number)).collect()
}

fn table(count: u64) -> String {
    format!("time,v\n{}", rows(0..count))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compression_and_utf_16_are_found_from_the_bytes() {
    let utf_16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{}", table(4)).encode_utf16().flat_map(bytes).collect();
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let variants = [
        [gzip(&table(2)), gzip(&rows(2..4))].concat(),
        [zstd(&table(2)), zstd(&rows(2..4))].concat(),
        utf_16(u16::to_le_bytes),
        utf_16(u16::to_be_bytes),
    ];
    for bytes in variants {
        assert_eq!(read(bytes).readings, read(table(4)).readings);
    }
    assert_refused(b"PK\x03\x04\x14\0\0\0\x08\0", &defaults(), "not CSV, JSON or line protocol");
}

#[test]
fn a_truncated_file_keeps_its_whole_rows_and_reports_the_fault() {
    let (whole, expected) = (gzip(&table(2_000)), read(table(2_000)).readings);
    for len in (whole.len() / 2..).take(20) {
        let outcome = read(&whole[..len]);
        assert!(outcome.readings.len() > 500 && expected.starts_with(&outcome.readings));
        assert!(outcome.summary.inputs[0].fault.is_some() && !outcome.summary.is_complete());
    }
}

#[test]
fn order_and_line_numbers_hold_across_chunks() {
    let outcome = read(format!("{}late,1\n{}later,2\n", table(50_000), rows(50_000..90_000)));
    assert!(outcome.values("v").iter().map(|value| value.parse::<u64>().unwrap()).eq(0..90_000));
    assert_eq!(outcome.rejected_lines(), [50_002, 90_003]);
    assert_eq!(outcome.summary.first_rejects[1].line, 90_003);
    assert_eq!(outcome.summary.last.unwrap().as_second(), 1_706_695_200 + 89_999);
}

#[test]
fn an_overlong_row_is_skipped() {
    let outcome = read(format!("{}{}\nlate,1\n{}", table(2), "x".repeat(2 * MAX_RECORD_BYTES), rows(2..4)));
    assert_eq!((outcome.readings.len(), outcome.rejected_lines()), (4, vec![4, 5]));
    assert!(outcome.reason(0).contains("limit of 4 MiB; skipped 8388608 bytes"), "{}", outcome.reason(0));
}

#[test]
fn an_input_without_rows_is_no_error() {
    for text in ["", "\n\n", "[]", "time,v\n", "# nothing yet\n"] {
        let summary = read(text).summary;
        assert!(summary.is_complete() && summary.readings == 0 && summary.inputs[0].description.is_none());
    }
}

#[test]
fn folders_are_read_in_order_without_hidden_files_or_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["b.CSV.gz", "a/10.0.0.7.csv", "c.v2.txt", ".hidden.csv", ".git/x.csv", "store/log.csv"];
    for path in names.map(|name| folder.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, table(1)).unwrap();
    }
    let outcome =
        ingest(vec![folder.path().into()], &defaults(), Some(&folder.path().join("store"))).unwrap();
    assert_eq!(outcome.devices, ["10.0.0.7", "b", "c.v2"]);
    fs::write(folder.path().join("z.csv"), "a,b\n1,2\n").unwrap();
    let error = Plan::examine([folder.path()], &defaults(), None).err().unwrap().to_string();
    assert!(error.contains("z.csv: found no time field"), "{error}");
}

#[test]
fn progress_reaches_the_total_and_a_store_error_stops_the_workers() {
    struct Closed;
    impl Destination for Closed {
        fn append(&self, _: &Prepared, _: bool) -> Result<u64, SeriesError> {
            Err(settee::Error::Closed.into())
        }
        fn finish(&self) -> Result<(), SeriesError> {
            Ok(())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.csv");
    fs::write(&path, table(60_000)).unwrap();
    let plan = || Plan::examine([&path], &defaults(), None).unwrap();
    let left = AtomicU64::new(u64::MAX);
    let progress = |done, total: Option<u64>| left.store(total.unwrap() - done, Ordering::Relaxed);
    plan().run(&Memory::default(), folder.path(), progress).unwrap();
    assert_eq!(left.into_inner(), 0);
    assert!(matches!(plan().run(&Closed, folder.path(), |_, _| {}), Err(IngestError::Store(_))));
}

#[test]
fn the_example_file_needs_no_options() {
    let outcome =
        ingest(vec![concat!(env!("CARGO_MANIFEST_DIR"), "/examples/readings.csv").into()], &defaults(), None)
            .unwrap();
    assert_eq!((outcome.summary.readings, outcome.summary.devices, outcome.summary.buckets), (36, 3, 9));
    assert!(outcome.summary.is_complete());
}

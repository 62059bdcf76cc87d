//! A file system that is really full. `.ci/run` mounts a small one, names it in `SETTEE_SMALL_DISK`, and
//! runs these one at a time.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use settee::lab::Fleet;
use settee::series::SeriesError;
use settee::{Error, Series, Store};
use tempfile::TempDir;

use crate::support::{EXAMPLE, Scratch};

const NO_SPACE: &str = "No space left on device";
/// More than this, and the folder is not on a disk that was made to be filled.
const MOST_MIB: usize = 64;

fn small_disk() -> TempDir {
    TempDir::new_in(std::env::var("SETTEE_SMALL_DISK").expect("SETTEE_SMALL_DISK names a folder")).unwrap()
}

/// Takes all the room that is left, in a file whose path it returns.
fn fill(disk: &Path) -> PathBuf {
    let path = disk.join("ballast");
    let mut file = File::options().create(true).append(true).open(&path).unwrap();
    let refusal = (0..MOST_MIB).find_map(|_| file.write_all(&vec![1; 1 << 20]).err());
    assert_eq!(refusal.expect("the disk is not small").kind(), ErrorKind::StorageFull);
    path
}

#[test]
#[ignore = "needs a small file system"]
fn commands_read_on_a_full_disk_and_write_again_when_there_is_room() {
    let (disk, scratch) = (small_disk(), Scratch::new());
    let run = |line: &str| scratch.run(&format!("--data {}/store {line}", disk.path().display()));
    let mut input = Vec::new();
    let count = Fleet { units: 5, chatty: 0, days: 1.0, ..Fleet::default() }.write_to(&mut input).unwrap();
    scratch.write("fleet.jsonl", input);
    scratch.write("example.csv", fs::read(EXAMPLE).unwrap());
    run("ingest example.csv").ok();
    run("put notes first 1").ok();
    let reads = || ["read", "keys devices", "get notes first", "stats"].map(|line| run(line).ok().stdout);
    let before = reads();

    let ballast = fill(disk.path());
    for line in ["put notes second 2", "ingest fleet.jsonl", "put other k 1", "compact"] {
        run(line).ends(1, NO_SPACE);
        assert_eq!(reads()[..3], before[..3], "after {line}");
    }

    fs::remove_file(ballast).unwrap();
    run("get notes second").ends(1, "no item");
    run("put notes second 2").ok();
    assert_eq!(run("ingest fleet.jsonl").ok().row()["readings"], count);
    assert_eq!(run("keys notes").ok().text(), "first\nsecond\n");
}

#[test]
#[ignore = "needs a small file system"]
fn one_process_reads_on_a_full_disk_and_writes_again_when_there_is_room() {
    let disk = small_disk();
    let dir = disk.path().join("store");
    let store = Store::open(&dir).unwrap();
    let series = Series::open(&store, "default._default").unwrap();
    let time = |minute: usize| format!("2026-12-01T{:02}:{:02}:00Z", minute / 60, minute % 60);
    let append = |minute: usize| series.append("pump", format!(r#"{{"ts":"{}"}}"#, time(minute)));
    let check = |store: &Store, count: usize| {
        let series = Series::existing(store, "default._default").unwrap();
        assert_eq!(series.read("pump", ..).unwrap().map(Result::unwrap).count(), count);
        let device = store.collection("default._default.devices").unwrap().get("device::pump").unwrap();
        assert!(str::from_utf8(&device.value).unwrap().contains(&time(count - 1)));
    };
    let mut count = 0;
    let mut run_out_of_room = || {
        append(count).unwrap();
        count += 1;
        let ballast = fill(disk.path());
        // The log has some room set aside.
        while append(count).is_ok() {
            count += 1;
        }
        let Err(SeriesError::Store(Error::Io { cause, .. })) = append(count) else { panic!("no I/O error") };
        assert_eq!(cause.kind(), ErrorKind::StorageFull);
        check(&store, count);
        ballast
    };
    fs::remove_file(run_out_of_room()).unwrap();
    let ballast = run_out_of_room();

    fill(disk.path());
    store.close().unwrap();
    let store = Store::open(&dir).unwrap();
    check(&store, count);
    fs::remove_file(ballast).unwrap();
    let series = Series::open(&store, "default._default").unwrap();
    series.append("pump", format!(r#"{{"ts":"{}"}}"#, time(count))).unwrap();
    check(&store, count + 1);
}

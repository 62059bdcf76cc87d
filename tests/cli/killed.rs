//! `kill -9` during an ingest, and then the same command again.

use std::io::Write;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use settee::lab::Fleet;

use crate::support::Scratch;

/// Some JSON Lines, how many, what a clean ingest of them leaves, and how long that takes.
struct Clean {
    input: Vec<u8>,
    count: u64,
    contents: Vec<String>,
    time: Duration,
}

impl Clean {
    fn new() -> Self {
        let mut input = Vec::new();
        let count =
            Fleet { units: 3, chatty: 1, days: 2.0, ..Fleet::default() }.write_to(&mut input).unwrap();
        let scratch = Scratch::new();
        scratch.write("fleet.jsonl", &input);
        let started = Instant::now();
        scratch.run("ingest fleet.jsonl").ok();
        Self { input, count, time: started.elapsed(), contents: contents(&scratch) }
    }

    /// Kills `child`, repeats its command, and returns how many readings the first try had stored.
    fn kill_and_repeat(&self, scratch: &Scratch, mut child: Child, line: &str) -> u64 {
        child.kill().unwrap();
        child.wait().unwrap();
        let totals = scratch.feed(line, &self.input).ok().row();
        let [stored, repeats] = ["readings", "duplicates"].map(|field| totals[field].as_u64().unwrap());
        assert_eq!(stored + repeats, self.count);
        assert!(contents(scratch) == self.contents, "the result differs after {repeats} readings");
        repeats
    }
}

/// The readings, the buckets' keys, and each device's key and document.
fn contents(scratch: &Scratch) -> Vec<String> {
    let output = |line: &str| scratch.run(line).ok().text().to_owned();
    let mut contents = ["read", "keys readings", "keys devices"].map(output).to_vec();
    let devices: Vec<_> = contents[2].lines().map(|key| output(&format!("get devices {key}"))).collect();
    assert_eq!(devices.len(), 3);
    contents.extend(devices);
    contents
}

/// Waits until the store has a file whose name ends with `ending`, or the process has ended.
fn wait_for_file(scratch: &Scratch, child: &mut Child, ending: &str) {
    let is_there = || {
        let mut entries = scratch.path("settee-data").read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().ends_with(ending))
    };
    while !is_there() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_micros(100));
    }
}

#[test]
fn a_file_that_is_ingested_again_after_a_kill_gives_the_clean_result() {
    let (clean, line) = (Clean::new(), "ingest fleet.jsonl");
    let moments = [("LOCK", 0), ("MANIFEST", 0), ("MANIFEST", 4), (".seg", 0), (".seg", 1)];
    for (file, tenths) in moments {
        let scratch = Scratch::new();
        scratch.write("fleet.jsonl", &clean.input);
        let mut child = scratch.spawn(line);
        wait_for_file(&scratch, &mut child, file);
        sleep(clean.time * tenths / 10);
        clean.kill_and_repeat(&scratch, child, line);
    }
}

#[test]
fn a_stream_that_is_ingested_again_after_a_kill_gives_the_clean_result() {
    let clean = Clean::new();
    let mut stored = Vec::new();
    for (line, tenths) in [("ingest", 4), ("ingest", 9), ("ingest --sync 1s", 7)] {
        let scratch = Scratch::new();
        let mut child = scratch.spawn(line);
        let (first, second) = clean.input[..clean.input.len() * tenths / 10].split_at(100_000);
        child.stdin.as_mut().unwrap().write_all(first).unwrap();
        wait_for_file(&scratch, &mut child, ".log");
        let files = scratch.path("settee-data").read_dir().unwrap().flatten().map(|entry| entry.path());
        let mut logs = files.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
        let log = logs.next().unwrap();
        // A log's first page holds no record.
        while std::fs::read(&log).unwrap().iter().skip(4096).all(|&byte| byte == 0) {
            sleep(Duration::from_millis(1));
        }
        child.stdin.as_mut().unwrap().write_all(second).unwrap();
        stored.push(clean.kill_and_repeat(&scratch, child, line));
    }
    assert!(stored.iter().any(|count| (1..clean.count).contains(count)), "none was cut short: {stored:?}");
}

//! `settee migrate`: its report, `kill -9`, Ctrl-C, and a store that another process has.

use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Ran, Scratch};

const FLEET: &str = "generate --units 40 --chatty 1 --days 2";
const READINGS: u64 = 2880 + 39 * 192;

fn imported() -> Scratch {
    let scratch = Scratch::new();
    let monoliths = scratch.run(&format!("{FLEET} --monolith")).ok().stdout;
    scratch
        .feed("import json -d - -f lines -g device::%serial% --scope-collection-exp devices", monoliths)
        .ok();
    scratch
}

fn copy_of(original: &Scratch) -> Scratch {
    let copy = Scratch::new();
    fs::create_dir(copy.path("settee-data")).unwrap();
    for file in original.path("settee-data").read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path("settee-data").join(file.file_name())).unwrap();
    }
    copy
}

/// All the readings, and two of the documents.
fn contents(scratch: &Scratch) -> [Vec<u8>; 3] {
    ["read", "get devices device::SN-000000", "get devices device::SN-000039"]
        .map(|line| scratch.run(line).ok().stdout)
}

#[test]
fn it_says_what_moved_and_what_stayed() {
    let scratch = Scratch::new();
    scratch.run("migrate old").ends(1, "error");
    assert!(scratch.is_empty());
    scratch
        .run(r#"put old device::a {"readings":[{"ts":"2026-12-01T08:00:00Z"},{"ts":"never"}]} --ttl 1d"#)
        .ok();
    scratch.run("put old device::b binary").ok();
    scratch.run("put old device::c {}").ok();
    scratch.run("put old user::1 {}").ok();
    scratch.run("migrate old --tz Mars").ends(2, "--tz");

    let foreseen = scratch.run("migrate old --dry-run").ends(1, "Would move 1 reading out of 1 document");
    assert!(!scratch.run("collection list").ok().text().contains("readings"));
    let ran = scratch.run("migrate old --json").ends(1, "skipped: device::b: it is not JSON");
    let time = "2026-12-01T08:00:00Z";
    let mut totals = json!({
        "documents": 1, "readings": 1, "duplicates": 0, "buckets": 1, "first": time, "last": time,
        "left": 1, "arrived": 0, "skipped": 1, "without_array": 1, "other_keys": 1, "dry_run": false,
    });
    assert_eq!(ran.row(), totals);
    totals["dry_run"] = true.into();
    assert_eq!(foreseen.row(), totals);
    for words in ["left: 1 element in device::a: ", "\"never\"", "--prefix", "--array", "an expiry"] {
        assert!(ran.stderr.contains(words), "{words} is not in {}", ran.stderr);
    }
    scratch.assert_expires_in("old device::a", 86_400);
}

#[test]
fn a_run_after_kills_gives_the_clean_result() {
    let original = imported();
    let clean = copy_of(&original);
    let started = Instant::now();
    assert_eq!(clean.run("migrate devices").ok().row()["readings"], READINGS);
    let (time, expected) = (started.elapsed(), contents(&clean));
    assert!(expected[1].len() < 200);

    let mut rng = fastrand::Rng::with_seed(4);
    for fifth in 0..5 {
        let scratch = copy_of(&original);
        for share in [(f64::from(fifth) + rng.f64()) / 5.0, rng.f64()] {
            let mut child = scratch.spawn("migrate devices");
            sleep(time.mul_f64(share));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        scratch.run("migrate devices").ok();
        assert!(contents(&scratch) == expected, "the result differs after a kill in fifth {fifth}");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_finishes_what_was_begun() {
    let scratch = imported();
    let child = scratch.spawn("migrate devices");
    let manifest = || fs::read(scratch.path("settee-data/MANIFEST")).unwrap_or_default();
    let before = manifest();
    while manifest() == before {
        sleep(Duration::from_micros(200));
    }
    crate::sharing::signal(&child, "INT");
    let first = Ran::wait(child);
    // On a busy machine the signal may come too late.
    assert_eq!(first.stderr.contains("interrupted"), first.status == Some(1), "{first:?}");
    let second = scratch.run("migrate devices").ok().row();
    assert_eq!(second["duplicates"], 0);
    assert_eq!(first.row()["readings"].as_u64().unwrap() + second["readings"].as_u64().unwrap(), READINGS);
}

#[cfg(unix)]
#[test]
fn it_runs_in_an_owner_while_other_commands_append() {
    let scratch = imported();
    let mut owner = scratch.spawn("ingest");
    writeln!(owner.stdin.as_mut().unwrap(), r#"{{"serial":"live","ts":"2026-01-01T00:00:00Z"}}"#).unwrap();
    while !scratch.path("settee-data/.owner.sock").exists() {
        sleep(Duration::from_millis(5));
    }
    let (mut migration, mut appended) = (scratch.spawn("migrate devices"), 0);
    while migration.try_wait().unwrap().is_none() {
        let append = format!(r#"--append readings {{"ts":{}}} --create-parents"#, 1_700_000_000 + appended);
        scratch.run(&format!("mutate devices device::SN-000000 {append}")).ok();
        appended += 1;
    }
    let moved = |ran: Ran| ran.ok().row()["readings"].as_u64().unwrap();
    assert_eq!(moved(Ran::wait(migration)) + moved(scratch.run("migrate devices")), READINGS + appended);
    assert_eq!(scratch.run("read SN-000000").ok().rows().len() as u64, 2880 + appended);
    assert!(owner.try_wait().unwrap().is_none());
    Ran::wait(owner).ok();
}

//! What all commands share: options, help, exit status, pipes and the store's lock.

use std::io::Read;
use std::time::Duration;

use crate::support::{Ran, Scratch};

#[test]
fn help_and_completions_go_to_standard_output_and_create_nothing() {
    let scratch = Scratch::new();
    assert!(scratch.run("collection set --help").ok().text().contains("\n  settee collection set "));
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(scratch.run(&format!("completions {shell}")).ok().text().contains("only-unset"), "{shell}");
    }
    scratch.run("completions csh").ends(2, "bash");
    assert!(scratch.is_empty());
}

#[test]
fn wrong_usage_is_status_2_and_creates_nothing() {
    let scratch = Scratch::new();
    for (line, message) in [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("put things", "<KEY>"),
        ("put things a 1 --ttl soon", "90s, 15m"),
        ("put things a 1 --ttl=-5m", "negative"),
        ("put things a 1 --sync sometimes", "always"),
        ("put things a 1 --scope nodot", "BUCKET.SCOPE"),
        ("--json put things a 1 --csv", "--json and --csv"),
        ("touch things a", "--ttl"),
        ("mutate things a", "--upsert"),
        ("mutate things a --counter n x", "integer"),
        ("read --last 24", "24h"),
        ("read --last 1h --from 2026-01-01", "--last"),
        ("read --from 01/02/2026", "--from"),
        ("read --from 2026-02-01 --to 2026-01-01", "is after"),
        ("ingest --tz Mars/Olympus", "Mars/Olympus"),
        ("ingest --device a --device-id b", "--device-id"),
        ("ingest - -", "only once"),
    ] {
        assert!(scratch.run(line).ends(2, message).stdout.is_empty(), "{line}");
    }
    assert!(scratch.is_empty());
}

#[test]
fn commands_that_need_something_stored_create_nothing() {
    let lines =
        ["get c k", "lookup c k p", "keys c", "delete c k", "touch c k --ttl 1h", "mutate c k --remove p"];
    let scratch = Scratch::new();
    for line in lines.iter().chain(&["read", "stats", "compact", "collection list", "put c k 1 --cas 1"]) {
        scratch.run(line).ends(1, "there is no store");
    }
    assert!(scratch.is_empty());

    scratch.run("put other k 1").ok();
    let before = scratch.run("collection list").ok().rows();
    lines
        .iter()
        .for_each(|line| drop(scratch.run(line).ends(1, "there is no collection default._default.c")));
    scratch.run("read").ends(1, "no readings");
    assert_eq!(scratch.run("collection list").rows(), before);
}

#[test]
fn global_options_go_before_or_after_the_command() {
    let scratch = Scratch::new();
    scratch.run("--data here --scope fleet.north --sync 1s put things a 1").ok();
    assert_eq!(scratch.run("get things a --data here --scope fleet.north").ok().text(), "1");
    let by_variable = scratch.command("get fleet.north.things a").env("SETTEE_DATA", "here").spawn().unwrap();
    assert_eq!(Ran::wait(by_variable).ok().text(), "1");
    assert!(!scratch.path("settee-data").exists());
    scratch.run("get north.things a --data here").ends(2, "bucket.scope.collection");
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "mine");
    scratch.run("put things a 1 --data .").ends(1, "not a Settee store");
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let scratch = Scratch::new();
    let rows = (0..20_000).map(|step| format!("{{\"serial\":\"a\",\"ts\":{}}}\n", 1_700_000_000 + step));
    scratch.write("many.jsonl", String::from_iter(rows));
    scratch.run("ingest many.jsonl").ok();
    for line in ["read", "read --csv"] {
        let mut child = scratch.spawn(line);
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        assert_eq!(Ran::wait(child).ok().stderr, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let scratch = Scratch::with_example();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let ran = Ran::wait(scratch.command("read").stdout(full).spawn().unwrap());
    assert_eq!(ran.ends(1, "cannot write the output").stderr.lines().count(), 1);
}

#[test]
fn commands_started_together_all_work() {
    let scratch = Scratch::new();
    let children: Vec<_> =
        (0..6).map(|_| scratch.spawn("mutate c k --create-document --counter n 1")).collect();
    children.into_iter().for_each(|child| drop(Ran::wait(child).ok()));
    assert_eq!(scratch.run("get c k").text(), r#"{"n":6}"#);
}

#[test]
fn a_command_waits_for_the_store_but_not_for_ever() {
    let scratch = Scratch::new();
    let store = settee::Store::open(scratch.path("settee-data")).unwrap();
    scratch.run("stats").ends(1, "open in another process");

    let waiting = scratch.spawn("put things a 1");
    std::thread::sleep(Duration::from_millis(200));
    store.close().unwrap();
    Ran::wait(waiting).ok();
}

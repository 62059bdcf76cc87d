//! `settee archive`, and the other commands once hours have been evicted.

use serde_json::json;

use crate::support::Scratch;

fn with_readings() -> Scratch {
    let scratch = Scratch::new();
    let line = |device, day, v| {
        format!(r#"{{"serial":"{device}","ts":"2020-12-0{day}T08:00:00Z","v":{v},"site":"x"}}"#)
    };
    let lines = [line("a", 1, "1.50"), line("a", 2, "2"), line("old", 1, "[3]")];
    scratch.feed("ingest", lines.join("\n")).ok();
    scratch
}

#[test]
fn read_gives_the_same_bytes_after_an_eviction() {
    let scratch = with_readings();
    let reads = ["read", "read old", "read --site x --csv", "read a --to 2020-12-02"];
    let before = reads.map(|line| scratch.run(line).ok().stdout);
    let summary = scratch.run("archive lake --evict --before 2020-12-02 --gateway g").ok().row();
    assert_eq!([&summary["readings"], &summary["evicted_hours"], &summary["open_hours"]], [2, 1, 1]);
    assert!(scratch.path("lake/day=2020-12-01/g-00-23.parquet").exists());
    assert_eq!(reads.map(|line| scratch.run(line).ok().stdout), before);
    scratch.run("read nobody").ends(1, "has no readings");

    for line in
        ["get readings reading::a::2020120108", "keys readings", "export json -b default -f lines -o out"]
    {
        scratch.run(line).ends(1, "evicted to the archive at /");
    }
    scratch.run_words(&["query", "SELECT COUNT(*) FROM readings"]).ends(1, "evicted to the archive at /");
    for line in [
        "get readings reading::a::2020120208",
        "stats",
        "check",
        "compact",
        "backup copy",
        "series --rollup v",
    ] {
        scratch.run(line).ok();
    }

    std::fs::rename(scratch.path("lake"), scratch.path("moved")).unwrap();
    assert!(scratch.run("read").ends(1, "lake, which cannot be read").stdout.is_empty());
    assert_eq!(scratch.run("read --from 2020-12-02").ok().column("v"), json!([2]));
    scratch.run("archive moved --moved-from lake").ok();
    assert_eq!(scratch.run("read").ok().stdout, before[0]);
}

#[test]
fn keep_local_leaves_recent_hours_in_both_places() {
    let scratch = with_readings();
    let summary = scratch.run("archive lake --evict --keep-local 36500d").ok().row();
    assert_eq!([&summary["readings"], &summary["evicted_hours"]], [3, 0]);
}

#[test]
fn mistakes_are_named_and_create_nothing() {
    let scratch = Scratch::new();
    scratch.run("archive lake").ends(1, "there is no store");
    scratch.run("archive lake --keep-local 1d").ends(2, "--evict");
    scratch.run("archive lake --before soon").ends(2, "--before");
    scratch.run("archive ftp://host/lake").ends(2, "ftp");
    assert!(scratch.is_empty());
    with_readings().run("archive lake --forget").ends(1, "not archived to");
}

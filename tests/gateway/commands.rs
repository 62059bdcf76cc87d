//! `series --keep`, `serve --max-disk`, and what `stats`, `/health` and `/metrics` say of them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use settee::series::Forwarding;
use settee::{Series, Store, Timestamp};
use tempfile::TempDir;

use crate::process::*;
use crate::site::*;

fn scratch() -> (TempDir, PathBuf) {
    let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let data = dir.path().join("data");
    (dir, data)
}

/// Ten readings for each hour.
fn lines(hours: Range<u64>) -> String {
    (hours.start * 10..hours.end * 10).map(|number| reading("a", number / 10, number, 2000) + "\n").collect()
}

fn ingest(data: &Path, hours: Range<u64>) -> Result<Vec<Value>, (Option<i32>, String)> {
    try_run(data, "ingest", &lines(hours))
}

/// Returns the hour that finds no room. The first refusal may yet be followed by a seal that frees a little.
fn fill(server: &Server, data: &Path, mut hour: u64) -> u64 {
    let mut refusals = 0;
    wait_until("it is full", || {
        (hour, refusals) = ingest(data, hour..hour + 1).map_or((hour, refusals + 1), |_| (hour + 1, 0));
        refusals >= 3 && server.health()["status"] == "full"
    });
    hour
}

fn start_forwarding(data: &Path) {
    let store = Store::open(data).unwrap();
    Series::open(&store, SCOPE).unwrap();
    Forwarding::start(&store.collection(&format!("{SCOPE}.readings")).unwrap(), UPSTREAM).unwrap();
    store.close().unwrap();
}

#[test]
fn wrong_values_are_refused_before_anything_is_created() {
    let (_dir, data) = scratch();
    for (line, message) in [
        ("series --keep 30m", "at least 1h"),
        ("series --keep 30", "such as 12h"),
        ("series --keep=-3d", "such as 12h"),
        ("serve --max-disk 2000000", "with its unit"),
        ("serve --max-disk 1,5GB", "with its unit"),
        ("serve --max-disk infGB", "with its unit"),
        ("serve --max-disk 900kB", "at least 1MB"),
        ("serve --drop-unforwarded", "--max-disk"),
    ] {
        let (status, said) = try_run(&data, line, "").unwrap_err();
        assert!(status == Some(2) && said.contains(message), "{line}: {said}");
    }
    assert!(!data.exists());
}

#[test]
fn keep_drops_old_hours_now_and_from_later_ingests() {
    let (_dir, data) = scratch();
    let ago = |days: u32| {
        let ts = Timestamp::now() - HOUR * 24 * days;
        format!("{{\"serial\":\"a\",\"ts\":\"{ts}\",\"days\":{days}}}\n")
    };
    let ages = || Value::from_iter(run(&data, "read").iter().map(|row| row["days"].clone()));
    try_run(&data, "ingest", &[40, 29, 0].map(ago).concat()).unwrap();
    assert_eq!(run(&data, "series --keep 30d")[0]["keep_seconds"], 30 * 86_400);
    assert_eq!(ages(), json!([29, 0]));
    try_run(&data, "ingest", &ago(50)).unwrap();
    assert_eq!(ages(), json!([29, 0]));
    assert_eq!(run(&data, "stats --store")[0]["scopes"][0]["dropped"]["buckets"], 2);
    assert_eq!(run(&data, "series --keep forever")[0]["keep_seconds"], Value::Null);
    try_run(&data, "ingest", &ago(60)).unwrap();
    assert_eq!(ages(), json!([60, 29, 0]));
}

#[test]
fn a_full_server_says_so_everywhere_and_again_after_a_restart() {
    let (_dir, data) = scratch();
    start_forwarding(&data);
    let server = Server::start(&data, "--max-disk 1MB");
    let hour = fill(&server, &data, 0);
    let (status, said) = ingest(&data, hour..hour + 10).unwrap_err();
    assert!(status == Some(1) && said.contains("--max-disk"), "{said}");
    let hour = fill(&server, &data, hour + 10);
    wait_until("it says so", || server.messages().contains("new readings are refused"));
    drop(server);

    let server = Server::start(&data, "");
    let hour = fill(&server, &data, hour);
    assert!(server.messages().contains("disk limit of 1.00 MB") && room_taken(&data) <= LIMIT);
    let buckets = run(&data, "keys readings --json").len() as u64;
    assert!(buckets > 20);
    wait_until("it is counted", || server.health()["backlog_buckets"] == buckets);
    let (code, health) = server.get("/health", "");
    assert!(code == 503 && health.starts_with(r#"{"status":"full""#), "{health}");
    assert_eq!(server.metric("settee_disk_full "), Some(1));
    assert_eq!(server.metric("settee_disk_limit_bytes "), Some(LIMIT));
    assert_eq!(server.metric(r#"settee_backlog_buckets{scope="default._default"} "#), Some(buckets));
    wait_until("the backlog has an age", || server.metric("settee_backlog_age_seconds") > Some(0));
    assert_eq!(run(&data, "stats --store")[0]["full"], true);
    let rows = run(&data, "stats");
    assert!(rows.iter().any(|row| row["forwarding"]["backlog_buckets"] == buckets), "{rows:?}");
    drop(server);

    let server = Server::start(&data, "--max-disk none");
    ingest(&data, hour..hour + 10).unwrap();
    assert_eq!(server.health()["status"], "ok");
}

#[test]
fn a_loss_needs_its_flag_at_each_start_and_is_counted() {
    let (_dir, data) = scratch();
    let server = Server::start(&data, "--max-disk 1MB --drop-unforwarded");
    (0..20).for_each(|step| _ = ingest(&data, step * 4..step * 4 + 4).unwrap());
    wait_until("it says so", || server.messages().contains("dropped unforwarded readings"));
    drop(server);

    // Until the next server, the flag holds for other commands, which say so too.
    let said = |step: u64| messages_of(&data, "ingest", &lines(step * 4..step * 4 + 4));
    assert!(String::from_iter((20..30).map(said)).contains("dropped unforwarded readings"));

    let server = Server::start(&data, "");
    let lost = 1200 - run(&data, "read").len() as u64;
    assert!(lost > 0);
    assert_eq!(server.health()["dropped_unforwarded_readings"], lost);
    assert!((30..50).any(|step| ingest(&data, step * 4..step * 4 + 4).is_err()));
    assert_eq!(server.metric("settee_dropped_unforwarded_readings_total"), Some(lost));
}

#[test]
#[cfg(feature = "lake")]
fn hours_that_give_way_to_an_archive_are_read_from_it() {
    let (_dir, data) = scratch();
    drop(Server::start(&data, "--max-disk 1MB"));
    // These hours closed long ago, whatever the date.
    for step in 0..10 {
        try_run(&data, "ingest", &lines(step * 6..step * 6 + 6).replace("2026-", "2016-")).unwrap();
        run(&data, "archive lake --json");
    }
    assert_ne!(run(&data, "stats --store")[0]["scopes"][0]["dropped"]["buckets"], 0);
    assert_eq!(run(&data, "read").len(), 600);
    let (_, said) = try_run(&data, "query", "SELECT COUNT(*) FROM readings").unwrap_err();
    assert!(said.contains("lake"), "{said}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_bytes_written_agree_with_the_kernel() {
    let (_dir, data) = scratch();
    let server = Server::start(&data, "--max-disk 2MB --drop-unforwarded");
    let kernel = || {
        let text = std::fs::read_to_string(format!("/proc/{}/io", server.child.id())).unwrap();
        text.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse::<u64>().ok()).unwrap()
    };
    let ours = || run(&data, "stats --store")[0]["bytes_written"].as_u64().unwrap();
    let before = [ours(), kernel()];
    (0..40).for_each(|step| _ = ingest(&data, step * 4..step * 4 + 4).unwrap());
    run(&data, "compact");
    let (ours, kernel) = (ours() - before[0], kernel() - before[1]);
    println!("Settee counts {ours} bytes, and the kernel {kernel}");
    assert!(ours > 1600 * 2000 && server.metric("settee_written_bytes_total") >= Some(ours));
    // A folder that is in memory sends nothing to a disk.
    assert!(kernel == 0 || (ours as f64 / kernel as f64 - 1.0).abs() < 0.1);
}

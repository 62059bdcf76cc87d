//! The commands, as processes that can be killed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use settee::{KeyRange, Store};

use crate::cli::Scratch;
use crate::support::*;
use crate::wire::Wire;

/// Dropping it is `kill -9`.
struct Serving {
    child: Child,
    ready: Value,
}

impl Serving {
    fn start(scratch: &Scratch, options: &str) -> Self {
        let mut command = scratch.command(&format!("serve --port 0 --json --stop-on-stdin {options}"));
        let mut child = command.stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, ready: serde_json::from_str(&line.unwrap().unwrap()).unwrap() }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn stored(scratch: &Scratch, data: &str, scope: &str) -> Readings {
    readings_of(&Store::open(scratch.path(data)).unwrap().collection(&format!("{scope}.readings")).unwrap())
}

#[test]
fn kill_9_on_either_side_in_the_middle_of_a_backlog() {
    let (scratch, wire) = (Scratch::new(), Wire::new());
    let start_upstream = || {
        let options = format!("--data up --bucket prod.iot.readings --tls --advertise kvSSL={}", wire.port);
        let upstream = Serving::start(&scratch, &options);
        wire.lead_to(Some(upstream.ready["tls"]["kv"].as_u64().unwrap() as u16));
        upstream
    };
    let start_gateway = || {
        Serving::start(
            &scratch,
            &format!("--forward couchbases://127.0.0.1:{}/prod.iot --cacert up/tls/ca.pem", wire.port),
        )
    };
    let backlog = || scratch.run("forward --status").ok().row()["backlog_buckets"].as_u64().unwrap();
    let (mut upstream, mut gateway) = (start_upstream(), start_gateway());
    for round in 0..4 {
        // The link stalls part of the way through, so that the kill meets writes in every state.
        wire.state().allowance = Some(12_000 + 1500 * round as usize);
        let lines = (0..300).map(|unit| reading(round, format_args!(r#"1,"serial":"u{unit}""#)) + "\n");
        scratch.feed("ingest", String::from_iter(lines)).ok();
        wait_until(|| wire.state().allowance == Some(0));
        assert!(backlog() > 0);
        if round % 2 == 0 {
            drop(gateway);
            wire.lead_to(Some(upstream.ready["tls"]["kv"].as_u64().unwrap() as u16));
            gateway = start_gateway();
        } else {
            drop(upstream);
            upstream = start_upstream();
        }
        wait_until(|| backlog() == 0);
    }
    drop((gateway, upstream));
    let sent = stored(&scratch, "up", "prod.iot");
    assert_eq!((sent.values().flatten().count(), sent), (1200, stored(&scratch, "settee-data", SCOPE)));
}

#[test]
fn forward_drains_reports_and_stops() {
    let (site, scratch) = (Site::new(), Scratch::new());
    let (url, odd) = (site.url("prod.iot"), "reading::odd::2026120108");
    let forward = format!("forward {}", site.arguments("prod.iot"));
    scratch.feed("ingest --device-id pump", reading(1, 1)).ok();
    scratch.run("forward --status").ends(1, "is not forwarded");
    assert_eq!(
        scratch.run(&format!("{forward} --json")).ok().row(),
        json!({"upstream": url, "readings": 1, "buckets": 1, "devices": 1, "refused": 0})
    );

    site.collection("readings").upsert(odd, "[]").unwrap();
    scratch.feed("ingest --device-id odd", reading(1, 1)).ok();
    scratch.run(&forward).ends(1, &format!("{odd} was not forwarded"));
    assert_eq!(scratch.run("forward --status").ok().row()["refusals"][0]["key"], odd);
    scratch.run("forward --stop").ends(1, "backlog of 1 bucket");
    scratch.run("forward --stop --force").ends(0, "no longer forwarded");
    scratch.run("forward --status").ends(1, "is not forwarded");
}

#[test]
fn a_wrong_url_creates_nothing_and_shows_no_password() {
    let (scratch, port) = (Scratch::new(), Wire::new().port);
    for command in ["forward", "pull", "serve --port 0 --forward", "bench --target"] {
        let ran =
            scratch.run(&format!("{command} couchbase://ann:s3cret@127.0.0.1:{port}/a.b")).ends(2, "a login");
        assert!(!ran.stderr.contains("s3cret") && scratch.is_empty(), "{command}: {}", ran.stderr);
    }
    let serve =
        format!("serve --port 0 --password local --forward couchbase://127.0.0.1:{port} --forward-user ann");
    scratch.run(&serve).ends(2, "--forward-user needs a password");
}

#[test]
fn tls_and_a_password_file_also_by_way_of_a_server_that_has_the_store() {
    let scratch = Scratch::new();
    let upstream = Serving::start(
        &scratch,
        "--data up --tls --bucket prod.iot.readings --user ann --password s3cret-word",
    );
    let url = format!("{}/prod.iot", upstream.ready["connection_string"].as_str().unwrap());
    scratch.write("secret.txt", "\u{feff}s3cret-word\r\n");
    scratch.feed("ingest --device-id pump", reading(1, 1)).ok();
    let _owner = Serving::start(&scratch, "");
    let forward = format!("forward {url} --user ann --password-file secret.txt");
    scratch.run(&forward).ends(1, "--cacert");
    scratch.run(&format!("{forward} --cacert up/tls/ca.pem")).ends(0, "Sent 1 reading");

    let pull = format!("pull {url} --data copy -u ann -p s3cret-word --cacert up/tls/ca.pem");
    assert_eq!(scratch.run(&pull).ok().column("items"), json!([1, 1]));
    assert_eq!(scratch.run("read --data copy --scope prod.iot").ok().text(), scratch.run("read").ok().text());
}

#[test]
fn bench_on_a_target_counts_what_it_counts_here_and_leaves_nothing() {
    let (site, scratch) = (Site::new(), Scratch::new());
    let (store, bench) = (site.server.store(), "bench --json --units 2 --chatty 0 --days 0.1");
    let (collections, seq) = (store.catalog().collections().len(), store.seq());
    let there = scratch.run(&format!("{bench} --target {}", site.arguments("prod.iot"))).ok().row();
    let here = scratch.run(bench).ok().row();
    for (there, here) in there["models"].as_array().unwrap().iter().zip(here["models"].as_array().unwrap()) {
        for figure in ["name", "readings", "item_bytes", "largest_item_bytes", "items", "network_bytes"] {
            assert!(!here[figure].is_null() && there[figure] == here[figure], "{figure}: {there} {here}");
        }
        assert!(there["disk_bytes_written"].is_null());
    }
    assert!(store.seq() > seq + 50 && there["target"] == site.url("prod.iot"));
    assert_eq!(store.catalog().collections().len(), collections);
    assert_eq!(site.collection("readings").keys(KeyRange::all()).unwrap().count(), 0);
    scratch
        .run(&format!("{bench} --target {}", site.arguments("prod.nowhere")))
        .ends(1, "cannot create the scratch collection");
}

//! Each reading is upstream exactly once, whatever fails.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use settee::cluster::Event;
use settee::series::ForwardStatus;
use settee::{Durability, Options, Store};

use crate::disk::{Disk, Fault, Mounted};
use crate::support::*;
use crate::wire::Wire;

/// Has the fault meet each kind of write in turn: a new bucket, an append, and the write that persists that.
fn survives(fault: &str) {
    let (site, gateway) = (Site::new(), Gateway::new());
    let mut forwarder = gateway.forwarder(&site, BRIEF);
    for (second, operation) in (0..).zip(["insert", "mutate_in", "append"]) {
        if fault.contains("cas_conflict") && operation == "insert" {
            gateway.add("pump", [second]);
            gateway.empty(&mut forwarder);
            continue;
        }
        site.fault(&format!("kind={fault}&op={operation}&prefix=reading::"));
        gateway.add("pump", [second]);
        gateway.empty(&mut forwarder);
        assert!(site.clear_faults() > 0, "{fault} met no {operation}");
        assert_eq!(site.readings(), gateway.readings(), "{fault} of {operation}");
    }
    let devices = [site.collection("devices"), gateway.collection("devices")];
    assert_eq!(json_of(&devices[0], "device::pump"), json_of(&devices[1], "device::pump"));
}

#[test]
fn a_write_that_lands_but_is_never_acknowledged() {
    survives("lost_ack&count=1");
}

#[test]
fn a_connection_that_ends_in_place_of_a_write() {
    survives("disconnect&count=2");
}

#[test]
fn temporary_failures_and_conflicts() {
    survives("temporary_failure&count=3");
    survives("cas_conflict&count=3");
}

#[test]
fn an_append_that_lands_after_it_has_been_made_again() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let _running = gateway.forwarder(&site, BRIEF).spawn(|_| {}).unwrap();
    gateway.add("pump", [1]);
    wait_until(|| gateway.status().backlog_buckets == 0);
    site.fault("kind=latency&delay_ms=1000&count=1&op=mutate_in&prefix=reading::");
    gateway.add("pump", [2]);
    wait_until(|| gateway.status().backlog_buckets == 0);
    thread::sleep(Duration::from_millis(1200));
    assert_eq!((site.clear_faults(), site.readings()), (1, gateway.readings()));
}

#[test]
fn an_item_that_is_never_answered_holds_nothing_up() {
    let (site, gateway) = (Site::new(), Gateway::new());
    site.fault("kind=lost_ack&prefix=reading::mute::");
    ["a", "mute", "z"].into_iter().for_each(|device| gateway.add(device, [1]));
    let mut forwarder = gateway.forwarder(&site, BRIEF);
    wait_until(|| drain(&mut forwarder).is_ok() && gateway.status().backlog_buckets == 1);
    let refusal = &gateway.status().refusals[0];
    assert!(refusal.key.contains("mute") && refusal.reason.contains("no answer"), "{refusal:?}");
    site.clear_faults();
    gateway.empty(&mut forwarder);
    assert_eq!(site.readings(), gateway.readings());
}

#[test]
fn a_silent_link_or_a_busy_upstream_is_not_blamed_on_the_items() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let _running = gateway.forwarder(&site, BRIEF).spawn(|_| {}).unwrap();
    for (second, is_silent) in [(1, false), (2, true), (3, false)] {
        match is_silent {
            true => site.wire.state().allowance = Some(0),
            false => site.fault("kind=temporary_failure&op=write"),
        }
        ["a", "b"].into_iter().for_each(|device| gateway.add(device, [second]));
        wait_until(|| gateway.status().failing);
        assert!(
            !gateway.status().refusals.iter().any(|it| it.key.starts_with("reading")),
            "{}",
            gateway.status()
        );
        site.clear_faults();
        site.mend();
        wait_until(|| matches!(gateway.status(), ForwardStatus { backlog_buckets: 0, failing: false, .. }));
        assert_eq!(site.readings(), gateway.readings());
    }
}

#[test]
fn it_backs_off_while_the_link_is_down_and_then_catches_up() {
    let (site, gateway, told) = (Site::new(), Gateway::new(), Arc::new(Mutex::new(Vec::new())));
    site.wire.lead_to(None);
    gateway.add("pump", [1, 2]);
    let own = told.clone();
    let report = move |event: Event<'_>| match event {
        Event::Failing(_) => own.lock().push("failing"),
        Event::CaughtUp => own.lock().push("caught up"),
        _ => {}
    };
    let _running = gateway.forwarder(&site, LONG).spawn(report).unwrap();
    wait_until(|| site.wire.state().calls.len() >= 4);
    let (calls, status) = (site.wire.state().calls.clone(), gateway.status());
    assert!(
        calls[3] - calls[0] > Duration::from_secs(1),
        "it waits 0.25, 0.5 and 1 s, less a quarter at most"
    );
    assert!(status.failing && status.backlog_buckets == 1, "{status}");

    site.mend();
    wait_until(|| told.lock().len() == 2);
    assert_eq!((&told.lock()[..], site.readings()), (&["failing", "caught up"][..], gateway.readings()));
    assert!(!gateway.status().failing);

    // An idle forwarder finds out with its next reading.
    site.mend();
    gateway.add("pump", [3]);
    wait_until(|| gateway.status().backlog_buckets == 0);
    assert_eq!(site.readings(), gateway.readings());
}

/// A store that syncs only when it is asked to, on a disk that can lose its power.
struct Powered(Arc<Mutex<Disk>>);

impl Powered {
    fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Disk::new(seed))))
    }

    fn open(&self, durability: Durability) -> Store {
        let file_system = Arc::new(Mounted(self.0.clone()));
        Store::open_with("/store", Options { file_system, durability, ..Options::default() }).unwrap()
    }

    fn cut<T>(&self, user: T) {
        self.0.lock().death = Some(Fault::PowerCut);
        drop(user);
        self.0.lock().restart();
    }
}

#[test]
fn what_the_checkpoint_has_passed_survives_a_power_cut_upstream() {
    let (disk, wire, gateway) = (Powered::new(1), Wire::new(), Gateway::new());
    let open = || Site::on(disk.open(Durability::Interval(Duration::from_secs(3600))), wire.clone());
    let mut site = open();
    for second in 0..9 {
        // Devices would bring writes of their own, which would persist the others.
        let elements = Vec::from_iter((0..=second).map(|second| reading(second, second))).join(",");
        let bucket = format!(r#"{{"readings":[{elements}]}}"#);
        gateway.collection("readings").upsert(BUCKET, &bucket).unwrap();
        gateway.collection("devices").snapshot().and_then(|_| gateway.collection("devices").clear()).unwrap();
        if second % 3 == 2 {
            // As if an earlier append had landed, and the gateway had been killed before it was persisted.
            site.collection("readings").upsert(BUCKET, &bucket).unwrap();
        }
        assert_eq!(gateway.drain(&site).devices, 0);
        disk.cut(site);
        site = open();
        assert_eq!(site.readings(), gateway.readings());
    }
}

/// Two gateways, with readings in common, meet faults, cut links, stops, evictions and power cuts of their own.
fn history(seed: u64) {
    const FAULTS: [&str; 5] =
        ["lost_ack", "disconnect", "temporary_failure", "cas_conflict", "latency&delay_ms=250"];
    const OPERATIONS: [&str; 5] = ["insert", "mutate_in", "append", "get", "write"];
    let (site, all, mut rng) = (Site::new(), Gateway::new(), Rng::with_seed(seed));
    let disks = [Powered::new(seed), Powered::new(!seed)];
    let start = |disk: &Powered| {
        let gateway = Gateway::on(disk.open(Durability::Always));
        (gateway.forwarder(&site, BRIEF), gateway)
    };
    let mut running = Vec::from_iter(disks.iter().map(start));
    for _ in 0..6 {
        for (_, gateway) in &running {
            for _ in 0..rng.usize(1..6) {
                let (device, first) = (["a", "b", "c"][rng.usize(..3)], rng.i64(..).rem_euclid(120));
                let seconds = Vec::from_iter((first..first + rng.i64(1..8)).map(|minute| minute * 60));
                [gateway, &all].iter().for_each(|it| it.add(device, seconds.clone()));
            }
        }
        for _ in 0..rng.usize(1..4) {
            let (kind, operation) = (FAULTS[rng.usize(..5)], OPERATIONS[rng.usize(..5)]);
            let operation = if operation == "get" && kind == "lost_ack" || kind == "cas_conflict" {
                "write"
            } else {
                operation
            };
            site.fault(&format!("kind={kind}&op={operation}&count={}", rng.u8(1..4)));
        }
        site.wire.state().fuse = (rng.u8(..3) == 0).then(|| rng.usize(..60_000));
        let before = site.wire.state().bytes_up;
        thread::scope(|threads| {
            for (forwarder, _) in &mut running {
                let (site, stops_at) = (&site, before + rng.usize(4000..30_000));
                threads.spawn(move || forwarder.drain(&|| site.wire.state().bytes_up > stops_at, &|_| {}));
            }
        });
        for (index, disk) in disks.iter().enumerate() {
            match rng.u8(..4) {
                0 => _ = running[index].1.series.evict(.., |_, _| true).unwrap(),
                1 => {
                    disk.cut(running.remove(index));
                    running.insert(index, start(disk));
                }
                _ => {}
            }
        }
    }
    assert!(site.clear_faults() > 0, "seed {seed} met no fault");
    running.iter_mut().for_each(|(forwarder, gateway)| gateway.empty(forwarder));
    assert_eq!(site.readings(), all.readings(), "seed {seed}");
    for key in ["device::a", "device::b", "device::c"] {
        assert_eq!(
            json_of(&site.collection("devices"), key),
            json_of(&all.collection("devices"), key),
            "seed {seed}"
        );
    }
}

#[test]
fn any_history_of_faults_ends_with_each_reading_upstream_once() {
    let seeds = std::env::var("SETTEE_FORWARD_SEEDS").map_or(6, |count| count.parse().unwrap());
    for some in Vec::from_iter(0..seeds).chunks(6) {
        thread::scope(|threads| some.iter().for_each(|&seed| _ = threads.spawn(move || history(seed))));
    }
}

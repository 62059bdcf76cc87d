//! The one-command gateway between devices and a second Settee, with either side killed and the link cut at random.
//!
//! `SETTEE_SOAK_SECONDS=300 SETTEE_SOAK_SEED=7 cargo test --test gateway soak -- --nocapture` makes a long run.

mod device;
mod link;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use self::device::Fleet;
use self::link::{Condition, Link};
use crate::process::{Server, run, wait_until};
use crate::site::{LIMIT, room_taken};

const DEVICES: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillGateway,
    KillUpstream,
    KillBoth,
    CutLink,
    LoseReplies,
    /// The gateway dies not knowing which of its writes have landed.
    LoseRepliesAndGateway,
}

impl Fault {
    const ALL: [Self; 6] = [
        Self::KillGateway,
        Self::KillUpstream,
        Self::KillBoth,
        Self::CutLink,
        Self::LoseReplies,
        Self::LoseRepliesAndGateway,
    ];
}

struct Plant {
    gateway: Option<Server>,
    upstream: Option<Server>,
    /// From the devices to the gateway, and from that to upstream's two ports.
    mqtt: Link,
    kv: Link,
    mgmt: Link,
    dir: TempDir,
}

impl Plant {
    fn new() -> Self {
        let ([mqtt, kv, mgmt], dir) = ([(); 3].map(|()| Link::new()), TempDir::new().unwrap());
        Self { gateway: None, upstream: None, mqtt, kv, mgmt, dir }
    }

    fn data(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn gateway(&self) -> &Server {
        self.gateway.as_ref().unwrap()
    }

    /// Starts what is not running, and mends the link.
    fn mend(&mut self) {
        let (kv, mgmt) = (self.kv.port, self.mgmt.port);
        if self.upstream.is_none() {
            let options = format!("--bucket prod --tls --advertise kvSSL={kv},mgmtSSL={mgmt}");
            let upstream = self.upstream.insert(Server::start(&self.data("upstream"), &options));
            self.kv.lead_to(Some(upstream.port("tls/kv")));
            self.mgmt.lead_to(Some(upstream.port("tls/mgmt")));
        }
        self.set_link(Condition::Up);
        if self.gateway.is_none() {
            let options = format!(
                "--mqtt 0 --max-disk 1MB --forward couchbases://127.0.0.1:{kv}/prod.iot --cacert upstream/tls/ca.pem"
            );
            let gateway = self.gateway.insert(Server::start(&self.data("gateway"), &options));
            self.mqtt.lead_to(Some(gateway.port("mqtt")));
        }
    }

    fn set_link(&self, condition: Condition) {
        [&self.kv, &self.mgmt].iter().for_each(|link| link.set(condition));
    }

    fn kill_gateway(&mut self) {
        self.mqtt.lead_to(None);
        self.gateway = None;
    }

    fn kill_upstream(&mut self) {
        [&self.kv, &self.mgmt].iter().for_each(|link| link.lead_to(None));
        self.upstream = None;
    }

    fn check_limit(&self) {
        let taken = room_taken(&self.data("gateway"));
        assert!(taken <= LIMIT, "the gateway's folder takes {taken}");
    }

    fn run_for(&self, time: Duration) {
        let started = Instant::now();
        while started.elapsed() < time {
            self.check_limit();
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn suffer(&mut self, fault: Fault, time: Duration) {
        match fault {
            Fault::KillGateway => self.kill_gateway(),
            Fault::KillUpstream => self.kill_upstream(),
            Fault::KillBoth => {
                self.kill_upstream();
                self.kill_gateway();
            }
            Fault::CutLink => self.set_link(Condition::Down),
            Fault::LoseReplies | Fault::LoseRepliesAndGateway => self.set_link(Condition::Deaf),
        }
        self.run_for(time);
        if fault == Fault::LoseRepliesAndGateway {
            self.kill_gateway();
        }
        self.mend();
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[test]
fn upstream_ends_with_each_acknowledged_reading_once() {
    let seed = setting("SETTEE_SOAK_SEED").unwrap_or(1);
    let time = Duration::from_secs(setting("SETTEE_SOAK_SECONDS").unwrap_or(0));
    let (mut plant, fleet, mut rng) = (Plant::new(), Arc::<Fleet>::default(), fastrand::Rng::with_seed(seed));
    plant.mend();
    plant.set_link(Condition::Down);
    let devices = Vec::from_iter((0..DEVICES).map(|index| {
        let (fleet, port, seed) = (fleet.clone(), plant.mqtt.port, rng.u64(..));
        thread::spawn(move || device::publish(&format!("pump-{index}"), port, &fleet, seed))
    }));

    // It is offline until it is full. From then on, each reading needs the room of one that has been forwarded.
    wait_until("the gateway is full and offline", || {
        plant.check_limit();
        let health = plant.gateway().health();
        health["status"] == "full" && health["failing"] == true && health["backlog_age_seconds"] != 0
    });
    let (gateway, host) = (plant.gateway(), format!("127.0.0.1:{}", plant.kv.port));
    assert!(gateway.health()["last_error"].as_str().unwrap().contains(&host));
    assert!(!gateway.get("/health", "").1.contains(&host));
    assert!(gateway.metric("settee_forward_last_error_timestamp_seconds{").is_some());
    plant.suffer(Fault::KillGateway, Duration::ZERO);

    let (started, mut suffered) = (Instant::now(), BTreeMap::<Fault, u32>::new());
    while suffered.is_empty() || started.elapsed() < time {
        let mut faults = Fault::ALL;
        rng.shuffle(&mut faults);
        for fault in faults {
            // Usually it is working again before the next fault, and sometimes it is still recovering.
            if rng.u8(..4) > 0 {
                let sent = |plant: &Plant| plant.gateway().metric("settee_forward_readings_total");
                let (acknowledged, before) = (fleet.acknowledged.load(Relaxed), sent(&plant));
                wait_until("readings flow", || {
                    fleet.acknowledged.load(Relaxed) > acknowledged && sent(&plant) != before
                });
            }
            plant.run_for(Duration::from_millis(rng.u64(..700)));
            let longest = if time.is_zero() || rng.u8(..6) > 0 { 900 } else { 5000 };
            plant.suffer(fault, Duration::from_millis(rng.u64(..longest)));
            *suffered.entry(fault).or_default() += 1;
        }
    }

    fleet.is_stopping.store(true, Relaxed);
    wait_until("all is acknowledged", || devices.iter().all(|device| device.is_finished()));
    let status = || run(&plant.data("gateway"), "stats --store").remove(0)["scopes"][0].take();
    wait_until("the backlog is gone", || status()["forwarding"]["backlog_buckets"] == 0);
    let dropped = status()["dropped"].take();
    // What upstream has acknowledged must be on its disk.
    plant.kill_upstream();
    plant.kill_gateway();
    plant.check_limit();

    let in_order = |mut readings: Vec<Value>| {
        readings.sort_by_key(|reading| reading["n"].as_u64());
        readings
    };
    let acknowledged = devices.into_iter().flat_map(|device| device.join().unwrap());
    let acknowledged = in_order(acknowledged.map(|json| serde_json::from_str(&json).unwrap()).collect());
    let upstream = in_order(run(&plant.data("upstream"), "read --scope prod.iot"));
    println!("Seed {seed}: {} readings acknowledged; {suffered:?}; dropped {dropped}", acknowledged.len());
    assert_eq!(acknowledged.iter().zip(&upstream).find(|(ours, theirs)| ours != theirs), None);
    assert_eq!(acknowledged.len(), upstream.len());
    assert!(dropped["buckets"].as_u64() > Some(0) && dropped["unforwarded_readings"] == 0);
    for name in ["gateway", "upstream"] {
        run(&plant.data(name), "check");
    }
}

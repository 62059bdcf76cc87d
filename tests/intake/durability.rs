//! What an acknowledgement promises, on a disk that loses power, at the disk limit and at a lock.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use settee::{Options, Store};

use crate::client::*;
use crate::disk::{Disk, Fault, Mounted};
use crate::support::*;

/// A device that goes on from wherever it was cut off.
#[derive(Default)]
struct Device {
    /// Each number takes three steps: a reading with a time at QoS 1, one without at QoS 2, and its release.
    step: u16,
}

impl Device {
    fn run(&mut self, gateway: &Gateway, until: u16) {
        let (mut client, _, code) = Hello { keeps_session: true, ..V4 }.try_at(gateway.mqtt);
        while code == 0 && self.step < until {
            let number = self.step / 3;
            match self.step % 3 {
                0 => client.post(2, 1, "t", reading("timed", number.into())),
                1 => client.post(4, 1, "untimed/v", number.to_string()),
                _ => client.send(&packet(PUBREL, &[&[0, 1]])),
            }
            let Some((kind, _)) = client.next() else { return };
            assert_eq!(kind, [PUBACK, PUBREC, PUBCOMP][usize::from(self.step % 3)]);
            self.step += 1;
        }
    }
}

/// The values of one device's readings, which must count from 0, each once. Returns their number.
#[track_caller]
fn counted(gateway: &Gateway, device: &str) -> u16 {
    let own = gateway.stored().into_iter().filter(|line| line.starts_with(device));
    let values =
        Vec::from_iter(own.map(|line| line.rsplit(':').next().unwrap().trim_end_matches('}').to_owned()));
    assert_eq!(values, Vec::from_iter((0..values.len()).map(|number| number.to_string())));
    values.len() as u16
}

#[test]
fn what_is_acknowledged_outlasts_a_power_cut_and_is_there_once() {
    let mut cut_short = 0;
    for seed in 0..8 {
        let disk = Arc::new(Mutex::new(Disk::new(seed)));
        let file_system = Arc::new(Mounted(disk.clone()));
        let options = Options { file_system, memtable_bytes: 8 << 10, ..Options::default() };
        let (mut device, mut posted) = (Device::default(), 0);
        for risk in [0.04, 0.04, 0.02, 0.02, 0.01, 0.0, 0.0] {
            let gateway = Gateway::of(Store::open_with("/store", options.clone()).unwrap(), |_| {});
            assert!(counted(&gateway, "timed") >= device.step.div_ceil(3), "seed {seed}");
            assert!(counted(&gateway, "untimed") >= (device.step + 1) / 3, "seed {seed}");
            assert!(counted(&gateway, "posted") >= posted, "seed {seed}");
            disk.lock().faults = vec![Fault::Error, Fault::Kill, Fault::PowerCut, Fault::PowerCut];
            disk.lock().risk = risk;
            posted +=
                u16::from(gateway.post("/settee/ingest", reading("posted", posted.into())).status() == 200);
            if seed % 2 == 0 {
                gateway.store.expect_small_syncs();
            }
            let until = device.step + 40;
            device.run(&gateway, until);
            assert!(device.step == until || risk > 0.0, "seed {seed}");
            cut_short += u32::from(device.step < until);
            disk.lock().death.get_or_insert(Fault::PowerCut);
            drop(gateway);
            disk.lock().risk = 0.0;
            disk.lock().restart();
        }
    }
    assert!(cut_short > 8, "only {cut_short} faults came in the middle");
}

#[test]
fn nothing_is_acknowledged_at_the_disk_limit_and_it_resumes_with_room() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    store.set_max_disk(Some(1_000_000), false).unwrap();
    let gateway = Gateway::of(store, |_| {});
    let (mut client, mut random) = (V5.at(gateway.mqtt), fastrand::Rng::with_seed(1));
    let noise = Vec::from_iter((0..400).map(|_| String::from_iter((0..8000).map(|_| random.alphanumeric()))));
    let large = |at: usize| reading("a", at as u32).replace('}', &format!(r#","noise":"{}"}}"#, noise[at]));
    let mut taken = 0;
    let (kind, body) = loop {
        client.post(2, 1, "t", large(taken));
        match client.next().unwrap() {
            (PUBACK, body) if body == [0, 1] => taken += 1,
            other => break other,
        }
    };
    assert_eq!((kind, body[0], client.next()), (DISCONNECT, 0x97, None));
    assert!(
        taken > 10 && String::from_utf8_lossy(&body).contains("limit"),
        "{taken}: {}",
        body.escape_ascii()
    );

    // More than can have been freed meanwhile.
    let rest = Vec::from_iter((taken..taken + 100).map(large)).join("\n");
    let mut old = V4.at(gateway.mqtt);
    old.post(2, 1, "t", &rest);
    assert_eq!(old.next(), None);
    gateway.post("/settee/ingest", &rest[..rest.len() / 100 * 60]).is(503, "Retry-After");
    gateway.post("/write", format!("air s=\"{}\"", noise[300..].concat())).is(503, "unavailable");
    let counts = gateway.counts();
    assert_eq!(
        [&counts["mqtt"]["refused"], &counts["http"]["refused"], &counts["mqtt"]["rejected"]],
        [2, 2, 0]
    );
    assert_eq!((gateway.stored().len(), counts["refusing"].is_string()), (taken, true));

    gateway.store.set_max_disk(None, false).unwrap();
    assert_eq!(V5.at(gateway.mqtt).publish("t", &rest), 0);
    assert_eq!((gateway.stored().len(), gateway.counts()["refusing"].is_null()), (taken + 100, true));
}

#[test]
fn a_locked_bucket_holds_up_only_its_own_device() {
    let gateway = gateway();
    let [mut first, mut second] = ["a", "b"].map(|id| Hello { id, ..V5 }.at(gateway.mqtt));
    first.publish("t", reading("a", 0));
    let (readings, key) =
        (gateway.store.collection(&format!("{SCOPE}.readings")).unwrap(), "reading::a::2026120108");
    let lock = readings.get_and_lock(key, Duration::from_secs(30)).unwrap();
    first.post(2, 1, "t", reading("a", 1));
    assert_eq!((second.publish("t", reading("b", 0)), first.ended().0), (0, 0x97));
    gateway.post("/settee/ingest", reading("a", 1)).is(503, "locked");
    readings.unlock(key, lock.meta.cas).unwrap();
    assert_eq!((V5.at(gateway.mqtt).publish("t", reading("a", 1)), gateway.stored().len()), (0, 3));
}

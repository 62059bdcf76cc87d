//! `device::<serial>` follows the newest reading.

use std::time::Duration;

use serde_json::{Value, json};
use settee::WriteOptions;

use crate::support::{Fixture, at, document};

fn report(time: &str, firmware: &str) -> String {
    json!({"ts": format!("2026-12-01T{time}:00Z"), "firmware": firmware}).to_string()
}

fn device(time: &str, firmware: &str) -> Value {
    json!({"serial": "d", "lastSeen": format!("2026-12-01T{time}:00Z"), "firmware": firmware})
}

#[test]
fn it_follows_the_newest_reading_by_its_own_time() {
    let fixture = Fixture::new();
    fixture.add(&[report("08:30", "b"), report("08:10", "a")]);
    assert_eq!(fixture.device("d"), device("08:30", "b"));
    fixture.add(&[report("07:59", "a")]);
    assert_eq!(fixture.device("d"), device("08:30", "b"));
    fixture.add(&[report("09:00", "c")]);
    assert_eq!(fixture.device("d"), device("09:00", "c"));
}

#[test]
fn it_is_right_after_a_crash_with_no_series_opened() {
    let fixture = Fixture::new();
    for (time, firmware) in [("08:30", "a"), ("08:45", "b"), ("09:00", "c")] {
        fixture.add(&[report(time, firmware)]);
        for _ in 0..2 {
            let (store, _folder) = fixture.after_a_crash();
            assert_eq!(document(&store, "devices", "device::d"), device(time, firmware));
            assert_eq!(fixture.device("d"), device(time, firmware));
        }
    }
}

#[test]
fn it_keeps_other_writers_fields_flags_and_expiry() {
    let fixture = Fixture::new();
    let devices = fixture.collection("devices");
    let options = WriteOptions { expiry: Duration::from_secs(100).into(), flags: 7, ..Default::default() };
    devices.upsert_with("device::d", r#"{"owner":"stores","site":"north"}"#, options).unwrap();
    let expiry = devices.get("device::d").unwrap().meta.expiry;
    fixture.add(&[report("08:30", "a")]);
    let mut expected = device("08:30", "a");
    (expected["owner"], expected["site"]) = ("stores".into(), "north".into());
    assert_eq!(fixture.device("d"), expected);
    let meta = devices.get("device::d").unwrap().meta;
    assert_eq!((meta.expiry, meta.flags()), (expiry, 7));
    assert_eq!(fixture.series.devices_at("north").unwrap(), ["d"]);
}

#[test]
fn a_reading_from_the_future_does_not_freeze_it() {
    for future in ["2026-12-01T12:50:00Z", "2036-01-01T00:00:00Z"] {
        let fixture = Fixture::new();
        fixture.add(&[at(future)]);
        assert_eq!(fixture.device("d")["lastSeen"], future);
        for time in ["08:30", "12:00"] {
            fixture.add(&[report(time, "a")]);
            assert_eq!(fixture.device("d"), device(time, "a"));
            fixture.add(&[at(&future.replace("00Z", &format!("{}Z", &time[..2])))]);
            assert_eq!(fixture.device("d"), device(time, "a"));
        }
    }
}

#[test]
fn it_catches_up_as_soon_as_its_lock_is_released() {
    let fixture = Fixture::new();
    let devices = fixture.collection("devices");
    fixture.add(&[report("08:30", "a")]);
    let lock = devices.get_and_lock("device::d", Duration::from_secs(10)).unwrap().meta.cas;
    fixture.add(&[report("08:45", "b")]);
    assert_eq!(fixture.device("d"), device("08:30", "a"));
    devices.unlock("device::d", lock).unwrap();
    assert_eq!(fixture.device("d"), device("08:45", "b"));
}

//! What reaches upstream, and what is left alone there.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::json;
use settee::cluster::{Forwarder, Sent};
use settee::lab::Fleet;
use settee::limits::MAX_VALUE_BYTES;
use settee::{Datatype, Expiry, KeyRange, ManualClock, MutateSpec, Options, Store};

use crate::rest;
use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[test]
fn a_fleet_arrives_byte_for_byte_and_is_not_sent_again() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let fleet = Fleet { units: 20, chatty: 2, days: 0.5, ..Fleet::default() };
    let mut readings = 0;
    for (unit, own) in fleet.by_unit() {
        readings += gateway.series.append_all(own.map(|it| (&unit.serial, it.json))).unwrap().readings;
    }
    let sent = gateway.drain(&site);
    assert_eq!(sent, Sent { readings, buckets: gateway.readings().len() as u64, devices: 20 });
    for item in gateway.collection("readings").scan(KeyRange::all()).unwrap() {
        let ours = item.unwrap();
        let theirs = site.collection("readings").get(&ours.key).unwrap();
        assert_eq!((theirs.value, theirs.meta.flags()), (ours.value, ours.meta.flags()));
    }
    for key in gateway.collection("devices").keys(KeyRange::all()).unwrap() {
        let key = String::from_utf8(key.unwrap().into()).unwrap();
        assert_eq!(json_of(&site.collection("devices"), &key), json_of(&gateway.collection("devices"), &key));
    }
    let (status, seq) = (gateway.status(), site.server.store().seq());
    assert_eq!((status.backlog_buckets, status.readings_sent, status.failing), (0, readings, false));

    assert_eq!(gateway.drain(&site), Sent::default());
    assert_eq!(site.server.store().seq(), seq);
}

#[test]
fn one_more_reading_costs_the_link_the_same_in_a_large_bucket_even_after_a_restart() {
    let (site, gateway) = (Site::new(), Gateway::new());
    gateway.add("pump", 0..3000);
    let mut forwarder = gateway.forwarder(&site, LONG);
    drain(&mut forwarder).unwrap();
    let size = gateway.collection("readings").get(BUCKET).unwrap().value.len();
    for second in [3000, 3001] {
        gateway.add("pump", [second]);
        let carried = || {
            let state = site.wire.state();
            state.bytes_up + state.bytes_down
        };
        let before = carried();
        drain(&mut forwarder).unwrap();
        // Most of that is the login and the cluster's config.
        assert!(carried() - before < size / 2, "{} bytes for a bucket of {size}", carried() - before);
        forwarder = gateway.forwarder(&site, LONG);
    }
    assert_eq!(site.readings(), gateway.readings());
    assert_eq!(site.collection("readings").get_meta(BUCKET).unwrap().datatype(), Datatype::Json);
}

#[test]
fn upstream_keeps_its_readings_fields_expiry_and_xattrs() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let (readings, devices) = (site.collection("readings"), site.collection("devices"));
    readings
        .upsert(BUCKET, format!(r#"{{"checked":true,"readings":[{}]}}"#, reading(7, "\"theirs\"")))
        .unwrap();
    devices
        .upsert("device::pump", r#"{"owner":"ann","lastSeen":"2026-01-01T00:00:00Z","firmware":"1"}"#)
        .unwrap();
    let items = [(&readings, BUCKET), (&devices, "device::pump")];
    let before = items.map(|(collection, key)| {
        collection.mutate_in(key, &[MutateSpec::upsert("mark", "1").xattr()]).unwrap();
        collection.touch(key, Expiry::After(40 * DAY)).unwrap();
        collection.get_meta(key).unwrap().expiry
    });
    gateway.series.append("pump", r#"{"ts":"2026-12-01T08:00:09Z","firmware":"2"}"#).unwrap();
    gateway.collection("readings").touch(BUCKET, Expiry::After(DAY)).unwrap();
    gateway.drain(&site);

    let ours = json!({"ts": "2026-12-01T08:00:09Z", "firmware": "2"});
    let theirs = json!({"ts": "2026-12-01T08:00:07Z", "v": "theirs"});
    assert_eq!(json_of(&readings, BUCKET), json!({"checked": true, "readings": [theirs, ours]}));
    assert_eq!(
        json_of(&devices, "device::pump"),
        json!({"owner": "ann", "lastSeen": "2026-12-01T08:00:09Z", "firmware": "2", "serial": "pump"})
    );
    for ((collection, key), expiry) in items.into_iter().zip(before) {
        let meta = collection.get_meta(key).unwrap();
        assert_eq!((meta.expiry, meta.xattrs().get("mark")), (expiry, Some(&b"1"[..])));
    }
}

#[test]
fn an_old_backlog_does_not_put_a_device_back() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let newer = json!({"serial": "pump", "lastSeen": "2021-01-01T00:00:00Z", "firmware": "3"});
    site.collection("devices").upsert("device::pump", newer.to_string()).unwrap();
    gateway.series.append("pump", r#"{"ts":"2020-01-01T00:00:00Z","firmware":"2"}"#).unwrap();
    assert_eq!(gateway.drain(&site).readings, 1);
    assert_eq!(json_of(&site.collection("devices"), "device::pump"), newer);
}

#[test]
fn a_field_that_another_writer_has_changed_stays_until_it_changes_here() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let report = |minute: u8, firmware: &str| {
        let reading =
            json!({"ts": format!("2020-01-01T00:0{minute}:00Z"), "firmware": firmware, "site": "old"});
        gateway.series.append("pump", reading.to_string()).unwrap();
        gateway.drain(&site);
        let device = json_of(&site.collection("devices"), "device::pump");
        ["lastSeen", "firmware", "site"].map(|field| device[field].to_string()).join(" ")
    };
    let change = |field, value| {
        site.collection("devices").mutate_in("device::pump", &[MutateSpec::upsert(field, value)])
    };
    report(1, "1");
    change("site", r#""new""#).and(change("firmware", r#""2""#)).unwrap();
    assert_eq!(report(2, "1"), r#""2020-01-01T00:02:00Z" "2" "new""#);
    assert_eq!(report(3, "3"), r#""2020-01-01T00:03:00Z" "3" "new""#);
    change("lastSeen", "1577837100").unwrap();
    assert_eq!(report(4, "3"), r#"1577837100 "3" "new""#);
}

#[test]
fn two_gateways_share_a_device_and_an_hour() {
    let (site, all) = (Site::new(), Gateway::new());
    all.add("pump", (0..180).filter(|second| second % 2 == 0 || second % 3 == 0));
    thread::scope(|threads| {
        for step in [2, 3] {
            let site = &site;
            threads.spawn(move || {
                let gateway = Gateway::new();
                let mut forwarder = gateway.forwarder(site, LONG);
                for start in (0..180).step_by(30) {
                    gateway.add("pump", (start..start + 30).step_by(step));
                    gateway.empty(&mut forwarder);
                }
            });
        }
    });
    assert_eq!(site.readings(), all.readings());
}

#[test]
fn a_late_reading_joins_an_hour_that_the_gateway_has_dropped() {
    for restarts in [false, true] {
        let (site, gateway, all) = (Site::new(), Gateway::new(), Gateway::new());
        let mut forwarder = gateway.forwarder(&site, LONG);
        gateway.add("pump", [1, 2, 3]);
        assert_eq!(gateway.series.evict(.., |_, _| true).unwrap().buckets, 0, "it is not forwarded yet");
        drain(&mut forwarder).unwrap();
        assert_eq!(gateway.series.evict(.., |_, _| true).unwrap().buckets, 1);
        drain(&mut forwarder).unwrap();

        // As many as before, and one of them a repeat that the gateway can no longer recognise.
        gateway.add("pump", [0, 2, 9]);
        drain(&mut if restarts { gateway.forwarder(&site, LONG) } else { forwarder }).unwrap();
        all.add("pump", [0, 1, 2, 3, 9]);
        assert_eq!(site.readings(), all.readings());
    }
}

#[test]
fn what_expires_or_is_removed_here_stays_upstream_and_what_expires_first_still_goes() {
    let clock = Arc::new(ManualClock::at(Duration::from_secs(1_800_000_000)));
    let store = Store::temp_with(Options { clock: clock.clone(), ..Options::default() }).unwrap();
    let (site, gateway, all) = (Site::new(), Gateway::on(store), Gateway::new());
    let add = |device, second| [&gateway, &all].iter().for_each(|it| it.add(device, [second]));
    add("removed", 1);
    add("expired", 1);
    gateway.drain(&site);
    add("unsent", 1);
    add("begun-again", 1);
    gateway.collection("readings").remove("reading::removed::2026120108").unwrap();
    gateway.collection("devices").remove("device::removed").unwrap();
    gateway.collection("readings").expire(Expiry::After(Duration::from_secs(10))).unwrap();
    clock.advance(Duration::from_secs(60));
    add("begun-again", 2);
    gateway.store.compact().unwrap();
    assert_eq!(gateway.readings().len(), 1);

    gateway.drain(&site);
    assert_eq!(site.readings(), all.readings());
    assert!(site.collection("devices").exists("device::removed").unwrap());
    assert_eq!(gateway.status().backlog_buckets, 0);
}

#[test]
fn a_refused_item_is_reported_and_kept_and_holds_nothing_up() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let (odd, readings) = ("reading::odd::2026120108", site.collection("readings"));
    readings.upsert(odd, "no bucket").unwrap();
    site.collection("devices").upsert("device::odd", "no object").unwrap();
    ["a", "odd", "z"].into_iter().for_each(|device| gateway.add(device, [1, 2]));
    assert_eq!(gateway.drain(&site).readings, 4);
    gateway.add("z", [3]);
    assert_eq!(gateway.drain(&site).readings, 1);

    let status = gateway.status();
    assert_eq!(Vec::from_iter(status.refusals.iter().map(|it| &it.key)), [odd, "device::odd"]);
    assert!(status.refusals[0].reason.contains("upstream is not a JSON object"), "{status}");
    assert_eq!((status.backlog_buckets, status.failing), (1, false));
    assert_eq!(readings.get(odd).unwrap().value, "no bucket");
    let expected = gateway.readings();
    assert_eq!(gateway.series.evict(.., |_, _| true).unwrap().unforwarded, 1);

    readings.remove(odd).unwrap();
    site.collection("devices").remove("device::odd").unwrap();
    gateway.drain(&site);
    assert_eq!((site.readings(), gateway.status().refused), (expected, 0));
}

#[test]
#[cfg(feature = "lake")]
fn a_refused_reading_whose_hour_has_moved_to_an_archive_is_reported_and_sent_later() {
    use settee::lake::Location;
    use settee::lake::archive::{Archive, ArchiveOptions};

    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let clock = Arc::new(ManualClock::at(Duration::from_secs(1_800_000_000)));
    let gateway = Gateway::on(Store::temp_with(Options { clock, ..Options::default() }).unwrap());
    gateway.add("pump", [1]);
    gateway.drain(&site);
    let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
    let options = ArchiveOptions { evict_before: "2026-12-02T00:00:00Z".parse().ok(), ..Default::default() };
    assert_eq!(Archive::open(&gateway.series, location).unwrap().run(&options).unwrap().evicted_hours, 1);

    let lock = site.collection("readings").get_and_lock(BUCKET, Duration::from_secs(30)).unwrap().meta.cas;
    gateway.add("pump", [2]);
    gateway.drain(&site);
    assert_eq!((gateway.status().refused, gateway.status().backlog_buckets), (1, 1));
    site.collection("readings").unlock(BUCKET, lock).unwrap();
    gateway.drain(&site);
    assert_eq!(site.readings()[BUCKET], [reading(1, 1), reading(2, 2)]);
}

#[test]
fn a_store_that_is_full_of_large_buckets_still_drains() {
    let (site, gateway) = (Site::new(), Gateway::new());
    gateway.drain(&site);
    gateway.store.set_max_disk(Some(settee::MIN_DISK_LIMIT), false).unwrap();
    // A long name makes each bucket's note long, and noise fills the store soon.
    let mut random = fastrand::Rng::with_seed(1);
    let mut add = |device: usize| {
        let noise = String::from_iter((0..600).map(|_| random.alphanumeric()));
        gateway.series.append(&format!("{device:0200}"), reading(0, format_args!("\"{noise:x<5000}\"")))
    };
    let (stored, error) = (0..).find_map(|device| Some((device, add(device).err()?))).unwrap();
    assert!(error.is_disk_limit(), "{error}");

    gateway.drain(&site);
    assert_eq!((site.readings().len(), gateway.status().backlog_buckets), (stored, 0));
}

#[test]
fn a_locked_bucket_is_sent_once_it_is_free() {
    let (site, gateway) = (Site::new(), Gateway::new());
    gateway.add("pump", [1]);
    gateway.drain(&site);
    let lock = site.collection("readings").get_and_lock(BUCKET, Duration::from_secs(30)).unwrap().meta.cas;
    ["pump", "z"].into_iter().for_each(|device| gateway.add(device, [2]));
    assert_eq!(gateway.drain(&site).readings, 1);
    assert!(gateway.status().refusals[0].reason.contains("locked"), "{}", gateway.status());
    site.collection("readings").unlock(BUCKET, lock).unwrap();
    gateway.drain(&site);
    assert_eq!(site.readings(), gateway.readings());
}

#[test]
fn an_hour_that_is_full_upstream_goes_on_in_a_second_part() {
    let (site, gateway) = (Site::new(), Gateway::new());
    let large = reading(0, format_args!("\"{}\"", "x".repeat(MAX_VALUE_BYTES - 4000)));
    site.collection("readings").upsert(BUCKET, format!(r#"{{"readings":[{large}]}}"#)).unwrap();
    gateway.add("pump", 1..100);
    gateway.drain(&site);

    let next = json_of(&site.collection("readings"), BUCKET)["next"].take();
    let parts = site.readings();
    assert_eq!(json!(Vec::from_iter(parts.keys())), json!([BUCKET, next]));
    assert!(
        parts
            .into_values()
            .flatten()
            .eq([large].into_iter().chain(gateway.readings().into_values().flatten()))
    );
}

#[test]
fn another_upstream_gets_everything_but_only_once_it_has_answered() {
    let (old, new, gateway) = (Site::new(), Site::new(), Gateway::new());
    gateway.add("pump", [1, 2]);
    gateway.drain(&old);
    let _unused = gateway.forwarder(&new, LONG);
    assert_eq!((gateway.status().upstream, gateway.status().backlog_buckets), (old.url("prod.iot"), 0));
    gateway.drain(&new);
    assert_eq!((gateway.status().upstream, new.readings()), (new.url("prod.iot"), gateway.readings()));
}

#[test]
fn missing_collections_are_created() {
    let (site, gateway) = (Site::new(), Gateway::new());
    gateway.add("pump", [1]);
    gateway.empty(&mut Forwarder::start(&gateway.store, SCOPE, site.upstream("prod.new")).unwrap());
    assert_eq!(
        readings_of(&site.server.store().collection("prod.new.readings").unwrap()),
        gateway.readings()
    );
}

#[test]
fn a_user_needs_only_to_read_and_write_and_each_lack_is_named() {
    let site = Site::new();
    let add_user = |name: &str, roles: &str| {
        let form = format!("password=secret&roles={roles}");
        rest::admin(&site.server).put(&format!("/settings/rbac/users/local/{name}"), &form).ok();
    };
    add_user("both", "data_reader[prod],data_writer[prod]");
    add_user("reader", "data_reader[prod]");
    let attempt = |path: &str, user: &str, password: &str| {
        let gateway = Gateway::new();
        gateway.add("pump", [1]);
        let upstream = site.login(path, user, password);
        let outcome = drain(&mut Forwarder::start(&gateway.store, SCOPE, upstream).unwrap());
        (outcome.map_err(|error| error.to_string()), gateway.status())
    };
    thread::scope(|threads| {
        for (path, user, password, words) in [
            ("prod.iot", "both", "mistyped", "the user both was not let in"),
            ("nowhere.iot", "Administrator", "password", "no such bucket"),
            ("prod.iot", "reader", "secret", "may not both read and write"),
        ] {
            threads.spawn(move || {
                let (outcome, status) = attempt(path, user, password);
                let message = outcome.unwrap_err();
                assert!(message.contains(words) && !message.contains("mistyped"), "{message}");
                assert_eq!((status.last_error, status.failing), (Some(message), true));
                assert_eq!((status.backlog_buckets, status.refused), (1, 0));
            });
        }
    });
    assert_eq!(attempt("prod.iot", "both", "secret").0.unwrap().readings, 1);
}

//! What a message's topic and payload come to.

use std::io::Write;

use settee::ingest::Device;
use settee::intake::{IntakeOptions, TopicPattern};

use crate::client::*;
use crate::support::*;

#[track_caller]
fn check(change: impl FnOnce(&mut IntakeOptions), messages: &[(&str, &str)], expected: &[&str]) {
    let gateway = gateway_with(|config| change(&mut config.intake));
    let mut client = V5.at(gateway.mqtt);
    for (topic, payload) in messages {
        assert_eq!(client.publish(topic, payload), 0, "{payload}: {:?}", gateway.rejected());
    }
    assert_eq!(gateway.stored_lately(), expected);
}

fn patterns(texts: &[&str]) -> Vec<TopicPattern> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[test]
fn the_device_and_the_time_are_found_in_each_message_by_itself() {
    check(
        |_| {},
        &[
            ("t", r#"{"serial": "a", "ts": "2026-12-01T08:00:00.50Z", "v": 1.50}"#),
            ("t", r#"{"device_id":"b","timestamp":1796112000}"#),
            ("t", "[{\"ids\":{\"device\":\"c\"},\n \"time\":\"2026-12-01 09:00:00+01:00\"}]\0\0"),
            ("t", "air,host=d v=2i 1796112000000000000"),
            ("t", "station;time;v\ne;2026-12-01 08:00;21,5\n"),
            ("tele/plug", r#"{"ts":1796112000000,"v":3}"#),
        ],
        &[
            r#"a {"serial": "a", "ts": "2026-12-01T08:00:00.50Z", "v": 1.50}"#,
            r#"b {"ts":"2026-12-01T08:00:00Z","device_id":"b","timestamp":1796112000}"#,
            r#"c {"ts":"2026-12-01T08:00:00Z","ids":{"device":"c"},"time":"2026-12-01 09:00:00+01:00"}"#,
            r#"d {"ts":"2026-12-01T08:00:00Z","_measurement":"air","host":"d","v":2}"#,
            r#"e {"ts":"2026-12-01T08:00:00Z","station":"e","time":"2026-12-01 08:00","v":21.5}"#,
            r#"tele/plug {"ts":"2026-12-01T08:00:00Z","tsRaw":1796112000000,"v":3}"#,
        ],
    );
}

#[test]
fn a_reading_without_a_time_gets_its_arrival_time_and_equal_ones_all_count() {
    check(
        |_| {},
        &[
            ("t", r#"[{"serial":"a","v":1},{"serial":"a","v":1}]"#),
            ("t", r#"{"serial":"b","uptime":1796112000,"ts":5021}"#),
            ("t", "air,host=c v=1"),
            ("t", "station,v\nd,1"),
            ("home/hall/temperature", "21.5 °C"),
            ("home/hall/light", "ON"),
        ],
        &[
            r#"a {"ts":"NOW","serial":"a","v":1}"#,
            r#"a {"ts":"NOW","serial":"a","v":1}"#,
            r#"b {"serial":"b","uptime":1796112000,"ts":"NOW","tsRaw":5021}"#,
            r#"c {"ts":"NOW","_measurement":"air","host":"c","v":1}"#,
            r#"d {"ts":"NOW","station":"d","v":1}"#,
            r#"home/hall {"ts":"NOW","temperature":21.5,"unit":"°C"}"#,
            r#"home/hall {"ts":"NOW","light":"ON"}"#,
        ],
    );
}

#[test]
fn a_topic_pattern_names_the_device_the_field_and_more() {
    check(
        |options| {
            options.topics = patterns(&["plant/{site}/{device}/{field}", "z/{device}/#"]);
            options.ignored_topics = patterns(&["z/bridge/#"]);
        },
        &[
            ("plant/no\"rth/a/rpm", "1450"),
            ("z/b/state/all", r#"{"serial":"other","v":1}"#),
            ("z/bridge/log", "started, at last"),
            ("$SYS/load", "1"),
            ("z/b", ""),
            ("elsewhere", r#"{"serial":"c","v":1}"#),
        ],
        &[
            r#"a {"ts":"NOW","rpm":1450,"site":"no\"rth"}"#,
            r#"b {"ts":"NOW","serial":"other","v":1}"#,
            r#"c {"ts":"NOW","serial":"c","v":1}"#,
        ],
    );
    for bad in ["", "a/#/b", "a{device}", "{}", "{ts}", "{site}/{site}"] {
        assert!(bad.parse::<TopicPattern>().is_err(), "{bad}");
    }
}

#[test]
fn the_options_of_ingest_apply() {
    check(
        |IntakeOptions { layout, .. }| {
            (layout.device, layout.time) = (Some(Device::Field("meta.unit".into())), Some("seen".into()));
            (layout.time_format, layout.zone) = (Some("dmy".into()), Some("+02:00".into()));
            layout.missing.push("-200".into());
        },
        &[("t", r#"{"serial":"x","meta":{"unit":"a"},"seen":"01/12/2026 10:00","v":-200}"#)],
        &[r#"a {"ts":"2026-12-01T08:00:00Z","serial":"x","meta":{"unit":"a"},"seen":"01/12/2026 10:00"}"#],
    );
    check(
        |options| options.arrival_time = true,
        &[("t", &reading("a", 0))],
        &[r#"a {"serial":"a","ts":"NOW","tsRaw":"2026-12-01T08:00:00Z","v":0}"#],
    );
}

#[test]
fn bad_payloads_are_kept_aside_and_counted_and_block_nothing() {
    let gateway = gateway();
    let (mut old, mut new) = (V4.at(gateway.mqtt), Hello { id: "new", ..V5 }.at(gateway.mqtt));
    let (long_name, oversize) = (reading(&"n".repeat(300), 0), vec![b'7'; 2 << 20]);
    let bad: [(&[u8], &str); 7] = [
        (br#"{"serial":"a","v":"#, ""),
        (b"what is this?", "not JSON"),
        (b"\x01\xfe\xff\x02", "not JSON"),
        (br#"{"serial":"a","ts":"yesterday"}"#, "yesterday"),
        (b"1,234", "--decimal"),
        (long_name.as_bytes(), "the limit is 216"),
        (&oversize, "the limit is 1 MiB"),
    ];
    for (second, (payload, _)) in (0..).zip(bad) {
        assert_eq!([old.publish("x/y", payload), new.publish("x/y", payload)], [0, 0x99], "case {second}");
        assert_eq!(old.publish("t", reading("a", second)), 0);
    }
    let rejected = gateway.rejected();
    for (kept, (payload, words)) in rejected.iter().step_by(2).zip(bad) {
        assert!(kept["reason"].as_str().unwrap().contains(words) && kept["origin"] == "x/y", "{kept}");
        assert!(String::from_utf8_lossy(payload).starts_with(kept["text"].as_str().unwrap()), "{kept}");
    }
    assert_eq!((rejected.len(), &rejected[4]["hex"]), (14, &"01feff02".into()));

    assert_eq!(new.publish("t", format!("{}\n{{oops\n{}", reading("b", 0), reading("b", 1))), 0);
    assert_eq!((gateway.stored().len(), &gateway.rejected()[14]["line"]), (9, &2.into()));
    assert_eq!(gateway.counts()["mqtt"]["rejected"], 15);
    let metrics = gateway.request("GET /metrics", &basic("Administrator:password"), b"");
    metrics.is(200, r#"intake_rejected_total{source="mqtt"} 15"#);
}

#[test]
fn a_burst_of_bad_payloads_is_kept_whole_but_takes_little_of_a_small_disk() {
    for (limit, expected) in [(None, 1200), (Some(2_000_000), 12)] {
        let gateway = gateway();
        gateway.store.set_max_disk(limit, false).unwrap();
        let mut client = V4.at(gateway.mqtt);
        (1..=1200).for_each(|id| client.post(2, id, "t", format!("{{bad {id}")));
        (1..=1200).for_each(|id| _ = client.acknowledged(PUBACK, id));
        let kept = gateway.rejected();
        assert!(
            kept.len() == expected && kept.iter().any(|row| row["text"] == "{bad 1200"),
            "{}",
            kept.len()
        );
        assert_eq!(gateway.counts()["mqtt"]["rejected"], 1200);
    }
}

#[test]
fn a_compressed_payload_is_unpacked_up_to_a_limit() {
    let gateway = gateway();
    let mut client = V5.at(gateway.mqtt);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(reading("a", 0).as_bytes()).unwrap();
    assert_eq!(client.publish("t", gzip.finish().unwrap()), 0);
    assert_eq!(client.publish("t", zstd::encode_all(&vec![b'1'; 8 << 20][..], 1).unwrap()), 0x99);
    assert_eq!(gateway.stored(), [format!("a {}", reading("a", 0))]);
}

#[test]
fn a_bucket_that_is_something_else_costs_only_its_own_readings() {
    let gateway = gateway();
    let readings = gateway.store.collection(&format!("{SCOPE}.readings")).unwrap();
    readings.upsert("reading::a::2026120108", r#"{"readings":7}"#).unwrap();
    V4.at(gateway.mqtt).publish("t", [reading("a", 0), reading("b", 0)].join("\n"));
    assert_eq!(gateway.rejected()[0]["text"], reading("a", 0));
    assert!(readings.get("reading::b::2026120108").is_ok());
}

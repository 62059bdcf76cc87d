//! What a bucket holds, and what happens when it is full.

use std::time::Duration;

use serde_json::{Value, json};
use settee::limits::MAX_VALUE_BYTES;
use settee::series::{BadReading, MAX_DEVICE_BYTES, MAX_NESTING, MAX_READING_BYTES, SeriesError};
use settee::{LookupSpec, Timestamp};

use crate::support::{BUCKET, Fixture, reading};

#[test]
fn readings_in_utc_are_stored_byte_for_byte() {
    let readings = [
        r#"{ "v" : 1.50 , "ts" : "2026-12-01T08:00:00.100Z", "v":-0, "é":"\u00e9" }"#,
        r#"{"ts":"2026-12-01T08:00:01.123456789Z","n":1E+2,"in":{"ts":5,"list":[ ]}}"#,
    ];
    let start = r#"{"serial":"d","bucketStart":"2026-12-01T08:00:00Z","readings":["#;
    let fixture = Fixture::new();
    fixture.add(&readings);
    for _ in 0..2 {
        let bucket = fixture.collection("readings").get(BUCKET).unwrap();
        assert_eq!(bucket.value, format!("{start}{}]}}", readings.join(",")));
        assert_eq!(fixture.read("d", ..), readings);
        fixture.store.compact().unwrap();
    }
}

#[test]
fn a_time_in_another_form_moves_to_ts_raw() {
    for raw in [json!(1_796_112_000_500_i64), json!("2026-12-01T09:00:00.5+01:00")] {
        let (fixture, given) = (Fixture::new(), json!({"ts": raw, "v": 1}).to_string());
        assert_eq!(fixture.add(&[&given, &given]), (1, 1));
        let stored: Value = serde_json::from_str(&fixture.read("d", ..)[0]).unwrap();
        let ts = stored["ts"].as_str().unwrap();
        assert!(ts.ends_with('Z'));
        assert_eq!(ts.parse::<Timestamp>().unwrap().as_millisecond(), 1_796_112_000_500);
        assert_eq!(stored, json!({"ts": ts, "tsRaw": raw, "v": 1}));
    }
}

#[test]
fn a_refused_reading_stores_none_of_its_batch() {
    let (fixture, good) = (Fixture::new(), reading(0, 1));
    let long = "d".repeat(MAX_DEVICE_BYTES + 1);
    for bad in [("d", "{"), ("d", "[1]"), ("d", "{}"), ("d", r#"{"ts":"soon"}"#), ("", &good), (&long, &good)]
    {
        let result = fixture.series.append_all([("d", &*good), bad]);
        assert!(matches!(result, Err(SeriesError::Reading { index: 1, .. })), "{bad:?}: {result:?}");
    }
    fixture.collection("readings").upsert("reading::other::2026120108", "not JSON").unwrap();
    let result = fixture.series.append_all([("d", &good), ("other", &good)]);
    assert!(matches!(result, Err(SeriesError::Bucket { .. })), "{result:?}");
    assert_eq!(fixture.add(&[good]), (1, 0));
}

#[test]
fn appends_keep_a_buckets_expiry() {
    let fixture = Fixture::new();
    let buckets = fixture.collection("readings");
    fixture.add(&[reading(10, 1)]);
    buckets.touch(BUCKET, Duration::from_secs(100)).unwrap();
    let expiry = buckets.get(BUCKET).unwrap().meta.expiry;
    for minute in [11, 12, 5, 13] {
        fixture.clock.advance(Duration::from_secs(10));
        fixture.add(&[reading(minute, 1), reading(minute, 2)]);
        assert_eq!(buckets.get(BUCKET).unwrap().meta.expiry, expiry);
    }
    fixture.clock.advance(Duration::from_secs(60));
    assert_eq!(fixture.add(&[reading(10, 1)]), (1, 0));
    assert_eq!(fixture.read("d", ..), [reading(10, 1)]);
}

#[test]
fn appends_keep_a_bulk_expiry() {
    let fixture = Fixture::new();
    let buckets = fixture.collection("readings");
    for minute in 1..4 {
        fixture.add(&[reading(minute, 1)]);
        buckets.expire(Duration::from_secs(100 * minute as u64)).unwrap();
        let before = buckets.get_meta(BUCKET).unwrap();
        fixture.add(&[reading(10 + minute, 1)]);
        let after = buckets.get_meta(BUCKET).unwrap();
        assert_eq!((after.expiry, after.rev), (before.expiry, before.rev + 1));
        assert_ne!(after.expiry, 0);
    }
    assert_eq!(fixture.reopen().read("d", ..).len(), 6);
}

#[test]
fn a_bucket_that_a_leap_of_the_clock_hides_is_added_to() {
    let fixture = Fixture::new();
    fixture.add(&[reading(10, 1)]);
    fixture.collection("readings").expire(Duration::from_secs(100)).unwrap();
    let present = Duration::from_nanos(fixture.store.now());
    fixture.clock.set(2 * present);
    assert!(fixture.read("d", ..).is_empty());
    assert_eq!(fixture.add(&[reading(10, 1), reading(11, 1)]), (1, 1));
    fixture.clock.set(present);
    assert_eq!(fixture.read("d", ..), [reading(10, 1), reading(11, 1)]);
}

#[test]
fn a_full_bucket_continues_in_the_item_that_it_names() {
    let large = |minute| reading(minute, format!("\"{}\"", "x".repeat(MAX_VALUE_BYTES / 2)));
    let all = [large(10), reading(11, 1), large(20), reading(5, 1)];
    let fixture = Fixture::new();
    assert_eq!(fixture.add(&all), (4, 0));
    let next = fixture.collection("readings").lookup_in(BUCKET, &[LookupSpec::get("next")]).unwrap();
    assert_eq!(next.values[0], Ok(format!("\"{BUCKET}::2\"").into()));

    let fixture = fixture.reopen();
    assert_eq!(fixture.add(&[&reading(30, 1), &all[1], &all[3]]), (1, 2));
    assert!(fixture.read("d", ..).iter().eq([&all[3], &all[0], &all[1], &all[2], &reading(30, 1)]));
    assert_eq!(fixture.device("d")["lastSeen"], "2026-12-01T08:30:00Z");

    fixture.collection("readings").remove(BUCKET).unwrap();
    assert_eq!(fixture.add(&[&all[3], &all[1], &reading(30, 1)]), (1, 2));
    assert!(fixture.read("d", ..).iter().eq([&all[3], &all[1], &all[2], &reading(30, 1)]));
}

#[test]
fn a_device_was_last_seen_at_its_newest_reading_in_any_part() {
    let large = |minute| reading(minute, format!("\"{}\"", "x".repeat(MAX_VALUE_BYTES / 2)));
    let fixture = Fixture::new();
    for (readings, last_seen) in
        [(vec![large(30), large(10)], 30), (vec![reading(20, 1)], 30), (vec![reading(40, 1)], 40)]
    {
        fixture.add(&readings);
        assert_eq!(fixture.device("d")["lastSeen"], format!("2026-12-01T08:{last_seen}:00Z"));
    }
}

#[test]
fn the_largest_reading_fits_beside_the_longest_name() {
    let (fixture, device) = (Fixture::new(), "\u{1}".repeat(MAX_DEVICE_BYTES));
    let largest = reading(1, format!("\"{}\"", "x".repeat(MAX_READING_BYTES - reading(1, "\"\"").len())));
    for json in [&reading(0, format!("\"{}\"", "x".repeat(4096))), &largest] {
        assert_eq!(fixture.series.append(&device, json).unwrap().readings, 1);
    }
    assert!(fixture.read(&device, ..)[1] == largest);
}

#[test]
fn the_deepest_reading_is_stored_whether_it_is_first_late_or_repeated() {
    let deep = |minute, levels| {
        reading(minute, format!("{}1{}", "[".repeat(levels - 1), "]".repeat(levels - 1)))
            .replace("\"v\"", "\"site\"")
    };
    let fixture = Fixture::new();
    for minute in [10, 5, 20] {
        assert_eq!(fixture.add(&[deep(minute, MAX_NESTING), deep(minute, MAX_NESTING)]), (1, 1));
        fixture.store.flush().unwrap();
    }
    assert_eq!(fixture.read("d", ..), [5, 10, 20].map(|minute| deep(minute, MAX_NESTING)));
    assert_eq!(fixture.device("d")["lastSeen"], "2026-12-01T08:20:00Z");
    let refused = fixture.series.append("d", deep(0, MAX_NESTING + 1));
    assert!(matches!(refused, Err(SeriesError::Reading { cause: BadReading::TooDeep(_), .. })));
}

#[test]
fn odd_device_names_keep_their_readings_apart() {
    let mut names = [
        "a",
        "a:",
        "a::",
        ":",
        "::",
        "a::b",
        "ab",
        "a1",
        "a::2",
        "a;",
        "2026120108",
        "a::2026120108",
        "a::2026120108::2",
        "a::20261201",
        "a::20261201080",
        "\"q\\",
        "é\n",
        " ",
    ];
    names.sort_unstable();
    let own = |name: &str| [reading(0, json!(name)), reading(0, json!(name)).replace("-01T", "-02T")];
    let fixture = Fixture::new();
    fixture.clock.advance(Duration::from_secs(86_400));
    fixture.series.append_all(names.iter().flat_map(|name| own(name).map(|json| (name, json)))).unwrap();
    let second_day: Timestamp = "2026-12-02T00:00:00Z".parse().unwrap();
    for _ in 0..2 {
        assert_eq!(fixture.series.devices().unwrap(), names);
        for name in names {
            assert_eq!(fixture.read(name, ..), own(name));
            assert_eq!(fixture.read(name, Timestamp::UNIX_EPOCH..second_day), own(name)[..1]);
            assert_eq!(fixture.device(name), json!({"serial": name, "lastSeen": "2026-12-02T08:00:00Z"}));
        }
        fixture.store.compact().unwrap();
    }
}

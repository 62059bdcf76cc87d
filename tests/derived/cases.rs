//! One rule at a time.

use std::time::Duration;

use serde_json::json;
use settee::lab::Fleet;
use settee::series::{Derived, SeriesError};
use settee::{
    CollectionSettings, Error, Expiry, KeyRange, MaxTtl, MutateOptions, MutateSpec, Options, StoreSemantics,
};

use crate::support::{BUCKET, Fixture, SCOPE, document, reading};

const DAY: &str = "daily::d::20261201";
const MINUTE: Duration = Duration::from_secs(60);

fn deriving(rollups: &[&str], anomaly: &str) -> Fixture {
    let fixture = Fixture::with(Options { background_threads: false, ..Options::default() });
    set(&fixture, rollups, anomaly).unwrap();
    fixture
}

fn set(fixture: &Fixture, rollups: &[&str], anomaly: &str) -> Result<Derived, SeriesError> {
    let rollups = rollups.iter().map(|&field| field.into()).collect();
    let anomaly = (!anomaly.is_empty()).then(|| anomaly.into());
    fixture.store.change_derived(SCOPE, |derived| *derived = Derived { rollups, anomaly })
}

fn rows(fixture: &Fixture, statement: &str) -> String {
    let statement = statement.replace('@', "default._default.");
    settee::query::Value::from(fixture.store.query(&statement).unwrap()).to_string()
}

fn eighth_hour(fixture: &Fixture) -> String {
    rows(fixture, "SELECT RAW [hours[8].sum.v, hours[8].count.v] FROM @daily")
}

#[test]
fn a_fleet_is_filled_in_with_what_sum_gives() {
    let fixture = Fixture::new();
    let fleet = Fleet { units: 140, chatty: 1, days: 0.1, ..Fleet::default() };
    for (unit, readings) in fleet.by_unit() {
        fixture.series.append_all(readings.map(|reading| (&unit.serial, reading.json))).unwrap();
    }
    set(&fixture, &["temperature", "lat"], "temperature > 22 AND site LIKE 'b%'").unwrap();
    let raw = "SELECT RAW [b.serial, DATE_PART_STR(b.bucketStart, 'hour'), SUM(r.temperature), SUM(r.lat), COUNT(r.lat)]
        FROM @readings b UNNEST b.readings r GROUP BY b.serial, b.bucketStart ORDER BY b.serial, b.bucketStart";
    let rolled = "SELECT RAW [d.serial, h.hour, h.sum.temperature, h.sum.lat, h.count.lat]
        FROM @daily d UNNEST d.hours h WHERE h.count.lat > 0 ORDER BY d.serial, h.hour";
    assert_eq!(rows(&fixture, rolled), rows(&fixture, raw));
    let raw = "SELECT RAW r FROM @readings b UNNEST b.readings r WHERE r.temperature > 22 ORDER BY r";
    assert_eq!(rows(&fixture, "SELECT RAW a FROM @anomalies a ORDER BY a"), rows(&fixture, raw));
    let share = fixture.store.anomaly_share(SCOPE).unwrap().unwrap();
    assert!(share.anomalies > 0 && share.anomalies < share.readings, "{share:?}");
}

#[test]
fn the_documents_have_their_shapes() {
    let fixture = deriving(&["m.w", "axes[1]", "`wind-speed`", "`m`.w"], "serial = 'd'");
    fixture.add(&[
        r#"{"ts":"2026-12-01T08:00:00Z","serial":7,"m":{"w":1.50},"axes":[1,2],"wind-speed":"calm"}"#,
    ]);
    let day = document(&fixture.store, "daily", DAY);
    assert_eq!((&day["serial"], &day["day"]), (&json!("d"), &json!("2026-12-01")));
    let sum = json!({"m.w": 1.5, "axes[1]": 2, "wind-speed": 0});
    assert_eq!(
        day["hours"][8],
        json!({"hour": 8, "sum": sum, "count": {"m.w": 1, "axes[1]": 1, "wind-speed": 0}})
    );
    let copy =
        fixture.collection("anomalies").scan(KeyRange::prefix("anomaly::d::2026120108::")).unwrap().next();
    let text = r#"{"serial":"d","ts":"2026-12-01T08:00:00Z","serialRaw":7,"m":{"w":1.50},"axes":[1,2],"wind-speed":"calm"}"#;
    assert_eq!(copy.unwrap().unwrap().value, text);
}

#[test]
fn corrections_do_not_drift_nor_touch_what_has_expired() {
    let fixture = deriving(&["v"], "");
    let readings = fixture.collection("readings");
    fixture.add(&[reading(0, 999_999.1), reading(1, 999_999.2)]);
    readings.touch(BUCKET, MINUTE).unwrap();
    fixture.clock.advance(MINUTE);
    fixture.add(&[reading(2, 0.1)]);
    for value in ["1e30", "1e999", "0.30000000000000004", "-1e-20", "0.4"] {
        readings.mutate_in(BUCKET, &[MutateSpec::replace("readings[0].v", value)]).unwrap();
        assert!(eighth_hour(&fixture).ends_with(",3]]"));
    }
    assert_eq!(eighth_hour(&fixture), "[[1999998.7,3]]");
    readings.remove(BUCKET).unwrap();
    assert_eq!(eighth_hour(&fixture), "[[1999998.3,2]]");
}

#[test]
fn expired_readings_keep_their_space_only_until_they_are_counted() {
    let fixture = deriving(&["v"], "");
    let readings = fixture.collection("readings");
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(200_000));
    fixture.add(&[reading(0, format!(r#"1,"noise":"{noise}""#))]);
    readings.touch(BUCKET, MINUTE).unwrap();
    fixture.store.flush().unwrap();
    assert!(fixture.store.disk_bytes() > 100_000);
    fixture.clock.advance(20 * MINUTE);
    fixture.store.flush().unwrap();
    assert!(fixture.store.disk_bytes() < 50_000, "{}", fixture.store.disk_bytes());
    assert_eq!(eighth_hour(&fixture), "[[1,1]]");
}

#[test]
fn a_write_over_an_expired_bucket_gets_the_cas_that_its_macro_has() {
    let fixture = deriving(&["v"], "");
    let readings = fixture.collection("readings");
    fixture.add(&[reading(0, 1)]);
    readings.touch(BUCKET, Expiry::At(1000)).unwrap();
    let stamp = MutateSpec::upsert("at", r#""${Mutation.CAS}""#).xattr().expand_macros();
    let options = MutateOptions { semantics: StoreSemantics::Insert, ..MutateOptions::default() };
    let cas = readings.mutate_in_with(BUCKET, &[stamp], options).unwrap().cas;
    let expected = format!("\"0x{:016x}\"", cas.0.swap_bytes());
    assert_eq!(readings.get_meta(BUCKET).unwrap().xattrs().get("at"), Some(expected.as_bytes()));
    assert_eq!(eighth_hour(&fixture), "[[1,1]]");
}

#[test]
fn a_leap_of_the_clock_loses_nothing() {
    let fixture = deriving(&["v"], "");
    fixture.add(&[reading(0, 1)]);
    fixture.collection("readings").touch(BUCKET, MINUTE).unwrap();
    fixture.clock.set(Duration::from_secs(1_896_126_400));
    assert_eq!(eighth_hour(&fixture), "[[1,1]]");
    fixture.add(&[reading(1, 2)]);
    assert_eq!(eighth_hour(&fixture), "[[3,2]]");
}

#[test]
fn clearing_the_readings_is_deleting_them() {
    let fixture = deriving(&["v"], "v > 0");
    fixture.add(&[reading(0, 1)]);
    assert_eq!(eighth_hour(&fixture), "[[1,1]]");
    fixture.collection("readings").clear().unwrap();
    assert_eq!([eighth_hour(&fixture), rows(&fixture, "SELECT * FROM @anomalies")], ["[]", "[]"]);
}

#[test]
fn derived_documents_can_be_given_a_life_of_their_own() {
    let fixture = deriving(&["v"], "v > 0");
    for name in ["daily", "anomalies"] {
        let settings = CollectionSettings { max_ttl: MaxTtl::Seconds(30), ..CollectionSettings::default() };
        fixture.collection(name).set(settings).unwrap();
    }
    fixture.add(&[reading(0, 1)]);
    fixture.collection("readings").touch(BUCKET, MINUTE).unwrap();
    assert_eq!(eighth_hour(&fixture), "[[1,1]]");
    fixture.clock.advance(MINUTE);
    assert_eq!([eighth_hour(&fixture), rows(&fixture, "SELECT * FROM @anomalies")], ["[]", "[]"]);
}

#[test]
fn a_locked_rollup_catches_up_when_it_is_free_and_keeps_what_was_added_to_it() {
    let fixture = deriving(&["v"], "");
    let daily = fixture.collection("daily");
    fixture.add(&[reading(0, 1)]);
    daily.mutate_in(DAY, &[MutateSpec::upsert("note", "true")]).unwrap();
    let lock = daily.get_and_lock(DAY, Duration::from_secs(20)).unwrap().meta.cas;
    fixture.collection("readings").evict(BUCKET).unwrap();
    fixture.add(&[reading(1, 2)]);
    daily.unlock(DAY, lock).unwrap();
    assert_eq!(eighth_hour(&fixture), "[[3,2]]");
    assert_eq!(document(&fixture.store, "daily", DAY)["note"], true);
}

#[test]
fn a_statement_brings_up_to_date_what_it_uses_and_nothing_else() {
    let fixture = deriving(&["v"], "");
    rows(&fixture, "CREATE FUNCTION total() { (SELECT RAW hours[8].count.v FROM @daily) }");
    let statements = [
        "SELECT RAW hours[8].count.v FROM @daily",
        "SELECT RAW (SELECT RAW d.hours[8].count.v FROM @daily d)[0] FROM @devices",
        "SELECT RAW total()[0]",
        "SELECT RAW EVALUATE('SELECT RAW hours[8].count.v FROM @da' || 'ily')[0]",
        "UPDATE @daily SET seen = true RETURNING RAW hours[8].count.v",
    ];
    for (minute, statement) in statements.into_iter().enumerate() {
        fixture.add(&[reading(minute, 1)]);
        let seq = fixture.store.seq();
        assert_eq!(
            rows(&fixture, "SELECT RAW ARRAY_LENGTH(b.readings) FROM @readings b"),
            format!("[{}]", minute + 1)
        );
        assert_eq!(fixture.store.seq(), seq);
        assert_eq!(rows(&fixture, statement), format!("[{}]", minute + 1), "{statement}");
    }
}

#[test]
fn what_cannot_be_derived_is_refused_and_changes_nothing() {
    let fixture = deriving(&["v"], "v > 0");
    let before = fixture.store.derived(SCOPE).unwrap();
    let conditions = [
        ("ts > NOW_STR()", "may change"),
        ("RANDOM() < 0.1", "may change"),
        ("v IN (SELECT RAW 1)", "subquery"),
        ("v > $limit", "no parameters"),
        ("META().id = 'a'", "not a built-in"),
        ("MAX(v) > 1", "not a built-in"),
        ("ABS(v, v)", "ABS"),
        ("v >", "v >"),
    ];
    for (condition, words) in conditions {
        let message = set(&fixture, &[], condition).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    assert!(set(&fixture, &["wind-speed"], "").unwrap_err().to_string().contains("backticks"));
    assert_eq!(fixture.store.derived(SCOPE).unwrap(), before);

    fixture.store.drop_collection(&format!("{SCOPE}.daily")).unwrap();
    assert_eq!(fixture.store.derived(SCOPE).unwrap(), Derived { rollups: Vec::new(), ..before });
    fixture.store.ensure_collection(&format!("{SCOPE}.daily")).unwrap().upsert("mine", "1").unwrap();
    assert!(matches!(set(&fixture, &["v"], ""), Err(SeriesError::CollectionInUse(_))));
    set(&fixture, &[], "").unwrap();
    assert!(fixture.collection("daily").exists("mine").unwrap());
    assert!(matches!(
        fixture.store.collection(&format!("{SCOPE}.anomalies")),
        Err(Error::CollectionNotFound(_))
    ));
}

#[test]
fn readers_and_a_writer_at_once_miss_nothing_acknowledged() {
    let fixture = deriving(&["v"], "v > 0");
    std::thread::scope(|scope| {
        for device in ["a", "b", "c"] {
            let fixture = &fixture;
            scope.spawn(move || {
                for minute in 0..20 {
                    fixture.series.append(device, reading(minute, 1)).unwrap();
                    let day = document(&fixture.store, "daily", &format!("daily::{device}::20261201"));
                    assert_eq!(day["hours"][8]["count"]["v"], minute + 1);
                    if minute % 3 == 0 {
                        fixture
                            .collection("readings")
                            .evict(format!("reading::{device}::2026120108"))
                            .unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(rows(&fixture, "SELECT RAW COUNT(*) FROM @anomalies"), "[60]");
}

#[test]
fn an_index_on_anomalies_sees_new_readings_and_serves_the_top_few() {
    let fixture = deriving(&[], "v > 100");
    rows(&fixture, "CREATE INDEX hottest ON @anomalies(v DESC)");
    fixture.add(&Vec::from_iter((0..400).map(|v| reading(0, v))));
    let top = "SELECT RAW [serial, v] FROM @anomalies WHERE v > 100 ORDER BY v DESC LIMIT 2";
    assert_eq!(rows(&fixture, top), r#"[["d",399],["d",398]]"#);
    let explained = rows(&fixture, &format!("EXPLAIN ANALYZE {top}"));
    assert!(explained.contains(r#""documents_examined":2,"#), "{explained}");
}

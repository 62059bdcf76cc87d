use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use serde_json::{Value, json};

use crate::support::{Place, parquet};

/// 2026-12-01T00:00:00Z.
const START: i64 = 1_796_083_200;

#[test]
fn each_type_has_its_json() {
    let place = Place::new();
    let inner: ArrayRef = Arc::new(Int32Array::from(vec![1, 2]));
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("small", Arc::new(Int8Array::from(vec![Some(-3), None]))),
        ("long", Arc::new(Int64Array::from(vec![i64::MIN, i64::MAX]))),
        ("single", Arc::new(Float32Array::from(vec![21.1, f32::NAN]))),
        ("double", Arc::new(Float64Array::from(vec![0.1 + 0.2, 3.0]))),
        ("price", Arc::new(Decimal128Array::from(vec![1234, -5]).with_precision_and_scale(9, 2).unwrap())),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), None]))),
        ("text", Arc::new(StringArray::from(vec![Some("é\n"), None]))),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"\xff\x00"[..], b"plain"]))),
        ("day", Arc::new(Date32Array::from(vec![0, 20_788]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![START * 1000, START * 1000 + 250]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None]), None]))),
        ("nested", Arc::new(StructArray::try_from(vec![("n", inner)]).unwrap())),
    ];
    place.write("all.parquet", parquet(columns, 10));
    place.define("ON 'all.parquet'");
    let expected = json!([
        {"small": -3, "long": i64::MIN, "single": 21.1, "double": 0.1 + 0.2, "price": 12.34, "flag": true, "text": "é\n",
         "bytes": "/wA=", "day": "1970-01-01", "at": "2026-12-01T00:00:00Z", "list": [1, null], "nested": {"n": 1}},
        {"small": null, "long": i64::MAX, "single": null, "double": 3, "price": -0.05, "flag": null, "text": null,
         "bytes": "plain", "day": "2026-12-01", "at": "2026-12-01T00:00:00.250Z", "list": null, "nested": {"n": 2}},
    ]);
    assert_eq!(place.rows("SELECT RAW c FROM c"), expected);
    assert_eq!(place.rows("SELECT DISTINCT RAW META().file FROM c"), json!([place.path("all.parquet")]));
}

/// Three days of 100 rows, in row groups of 10. The same rows go into `stored`.
fn three_days(place: &Place, random: &mut fastrand::Rng) {
    for day in 0..3 {
        let ids = Vec::from_iter(day * 100..day * 100 + 100);
        let mut some = |value: f64| (random.u8(..8) > 0).then(|| value + f64::from(random.i8(-20..20)) / 4.0);
        let levels = Float64Array::from_iter(ids.iter().map(|&id| some(id as f64 / 10.0 - 5.0)));
        let times = ids.iter().map(|id| (START + id * 864) * 1000 + id % 3 * 500 * day);
        let columns: Vec<(&str, ArrayRef)> = vec![
            ("id", Arc::new(Int64Array::from(ids.clone()))),
            (
                "serial",
                Arc::new(StringArray::from_iter_values(ids.iter().map(|id| format!("s{}", id % 100 / 15)))),
            ),
            ("ts", Arc::new(TimestampMillisecondArray::from_iter_values(times))),
            ("level", Arc::new(levels)),
        ];
        place.write(&format!("lake/day={day}/rows.parquet"), parquet(columns, 10));
    }
    place.define("ON 'lake' PATH 'day={day:int}'");
    place.rows("INSERT INTO stored (KEY TO_STRING(c.id), VALUE c) SELECT c FROM c");
}

#[test]
fn conditions_rule_out_folders_files_row_groups_and_columns() {
    let place = Place::new();
    three_days(&place, &mut fastrand::Rng::with_seed(1));
    let names = [
        "folders_skipped",
        "files_skipped",
        "files_read",
        "row_groups_read",
        "column_chunks_read",
        "rows_read",
    ];
    let counts = |statement| place.counts(statement, names);
    assert_eq!(counts("SELECT * FROM c"), [0, 0, 3, 30, 120, 300]);
    assert_eq!(counts("SELECT COUNT(*) FROM c"), [0, 0, 3, 30, 0, 300]);
    assert_eq!(counts("SELECT AVG(level) FROM c WHERE day = 1"), [2, 0, 1, 10, 10, 100]);
    assert_eq!(counts("SELECT level FROM c WHERE id BETWEEN 105 AND 112"), [0, 2, 1, 2, 4, 20]);
    assert_eq!(counts("SELECT ts FROM c WHERE ts >= '2026-12-03T22'"), [0, 2, 1, 1, 1, 10]);
    assert_eq!(counts("SELECT id FROM c WHERE day % 2 = 0 AND serial = 's0'"), [1, 0, 2, 4, 8, 40]);
    assert_eq!(counts("SELECT id FROM c LIMIT 1")[2], 1);
}

#[test]
fn pruning_changes_no_answer() {
    let (place, random) = (Place::new(), &mut fastrand::Rng::with_seed(2));
    three_days(&place, random);
    let mut answered = 0;
    for _ in 0..150 {
        let mut condition = || {
            let subject = random.usize(..7);
            let mut value = || match if random.u8(..8) == 0 { random.usize(..7) } else { subject } {
                0 => json!(random.i64(-5..305)),
                1 => json!(format!("s{}", random.u8(..8))),
                2 => json!(jiff::Timestamp::from_second(START + random.i64(0..300) * 864).unwrap()),
                3 => json!(f64::from(random.i16(-40..120)) / 4.0),
                4 => json!(random.u8(..4)),
                5 => json!((START + random.i64(0..300) * 864) * 1000 + 500),
                _ => [Value::Null, json!(true), json!("2026-12-02")][random.usize(..3)].clone(),
            };
            let (a, b) = (value(), value());
            let subject = ["id", "serial", "ts", "level", "day", "STR_TO_MILLIS(ts)", "absent"][subject];
            match random.usize(..10) {
                sign @ ..6 => format!("{subject} {} {a}", ["=", "<", "<=", ">", ">=", "!="][sign]),
                6 => format!("{subject} BETWEEN {a} AND {b}"),
                7 => format!("{subject} IN [{a}, {b}]"),
                8 => format!("NOT ({a} < {subject})"),
                _ => format!("{subject} IS NULL"),
            }
        };
        let (a, b) = (condition(), condition());
        let condition = [format!("{a} AND {b}"), format!("{a} OR {b}"), a][random.usize(..3)].clone();
        let statement = [
            "SELECT RAW r FROM {} r WHERE {?} ORDER BY id",
            "SELECT serial, COUNT(level) n, SUM(level) s, MAX(ts) t FROM {} r WHERE {?} GROUP BY serial ORDER BY serial",
            "SELECT id, level FROM {} r WHERE {?} ORDER BY level DESC, id LIMIT 7",
        ][random.usize(..3)]
        .replace("{?}", &condition);
        let [external, stored] = ["c", "stored"].map(|name| place.rows(&statement.replace("{}", name)));
        assert_eq!(external, stored, "{statement}");
        answered += usize::from(stored != json!([]));
    }
    assert!(answered > 50, "{answered}");
}

#[test]
fn times_with_fractions_behave_as_their_strings_do() {
    let (place, random) = (Place::new(), &mut fastrand::Rng::with_seed(3));
    // Each file needs three more places than the last.
    for finest in [1_000_000_000, 1_000_000, 1_000, 1] {
        let mut time = || {
            let unit = finest.max(1_000_i64.pow(random.u32(..4)));
            let second = START + random.i64(0..3) * 3_599 + random.i64(-2..2);
            (random.u8(..10) > 0).then(|| second * 1_000_000_000 + random.i64(0..1_000_000_000) / unit * unit)
        };
        let times = TimestampNanosecondArray::from_iter((0..200).map(|_| time()));
        place.write(&format!("lake/{finest}.parquet"), parquet(vec![("ts", Arc::new(times))], 100));
    }
    let ends = TimestampNanosecondArray::from(vec![i64::MIN, i64::MAX / 1_000 * 1_000, i64::MAX]);
    place.write("lake/ends.parquet", parquet(vec![("ts", Arc::new(ends))], 1));
    place.define("ON 'lake'");
    place.rows("INSERT INTO stored (KEY UUID(), VALUE c) SELECT c FROM c");
    let keys = [
        "ts",
        "DATE_TRUNC_STR(ts, 'hour')",
        "DATE_TRUNC_STR(ts, 'second')",
        "DATE_PART_STR(ts, 'minute')",
        "STR_TO_MILLIS(ts)",
        "DATE_TRUNC_MILLIS(STR_TO_MILLIS(ts), 'second')",
        "ts >= '2026-12-01T00:00:00Z'",
        "ts < '2026-12-01T00:00:00.500Z'",
    ];
    let grouped =
        keys.map(|key| format!("SELECT {key} k, MIN(ts) a, MAX(ts) z FROM {{}} GROUP BY {key} ORDER BY k"));
    let first = "SELECT RAW ts FROM {} WHERE ts < '2026-12-01T00:00:01' ORDER BY ts DESC LIMIT 30".to_owned();
    for statement in grouped.into_iter().chain([first]) {
        let [external, stored] = ["c", "stored"].map(|name| place.rows(&statement.replace("{}", name)));
        assert_eq!(external, stored, "{statement}");
    }
}

#[test]
fn it_joins_with_stored_collections_on_either_side() {
    let place = Place::new();
    three_days(&place, &mut fastrand::Rng::with_seed(3));
    let devices = place.store.ensure_collection("default._default.devices").unwrap();
    for (serial, site) in [("s0", "north"), ("s1", "north"), ("s6", "south"), ("s9", "empty")] {
        devices.upsert(serial, json!({"serial": serial, "site": site}).to_string()).unwrap();
    }
    let count = |from| {
        place.rows(&format!("SELECT RAW [d.site, COUNT(c.id)] FROM {from} GROUP BY d.site ORDER BY d.site"))
    };
    assert_eq!(count("c JOIN devices d ON c.serial = d.serial"), json!([["north", 90], ["south", 30]]));
    assert_eq!(count("c JOIN devices d ON KEYS c.serial"), json!([["north", 90], ["south", 30]]));
    let outer = json!([["empty", 0], ["north", 30], ["south", 10]]);
    assert_eq!(count("devices d LEFT JOIN c ON c.serial = d.serial AND c.day = 2"), outer);
    let correlated = "SELECT RAW (SELECT RAW COUNT(*) FROM c WHERE c.serial = d.serial)[0] FROM devices d";
    assert_eq!(place.rows(correlated), json!([45, 45, 30, 0]));
    place.fails("DELETE FROM c", "external collection");
}

#[test]
fn a_damaged_file_is_named() {
    let place = Place::new();
    let texts = StringArray::from_iter_values((0..40).map(|n| format!("text {}", n % 7)));
    let whole =
        parquet(vec![("n", Arc::new(Int64Array::from_iter_values(0..40))), ("t", Arc::new(texts))], 20);
    place.write("d/a.parquet", &whole);
    place.define("ON 'd'");
    for length in [0, 3, whole.len() / 2, whole.len() - 1] {
        place.write("d/a.parquet", &whole[..length]);
        place.fails("SELECT * FROM c", "a.parquet: this is not a Parquet file");
    }
    let (random, mut failures) = (&mut fastrand::Rng::with_seed(4), 0);
    for _ in 0..300 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] ^= random.u8(1..);
        place.write("d/a.parquet", damaged);
        if let Err(error) = place.run("SELECT * FROM c WHERE n > 3") {
            assert!(error.message().contains("a.parquet"), "{error}");
            failures += 1;
        }
    }
    assert!(failures > 30, "{failures}");
}

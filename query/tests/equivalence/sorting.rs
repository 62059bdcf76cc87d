//! Sorts and windows on columns give the same rows, in the same order, as those on values.

use fastrand::Rng;
use settee_query::{Engine, Request};
use settee_storage::{CollectionSettings, Partitioning, Store};

use crate::statements::Statement;
use crate::{plain, rows, seeds};

const TERMS: &[&str] = &[
    "r.ts",
    "r.fine",
    "r.level",
    "r.scaled",
    "r.odd",
    "r.big",
    "r.name",
    "b.day",
    "b.hour",
    "r.level % 3",
    "half",
    "META(b).id",
    "UNNEST_POS(r)",
    "r.never",
    "r.pair",
];
const DIRECTIONS: &[&str] = &["", "DESC", "NULLS LAST", "DESC NULLS FIRST"];
const CALLS: &[(&str, &str)] = &[
    ("ROW_NUMBER()", ""),
    ("RANK()", ""),
    ("CUME_DIST()", ""),
    ("LAG(r.name)", ""),
    ("LEAD(r.odd, 2, b.hour) IGNORE NULLS", ""),
    ("LAST_VALUE(r.level)", ""),
    ("COUNT(*) FILTER (WHERE r.level > 0)", "GROUPS 1 PRECEDING EXCLUDE TIES"),
    ("SUM(r.level)", "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"),
    ("MAX(r.ts)", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"),
    ("SUM(half)", "RANGE 2 PRECEDING"),
];

/// One device's buckets, so that the order of the days' blocks is that of the keys. The days spell values differently.
fn engine(random: &mut Rng) -> Engine {
    let store = Store::temp().unwrap();
    let settings = CollectionSettings { partitioning: Partitioning::Day, ..CollectionSettings::default() };
    let readings = store.ensure_collection_with("default._default.readings", settings).unwrap();
    for (day, hour) in (1..4).flat_map(|day| (0..8).map(move |hour| (day, hour))) {
        let reading = |_| {
            let (level, second) = (random.i32(-6..6), random.u8(..9));
            let odd = random.choice(["null", "1", "1.0", "-0.5", "\"1\"", "true", "[1]", "{}"]).unwrap();
            let odd = if random.bool() { format!(r#","odd":{odd}"#) } else { String::new() };
            let (fraction, scaled) = (&".5000"[..[0, 2, 3, 5][random.usize(..=day)]], level * 5);
            let big = i64::MAX / 8 * i64::from(level.signum()) + i64::from(level);
            format!(
                r#"{{"ts":"19{}-12-01T00:00:0{second}Z","fine":"2026-12-01T00:00:0{second}{fraction}Z","level":{level},
                "scaled":{:.day$},"big":{big},"name":"a long name, number {}","pair":[{level},{second}]{odd}}}"#,
                68 + random.u8(..4),
                f64::from(scaled) / 10.0,
                random.u8(..40),
            )
        };
        let all = Vec::from_iter((0..25).map(reading)).join(",");
        let bucket = format!(r#"{{"day":{day},"hour":{hour},"readings":[{all}]}}"#);
        readings.upsert(format!("reading::d::2026120{day}0{hour}"), bucket).unwrap();
    }
    store.compact().unwrap();
    Engine::new(store)
}

fn terms(random: &mut Rng, count: usize, directions: &[&str]) -> String {
    let term = |_| format!("{} {}", random.choice(TERMS).unwrap(), random.choice(directions).unwrap());
    Vec::from_iter((0..count).map(term)).join(", ")
}

fn window(random: &mut Rng) -> String {
    let (call, frame) = random.choice(CALLS).unwrap();
    let counts = (random.usize(..3), if frame.starts_with("RANGE 2") { 1 } else { random.usize(1..3) });
    let partition = if counts.0 == 0 { "" } else { "PARTITION BY" };
    let window = format!(
        "{partition} {} ORDER BY {}",
        terms(random, counts.0, &[""]),
        terms(random, counts.1, DIRECTIONS)
    );
    format!("{call} OVER ({window} {frame}), DENSE_RANK() OVER ({window})")
}

#[test]
fn sorts_and_windows_on_columns_give_what_rows_give() {
    let (mut tried, mut on_columns) = (0, 0);
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let engine = engine(random);
        for _ in 0..40 {
            let (shown, order) = (terms(random, 2, &[""]), terms(random, 3, DIRECTIONS));
            let from = "FROM readings b UNNEST b.readings r LET half = r.level / 2 WHERE r.level != 4";
            let text = match random.u8(..6) {
                0 => format!("SELECT RAW [{shown}] {from} ORDER BY {order}"),
                1 => format!(
                    "SELECT [{shown}] AS shown, r.odd AS own {from} ORDER BY own DESC, {order} OFFSET 9"
                ),
                2 => format!("SELECT RAW [{shown}, {}, {}] {from}", window(random), window(random)),
                3 => format!("SELECT RAW [{shown}, ROW_NUMBER() OVER ()] {from} ORDER BY {order}"),
                _ => format!("SELECT RAW [{shown}, {}] {from}", window(random)),
            };
            let [by_rows, on_vectors] =
                [usize::MAX, 0].map(|min_items_for_vectors| Request { min_items_for_vectors, ..plain() });
            let statement = Statement { text, is_ordered: true };
            let expected = rows(&engine, &statement, by_rows).unwrap();
            assert!(
                rows(&engine, &statement, on_vectors.clone()) == Ok(expected),
                "seed {seed}: {}",
                statement.text
            );
            let explain = Request { statement: format!("EXPLAIN ANALYZE {}", statement.text), ..on_vectors };
            let sorted =
                engine.query(&explain).unwrap()[0].field("profile").field("rows_sorted_on_vectors").is_true();
            (tried, on_columns) = (tried + 1, on_columns + usize::from(sorted));
        }
    }
    assert!(on_columns * 3 > tried * 2, "{on_columns} of {tried}");
}

#[test]
fn a_condition_on_a_subquerys_window_keeps_the_rows_that_it_would_keep_outside() {
    let random = &mut Rng::with_seed(1);
    let engine = engine(random);
    let inner = "SELECT r.name, ROW_NUMBER() OVER (PARTITION BY r.level ORDER BY r.ts) AS place, \
        LAG(r.odd) OVER (PARTITION BY b.day ORDER BY r.fine) AS before FROM readings b UNNEST b.readings r";
    for (ending, min_items_for_vectors) in
        [("", 0), ("", usize::MAX), ("ORDER BY place DESC", 0), ("LIMIT 90", 0)]
    {
        for condition in [
            "w.place = 1",
            "3 >= w.place AND w.name < 'b'",
            "w.before > 0 AND w.place > 2",
            "w.place < w.before",
        ] {
            // Inside IFMISSING, it cannot be copied into the subquery.
            let [found, expected] =
                [condition.into(), format!("IFMISSING({condition}, false)")].map(|condition| {
                    let text = format!("SELECT RAW w FROM ({inner} {ending}) w WHERE {condition}");
                    rows(
                        &engine,
                        &Statement { text, is_ordered: true },
                        Request { min_items_for_vectors, plans_by_cost: true, ..plain() },
                    )
                    .unwrap()
                });
            assert!(found == expected && found.is_true(), "{ending}: {condition}");
        }
    }
}

#[test]
fn a_window_does_not_carry_a_whole_bucket_with_each_reading() {
    let store = Store::temp().unwrap();
    let readings = store.ensure_collection("default._default.readings").unwrap();
    let all = Vec::from_iter((0..2_000).map(|n| format!(r#"{{"n":{n}}}"#))).join(",");
    readings.upsert("a", format!(r#"{{"serial":"a","readings":[{all}]}}"#)).unwrap();
    let engine = Engine::new(store);
    let text = "SELECT RAW [w.serial, w.r] FROM (SELECT b.serial, r, RANK() OVER (PARTITION BY b.serial ORDER BY r.n DESC) AS place \
        FROM readings b UNNEST b.readings r) w WHERE w.place = 1";
    for min_items_for_vectors in [0, usize::MAX] {
        let request = Request {
            statement: text.into(),
            min_items_for_vectors,
            memory_limit: 8 << 20,
            spill_limit: 0,
            ..plain()
        };
        assert_eq!(engine.query(&request).unwrap()[0].to_string(), r#"["a",{"n":1999}]"#);
    }
}

//! Every quicker way to run a query gives what the plain row path gives, on untidy data that keeps changing.
//!
//! `SETTEE_SEEDS=0..1000` runs other seeds.

mod data;
mod indexes;
mod sorting;
mod statements;

use settee_query::{Engine, Request, Value, code};

use crate::data::Data;
use crate::statements::Statement;

const TINY_BUDGET: usize = 96 << 10;
const ROUNDS: usize = 5;
const STATEMENTS_PER_ROUND: usize = 30;

/// Numbers that are not short decimals are summed in whatever order the rows come.
fn is_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        // Milliseconds since 1970 would be close even if a second apart.
        (Value::Int(a), Value::Int(b)) if a.unsigned_abs() < 1 << 45 => a == b,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b))
        }
        _ => {
            a == b
                || a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(1.0))
        }
    }
}

fn rows(engine: &Engine, statement: &Statement, request: Request) -> Result<Value, u32> {
    let mut rows = engine
        .query(&Request { statement: statement.text.clone(), ..request })
        .map_err(|error| error.code())?;
    if !statement.is_ordered {
        rows.sort();
    }
    Ok(rows.into())
}

fn plain() -> Request {
    Request {
        scope: Some(data::scope()),
        min_items_for_vectors: usize::MAX,
        plans_by_cost: false,
        ..Request::new("")
    }
}

fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("SETTEE_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Runs random statements both ways, between random changes. Returns the sum of a counter of EXPLAIN ANALYZE.
fn compare(other: impl Fn(Request) -> Request, counter: &str) -> i64 {
    compare_on(seeds(), other, counter)
}

fn compare_on(seeds: impl Iterator<Item = u64>, other: impl Fn(Request) -> Request, counter: &str) -> i64 {
    let (mut total, mut answered) = (0, 0);
    for seed in seeds {
        let mut data = Data::new(seed);
        let engine = Engine::new(data.store.clone());
        for _ in 0..ROUNDS {
            data.change();
            for _ in 0..STATEMENTS_PER_ROUND {
                data.change_a_little();
                let statement = statements::random(&mut data.random);
                let other = |request| {
                    let request = other(request);
                    // A window's partition has to fit.
                    let times = if statement.text.contains("PARTITION BY b.start") { 4 } else { 1 };
                    Request { memory_limit: request.memory_limit * times, ..request }
                };
                let [expected, found] =
                    [plain(), other(plain())].map(|request| rows(&engine, &statement, request));
                match (&expected, &found) {
                    (Ok(expected), Ok(found)) if is_close(expected, found) => answered += 1,
                    // The values that one group keeps have to fit, as does an array that WITH names.
                    (Ok(_), Err(code::MEMORY))
                        if other(plain()).memory_limit == TINY_BUDGET
                            && ["ARRAY_AGG(", "MEDIAN(", "(DISTINCT", "WITH x"]
                                .iter()
                                .any(|call| statement.text.contains(call)) =>
                    {
                        continue;
                    }
                    _ => panic!(
                        "seed {seed}: {}\nexpected {}\n   found {}",
                        statement.text,
                        show(&expected),
                        show(&found)
                    ),
                }
                let explain =
                    Request { statement: format!("EXPLAIN ANALYZE {}", statement.text), ..other(plain()) };
                total += engine.query(&explain).unwrap()[0].field("profile").field(counter).as_i64().unwrap();
            }
        }
    }
    assert!(answered > 0);
    total
}

fn show(rows: &Result<Value, u32>) -> String {
    rows.as_ref()
        .map_or_else(|code| format!("error {code}"), |rows| rows.to_string().chars().take(3_000).collect())
}

#[test]
fn vectors_give_what_rows_give() {
    assert!(compare(|request| Request { min_items_for_vectors: 0, ..request }, "rows_on_vectors") > 10_000);
}

#[test]
fn plans_by_cost_give_what_plain_plans_give() {
    for (first, min_items_for_vectors) in [(0, 0), (1, usize::MAX)] {
        let planned = |request| Request { plans_by_cost: true, min_items_for_vectors, ..request };
        assert!(compare_on(seeds().skip(first).step_by(2), planned, "rows") > 1_000);
    }
}

#[test]
fn a_change_on_vectors_reaches_the_documents_that_rows_select() {
    let (mut changed, mut on_vectors) = (0, 0);
    for seed in seeds() {
        let mut data = Data::new(seed);
        let engine = Engine::new(data.store.clone());
        let run = |text: String, min_items_for_vectors| {
            let request = Request { min_items_for_vectors, preserve_expiry: true, ..plain() };
            rows(&engine, &Statement { text, is_ordered: false }, request)
        };
        for change in ["UPDATE readings b SET b.seen = 1"; 7].into_iter().chain(["DELETE FROM readings b"]) {
            data.change();
            let condition =
                format!("WHERE b.serial IS VALUED AND {}", statements::condition(&mut data.random));
            let keys = format!("SELECT RAW META(b).id FROM readings b {condition}");
            let Ok(expected) = run(keys, usize::MAX) else { continue };
            let change = format!("{change} {condition} RETURNING RAW META(b).id");
            assert_eq!(run(change.clone(), 0).as_ref(), Ok(&expected), "seed {seed}: {change}");
            changed += expected.as_array().unwrap().len();
            on_vectors += usize::from(show(&run(format!("EXPLAIN {change}"), 0)).contains("on_vectors"));
        }
    }
    assert!(changed > 500 && on_vectors > 10, "{changed}, {on_vectors}");
}

#[test]
fn times_keep_their_spelling_order_and_milliseconds_on_vectors() {
    let mixed = ["", ".0", ".5", ".50", ".0004", ".0005", ".9996", ".123456789", ".999999999"];
    for fractions in [&mixed[..], &[".000499", ".000500", ".999500"]] {
        let store = settee_storage::Store::temp().unwrap();
        let times = store.ensure_collection("default._default.times").unwrap();
        for second in ["1969-12-31T23:59:59", "1970-01-01T00:00:00", "2026-12-01T08:59:59"] {
            for time in fractions.iter().map(|fraction| format!("{second}{fraction}Z")) {
                times.upsert(&time, format!(r#"{{"ts":"{time}"}}"#)).unwrap();
            }
        }
        store.flush().unwrap();
        let engine = Engine::new(store);
        for key in ["ts", "STR_TO_MILLIS(ts)", "DATE_TRUNC_STR(ts, 'hour')", "ts < '2026-12-01T08:59:59.5Z'"]
        {
            let text =
                format!("SELECT RAW [{key}, MIN(ts), MAX(ts)] FROM default._default.times GROUP BY {key}");
            let statement = Statement { text, is_ordered: false };
            let [expected, found] = [usize::MAX, 0].map(|min_items_for_vectors| {
                rows(&engine, &statement, Request { min_items_for_vectors, ..plain() }).unwrap()
            });
            assert_eq!(found, expected, "{key}");
        }
    }
}

#[test]
fn arrays_and_their_reductions_are_exactly_the_same_on_vectors() {
    let oddities = [
        "[0.1,0.2]",
        "null",
        "[]",
        "[null]",
        "[null,0.7]",
        "[1,\"two\"]",
        "[1,[2]]",
        "7",
        "[999999.999999999,1000000.1]",
        "[900000000000000001,2]",
    ];
    for (oddity, different) in oddities.into_iter().flat_map(|oddity| [(oddity, 3), (oddity, 1_000)]) {
        let store = settee_storage::Store::temp().unwrap();
        let (buckets, mut random) =
            (store.ensure_collection("default._default.buckets").unwrap(), fastrand::Rng::with_seed(1));
        for key in 0..40 {
            let mut readings = Vec::from_iter((0..8).map(|_| {
                let level = f64::from(random.i32(0..different) - 2) / 100.0;
                format!(r#"{{"level":{level},"axes":[{level},0.3,-{}]}}"#, key % 2)
            }));
            readings.extend((key % 20 == 3).then(|| format!(r#"{{"axes":{oddity}}}"#)));
            readings.extend((key == 5).then(|| "{}".into()));
            let place = match key % 20 {
                3 => oddity.into(),
                _ => format!("[{},{}]", random.i32(0..different), random.i32(0..different)),
            };
            let bucket = format!(r#"{{"place":{place},"readings":[{}]}}"#, readings.join(","));
            buckets.upsert(key.to_string(), bucket).unwrap();
        }
        store.flush().unwrap();
        let engine = Engine::new(store);
        let arrays = [("r.axes", "UNNEST b.readings r"), ("b.readings[*].level", ""), ("b.place", "")];
        let calls = ["", "ARRAY_SUM", "ARRAY_AVG", "ARRAY_MIN", "ARRAY_MAX", "ARRAY_LENGTH"];
        let items = ["[0]", "[1]", "[2]", "[-1]", "[-3]"];
        for (call, item) in calls.map(|call| (call, "")).into_iter().chain(items.map(|item| ("", item))) {
            for (array, unnest) in arrays {
                let from = format!("FROM buckets b {unnest} WHERE META(b).id != '7'");
                let text = format!("SELECT RAW [v, COUNT(*)] {from} GROUP BY {call}({array}){item} AS v");
                let statement = Statement { text, is_ordered: false };
                let [expected, found] = [usize::MAX, 0].map(|min_items_for_vectors| {
                    rows(&engine, &statement, Request { min_items_for_vectors, ..plain() }).unwrap()
                });
                assert_eq!(found, expected, "{call}({array}){item} with {oddity}");
            }
        }
    }
}

#[test]
fn a_documents_own_long_array_is_reduced_on_vectors() {
    for oddity in ["1", "null", "\"two\"", "[2]", "{}", "0.12345678901234567"] {
        let store = settee_storage::Store::temp().unwrap();
        let (waves, mut random) =
            (store.ensure_collection("default._default.waves").unwrap(), fastrand::Rng::with_seed(1));
        for key in 0..60 {
            let mut samples =
                Vec::from_iter((0..key % 30).map(|_| (f64::from(random.i8(..)) / 10.0).to_string()));
            samples.extend((key % 20 == 15).then(|| oddity.into()));
            waves.upsert(key.to_string(), format!(r#"{{"samples":[{}]}}"#, samples.join(","))).unwrap();
        }
        store.flush().unwrap();
        let engine = Engine::new(store);
        for call in ["ARRAY_SUM", "ARRAY_AVG", "ARRAY_MIN", "ARRAY_MAX"] {
            let text = format!("SELECT RAW [v, COUNT(*)] FROM waves GROUP BY {call}(samples) AS v");
            let run = |text, min_items_for_vectors| {
                rows(
                    &engine,
                    &Statement { text, is_ordered: false },
                    Request { min_items_for_vectors, ..plain() },
                )
                .unwrap()
            };
            assert_eq!(run(text.clone(), 0), run(text.clone(), usize::MAX), "{call} with {oddity}");
            let explained = run(format!("EXPLAIN ANALYZE {text}"), 0);
            assert!(
                explained.as_array().unwrap()[0].field("profile").field("rows_on_vectors").as_i64()
                    > Some(40)
            );
        }
    }
}

#[test]
fn a_few_large_documents_are_worth_vectors() {
    let store = settee_storage::Store::temp().unwrap();
    let (readings, mut random) =
        (store.ensure_collection("default._default.readings").unwrap(), fastrand::Rng::with_seed(1));
    let numbers = Vec::from_iter((0..60_000).map(|_| i64::from(random.u32(..))));
    for (key, numbers) in numbers.chunks(20_000).enumerate() {
        let elements = Vec::from_iter(numbers.iter().map(|number| format!(r#"{{"n":{number}}}"#)));
        readings.upsert(key.to_string(), format!(r#"{{"readings":[{}]}}"#, elements.join(","))).unwrap();
    }
    store.flush().unwrap();
    let (engine, sum) = (Engine::new(store), "SELECT RAW SUM(r.n) FROM readings b UNNEST b.readings r");
    let first =
        |text| engine.query(&Request { scope: Some(data::scope()), ..Request::new(text) }).unwrap().remove(0);
    assert_eq!(first(sum.to_owned()), numbers.iter().sum::<i64>().into());
    assert_eq!(
        first(format!("EXPLAIN ANALYZE {sum}")).field("profile").field("rows_on_vectors").as_i64(),
        Some(60_000)
    );
}

#[test]
fn spilling_gives_what_memory_gives() {
    for (first, min_items_for_vectors) in [(1, 0), (2, usize::MAX)] {
        let tiny = |request| Request { memory_limit: TINY_BUDGET, min_items_for_vectors, ..request };
        assert!(compare_on(seeds().skip(first).step_by(4), tiny, "bytes_spilled") > 1_000_000);
    }
}

/// An engine on 2,000 buckets, of which no two have the same readings.
fn fleet() -> Engine {
    let store = settee_storage::Store::temp().unwrap();
    let readings = store.ensure_collection("default._default.readings").unwrap();
    for key in 0..2_000 {
        let bucket = format!(r#"{{"id":{key},"readings":[{{"n":{key}}},{{"n":1}},{{"n":2}}]}}"#);
        readings.upsert(key.to_string(), bucket).unwrap();
    }
    store.flush().unwrap();
    Engine::new(store)
}

#[test]
fn results_kept_for_vectors_leave_room_for_rows() {
    let text = "SELECT RAW MAX((SELECT RAW ARRAY_RANGE(b.id, b.id + 100))[0][99]) FROM readings b";
    let request = Request { memory_limit: TINY_BUDGET, min_items_for_vectors: 0, ..plain() };
    let found = rows(&fleet(), &Statement { text: text.into(), is_ordered: true }, request);
    assert_eq!(show(&found), "[2098]");
}

#[test]
fn a_summary_of_each_bucket_does_not_read_its_text() {
    let engine = fleet();
    for (summary, expected) in [
        ("ARRAY_SUM(b.readings[*].n)", "10"),
        ("b.readings[-1].n", "2"),
        ("(SELECT RAW MAX(e.n) FROM b.readings e WHERE e.n < 5)[0]", "2"),
        ("EXISTS (SELECT e.n FROM b.readings e WHERE e.n > 7)", "false"),
        ("FIRST e.n FOR e IN b.readings WHEN e.n < 5 END", "1"),
        ("NOT ANY e IN b.readings SATISFIES e.n > 7 END", "true"),
    ] {
        let run =
            |text| engine.query(&Request { statement: text, min_items_for_vectors: 0, ..plain() }).unwrap();
        let text = format!("SELECT b.id, {summary} AS it FROM readings b");
        let found = run(text.clone()).into_iter().find(|row| row.field("id").as_i64() == Some(7));
        assert_eq!(found.unwrap().field("it").to_string(), expected, "{summary}");
        let explained = run(format!("EXPLAIN ANALYZE {text}"));
        assert_eq!(explained[0].field("profile").field("documents_examined").as_i64(), Some(0), "{summary}");
    }
}

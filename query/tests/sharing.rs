//! Rows that other threads make ahead give the same outcome as rows made one at a time.

use settee_query::{Engine, Request, Result, Sink, Value};
use settee_storage::{Options, Store};

/// With so little memory a statement has no helpers.
const ALONE: usize = 128 << 20;
const ROWS: &str = "default d UNNEST d.levels AS level";

#[derive(Default, PartialEq)]
struct Rows(Vec<Value>);

impl Sink for Rows {
    fn row(&mut self, row: Value) -> Result<()> {
        self.0.push(row);
        Ok(())
    }
}

/// 12,000 documents of three levels each, in many blocks. A few are of another form.
fn engine() -> Engine {
    let store = Store::temp_with(Options { background_threads: false, ..Options::default() }).unwrap();
    let collection = store.ensure_collection("default._default._default").unwrap();
    for n in 0..12_000 {
        let levels = if n % 1_000 == 7 { "[]".into() } else { format!("[{}, {}, 0.5]", n * 7 % 101, n % 3) };
        let document = format!(r#"{{"n": {n}, "unit": "unit number {:06}", "levels": {levels}}}"#, n % 500);
        collection.upsert(format!("{n:05}"), document).unwrap();
    }
    store.compact().unwrap();
    Engine::new(store)
}

/// The rows, and then the errors.
fn run(engine: &Engine, statement: &str, memory_limit: usize) -> (Rows, Vec<String>) {
    let (request, mut rows) = (Request { memory_limit, ..Request::new(statement) }, Rows::default());
    let threads = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let errors = threads.install(|| engine.run(&request, &mut rows).errors);
    (rows, errors.iter().map(ToString::to_string).collect())
}

#[test]
fn queries_give_the_same_rows_in_the_same_order() {
    let engine = engine();
    for (statement, fails) in [
        ("SELECT d.unit, level, d.n + level AS total FROM ROWS", false),
        ("SELECT RAW d FROM default d WHERE d.n % 3 > 0", false),
        ("SELECT RAW x FROM (SELECT d.n, level FROM ROWS) x LIMIT 20000", false),
        ("SELECT DISTINCT d.unit, level FROM ROWS", false),
        ("SELECT d.n, level * 2 AS twice FROM ROWS ORDER BY twice DESC, d.unit", false),
        ("SELECT d.n, MAX(level) AS most FROM ROWS GROUP BY d.n HAVING SUM(level) > 9 ORDER BY d.n", false),
        ("SELECT d.n, level - LAG(level) OVER (PARTITION BY d.unit ORDER BY d.n) AS step FROM ROWS", false),
        (
            "SELECT d.n, ROW_NUMBER() OVER (PARTITION BY d.n % 900 ORDER BY level) AS a, \
                ROW_NUMBER() OVER (PARTITION BY d.unit ORDER BY level) AS b FROM ROWS",
            false,
        ),
        // More than a helper has room for.
        ("SELECT RAW REPEAT('x', CASE WHEN d.n % 3000 = 2999 THEN 6000000 ELSE 1 END) FROM ROWS", false),
        ("SELECT RAW CASE WHEN d.n > 9000 THEN ABORT(d.n) ELSE level END FROM ROWS", true),
        ("SELECT RAW LAG(1, 400 - d.n % 500) OVER (PARTITION BY d.unit ORDER BY level) FROM ROWS", true),
    ] {
        let statement = statement.replace("ROWS", ROWS);
        let (expected, errors) = run(&engine, &statement, ALONE);
        assert!(expected.0.len() > 5_000 && errors.is_empty() != fails, "{statement}: {errors:?}");
        assert!(run(&engine, &statement, 1 << 30) == (expected, errors), "{statement}");
    }
}

#[test]
fn large_partitions_take_turns_at_the_memory() {
    let statement =
        "SELECT RAW ARRAY_LENGTH(ARRAY_AGG(d.n) OVER (PARTITION BY d.n % 3 ORDER BY d.n)) FROM default d";
    let (rows, errors) = run(&engine(), statement, 256 << 20);
    assert_eq!((rows.0.len(), errors), (12_000, Vec::new()));
}

#[test]
fn changes_write_and_return_the_same() {
    let [alone, helped] = [ALONE, 1 << 30].map(|memory_limit| {
        let engine = engine();
        [
            "UPDATE default d SET d.n = d.n + 1, d.levels[0] = 0 WHERE d.n % 4 > 0 LIMIT 8000 RETURNING d",
            "UPDATE default d SET d.late = true WHERE d.n > 10 LIMIT 4000 OFFSET 5000 RETURNING d.n",
            "DELETE FROM default d WHERE d.n % 2 = 0 RETURNING META(d).id",
            "SELECT RAW d FROM default d",
        ]
        .map(|statement| run(&engine, statement, memory_limit))
    });
    assert!(alone.iter().all(|(rows, errors)| rows.0.len() > 2_000 && errors.is_empty()));
    assert!(alone == helped);
}

//! SQL++ that writes, beside DuckDB. Both are durable at the end of each statement.

use anyhow::Result;
use settee::{Options, Store};

use crate::bench::{Bench, timed};
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;
use crate::stores::settee::UNSYNCED;
use crate::works::queries::data::{SCOPE, put_all, write_lines};
use crate::works::queries::duckdb::{Session, read_json};
use crate::works::queries::{orders, rows};

/// A name, SQL++ and DuckDB's SQL. They run in this order.
const STATEMENTS: [[&str; 3]; 4] = [
    [
        "copy 300,000 orders",
        "INSERT INTO copies (KEY k, VALUE o) SELECT o.id AS k, o FROM orders o",
        "INSERT INTO copies FROM orders",
    ],
    [
        "update a sixth of them",
        "UPDATE copies SET status = 'late' WHERE status = 'open'",
        "UPDATE copies SET status = 'late' WHERE status = 'open'",
    ],
    [
        "update about ten",
        "UPDATE copies SET status = 'held' WHERE customer = 'customer-00042'",
        "UPDATE copies SET status = 'held' WHERE customer = 'customer-00042'",
    ],
    [
        "delete half",
        "DELETE FROM copies WHERE status = 'delivered'",
        "DELETE FROM copies WHERE status = 'delivered'",
    ],
];
const LEFT: &str = "SELECT status, COUNT(*) AS orders FROM copies GROUP BY status ORDER BY status";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let dir = bench.folder()?;
    let (folder, file) = (dir.path().join("settee"), dir.path().join("orders.jsonl"));
    let store = Store::open_with(&folder, Options { durability: UNSYNCED, ..Options::default() })?;
    put_all(&store, "orders", orders::orders())?;
    store.flush()?;
    drop(store);
    let store = Store::open(folder)?;
    write_lines(&file, orders::orders().map(|order| order.to_string()))?;
    let mut duckdb = Session::open(&bench.args.python, &dir.path().join("orders.duckdb"))?;
    duckdb.run(&format!("CREATE TABLE orders AS FROM {}; CHECKPOINT", read_json(&file)))?;

    let mut runs = STATEMENTS.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..bench.args.repeats {
        rows(&store, "DROP COLLECTION copies IF EXISTS")?;
        store.ensure_collection(&format!("{SCOPE}.copies"))?;
        duckdb.run("CREATE OR REPLACE TABLE copies AS FROM orders LIMIT 0")?;
        duckdb.run("ALTER TABLE copies ADD PRIMARY KEY (id)")?;
        for ([_, own, other], (own_runs, other_runs)) in STATEMENTS.iter().zip(&mut runs) {
            own_runs.push(Figure::from(timed(|| rows(&store, own))?.1 * 1e3));
            other_runs.push(Figure::from(timed(|| duckdb.run(other))?.1 * 1e3));
        }
        duckdb.answer(LEFT)?.check(&rows(&store, LEFT)?, true)?;
    }
    let row = |([name, ..], (own, other)): (&[&str; 3], _)| {
        let figures = [(Contender::Settee, Figure::median(own)), (Contender::Duckdb, Figure::median(other))];
        Row::new(format!("SQL++: {name} (ms)"), Figures::from(figures), Target::Time(1.0, Contender::Duckdb))
    };
    Ok(STATEMENTS.iter().zip(runs).map(row).collect())
}

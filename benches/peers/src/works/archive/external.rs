//! Queries on an archive's Parquet files, through an external collection and by DuckDB.

use std::thread;

use anyhow::{Context, Result};
use settee::lab::Fleet;
use settee::query::Value;

use super::{archive, create_history, first_day, ingest_in_the_past};
use crate::bench::{Bench, timed};
use crate::report::{Row, Target};
use crate::stores::Contender;
use crate::stores::settee::output;
use crate::works::queries::duckdb::{Session, read_archive};

/// A name, and a statement that is both SQL++ and DuckDB's SQL, but for what stands in braces.
const QUERIES: [(&str, &str); 5] = [
    ("one-day", "SELECT COUNT(*) AS n, AVG(h.temperature) AS mean FROM history h WHERE h.day = '{day}'"),
    (
        "sites",
        "SELECT h.site, MAX(h.temperature) AS hottest, AVG(h.humidity) AS humidity FROM history h \
            GROUP BY h.site ORDER BY h.site",
    ),
    (
        "hourly",
        "SELECT {hour} AS start, AVG(h.temperature) AS mean FROM history h GROUP BY {hour} ORDER BY start",
    ),
    (
        "hottest",
        "SELECT h.serial, h.ts, h.temperature FROM history h ORDER BY h.temperature DESC, h.serial, h.ts LIMIT 50",
    ),
    ("one-device", "SELECT h.ts, h.temperature FROM history h WHERE h.serial = 'SN-001234' ORDER BY h.ts"),
];

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let (program, dir) = (bench.program()?, bench.folder()?);
    let [gateway, lake, reader] = ["gateway", "lake", "reader"].map(|name| dir.path().join(name));
    ingest_in_the_past(program.command(&gateway), &Fleet { days: bench.args.days, ..Fleet::default() })?;
    archive(program.command(&gateway), &lake)?;
    create_history(program.command(&reader), &lake)?;
    let mut duckdb = Session::open(&bench.args.python, &dir.path().join("views.duckdb"))?;
    let (threads, files) = (thread::available_parallelism()?, read_archive(&lake));
    let version = duckdb.run(&format!("SET threads = {threads}; CREATE VIEW history AS FROM {files}"))?;
    eprintln!("DuckDB {version}");

    let row = |(name, statement): (&str, &str)| {
        let statement = statement.replace("{day}", &first_day().to_string());
        let own = statement.replace("{hour}", "DATE_TRUNC_STR(h.ts, 'hour')");
        let way = duckdb.choose(&[statement.replace("{hour}", "date_trunc('hour', h.ts)")])?;
        let answer = duckdb.answer(&way.sql)?;
        let label = format!("External Parquet: `{name}` (ms)");
        let figures = bench.medians(&label, &[Contender::Settee, Contender::Duckdb], |side, _| {
            if side == Contender::Duckdb {
                return Ok((duckdb.times(0.0)?.pop().context("DuckDB made no run")? * 1e3).into());
            }
            let (printed, seconds) = timed(|| output(program.command(&reader).args(["query", &own])))?;
            let rows = str::from_utf8(&printed)?.lines().map(Value::from_json);
            answer.check(&rows.collect::<Result<Vec<_>, _>>()?, true)?;
            Ok((seconds * 1e3).into())
        })?;
        Ok(Row::new(label, figures, Target::Time(1.0, Contender::Duckdb)))
    };
    QUERIES.into_iter().map(row).collect()
}

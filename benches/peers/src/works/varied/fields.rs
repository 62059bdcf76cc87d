//! Queries on values that do not pack into small codes, and Parquet out and in, beside DuckDB.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::json;
use settee::Store;
use settee::lab::Fleet;

use super::beside;
use crate::bench::{Bench, timed};
use crate::report::Row;
use crate::stores::Contender;
use crate::stores::settee::output;
use crate::works::queries::data::write_lines;
use crate::works::queries::duckdb::{Session, read_json};
use crate::works::queries::rows;

const READINGS: usize = 1_000_000;
const DEVICES: usize = 500;
const UNNESTED: &str = "readings b UNNEST b.readings r";

/// A name, a statement, and DuckDB's if that differs. `{}` is the readings.
const QUERIES: [[&str; 3]; 6] = [
    [
        "hourly, by times of any length",
        "SELECT DATE_PART_STR(r.ts, 'hour') AS h, AVG(r.level) AS mean FROM {} GROUP BY DATE_PART_STR(r.ts, 'hour')",
        "SELECT hour(r.ts::TIMESTAMP) AS h, AVG(r.level) AS mean FROM {} GROUP BY h",
    ],
    ["average a 17-digit float", "SELECT AVG(r.exact) AS mean FROM {} WHERE r.exact > 20", ""],
    [
        "average one place in an array",
        "SELECT AVG(r.axes[1]) AS mean FROM {}",
        "SELECT AVG(r.axes[2]) AS mean FROM {}",
    ],
    [
        "average whole arrays",
        "SELECT AVG(ARRAY_SUM(r.axes)) AS mean FROM {}",
        "SELECT AVG(list_sum(r.axes)) AS mean FROM {}",
    ],
    ["match unique strings", "SELECT COUNT(*) AS n FROM {} WHERE r.trace LIKE '%abc%'", ""],
    ["count unique strings", "SELECT COUNT(DISTINCT r.trace) AS n FROM {}", ""],
];
const FLAT: &str = "SELECT r.serial, r.ts, r.level, r.exact, r.trace FROM {}";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let (program, dir) = (bench.program()?, bench.folder()?);
    let (file, folder) = (dir.path().join("fields.jsonl"), dir.path().join("settee"));
    write_lines(&file, lines())?;
    program.ingest(&folder, &file)?;
    output(program.command(&folder).arg("compact"))?;
    let mut duckdb = Session::open(&bench.args.python, &dir.path().join("fields.duckdb"))?;
    duckdb.run(&format!("CREATE TABLE r AS FROM {}; CHECKPOINT", read_json(&file)))?;
    let mut measured = Vec::new();
    for [name, own, other] in QUERIES {
        let way = duckdb.choose(&[if other.is_empty() { own } else { other }.replace("{}", "r")])?;
        let (store, own) = (Store::open(&folder)?, own.replace("{}", UNNESTED));
        let (first, cold) = timed(|| rows(&store, &own))?;
        duckdb.answer(&way.sql)?.check(&first, false)?;
        let label = format!("`fields`: {name} (ms; first run {:.0})", cold * 1e3);
        measured.push(beside(bench, label, |side| match side {
            Contender::Settee => Ok(timed(|| rows(&store, &own))?.1),
            _ => duckdb.times(0.0)?.pop().context("DuckDB made no run"),
        })?);
    }

    let [own_file, other_file] = ["settee.parquet", "duckdb.parquet"].map(|name| dir.path().join(name));
    let copy = |from, to: &Path| format!("COPY ({}) TO '{}'", FLAT.replace("{}", from), to.display());
    measured.push(beside(bench, "`fields`: write Parquet (ms)".into(), |side| {
        let _ = std::fs::remove_file(&own_file);
        Ok(match side {
            Contender::Settee => {
                timed(|| output(program.command(&folder).args(["query", &copy(UNNESTED, &own_file)])))?.1
            }
            _ => timed(|| duckdb.run(&(copy("r", &other_file) + " (COMPRESSION zstd)")))?.1,
        })
    })?);
    let load = format!("CREATE OR REPLACE TABLE loaded AS FROM '{}'; CHECKPOINT", other_file.display());
    measured.push(beside(bench, "`fields`: load Parquet (ms)".into(), |side| {
        if side == Contender::Duckdb {
            return Ok(timed(|| duckdb.run(&load))?.1);
        }
        let empty = bench.folder()?;
        let (stored, seconds) = timed(|| program.ingest(empty.path(), &other_file))?;
        ensure!(stored == READINGS, "Settee stored {stored} readings of {READINGS}");
        Ok(seconds)
    })?);
    Ok(measured)
}

/// Times are to the microsecond, with the zeros at their end left out, as Go prints them.
fn lines() -> impl Iterator<Item = String> {
    let mut rng = Rng::with_seed(1);
    (0..READINGS).map(move |number| {
        let time = Fleet::START
            + SignedDuration::from_mins((number / DEVICES) as i64)
            + SignedDuration::from_micros(rng.i64(0..1_000_000));
        let axes = [(); 3].map(|()| f64::from(rng.i16(-999..999)) / 1e3);
        json!({
            "ts": time.to_string(),
            "serial": format!("unit-{}", number % DEVICES),
            "level": f64::from(rng.u16(..9_000)) / 1e2,
            "exact": 40.0 * rng.f64(),
            "axes": axes,
            "trace": format!("{:032x}", rng.u128(..)),
        })
        .to_string()
    })
}

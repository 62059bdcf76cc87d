//! One day of a long archive in S3, through an external collection.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use settee::lab::Fleet;

use super::s3::S3;
use super::{archive, create_history, first_day, ingest_in_the_past};
use crate::bench::Bench;
use crate::report::{Row, Target};
use crate::stores::settee::output;

const URL: &str = "s3://lake/readings";
const FIGURES: &str = "COUNT(*) AS readings, ROUND(SUM(r.temperature), 3) AS total";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let (program, store, s3) = (bench.program()?, bench.folder()?, S3::start(bench)?);
    let settee = || s3.admit(program.command(store.path()));
    let query = |statement: &str| -> Result<Value> {
        Ok(serde_json::from_slice(&output(settee().args(["query", statement]))?)?)
    };
    let fleet = Fleet { days: bench.args.days * 10.0, ..Fleet::default() };
    ingest_in_the_past(settee(), &fleet)?;
    let bytes = archive(settee(), Path::new(URL))?.bytes;
    create_history(settee(), Path::new(URL))?;

    let day = first_day() + jiff::Span::new().days((fleet.days / 2.0) as i64);
    let (mut rows, days) = (Vec::new(), fleet.days);
    let some = format!("SELECT {FIGURES} FROM history r WHERE r.day = '{day}'");
    let all = format!("SELECT MAX(r) AS last FROM history r WHERE r.day = '{}'", day.yesterday()?);
    for (columns, statement) in [("one column", &some), ("every column", &all)] {
        let analyze = || -> Result<(u64, Value)> {
            let before = s3.sent();
            let plan = query(&format!("EXPLAIN ANALYZE {statement}"))?;
            Ok((s3.sent() - before, plan["profile"]["external"].clone()))
        };
        let ((first, _), (second, scan)) = (analyze()?, analyze()?);
        let count = |name: &str| scan[name].as_f64().with_context(|| format!("{scan} has no {name}"));
        let data = count("bytes_fetched")? - count("metadata_bytes_fetched")?;
        let label = format!("One day of {days} in S3, {columns}: sent by the server (% of the archive)");
        rows.push(Row::settee_only(label, 100.0 * first as f64 / bytes as f64, Target::AtMost(3.0)));
        rows.push(Row::settee_only("The second time: sent (kB)", second as f64 / 1e3, Target::None));
        rows.push(Row::settee_only("The second time: bytes of column data", data, Target::AtMost(0.0)));
    }
    let local =
        format!("SELECT {FIGURES} FROM readings b UNNEST b.readings r WHERE b.bucketStart LIKE '{day}%'");
    let (found, expected) = (query(&some)?, query(&local)?);
    ensure!(
        found == expected && found["readings"] != 0,
        "the archive gives {found}, and the store {expected}"
    );
    Ok(rows)
}

//! `settee archive` against DuckDB's Parquet of the same rows, and what a query on a long archive fetches.

mod day_query;
pub mod external;
mod s3;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use settee::lab::Fleet;

use crate::bench::{Bench, timed};
use crate::kernel;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;
use crate::stores::duckdb::DuckDb;
use crate::stores::settee::output;

/// The orders and Parquet versions that DuckDB writes in.
const WAYS: [(&str, &str); 4] = [("any", "V1"), ("any", "V2"), ("device", "V1"), ("device", "V2")];
/// A generated fleet is moved this far back, so that its hours have closed whatever the date is.
const YEARS_BACK: i16 = 6;

#[derive(Deserialize)]
struct Summary {
    readings: usize,
    bytes: u64,
    open_hours: u64,
}

/// The runs of one way to write the files.
#[derive(Clone, Default)]
struct Runs {
    seconds: Vec<Figure>,
    bytes: u64,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = write(bench)?;
    rows.extend(day_query::measure(bench)?);
    Ok(rows)
}

fn write(bench: &Bench) -> Result<Vec<Row>> {
    let (program, dir, expected) = (bench.program()?, bench.folder()?, bench.workload.readings.len());
    let (store, generated) = (dir.path().join("store"), dir.path().join("fleet.jsonl"));
    if bench.args.fleet.is_none() {
        write_in_the_past(&bench.args.generated_fleet(), File::create(&generated)?)?;
    }
    let file = bench.args.fleet.as_ref().unwrap_or(&generated);
    program.ingest(&store, file)?;
    let duckdb = DuckDb::prepare(&bench.args.python, file)?;
    duckdb.load(dir.path())?;
    kernel::sync_folder(dir.path())?;

    let (mut own, mut theirs) = (Runs::default(), vec![Runs::default(); WAYS.len()]);
    for _ in 0..bench.args.repeats {
        let lake = bench.folder()?;
        let (Summary { readings, .. }, seconds) = timed(|| archive(program.command(&store), lake.path()))?;
        own.add("Settee", seconds, lake.path())?;
        ensure!(readings == expected, "Settee archived {readings} readings of {expected}");
        for ((order, version), runs) in WAYS.into_iter().zip(&mut theirs) {
            let lake = bench.folder()?;
            let written = duckdb.export(dir.path(), &lake.path().join("fleet.parquet"), order, version)?;
            runs.add(
                &format!("DuckDB {}, {order} order, {version}", duckdb.version),
                written.seconds,
                lake.path(),
            )?;
            ensure!(written.readings == expected, "DuckDB wrote {} readings of {expected}", written.readings);
        }
    }

    let size = |runs: &Runs| runs.bytes as f64 / expected as f64;
    let time = |runs: &Runs| Figure::median(runs.seconds.clone()).value;
    let row = |label: &str, figure: &dyn Fn(&Runs) -> f64, order: Option<&str>| {
        let ways = WAYS.iter().zip(&theirs).filter(|((own, _), _)| order.is_none_or(|order| order == *own));
        let best = ways.map(|(_, runs)| figure(runs)).fold(f64::INFINITY, f64::min);
        let figures =
            Figures::from([(Contender::Settee, figure(&own).into()), (Contender::Duckdb, best.into())]);
        Row::new(label, figures, Target::Time(1.0, Contender::Duckdb))
    };
    Ok(vec![
        row("Archive, against the smallest zstd Parquet (bytes a reading)", &size, None),
        row("Write it, against the quickest that is sorted too (s)", &time, Some("device")),
        row("The same, against the quickest in any order (s)", &time, None),
    ])
}

impl Runs {
    fn add(&mut self, name: &str, seconds: f64, lake: &Path) -> Result<()> {
        self.seconds.push(seconds.into());
        self.bytes = kernel::folder_bytes(lake)?;
        eprintln!("Parquet: {name}: {seconds:.3} s, {} bytes", self.bytes);
        Ok(())
    }
}

fn archive(mut settee: Command, url: &Path) -> Result<Summary> {
    let summary: Summary = serde_json::from_slice(&output(settee.arg("archive").arg(url))?)?;
    ensure!(summary.open_hours == 0, "{} of the fleet's hours have not closed yet", summary.open_hours);
    Ok(summary)
}

/// Defines the external collection `history` on the archive at `url`.
fn create_history(mut settee: Command, url: &Path) -> Result<()> {
    let url = serde_json::to_string(url)?;
    let create = format!(
        r#"CREATE EXTERNAL COLLECTION history ON {url} PATH 'day={{day}}' WITH {{"format":"parquet"}}"#
    );
    output(settee.args(["query", &create])).map(drop)
}

fn first_day() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(Fleet::START).date() - jiff::Span::new().years(YEARS_BACK)
}

fn ingest_in_the_past(mut settee: Command, fleet: &Fleet) -> Result<()> {
    let mut ingest =
        settee.args(["--sync", "1s", "ingest"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let written = write_in_the_past(fleet, ingest.stdin.take().context("ingest has no input")?);
    ensure!(ingest.wait()?.success(), "the ingest failed");
    written
}

fn write_in_the_past(fleet: &Fleet, out: impl Write) -> Result<()> {
    eprintln!("Generating {} days", fleet.days);
    let (mut out, mut year) = (BufWriter::with_capacity(1 << 20, out), (0, String::new(), String::new()));
    for mut reading in fleet.readings() {
        let own = jiff::tz::Offset::UTC.to_datetime(reading.time).year();
        if own != year.0 {
            year = (own, format!("\"{own}-"), format!("\"{}-", own - YEARS_BACK));
        }
        if let Some(at) = reading.json.find(&year.1) {
            reading.json.replace_range(at..at + year.1.len(), &year.2);
        }
        writeln!(out, "{}", reading.json)?;
    }
    Ok(out.flush()?)
}

//! The stores and databases that are queried. Each is made on first use, and kept for later runs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use settee::lab::{Fleet, FleetReading};
use settee::{Options, Series, Store};

use super::duckdb::{Session, read_json, read_readings};
use super::{orders, rows};
use crate::Args;
use crate::stores::settee::UNSYNCED;

pub const SCOPE: &str = "default._default";
pub const HOUR: SignedDuration = SignedDuration::from_hours(1);
/// About how many readings `anomalies` holds.
const ANOMALIES: usize = 5_000;
const BATCH: usize = 10_000;

const INDEXES: [&str; 2] = [
    "CREATE INDEX idx_serial_start IF NOT EXISTS ON readings(serial, bucketStart)",
    "CREATE INDEX idx_hottest IF NOT EXISTS ON anomalies(temperature DESC)",
];

const TABLES: &str = "
    CREATE TABLE by_time AS SELECT *, date_trunc('hour', ts) AS bucketStart FROM arrived ORDER BY ts;
    CREATE TABLE by_device AS FROM by_time ORDER BY serial, ts;
    CREATE TABLE readings AS
        SELECT serial, date_trunc('hour', ts) AS bucketStart, list(arrived ORDER BY ts) AS readings
        FROM arrived GROUP BY ALL ORDER BY bucketStart, serial;
    CREATE TABLE devices AS
        SELECT serial, arg_max(firmware, ts) AS firmware, arg_max(site, ts) AS site FROM arrived GROUP BY serial;
    CHECKPOINT";

pub struct Data {
    pub fleet: Fleet,
    dir: PathBuf,
    python: PathBuf,
}

impl Data {
    pub fn new(args: &Args) -> Result<Self> {
        let fleet = Fleet { days: args.days.ceil(), ..Fleet::default() };
        let dir = args.query_data.join(format!("{}-days", fleet.days));
        fs::create_dir_all(&dir)?;
        Ok(Self { fleet, dir, python: args.python.clone() })
    }

    /// The fleet that runs ten times as long.
    pub fn long_fleet(&self) -> Fleet {
        Fleet { days: self.fleet.days * 10.0, ..self.fleet.clone() }
    }

    /// The folder of a store with the fleet, its anomalies, the orders and the indexes.
    pub fn store(&self) -> Result<PathBuf> {
        self.kept("settee", |dir| {
            let store = Store::open_with(dir, Options { durability: UNSYNCED, ..Options::default() })?;
            append(&store, self.fleet.readings())?;
            put_all(&store, "orders", orders::orders())?;
            put_all(&store, "customers", orders::customers())?;
            keep_anomalies(&store)?;
            INDEXES.iter().try_for_each(|index| rows(&store, index).map(drop))?;
            finish(store)
        })
    }

    /// The folder of a store with the long fleet, and a file of its last hour.
    pub fn long_store(&self) -> Result<(PathBuf, PathBuf)> {
        let dir = self.kept("long", |dir| {
            let (store, fleet) = (Store::open(dir.join("settee"))?, self.long_fleet());
            let (from, mut last_hour) = (end_of(&fleet) - HOUR, Vec::new());
            let note = |reading: &FleetReading| {
                last_hour.extend((reading.time >= from).then(|| reading.json.clone()));
            };
            append(&store, fleet.readings().inspect(note))?;
            write_lines(&dir.join("last-hour.jsonl"), last_hour)?;
            rows(&store, INDEXES[0])?;
            finish(store)
        })?;
        Ok((dir.join("settee"), dir.join("last-hour.jsonl")))
    }

    /// DuckDB with the same data: flat in `by_time` and `by_device`, and nested under Settee's names.
    pub fn duckdb(&self) -> Result<Session> {
        let open = |dir: &Path| Session::open(&self.python, &dir.join("queries.duckdb"));
        open(&self.kept("duckdb", |dir| {
            let (mut session, file) = (open(dir)?, dir.join("input.jsonl"));
            let mut load = |table: &str, source: &str, lines: &mut dyn Iterator<Item = String>| {
                write_lines(&file, lines)?;
                session.run(&format!("CREATE {table} AS FROM {source}"))
            };
            load(
                "TEMP TABLE arrived",
                &read_readings(&file),
                &mut self.fleet.readings().map(|reading| reading.json),
            )?;
            load("TABLE orders", &read_json(&file), &mut orders::orders().map(|order| order.to_string()))?;
            load(
                "TABLE customers",
                &read_json(&file),
                &mut orders::customers().map(|customer| customer.to_string()),
            )?;
            session.run(TABLES)?;
            Ok(fs::remove_file(file)?)
        })?)
    }

    /// An empty folder on the same disk, which goes away when dropped.
    pub fn folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::TempDir::new_in(&self.dir)?)
    }

    /// A folder that `fill` has filled, in this run or an earlier one.
    fn kept(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let dir = self.dir.join(name);
        if !dir.exists() {
            eprintln!("Filling {}", dir.display());
            let partial = self.folder()?;
            fill(partial.path())?;
            fs::rename(partial.keep(), &dir)?;
        }
        Ok(dir)
    }
}

pub fn end_of(fleet: &Fleet) -> Timestamp {
    Fleet::START + HOUR * (24 * fleet.days as i32)
}

pub fn write_lines(file: &Path, lines: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
    let mut out = BufWriter::new(File::create(file)?);
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", line.as_ref()))?;
    Ok(out.flush()?)
}

fn append(store: &Store, readings: impl Iterator<Item = FleetReading>) -> Result<()> {
    let (series, mut readings) = (Series::open(store, SCOPE)?, readings.peekable());
    while readings.peek().is_some() {
        series.append_all(readings.by_ref().take(BATCH).map(|reading| (reading.device, reading.json)))?;
    }
    Ok(series.finish()?)
}

pub fn put_all(store: &Store, name: &str, documents: impl Iterator<Item = serde_json::Value>) -> Result<()> {
    let collection = store.ensure_collection(&format!("{SCOPE}.{name}"))?;
    for document in documents {
        collection.upsert(document["id"].as_str().context("no id")?, document.to_string())?;
    }
    Ok(())
}

fn keep_anomalies(store: &Store) -> Result<()> {
    let readings = "FROM readings b UNNEST b.readings r";
    let nth =
        format!("SELECT RAW r.temperature {readings} ORDER BY r.temperature DESC LIMIT 1 OFFSET {ANOMALIES}");
    let threshold = rows(store, &nth)?.pop().context("the fleet has too few readings")?;
    store.change_derived(SCOPE, |derived| derived.anomaly = Some(format!("temperature > {threshold}")))?;
    Ok(())
}

fn finish(store: Store) -> Result<()> {
    store.flush()?;
    store.compact()?;
    Ok(store.close()?)
}

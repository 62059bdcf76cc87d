//! SQLite in WAL mode.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, Params};

use super::{Settings, Store, Visit};
use crate::workload::{Day, Reading, Workload};

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(dir: &Path, settings: Settings) -> Result<Self> {
        let connection = Connection::open(dir.join("fleet.sqlite"))?;
        let synchronous = if settings.sync { "FULL" } else { "OFF" };
        // Rows go to the end of the table, so only the index's small entries land on scattered pages.
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA journal_mode = WAL;
             PRAGMA wal_autocheckpoint = 16000;
             PRAGMA synchronous = {synchronous};
             PRAGMA cache_size = -{};
             CREATE TABLE IF NOT EXISTS readings (bucket TEXT NOT NULL, json TEXT NOT NULL);
             CREATE INDEX IF NOT EXISTS by_bucket ON readings (bucket);",
            settings.cache_bytes >> 10
        ))?;
        Ok(Self(connection))
    }

    fn insert(&self, rows: impl Iterator<Item = impl Params>) -> Result<()> {
        self.0.prepare_cached("BEGIN")?.execute(())?;
        let mut insert = self.0.prepare_cached("INSERT INTO readings VALUES (?, ?)")?;
        for row in rows {
            insert.execute(row)?;
        }
        self.0.prepare_cached("COMMIT")?.execute(())?;
        Ok(())
    }

    fn select(&self, query: &str, params: impl Params, visit: Visit) -> Result<()> {
        let mut statement = self.0.prepare_cached(query)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            visit(row.get_ref(0)?.as_bytes()?);
        }
        Ok(())
    }
}

impl Store for Sqlite {
    fn append(&mut self, readings: &[Reading]) -> Result<()> {
        self.insert(readings.iter().map(|reading| (&reading.key, reading.json)))
    }

    fn fill(&mut self, workload: &Workload) -> Result<()> {
        self.insert(workload.buckets.iter().map(|bucket| (&bucket.key, bucket.readings.join(","))))
    }

    fn get(&self, key: &str, visit: Visit) -> Result<()> {
        self.select("SELECT json FROM readings WHERE bucket = ?", [key], visit)
    }

    fn read_day(&self, day: &Day, visit: Visit) -> Result<()> {
        let query = "SELECT json FROM readings WHERE bucket >= ? AND bucket < ? ORDER BY bucket";
        self.select(query, [&day.keys.start, &day.keys.end], visit)
    }

    /// Nothing is ever deleted, so a `VACUUM` would only write everything again.
    fn compact(&mut self) -> Result<()> {
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

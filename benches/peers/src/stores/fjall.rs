//! fjall, a log-structured merge tree.

use std::path::Path;

use anyhow::{Context, Result};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::{RowKeys, Settings, Store, Visit};
use crate::workload::{Day, Reading, Workload};

pub struct Fjall {
    readings: Keyspace,
    database: Database,
    persist: PersistMode,
    keys: RowKeys,
}

impl Fjall {
    pub fn open(dir: &Path, settings: Settings) -> Result<Self> {
        let database = Database::builder(dir).cache_size(settings.cache_bytes as u64).open()?;
        let readings = database.keyspace("readings", KeyspaceCreateOptions::default)?;
        let persist = if settings.sync { PersistMode::SyncData } else { PersistMode::Buffer };
        Ok(Self { readings, database, persist, keys: RowKeys::default() })
    }
}

impl Store for Fjall {
    fn append(&mut self, readings: &[Reading]) -> Result<()> {
        if let ([reading], PersistMode::Buffer) = (readings, self.persist) {
            return Ok(self.readings.insert(self.keys.next(reading), reading.json)?);
        }
        let mut batch = self.database.batch().durability(Some(self.persist));
        for reading in readings {
            batch.insert(&self.readings, self.keys.next(reading), reading.json);
        }
        Ok(batch.commit()?)
    }

    fn fill(&mut self, workload: &Workload) -> Result<()> {
        let mut ingestion = self.readings.start_ingestion()?;
        for bucket in &workload.buckets {
            ingestion.write(bucket.key.as_str(), bucket.readings.join(","))?;
        }
        Ok(ingestion.finish()?)
    }

    fn get(&self, key: &str, visit: Visit) -> Result<()> {
        visit(&self.readings.get(key)?.context("no such bucket")?);
        Ok(())
    }

    fn read_day(&self, day: &Day, visit: Visit) -> Result<()> {
        for entry in self.readings.range(day.keys.start.as_str()..day.keys.end.as_str()) {
            visit(&entry.value()?);
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<()> {
        self.readings.rotate_memtable_and_wait()?;
        Ok(self.readings.major_compact()?)
    }
}

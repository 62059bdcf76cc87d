//! redb, a copy-on-write B-tree.

use std::path::Path;

use anyhow::{Context, Result};
use redb::{CompactionMode, Database, Durability, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::{RowKeys, Settings, Store, Visit};
use crate::workload::{Day, Reading, Workload};

const READINGS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("readings");

pub struct Redb {
    database: Database,
    durability: Durability,
    keys: RowKeys,
}

impl Redb {
    pub fn open(dir: &Path, settings: Settings) -> Result<Self> {
        let database =
            Database::builder().set_cache_size(settings.cache_bytes).create(dir.join("fleet.redb"))?;
        let durability = if settings.sync { Durability::Immediate } else { Durability::None };
        Ok(Self { database, durability, keys: RowKeys::default() })
    }

    fn write(
        &mut self,
        change: impl FnOnce(&mut Table<&[u8], &[u8]>, &mut RowKeys) -> Result<()>,
    ) -> Result<()> {
        let mut transaction = self.database.begin_write()?;
        transaction.set_durability(self.durability)?;
        change(&mut transaction.open_table(READINGS)?, &mut self.keys)?;
        Ok(transaction.commit()?)
    }
}

impl Store for Redb {
    fn append(&mut self, readings: &[Reading]) -> Result<()> {
        self.write(|table, keys| {
            for reading in readings {
                table.insert(keys.next(reading), reading.json.as_bytes())?;
            }
            Ok(())
        })
    }

    fn fill(&mut self, workload: &Workload) -> Result<()> {
        self.write(|table, _| {
            for bucket in &workload.buckets {
                table.insert(bucket.key.as_bytes(), bucket.readings.join(",").as_bytes())?;
            }
            Ok(())
        })
    }

    fn get(&self, key: &str, visit: Visit) -> Result<()> {
        let table = self.database.begin_read()?.open_table(READINGS)?;
        visit(table.get(key.as_bytes())?.context("no such bucket")?.value());
        Ok(())
    }

    fn read_day(&self, day: &Day, visit: Visit) -> Result<()> {
        let table = self.database.begin_read()?.open_table(READINGS)?;
        for entry in table.range(day.keys.start.as_bytes()..day.keys.end.as_bytes())? {
            visit(entry?.1.value());
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<()> {
        self.database.compact(CompactionMode::Balanced)?;
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.database.close()?)
    }
}

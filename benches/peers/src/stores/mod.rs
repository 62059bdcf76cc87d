//! The contenders, and the one interface through which the embedded ones are measured.

pub mod duckdb;
mod fjall;
mod redb;
pub mod rocksdb;
mod rocksdb_sys;
pub mod settee;
mod sqlite;

use std::fmt::{self, Display};
use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;

use crate::workload::{Day, Reading, Workload};

pub const BATCH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Settee,
    Rocksdb,
    /// RocksDB with small blocks, which take more room but read faster from a small cache
    #[value(name = "rocksdb-4k")]
    Rocksdb4k,
    Redb,
    Fjall,
    Sqlite,
    Duckdb,
    Memcached,
    Redis,
    Mosquitto,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// Whether each write is synced before it is acknowledged.
    pub sync: bool,
    pub cache_bytes: usize,
    /// How many leading bytes of a key name its device.
    pub device_prefix_bytes: usize,
}

/// Is shown bytes that a store has read, without their being copied.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8]);

/// An open store of hourly buckets.
pub trait Store {
    /// Adds the readings as one write.
    fn append(&mut self, readings: &[Reading]) -> Result<()>;

    /// Stores the whole fleet in the form that is best for reading.
    fn fill(&mut self, workload: &Workload) -> Result<()> {
        workload.readings.chunks(BATCH).try_for_each(|batch| self.append(batch))
    }

    /// Shows one bucket of a filled store.
    fn get(&self, key: &str, visit: Visit) -> Result<()>;

    /// The JSON array of the readings in what [`Self::get`] showed.
    fn readings_in(&self, bucket: &str) -> Result<String> {
        Ok(format!("[{bucket}]"))
    }

    /// Shows a day of a filled store, in pieces of one or more readings joined by commas.
    fn read_day(&self, day: &Day, visit: Visit) -> Result<()>;

    /// Brings the store to its smallest form.
    fn compact(&mut self) -> Result<()>;

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Contender {
    /// Whether it can be opened as a [`Store`].
    pub fn is_embedded(self) -> bool {
        !matches!(self, Self::Duckdb | Self::Memcached | Self::Redis | Self::Mosquitto)
    }

    /// Whether it runs as a server.
    pub fn serves(self) -> bool {
        matches!(self, Self::Settee | Self::Memcached | Self::Redis)
    }

    /// Whether it takes part in the works that write. Block size matters little to those.
    pub fn appends(self) -> bool {
        self.is_embedded() && self != Self::Rocksdb4k
    }

    pub fn open(self, dir: &Path, settings: Settings) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Settee => Box::new(settee::Settee::open(dir, settings)?),
            Self::Rocksdb => Box::new(rocksdb::Rocksdb::open(dir, settings, 64 << 10)?),
            Self::Rocksdb4k => Box::new(rocksdb::Rocksdb::open(dir, settings, 4 << 10)?),
            Self::Redb => Box::new(redb::Redb::open(dir, settings)?),
            Self::Fjall => Box::new(fjall::Fjall::open(dir, settings)?),
            Self::Sqlite => Box::new(sqlite::Sqlite::open(dir, settings)?),
            Self::Duckdb | Self::Memcached | Self::Redis | Self::Mosquitto => {
                bail!("{self} cannot be embedded")
            }
        })
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Settee => "Settee",
            Self::Rocksdb => "RocksDB",
            Self::Rocksdb4k => "RocksDB, 4 KiB blocks",
            Self::Redb => "redb",
            Self::Fjall => "fjall",
            Self::Sqlite => "SQLite",
            Self::Duckdb => "DuckDB",
            Self::Memcached => "memcached",
            Self::Redis => "Redis",
            Self::Mosquitto => "mosquitto",
        })
    }
}

/// Gives each reading a key of its own, so that a store with no merge operator appends without reading.
#[derive(Default)]
struct RowKeys {
    count: u32,
    key: Vec<u8>,
}

impl RowKeys {
    fn next(&mut self, reading: &Reading) -> &[u8] {
        self.count += 1;
        self.key.clear();
        self.key.extend_from_slice(reading.key.as_bytes());
        self.key.extend_from_slice(&self.count.to_be_bytes());
        &self.key
    }
}

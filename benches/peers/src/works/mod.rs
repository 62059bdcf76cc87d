//! The kinds of work that are measured. Each gives one or more rows of the table.

mod appends;
mod archive;
mod files;
mod forward;
mod http;
mod large_item;
mod migrate;
mod mqtt;
pub mod queries;
mod reads;
mod scale;
mod serve;
pub mod varied;

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Bench;
use crate::report::Row;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Work {
    /// `settee ingest` against DuckDB's load
    Ingest,
    /// Appends in batches, unsynced
    Batch,
    /// Appends in batches, synced
    BatchSync,
    /// Appends one at a time, unsynced
    Single,
    /// Bytes written for each byte appended
    Written,
    /// Array appends to a large item against a small one
    Array,
    /// Bytes a reading on disk
    Size,
    /// Random bucket gets
    Get,
    /// A random device's 24 hours
    Day,
    /// Peak heap of `settee ingest`
    Heap,
    /// `settee serve` against memcached and Redis
    Serve,
    /// `settee forward` into a second Settee
    Forward,
    /// `settee serve --mqtt` against mosquitto
    Mqtt,
    /// Peak heap of `settee serve --mqtt`
    MqttHeap,
    /// Readings over HTTP against `settee ingest`
    Http,
    /// SQL++ against DuckDB; only when named
    Queries,
    /// `settee migrate` against `settee ingest`; only when named
    Migrate,
    /// `settee archive` against DuckDB's Parquet, and a query on a long archive in S3; only when named
    Archive,
    /// Queries on Parquet files against DuckDB; only when named
    External,
    /// Millions of items and a long fleet; only when named
    Scale,
    /// Files, traffic and statements that are unlike the fleet; only when named
    Varied,
}

impl Work {
    pub fn usual() -> Vec<Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|&work| {
                !matches!(
                    work,
                    Self::Queries
                        | Self::Migrate
                        | Self::Archive
                        | Self::External
                        | Self::Scale
                        | Self::Varied
                )
            })
            .collect()
    }

    pub fn measure(self, bench: &Bench) -> Result<Vec<Row>> {
        match self {
            Self::Ingest => files::ingest(bench),
            Self::Batch => appends::rate(bench, appends::BATCHES),
            Self::BatchSync => appends::rate(bench, appends::SYNCED_BATCHES),
            Self::Single => appends::rate(bench, appends::SINGLY),
            Self::Written => appends::written(bench),
            Self::Array => large_item::array_appends(bench),
            Self::Size => files::size(bench),
            Self::Get => reads::measure::<reads::Get>(bench),
            Self::Day => reads::measure::<crate::workload::Day>(bench),
            Self::Heap => files::heap(bench),
            Self::Serve => serve::measure(bench),
            Self::Forward => forward::measure(bench),
            Self::Mqtt => mqtt::measure(bench),
            Self::MqttHeap => mqtt::heap(bench),
            Self::Http => http::measure(bench),
            // They have data and a table of their own.
            Self::Queries => Ok(Vec::new()),
            Self::Migrate => migrate::measure(bench),
            Self::Archive => archive::measure(bench),
            Self::External => archive::external::measure(bench),
            Self::Scale => scale::measure(bench),
            Self::Varied => varied::measure(bench),
        }
    }
}

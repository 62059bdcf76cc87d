//! What a statement has read of external collections and passed over, for EXPLAIN ANALYZE.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Value;

/// What a [`Tally`] counts.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names are the description")]
pub enum Counted {
    FoldersSkipped,
    FilesRead,
    FilesSkipped,
    RowGroupsRead,
    RowGroupsSkipped,
    ColumnChunksRead,
    ColumnChunksSkipped,
    RowsRead,
    /// From the location, metadata included.
    BytesFetched,
    MetadataBytesFetched,
    BytesFromCache,
}

const NAMES: [&str; 11] = [
    "folders_skipped",
    "files_read",
    "files_skipped",
    "row_groups_read",
    "row_groups_skipped",
    "column_chunks_read",
    "column_chunks_skipped",
    "rows_read",
    "bytes_fetched",
    "metadata_bytes_fetched",
    "bytes_from_cache",
];

/// Counts that threads share.
#[derive(Debug, Default)]
pub struct Tally([AtomicU64; NAMES.len()]);

impl Tally {
    /// Adds to a count.
    pub fn add(&self, counted: Counted, amount: usize) {
        self.0[counted as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    /// A count so far.
    pub fn get(&self, counted: Counted) -> u64 {
        self.0[counted as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn describe(&self) -> Value {
        Value::object(NAMES.into_iter().zip(self.0.iter().map(|count| count.load(Ordering::Relaxed).into())))
    }
}

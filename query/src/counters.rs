//! What a statement has read, for EXPLAIN ANALYZE.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Value;

#[derive(Clone, Copy)]
pub(crate) enum Count {
    SegmentsRead,
    SegmentsSkipped,
    BlocksRead,
    BlocksSkipped,
    /// Each column of each block.
    ColumnsRead,
    RowsOnVectors,
    RowsSortedOnVectors,
    /// Those that were built, in whole or part, from their text.
    DocumentsExamined,
    IndexEntries,
    BytesSpilled,
}

const NAMES: [&str; 10] = [
    "segments_read",
    "segments_skipped",
    "blocks_read",
    "blocks_skipped",
    "columns_read",
    "rows_on_vectors",
    "rows_sorted_on_vectors",
    "documents_examined",
    "index_entries",
    "bytes_spilled",
];

#[derive(Default)]
pub(crate) struct Counters([AtomicU64; NAMES.len()]);

impl Counters {
    #[inline]
    pub fn add(&self, count: Count, amount: usize) {
        self.0[count as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn get(&self, count: Count) -> u64 {
        self.0[count as usize].load(Ordering::Relaxed)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        NAMES.into_iter().zip(self.0.iter().map(|count| count.load(Ordering::Relaxed).into()))
    }
}

//! One chunk's rows, decoded and waiting for their turn to be stored.

use std::ops::Range;

use super::summary::TextAmongNumbers;
use crate::formats::{BadRow, Chunk, Rows, TimeReader, Utc};
use crate::series::Prepared;

/// What a chunk held. Reused, so that its `Prepared` keeps the shapes that it has learnt.
#[derive(Default)]
pub(super) struct Batch {
    pub readings: Prepared,
    pub rejects: Vec<(Range<usize>, BadRow)>,
    /// Its `line` counts from the start of the chunk, from 0.
    pub text_among_numbers: Option<TextAmongNumbers>,
}

impl Batch {
    pub fn fill(&mut self, chunk: &Chunk, times: &TimeReader) {
        self.readings.clear();
        self.rejects.clear();
        self.text_among_numbers = None;

        chunk.decode(&mut Filling { batch: self, chunk, times });
    }
}

struct Filling<'a> {
    batch: &'a mut Batch,
    chunk: &'a Chunk,
    times: &'a TimeReader,
}

impl Rows for Filling<'_> {
    #[inline]
    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool {
        self.batch.readings.push_verbatim(device_path, json)
    }

    fn time(&mut self, offset: usize, _device: &str, text: &[u8]) -> Result<Option<Utc>, BadRow> {
        self.times.read(text, self.chunk.position() + offset as u64).map(Some)
    }

    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow> {
        self.batch.readings.push(device, json).map_err(|cause| BadRow::new(cause.to_string()))
    }

    fn reject(&mut self, row: Range<usize>, reason: BadRow) {
        self.batch.rejects.push((row, reason));
    }

    fn text_among_numbers(&mut self, offset: usize, column: &str, cell: &str) {
        let first = || TextAmongNumbers::new(self.chunk.lines_in(0..offset), column, cell);
        self.batch.text_among_numbers.get_or_insert_with(first).count += 1;
    }
}

//! A way in for the targets in `fuzz/`: an ingest with no threads and no store.

use std::io::Cursor;
use std::path::Path;

use super::batch::Batch;
use crate::Timestamp;
use crate::formats::{Chunk, Chunker, IngestOptions, Settings, Text, examine};

/// What a file holds.
#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    /// Each reading's device, time and JSON.
    pub readings: Vec<(String, Timestamp, Vec<u8>)>,
    /// How many rows are bad.
    pub rejected: usize,
}

/// Decodes a file once with each size of chunk. `None` if it is refused or has no rows.
pub fn decode<const N: usize>(
    name: &str,
    file: &[u8],
    options: &IngestOptions,
    chunk_bytes: [usize; N],
) -> Option<[Decoded; N]> {
    let open = || Text::from_file(Box::new(Cursor::new(file.to_vec())));
    let layout =
        examine(&mut open().ok()?, Path::new(name), &Settings::new(options).ok()?, Some(&open)).ok()??;
    let (mut chunk, mut batch) = (Chunk::default(), Batch::default());
    Some(chunk_bytes.map(|bytes| {
        let mut chunker = Chunker::new(open().expect("it has opened before"), &layout, Default::default())
            .with_chunk_bytes(bytes);
        let mut decoded = Decoded::default();
        while chunker.next(&mut chunk) {
            batch.fill(&chunk, &layout.times);
            let readings = batch.readings.readings();
            decoded.readings.extend(readings.map(|(device, time, json)| (device.into(), time, json.into())));
            assert!(batch.rejects.iter().all(|(row, _)| chunk.text().get(row.clone()).is_some()));
            decoded.rejected += batch.rejects.len();
        }
        decoded
    }))
}

//! What the targets share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use settee::ingest::fuzzing::{Decoded, decode};
use settee::ingest::{DecimalMark, Device, IngestOptions};

/// A folder for the segments that a target writes and then removes.
pub fn scratch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = std::env::temp_dir().join(format!("settee-fuzz-{}", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        folder
    });
    &FOLDER
}

/// The options that the bits of an input's first byte stand for.
pub fn options(bits: u8) -> IngestOptions {
    let has = |bit: u8| bits >> bit & 1 == 1;
    IngestOptions {
        device: has(0).then(|| Device::Field("id".into())),
        time: has(1).then(|| "time".into()),
        time_format: has(2).then(|| "dmy".into()),
        zone: has(3).then(|| "Europe/Berlin".into()),
        missing: has(4).then(|| "-1".into()).into_iter().collect(),
        decimal: has(5).then_some(DecimalMark::Comma),
    }
}

/// Ingests a file. Every reading must be a JSON object, and where chunks end must not matter to good rows.
pub fn ingest(name: &str, file: &[u8], options: &IngestOptions) -> Option<Decoded> {
    let [whole, in_pieces] = decode(name, file, options, [file.len() + 1, 16])?;
    for (_, _, json) in whole.readings.iter().chain(&in_pieces.readings) {
        assert!(settee::is_json(json) && json.trim_ascii().starts_with(b"{"), "{}", json.escape_ascii());
    }
    if whole.rejected == 0 {
        assert_eq!(whole, in_pieces);
    }
    Some(whole)
}

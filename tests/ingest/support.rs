//! Runs an ingest into memory.

use std::fs;
use std::path::Path;

use parking_lot::Mutex;
use serde_json::Value;
use settee::ingest::{Description, Destination, IngestError, IngestOptions, Input, Plan, Summary};
use settee::series::{Prepared, SeriesError};

/// Keeps each reading's device and text.
#[derive(Default)]
pub struct Memory(pub Mutex<Vec<(String, String)>>);

impl Destination for Memory {
    fn append(&self, batch: &Prepared, _is_live: bool) -> Result<u64, SeriesError> {
        let text = |json: &[u8]| String::from_utf8(json.to_vec()).unwrap();
        self.0.lock().extend(batch.readings().map(|(device, _, json)| (device.to_owned(), text(json))));
        Ok(0)
    }

    fn finish(&self) -> Result<(), SeriesError> {
        Ok(())
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub devices: Vec<String>,
    pub readings: Vec<String>,
    /// The records of the rejects file.
    pub rejects: Vec<Value>,
    pub summary: Summary,
}

impl Outcome {
    /// Each reading's `field` as JSON, or `-` where it has none.
    pub fn values(&self, field: &str) -> Vec<String> {
        let value = |json: &String| {
            let members: std::collections::HashMap<String, &serde_json::value::RawValue> =
                serde_json::from_str(json).unwrap();
            members.get(field).map_or("-", |value| value.get()).to_owned()
        };
        self.readings.iter().map(value).collect()
    }

    pub fn times(&self) -> Vec<String> {
        self.values("ts").iter().map(|ts| ts.trim_matches('"').to_owned()).collect()
    }

    pub fn rejected_lines(&self) -> Vec<u64> {
        self.rejects.iter().map(|reject| reject["line"].as_u64().unwrap()).collect()
    }

    pub fn reason(&self, index: usize) -> &str {
        self.rejects[index]["reason"].as_str().unwrap()
    }

    pub fn description(&self) -> &Description {
        self.summary.inputs[0].description.as_ref().unwrap()
    }
}

pub fn ingest(
    inputs: Vec<Input>,
    options: &IngestOptions,
    store: Option<&Path>,
) -> Result<Outcome, IngestError> {
    let (memory, scratch) = (Memory::default(), tempfile::tempdir().unwrap());
    let folder = scratch.path().join("rejects");
    let summary = Plan::examine(inputs, options, store)?.run(&memory, &folder, |_, _| {})?;
    assert_eq!(folder.exists(), summary.rejected > 0);
    let saved =
        summary.rejects_file.as_ref().map(|path| fs::read_to_string(path).unwrap()).unwrap_or_default();
    let rejects: Vec<_> = saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (devices, readings): (_, Vec<_>) = memory.0.into_inner().into_iter().unzip();
    assert_eq!((summary.readings, summary.rejected), (readings.len() as u64, rejects.len() as u64));
    Ok(Outcome { devices, readings, rejects, summary })
}

pub fn try_file(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: &IngestOptions,
) -> Result<Outcome, IngestError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    ingest(vec![path.into()], options, None)
}

#[track_caller]
pub fn read_with(bytes: impl AsRef<[u8]>, options: &IngestOptions) -> Outcome {
    try_file("probe.txt", bytes, options).unwrap()
}

#[track_caller]
pub fn read(bytes: impl AsRef<[u8]>) -> Outcome {
    read_with(bytes, &IngestOptions::default())
}

/// Asserts that the input is refused whole, with a message that holds `words`.
#[track_caller]
pub fn assert_refused(bytes: impl AsRef<[u8]>, options: &IngestOptions, words: &str) {
    let message = try_file("probe.txt", bytes, options).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

pub fn defaults() -> IngestOptions {
    IngestOptions::default()
}

pub fn time_format(format: &str) -> IngestOptions {
    IngestOptions { time_format: Some(format.into()), ..defaults() }
}

pub fn zone(zone: &str) -> IngestOptions {
    IngestOptions { zone: Some(zone.into()), ..defaults() }
}

//! Puts readings that are scattered in time into the order of their buckets, so that each bucket is written once.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use itertools::{Either, Itertools};
use xxhash_rust::xxh3::xxh3_64;

use super::IngestError;
use crate::series::{Prepared, SeriesError, Time};

/// The text that is sorted in memory at a time.
const RUN_BYTES: usize = 32 << 20;
/// With this many runs on disk, they are stored and the sort starts again.
const MAX_RUNS: usize = 64;
const BATCH_BYTES: usize = 1 << 20;
const FILE_BUFFER_BYTES: usize = 128 << 10;

/// The hour, a hash of the device, and the time within the hour. Devices with one hash merely take turns.
type Key = u128;
/// A reading's key, the length of its device's name, and the length of that name and its text.
type Head = [u8; 24];

pub(super) struct Sorter<'a> {
    folder: &'a Path,
    run_bytes: usize,
    /// Each reading's head, device and text.
    records: Vec<u8>,
    places: Vec<(Key, u32, u32)>,
    runs: Vec<(File, usize)>,
}

impl<'a> Sorter<'a> {
    /// Its files go into `folder`, where they have no names.
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, run_bytes: RUN_BYTES, records: Vec::new(), places: Vec::new(), runs: Vec::new() }
    }

    /// Returns false if there is no room for more until it has been drained.
    pub fn add(&mut self, batch: &Prepared) -> bool {
        for (device, time, json) in batch.readings() {
            let (key, start) = (key_of(device, time.into()), self.records.len() as u32);
            let lens = [device.len(), device.len() + json.len()].map(|len| (len as u32).to_le_bytes());
            for part in [&key.to_le_bytes(), lens.as_flattened(), device.as_bytes(), json] {
                self.records.extend_from_slice(part);
            }
            self.places.push((key, start, self.records.len() as u32));
        }
        // Without a file, storing each run by itself is only slower.
        self.records.len() < self.run_bytes || self.runs.len() < MAX_RUNS && self.spill().is_ok()
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(FILE_BUFFER_BYTES, tempfile::tempfile_in(self.folder)?);
        self.sorted().try_for_each(|record| file.write_all(record))?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.runs.push((file, self.places.len()));
        self.records.clear();
        self.places.clear();
        Ok(())
    }

    fn sorted(&mut self) -> impl Iterator<Item = &[u8]> {
        self.places.sort_unstable();
        self.places.iter().map(|&(_, start, end)| &self.records[start as usize..end as usize])
    }

    /// Hands over every reading. Those of one device and time stay in the order in which they were added.
    pub fn drain(
        &mut self,
        mut store: impl FnMut(&Prepared) -> Result<(), IngestError>,
    ) -> Result<(), IngestError> {
        let empty = Self { run_bytes: self.run_bytes, ..Self::new(self.folder) };
        let mut full = std::mem::replace(self, empty);
        let on_disk = std::mem::take(&mut full.runs).into_iter().map(|(file, count)| {
            let mut file = BufReader::with_capacity(FILE_BUFFER_BYTES, file);
            Either::Left((0..count).map(move |_| read_record(&mut file)))
        });
        let in_memory = Either::Right(full.sorted().map(|mut record| read_record(&mut record)));
        let runs = on_disk.chain([in_memory]).enumerate();
        let records = runs.map(|(run, all)| all.map(move |record| (record, run))).kmerge_by(|a, b| {
            // A failed read comes first.
            let place =
                |(record, run): &(io::Result<Record>, usize)| record.as_ref().ok().map(|it| (it.key, *run));
            place(a) < place(b)
        });
        let (mut batch, mut bytes) = (Prepared::default(), 0);
        for (record, _) in records {
            let record = record.map_err(IngestError::Sorting)?;
            let (device, json) = record.text.split_at(record.device_len);
            let pushed = batch.push(&String::from_utf8_lossy(device), json);
            pushed.map_err(|cause| SeriesError::Reading { index: batch.len(), cause })?;
            bytes += record.text.len();
            if bytes >= BATCH_BYTES {
                store(&batch)?;
                batch.clear();
                bytes = 0;
            }
        }
        if batch.is_empty() { Ok(()) } else { store(&batch) }
    }
}

struct Record {
    key: Key,
    device_len: usize,
    text: Vec<u8>,
}

fn read_record(run: &mut impl Read) -> io::Result<Record> {
    let mut head = Head::default();
    run.read_exact(&mut head)?;
    let len = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte])) as usize;
    let mut text = vec![0; len(20)];
    run.read_exact(&mut text)?;
    Ok(Record { key: Key::from_le_bytes(std::array::from_fn(|at| head[at])), device_len: len(16), text })
}

fn key_of(device: &str, time: Time) -> Key {
    let nanos = time.second.rem_euclid(3600) * 1_000_000_000 + i64::from(time.nanos);
    let hour = (time.hour() - i64::from(i32::MIN)) as Key;
    hour << 96 | Key::from(xxh3_64(device.as_bytes()) >> 16) << 48 | nanos as Key
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    type Reading = (String, Timestamp, Vec<u8>);

    fn readings_of(batch: &Prepared) -> impl Iterator<Item = Reading> {
        batch.readings().map(|(device, time, json)| (device.into(), time, json.into()))
    }

    /// What went in, and what came out of each drain.
    fn sort(folder: &Path, batches: usize) -> (Vec<Reading>, Vec<Vec<Reading>>) {
        let mut sorter = Sorter { run_bytes: 2000, ..Sorter::new(folder) };
        let (mut rng, mut given, mut drains) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
        for number in 1..=batches {
            let mut batch = Prepared::default();
            for place in given.len()..given.len() + 20 {
                let time =
                    Timestamp::from_millisecond(rng.i64(-12..12) * 600_000 + rng.i64(0..2) * 500).unwrap();
                let json = format!(r#"{{"ts":"{time}","place":{place}}}"#);
                batch.push(["a", "b", "é"][rng.usize(..3)], json.as_bytes()).unwrap();
            }
            given.extend(readings_of(&batch));
            if !sorter.add(&batch) || number == batches {
                let mut drained = Vec::new();
                let keep = |batch: &Prepared| {
                    drained.extend(readings_of(batch));
                    Ok(())
                };
                sorter.drain(keep).unwrap();
                drains.push(drained);
            }
        }
        (given, drains)
    }

    fn by_device_and_time(readings: impl IntoIterator<Item = Reading>) -> Vec<Reading> {
        readings.into_iter().sorted_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1))).collect()
    }

    #[test]
    fn each_bucket_comes_out_in_one_piece_and_in_order() {
        let (given, drains) = sort(tempfile::tempdir().unwrap().path(), 51);
        let [drained] = &drains[..] else { panic!("{} drains", drains.len()) };
        let buckets =
            drained.iter().map(|(device, time, _)| (device, time.as_millisecond().div_euclid(3_600_000)));
        assert_eq!(buckets.dedup().count(), 3 * 4);
        let by_device = drained.iter().cloned().sorted_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(by_device.collect_vec(), by_device_and_time(given));
    }

    #[test]
    fn nothing_is_lost_past_the_most_runs_or_without_files() {
        let folder = tempfile::tempdir().unwrap();
        for folder in [folder.path(), &folder.path().join("absent")] {
            let (given, drains) = sort(folder, 300);
            assert!(drains.len() > 1);
            assert_eq!(by_device_and_time(drains.concat()), by_device_and_time(given));
        }
    }
}

//! Puts readings into the order in which their buckets are stored, so that each bucket is written once.

mod run;

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use self::run::{Records, Run};
use super::IngestError;
use crate::series::{Prepared, SeriesError};

/// The text that is sorted in memory at a time.
const RUN_BYTES: usize = 24 << 20;
/// With this many runs on disk, they are stored and the sort starts again.
const MAX_RUNS: usize = 96;
/// A batch ends with the bucket that takes it past the first, or else at the second.
const BATCH_BYTES: [usize; 2] = [256 << 10, 1 << 20];

pub(super) struct Sorter<'a> {
    folder: &'a Path,
    run_bytes: usize,
    records: Records,
    /// Oldest first.
    runs: Vec<Run>,
    /// Sorts the run after those, and writes it if it can.
    spilling: Option<JoinHandle<(Records, Option<Run>)>>,
}

impl<'a> Sorter<'a> {
    /// Its files go into `folder`, where they have no names.
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, run_bytes: RUN_BYTES, records: Records::default(), runs: Vec::new(), spilling: None }
    }

    /// Returns false if there is no room for more until it has been drained.
    pub fn add(&mut self, batch: &Prepared) -> bool {
        batch.timed().for_each(|(device, time, json)| self.records.add(device, time, json));
        // Without files, storing the runs a few at a time is only slower.
        self.records.bytes() < self.run_bytes || self.spill().is_some()
    }

    fn spill(&mut self) -> Option<()> {
        let spare = self.finish_spilling().filter(|_| self.runs.len() < MAX_RUNS)?;
        let file = tempfile::tempfile_in(self.folder).ok()?;
        let mut records = std::mem::replace(&mut self.records, spare);
        self.spilling = Some(thread::spawn(move || {
            records.sort();
            let run = records.write_to(file).ok();
            (records, run)
        }));
        Some(())
    }

    /// Returns room for more records, unless the last had to stay in memory.
    fn finish_spilling(&mut self) -> Option<Records> {
        let Some(spilling) = self.spilling.take() else { return Some(Records::default()) };
        match spilling.join().unwrap_or_else(|cause| resume_unwind(cause)) {
            (mut records, Some(run)) => {
                self.runs.push(run);
                records.clear();
                Some(records)
            }
            (records, None) => {
                self.runs.push(Run::in_memory(records));
                None
            }
        }
    }

    /// Hands over every reading. Those of one device and time stay in the order in which they were added.
    pub fn drain(
        &mut self,
        mut store: impl FnMut(&Prepared) -> Result<(), IngestError>,
    ) -> Result<(), IngestError> {
        let mut last = std::mem::take(&mut self.records);
        last.sort();
        self.finish_spilling();
        if self.runs.is_empty() && last.bytes() == 0 {
            return Ok(());
        }
        let mut runs = std::mem::take(&mut self.runs);
        runs.push(Run::in_memory(last));
        thread::scope(|scope| {
            let ((send_full, full), (send_spare, spare)) = (mpsc::sync_channel(1), mpsc::channel());
            let merging = scope.spawn(move || {
                merge(runs, |batch| send_full.send(batch).ok().map(|()| spare.try_recv().unwrap_or_default()))
            });
            for mut batch in full {
                store(&batch)?;
                batch.clear();
                let _unwanted_at_the_end = send_spare.send(batch);
            }
            merging.join().unwrap_or_else(|cause| resume_unwind(cause))
        })
    }
}

/// `swap` takes a batch and gives an empty one, or none to stop the merge.
fn merge(mut runs: Vec<Run>, mut swap: impl FnMut(Prepared) -> Option<Prepared>) -> Result<(), IngestError> {
    // The runs that have records left, with the one whose turn it is last.
    let mut waiting = Vec::new();
    let advance = |runs: &mut [Run], waiting: &mut Vec<usize>, run: usize| {
        if runs[run].advance().map_err(IngestError::Sorting)? {
            let key = runs[run].record().key();
            let place = waiting.partition_point(|&other| (runs[other].record().key(), other) > (key, run));
            waiting.insert(place, run);
        }
        Ok::<_, IngestError>(())
    };
    (0..runs.len()).try_for_each(|run| advance(&mut runs, &mut waiting, run))?;
    let (mut batch, mut bytes, mut last_bucket) = (Prepared::default(), 0, Vec::new());
    while let Some(run) = waiting.pop() {
        let record = runs[run].record();
        if bytes >= BATCH_BYTES[usize::from(record.bucket() == last_bucket)] {
            let Some(empty) = swap(batch) else { return Ok(()) };
            (batch, bytes) = (empty, 0);
        }
        let pushed = batch.push(&String::from_utf8_lossy(record.device()), record.json());
        pushed.map_err(|cause| SeriesError::Reading { index: batch.len(), cause })?;
        bytes += record.json().len();
        if bytes >= BATCH_BYTES[0] {
            record.bucket().clone_into(&mut last_bucket);
        }
        advance(&mut runs, &mut waiting, run)?;
    }
    swap(batch);
    Ok(())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use jiff::Timestamp;

    use super::*;

    /// In the order of their buckets' keys. The long names are alike for more than a sort's summary holds.
    const DEVICES: [&str; 5] = ["a1", "a", "a_long_name_that_ends_in_1", "a_long_name_that_ends_in_2", "é"];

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
                batch.push(DEVICES[rng.usize(..DEVICES.len())], json.as_bytes()).unwrap();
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
        let buckets = drained
            .iter()
            .map(|(device, time, _)| (&device[..], time.as_millisecond().div_euclid(3_600_000)));
        let in_order = [[-2, -1], [0, 1]]
            .into_iter()
            .flat_map(|day| DEVICES.into_iter().flat_map(move |device| day.map(|hour| (device, hour))));
        assert_eq!(buckets.dedup().collect_vec(), in_order.collect_vec());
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

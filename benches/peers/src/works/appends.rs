//! Appends through each library: how fast they go, and how many bytes they cause to be written.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bench::{Bench, timed};
use crate::kernel;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::{BATCH, Contender, Store};
use crate::workload::Reading;

#[derive(Clone, Copy)]
pub struct Mode {
    name: &'static str,
    batch: usize,
    sync: bool,
    times_rocksdb: f64,
    most_written: f64,
}

pub const BATCHES: Mode = Mode {
    name: "batches of 1,000, unsynced",
    batch: BATCH,
    sync: false,
    times_rocksdb: 3.0,
    most_written: 0.3,
};
pub const SYNCED_BATCHES: Mode =
    Mode { name: "batches of 1,000, synced", sync: true, times_rocksdb: 2.0, ..BATCHES };
pub const SINGLY: Mode =
    Mode { name: "one at a time, unsynced", batch: 1, sync: false, times_rocksdb: 2.0, most_written: 1.4 };

pub fn rate(bench: &Bench, mode: Mode) -> Result<Vec<Row>> {
    let label = format!("Append, {} (thousand readings/s)", mode.name);
    let figures = bench.medians(&label, &bench.contenders(Contender::appends), |contender, _| {
        let dir = bench.folder()?;
        let mut store = contender.open(dir.path(), bench.settings(mode.sync))?;
        let (appended, seconds) = timed(|| append_fleet(bench, contender, &mut *store, mode))?;
        let value = appended.len() as f64 / seconds / 1e3;
        store.close()?;
        Ok(Figure { value, share: share(bench, appended) })
    })?;
    Ok(vec![Row::new(label, figures, Target::Rate(mode.times_rocksdb, Contender::Rocksdb))])
}

/// Counts of bytes barely vary, so each is taken once.
pub fn written(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for mode in [BATCHES, SYNCED_BATCHES, SINGLY] {
        let label = format!("Bytes written ÷ bytes appended, {}", mode.name);
        let mut figures = Figures::new();
        for contender in bench.contenders(Contender::appends) {
            let figure = amplification(bench, contender, mode)?;
            eprintln!("{label}: {contender} {figure}");
            figures.insert(contender, figure);
        }
        rows.push(Row::new(label, figures, Target::AtMost(mode.most_written)));
    }
    Ok(rows)
}

fn amplification(bench: &Bench, contender: Contender, mode: Mode) -> Result<Figure> {
    let dir = bench.folder()?;
    let (written, appended) = kernel::bytes_written(|| {
        let mut store = contender.open(dir.path(), bench.settings(mode.sync))?;
        let appended = append_fleet(bench, contender, &mut *store, mode)?;
        store.compact()?;
        store.close()?;
        kernel::sync_folder(dir.path())?;
        Ok(appended)
    })?;
    let bytes: usize = appended.iter().map(|reading| reading.json.len()).sum();
    Ok(Figure { value: written as f64 / bytes as f64, share: share(bench, appended) })
}

/// Returns what was appended: everything, unless a peer that no target names ran out of time.
fn append_fleet<'a>(
    bench: &'a Bench,
    contender: Contender,
    store: &mut dyn Store,
    mode: Mode,
) -> Result<&'a [Reading]> {
    let must_finish = matches!(contender, Contender::Settee | Contender::Rocksdb);
    let deadline = Instant::now() + Duration::from_secs(bench.args.patience);
    let readings = &bench.workload.readings;
    let mut done = 0;
    for stretch in readings.chunks(BATCH) {
        stretch.chunks(mode.batch).try_for_each(|batch| store.append(batch))?;
        done += stretch.len();
        if !must_finish && Instant::now() > deadline {
            break;
        }
    }
    Ok(&readings[..done])
}

fn share(bench: &Bench, appended: &[Reading]) -> f64 {
    appended.len() as f64 / bench.workload.readings.len() as f64
}

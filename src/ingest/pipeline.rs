//! Workers take chunks in turn, decode them side by side, and store them in the order taken.

use std::path::Path;
use std::{panic, thread};

use parking_lot::{Condvar, Mutex};

use super::batch::Batch;
use super::inputs::{self, Origin};
use super::rejects::Rejects;
use super::route::{Route, Step};
use super::sorter::Sorter;
use super::summary::{Reject, Summary, TextAmongNumbers};
use super::{Destination, IngestError, Source};
use crate::formats::{ByteCount, Chunk, Chunker, Stop, Text};
use crate::series::{Prepared, Tally};

const MAX_WORKERS: usize = 4;

/// Inputs that are read one after another: all the files, or one stream.
struct Feed {
    /// Each input's index among the sources, and its text if it is a stream.
    waiting: std::vec::IntoIter<(usize, Option<Box<Text>>)>,
    current: Option<(usize, Chunker)>,
    chunks_taken: u64,
}

struct Lane {
    feed: Mutex<Feed>,
    is_live: bool,
    chunks_stored: Mutex<u64>,
    turn_changed: Condvar,
}

impl Lane {
    fn new(inputs: Vec<(usize, Option<Box<Text>>)>, is_live: bool) -> Self {
        let feed = Feed { waiting: inputs.into_iter(), current: None, chunks_taken: 0 };
        Self { feed: Mutex::new(feed), is_live, chunks_stored: Mutex::new(0), turn_changed: Condvar::new() }
    }
}

/// What has been stored so far.
struct Ledger {
    summary: Summary,
    rejects: Rejects,
    /// For each source, the lines before its next chunk.
    lines: Vec<u64>,
}

pub(super) struct Pipeline<'a> {
    sources: &'a [Source],
    destination: &'a dyn Destination,
    bytes_read: &'a ByteCount,
    progress: &'a (dyn Fn(u64) + Sync),
    lanes: Vec<Lane>,
    ledger: Mutex<Ledger>,
    sorter: Mutex<(Route, Sorter<'a>)>,
    stop: Stop,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        sources: &'a [Source],
        origins: Vec<Origin>,
        destination: &'a dyn Destination,
        rejects_folder: &'a Path,
        bytes_read: &'a ByteCount,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Self {
        let (mut lanes, mut files) = (Vec::new(), Vec::new());
        for (at, origin) in origins.into_iter().enumerate() {
            match origin {
                Origin::File { .. } => files.push((at, None)),
                Origin::Stream(text) => lanes.push(Lane::new(vec![(at, Some(text))], true)),
            }
        }
        lanes.extend((!files.is_empty()).then(|| Lane::new(files, false)));
        let summary = Summary { inputs: sources.iter().map(Source::summary).collect(), ..Summary::default() };
        let rejects = Rejects::new(rejects_folder);
        let sorter =
            Mutex::new((Route::default(), Sorter::new(rejects_folder.parent().unwrap_or(rejects_folder))));
        let ledger = Mutex::new(Ledger { summary, rejects, lines: vec![0; sources.len()] });
        Self { sources, destination, bytes_read, progress, lanes, ledger, sorter, stop: Stop::default() }
    }

    pub fn run(self) -> Result<Summary, IngestError> {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        let workers_per_lane = (cores / self.lanes.len().max(1)).max(1);
        let tallies: Vec<_> = thread::scope(|scope| {
            let lanes = self.lanes.iter().flat_map(|lane| std::iter::repeat_n(lane, workers_per_lane));
            let workers: Vec<_> = lanes.map(|lane| scope.spawn(|| self.work(lane))).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
                .collect()
        });
        // Whatever went wrong, what has been read should not be lost as well.
        let drained = self.sorter.lock().1.drain(|sorted| self.append(sorted, false));
        let Ledger { mut summary, mut rejects, .. } = self.ledger.into_inner();
        let (finished, synced) = (self.destination.finish(), rejects.sync());
        let mut tally = Tally::default();
        for part in tallies {
            tally.merge(part?);
        }
        drained?;
        finished?;
        synced?;
        rejects.report(&mut summary);
        Ok(Summary {
            devices: tally.devices(),
            buckets: tally.buckets(),
            first: tally.first(),
            last: tally.last(),
            ..summary
        })
    }

    fn work(&self, lane: &Lane) -> Result<Tally, IngestError> {
        let mut exit = Exit { pipeline: self, is_orderly: false };
        let (mut chunk, mut batch, mut tally) = (Chunk::default(), Batch::default(), Tally::default());
        while let Some((turn, source)) = self.take_chunk(lane, &mut chunk) {
            let Some(layout) = &self.sources[source].layout else { continue };
            batch.fill(&chunk, &layout.times);
            tally.add(&batch.readings);
            let mut stored = lane.chunks_stored.lock();
            lane.turn_changed.wait_while(&mut stored, |stored| *stored != turn && !self.is_stopped());
            drop(stored);
            if self.is_stopped() {
                break;
            }
            self.store(source, &chunk, &mut batch, lane.is_live)?;
            *lane.chunks_stored.lock() += 1;
            lane.turn_changed.notify_all();
        }
        exit.is_orderly = true;
        Ok(tally)
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_raised()
    }

    /// Returns the chunk's turn and the index of its source.
    fn take_chunk(&self, lane: &Lane, chunk: &mut Chunk) -> Option<(u64, usize)> {
        let feed = &mut *lane.feed.lock();
        let record_fault = |source: usize, fault: Option<std::io::Error>| {
            self.ledger.lock().summary.inputs[source].fault = fault.map(|fault| fault.to_string());
        };
        while !self.is_stopped() {
            if let Some((source, chunker)) = &mut feed.current {
                if chunker.next(chunk) {
                    feed.chunks_taken += 1;
                    return Some((feed.chunks_taken - 1, *source));
                }
                record_fault(*source, chunker.take_fault());
                feed.current = None;
            }
            let (source, stream) = feed.waiting.next()?;
            let Source { name, layout: Some(layout) } = &self.sources[source] else { continue };
            match stream
                .map_or_else(|| inputs::open(name, self.bytes_read).map(|(text, _)| text), |text| Ok(*text))
            {
                Ok(text) => feed.current = Some((source, Chunker::new(text, layout, self.stop.clone()))),
                Err(fault) => record_fault(source, Some(fault)),
            }
        }
        None
    }

    fn append(&self, readings: &Prepared, is_live: bool) -> Result<(), IngestError> {
        let duplicates = if readings.is_empty() { 0 } else { self.destination.append(readings, is_live)? };
        let summary = &mut self.ledger.lock().summary;
        summary.readings += readings.len() as u64 - duplicates;
        summary.duplicates += duplicates;
        Ok(())
    }

    fn store_from_file(&self, source: usize, readings: &Prepared) -> Result<(), IngestError> {
        let (route, sorter) = &mut *self.sorter.lock();
        let append = |readings: &Prepared| self.append(readings, false);
        match route.of(source, readings) {
            Step::Store => append(readings),
            Step::DrainAndStore => sorter.drain(append).and_then(|()| append(readings)),
            Step::Sort if sorter.add(readings) => Ok(()),
            Step::Sort => sorter.drain(append),
        }
    }

    fn store(
        &self,
        source: usize,
        chunk: &Chunk,
        batch: &mut Batch,
        is_live: bool,
    ) -> Result<(), IngestError> {
        if is_live {
            self.append(&batch.readings, true)?
        } else {
            self.store_from_file(source, &batch.readings)?
        }
        let Ledger { summary, rejects, lines } = &mut *self.ledger.lock();
        let first_line = lines[source] + 1;
        lines[source] += chunk.line_count();
        let (mut line, mut counted) = (first_line, 0);
        for (row, reason) in batch.rejects.drain(..) {
            line += chunk.lines_in(counted..row.start);
            counted = row.start;
            let reject = Reject { file: self.sources[source].name.clone(), line, reason: reason.to_string() };
            rejects.add(reject, &chunk.text()[row])?;
        }
        if is_live {
            rejects.sync()?;
        }
        if let Some(cells) = batch.text_among_numbers.take() {
            let count = cells.count;
            let first = TextAmongNumbers { count: 0, line: first_line + cells.line, ..cells };
            summary.inputs[source].text_among_numbers.get_or_insert(first).count += count;
        }
        (self.progress)(self.bytes_read.get());
        Ok(())
    }
}

/// Stops the other workers if this one fails or panics, since they would wait for its turn forever.
struct Exit<'p, 'a> {
    pipeline: &'p Pipeline<'a>,
    is_orderly: bool,
}

impl Drop for Exit<'_, '_> {
    fn drop(&mut self) {
        if !self.is_orderly {
            self.pipeline.stop.raise();
            for lane in &self.pipeline.lanes {
                let _no_worker_is_about_to_wait = lane.chunks_stored.lock();
                lane.turn_changed.notify_all();
            }
        }
    }
}

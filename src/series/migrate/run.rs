//! Takes every document through the three steps, on a few threads.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use bytes::Bytes;
use parking_lot::Mutex;
use settee_storage::{Collection, Commit, Error, KeyRange, SharedItem};

use super::array::{Array, Lack};
use super::copy::{Copied, Copier};
use super::schedule::{Job, Schedule};
use super::{Leftover, Migrated, Migration, remove, verify};
use crate::series::key::BucketKey;
use crate::series::prepared::check_device;
use crate::series::{Prepared, Result, Series, SeriesError, Tally};

/// Each holds a document of up to 20 MiB, and only one appends at a time.
const MAX_WORKERS: usize = 3;
/// A document that is appended to meanwhile is taken up again, but a writer may never stop.
const MAX_PASSES: usize = 3;
const LOCK_POLL: Duration = Duration::from_millis(2);

pub(super) type Progress<'a> = &'a (dyn Fn(u64, u64) -> ControlFlow<()> + Sync);

/// Why a step failed.
pub(super) enum Fault {
    /// The document stays as it is, and the others go on.
    Document(String),
    Store(SeriesError),
}

impl<E: Into<SeriesError>> From<E> for Fault {
    fn from(cause: E) -> Self {
        match cause.into() {
            cause @ (SeriesError::Bucket { .. }
            | SeriesError::NotABucket(_)
            | SeriesError::Store(Error::Locked | Error::Damaged { .. })) => Self::Document(cause.to_string()),
            cause => Self::Store(cause),
        }
    }
}

struct Run<'a> {
    migration: &'a Migration,
    source: &'a Collection,
    /// A dry run may have none.
    series: Option<&'a Series>,
    progress: Progress<'a>,
    total: u64,
    begun: AtomicU64,
    /// From 1.
    pass: usize,
    /// The documents for the next pass.
    again: Mutex<Vec<Bytes>>,
    has_failed: AtomicBool,
    summary: Mutex<Migrated>,
    tally: Mutex<Tally>,
}

pub(super) fn all(
    migration: &Migration,
    source: &Collection,
    series: Option<&Series>,
    progress: Progress<'_>,
) -> Result<Migrated> {
    let prefix = migration.options.prefix.as_bytes();
    let (mut keys, mut total, mut other_keys) = (source.keys(KeyRange::all())?, 0, 0);
    while let Some(key) = keys.next_key()? {
        *(if key.starts_with(prefix) { &mut total } else { &mut other_keys }) += 1;
    }
    drop(keys);
    let summary = Mutex::new(Migrated { other_keys, ..Migrated::default() });
    let (begun, again, has_failed, tally) = Default::default();
    let mut run =
        Run { migration, source, series, progress, total, begun, pass: 1, again, has_failed, summary, tally };
    run.pass(Schedule::new(source, Vec::new(), Some(KeyRange::prefix(prefix))))?;
    while let again = std::mem::take(run.again.get_mut())
        && !again.is_empty()
    {
        run.pass += 1;
        run.pass(Schedule::new(source, again, None))?;
    }
    if !migration.options.dry_run {
        source.store().flush()?;
    }
    let tally = run.tally.into_inner();
    Ok(Migrated {
        buckets: tally.buckets(),
        first: tally.first(),
        last: tally.last(),
        ..run.summary.into_inner()
    })
}

impl Run<'_> {
    fn pass(&self, schedule: Schedule<'_>) -> Result<()> {
        let schedule = Mutex::new(schedule);
        self.work_on_all_threads(&schedule)?;
        if !self.migration.options.dry_run {
            self.source.store().flush()?;
            self.work_on_all_threads(&schedule)?;
        }
        Ok(())
    }

    fn work_on_all_threads(&self, schedule: &Mutex<Schedule<'_>>) -> Result<()> {
        let work = || self.work(schedule).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed));
        thread::scope(|scope| {
            let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
            let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        })
    }

    fn work(&self, schedule: &Mutex<Schedule<'_>>) -> Result<()> {
        let mut copier = Copier::default();
        while !self.has_failed.load(Ordering::Relaxed) {
            if self.is_asked_to_stop() && schedule.lock().stop() {
                self.summary.lock().is_interrupted = true;
            }
            let Some(job) = schedule.lock().next()? else { break };
            let (outcome, key) = match job {
                Job::Copy(key) => (self.begin(&key, &mut copier, schedule), key),
                Job::Finish(copied) => (self.finish(&copied), copied.key),
            };
            match outcome {
                Ok(()) => {}
                Err(Fault::Document(reason)) => {
                    self.summary.lock().note(Leftover { key, elements: None, reason })
                }
                Err(Fault::Store(cause)) => return Err(cause),
            }
        }
        self.tally.lock().merge(copier.tally);
        self.summary.lock().time_fields.extend(copier.time_fields);
        Ok(())
    }

    fn is_asked_to_stop(&self) -> bool {
        (self.progress)(self.begun.load(Ordering::Relaxed).min(self.total), self.total).is_break()
    }

    fn begin(&self, key: &[u8], copier: &mut Copier, schedule: &Mutex<Schedule<'_>>) -> Result<(), Fault> {
        self.begun.fetch_add(1, Ordering::Relaxed);
        let Migration { options, dating } = self.migration;
        // With a short enough prefix, buckets in the same collection would pass for documents.
        if self.series.is_some_and(|it| it.readings.id() == self.source.id())
            && BucketKey::parse(key).is_some()
        {
            return Ok(());
        }
        let item = match self.source.stale_snapshot().get(self.source, key) {
            Err(Error::NotFound) => return Ok(()),
            found => SharedItem::from(found?),
        };
        let array = match Array::of(&item, &options.array) {
            Ok(array) => array,
            Err(Lack::NotJson) => return Err(Fault::Document("it is not JSON".into())),
            Err(Lack::NotAnArray) => {
                return Err(Fault::Document(format!("{:?} is not an array", options.array)));
            }
            Err(Lack::NoField) => {
                self.summary.lock().without_array += u64::from(self.pass == 1);
                return Ok(());
            }
        };
        let device = str::from_utf8(&key[options.prefix.len()..])
            .map_err(|_| Fault::Document("the device name is not UTF-8".into()))?;
        check_device(device.as_bytes()).map_err(|cause| Fault::Document(cause.to_string()))?;
        let series = self.series.filter(|_| !options.dry_run);
        let mut append = |batch: &Prepared| series.map_or(Ok(()), |series| self.append(series, batch));
        let copied = copier.copy((&item, &array), device, dating, &mut append)?;
        match series {
            None => self.foresee(&copied)?,
            Some(_) => schedule.lock().wait_for_seal(copied),
        }
        Ok(())
    }

    fn append(&self, series: &Series, batch: &Prepared) -> Result<(), Fault> {
        let appended = self.outwait_locks(|| series.append_prepared(batch, Commit::Deferred))?;
        let summary = &mut *self.summary.lock();
        summary.readings += appended.readings;
        summary.duplicates += appended.duplicates;
        Ok(())
    }

    /// Counts what a real run would do.
    fn foresee(&self, copied: &Copied) -> Result<(), Fault> {
        let readings = verify::missing(self.series, copied)?;
        let summary = &mut *self.summary.lock();
        summary.readings += readings;
        summary.duplicates += copied.stored.len() as u64 - readings;
        let loses_array = copied.kept.count == 0 && !self.migration.options.keep_array;
        count_document(summary, copied, !copied.stored.is_empty() || loses_array);
        note_kept(summary, copied);
        Ok(())
    }

    fn finish(&self, copied: &Copied) -> Result<(), Fault> {
        if let missing @ 1.. = verify::missing(self.series, copied)? {
            return Err(Fault::Document(format!(
                "{missing} of its readings were not in their buckets when these were read back; \
                 they have expired or been changed"
            )));
        }
        let remove = || Ok(remove::remove(self.source, copied, &self.migration.options, self.pass > 1)?);
        let removed = self.outwait_locks(remove)?;
        let summary = &mut *self.summary.lock();
        count_document(summary, copied, removed.has_changed_document && self.pass == 1);
        match removed.with_news {
            Some(1..) if self.pass < MAX_PASSES => self.again.lock().push(copied.key.clone()),
            Some(0) => {}
            count => {
                summary.arrived += count.unwrap_or(0).saturating_sub(copied.kept.count);
                note_kept(summary, copied);
            }
        }
        Ok(())
    }

    fn outwait_locks<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        let mut since = None;
        loop {
            match attempt() {
                Err(SeriesError::Store(Error::Locked) | SeriesError::Bucket { cause: Error::Locked, .. })
                    if since.get_or_insert_with(Instant::now).elapsed()
                        < self.migration.options.lock_patience
                        && !self.is_asked_to_stop() =>
                {
                    thread::sleep(LOCK_POLL)
                }
                outcome => return outcome,
            }
        }
    }
}

fn count_document(summary: &mut Migrated, copied: &Copied, is_changed: bool) {
    summary.documents += u64::from(is_changed);
    summary.expiring += u64::from(is_changed && copied.has_expiry);
}

fn note_kept(summary: &mut Migrated, copied: &Copied) {
    if let Some(reason) = copied.reason.clone() {
        summary.note(Leftover { key: copied.key.clone(), elements: Some(copied.kept.count), reason });
    }
}

//! One run: finds the files that are new or out of date, and writes them side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;
use settee_storage::Archived;

use super::columns::Columns;
use super::decode::Stored;
use super::encode::encode;
use super::files::{self, FOOTER_VERSION, Footer, Hours, Oddities};
use super::held::Held;
use super::merge::Merge;
use super::split::Splitter;
use super::state::{Reach, State};
use super::table::Table;
use super::{ArchiveError, OnProgress, Result, Summary};
use crate::lake::{Entry, Error, Location};

/// A new file takes no more hours once it has this much JSON, since all of its rows are in memory at once.
const FILE_BYTES: u64 = 128 << 20;
const MAX_THREADS: usize = 8;

pub struct Run<'a> {
    pub location: &'a Location,
    pub held: &'a Held,
    pub gateway: String,
    /// The hours before this are closed.
    pub closed_before: i64,
    /// The store has evicted some of the hours before this, for whatever reason.
    pub dropped_before: Option<i64>,
    /// The hours before this are to be evicted.
    pub evict_before: Option<i64>,
    /// What earlier runs have read back, if the store has a disk limit, which may drop only that.
    pub verified: Option<Reach>,
    pub evicted: &'a Archived,
    pub summary: &'a Mutex<Summary>,
}

/// A file that has, or is to have, some of the hours that the store holds.
pub struct Target {
    pub hours: Hours,
    pub entry: Option<Entry>,
    pub is_due: bool,
}

/// What writing takes.
pub struct Pen<'a> {
    pub run: u32,
    pub state: &'a State,
    pub columns: &'a Columns<'a>,
    /// Those of all the files that were written or looked at.
    pub oddities: Mutex<Oddities>,
}

impl Run<'_> {
    pub fn targets(&self, written: Reach) -> Result<Vec<Target>> {
        let days = Vec::from_iter(BTreeSet::from_iter(self.held.hours.keys().copied().map(files::day_of)));
        let of_day = |&day: &i64| {
            files::remove_drafts(self.location, &self.gateway, day)?;
            let files = files::list(self.location, &self.gateway, day, Some(self.evicted))?;
            let is_free = |hour: &i64| {
                *hour < self.closed_before && !files.iter().any(|file| file.hours.contains(hour))
            };
            let mut targets = self.new_files(files::hours_of(day).filter(is_free));
            for file in files.into_iter().filter(|file| self.held.within(&file.hours).next().is_some()) {
                // Before an eviction a file is looked at in any case, since it may have been put back from a backup.
                let is_due = self.held.within(&file.hours).any(|(number, hour)| {
                    !written.has(number, hour.last_seq) || self.is_to_be_verified(number)
                });
                targets.push(Target { hours: file.hours, entry: Some(file.entry), is_due });
            }
            Ok(targets)
        };
        let targets = side_by_side(&days, &|_, _| std::ops::ControlFlow::Continue(()), of_day)?;
        Ok(targets.into_iter().flatten().collect())
    }

    pub fn is_to_be_evicted(&self, hour: i64) -> bool {
        self.evict_before.is_some_and(|before| hour < before) && self.held.has_live(hour)
    }

    pub fn is_to_be_verified(&self, hour: i64) -> bool {
        let is_new = |verified: Reach| {
            hour < self.closed_before
                && self.held.has_live(hour)
                && !verified.has(hour, self.held.hours[&hour].last_seq)
        };
        self.is_to_be_evicted(hour) || self.verified.is_some_and(is_new)
    }

    /// Divides hours of one day among files.
    fn new_files(&self, free: impl Iterator<Item = i64>) -> Vec<Target> {
        let mut files = Vec::<(Hours, u64)>::new();
        for hour in free {
            let bytes = self.held.hours.get(&hour).map_or(0, |hour| hour.bytes);
            match files.last_mut() {
                Some((hours, size))
                    if hours.end() + 1 == hour && (*size + bytes <= FILE_BYTES || bytes.min(*size) == 0) =>
                {
                    (*hours, *size) = (*hours.start()..=hour, *size + bytes);
                }
                _ => files.push((hour..=hour, bytes)),
            }
        }
        files.retain(|(hours, _)| hours.clone().any(|hour| self.held.has_live(hour)));
        files.into_iter().map(|(hours, _)| Target { hours, entry: None, is_due: true }).collect()
    }

    /// Writes a file, unless it is as it should be.
    pub fn write(&self, target: &Target, pen: &Pen<'_>) -> Result<()> {
        let Some(entry) = &target.entry else {
            let mut splitter = Splitter::new(Table::new(pen.columns.allowance()));
            let others = self.held.split(&target.hours, &mut splitter)?;
            self.summary.lock().leave_out(others);
            let rows = splitter.table.heads.len() as i64;
            let bytes = self.encode(splitter.table, self.footer(&target.hours, pen), pen)?;
            let (path, size) = (files::path_of(&self.gateway, &target.hours), bytes.len());
            if self.location.put_new(&path, bytes.into())? {
                self.summary.lock().add_file(rows, size);
                return Ok(());
            }
            // A copy of this store got there first, or an answer was lost and the request sent again.
            let entry = self.location.head(&path)?;
            let entry = entry.ok_or_else(|| Error::Changed { url: self.location.url_of(&path) })?;
            if Stored::open(self.location, &entry)?.footer.run == pen.run {
                self.summary.lock().add_file(rows, size);
                return Ok(());
            }
            return self.update(&target.hours, &entry, pen);
        };
        self.update(&target.hours, entry, pen)
    }

    fn update(&self, hours: &Hours, entry: &Entry, pen: &Pen<'_>) -> Result<()> {
        let old = Stored::open(self.location, entry)?;
        pen.oddities.lock().add(old.footer.oddities);
        let is_ours = pen.state.has_run(old.footer.run);
        if is_ours && self.held.within(hours).all(|(_, hour)| hour.last_seq <= old.footer.seq) {
            return Ok(());
        }
        let now = self.held.second;
        let may_have_lost = |hour| {
            !is_ours
                || old.footer.outlived.contains(&hour)
                || old.footer.expiries.get(&hour).is_some_and(|&first| first <= now)
                || self.dropped_before.is_some_and(|before| hour < before)
                || self.evicted.has(hour)
        };
        let mut splitter = Splitter::new(Table::new(pen.columns.allowance()));
        let merged =
            Merge { held: self.held, old: &old, may_have_lost: &may_have_lost }.run(hours, &mut splitter)?;
        self.summary.lock().leave_out(merged.others);
        let footer = Footer { outlived: merged.outlived, ..self.footer(hours, pen) };
        let has_new_expiry =
            footer.expiries.iter().any(|(hour, first)| old.footer.expiries.get(hour) != Some(first));
        let has_new_loss = footer.outlived.iter().any(|&hour| !may_have_lost(hour));
        if merged.is_changed || has_new_expiry || has_new_loss {
            let added = splitter.table.heads.len() as i64 - old.rows() as i64;
            let bytes = self.encode(splitter.table, footer, pen)?;
            let size = bytes.len();
            if self.location.head(&entry.path)?.is_none_or(|now| now.version != entry.version) {
                return Err(Error::Changed { url: self.location.url_of(&entry.path) }.into());
            }
            self.location.put(&entry.path, bytes.into())?;
            self.summary.lock().add_file(added, size);
        }
        Ok(())
    }

    fn footer(&self, hours: &Hours, pen: &Pen<'_>) -> Footer {
        let expiries =
            self.held.within(hours).filter_map(|(number, hour)| Some((number, hour.first_expiry?)));
        let (expiries, seq) = (BTreeMap::from_iter(expiries), self.held.snapshot.seq());
        Footer { version: FOOTER_VERSION, run: pen.run, seq, expiries, ..Footer::default() }
    }

    fn encode(&self, table: Table, footer: Footer, pen: &Pen<'_>) -> Result<Vec<u8>> {
        let oddities = table.oddities;
        pen.oddities.lock().add(oddities);
        let footer = Footer { columns: pen.columns.of(&table.fields)?, oddities, ..footer };
        Ok(encode(table, &footer).map_err(|cause| Error::content(self.location, cause))?)
    }
}

/// Does `work` for each of `jobs`, on all cores. None is started after one has failed, or `progress` has said to stop.
pub fn side_by_side<J: Sync, T: Send>(
    jobs: &[J],
    progress: OnProgress<'_>,
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let take_part = || loop {
        let number = next.fetch_add(1, Ordering::Relaxed);
        let Some(job) = jobs.get(number) else { return };
        let done = results.lock().len();
        let result =
            if progress(done, jobs.len()).is_break() { Err(ArchiveError::Stopped) } else { work(job) };
        if result.is_err() {
            next.store(jobs.len(), Ordering::Relaxed);
        }
        results.lock().insert(number, result);
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(jobs.len());
    thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(take_part));
        take_part();
    });
    results.into_inner().into_values().collect()
}

//! A series' closed hours as Parquet, one row a reading, in a folder or in object storage.
//!
//! ```
//! use settee::lake::Location;
//! use settee::lake::archive::{Archive, ArchiveOptions};
//!
//! let store = settee::Store::temp()?;
//! let series = settee::Series::open(&store, "default._default")?;
//! series.append("pump-1", r#"{"ts":"2020-12-01T08:15:00Z","temperature":21.5}"#)?;
//!
//! let folder = tempfile::tempdir()?;
//! let archive = Archive::open(&series, Location::parse(&folder.path().to_string_lossy())?)?;
//! assert_eq!(archive.run(&ArchiveOptions::default())?.readings, 1);
//! assert_eq!(archive.run(&ArchiveOptions::default())?.files, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A run surveys what the store holds (`held`) and lists the gateway's files (`files`). Rows go from the store, or by
//! way of `merge` from an older file, through `split` into a `table`, which `encode` writes. `decode` is the way back.

mod columns;
mod decode;
mod encode;
mod files;
mod form;
mod held;
mod history;
pub(super) mod lines;
mod merge;
mod readings;
mod report;
mod run;
mod split;
mod state;
mod table;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::PathBuf;

use jiff::Timestamp;
use parking_lot::Mutex;
use settee_storage::{Archived, Collection, CollectionId};

use self::columns::Columns;
use self::files::Oddities;
use self::held::Held;
pub use self::history::History;
pub use self::report::{ArchiveError, Kept, Reason, Summary};
use self::run::{Pen, Run, Target, side_by_side};
use self::state::{Progress, Reach, State};
use self::verify::{Objection, verify};
use super::Location;
use crate::series::{Forwarding, Hold, Series, hours};

type Result<T, E = ArchiveError> = std::result::Result<T, E>;

/// Is told how many files of how many are done, and may say to stop.
pub type OnProgress<'a> = &'a (dyn Fn(usize, usize) -> ControlFlow<()> + Sync);

/// The series that are open for archiving in this process, which is the only one that has their stores.
static OPEN: Mutex<BTreeSet<(PathBuf, CollectionId)>> = Mutex::new(BTreeSet::new());

/// What a run is to do.
#[derive(Clone, Default)]
pub struct ArchiveOptions<'a> {
    /// What the names of this store's files start with. The first run chooses one at random, and it is kept.
    pub gateway: Option<&'a str>,
    /// Leaves the hours that end after this for a later run.
    pub before: Option<Timestamp>,
    /// Evicts the archived hours that end by this time, once they have been read back.
    pub evict_before: Option<Timestamp>,
    /// Called before each file.
    pub progress: Option<OnProgress<'a>>,
}

/// One of a series' archives. A series has one open at a time.
pub struct Archive<'a> {
    series: &'a Series,
    readings: &'a Collection,
    location: Location,
    url: String,
}

impl<'a> Archive<'a> {
    /// Nothing is asked of the location yet.
    pub fn open(series: &'a Series, location: Location) -> Result<Self> {
        let readings = hours::collection(series);
        if !OPEN.lock().insert((readings.store().dir().into(), readings.id())) {
            return Err(ArchiveError::Busy);
        }
        Ok(Self { series, readings, url: location.to_string(), location })
    }

    /// Writes the closed hours that the archive lacks, or has out of date. It is safe to stop at any point.
    ///
    /// Once a run has ended, the store's limits on age and size drop only what the archive has. If there is a limit
    /// on size, what is new is read back first.
    pub fn run(&self, options: &ArchiveOptions<'_>) -> Result<Summary> {
        let mut state = State::of(self.readings)?;
        state.name_gateway(options.gateway)?;
        let endpoint = self.location.endpoint().map(String::from);
        if let (None, Some(Progress { endpoint: Some(known), .. })) =
            (&endpoint, state.archives.get(&self.url))
        {
            return Err(ArchiveError::NoEndpoint { location: self.url.clone(), endpoint: known.clone() });
        }
        let now = Timestamp::from_nanosecond(self.readings.store().now().into()).unwrap_or(Timestamp::MAX);
        let closed_before = hours::hour_of(options.before.map_or(now, |before| before.min(now)));
        let columns = Columns::read(&self.location)?;
        let held = Held::survey(self.readings)?;
        let dropped_before = self.series.dropped()?.until.map(hours::hour_of);
        let (evicted, summary) = (self.evicted(&self.url), Mutex::default());
        let (location, held, evicted, summary) = (&self.location, &held, &evicted, &summary);
        let progress = options.progress.unwrap_or(&|_, _| ControlFlow::Continue(()));

        // A repair can take the store's changes back.
        let seq = held.snapshot.seq();
        let known = state.archives.get(&self.url).filter(|known| known.written.seq <= seq);
        let Progress { written, verified, .. } = known.cloned().unwrap_or_default();
        let evict_before = options.evict_before.map(|before| closed_before.min(hours::hour_of(before)));
        let run = Run {
            location,
            held,
            gateway: state.gateway.clone(),
            closed_before,
            evict_before,
            dropped_before,
            verified: self.readings.store().disk_room().map(|_| verified),
            evicted,
            summary,
        };
        let targets = run.targets(written)?;
        let due = Vec::from_iter(targets.iter().filter(|target| target.is_due));
        let mut oddities = Oddities::default();
        if let Some(last) = due.iter().map(|target| *target.hours.end()).max() {
            let number = state.start_run(held.hours.keys().next().copied().unwrap_or(last), last);
            state.save(self.readings)?;
            let pen = Pen { run: number, state: &state, columns: &columns, oddities: Mutex::default() };
            side_by_side(&due, progress, |target| run.write(target, &pen))?;
            oddities = pen.oddities.into_inner();
        }

        let objections = self.verify(&run, &targets, &state, progress)?;
        let is_lasting =
            |objection: &Objection| objection.as_ref().is_some_and(|(reason, _)| !reason.is_wait());
        let first_unfit =
            objections.iter().find(|(_, objection)| is_lasting(objection)).map(|(&hour, _)| hour);
        let released_before = run.verified.and(first_unfit).unwrap_or(closed_before);
        let verified = run.verified.map_or(verified, |_| Reach { seq, before: Some(released_before) });
        let written = Reach { seq, before: Some(closed_before) };
        self.change_record(|record| oddities.note_in(record))?;
        state.archives.insert(self.url.clone(), Progress { endpoint, written, verified });
        state.save(self.readings)?;
        let released = Hold { seq, before: Some(hours::start_of(released_before)), except: Vec::new() };
        self.series.hold(&hold_name(&self.url), Some(released))?;
        self.evict(&run, &objections)?;

        let open_hours =
            held.hours.range(closed_before..).filter(|(_, hour)| hour.live_buckets > 0).count() as u64;
        Ok(Summary {
            archive: self.url.clone(),
            gateway: state.gateway,
            open_hours,
            ..summary.lock().clone()
        })
    }

    /// Reads back the hours that call for it.
    fn verify(
        &self,
        run: &Run<'_>,
        targets: &[Target],
        state: &State,
        progress: OnProgress<'_>,
    ) -> Result<BTreeMap<i64, Objection>> {
        let is_wanted = |hour| run.is_to_be_verified(hour);
        let files = Vec::from_iter(targets.iter().filter(|target| target.hours.clone().any(is_wanted)));
        let forwarding = Forwarding::of(self.readings)?;
        let others = state.archives.iter().filter(|(url, _)| **url != self.url);
        let others = Vec::from_iter(others.map(|(_, other)| other.written));
        let found =
            side_by_side(&files, progress, |file| verify(run, &file.hours, forwarding.as_ref(), &others))?;
        Ok(found.into_iter().flatten().collect())
    }

    fn evict(&self, run: &Run<'_>, objections: &BTreeMap<i64, Objection>) -> Result<()> {
        let (mut verified, mut summary) = (BTreeSet::new(), run.summary.lock());
        for (&hour, objection) in objections {
            match objection {
                Some((reason, key)) if run.is_to_be_evicted(hour) || !reason.is_wait() => {
                    summary.keep(hours::start_of(hour), *reason, key);
                }
                None if run.is_to_be_evicted(hour) => _ = verified.insert(hour),
                _ => {}
            }
        }
        let Some((&first, &last)) = verified.first().zip(verified.last()) else { return Ok(()) };

        // The record comes first: a crash then leaves buckets that the archive has too, and never a silent gap.
        self.change_record(|record| record.add(verified.iter().map(|&hour| hour..=hour)))?;
        let is_verified =
            |key: &[u8]| hours::parse_key(key).is_some_and(|(_, hour, _)| verified.contains(&hour));
        let (times, seq) = (hours::start_of(first)..=hours::start_of(last), run.held.snapshot.seq());
        summary.bytes_freed =
            self.series.evict(times, |key, meta| meta.seq <= seq && is_verified(key))?.bytes_freed;
        summary.evicted_hours = verified.len() as u64;
        Ok(())
    }

    /// Notes that the archive which was at `old` is now this one. Fails unless this has a file for each evicted hour.
    pub fn moved_from(&self, old: &str) -> Result<()> {
        let mut state = State::of(self.readings)?;
        let known = state.archives.remove(old).ok_or_else(|| ArchiveError::Unknown(old.into()))?;
        let moved = self.evicted(old);
        for day in BTreeSet::from_iter(moved.hours.iter().cloned().flatten().map(files::day_of)) {
            files::list(&self.location, &state.gateway, day, Some(&moved))?;
        }
        self.change_record(|record| {
            Oddities::of(&moved).note_in(record);
            record.add(moved.hours);
        })?;
        if old != self.url {
            self.series.hold(&hold_name(&self.url), Some(Hold::default()))?;
            self.release(old)?;
        }
        state.archives.insert(
            self.url.clone(),
            Progress { endpoint: self.location.endpoint().map(String::from), ..known },
        );
        state.save(self.readings)
    }

    /// Makes the store forget this archive, whose files stay. Hours that were evicted to it then count as empty.
    pub fn forget(&self) -> Result<()> {
        let mut state = State::of(self.readings)?;
        self.release(&self.url)?;
        state.archives.remove(&self.url).ok_or_else(|| ArchiveError::Unknown(self.url.clone()))?;
        state.save(self.readings)
    }

    fn release(&self, url: &str) -> Result<()> {
        self.readings
            .store()
            .change_archives(self.readings.id(), |all| all.retain(|it| it.location != url))?;
        Ok(self.series.hold(&hold_name(url), None)?)
    }

    /// Changes the store's record of what has been evicted to this archive, which it starts if there is none.
    fn change_record(&self, change: impl FnOnce(&mut Archived)) -> Result<()> {
        Ok(self.readings.store().change_archives(self.readings.id(), |all| {
            let place = all.iter().position(|record| record.location == self.url).unwrap_or_else(|| {
                all.push(hours::nothing_archived(self.series, self.url.clone()));
                all.len() - 1
            });
            change(&mut all[place]);
        })?)
    }

    fn evicted(&self, url: &str) -> Archived {
        let catalog = self.readings.store().catalog();
        let known = catalog.archived(self.readings.id()).find(|archived| archived.location == url).cloned();
        known.unwrap_or_else(|| hours::nothing_archived(self.series, url.into()))
    }
}

impl Drop for Archive<'_> {
    fn drop(&mut self) {
        OPEN.lock().remove(&(self.readings.store().dir().into(), self.readings.id()));
    }
}

fn hold_name(url: &str) -> String {
    format!("archive {url}")
}

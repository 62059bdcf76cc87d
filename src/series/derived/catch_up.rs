//! One catch-up: finds the days that have changed, works each out from its buckets, and writes the differences.
//!
//! Doing a day twice changes nothing, so the checkpoint is saved only at the end.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jiff::tz::Offset;
use settee_query::Evaluator;
use settee_storage::{
    Changes, Collection, Commit, Cursor, Datatype, Error, Follower, KeptValue, KeptValues, KeyRange, Point,
    Result, SharedItem, Store,
};

use super::anomalies::{self, Matches};
use super::collection;
use super::daily::{self, Daily, Fields, Sums};
use super::day::{Action, Day, Hours, Write, write_all};
use super::settings::{Rules, Saved};
use crate::series::bucket;
use crate::series::key::{BucketKey, Hour};

/// How many days are found before they are worked on.
const DAYS_AT_ONCE: usize = 16 << 10;
/// How many of them a thread takes at a time, and writes in one transaction at most.
const DAYS_A_TURN: usize = 64;
const WRITES_PER_TRANSACTION: usize = 1024;

pub(super) struct CatchUp<'a> {
    store: &'a Store,
    follower: &'a Follower,
    rules: Rules,
    daily: Option<Collection>,
    anomalies: Option<Collection>,
    /// Whatever had ended by either of these is not to be counted.
    since: Point,
    checkpoint: Point,
    has_threads: bool,
    /// Whether every write has been made.
    is_complete: AtomicBool,
}

impl<'a> CatchUp<'a> {
    /// Returns the point reached, or `None` if a document could not be written.
    pub fn run(
        store: &'a Store,
        follower: &'a Follower,
        saved: &Saved,
        has_threads: bool,
    ) -> Result<Option<Point>> {
        let cursor = follower.checkpoint()?.unwrap_or_default();
        let mut feed = follower.settled_changes(cursor.clone());
        let is_first = cursor == Cursor::default();
        if !is_first && feed.next_change()?.is_none() {
            return Ok(Some(feed.point()));
        }
        let [daily, anomalies] = [saved.daily, saved.anomalies].map(|id| collection(store, id?));
        let catch_up = Self {
            store,
            follower,
            rules: Rules::compile(store, &saved.derived).map_err(unusable)?,
            daily,
            anomalies,
            since: saved.since,
            checkpoint: cursor.point(),
            has_threads,
            is_complete: AtomicBool::new(true),
        };
        if is_first {
            catch_up.apply_settings()?;
        }
        let mut changes = follower.settled_changes(cursor);
        catch_up.follow(&mut changes)?;
        if !catch_up.is_complete.into_inner() {
            return Ok(None);
        }
        store.transact(Commit::Derived, |transaction| transaction.save(follower, &changes.cursor()))?;
        follower.forget_remains()?;
        Ok(Some(changes.point()))
    }

    /// Fits the documents to new settings, since those whose readings have ended will not be worked out again.
    fn apply_settings(&self) -> Result<()> {
        let fields = Fields::new(&self.rules.fields);
        if let Some(collection) = &self.daily {
            self.revise(collection, daily::PREFIX, |item| {
                Daily::new(Some(item.into())).with_fields(&fields)
            })?;
        }
        let Some(collection) = &self.anomalies else { return Ok(()) };
        self.with_evaluator(|evaluator| {
            self.revise(collection, anomalies::PREFIX, |item| {
                let is_json = item.meta().datatype() == Datatype::Json;
                let stays = is_json && evaluator.load(item.value()).is_ok() && self.matches(evaluator);
                (!stays).then(|| Write {
                    key: item.key().into(),
                    over: Some(item.meta().cas),
                    action: Action::Remove,
                })
            })
        })
    }

    fn revise(
        &self,
        target: &Collection,
        prefix: &str,
        mut revise: impl FnMut(SharedItem) -> Option<Write>,
    ) -> Result<()> {
        let (mut items, mut writes) =
            (target.stale_snapshot().scan(target, KeyRange::prefix(prefix))?, Vec::new());
        while let Some(item) = items.next_shared()? {
            writes.extend(revise(item));
            if writes.len() == WRITES_PER_TRANSACTION {
                self.write(Some(target), &mut writes)?;
            }
        }
        self.write(Some(target), &mut writes)
    }

    fn follow(&self, changes: &mut Changes) -> Result<()> {
        let mut days = BTreeMap::<(Vec<u8>, Hour), Hours>::new();
        // The starts of the keys of days that may have more to come. There are several only where one device's name
        // starts like another's keys.
        let mut open: Vec<Vec<u8>> = Vec::new();
        let mut last: Option<((Vec<u8>, Hour), Hours)> = None;
        while let Some(change) = changes.next_change()? {
            let Some(key) = BucketKey::parse(change.key) else { continue };
            let (Some(hour), start) = (key.hour.of_day(), key.hour.at(0)) else { continue };
            if let Some((_, hours)) = last.as_mut().filter(|(day, _)| day.1 == start && day.0 == key.device) {
                hours.set(hour, true);
                continue;
            }
            open.retain(|prefix| change.key.starts_with(prefix));
            let is_break = open.is_empty();
            open.push(change.key[..key.first_part_len() - "HH".len()].into());
            let day = (key.device.to_vec(), start);
            let mut hours = days.remove(&day).unwrap_or_default();
            hours.set(hour, true);
            days.extend(last.replace((day, hours)));
            if is_break && days.len() >= DAYS_AT_ONCE {
                self.work_out(changes, std::mem::take(&mut days))?;
            }
        }
        days.extend(last);
        self.work_out(changes, days)
    }

    fn work_out(&self, changes: &Changes, days: BTreeMap<(Vec<u8>, Hour), Hours>) -> Result<()> {
        let days = Vec::from_iter(days.into_iter().filter_map(|((device, start), changed)| {
            Some(Day { device, start, date: Offset::UTC.to_datetime(start.start()?).date(), changed })
        }));
        let (values, taken) = (changes.kept_values(self.follower)?, AtomicUsize::new(0));
        let work = || {
            self.with_evaluator(|evaluator| {
                let fields = Fields::new(&self.rules.fields);
                let (mut daily, mut anomalies) = (Vec::new(), Vec::new());
                while let Some(turn) = days.chunks(DAYS_A_TURN).nth(taken.fetch_add(1, Ordering::Relaxed)) {
                    for day in turn {
                        self.day(&values, day, (evaluator, &fields), (&mut daily, &mut anomalies))?;
                        if anomalies.len() >= WRITES_PER_TRANSACTION {
                            self.write(self.anomalies.as_ref(), &mut anomalies)?;
                        }
                    }
                    self.write(self.daily.as_ref(), &mut daily)?;
                }
                self.write(self.anomalies.as_ref(), &mut anomalies)
            })
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let turns = if self.has_threads { days.len() / DAYS_A_TURN } else { 0 };
        let helpers = if turns > 1 { cores().min(turns) - 1 } else { 0 };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers = Vec::from_iter((0..helpers).filter_map(spawn));
            let own = work();
            let join = |helper: std::thread::ScopedJoinHandle<_>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().map(join).fold(own, Result::and)
        })
    }

    fn day(
        &self,
        values: &KeptValues,
        day: &Day,
        (evaluator, fields): (&mut Evaluator, &Fields),
        (daily_writes, anomaly_writes): (&mut Vec<Write>, &mut Vec<Write>),
    ) -> Result<()> {
        let snapshot = values.snapshot();
        let stored = match self.daily.as_ref().map(|collection| snapshot.get(collection, daily::key(day))) {
            Some(Err(Error::NotFound)) => Some(Daily::new(None)),
            found => found.transpose()?.map(|item| Daily::new(Some(item))),
        };
        let hours = if stored.as_ref().is_none_or(Daily::exists) { day.changed } else { Hours::ALL };
        let (mut sums, serial) = (Sums::new(self.rules.fields.len()), day.serial());
        let mut matches = self.anomalies.as_ref().map(|_| Matches::new(day));
        let mut any_new = false;
        let is_wanted = |key: &[u8]| day.hour_of(key).is_some_and(|(hour, _)| hours.has(hour));
        values.each(day.range(hours), is_wanted, |value: KeptValue| {
            let had_ended = |point| value.end.is_some_and(|end| end.is_by(point));
            let Some(place @ (hour, _)) = day.hour_of(value.key) else { return };
            if had_ended(self.since) || had_ended(self.checkpoint) {
                return;
            }
            let (has_ended, is_new) = (value.end.is_some(), !self.checkpoint.includes(value.seq));
            any_new |= is_new;
            let is_counted = stored.as_ref().is_none_or(|stored| had_ended(stored.counted()));
            let sums = if is_counted { &mut [] } else { sums.of(hour, has_ended) };
            let mut matches = matches.as_mut().filter(|_| day.changed.has(hour));
            matches.iter_mut().for_each(|matches| matches.start_bucket());
            let all = value.item.map_or_else(|| bucket::readings_in(value.json), bucket::readings);
            for reading in all.into_iter().flatten().map(|at| &value.json[at]) {
                if !reading.starts_with(b"{") || evaluator.load(reading).is_err() {
                    continue;
                }
                for (index, sum) in sums.iter_mut().enumerate() {
                    sum.add(&evaluator.value(index).unwrap_or_default());
                }
                let Some(matches) = &mut matches else { continue };
                let document = || anomalies::document(&serial, reading);
                if (!self.rules.reads_serial || evaluator.load(&document()).is_ok())
                    && self.matches(evaluator)
                {
                    matches.add(place, document(), has_ended, is_new);
                }
            }
        })?;
        // A document that someone has removed is not brought back by its readings' expiry.
        if let Some(stored) = stored.filter(|stored| any_new || stored.exists()) {
            daily_writes.extend(stored.update(day, fields, hours, &mut sums, values.point()));
        }
        if let Some((matches, collection)) = matches.zip(self.anomalies.as_ref()) {
            anomaly_writes.extend(matches.writes(snapshot, collection, day.changed)?);
        }
        Ok(())
    }

    /// A reading on which the condition fails does not match.
    fn matches(&self, evaluator: &mut Evaluator) -> bool {
        evaluator.value(self.rules.fields.len()).is_ok_and(|value| value.is_true())
    }

    fn with_evaluator(&self, work: impl FnOnce(&mut Evaluator) -> Result<()>) -> Result<()> {
        self.rules.expressions.with_evaluator(self.store, work).map_err(unusable)?
    }

    /// Makes the writes, and empties the list.
    fn write(&self, target: Option<&Collection>, writes: &mut Vec<Write>) -> Result<()> {
        if let Some(target) = target {
            for some in writes.chunks(WRITES_PER_TRANSACTION) {
                let is_complete = self
                    .store
                    .transact(Commit::Derived, |transaction| write_all(transaction, target, some))?;
                self.is_complete.fetch_and(is_complete, Ordering::Relaxed);
            }
        }
        writes.clear();
        Ok(())
    }
}

fn unusable(_: impl std::error::Error) -> Error {
    Error::InvalidArgument("the scope's rollups or anomaly condition cannot be used; set them again")
}

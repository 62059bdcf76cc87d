//! Drops the hours that ended longer ago than a scope keeps them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use settee_storage::{ClockReading, Collection, Commit, Error, Owner, Result};

use super::evict::{Hours, Verdict, evict};
use super::release::Release;
use crate::series::key::Hour;

/// The shortest time for which hours can be kept.
pub const MIN_KEEP: Duration = Duration::from_secs(HOUR);
const KEEP: &str = "keep";
const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;
/// From this on, hours go a day at a time, which only removes files.
const LONG_KEEP: u64 = 7 * DAY;

pub(super) fn setting(readings: &Collection) -> Option<Duration> {
    let catalog = readings.store().catalog();
    catalog.definition(KEEP, &Owner::Collection(readings.id()), "")?.parse().ok().map(Duration::from_secs)
}

/// Whoever changes the setting is there to see the result, so the clock is taken at its word.
pub(super) fn set(readings: &Collection, keep: Option<Duration>) -> Result<u64> {
    let (store, seconds) = (readings.store(), keep.map(|keep| keep.as_secs()));
    let _turn = store.eviction_turn();
    if seconds == setting(readings).map(|keep| keep.as_secs()) {
        return apply_in_turn(readings);
    }
    let belief = Belief::from(store.read_clock());
    belief.save(readings)?;
    let body = seconds.map(|seconds| seconds.to_string());
    store.define(KEEP, Owner::Collection(readings.id()), "", |_| Ok::<_, Error>(body))?;
    seconds.map_or(Ok(0), |seconds| drop_ended_by(readings, belief.time.saturating_sub(seconds)))
}

/// Returns how many buckets went.
pub(super) fn apply(readings: &Collection) -> Result<u64> {
    let _turn = readings.store().eviction_turn();
    apply_in_turn(readings)
}

fn apply_in_turn(readings: &Collection) -> Result<u64> {
    let Some(keep) = setting(readings).map(|keep| keep.as_secs()) else { return Ok(0) };
    let clock = readings.store().read_clock();
    let saved = readings.note(KEEP)?.and_then(|note| serde_json::from_slice::<Belief>(&note).ok());
    // With nothing to go on, the clock has to prove itself as after a step.
    let before = saved.unwrap_or(Belief { time: 0, suspect: None, clock });
    let belief = before.after(clock, keep);
    if (belief.time / HOUR, belief.suspect) != (before.time / HOUR, before.suspect) {
        belief.save(readings)?;
    }
    let limit = belief.time.saturating_sub(keep);
    drop_ended_by(readings, if keep >= LONG_KEEP { limit / DAY * DAY } else { limit })
}

fn drop_ended_by(readings: &Collection, second: u64) -> Result<u64> {
    let Some(time) = i64::try_from(second).ok().and_then(|it| Timestamp::from_second(it).ok()) else {
        return Ok(0);
    };
    let (release, hours) = (Release::of(readings)?, Hours { first: None, end: Some(Hour::of(time)) });
    // A keep that reaches back past 1970 drops nothing.
    let is_worth_reading = |partition| second > 0 && release.may_release(partition);
    evict(readings, hours, is_worth_reading, |key, hour, meta| {
        if release.releases(key, hour, meta) { Verdict::Evict } else { Verdict::Keep }
    })
}

/// The time by which hours are dropped. A step of the wall clock looks just like the machine having been off, so a
/// large one counts only once the clock has gone on from there for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Belief {
    /// A Unix time.
    time: u64,
    /// Where the clock stood just after a step that is not believed yet.
    suspect: Option<u64>,
    clock: ClockReading,
}

impl From<ClockReading> for Belief {
    fn from(clock: ClockReading) -> Self {
        Self { time: clock.wall, suspect: None, clock }
    }
}

impl Belief {
    fn after(self, clock: ClockReading, keep: u64) -> Self {
        let tolerance = (keep / 4).clamp(2 * HOUR, 2 * DAY);
        let is_same_run = clock.opening == self.clock.opening;
        let ran = clock.running.saturating_sub(if is_same_run { self.clock.running } else { 0 });
        let (now, sure) = (clock.wall, self.time + ran);
        let (time, suspect) = match self.suspect {
            _ if now <= sure + tolerance => (now, None),
            Some(step) if now >= step + tolerance / 2 && now <= step + ran + tolerance => (now, None),
            // It has stepped again, as for a store that is opened once a week. That bears out the step before.
            Some(step) if now >= step + tolerance / 2 => (step.max(sure), Some(now)),
            Some(step) => (sure, Some(step.min(now))),
            None => (sure, Some(now)),
        };
        Self { time, suspect, clock }
    }

    fn save(self, readings: &Collection) -> Result<()> {
        let json = super::to_json(&self)?;
        readings.store().transact(Commit::Durable, |it| it.set_note(readings, KEEP, json.as_bytes()))
    }
}

//! Applies a store's retention while it is open, and says what an operator should hear of.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use settee_storage::{Error, Result, Store};

use super::evict::{Dropped, catch_up};
use super::{MIN_KEEP, all_readings, keep, room};
use crate::series::{READINGS, Series, SeriesError};

const TICK: Duration = Duration::from_secs(1);
/// Only appends make room for themselves. Other writes need it made ahead, so heavy writing shortens the tick.
const SHORTEST_TICK: Duration = Duration::from_millis(10);
/// The folder is measured, and old hours are looked for, at most this often and for one part in 200 of the time.
const ROUND: Duration = Duration::from_secs(10);
const PAUSE_PER_ROUND: u32 = 200;

/// A turn of events under the disk limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Writes are being refused.
    Full,
    /// They are taken again.
    HasRoom,
    /// This many more readings have been dropped that had no copy elsewhere.
    Lost(u64),
    /// Old hours could not be dropped, for this reason.
    Failed(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str(
                "warning: the store is at its disk limit, and all that is left has yet to be forwarded or archived; \
                 new readings are refused until some is",
            ),
            Self::HasRoom => f.write_str("The store has room again, and takes new readings"),
            Self::Lost(readings) => {
                write!(f, "warning: dropped unforwarded readings to stay within the disk limit: {readings}")
            }
            Self::Failed(cause) => write!(f, "warning: cannot drop old hours: {cause}"),
        }
    }
}

#[derive(Default)]
struct Audience {
    listener: Option<Box<dyn Fn(Notice) + Send>>,
    /// The lost readings that it has been told of, or that went before this opening.
    lost: Option<u64>,
}

impl Audience {
    /// Tells of any readings that have been lost since the last time, and then the other notices.
    fn tell(&mut self, store: &Store, others: impl IntoIterator<Item = Notice>) {
        let Some(listener) = &self.listener else { return };
        let lost = lost_readings(store);
        let more = lost.saturating_sub(self.lost.replace(lost).unwrap_or(lost));
        (more > 0).then_some(Notice::Lost(more)).into_iter().chain(others).for_each(listener);
    }
}

/// Dropping it ends its thread, and waits for that to let go of the store.
pub(crate) struct Warden {
    store: Store,
    opened_seq: u64,
    audience: Arc<Mutex<Audience>>,
    /// Runs from when the store first has a limit, or a scope a time to keep.
    thread: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Warden {
    pub fn new(store: &Store) -> Self {
        let (audience, thread) = Default::default();
        let warden = Self { store: store.clone(), opened_seq: store.seq(), audience, thread };
        warden.start_if_needed();
        warden
    }

    fn is_needed(&self) -> bool {
        self.store.disk_limit().is_some()
            || all_readings(&self.store).iter().any(|it| keep::setting(it).is_some())
    }

    fn start_if_needed(&self) {
        let mut thread = self.thread.lock();
        if thread.is_some() || !self.is_needed() {
            return;
        }
        self.audience.lock().lost.get_or_insert_with(|| lost_readings(&self.store));
        if !self.store.has_background_threads() {
            return;
        }
        let (stop, stopped) = mpsc::channel();
        let mut watch = Watch::new(self.store.clone(), self.audience.clone());
        let spawned = thread::Builder::new().name("settee-retain".into()).spawn(move || {
            while stopped.recv_timeout(watch.pause()) == Err(RecvTimeoutError::Timeout) && watch.tick() {}
        });
        *thread = spawned.ok().map(|spawned| (stop, spawned));
    }

    pub fn listen(&self, listener: Box<dyn Fn(Notice) + Send>) {
        self.audience.lock().listener = Some(listener);
    }

    pub fn keep(&self, scope: &str) -> Option<Duration> {
        keep::setting(&self.store.collection(&format!("{scope}.{READINGS}")).ok()?)
    }

    pub fn set_keep(&self, scope: &str, time: Option<Duration>) -> Result<u64, SeriesError> {
        if let Some(short) = time.filter(|&time| time < MIN_KEEP) {
            let (text, cause) =
                (format!("{short:?}"), "readings are dropped by the hour, so keep at least 1h".into());
            return Err(SeriesError::Setting { action: "keep readings for", text, cause });
        }
        if time.is_none() && self.keep(scope).is_none() {
            return Ok(0);
        }
        let dropped = keep::set(&Series::open(&self.store, scope)?.readings, time);
        self.start_if_needed();
        Ok(dropped?)
    }

    pub fn set_disk_limit(&self, limit: Option<u64>, drops_unforwarded: bool) -> Result<()> {
        // In this order, no crash leaves a new limit in force with the old one's permission to drop.
        if room::drops_unforwarded(&self.store) && (!drops_unforwarded || limit != self.store.disk_limit()) {
            room::set_drops_unforwarded(&self.store, false)?;
        }
        self.store.set_disk_limit(limit)?;
        if drops_unforwarded && limit.is_some() {
            room::set_drops_unforwarded(&self.store, true)?;
        }
        self.start_if_needed();
        room::make_room(&self.store)
    }

    pub fn apply(&self) -> Result<()> {
        let applied = apply(&self.store);
        self.audience.lock().tell(&self.store, []);
        applied
    }

    /// For a process that ends too soon for the thread to act.
    pub fn apply_if_written(&self) -> Result<()> {
        if self.store.seq() != self.opened_seq && self.is_needed() { self.apply() } else { Ok(()) }
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.get_mut().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn apply(store: &Store) -> Result<()> {
    // A crash may have come between an eviction and the freeing of its room.
    store.purge()?;
    all_readings(store).iter().try_for_each(|readings| keep::apply(readings).map(drop))?;
    store.disk_limit().inspect(|_| _ = store.measure_disk());
    room::make_room(store)
}

/// What the thread remembers between ticks.
struct Watch {
    store: Store,
    audience: Arc<Mutex<Audience>>,
    next_round: Instant,
    /// The clock's hour at the last round.
    hour: u64,
    /// What had been written when the derived collections were last brought up to date.
    caught_up_at: u64,
    /// When the last pause began, and what had been written by then.
    paused: (Instant, u64),
    is_full: bool,
    failure: Option<String>,
}

impl Watch {
    fn new(store: Store, audience: Arc<Mutex<Audience>>) -> Self {
        let caught_up_at = store.bytes_written().total;
        Self {
            store,
            audience,
            next_round: Instant::now(),
            hour: 0,
            caught_up_at,
            paused: (Instant::now(), caught_up_at),
            is_full: false,
            failure: None,
        }
    }

    /// About as long as it has lately taken to write a sixty-fourth of the limit.
    fn pause(&mut self) -> Duration {
        let now = (Instant::now(), self.store.bytes_written().total);
        let (since, before) = std::mem::replace(&mut self.paused, now);
        let Some(limit) = self.store.disk_limit() else { return TICK };
        // It grows slowly, as a lull may only mean that writes were refused.
        let factor = (limit as f64 / 64.0 / now.1.saturating_sub(before).max(1) as f64).min(2.0);
        (now.0 - since).mul_f64(factor).clamp(SHORTEST_TICK, TICK)
    }

    /// Returns false once the store has closed.
    fn tick(&mut self) -> bool {
        let failure = match self.work() {
            Err(Error::Closed) => return false,
            Err(error) if !error.is_disk_limit() => Some(error.to_string()),
            _ => None,
        };
        let is_full = self.store.disk_room().is_some_and(|room| room.is_full);
        let notices = [
            failure.clone().filter(|_| failure != self.failure).map(Notice::Failed),
            (is_full != self.is_full).then_some(if is_full { Notice::Full } else { Notice::HasRoom }),
        ];
        self.audience.lock().tell(&self.store, notices.into_iter().flatten());
        (self.is_full, self.failure) = (is_full, failure.or(self.failure.take()));
        true
    }

    fn work(&mut self) -> Result<()> {
        let (store, started) = (&self.store, Instant::now());
        let written = store.bytes_written().total;
        // The reserve for derived data is a share of the limit, so that must not fall far behind.
        if store.disk_limit().is_some_and(|limit| written - self.caught_up_at > limit / 8) {
            self.caught_up_at = written;
            catch_up(store)?;
        }
        let hour = store.read_clock().wall / MIN_KEEP.as_secs();
        if started < self.next_round && hour == self.hour {
            return room::make_room(store);
        }
        let applied = apply(store);
        (self.hour, self.next_round) =
            (hour, started + (started.elapsed() * PAUSE_PER_ROUND).clamp(ROUND, 30 * ROUND));
        applied
    }
}

fn lost_readings(store: &Store) -> u64 {
    all_readings(store).iter().filter_map(|it| Dropped::of(it).ok()).map(|it| it.unforwarded_readings).sum()
}

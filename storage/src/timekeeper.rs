//! What time it is, when the wall clock may be wrong.
//!
//! *Trusted* time never goes back. It follows the wall clock forward, and runs on by itself while that is
//! behind it or has *leapt* far ahead. A leap hides the items that it expires, but everything that cannot
//! be undone goes by trusted time: erasing, CAS values and the change feed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Clock;
use crate::clock::{NANOS_PER_SECOND, unix_seconds};

const DAY: u64 = 24 * 60 * 60 * NANOS_PER_SECOND;
/// The longest step forward that is trusted at once.
const MAX_STEP: u64 = 30 * DAY;
/// How long the store must run under a leap to trust it.
pub(crate) const PROBATION: u64 = DAY;
/// A second that no clock reaches.
const NO_SECOND: u64 = u64::MAX;

/// One reading of the store's time, in nanoseconds since 1970. The two differ only during a leap.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    pub now: u64,
    pub trusted: u64,
}

/// See [`Store::read_clock`](crate::Store::read_clock). Times are in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReading {
    /// The wall clock's Unix time, or the trusted time if that is earlier.
    pub wall: u64,
    /// How long the store has been open.
    pub running: u64,
    /// Differs between two openings of the store if the first wrote anything.
    pub opening: u64,
}

/// What the manifest keeps of the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KnownTime {
    /// 0 in a store that has never seen a clock.
    pub trusted: u64,
    leap: Option<Leap>,
    pub last_leap: PastLeap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Leap {
    /// Where the wall clock last stood.
    wall: u64,
    /// The running time for which it has held, over all openings of the store.
    held: u64,
    /// The last change before it.
    seq: u64,
}

/// The last leap that came to be trusted. A change after `seq` may be as late as `second`, whatever its CAS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PastLeap {
    pub seq: u64,
    pub second: u32,
}

pub(crate) struct Timekeeper {
    pub clock: Arc<dyn Clock>,
    /// The running time at which the store was opened.
    opened_at: u64,
    /// How far a test has put the time ahead of that clock.
    ahead: AtomicU64,
    /// The wall clock needs no second look while it is in this second.
    plain_second: AtomicU64,
    state: Mutex<State>,
}

struct State {
    known: KnownTime,
    /// The running time at which `known` was true.
    running: u64,
    /// The wall clock's second then.
    wall_second: u64,
    /// The second of the last tick.
    ticked: u64,
}

impl Timekeeper {
    /// Goes on from `known`, or from the last CAS if that is later.
    pub fn new(clock: Arc<dyn Clock>, known: KnownTime, last_cas: u64) -> Self {
        let last = known.trusted.max(last_cas);
        let trusted = if last == 0 { clock.now() } else { last };
        let state = State {
            known: KnownTime { trusted, ..known },
            running: clock.running(),
            wall_second: NO_SECOND,
            ticked: NO_SECOND,
        };
        Self {
            opened_at: state.running,
            clock,
            ahead: AtomicU64::new(0),
            plain_second: AtomicU64::new(NO_SECOND),
            state: Mutex::new(state),
        }
    }

    /// The time, unless a new second has begun or the clock is wrong, which take a [`Self::tick`].
    #[inline]
    pub fn plain_time(&self) -> Option<Time> {
        let now = self.wall();
        (now / NANOS_PER_SECOND == self.plain_second.load(Ordering::Relaxed))
            .then_some(Time { now, trusted: now })
    }

    /// The time, and whether it is in a new second. `seq` is the store's last change.
    pub fn tick(&self, seq: u64) -> (Time, bool) {
        let state = &mut *self.state.lock();
        let time = self.update(state, seq);
        let second = time.trusted / NANOS_PER_SECOND;
        self.plain_second
            .store(if state.wall_second == second { second } else { NO_SECOND }, Ordering::Relaxed);
        (time, std::mem::replace(&mut state.ticked, second) != second)
    }

    /// What is known now.
    pub fn known(&self, seq: u64) -> KnownTime {
        let state = &mut *self.state.lock();
        self.update(state, seq);
        state.known
    }

    /// Time that a test has added counts as having run.
    pub fn read(&self, seq: u64, opening: u64) -> ClockReading {
        let wall = self.known(seq).trusted.min(self.wall());
        let running = self.clock.running().saturating_sub(self.opened_at).saturating_add(self.ahead());
        ClockReading { wall: wall / NANOS_PER_SECOND, running: running / NANOS_PER_SECOND, opening }
    }

    /// Trusts the wall clock, if it has leapt.
    pub fn trust_leap(&self, seq: u64) {
        let state = &mut *self.state.lock();
        self.update(state, seq);
        state.known.trust_leap();
        self.plain_second.store(NO_SECOND, Ordering::Relaxed);
    }

    #[inline]
    pub fn ahead(&self) -> u64 {
        self.ahead.load(Ordering::Relaxed)
    }

    /// Moves the wall clock and trusted time alike, so that it is no leap. Only here can trusted time go back.
    pub fn set_ahead(&self, ahead: u64, seq: u64) {
        let state = &mut *self.state.lock();
        self.update(state, seq);
        let before = self.ahead.swap(ahead, Ordering::Relaxed);
        state.known.trusted = state.known.trusted.saturating_add(ahead).saturating_sub(before);
        self.plain_second.store(NO_SECOND, Ordering::Relaxed);
    }

    #[inline]
    fn wall(&self) -> u64 {
        self.clock.now().saturating_add(self.ahead())
    }

    fn update(&self, state: &mut State, seq: u64) -> Time {
        // In this order, a delay between the two readings cannot put trusted time ahead.
        let (wall, running) = (self.wall(), self.clock.running());
        let ran = running.saturating_sub(std::mem::replace(&mut state.running, running));
        state.wall_second = wall / NANOS_PER_SECOND;
        let known = &mut state.known;
        known.trusted = known.trusted.saturating_add(ran);
        if wall <= known.trusted.saturating_add(MAX_STEP) {
            (known.trusted, known.leap) = (known.trusted.max(wall), None);
        } else {
            let same = known.leap.filter(|leap| wall.abs_diff(leap.wall.saturating_add(ran)) <= MAX_STEP);
            let held = same.map_or(0, |leap| leap.held.saturating_add(ran));
            known.leap = Some(Leap { wall, held, seq: known.leap.map_or(seq, |leap| leap.seq) });
            if held >= PROBATION {
                known.trust_leap();
            }
        }
        if known.leap.is_some() || known.trusted / NANOS_PER_SECOND != state.ticked {
            self.plain_second.store(NO_SECOND, Ordering::Relaxed);
        }
        Time { now: known.trusted.max(wall), trusted: known.trusted }
    }
}

impl From<KnownTime> for Time {
    /// As it would be without a leap.
    fn from(KnownTime { trusted, .. }: KnownTime) -> Self {
        Self { now: trusted, trusted }
    }
}

impl KnownTime {
    /// How much longer the store must run before it trusts the leap, if there is one.
    pub fn probation_left(&self) -> Option<u64> {
        self.leap.map(|leap| PROBATION.saturating_sub(leap.held))
    }

    fn trust_leap(&mut self) {
        if let Some(Leap { wall, seq, .. }) = self.leap.take() {
            (self.trusted, self.last_leap) = (wall, PastLeap { seq, second: unix_seconds(wall) });
        }
    }
}

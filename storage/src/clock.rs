//! The store's one source of time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Tells the wall-clock time. Expiry, locks and CAS values all come from it.
pub trait Clock: Send + Sync {
    /// Nanoseconds since 1970.
    fn now(&self) -> u64;
}

/// The operating system's clock.
#[derive(Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos)
    }
}

/// A clock that moves only when told to, so that a test need not sleep.
#[derive(Debug, Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    /// A clock that stands at `since_1970`.
    pub fn at(since_1970: Duration) -> Self {
        Self(AtomicU64::new(nanos(since_1970)))
    }

    /// Moves the clock to `since_1970`, which may be in its past.
    pub fn set(&self, since_1970: Duration) {
        self.0.store(nanos(since_1970), Ordering::Relaxed);
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(nanos(by), Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// The Unix time of an instant, in the 32 bits that an expiry has.
pub(crate) fn unix_seconds(nanos: u64) -> u32 {
    u32::try_from(nanos / NANOS_PER_SECOND).unwrap_or(u32::MAX)
}

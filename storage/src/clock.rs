//! The store's one source of time.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Tells the time. Expiry, locks and CAS values all come from it.
pub trait Clock: Send + Sync {
    /// Nanoseconds since 1970 by the wall clock, which may be set to anything at any moment.
    fn now(&self) -> u64;

    /// Nanoseconds of running time since any fixed moment. Setting the wall clock does not change it.
    fn running(&self) -> u64;
}

/// The operating system's clock.
#[derive(Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos)
    }

    fn running(&self) -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        nanos(START.elapsed())
    }
}

/// A clock that moves only when told to, so that a test need not sleep.
#[derive(Debug, Default)]
pub struct ManualClock {
    wall: AtomicU64,
    running: AtomicU64,
}

impl ManualClock {
    /// A clock that stands at `since_1970`.
    pub fn at(since_1970: Duration) -> Self {
        Self { wall: AtomicU64::new(nanos(since_1970)), running: AtomicU64::new(0) }
    }

    /// Sets the wall clock to `since_1970`, which may be in its past. No running time passes.
    pub fn set(&self, since_1970: Duration) {
        self.wall.store(nanos(since_1970), Ordering::Relaxed);
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        // Running time goes first, so that another thread does not count the same time twice.
        self.running.fetch_add(nanos(by), Ordering::SeqCst);
        self.wall.fetch_add(nanos(by), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> u64 {
        self.wall.load(Ordering::SeqCst)
    }

    fn running(&self) -> u64 {
        self.running.load(Ordering::SeqCst)
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// The Unix time of an instant, in the 32 bits that an expiry has.
pub(crate) fn unix_seconds(nanos: u64) -> u32 {
    u32::try_from(nanos / NANOS_PER_SECOND).unwrap_or(u32::MAX)
}

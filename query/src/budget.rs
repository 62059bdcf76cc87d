//! The time, memory and stack that one statement may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::value::MAX_DEPTH;
use crate::{Error, Result, Value, code};

/// Enough for the deepest expression or value in a build without optimisation.
const STACK_RESERVE: usize = 1 << 20;

/// Runs `f` with room on the stack for any one expression. Whatever can nest without bound calls this.
#[inline]
pub(crate) fn with_stack<T>(f: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_RESERVE, 8 * STACK_RESERVE, f)
}

/// What all of an engine's statements may hold together, unless one is allowed more by itself.
const MAX_SHARED_MIB: usize = 2 << 10;

/// Shared by the threads that work on a statement.
pub(crate) struct Budget {
    deadline: Option<(Instant, Duration)>,
    stop: Arc<AtomicBool>,
    memory_limit: usize,
    memory_used: AtomicUsize,
    /// The whole MiB that each of the engine's statements holds, added up. It seldom changes.
    shared_mib: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(timeout: Option<Duration>, memory_limit: usize, stop: Arc<AtomicBool>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        Self { deadline, stop, memory_limit, memory_used: AtomicUsize::new(0), shared_mib: Arc::default() }
    }

    /// Also counts its memory with that of other statements.
    pub fn sharing(self, shared_mib: Arc<AtomicUsize>) -> Self {
        Self { shared_mib, ..self }
    }

    #[cold]
    fn share(&self, mib: usize) -> Result<()> {
        let limit = MAX_SHARED_MIB.max(self.memory_limit >> 20);
        if self.shared_mib.fetch_add(mib, Ordering::Relaxed) + mib <= limit {
            return Ok(());
        }
        Err(Error::new(code::MEMORY, format!("the running statements need more than {limit} MiB together")))
    }

    /// Fails if the statement is to end. This reads the clock, so a loop calls it only now and then.
    pub fn check_time(&self) -> Result<()> {
        match self.deadline {
            _ if self.stop.load(Ordering::Relaxed) => {
                Err(Error::new(code::STOPPED, "the statement was stopped"))
            }
            Some((deadline, timeout)) if Instant::now() >= deadline => {
                Err(Error::new(code::TIMEOUT, format!("Timeout {timeout:?} exceeded")))
            }
            _ => Ok(()),
        }
    }

    /// Fails if there is no room for `bytes` more. Call it before making a value whose size the statement chooses.
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        if bytes > self.room() { Err(self.exceeded()) } else { Ok(()) }
    }

    /// The size of a value that there is room for, and that is not nested too deeply.
    pub fn admit(&self, value: &Value) -> Result<usize> {
        let mut room = self.room();
        let before = room;
        match value.measure(&mut room, MAX_DEPTH) {
            Some(()) => Ok(before - room),
            None if room == 0 => Err(self.exceeded()),
            None => Err(Error::evaluation(format!("a value is nested more than {MAX_DEPTH} deep"))),
        }
    }

    /// An empty share of the memory.
    pub fn reservation(&self) -> Reservation<'_> {
        Reservation { budget: self, bytes: 0 }
    }

    fn room(&self) -> usize {
        self.memory_limit.saturating_sub(self.memory_used.load(Ordering::Relaxed))
    }

    #[cold]
    fn exceeded(&self) -> Error {
        let limit = self.memory_limit >> 20;
        Error::new(code::MEMORY, format!("the statement needs more than its memory quota of {limit} MiB"))
    }
}

/// Memory that counts against the budget until this is dropped.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Reservation<'_> {
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.budget.check_room(bytes)?;
        let before = self.budget.memory_used.fetch_add(bytes, Ordering::Relaxed);
        self.bytes += bytes;
        match ((before + bytes) >> 20) - (before >> 20) {
            0 => Ok(()),
            mib => self.budget.share(mib),
        }
    }

    /// Grows by the size of values that are being kept.
    pub fn hold(&mut self, values: &[Value]) -> Result<()> {
        values.iter().try_for_each(|value| self.grow(self.budget.admit(value)?))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let before = self.budget.memory_used.fetch_sub(self.bytes, Ordering::Relaxed);
        let mib = (before >> 20) - ((before - self.bytes) >> 20);
        if mib > 0 {
            self.budget.shared_mib.fetch_sub(mib, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_share_one_bound() {
        let (shared, most) = (Arc::<AtomicUsize>::default(), (1 << 30) - 5);
        let budgets = [(); 3].map(|()| Budget::new(None, 1 << 30, Arc::default()).sharing(shared.clone()));
        let mut held = budgets.each_ref().map(Budget::reservation);
        assert_eq!(held.each_mut().map(|share| share.grow(most).is_ok()), [true, true, false]);
        drop(held);
        assert_eq!(shared.load(Ordering::Relaxed), 0);
    }
}

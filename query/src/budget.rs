//! The time, memory and stack that one statement may use.
//!
//! What can go to disk is a [`Spillable`], and does so once the statement holds half of its memory. That leaves at least
//! the other half for what cannot, which is a [`Reservation`] and fails when there is no room.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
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

/// A spillable share is counted with the others when it has grown by this much, at most.
const MAX_UNCOUNTED: usize = 64 << 10;

/// What a hash table takes for each entry, with its empty places and the table that it has just outgrown.
pub(crate) const fn table_entry_bytes<T>() -> usize {
    2 * (size_of::<T>() + 1)
}

/// Shared by the threads that work on a statement.
pub(crate) struct Budget {
    deadline: Option<(Instant, Duration)>,
    stop: Arc<AtomicBool>,
    memory_limit: usize,
    memory_used: AtomicUsize,
    spillable_used: AtomicUsize,
    /// The bytes in its temporary files.
    pub disk_used: AtomicU64,
    /// The whole MiB that each of the engine's statements holds, added up. It seldom changes.
    shared_mib: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(timeout: Option<Duration>, memory_limit: usize, stop: Arc<AtomicBool>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        let (memory_used, spillable_used, disk_used, shared_mib) = Default::default();
        Self { deadline, stop, memory_limit, memory_used, spillable_used, disk_used, shared_mib }
    }

    /// Also counts its memory with that of other statements.
    pub fn sharing(self, shared_mib: Arc<AtomicUsize>) -> Self {
        Self { shared_mib, ..self }
    }

    fn shared_limit_mib(&self) -> usize {
        MAX_SHARED_MIB.max(self.memory_limit >> 20)
    }

    /// Adds to one of the counts. Returns whether that takes all statements together past their bound.
    #[inline]
    fn take(&self, used: &AtomicUsize, bytes: usize) -> bool {
        let before = used.fetch_add(bytes, Ordering::Relaxed);
        let mib = ((before + bytes) >> 20) - (before >> 20);
        mib > 0 && self.shared_mib.fetch_add(mib, Ordering::Relaxed) + mib > self.shared_limit_mib()
    }

    #[inline]
    fn give_back(&self, used: &AtomicUsize, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let before = used.fetch_sub(bytes, Ordering::Relaxed);
        let mib = (before >> 20) - ((before - bytes) >> 20);
        if mib > 0 {
            self.shared_mib.fetch_sub(mib, Ordering::Relaxed);
        }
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

    /// An empty share of the memory, for what can go to disk.
    pub fn spillable(&self) -> Spillable<'_> {
        let step = (self.memory_limit / 512).min(MAX_UNCOUNTED);
        Spillable { budget: self, counted: 0, uncounted: 0, step, should_spill: false }
    }

    fn room(&self) -> usize {
        let spillable = self.spillable_used.load(Ordering::Relaxed).min(self.memory_limit / 2);
        self.memory_limit.saturating_sub(self.memory_used.load(Ordering::Relaxed) + spillable)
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
        self.bytes += bytes;
        if !self.budget.take(&self.budget.memory_used, bytes) {
            return Ok(());
        }
        let limit = self.budget.shared_limit_mib();
        Err(Error::new(code::MEMORY, format!("the running statements need more than {limit} MiB together")))
    }

    /// Of the statement's quota.
    pub fn is_over_one_part_in(&self, parts: usize) -> bool {
        self.bytes > self.budget.memory_limit / parts
    }

    /// Grows by the size of values that are being kept.
    pub fn hold(&mut self, values: &[Value]) -> Result<()> {
        self.grow(values.iter().map(|value| self.budget.admit(value)).sum::<Result<_>>()?)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.give_back(&self.budget.memory_used, self.bytes);
    }
}

/// Memory whose owner asks [`Self::should_spill`] whenever it could write it all to disk.
pub(crate) struct Spillable<'a> {
    budget: &'a Budget,
    counted: usize,
    uncounted: usize,
    step: usize,
    should_spill: bool,
}

impl Spillable<'_> {
    #[inline]
    pub fn grow(&mut self, bytes: usize) {
        self.uncounted += bytes;
        if self.uncounted >= self.step {
            self.count();
        }
    }

    /// Grows by the size of values that are being kept. It fails only for one that could never fit.
    #[inline]
    pub fn hold(&mut self, values: &[Value]) -> Result<()> {
        let mut room = self.budget.memory_limit;
        for value in values {
            value.measure(&mut room, usize::MAX).ok_or_else(|| self.budget.exceeded())?;
        }
        self.grow(self.budget.memory_limit - room);
        Ok(())
    }

    #[inline]
    pub fn should_spill(&self) -> bool {
        self.should_spill
    }

    #[cold]
    fn count(&mut self) {
        let (budget, bytes) = (self.budget, std::mem::take(&mut self.uncounted));
        budget.take(&budget.spillable_used, bytes);
        self.counted += bytes;
        let used = budget.memory_used.load(Ordering::Relaxed) + budget.spillable_used.load(Ordering::Relaxed);
        let (limit, shared_mib) = (budget.memory_limit, budget.shared_mib.load(Ordering::Relaxed));
        let is_past = |parts: usize| used > limit / parts || shared_mib > budget.shared_limit_mib() / parts;
        // A small share would free little, and be spilled again and again.
        self.should_spill = is_past(2) && self.counted >= limit / if is_past(1) { 256 } else { 32 };
    }
}

impl Drop for Spillable<'_> {
    fn drop(&mut self) {
        self.budget.give_back(&self.budget.spillable_used, self.counted);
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

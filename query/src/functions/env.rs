//! What a function may know besides its arguments.

use parking_lot::Mutex;
use settee_storage::Store;

use super::cache::Cache;
use super::like::Like;
use super::patterns::Pattern;
use super::{Outcome, dates};
use crate::budget::Budget;
use crate::syntax::Expr;
use crate::{Error, Result, Text, Value};

const MAX_WARNINGS: usize = 32;

/// Shared by the threads that work on a statement.
pub struct Facts {
    pub budget: Budget,
    /// The statement's start, by the store's clock.
    pub now: jiff::Timestamp,
    pub store: Store,
    pub user: Option<Text>,
    pub warnings: Mutex<Vec<Error>>,
}

impl Facts {
    /// Keeps a warning, unless it is a repeat or there are many.
    pub fn warn(&self, warning: Error) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

/// One thread's view of a statement.
pub struct Env<'a> {
    pub facts: &'a Facts,
    pub(super) likes: Cache<Like>,
    pub(super) patterns: Cache<Pattern>,
    pub(super) whole_patterns: Cache<Pattern>,
    pub(super) paths: Cache<Option<Expr>>,
    /// By seed.
    pub(super) generators: Cache<fastrand::Rng>,
    pub(super) dates: dates::Caches,
    ticks: u32,
}

impl<'a> Env<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self {
            facts,
            likes: Cache::default(),
            patterns: Cache::default(),
            whole_patterns: Cache::default(),
            paths: Cache::default(),
            generators: Cache::default(),
            dates: dates::Caches::default(),
            ticks: 0,
        }
    }

    pub(super) fn budget(&self) -> &'a Budget {
        &self.facts.budget
    }

    /// Each turn of a loop that may be long calls this, which now and then checks the time.
    #[inline]
    pub(super) fn tick(&mut self) -> Result<()> {
        self.ticks = self.ticks.wrapping_add(1);
        if self.ticks.is_multiple_of(64) { self.budget().check_time() } else { Ok(()) }
    }

    pub(super) fn room_for_values(&self, count: usize) -> Result<()> {
        self.budget().check_room(count.saturating_mul(size_of::<Value>()))
    }

    /// An array of strings, if there is room and time for it.
    pub(super) fn strings<'t>(&mut self, strings: impl Iterator<Item = &'t str>) -> Outcome {
        let mut bytes = 0;
        let admit = |text: &str| {
            bytes += size_of::<Value>() + text.len();
            self.budget().check_room(bytes)?;
            self.tick()?;
            Ok(Value::from(text))
        };
        strings.map(admit).collect()
    }
}

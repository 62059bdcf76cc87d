//! What a function may know besides its arguments.

use parking_lot::Mutex;
use settee_storage::Store;

use super::cache::Cache;
use super::like::Like;
use crate::budget::Budget;
use crate::{Error, Text};

const MAX_WARNINGS: usize = 32;

/// Shared by the threads that work on a statement.
pub struct Facts {
    pub budget: Budget,
    /// The statement's start, by the store's clock.
    pub now: jiff::Timestamp,
    pub store: Store,
    pub user: Option<Text>,
    pub request_id: Text,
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
}

impl<'a> Env<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self { facts, likes: Cache::default() }
    }

    pub(super) fn budget(&self) -> &'a Budget {
        &self.facts.budget
    }
}

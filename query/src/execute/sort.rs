//! ORDER BY, which with a LIMIT keeps only the rows that can still be wanted.

use std::cmp::Ordering;

use super::{Flow, MORE, Runner, go_on};
use crate::budget::{Budget, Reservation};
use crate::plan::{Expr, SortKey};
use crate::{Error, Result, Value};

/// With a LIMIT, at least this many rows are gathered between two prunings.
const SLACK: usize = 64;

/// How one key sorts.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

#[inline]
pub(super) fn compare(directions: &[Direction], a: &[Value], b: &[Value]) -> Ordering {
    for ((direction, a), b) in directions.iter().zip(a).zip(b) {
        let order = match (a.is_valued(), b.is_valued()) {
            (a, b) if a != b => {
                if a == direction.nulls_first {
                    Ordering::Greater
                } else {
                    Ordering::Less
                }
            }
            _ if direction.descending => b.cmp(a),
            _ => a.cmp(b),
        };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// A stable sort.
pub(super) struct Sorter<'a> {
    pub directions: Vec<Direction>,
    /// How many of the first rows are wanted.
    kept: usize,
    /// Each row is its keys and then its result.
    rows: Vec<Vec<Value>>,
    /// Whether the first `kept` rows are in order, so that the last of them is one to beat.
    is_pruned: bool,
    budget: &'a Budget,
    memory: Reservation<'a>,
}

impl Sorter<'_> {
    #[inline]
    pub fn wants(&self, keys: &[Value]) -> bool {
        !self.is_pruned || compare(&self.directions, keys, &self.rows[self.kept - 1]).is_lt()
    }

    pub fn add(&mut self, mut row: Vec<Value>, result: Value) -> Result<()> {
        row.push(result);
        self.memory.hold(&row)?;
        self.rows.push(row);
        if self.rows.len() >= self.kept.saturating_mul(2).saturating_add(SLACK) {
            self.prune();
            self.is_pruned = true;
            self.memory = self.budget.reservation();
            self.rows.iter().try_for_each(|row| self.memory.hold(row))?;
        }
        Ok(())
    }

    pub fn finish(mut self, emit: &mut dyn FnMut(Value) -> Flow) -> Flow {
        self.prune();
        self.budget.check_time()?;
        for mut row in self.rows {
            go_on!(emit(row.pop().unwrap_or_default()));
        }
        MORE
    }

    fn prune(&mut self) {
        self.rows.sort_by(|a, b| compare(&self.directions, a, b));
        self.rows.truncate(self.kept);
    }
}

impl<'a> Runner<'a> {
    pub(super) fn sorter(&mut self, keys: &[SortKey], kept: usize) -> Result<Sorter<'a>> {
        let (directions, budget) = (self.directions(keys)?, self.budget());
        Ok(Sorter {
            directions,
            kept,
            rows: Vec::new(),
            is_pruned: false,
            budget,
            memory: budget.reservation(),
        })
    }

    pub(super) fn directions(&mut self, keys: &[SortKey]) -> Result<Vec<Direction>> {
        let mut direction = |key: &SortKey| {
            let descending = self.choice(key.direction.as_ref(), ["asc", "desc"])?.unwrap_or(false);
            let nulls_first = self.choice(key.nulls.as_ref(), ["last", "first"])?.unwrap_or(!descending);
            Ok(Direction { descending, nulls_first })
        };
        keys.iter().map(&mut direction).collect()
    }

    /// Whether an option that is given is the second of two words.
    fn choice(&mut self, option: Option<&Expr>, words: [&str; 2]) -> Result<Option<bool>> {
        let value = self.optional(option)?;
        match words.iter().position(|word| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word)))
        {
            None if option.is_some() => {
                Err(Error::evaluation(format!("ORDER BY takes {words:?} here, and not {value}")))
            }
            index => Ok(index.map(|index| index == 1)),
        }
    }
}

//! ORDER BY with LIMIT: rules out the rows that enough others come before, so that few are built.

use std::ops::Bound;

use parking_lot::Mutex;

use super::column::{Code, Column, to_u64, with_codes};
use super::rows::{self, Rows};
use crate::Value;
use crate::execute::sort::{Direction, compare};

/// The best values of the first sort key that any thread has seen.
pub(in crate::execute) struct Top {
    direction: Direction,
    count: usize,
    /// In order, and at most `count`.
    best: Mutex<Vec<Value>>,
}

impl Top {
    /// None if so many rows are wanted that few could be ruled out.
    pub fn new(direction: Direction, count: usize) -> Option<Self> {
        (1..=100_000).contains(&count).then(|| Self { direction, count, best: Mutex::default() })
    }

    fn order(&self, a: &Value, b: &Value) -> std::cmp::Ordering {
        compare(&[self.direction], std::slice::from_ref(a), std::slice::from_ref(b))
    }

    /// Whether the column's codes are in the sort's order, or its opposite.
    fn follows(&self, column: &Column) -> bool {
        column.domain.is_ordered
            && (self.direction.nulls_first != self.direction.descending || column.domain.first_valued() == 0)
    }

    /// The rows that are no worse than the last of the best so far. Those that tie with it are left to later keys.
    pub(super) fn narrow(&self, column: &Column, rows: Rows) -> Rows {
        let Some(last) = self.best.lock().get(self.count - 1).cloned() else { return rows };
        let domain = &column.domain;
        if self.follows(column) && last.is_valued() {
            let (limit, open) = (Bound::Included(&last), Bound::Unbounded);
            let codes = if self.direction.descending {
                domain.within(limit, open)
            } else {
                domain.within(open, limit)
            };
            return rows::within(column, &rows, codes);
        }
        with_codes!(column, |codes| rows::select(codes, &rows, |code| self
            .order(&domain.value(to_u64(code)), &last)
            .is_le()))
    }

    /// Takes in some rows' values.
    pub(super) fn add(&self, column: &Column, rows: &Rows) {
        let mut values: Vec<_> = if self.follows(column) {
            let codes = with_codes!(column, |codes| self.best_codes(codes, rows));
            codes.into_iter().map(|code| column.domain.value(code).into_owned()).collect()
        } else {
            rows::each(rows).map(|row| column.value(row).into_owned()).collect()
        };
        if values.len() > self.count {
            values.select_nth_unstable_by(self.count, |a, b| self.order(a, b));
            values.truncate(self.count);
        }
        let mut best = self.best.lock();
        best.append(&mut values);
        best.sort_by(|a, b| self.order(a, b));
        best.truncate(self.count);
    }

    fn best_codes<C: Code>(&self, codes: &[C], rows: &Rows) -> Vec<u64> {
        let flip = if self.direction.descending { u64::MAX } else { 0 };
        let (mut best, mut worst) = (Vec::new(), u64::MAX);
        let prune = |best: &mut Vec<u64>| {
            let worst = *best.select_nth_unstable(self.count - 1).1;
            best.truncate(self.count);
            worst
        };
        for range in rows {
            for &code in &codes[range.start as usize..range.end as usize] {
                if to_u64(code) ^ flip < worst || best.len() < self.count {
                    best.push(to_u64(code) ^ flip);
                    if best.len() == 2 * self.count + 64 {
                        worst = prune(&mut best);
                    }
                }
            }
        }
        if best.len() > self.count {
            prune(&mut best);
        }
        best.into_iter().map(|rank| rank ^ flip).collect()
    }
}

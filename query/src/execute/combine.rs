//! UNION, INTERSECT and EXCEPT.

use foldhash::{HashMap, HashSet};

use super::{Emit, Flow, MORE, Runner, go_on};
use crate::Value;
use crate::budget::with_stack;
use crate::plan::Query;
use crate::syntax::{SetOperation, SetOperator};

impl<'a> Runner<'a> {
    pub(super) fn combine(
        &mut self,
        first: &Query,
        others: &[(SetOperation, Query)],
        emit: Emit<'_, 'a>,
    ) -> Flow {
        let Some((&(operation, _), _)) = others.split_last() else { return self.query(first, emit) };
        let mut memory = self.budget().reservation();
        let mut seen = HashSet::default();
        let mut put = |runner: &mut Self, row: Value| {
            if !operation.all {
                let row = runner.admit(row.clone())?;
                if seen.contains(&row) {
                    return MORE;
                }
                memory.hold(std::slice::from_ref(&row))?;
                seen.insert(row);
            }
            emit(runner, row)
        };
        if operation.operator == SetOperator::Union {
            // A run of like unions is one loop, so that a row does not pass through each of them.
            let is_covered =
                |other: &SetOperation| other.operator == SetOperator::Union && (other.all || !operation.all);
            let (earlier, run) = others.split_at(
                others.iter().rposition(|(other, _)| !is_covered(other)).map_or(0, |last| last + 1),
            );
            go_on!(with_stack(|| self.combine(first, earlier, &mut put)));
            for (_, query) in run {
                go_on!(self.query(query, &mut put));
            }
            return MORE;
        }
        let (earlier, right) = (&others[..others.len() - 1], &others[others.len() - 1].1);
        let (mut counts, mut memory) = (HashMap::<Value, usize>::default(), self.budget().reservation());
        let _ = self.query(right, &mut |_, row| {
            memory.hold(std::slice::from_ref(&row))?;
            *counts.entry(row).or_default() += 1;
            MORE
        })?;
        with_stack(|| {
            self.combine(first, earlier, &mut |runner, row| {
                let row = runner.admit(row)?;
                let count = counts.get_mut(&row).filter(|count| **count > 0);
                let is_in_both = count.map(|count| *count -= usize::from(operation.all)).is_some();
                if is_in_both == (operation.operator == SetOperator::Intersect) {
                    put(runner, row)
                } else {
                    MORE
                }
            })
        })
    }
}

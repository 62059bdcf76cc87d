//! UNION, INTERSECT and EXCEPT.

use super::{Emit, Flow, MORE, Runner, go_on};
use crate::Value;
use crate::budget::with_stack;
use crate::plan::Query;
use crate::spill::{Rule, Sieve};
use crate::syntax::{SetOperation, SetOperator};

impl<'a> Runner<'a> {
    pub(super) fn combine(
        &mut self,
        first: &Query,
        others: &[(SetOperation, Query)],
        emit: Emit<'_, 'a>,
    ) -> Flow {
        let Some(((operation, right), earlier)) = others.split_last() else { return self.query(first, emit) };
        let rule = match (operation.operator, operation.all) {
            (SetOperator::Union, true) => return self.unite(first, others, true, emit),
            (SetOperator::Union, false) => {
                let sieve = Sieve::new(self.context, Rule::Except);
                return self.sift(sieve, &mut |runner, emit| runner.unite(first, others, false, emit), emit);
            }
            (SetOperator::Intersect, true) => Rule::IntersectAll,
            (SetOperator::Intersect, false) => Rule::Intersect,
            (SetOperator::Except, true) => Rule::ExceptAll,
            (SetOperator::Except, false) => Rule::Except,
        };
        let mut sieve = Sieve::new(self.context, rule);
        let _ = self.query(right, &mut |runner, row| sieve.note(&runner.admit(row)?).and(MORE))?;
        with_stack(|| self.sift(sieve, &mut |runner, emit| runner.combine(first, earlier, emit), emit))
    }

    /// A run of like unions is one loop, so that a row does not pass through each of them.
    fn unite(
        &mut self,
        first: &Query,
        others: &[(SetOperation, Query)],
        all: bool,
        emit: Emit<'_, 'a>,
    ) -> Flow {
        let is_covered = |other: &SetOperation| other.operator == SetOperator::Union && (other.all || !all);
        let (earlier, run) = others
            .split_at(others.iter().rposition(|(other, _)| !is_covered(other)).map_or(0, |last| last + 1));
        go_on!(with_stack(|| self.combine(first, earlier, emit)));
        for (_, query) in run {
            go_on!(self.query(query, emit));
        }
        MORE
    }

    /// Gives those of the source's rows that pass.
    pub(super) fn sift(
        &mut self,
        mut sieve: Sieve<'a>,
        source: &mut dyn FnMut(&mut Self, Emit<'_, 'a>) -> Flow,
        emit: Emit<'_, 'a>,
    ) -> Flow {
        go_on!(source(self, &mut |runner, row| {
            let row = runner.admit(row)?;
            if sieve.offer(&row, Value::default)? { emit(runner, row) } else { MORE }
        }));
        sieve.finish(&mut |row, _| emit(self, row))
    }
}

//! Finds blocks that use only the first row of each group or partition, such as each device's latest reading.

use super::pipeline::{Best, Test};
use super::vectorize::Maker;
use super::{Aggregation, Block, Expr, Group, Operator, Windows};
use crate::functions::aggregates::Aggregate;
use crate::syntax::Binary;

impl Maker<'_> {
    /// Adds a last test that drops the other rows. Returns whether it has.
    pub(super) fn keep_best(&mut self, block: &Block) -> bool {
        let test = self.attempt(|maker| match (&block.group, &block.windows) {
            _ if !maker.pipeline.is_complete => None,
            (Some(group), _) => maker.best_of_groups(group),
            (None, windows) => maker.best_of_partitions(windows.as_ref()?),
        });
        test.map(|test| self.pipeline.tests.push(test)).is_some()
    }

    /// For `MAX([a, …])` or `MIN([a, …])`.
    pub(super) fn leading(&mut self, call: &Aggregation) -> Option<Best> {
        let is_most = call.function == Aggregate::Max;
        let first = items(call)?.first().filter(|_| is_most || call.function == Aggregate::Min)?;
        Some(Best { node: self.node(first)?, is_most })
    }

    /// Only where an array has a whole element, as in `MAX([r.ts, r])`. Columns serve the others better.
    fn best_of_groups(&mut self, group: &Group) -> Option<Test> {
        let calls = group.aggregates.iter().map(|(_, call)| call);
        let is_whole = |item: &Expr| self.roots().any(|root| *item == Expr::Variable(root));
        calls.clone().filter_map(items).flatten().any(is_whole).then_some(())?;
        let bests =
            calls.map(|call| self.leading(call).filter(|_| call.filter.is_none())).collect::<Option<_>>()?;
        Some(Test::Best(self.nodes(group.keys.iter().map(|(_, key)| key))?, bests))
    }

    /// A row that is not first in its block is not first of all, and the ranks of those that are do not depend on it.
    fn best_of_partitions(&mut self, windows: &Windows) -> Option<Test> {
        let [pass] = &windows.passes()[..] else { return None };
        let only_ranks = pass.iter().all(|(_, call)| call.function.is_rank());
        (only_ranks && windows.conditions.iter().any(wants_first)).then_some(())?;
        let (_, call) = pass[0];
        let term = call.order.first().filter(|term| term.nulls.is_none())?;
        let is_most = match &term.direction {
            None => false,
            Some(Expr::Constant(word)) => word.as_str()?.eq_ignore_ascii_case("desc"),
            Some(_) => return None,
        };
        let best = Best { node: self.node(&term.value)?, is_most };
        Some(Test::Best(self.nodes(call.partition.iter())?, vec![best]))
    }
}

fn items(call: &Aggregation) -> Option<&[Expr]> {
    if let Expr::Operation(Operator::Array, items) = &call.argument { Some(items) } else { None }
}

/// Whether a condition on a rank holds for none after 1.
fn wants_first(condition: &Expr) -> bool {
    let Expr::Operation(Operator::Binary(order), operands) = condition else { return false };
    let [Expr::Variable(_), Expr::Constant(limit)] = &operands[..] else { return false };
    matches!(
        (order, limit.as_i64()),
        (Binary::Equal | Binary::LessOrEqual, Some(1)) | (Binary::Less, Some(2))
    )
}

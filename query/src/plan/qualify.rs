//! Lets a subquery drop the rows whose window results its user will refuse, such as all but each device's latest.

use super::{Block, Body, Expr, Join, Operator, Part, Slot, Source};
use crate::syntax::Binary;

/// Gives the windows of a join's subquery a copy of each condition that compares one of their results with a constant.
pub(super) fn qualify(join: &mut Join) {
    let Source::Query(query) = &mut join.source else { return };
    let Body::Block(block) = &query.body else { return };
    if block.limit.is_some() || block.offset.is_some() {
        return;
    }
    let conditions = Vec::from_iter(join.on.iter().filter_map(|it| on_results(it, join.slot, block)));
    if !conditions.is_empty()
        && !Part::Query(query).is_volatile()
        && let Body::Block(block) = &mut query.body
        && let Some(windows) = &mut block.windows
    {
        windows.conditions = conditions;
    }
}

/// A condition on the block's results, which are in `row`, as one on the slots of its window calls.
fn on_results(condition: &Expr, row: Slot, block: &Block) -> Option<Expr> {
    use Binary::*;
    let Expr::Operation(
        operator @ Operator::Binary(Equal | Less | LessOrEqual | Greater | GreaterOrEqual),
        operands,
    ) = condition
    else {
        return None;
    };
    let (record, is_merged) = match &block.result {
        Expr::Operation(Operator::Merge, parts) => (parts.last()?, true),
        record => (record, false),
    };
    let Expr::Operation(Operator::Record(names), values) = record else { return None };
    let calls = &block.windows.as_ref()?.calls;
    let inner = |operand: &Expr| match operand {
        Expr::Constant(_) => Some(operand.clone()),
        Expr::Field(base, name) if **base == Expr::Variable(row) => {
            let value = block.unaliased(&values[names.iter().position(|other| other == name)?]);
            let (_, call) = calls.iter().find(|(slot, _)| *value == Expr::Variable(*slot))?;
            // Were it MISSING, a field of that name from `*` would show through.
            (!is_merged || call.function.is_rank()).then(|| value.clone())
        }
        _ => None,
    };
    Some(Expr::Operation(operator.clone(), operands.iter().map(inner).collect::<Option<_>>()?))
}

//! Finds the blocks whose users take like results as one: the operands of set operations, and the subqueries of IN.

use super::{Body, Query};
use crate::budget::with_stack;
use crate::syntax::SetOperator;

/// `are_ignored` says whether the query's own user takes like results as one.
pub(super) fn note_ignored(query: &mut Query, mut are_ignored: bool) {
    with_stack(|| match &mut query.body {
        Body::Block(block) => {
            block.may_drop_repeats |=
                are_ignored && block.order.is_empty() && block.offset.is_none() && block.limit.is_none()
        }
        Body::Combined(first, others) => {
            for (operation, right) in others.iter_mut().rev() {
                // What EXCEPT ALL leaves depends on how often each side has it.
                are_ignored = !operation.all || are_ignored && operation.operator != SetOperator::Except;
                note_ignored(right, are_ignored);
            }
            note_ignored(first, are_ignored);
        }
    });
}

//! Has each branch of a UNION ALL do its user's filtering, grouping or choice of first rows, where its columns are at hand.

use super::{Block, Body, Expr, Group, Join, Query, Source, Step};
use crate::syntax::SetOperator;

/// Each gets a copy of its user's clauses.
const MAX_BRANCHES: usize = 32;

impl Query {
    /// If it is nothing but a UNION ALL.
    pub(super) fn branches(&mut self) -> Option<Vec<&mut Self>> {
        let Body::Combined(first, others) = &mut self.body else { return None };
        others.iter().all(|(it, _)| it.operator == SetOperator::Union && it.all).then_some(())?;
        Some([&mut **first].into_iter().chain(others.iter_mut().map(|(_, query)| query)).collect())
    }
}

impl Block {
    /// The blocks whose groups make up this one's, if it has handed its grouping to them.
    pub fn grouping_branches(&self) -> Option<Vec<(&Self, &Group)>> {
        let [Step::Join(join)] = &self.steps[..] else { return None };
        let Source::Query(Query { body: Body::Combined(first, others), .. }) = &join.source else {
            return None;
        };
        let branches = [&**first].into_iter().chain(others.iter().map(|(_, query)| query));
        branches
            .map(|query| match &query.body {
                Body::Block(block) if block.is_branch => Some((&**block, block.group.as_ref()?)),
                _ => None,
            })
            .collect()
    }
}

/// The query must be neither correlated nor volatile.
pub(super) fn hand_to_branches(query: &mut Query) -> Option<()> {
    let Body::Block(block) = &mut query.body else { return None };
    let (slot, count) = match block.steps.first_mut().filter(|_| !block.is_branch)? {
        Step::Join(join) if join.on.is_empty() && join.meta.is_none() && !join.outer && !join.nest => {
            (join.slot, union_in(join)?.len())
        }
        _ => return None,
    };
    (count <= MAX_BRANCHES).then_some(())?;
    let share = Block { is_branch: true, ..share_of(block, Expr::Variable(slot))? };
    let as_query = |block: Block| Query { slots: query.slots.clone(), body: Body::Block(Box::new(block)) };
    // A copy of a subquery would run once more, and could be copied again within.
    let mut is_light = true;
    as_query(share.clone()).parts(&mut |part| is_light &= part.is_light());
    is_light.then_some(())?;

    block.steps.truncate(1);
    let Step::Join(join) = &mut block.steps[0] else { unreachable!("it has a first source") };
    for branch in union_in(join)? {
        let mut share = share.clone();
        share.steps.insert(0, Step::Join(Box::new(Join::inner(Source::Query(branch.clone()), slot))));
        *branch = as_query(share);
    }
    Some(())
}

fn union_in(join: &mut Join) -> Option<Vec<&mut Query>> {
    if let Source::Query(query) = &mut join.source { query.branches() } else { None }
}

/// What a branch can do for a block, after its first step.
fn share_of(block: &Block, row: Expr) -> Option<Block> {
    let later = &block.steps[1..];
    if let Some(group) = &block.group {
        let group = Some(Group { steps: Vec::new(), ..group.clone() });
        return Some(Block { group, ..Block::new(later.to_vec(), Expr::MISSING) });
    }
    later.iter().all(|step| matches!(step, Step::Filter(_))).then_some(())?;
    let filtered = Block::new(later.to_vec(), row);
    match rows_kept(block) {
        Some(kept) => Some(Block {
            aliases: block.aliases.clone(),
            order: block.order.clone(),
            limit: Some(Expr::Constant(kept.into())),
            ..filtered
        }),
        None => (!later.is_empty()).then_some(filtered),
    }
}

/// How many of the rows that sort first are used, if that is known.
fn rows_kept(block: &Block) -> Option<u32> {
    let count = |expr: &Expr| match expr {
        Expr::Constant(value) => u32::try_from(value.as_i64()?).ok(),
        _ => None,
    };
    (!block.order.is_empty() && !block.distinct && block.windows.is_none()).then_some(())?;
    count(block.limit.as_ref()?)?.checked_add(block.offset.as_ref().map_or(Some(0), count)?)
}

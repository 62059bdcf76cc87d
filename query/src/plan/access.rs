//! How a join reads its source: by key, by key range, or once into a hash table.

use super::{
    Access, Block, Expr, Join, KeyBound, Layout, Operator, Part, Slot, Slots, SortKey, Source, Step, Table,
};
use crate::syntax::Binary;

const MAX_COPIED_SUBQUERIES: usize = 4;

/// What conditions say of a source's keys, if anything. `unset` has the slots that have no values yet.
///
/// The conditions stay, so the keys that are read need only include those that match.
pub(super) fn by_key(join: &Join, conditions: &[&Expr], unset: &Slots) -> Option<Access> {
    let keys = KeyConditions { id: id_of(join.meta?), own: unset };
    if let Some(lists) = conditions.iter().find_map(|condition| keys.lists(condition)) {
        return Some(Access::KeySet(lists));
    }
    let mut ranges = keys.ranges(conditions.iter().copied());
    if ranges.len() > 1 {
        Some(Access::Ranges(ranges))
    } else {
        ranges.pop().filter(|it| !it.is_empty()).map(Access::Range)
    }
}

/// Has the source read once into a hash table, if it can be. `block` has the slots of the join's own SELECT.
pub(super) fn add_table(join: &mut Join, block: &Slots, is_first: bool, layout: &mut Layout) {
    if matches!(join.source, Source::Unnest(_))
        || is_first && join.on.iter().all(is_no_join_key)
        || matches!(&join.source, Source::Collection(scan) if matches!(&scan.access, Access::Index(it) if it.order.is_some()))
    {
        return;
    }
    let own: Slots = join.slots().collect();
    let mut inputs = join.source.inputs();
    let mut is_volatile = false;
    join.source.parts(&mut |part| is_volatile |= part.is_volatile());
    let is_by_key =
        matches!(&join.source, Source::Collection(scan) if !matches!(scan.access, Access::Range(_)));
    if !inputs.is_disjoint(block) || !inputs.is_empty() && (is_volatile || is_first && is_by_key) {
        return;
    }

    let (mut filters, mut keys, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for mut condition in join.on.iter().cloned() {
        if Part::Expr(&mut condition).is_volatile() {
            rest.push(condition);
        } else if condition.inputs().is_subset(&own) {
            filters.push(condition);
        } else if let Some(pair) = equality(&mut condition, &own) {
            keys.push(pair);
        } else {
            rest.push(condition);
        }
    }
    // A first source gains from a table only if a correlated subquery looks things up in it.
    if !is_first || !keys.is_empty() {
        inputs.retain(|slot| !own.contains(slot));
        join.on = rest;
        join.table = Some(Table {
            memo: layout.memo(),
            inputs: inputs.into_iter().collect(),
            is_volatile,
            filters,
            keys,
        });
    }
}

/// Whether a condition plainly is not `a = b` with variables on both sides.
pub(super) fn is_no_join_key(condition: &Expr) -> bool {
    !matches!(condition, Expr::Operation(Operator::Binary(Binary::Equal), sides) if !sides.iter().any(|it| matches!(it, Expr::Constant(_))))
}

/// The sides of `a = b`, if the first depends only on `own` and the second not at all.
pub(super) fn equality(condition: &mut Expr, own: &Slots) -> Option<(Expr, Expr)> {
    let Expr::Operation(Operator::Binary(Binary::Equal), operands) = condition else { return None };
    let [left, right] = &mut operands[..] else { return None };
    let fits = |ours: &mut Expr, theirs: &mut Expr| {
        let inputs = ours.inputs();
        (!inputs.is_empty() && inputs.is_subset(own) && theirs.inputs().is_disjoint(own))
            .then(|| (ours.take(), theirs.take()))
    };
    fits(left, right).or_else(|| fits(right, left))
}

/// Whether an expression may be worked out once more, before its condition. Copying subqueries that are within others
/// would double the plan at each level.
pub(super) fn may_be_copied(expr: &mut Expr) -> bool {
    let mut subqueries = 0;
    expr.walk(&mut |expr| {
        subqueries += usize::from(matches!(expr, Expr::Subquery(_)));
        true
    });
    subqueries <= MAX_COPIED_SUBQUERIES && !Part::Expr(expr).is_volatile()
}

pub(super) fn id_of(meta: Slot) -> Expr {
    Expr::Variable(meta).field("id")
}

/// Finds what conditions say about a source's keys.
struct KeyConditions<'a> {
    id: Expr,
    own: &'a Slots,
}

impl KeyConditions<'_> {
    /// A copy of `expr`, if it can be worked out before the source is read.
    fn known(&self, expr: &Expr) -> Option<Expr> {
        let mut expr = expr.clone();
        (expr.inputs().is_disjoint(self.own) && may_be_copied(&mut expr)).then_some(expr)
    }

    /// Arrays that between them hold every key that meets the condition.
    fn lists(&self, condition: &Expr) -> Option<Vec<Expr>> {
        let Expr::Operation(operator, operands) = condition else { return None };
        match (operator, &operands[..]) {
            (Operator::Binary(Binary::Equal), [id, key] | [key, id]) if *id == self.id => {
                Some(vec![Expr::Operation(Operator::Array, vec![self.known(key)?])])
            }
            (Operator::InSet(_), [id, keys]) if *id == self.id => Some(vec![self.known(keys)?]),
            (Operator::And, parts) => parts.iter().find_map(|part| self.lists(part)),
            (Operator::Or, parts) => {
                Some(parts.iter().map(|part| self.lists(part)).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Ranges that between them hold every key that meets all of the conditions.
    fn ranges<'e>(&self, conditions: impl Iterator<Item = &'e Expr>) -> Vec<Vec<(KeyBound, Expr)>> {
        let (mut common, mut ranges) = (Vec::new(), None);
        for condition in conditions {
            let mut found = match condition {
                Expr::Operation(Operator::And, parts) => self.ranges(parts.iter()),
                Expr::Operation(Operator::Or, parts) => {
                    parts.iter().flat_map(|part| self.ranges(std::slice::from_ref(part).iter())).collect()
                }
                Expr::Operation(Operator::InSet(_), sides) if sides[0] == self.id => match &sides[1] {
                    Expr::Constant(crate::Value::Array(keys)) => {
                        let only = |key: &crate::Value| {
                            [KeyBound::AtLeast, KeyBound::AtMost].map(|it| (it, Expr::Constant(key.clone())))
                        };
                        keys.iter().map(|key| only(key).to_vec()).collect()
                    }
                    _ => continue,
                },
                _ => vec![self.bounds(condition)],
            };
            match &mut found[..] {
                [only] => common.append(only),
                all if all.is_empty() || all.iter().any(Vec::is_empty) => {}
                _ => _ = ranges.get_or_insert(found),
            }
        }
        let mut ranges = ranges.unwrap_or(vec![Vec::new()]);
        ranges.iter_mut().for_each(|bounds| bounds.extend_from_slice(&common));
        ranges
    }

    fn bounds(&self, condition: &Expr) -> Vec<(KeyBound, Expr)> {
        use Binary::{Greater, GreaterOrEqual, Less, LessOrEqual};
        use KeyBound::{AtLeast, AtMost};
        let Expr::Operation(operator, operands) = condition else { return Vec::new() };
        let bounds = match (operator, &operands[..]) {
            (Operator::Binary(Greater | GreaterOrEqual), [high, low])
            | (Operator::Binary(Less | LessOrEqual), [low, high]) => {
                [(*high == self.id).then_some((AtLeast, low)), (*low == self.id).then_some((AtMost, high))]
            }
            (Operator::Binary(Binary::Equal), [id, key] | [key, id]) if *id == self.id => {
                [Some((AtLeast, key)), Some((AtMost, key))]
            }
            (Operator::Between, [id, low, high]) if *id == self.id => {
                [Some((AtLeast, low)), Some((AtMost, high))]
            }
            (Operator::Like, [id, pattern]) if *id == self.id => [Some((KeyBound::Like, pattern)), None],
            _ => [None, None],
        };
        bounds.into_iter().flatten().filter_map(|(bound, expr)| Some((bound, self.known(expr)?))).collect()
    }
}

/// Whether the block is to be sorted by the key of its first source, and reads that in key order anyway.
pub(super) fn is_in_key_order(block: &Block) -> bool {
    let first =
        block.steps.iter().find_map(|step| if let Step::Join(join) = step { Some(join) } else { None });
    first.is_some_and(|join| {
        matches!(&join.source, Source::Collection(scan) if !matches!(scan.access, Access::Keys(_) | Access::Index(_)))
            && sorts_by_key(block, join)
    })
}

pub(super) fn sorts_by_key(block: &Block, join: &Join) -> bool {
    let Some(meta) = &join.meta else { return false };
    let [SortKey { value, direction, nulls: None }] = &block.order[..] else { return false };
    let alias = block.aliases.iter().find(|(slot, _)| *value == Expr::Variable(*slot));
    *alias.map_or(value, |(_, value)| value) == id_of(*meta)
        && direction.as_ref().is_none_or(|direction| *direction == Expr::Constant("asc".into()))
        && block.group.is_none()
        && block.windows.is_none()
}

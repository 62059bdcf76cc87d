//! How a join reads its source: by key, by key range, or once into a hash table.

use super::{
    Access, Block, Expr, Join, KeyBound, Layout, Operator, Part, Slot, Slots, SortKey, Source, Step, Table,
};
use crate::syntax::Binary;

/// `block` has the slots of the join's own SELECT.
pub(super) fn choose(join: &mut Join, block: &Slots, is_first: bool, layout: &mut Layout) {
    let own: Slots = join.slots().collect();
    if let (Source::Collection(scan), Some(meta)) = (&mut join.source, join.meta)
        && let Access::Range(bounds) = &mut scan.access
    {
        // The conditions stay, so the keys that are read need only include those that match.
        let keys = KeyConditions { id: id_of(meta), own: &own };
        match join.on.iter().find_map(|condition| keys.lists(condition)) {
            Some(lists) => scan.access = Access::KeySet(lists),
            None => bounds.extend(join.on.iter().flat_map(|condition| keys.bounds(condition))),
        }
    }
    let mut inputs = join.source.inputs();
    let mut is_volatile = false;
    join.source.parts(&mut |part| is_volatile |= part.is_volatile());
    let is_by_key =
        matches!(&join.source, Source::Collection(scan) if !matches!(scan.access, Access::Range(_)));
    if matches!(join.source, Source::Unnest(_))
        || !inputs.is_disjoint(block)
        || !inputs.is_empty() && (is_volatile || is_first && is_by_key)
    {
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
        join.table = Some(Table { memo: layout.memo(), inputs: inputs.into_iter().collect(), filters, keys });
    }
}

/// The sides of `a = b`, if the first depends only on `own` and the second not at all.
fn equality(condition: &mut Expr, own: &Slots) -> Option<(Expr, Expr)> {
    let Expr::Operation(Operator::Binary(Binary::Equal), operands) = condition else { return None };
    let [left, right] = &mut operands[..] else { return None };
    let fits = |ours: &mut Expr, theirs: &mut Expr| {
        let inputs = ours.inputs();
        (!inputs.is_empty() && inputs.is_subset(own) && theirs.inputs().is_disjoint(own))
            .then(|| (ours.take(), theirs.take()))
    };
    fits(left, right).or_else(|| fits(right, left))
}

fn id_of(meta: Slot) -> Expr {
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
        (expr.inputs().is_disjoint(self.own) && !Part::Expr(&mut expr).is_volatile()).then_some(expr)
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

    fn bounds(&self, condition: &Expr) -> Vec<(KeyBound, Expr)> {
        use Binary::{Greater, GreaterOrEqual, Less, LessOrEqual};
        use KeyBound::{AtLeast, AtMost};
        let Expr::Operation(operator, operands) = condition else { return Vec::new() };
        let bounds = match (operator, &operands[..]) {
            (Operator::Binary(Greater | GreaterOrEqual), [high, low])
            | (Operator::Binary(Less | LessOrEqual), [low, high]) => {
                [(*high == self.id).then_some((AtLeast, low)), (*low == self.id).then_some((AtMost, high))]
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
    let Some(Join { source: Source::Collection(scan), meta: Some(meta), .. }) = first.map(|join| &**join)
    else {
        return false;
    };
    let [SortKey { value, direction, nulls: None }] = &block.order[..] else { return false };
    let alias = block.aliases.iter().find(|(slot, _)| *value == Expr::Variable(*slot));
    *alias.map_or(value, |(_, value)| value) == id_of(*meta)
        && direction.as_ref().is_none_or(|direction| *direction == Expr::Constant("asc".into()))
        && !matches!(scan.access, Access::Keys(_))
        && block.group.is_none()
        && block.windows.is_none()
}

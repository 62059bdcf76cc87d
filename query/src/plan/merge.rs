//! Merges a subquery that only renames and filters into the SELECT that reads it, so that the two are planned as one.

use super::{Block, Body, Expr, Layout, Numeric, Operator, Part, Query, Slot, Source, Step};
use crate::Text;
use crate::syntax::{Binary, Unary};

// Each merge copies paths into their uses, so these keep a plan within a fixed multiple of its statement.
const MAX_MERGES: usize = 3;
const MAX_PARTS: usize = 3;
const MAX_PATH: usize = 8;

/// Call it before the query's parts are optimised.
pub(super) fn merge_sources(query: &mut Query, layout: &mut Layout) {
    let Body::Block(block) = &mut query.body else { return };
    // One that runs for many outer rows does better to keep its source's rows.
    if !matches!(first_source(block), Some(Source::Query(_) | Source::Values(Expr::Variable(_))))
        || !Part::Query(query).inputs().is_empty()
    {
        return;
    }
    if !Part::Query(query).is_volatile() {
        (0..MAX_MERGES).try_for_each(|_| inline_with(query));
        (0..MAX_MERGES).try_for_each(|_| merge_first(query, layout));
        super::branches::hand_to_branches(query);
    }
}

fn block_of(query: &mut Query) -> Option<&mut Block> {
    if let Body::Block(block) = &mut query.body { Some(block) } else { None }
}

fn first_source(block: &mut Block) -> Option<&mut Source> {
    match block.steps.first_mut()? {
        Step::Join(join) if !join.outer && !join.nest && join.meta.is_none() => Some(&mut join.source),
        _ => None,
    }
}

fn uses(query: &mut Query, slot: Slot) -> usize {
    let mut count = 0;
    Part::Query(query).walk(&mut |expr| {
        count += usize::from(*expr == Expr::Variable(slot));
        true
    });
    count
}

fn gives_objects(query: &mut Query) -> bool {
    let is_of_objects = |query: &mut Query| {
        block_of(query).is_some_and(|block| {
            matches!(block.result, Expr::Operation(Operator::Record(_) | Operator::Merge, _))
        })
    };
    is_of_objects(query) || query.branches().is_some_and(|branches| branches.into_iter().all(is_of_objects))
}

/// The first source, or that of the subquery which is the first source, and so on.
fn innermost_source(block: &mut Block) -> Option<&mut Source> {
    match first_source(block)? {
        Source::Query(query) => innermost_source(block_of(query)?),
        source => Some(source),
    }
}

/// Reads a WITH's query in place of its array, if the innermost source is its only use.
fn inline_with(query: &mut Query) -> Option<()> {
    let &mut Source::Values(Expr::Variable(slot)) = innermost_source(block_of(query)?)? else { return None };
    let is_used_once = uses(query, slot) == 1;
    let block = block_of(query).filter(|_| is_used_once)?;
    let place = block.with.iter().position(|(other, _)| *other == slot)?;
    let Expr::Subquery(subquery) = &mut block.with[place].1 else { return None };
    (subquery.recursion.is_none() && gives_objects(&mut subquery.query)).then_some(())?;
    let Expr::Subquery(subquery) = block.with.remove(place).1 else { return None };
    *innermost_source(block)? = Source::Query(subquery.query);
    Some(())
}

/// Puts the steps of a subquery that is the first source in its place.
fn merge_first(query: &mut Query, layout: &mut Layout) -> Option<()> {
    let block = block_of(query)?;
    let [Step::Join(first), later @ ..] = &mut block.steps[..] else { return None };
    let mut is_safe = first.on.iter_mut().all(is_harmless);
    later.iter_mut().for_each(|step| {
        step.parts(&mut |part| match part {
            Part::Expr(expr) => is_safe &= is_harmless(expr),
            query => is_safe &= query.inputs().is_empty(),
        })
    });
    let is_joined = later.iter().any(|step| matches!(step, Step::Join(_)));
    let Source::Query(inner) = first_source(block).filter(|_| is_safe)? else { return None };
    let inner = block_of(inner).filter(|inner| is_plain(inner))?;
    let (mut result, mut lets) = (inner.result.clone(), Vec::new());
    name_parts(&mut result, &mut lets, layout);
    // In another order of joins, a LET could be worked out for many more rows.
    if is_joined && inner.steps.iter().chain(&lets).any(|step| matches!(step, Step::Let(..))) {
        return None;
    }
    let steps = Vec::from_iter(inner.steps.drain(..).chain(lets));
    let Step::Join(join) = block.steps.remove(0) else { unreachable!("it has a first source") };
    let own = steps.len();
    block.steps.splice(..0, steps.into_iter().chain(join.on.into_iter().map(Step::Filter)));
    Part::Query(query).walk(&mut |expr| match expr {
        Expr::Field(base, name) if **base == Expr::Variable(join.slot) => {
            *expr = field_of(&result, name);
            false
        }
        _ => true,
    });
    let is_used_whole = uses(query, join.slot) > 0;
    let block = block_of(query)?;
    if is_used_whole {
        block.steps.insert(own, Step::Let(join.slot, result));
    }
    if let (Some(windows), None) = (&mut block.windows, &block.group) {
        windows.row = block.steps.iter().flat_map(Step::slots).collect();
    }
    Some(())
}

/// Whether it is quick and cannot fail, so that it may be worked out for rows that the subquery would have dropped.
fn is_harmless(expr: &mut Expr) -> bool {
    let mut is_harmless = true;
    expr.walk(&mut |inner| {
        is_harmless &= match inner {
            Expr::Constant(_) | Expr::Variable(_) | Expr::Field(..) => true,
            Expr::Operation(operator, operands) => is_harmless_operation(operator, operands),
            Expr::Subquery(_) => inner.inputs().is_empty(),
            Expr::Comprehension(_) => false,
        };
        is_harmless && !matches!(inner, Expr::Subquery(_))
    });
    is_harmless
}

pub(super) fn is_harmless_operation(operator: &Operator, operands: &[Expr]) -> bool {
    use Operator::{And, Array, Between, Element, Like, Or};
    match operator {
        And | Or | Between | Array | Element | Operator::Unary(_) | Operator::Binary(Binary::In) => true,
        Like => operands[1..].iter().all(|it| matches!(it, Expr::Constant(_))),
        _ => Numeric::of(operator).is_some(),
    }
}

/// Leaves only paths in a result, so that each of its parts is still worked out once for a row.
fn name_parts(result: &mut Expr, lets: &mut Vec<Step>, layout: &mut Layout) {
    let parts = match result {
        Expr::Operation(Operator::Merge, parts) if parts.len() <= MAX_PARTS => &mut parts[..],
        whole => std::slice::from_mut(whole),
    };
    let values = parts.iter_mut().flat_map(|part| match part {
        Expr::Operation(Operator::Record(_), values) => &mut values[..],
        whole => std::slice::from_mut(whole),
    });
    for value in values.filter(|value| !is_path(value, MAX_PATH)) {
        let slot = layout.slot(layout.show(value));
        lets.push(Step::Let(slot, std::mem::replace(value, Expr::Variable(slot))));
    }
}

/// A field of such a result.
fn field_of(result: &Expr, name: &Text) -> Expr {
    match result {
        Expr::Operation(Operator::Record(names), values) => {
            names.iter().position(|it| it == name).map_or(Expr::MISSING, |at| values[at].clone())
        }
        Expr::Operation(Operator::Merge, parts) => {
            let fields =
                parts.iter().map(|part| field_of(part, name)).filter(|field| *field != Expr::MISSING);
            let over = |earlier: Expr, later: Expr| {
                let is_missing = Expr::Operation(Operator::Unary(Unary::IsMissing), vec![later.clone()]);
                Expr::Operation(Operator::Case { subject: false }, vec![is_missing, earlier, later])
            };
            fields.reduce(over).unwrap_or(Expr::MISSING)
        }
        path => path.clone().field(name.clone()),
    }
}

fn is_plain(block: &Block) -> bool {
    matches!(block, Block { offset: None, limit: None, group: None, windows: None, distinct: false, .. })
        && matches!(block.steps[..], [Step::Join(_), ..])
        && block.with.is_empty()
        && block.order.is_empty()
}

fn is_path(expr: &Expr, most_fields: usize) -> bool {
    match expr {
        Expr::Field(base, _) => most_fields > 0 && is_path(base, most_fields - 1),
        _ => matches!(expr, Expr::Variable(_)),
    }
}

//! Merges a subquery that only renames and filters into the SELECT that reads it, so that the two are planned as one.

use super::{Block, Body, Expr, Layout, Operator, Part, Query, Slot, Source, Step};
use crate::Text;
use crate::syntax::Unary;

/// Call it before the query's parts are optimised.
pub(super) fn merge_sources(query: &mut Query, layout: &mut Layout) {
    let Body::Block(block) = &mut query.body else { return };
    // One that runs for many outer rows does better to keep its source's rows.
    if !matches!(first_source(block), Some(Source::Query(_) | Source::Values(Expr::Variable(_))))
        || !Part::Query(query).inputs().is_empty()
    {
        return;
    }
    while inline_with(query).is_some() {}
    while merge_first(query, layout).is_some() {}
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

/// Whether its rows are objects, and making them has no effect.
fn gives_objects(query: &mut Query) -> bool {
    block_of(query).is_some_and(|block| {
        matches!(block.result, Expr::Operation(Operator::Record(_) | Operator::Merge, _))
    }) && !Part::Query(query).is_volatile()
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
    let Source::Query(inner) = first_source(block)? else { return None };
    (!Part::Query(inner).is_volatile()).then_some(())?;
    let inner = block_of(inner).filter(|inner| is_plain(inner))?;
    let (mut steps, mut result) = (std::mem::take(&mut inner.steps), inner.result.take());
    let Step::Join(join) = block.steps.remove(0) else { unreachable!("it has a first source") };
    name_parts(&mut result, &mut steps, layout);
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

/// Leaves only paths in a result, so that each of its parts is still worked out once for a row.
fn name_parts(result: &mut Expr, steps: &mut Vec<Step>, layout: &mut Layout) {
    match result {
        Expr::Operation(Operator::Record(_) | Operator::Merge, parts) => {
            parts.iter_mut().for_each(|part| name_parts(part, steps, layout));
        }
        _ if is_path(result) => {}
        _ => {
            let slot = layout.slot(layout.show(result));
            steps.push(Step::Let(slot, std::mem::replace(result, Expr::Variable(slot))));
        }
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

fn is_path(expr: &Expr) -> bool {
    match expr {
        Expr::Field(base, _) => is_path(base),
        _ => matches!(expr, Expr::Variable(_)),
    }
}

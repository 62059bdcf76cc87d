//! Visiting the expressions of a plan.

use std::collections::BTreeSet;

use super::{
    Access, Action, Block, Body, Change, Expr, Join, Query, Slot, SortKey, Source, Step, WindowCall, Work,
};
use crate::budget::with_stack;
use crate::syntax::FrameBound;

pub(crate) type Slots = BTreeSet<Slot>;

/// One level of a tree: the expressions and queries directly inside something.
pub(crate) enum Part<'a> {
    Expr(&'a mut Expr),
    Query(&'a mut Query),
}

type Visit<'v> = &'v mut dyn FnMut(Part<'_>);

fn each<'a>(exprs: impl IntoIterator<Item = &'a mut Expr>, visit: Visit) {
    exprs.into_iter().for_each(|expr| visit(Part::Expr(expr)));
}

fn values(named: &mut [(Slot, Expr)]) -> impl Iterator<Item = &mut Expr> {
    named.iter_mut().map(|(_, expr)| expr)
}

impl Part<'_> {
    pub fn reborrow(&mut self) -> Part<'_> {
        match self {
            Part::Expr(expr) => Part::Expr(expr),
            Part::Query(query) => Part::Query(query),
        }
    }
    pub fn parts(self, visit: Visit) {
        with_stack(|| match self {
            Part::Expr(expr) => expr.parts(visit),
            Part::Query(query) => query.parts(visit),
        });
    }

    /// Calls `visit` for each expression in it, outer ones first. It goes into those for which that returns true.
    pub fn walk(self, visit: &mut dyn FnMut(&mut Expr) -> bool) {
        match self {
            Part::Expr(expr) => {
                if visit(expr) {
                    expr.parts(&mut |part| part.walk(visit));
                }
            }
            query => query.parts(&mut |part| part.walk(visit)),
        }
    }

    /// The slots that it reads and does not itself set.
    pub fn inputs(self) -> Slots {
        let mut inputs = Slots::new();
        let mut add = |part: Part| inputs.extend(part.inputs());
        match self {
            Part::Query(query) => {
                with_stack(|| query.parts(&mut add));
                inputs.retain(|slot| !query.slots.contains(slot));
                // Planning may have added some.
                if let Body::Block(block) = &query.body {
                    block.steps.iter().flat_map(Step::slots).for_each(|slot| _ = inputs.remove(&slot));
                }
            }
            Part::Expr(Expr::Variable(slot)) => return [*slot].into(),
            Part::Expr(expr) => {
                expr.parts(&mut add);
                let own: Vec<_> = match expr {
                    Expr::Comprehension(it) => it
                        .bindings
                        .iter()
                        .flat_map(|it| it.position.into_iter().chain([it.variable]))
                        .collect(),
                    Expr::Subquery(it) => it.recursion.iter().map(|recursion| recursion.slot).collect(),
                    _ => Vec::new(),
                };
                inputs.retain(|slot| !own.contains(slot));
            }
        }
        inputs
    }

    /// Whether it holds for any expression within, those of subqueries too.
    pub fn any(self, mut holds: impl FnMut(&mut Expr) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |expr| {
            found = found || holds(expr);
            !found
        });
        found
    }

    #[expect(clippy::wrong_self_convention, reason = "a part is a reference")]
    pub fn is_volatile(self) -> bool {
        self.any(|expr| matches!(expr, Expr::Operation(operator, _) if operator.is_volatile()))
    }

    /// Whether it is not volatile, and holds no query.
    #[expect(clippy::wrong_self_convention, reason = "a part is a reference")]
    pub fn is_light(self) -> bool {
        let Self::Expr(expr) = self else { return false };
        !expr.has_query() && !Self::Expr(expr).is_volatile()
    }
}

impl Expr {
    pub fn has_query(&mut self) -> bool {
        Part::Expr(self).any(|inner| matches!(inner, Expr::Subquery(_)))
    }

    pub fn parts(&mut self, visit: Visit) {
        match self {
            Self::Constant(_) | Self::Variable(_) => {}
            Self::Field(base, _) => visit(Part::Expr(base)),
            Self::Operation(_, operands) => each(operands, visit),
            Self::Comprehension(it) => {
                let sources = it.bindings.iter_mut().map(|binding| &mut binding.source);
                each(sources.chain(&mut it.condition).chain(&mut it.results), visit);
            }
            Self::Subquery(subquery) => {
                visit(Part::Query(&mut subquery.query));
                subquery.recursion.iter_mut().for_each(|recursion| visit(Part::Query(&mut recursion.step)));
            }
        }
    }

    pub fn walk(&mut self, visit: &mut dyn FnMut(&mut Self) -> bool) {
        Part::Expr(self).walk(visit);
    }

    pub fn inputs(&mut self) -> Slots {
        Part::Expr(self).inputs()
    }
}

impl Query {
    pub fn parts(&mut self, visit: Visit) {
        match &mut self.body {
            Body::Block(block) => {
                each(values(&mut block.with).chain(&mut block.offset).chain(&mut block.limit), visit);
                block.steps.iter_mut().for_each(|step| step.parts(visit));
                block.group.iter_mut().for_each(|group| group.row_parts(visit));
                block.parts_after_grouping(visit);
            }
            Body::Combined(first, others) => {
                visit(Part::Query(first));
                others.iter_mut().for_each(|(_, query)| visit(Part::Query(query)));
            }
        }
    }
}

impl super::Group {
    /// What is worked out for each row.
    pub fn row_parts(&mut self, visit: Visit) {
        each(values(&mut self.keys), visit);
        for (_, call) in &mut self.aggregates {
            each([&mut call.argument].into_iter().chain(&mut call.filter), visit);
        }
    }
}

impl Block {
    pub fn parts_after_grouping(&mut self, visit: Visit) {
        self.group.iter_mut().flat_map(|group| &mut group.steps).for_each(|step| step.parts(visit));
        self.windows
            .iter_mut()
            .flat_map(|windows| &mut windows.calls)
            .for_each(|(_, call)| call.parts(visit));
        each(values(&mut self.aliases), visit);
        self.order.iter_mut().for_each(|key| key.parts(visit));
        visit(Part::Expr(&mut self.result));
    }
}

impl SortKey {
    fn parts(&mut self, visit: Visit) {
        each([&mut self.value].into_iter().chain(&mut self.direction).chain(&mut self.nulls), visit);
    }
}

impl WindowCall {
    pub fn parts(&mut self, visit: Visit) {
        each(self.arguments.iter_mut().chain(&mut self.filter).chain(&mut self.partition), visit);
        self.order.iter_mut().for_each(|key| key.parts(visit));
        for bound in self.frame.iter_mut().flat_map(|frame| [&mut frame.start, &mut frame.end]) {
            if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
                visit(Part::Expr(offset));
            }
        }
    }
}

impl Step {
    pub fn parts(&mut self, visit: Visit) {
        match self {
            Self::Let(_, expr) | Self::Filter(expr) => visit(Part::Expr(expr)),
            Self::Join(join) => {
                join.source.parts(visit);
                each(join.conditions(), visit);
            }
        }
    }

    /// The slots that it sets.
    pub fn slots(&self) -> Vec<Slot> {
        match self {
            Self::Let(slot, _) => vec![*slot],
            Self::Filter(_) => Vec::new(),
            Self::Join(join) => join.slots().collect(),
        }
    }
}

impl Join {
    /// Every expression that decides whether a row matches.
    pub fn conditions(&mut self) -> impl Iterator<Item = &mut Expr> {
        let of_table = self.table.iter_mut().flat_map(|table| {
            table.filters.iter_mut().chain(table.keys.iter_mut().flat_map(|(own, other)| [own, other]))
        });
        self.on.iter_mut().chain(of_table)
    }
}

impl Access {
    pub fn parts(&mut self, visit: Visit) {
        match self {
            Self::Range(bounds) => each(bounds.iter_mut().map(|(_, expr)| expr), visit),
            Self::Ranges(ranges) => each(ranges.iter_mut().flatten().map(|(_, expr)| expr), visit),
            Self::Index(scan) => each(scan.operands(), visit),
            Self::Keys(keys) => visit(Part::Expr(keys)),
            Self::KeySet(lists) => each(lists, visit),
        }
    }
}

impl Source {
    pub fn parts(&mut self, visit: Visit) {
        match self {
            Self::Collection(scan) => scan.access.parts(visit),
            Self::External(_) => {}
            Self::System(_, _, keys) => each(keys, visit),
            Self::Rows(rows) => each(rows, visit),
            Self::Values(expr) | Self::Unnest(expr) => visit(Part::Expr(expr)),
            Self::Query(query) => visit(Part::Query(query)),
        }
    }

    pub fn inputs(&mut self) -> Slots {
        let mut inputs = Slots::new();
        self.parts(&mut |part| inputs.extend(part.inputs()));
        inputs
    }
}

impl Change {
    pub fn parts_after_steps(&mut self, visit: Visit) {
        each(self.offset.iter_mut().chain(&mut self.limit).chain(&mut self.returning), visit);
        for (condition, action) in &mut self.actions {
            each(condition, visit);
            match action {
                Action::Insert { key, value, options, .. } => {
                    each([key, value].into_iter().chain(options), visit)
                }
                Action::Update(edits) => {
                    for edit in edits {
                        let sources = edit.loops.iter_mut().flatten().map(|binding| &mut binding.source);
                        each(
                            sources.chain([&mut edit.path, &mut edit.value]).chain(&mut edit.condition),
                            visit,
                        );
                    }
                }
                Action::Delete => {}
            }
        }
    }
}

impl Work {
    pub fn parts(&mut self, visit: Visit) {
        match self {
            Self::Query(query) => visit(Part::Query(query)),
            Self::Value(expr) => visit(Part::Expr(expr)),
            Self::Change(change) => {
                change.rows.steps.iter_mut().for_each(|step| step.parts(visit));
                change.parts_after_steps(visit);
            }
        }
    }
}

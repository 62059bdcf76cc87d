//! Binding queries.

use super::{Binder, Kind, Phase, implicit_name};
use crate::plan::{Block, Body, Expr, Join, Query, Slots, Source, Step, Windows};
use crate::syntax::{self, Identifier, Select, SortTerm, Term};
use crate::{Columns, Result};

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select) -> Result<(Query, Columns)> {
        self.in_new_level(|binder| {
            let first_slot = binder.layout.names.len();
            let with = binder.withs(select)?;
            let (offset, limit) = (binder.optional(&select.offset)?, binder.optional(&select.limit)?);
            let (block, columns) = match &select.body {
                syntax::Body::Block(block) => binder.block(block, &select.order)?,
                body if with.is_empty() && offset.is_none() && limit.is_none() && select.order.is_empty() => {
                    return binder.body(body);
                }
                body => binder.around_body(body, &select.order)?,
            };
            Ok((
                Query {
                    slots: first_slot..binder.layout.names.len(),
                    body: Body::Block(Box::new(Block { with, offset, limit, ..block })),
                },
                columns,
            ))
        })
    }

    pub(super) fn body(&mut self, body: &syntax::Body) -> Result<(Query, Columns)> {
        let first_slot = self.layout.names.len();
        let (body, columns) = match body {
            syntax::Body::Nested(select) => return self.select(select),
            syntax::Body::Block(block) => {
                let (block, columns) = self.in_new_level(|binder| binder.block(block, &[]))?;
                (Body::Block(Box::new(block)), columns)
            }
            syntax::Body::Combined(first, others) => {
                let (first, columns) = self.body(first)?;
                let others = others.iter().map(|(operation, body)| Ok((*operation, self.body(body)?.0)));
                (Body::Combined(Box::new(first), others.collect::<Result<_>>()?), columns)
            }
        };
        Ok((Query { slots: first_slot..self.layout.names.len(), body }, columns))
    }

    /// A block that passes on the rows of a set operation, sorted by their fields.
    fn around_body(&mut self, body: &syntax::Body, order: &[SortTerm]) -> Result<(Block, Columns)> {
        let (query, columns) = self.body(body)?;
        let slot = self.add(raw_name(body).map(|name| name.name.clone()).unwrap_or_default(), Kind::Row);
        self.level.only_row = self.variables.last().cloned();
        let steps = vec![Step::Join(Box::new(Join::inner(Source::Query(query), slot)))];
        Ok((Block { order: self.sort_keys(order)?, ..Block::new(steps, Expr::Variable(slot)) }, columns))
    }

    fn block(&mut self, block: &syntax::Block, order: &[SortTerm]) -> Result<(Block, Columns)> {
        let mut steps =
            block.from.as_ref().map_or(Ok(Vec::new()), |(first, joins)| self.from(first, joins))?;
        steps.extend(self.lets(&block.lets, Kind::Let)?);
        steps.extend(self.optional(&block.filter)?.map(Step::Filter));
        let group = block.grouping.as_ref().map(|grouping| self.grouping(grouping)).transpose()?;

        self.level.phase = Phase::Results;
        self.level.named_windows.clone_from(&block.windows);
        let mut terms = self.terms(&block.projection)?;
        let outputs: Vec<_> =
            terms.explicit_names().map(|name| (name.clone(), self.add(name.clone(), Kind::Output))).collect();
        let mut order = self.sort_keys(order)?;
        self.variables.truncate(self.variables.len() - outputs.len());
        let used: Slots = order.iter_mut().flat_map(|key| key.value.inputs()).collect();
        let outputs = outputs.into_iter().filter(|(_, slot)| used.contains(slot));
        let aliases =
            outputs.map(|(name, slot)| (slot, terms.replace(&name, Expr::Variable(slot)))).collect();
        let (result, columns) = self.projection(&block.projection, terms)?;

        let calls = std::mem::take(&mut self.level.windows);
        let windows = (!calls.is_empty()).then(|| Windows { row: Vec::new(), calls, conditions: Vec::new() });
        let mut block =
            Block { group, windows, aliases, order, distinct: block.distinct, ..Block::new(steps, result) };
        self.finish_grouping(&mut block)?;
        if let Some(windows) = &mut block.windows {
            windows.row = match &block.group {
                None => block.steps.iter().flat_map(Step::slots).collect(),
                Some(group) => {
                    let own =
                        group.keys.iter().map(|key| key.0).chain(group.aggregates.iter().map(|call| call.0));
                    own.chain(group.steps.iter().flat_map(Step::slots)).collect()
                }
            };
        }
        Ok((block, columns))
    }

    pub(super) fn lets(&mut self, lets: &[(Identifier, syntax::Expr)], kind: Kind) -> Result<Vec<Step>> {
        let mut bind = |(name, value): &(Identifier, syntax::Expr)| {
            let value = self.expr(value)?;
            // Another name for a document has the same META().
            let meta =
                self.variables.iter().rfind(|it| value == Expr::Variable(it.slot)).and_then(|it| it.meta);
            let slot = self.declare(&name.name, name.place, kind)?;
            self.variables.last_mut().into_iter().for_each(|variable| variable.meta = meta);
            Ok(Step::Let(slot, value))
        };
        lets.iter().map(&mut bind).collect()
    }
}

/// The name of the first query's one term, if that is RAW.
fn raw_name(body: &syntax::Body) -> Option<&Identifier> {
    match body {
        syntax::Body::Nested(select) => raw_name(&select.body),
        syntax::Body::Combined(first, _) => raw_name(first),
        syntax::Body::Block(block) => match &block.projection.terms[..] {
            [Term::Value(value, alias)] if block.projection.raw => alias.as_ref().or(implicit_name(value)),
            _ => None,
        },
    }
}

//! The steps that make a block's rows: joins, LET and conditions.

use std::rc::Rc;

use super::evaluate::equals_itself;
use super::scan::one_or_many;
use super::{Flow, Kept, MORE, Next, Runner, go_on};
use crate::budget::with_stack;
use crate::plan::{Expr, Join, Source, Step, Table};
use crate::spill::{Lookup, LookupBuilder};
use crate::{Array, Result, Value};

/// A row's join keys, which are seldom so many that they take an allocation.
type Keys = smallvec::SmallVec<[Value; 4]>;

impl<'a> Runner<'a> {
    pub(super) fn steps(&mut self, mut steps: &[Step], next: Next<'_, 'a>) -> Flow {
        while let Some((step, rest)) = steps.split_first() {
            match step {
                Step::Let(slot, value) => self.frame.slots[*slot] = self.variable(value)?,
                Step::Filter(condition) if self.holds(condition)? => {}
                Step::Filter(_) => return MORE,
                Step::Join(join) => {
                    {
                        let mut each = |runner: &mut Self| {
                            runner.drawn.clear();
                            runner.steps(rest, next)
                        };
                        return with_stack(|| self.join(join, &mut each));
                    };
                }
            }
            steps = rest;
        }
        next(self)
    }

    fn join(&mut self, join: &Join, next: Next<'_, 'a>) -> Flow {
        let mut is_matched = false;
        if join.nest {
            let (mut nested, mut memory) = (Array::new(), self.budget().reservation());
            let _ = self.matches(join, &mut |runner| {
                nested.push(runner.frame.slots[join.slot].clone());
                memory.hold(&nested[nested.len() - 1..]).and(MORE)
            })?;
            if nested.is_empty() && !join.outer {
                return MORE;
            }
            join.slots().for_each(|slot| self.frame.slots[slot] = Value::Missing);
            if !nested.is_empty() || !self.has_no_keys(join)? {
                self.frame.slots[join.slot] = nested.into();
            }
            return next(self);
        }
        go_on!(self.matches(join, &mut |runner| {
            is_matched = true;
            next(runner)
        }));
        if is_matched || !join.outer {
            return MORE;
        }
        join.slots().for_each(|slot| self.frame.slots[slot] = Value::Missing);
        next(self)
    }

    /// A NEST whose keys are MISSING nests MISSING, and not an empty array.
    fn has_no_keys(&mut self, join: &Join) -> Result<bool> {
        match &join.source {
            Source::Collection(scan) if let crate::plan::Access::Keys(keys) = &scan.access => {
                Ok(self.evaluate(keys)?.is_missing())
            }
            _ => Ok(false),
        }
    }

    fn matches(&mut self, join: &Join, next: Next<'_, 'a>) -> Flow {
        self.check_is_local(join)?;
        let Some(table) = &join.table else { return self.source(join, &join.on, next) };
        let mut wanted = Keys::new();
        if !self.keys(table.keys.iter().map(|(_, theirs)| theirs), &mut wanted)? {
            return MORE;
        }
        let mut visit = |runner: &mut Self| if runner.all_hold(&join.on)? { next(runner) } else { MORE };
        let rows = match self.frame.recall(table.memo, &table.inputs) {
            Some(Kept::Table(rows)) => rows.clone(),
            Some(_) => self.build(join, table)?,
            None if table.is_volatile => self.build(join, table)?,
            None => {
                // A table pays only if it is used again, so the first row reads the source itself.
                self.remember(table.memo, &table.inputs, Kept::Nothing, self.budget().reservation());
                return self.source(join, &table.filters, &mut |runner| {
                    let mut keys = Keys::new();
                    let can_match = runner.keys(table.keys.iter().map(|(ours, _)| ours), &mut keys)?;
                    if can_match && keys == wanted { visit(runner) } else { MORE }
                });
            }
        };
        let mut matches = rows.find(&wanted);
        while let Some(row) = matches.next()? {
            self.tick()?;
            self.frame.restore(join.slots(), row);
            go_on!(visit(self));
        }
        MORE
    }

    /// Returns false if one of them can equal nothing.
    #[inline]
    fn keys<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>, keys: &mut Keys) -> Result<bool> {
        for expr in exprs {
            keys.push(self.evaluate(expr)?);
        }
        Ok(keys.iter().all(equals_itself))
    }

    fn build(&mut self, join: &Join, table: &Table) -> Result<Rc<Lookup<'a>>> {
        // The table for other inputs makes way first.
        self.frame.memos[table.memo] = None;
        let mut rows =
            LookupBuilder::new(self.context, table.keys.len(), table.keys.len() + join.slots().count());
        let _ = self.source(join, &table.filters, &mut |runner| {
            let mut row = Keys::new();
            if runner.keys(table.keys.iter().map(|(ours, _)| ours), &mut row)? {
                row.extend(join.slots().map(|slot| runner.frame.slots[slot].clone()));
                rows.add(&mut row)?;
            }
            MORE
        })?;
        let rows = Rc::new(rows.finish()?);
        self.remember(table.memo, &table.inputs, Kept::Table(rows.clone()), self.budget().reservation());
        Ok(rows)
    }

    /// Calls `next` for each of the source's rows that meets `conditions`.
    fn source(&mut self, join: &Join, conditions: &[Expr], next: Next<'_, 'a>) -> Flow {
        if let Source::Collection(scan) = &join.source {
            return self.scan(join, scan, conditions, next);
        }
        let mut visit = |runner: &mut Self, value: Value| {
            runner.tick()?;
            runner.frame.slots[join.slot] = value;
            if runner.all_hold(conditions)? { next(runner) } else { MORE }
        };
        match &join.source {
            Source::Collection(_) => {}
            Source::External(scan) => return self.external_scan(join, scan, conditions, next),
            Source::Query(query) => {
                return self.query(query, &mut |runner, row| visit(runner, runner.admit(row)?));
            }
            Source::Values(value) | Source::Unnest(value) => match self.variable(value)? {
                Value::Array(elements) => {
                    for (position, element) in elements.into_iter().enumerate() {
                        if let Some(slot) = join.meta {
                            self.frame.slots[slot] = position.into();
                        }
                        go_on!(visit(self, element));
                    }
                }
                Value::Missing => {}
                value if matches!(join.source, Source::Values(_)) => return visit(self, value),
                _ => {}
            },
            Source::Rows(rows) => {
                for row in rows {
                    self.drawn.clear();
                    let row = self.variable(row)?;
                    go_on!(visit(self, row));
                }
            }
            Source::System(_, rows, keys) => {
                let keys = keys.as_ref().map(|keys| self.evaluate(keys).map(one_or_many)).transpose()?;
                for (key, document) in rows {
                    let id = Value::from(key.clone());
                    if let Some(meta) =
                        join.meta.filter(|_| keys.as_ref().is_none_or(|keys| keys.contains(&id)))
                    {
                        self.frame.slots[meta] = Value::object([("id", id)]);
                        go_on!(visit(self, document.clone()));
                    }
                }
            }
        }
        MORE
    }
}

//! The steps that make a block's rows: joins, LET and conditions.

use std::rc::Rc;

use foldhash::HashMap;

use super::evaluate::equals_itself;
use super::scan::one_or_many;
use super::{Flow, Kept, MORE, Next, Runner, go_on};
use crate::budget::with_stack;
use crate::plan::{Expr, Join, Source, Step, Table};
use crate::{Array, Result, Value};

/// A source's rows by their join keys. Each row is its value and, if it has one, its `META()`.
pub(super) type Rows = HashMap<Vec<Value>, Vec<Value>>;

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
        let Some(table) = &join.table else { return self.source(join, &join.on, next) };
        let Some(wanted) = self.keys(table.keys.iter().map(|(_, theirs)| theirs))? else { return MORE };
        let mut visit = |runner: &mut Self| if runner.all_hold(&join.on)? { next(runner) } else { MORE };
        let rows = match self.frame.recall(table.memo, &table.inputs) {
            Some(Kept::Table(rows)) => rows.clone(),
            Some(_) => self.build(join, table)?,
            None => {
                // A table pays only if it is used again, so the first row reads the source itself.
                self.remember(table.memo, &table.inputs, Kept::Nothing, self.budget().reservation());
                return self.source(join, &table.filters, &mut |runner| {
                    let keys = runner.keys(table.keys.iter().map(|(ours, _)| ours))?;
                    if keys.as_ref() == Some(&wanted) { visit(runner) } else { MORE }
                });
            }
        };
        for row in rows.get(&wanted).into_iter().flat_map(|rows| rows.chunks(join.slots().count())) {
            self.tick()?;
            self.frame.restore(join.slots(), row);
            go_on!(visit(self));
        }
        MORE
    }

    /// None if one of them can equal nothing.
    fn keys<'e>(&mut self, keys: impl Iterator<Item = &'e Expr>) -> Result<Option<Vec<Value>>> {
        Ok(Some(self.evaluate_all(keys)?).filter(|keys| keys.iter().all(equals_itself)))
    }

    fn build(&mut self, join: &Join, table: &Table) -> Result<Rc<Rows>> {
        let (mut rows, mut memory) = (Rows::default(), self.budget().reservation());
        let slots: Vec<_> = join.slots().collect();
        let _ = self.source(join, &table.filters, &mut |runner| {
            if let Some(keys) = runner.keys(table.keys.iter().map(|(ours, _)| ours))? {
                let row = runner.frame.values(&slots);
                memory.hold(&keys).and_then(|()| memory.hold(&row))?;
                rows.entry(keys).or_default().extend(row);
            }
            MORE
        })?;
        let rows = Rc::new(rows);
        self.remember(table.memo, &table.inputs, Kept::Table(rows.clone()), memory);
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

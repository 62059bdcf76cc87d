//! One SELECT, from its rows to its results.

use std::mem::take;

use bytes::Bytes;

use super::vector::{ExternalJob, Top};
use super::{ENOUGH, Emit, Flow, MORE, Next, Runner};
use crate::budget::with_stack;
use crate::plan::{Block, Body, Expr, Query};
use crate::spill::{Rule, Sieve, Sorter};
use crate::{Error, Result, Value};

/// OFFSET and LIMIT, as they are used up.
#[derive(Clone, Copy)]
pub(super) struct Page {
    pub skip: usize,
    pub take: usize,
}

impl Page {
    /// Counts a row, and calls `take` if it is on the page.
    #[inline]
    pub fn offer(&mut self, take: impl FnOnce() -> Flow) -> Flow {
        if self.skip > 0 {
            self.skip -= 1;
            return MORE;
        }
        self.take -= 1;
        let flow = take()?;
        if self.take == 0 { ENOUGH } else { Ok(flow) }
    }
}

impl<'a> Runner<'a> {
    pub(super) fn query(&mut self, query: &Query, emit: Emit<'_, 'a>) -> Flow {
        with_stack(|| match &query.body {
            Body::Block(block) => self.block(block, emit),
            Body::Combined(first, others) => self.combine(first, others, emit),
        })
    }

    pub(super) fn page(&mut self, offset: Option<&Expr>, limit: Option<&Expr>) -> Result<Page> {
        let mut count = |expr: &Expr, clause: &str| {
            let value = self.evaluate(expr)?;
            let whole = value.as_f64().filter(|number| number.fract() == 0.0);
            // The cast makes a negative count 0.
            whole
                .map(|count| count as usize)
                .ok_or_else(|| Error::evaluation(format!("{clause} takes a whole number, and not {value}")))
        };
        let skip = offset.map_or(Ok(0), |offset| count(offset, "OFFSET"))?;
        Ok(Page { skip, take: limit.map_or(Ok(usize::MAX), |limit| count(limit, "LIMIT"))? })
    }

    fn block(&mut self, block: &Block, emit: Emit<'_, 'a>) -> Flow {
        self.set(&block.with)?;
        let mut page = self.page(block.offset.as_ref(), block.limit.as_ref())?;
        if page.take == 0 {
            return MORE;
        }
        // Filling the page ends this block, but only `emit` can end what is around it.
        let mut wanted = MORE?;
        let kept = page.skip.saturating_add(page.take);
        let mut put = |runner: &mut Self, result: Value| {
            page.offer(|| emit(runner, result).inspect(|flow| wanted = *flow))
        };
        let _ = if block.order.is_empty() {
            self.results(block, &mut put)?
        } else {
            self.sorted(block, kept, &mut put)?
        };
        Ok(wanted)
    }

    fn results(&mut self, block: &Block, emit: Emit<'_, 'a>) -> Flow {
        let mut all = |runner: &mut Self, emit: Emit<'_, 'a>| {
            runner.rows(block, None, &mut |runner| {
                runner.evaluate(&block.result).and_then(|row| emit(runner, row))
            })
        };
        if block.distinct {
            self.sift(Sieve::new(self.context, Rule::Except), &mut all, emit)
        } else {
            all(self, emit)
        }
    }

    /// Gives the first `kept` results, at least.
    fn sorted(&mut self, block: &Block, kept: usize, emit: Emit<'_, 'a>) -> Flow {
        let directions = self.directions(&block.order)?;
        let (mut sorter, mut key) = (Sorter::keeping(self.context, kept), Vec::new());
        let mut sieve = block.distinct.then(|| Sieve::new(self.context, Rule::Except));
        let top = Top::new(directions[0], kept);
        let _ = self.rows(block, top.as_ref(), &mut |runner| {
            key.clear();
            runner.sort_key(&block.order, &directions, &mut key)?;
            // DISTINCT keeps the first of like results, so it has to see them all.
            if let Some(sieve) = &mut sieve {
                let result = runner.variable(&block.result)?;
                if sieve.offer(&result, || Bytes::copy_from_slice(&key).into())? && sorter.wants(&key) {
                    sorter.add(&key, [result])?;
                }
            } else if sorter.wants(&key) {
                sorter.add(&key, [runner.evaluate(&block.result)?])?;
            }
            MORE
        })?;
        if let Some(sieve) = sieve {
            let _ = sieve.finish(&mut |result, key| match key {
                Value::Binary(key) if sorter.wants(key) => sorter.add(key, [result]).and(MORE),
                _ => MORE,
            })?;
        }
        sorter.finish(&mut |_, row| emit(self, take(&mut row[0])))
    }

    fn set(&mut self, variables: &[(usize, Expr)]) -> Result<()> {
        variables
            .iter()
            .try_for_each(|(slot, value)| self.variable(value).map(|value| self.frame.slots[*slot] = value))
    }

    /// Calls `next` for each row that has a result, or with `top` at least for those that sort first.
    pub(super) fn rows(&mut self, block: &Block, top: Option<&Top>, next: Next<'_, 'a>) -> Flow {
        let mut named = |runner: &mut Self| runner.set(&block.aliases).and_then(|()| next(runner));
        let grouped = |runner: &mut Self, next: Next<'_, 'a>| match &block.group {
            Some(group) => runner.group(block, group, next),
            None => match runner.job(block)? {
                Some(job) => runner.vector_rows(job, top, next),
                None if let Some(job) = ExternalJob::of(block, runner) => job.rows(runner, top, next),
                None => runner.rows_of(block, next),
            },
        };
        match &block.windows {
            Some(windows) => self.windows(windows, &grouped, &mut named),
            None => grouped(self, &mut named),
        }
    }
}

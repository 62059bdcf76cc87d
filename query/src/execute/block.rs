//! One SELECT, from its rows to its results.

use foldhash::HashSet;

use super::vector::Top;
use super::{ENOUGH, Emit, Flow, MORE, Next, Runner};
use crate::budget::with_stack;
use crate::plan::{Block, Body, Expr, Query};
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
        let (mut seen, mut memory) = (HashSet::default(), self.budget().reservation());
        let mut result = |runner: &mut Self| -> Result<Option<Value>> {
            let result = runner.evaluate(&block.result)?;
            if block.distinct {
                let result = runner.admit(result.clone())?;
                if seen.contains(&result) {
                    return Ok(None);
                }
                memory.hold(std::slice::from_ref(&result))?;
                seen.insert(result);
            }
            Ok(Some(result))
        };
        let _ = if block.order.is_empty() {
            self.rows(block, None, &mut |runner| result(runner)?.map_or(MORE, |result| put(runner, result)))?
        } else {
            let mut sorter = self.sorter(&block.order, kept)?;
            let top = Top::new(sorter.directions[0], kept);
            let _ = self.rows(block, top.as_ref(), &mut |runner| {
                let keys = runner.evaluate_all(block.order.iter().map(|key| &key.value))?;
                // DISTINCT keeps the first of like results, so it has to see them all.
                if (block.distinct || sorter.wants(&keys))
                    && let Some(result) = result(runner)?
                {
                    sorter.add(keys, result)?;
                }
                MORE
            })?;
            sorter.finish(&mut |result| put(self, result))?
        };
        Ok(wanted)
    }

    fn set(&mut self, variables: &[(usize, Expr)]) -> Result<()> {
        variables
            .iter()
            .try_for_each(|(slot, value)| self.variable(value).map(|value| self.frame.slots[*slot] = value))
    }

    /// Calls `next` for each row that has a result, or with `top` at least for those that sort first.
    fn rows(&mut self, block: &Block, top: Option<&Top>, next: Next<'_, 'a>) -> Flow {
        let mut named = |runner: &mut Self| runner.set(&block.aliases).and_then(|()| next(runner));
        let grouped = |runner: &mut Self, next: Next<'_, 'a>| match &block.group {
            Some(group) => runner.group(block, group, next),
            None => match runner.job(block)? {
                Some(job) => runner.vector_rows(job, top, next),
                None => runner.rows_of(block, next),
            },
        };
        match &block.windows {
            Some(windows) => self.windows(windows, &grouped, &mut named),
            None => grouped(self, &mut named),
        }
    }
}

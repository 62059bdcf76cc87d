//! One SELECT, from its rows to its results.

use std::mem::take;

use bytes::Bytes;

use super::feed::{Feed, Keyed, Made, Make, Take};
use super::sort::Direction;
use super::vector::{ExternalJob, Top};
use super::{ENOUGH, Emit, Flow, MORE, Next, Runner, go_on};
use crate::budget::with_stack;
use crate::plan::{Block, Body, Expr, Query};
use crate::spill::{Rule, Sieve, Sorter};
use crate::{Error, Result, Value};

/// OFFSET and LIMIT, as they are used up.
#[derive(Clone, Copy)]
// Written for each row, so it shares no cache line with what helpers read.
#[repr(align(128))]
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
            page.offer(|| {
                emit(runner, result).inspect(|flow| {
                    if flow.is_break() {
                        wanted = *flow
                    }
                })
            })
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
            runner.results_of(block, emit, |runner, feed| runner.feed(block, None, feed))
        };
        if block.distinct {
            self.sift(Sieve::new(self.context, Rule::Except), &mut all, emit)
        } else {
            all(self, emit)
        }
    }

    /// Gives the result of each row that `source` feeds.
    fn results_of(
        &mut self,
        block: &Block,
        emit: Emit<'_, 'a>,
        source: impl FnOnce(&mut Self, &mut Feed<'_, 'a, Vec<Value>>) -> Flow,
    ) -> Flow {
        let make = |runner: &mut Self, made: &mut Vec<Value>| {
            runner.evaluate(&block.result).map(|result| made.push(result))
        };
        let mut take = |runner: &mut Self, made: &mut Vec<Value>| {
            for result in made.drain(..) {
                go_on!(emit(runner, result));
            }
            MORE
        };
        self.with_feed(block, &make, &mut take, source)
    }

    /// Gives the first `kept` results, at least.
    fn sorted(&mut self, block: &Block, kept: usize, emit: Emit<'_, 'a>) -> Flow {
        let directions = self.directions(&block.order)?;
        let mut sorter = Sorter::keeping(self.context, kept);
        if kept == usize::MAX && !block.distinct {
            let make = |runner: &mut Self, made: &mut Keyed| {
                runner.sort_key(&block.order, &directions, &mut made.keys)?;
                made.values.push(runner.evaluate(&block.result)?);
                made.end_row();
                Ok(())
            };
            let mut add = |_: &mut Self, made: &mut Keyed| {
                made.drain(|key, row| sorter.add(key, row.iter_mut().map(take)))
            };
            let job = self.job(block)?.filter(|job| job.can_sort() && block.windows.is_none());
            let sorted = self.with_feed(block, &make, &mut add, |runner, feed| match job {
                Some(job) => runner.vector_sort(job, &directions, feed),
                None => runner.feed(block, None, feed).map(|_| None),
            })?;
            if let Some(sorted) = sorted {
                return self.results_of(block, emit, |runner, feed| sorted.feed(runner, feed));
            }
        } else {
            self.add_wanted(block, &directions, kept, &mut sorter)?;
        }
        sorter.finish(&mut |_, row| emit(self, take(&mut row[0])))
    }

    /// Makes only the results that are distinct, if they must be, and may be among the first `kept`.
    fn add_wanted(
        &mut self,
        block: &Block,
        directions: &[Direction],
        kept: usize,
        sorter: &mut Sorter<'a>,
    ) -> Result<()> {
        let mut sieve = block.distinct.then(|| Sieve::new(self.context, Rule::Except));
        let (top, mut key) = (Top::new(directions[0], kept), Vec::new());
        let _ = self.rows(block, top.as_ref(), &mut |runner| {
            key.clear();
            runner.sort_key(&block.order, directions, &mut key)?;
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
        Ok(())
    }

    fn set(&mut self, variables: &[(usize, Expr)]) -> Result<()> {
        variables
            .iter()
            .try_for_each(|(slot, value)| self.variable(value).map(|value| self.frame.slots[*slot] = value))
    }

    /// Calls `next` for each row that has a result, or with `top` at least for those that sort first.
    pub(super) fn rows(&mut self, block: &Block, top: Option<&Top>, next: Next<'_, 'a>) -> Flow {
        let make = |runner: &mut Self, (): &mut ()| runner.set(&block.aliases);
        let mut take = |runner: &mut Self, (): &mut ()| next(runner);
        self.feed(block, top, &mut Feed::in_frame(&make, &mut take))
    }

    /// Has something made of each row that has a result, perhaps by another thread, and taken in order.
    pub(super) fn made_rows<M: Made>(
        &mut self,
        block: &Block,
        make: Make<'_, 'a, M>,
        take: Take<'_, 'a, M>,
    ) -> Flow {
        self.with_feed(block, make, take, |runner, feed| runner.feed(block, None, feed))
    }

    fn with_feed<M: Made, T>(
        &mut self,
        block: &Block,
        make: Make<'_, 'a, M>,
        take: Take<'_, 'a, M>,
        source: impl FnOnce(&mut Self, &mut Feed<'_, 'a, M>) -> T,
    ) -> T {
        let make =
            |runner: &mut Self, made: &mut M| runner.set(&block.aliases).and_then(|()| make(runner, made));
        let mut feed = Feed::new(self, block.may_share, &make, take);
        source(self, &mut feed)
    }

    fn feed(&mut self, block: &Block, top: Option<&Top>, feed: &mut Feed<'_, 'a, impl Made>) -> Flow {
        match &block.windows {
            Some(windows) => self.windows(block, windows, feed),
            None => self.before_windows(block, top, feed),
        }
    }

    pub(super) fn before_windows(
        &mut self,
        block: &Block,
        top: Option<&Top>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        match &block.group {
            Some(group) => self.group(block, group, feed),
            None => match self.job(block)? {
                Some(job) => self.vector_rows(job, top, feed),
                None if let Some(job) = ExternalJob::of(block, self) => {
                    job.rows(self, top, &mut |runner| feed.row(runner))
                }
                None => self.rows_of(block, &mut |runner| feed.row(runner)),
            },
        }
    }
}

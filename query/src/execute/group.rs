//! GROUP BY and aggregates.

use std::hash::BuildHasher;
use std::mem::take;

use hashbrown::HashTable;

use super::feed::{Feed, Made};
use super::{Flow, MORE, Next, Runner, go_on};
use crate::budget::{Reservation, Spillable, table_entry_bytes};
use crate::context::Context;
use crate::functions::aggregates::Accumulator;
use crate::plan::{Block, Group};
use crate::spill::{Sorter, key};
use crate::{Result, Value};

/// Up to this many groups come out in order of their keys, so that a result does not vary from run to run.
const MAX_SORTED: usize = 10_000;

const GROUPS_PER_PIECE: usize = 1_024;

/// About what an accumulator that keeps its values takes for the first.
const FIRST_VALUE_BYTES: usize = 192;

pub(super) struct Groups<'p, 'a> {
    pub plan: &'p Group,
    hasher: foldhash::fast::RandomState,
    numbers: HashTable<(u64, usize)>,
    /// Each group's in turn.
    keys: Vec<Value>,
    accumulators: Vec<Accumulator>,
    context: &'a Context<'a>,
    memory: Spillable<'a>,
    /// In place of `memory` if there are no keys: one group would come back from disk as large as it went.
    pinned: Reservation<'a>,
    /// What a new group takes, besides its keys.
    group_bytes: usize,
    /// What the accumulators have taken since they were new.
    grown: usize,
    /// Groups that made way for others: their keys, and then their saved accumulators.
    spilled: Option<Sorter<'a>>,
    /// The keys of the row in hand.
    row: Vec<Value>,
}

impl<'p, 'a> Groups<'p, 'a> {
    pub fn new(plan: &'p Group, runner: &Runner<'a>) -> Result<Self> {
        let (context, budget) = (runner.context, runner.budget());
        let (hasher, numbers, keys, accumulators, row, grown, spilled) = Default::default();
        let (memory, pinned) = (budget.spillable(), budget.reservation());
        // On average a third of a growing vector is unused.
        let bytes = |new: Accumulator| {
            size_of_val(&new) * 3 / 2 + usize::from(new.keeps_values()) * FIRST_VALUE_BYTES
        };
        let group_bytes =
            table_entry_bytes::<(u64, usize)>() + new_accumulators(plan).map(bytes).sum::<usize>();
        let mut groups = Self {
            plan,
            hasher,
            numbers,
            keys,
            accumulators,
            context,
            memory,
            pinned,
            group_bytes,
            grown,
            spilled,
            row,
        };
        if plan.keys.is_empty() {
            groups.find(&[])?;
        }
        Ok(groups)
    }

    /// The number of the group with these keys, which is added if it is new. It holds until [`Self::make_room`].
    #[inline]
    pub fn find(&mut self, keys: &[Value]) -> Result<usize> {
        let (number, is_new) = self.number(keys)?;
        if is_new {
            self.keys.extend_from_slice(keys);
            self.accumulators.extend(new_accumulators(self.plan));
        }
        Ok(number)
    }

    /// Also says whether the group is new, in which case the caller must add its keys and accumulators.
    #[inline]
    fn number(&mut self, keys: &[Value]) -> Result<(usize, bool)> {
        let hash = self.hasher.hash_one(keys);
        if let Some((_, number)) =
            self.numbers.find(hash, |&(other, number)| other == hash && self.keys_of(number) == keys)
        {
            return Ok((*number, false));
        }
        self.memory.hold(keys)?;
        self.memory.grow(self.group_bytes);
        let number = self.numbers.len();
        self.numbers.insert_unique(hash, (hash, number), |(hash, _)| *hash);
        Ok((number, true))
    }

    #[inline]
    fn keys_of(&self, number: usize) -> &[Value] {
        &self.keys[number * self.plan.keys.len()..][..self.plan.keys.len()]
    }

    #[inline]
    pub fn accumulator(&mut self, number: usize, aggregate: usize) -> &mut Accumulator {
        &mut self.accumulators[number * self.plan.aggregates.len() + aggregate]
    }

    /// Counts memory that accumulators have taken.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.grown += bytes;
        match bytes {
            0 => {}
            _ if self.plan.keys.is_empty() => self.pinned.grow(bytes)?,
            _ => self.memory.grow(bytes),
        }
        Ok(())
    }

    /// Moves the groups to disk if memory is short. Call it between rows or blocks.
    #[inline]
    pub fn make_room(&mut self) -> Result<()> {
        if self.memory.should_spill() && !self.plan.keys.is_empty() { self.spill() } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let sorter = self.spilled.get_or_insert_with(|| Sorter::new(self.context));
        let (mut accumulators, mut bytes) = (take(&mut self.accumulators).into_iter(), Vec::new());
        (self.numbers, self.grown) = Default::default();
        for keys in take(&mut self.keys).chunks_mut(self.plan.keys.len()) {
            bytes.clear();
            keys.iter().for_each(|value| key::write(value, &mut bytes));
            let saved = accumulators.by_ref().take(self.plan.aggregates.len()).map(Accumulator::save);
            sorter.add(&bytes, keys.iter_mut().map(take).chain(saved))?;
        }
        self.memory = self.context.facts.budget.spillable();
        Ok(())
    }

    /// Adds the row that is in the frame.
    pub fn add_row(&mut self, runner: &mut Runner) -> Result<()> {
        let mut keys = std::mem::take(&mut self.row);
        keys.clear();
        for (slot, key) in &self.plan.keys {
            keys.push(runner.variable(key)?);
            // An aggregate may use a key by its alias.
            runner.frame.slots[*slot].clone_from(&keys[keys.len() - 1]);
        }
        let number = if keys.is_empty() { 0 } else { self.find(&keys)? };
        self.row = keys;
        for (index, (_, call)) in self.plan.aggregates.iter().enumerate() {
            if runner.all_hold(&call.filter)? {
                let bytes = self.accumulator(number, index).add(&runner.variable(&call.argument)?);
                self.grow(bytes)?;
            }
        }
        self.make_room()
    }

    /// Takes in the groups that another thread, or a branch of a union, has found.
    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        if self.spilled.is_some() || other.spilled.is_some() {
            self.spill()?;
            other.spill()?;
            return self
                .spilled
                .as_mut()
                .zip(other.spilled)
                .map_or(Ok(()), |(ours, theirs)| ours.append(theirs));
        }
        let Self { mut keys, accumulators, numbers, grown, memory, pinned, .. } = other;
        let (count, mut accumulators) = (numbers.len(), accumulators.into_iter());
        drop((numbers, memory, pinned));
        let (key_count, width) = (self.plan.keys.len(), self.plan.aggregates.len());
        self.numbers.reserve(count, |(hash, _)| *hash);
        for theirs in 0..count {
            let (keys, accumulators) =
                (&mut keys[theirs * key_count..][..key_count], accumulators.by_ref().take(width));
            match self.number(keys)? {
                (_, true) => {
                    self.keys.extend(keys.iter_mut().map(take));
                    self.accumulators.extend(accumulators);
                }
                (number, false) => {
                    self.accumulators[number * width..]
                        .iter_mut()
                        .zip(accumulators)
                        .for_each(|(ours, theirs)| ours.merge(theirs));
                }
            }
        }
        self.grow(grown)
    }
}

fn new_accumulators(plan: &Group) -> impl Iterator<Item = Accumulator> {
    plan.aggregates.iter().map(|(_, call)| Accumulator::new(call.function, call.distinct))
}

impl<'a> Runner<'a> {
    fn groups<'p>(&mut self, block: &'p Block, plan: &'p Group) -> Result<Groups<'p, 'a>> {
        if let Some(job) = self.job(block)? {
            return self.vector_groups(job, plan);
        } else if let Some(job) = super::vector::ExternalJob::of(block, self) {
            return job.groups(self, plan);
        }
        let mut groups = Groups::new(plan, self)?;
        match block.grouping_branches() {
            Some(branches) => {
                for (branch, plan) in branches {
                    groups.merge(self.groups(branch, plan)?)?;
                    groups.make_room()?;
                }
            }
            None => _ = self.steps(&block.steps, &mut |runner| groups.add_row(runner).and(MORE))?,
        }
        Ok(groups)
    }

    pub(super) fn group(&mut self, block: &Block, plan: &Group, feed: &mut Feed<'_, 'a, impl Made>) -> Flow {
        let mut groups = self.groups(block, plan)?;
        if groups.spilled.is_some() {
            groups.spill()?;
        }
        if let Some(spilled) = groups.spilled.take() {
            return self.spilled_groups(plan, spilled, &mut |runner| feed.row(runner));
        }
        let mut order = Vec::from_iter(0..groups.numbers.len());
        if order.len() <= MAX_SORTED {
            order.sort_unstable_by_key(|&number| groups.keys_of(number));
        }
        let (key_count, width) = (plan.keys.len(), plan.aggregates.len());
        let (keys, accumulators) = (&groups.keys, &groups.accumulators);
        feed.pieces(self, &mut Vec::from_iter(order.chunks(GROUPS_PER_PIECE)), &|runner, pieces, next| {
            for number in pieces.flat_map(|numbers| *numbers) {
                let keys = &keys[number * key_count..][..key_count];
                go_on!(runner.finish_group(plan, keys, &accumulators[number * width..][..width], next));
            }
            MORE
        })
    }

    /// Puts each group together from its parts, which sorting has made neighbours.
    fn spilled_groups(&mut self, plan: &Group, parts: Sorter<'a>, next: Next<'_, 'a>) -> Flow {
        let (mut last, mut keys, mut accumulators) = (Vec::new(), Vec::new(), Vec::new());
        let mut memory = self.budget().reservation();
        go_on!(parts.finish(&mut |key, part| {
            let (own_keys, saved) = part.split_at_mut(plan.keys.len());
            if last != key {
                if !last.is_empty() {
                    go_on!(self.finish_group(plan, &keys, &accumulators, next));
                }
                key.clone_into(&mut last);
                keys.splice(.., own_keys.iter_mut().map(take));
                accumulators.splice(.., new_accumulators(plan));
                memory = self.budget().reservation();
            }
            memory
                .grow(accumulators.iter_mut().zip(saved).map(|(total, saved)| total.add_saved(saved)).sum())
                .and(MORE)
        }));
        self.finish_group(plan, &keys, &accumulators, next)
    }

    #[inline]
    fn finish_group(
        &mut self,
        plan: &Group,
        keys: &[Value],
        accumulators: &[Accumulator],
        next: Next<'_, 'a>,
    ) -> Flow {
        self.tick()?;
        self.drawn.clear();
        self.frame.restore(plan.keys.iter().map(|(slot, _)| *slot), keys);
        for ((slot, _), accumulator) in plan.aggregates.iter().zip(accumulators) {
            self.frame.slots[*slot] = accumulator.finish();
        }
        self.steps(&plan.steps, next)
    }
}

//! GROUP BY and aggregates.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{Flow, MORE, Next, Runner, go_on};
use crate::budget::Reservation;
use crate::functions::aggregates::Accumulator;
use crate::plan::{Block, Group};
use crate::{Result, Value};

/// Up to this many groups come out in order of their keys, so that a result does not vary from run to run.
const MAX_SORTED: usize = 10_000;

pub(super) struct Groups<'p, 'a> {
    pub plan: &'p Group,
    hasher: foldhash::fast::RandomState,
    numbers: HashTable<(u64, usize)>,
    /// Each group's in turn.
    keys: Vec<Value>,
    accumulators: Vec<Accumulator>,
    memory: Reservation<'a>,
    /// The keys of the row in hand.
    row: Vec<Value>,
}

impl<'p, 'a> Groups<'p, 'a> {
    pub fn new(plan: &'p Group, runner: &Runner<'a>) -> Result<Self> {
        let (hasher, numbers, keys, accumulators, row) = Default::default();
        let mut groups =
            Self { plan, hasher, numbers, keys, accumulators, memory: runner.budget().reservation(), row };
        if plan.keys.is_empty() {
            groups.find(&[])?;
        }
        Ok(groups)
    }

    /// The number of the group with these keys, which is added if it is new.
    #[inline]
    pub fn find(&mut self, keys: &[Value]) -> Result<usize> {
        let hash = self.hasher.hash_one(keys);
        if let Some((_, number)) =
            self.numbers.find(hash, |&(other, number)| other == hash && self.keys_of(number) == keys)
        {
            return Ok(*number);
        }
        self.memory.hold(keys)?;
        self.memory
            .grow(size_of::<Accumulator>() * self.plan.aggregates.len() + 2 * size_of::<(u64, usize)>())?;
        let number = self.numbers.len();
        self.numbers.insert_unique(hash, (hash, number), |(hash, _)| *hash);
        self.keys.extend_from_slice(keys);
        self.accumulators.extend(
            self.plan.aggregates.iter().map(|(_, call)| Accumulator::new(call.function, call.distinct)),
        );
        Ok(number)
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
        if bytes == 0 { Ok(()) } else { self.memory.grow(bytes) }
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
        Ok(())
    }

    /// Takes in the groups that another thread has found.
    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        let mut accumulators = std::mem::take(&mut other.accumulators).into_iter();
        for theirs in 0..other.numbers.len() {
            let number = self.find(other.keys_of(theirs))?;
            for (index, accumulator) in accumulators.by_ref().take(self.plan.aggregates.len()).enumerate() {
                self.accumulator(number, index).merge(accumulator);
            }
        }
        Ok(())
    }
}

impl<'a> Runner<'a> {
    pub(super) fn group(&mut self, block: &Block, plan: &Group, next: Next<'_, 'a>) -> Flow {
        let mut groups = match self.job(block)? {
            Some(job) => self.vector_groups(job, plan)?,
            None => {
                let mut groups = Groups::new(plan, self)?;
                let _ = self.steps(&block.steps, &mut |runner| groups.add_row(runner).and(MORE))?;
                groups
            }
        };
        let mut order = Vec::from_iter(0..groups.numbers.len());
        if order.len() <= MAX_SORTED {
            order.sort_unstable_by_key(|&number| groups.keys_of(number));
        }
        for number in order {
            self.tick()?;
            self.drawn.clear();
            self.frame.restore(plan.keys.iter().map(|(slot, _)| *slot), groups.keys_of(number));
            for (index, (slot, _)) in plan.aggregates.iter().enumerate() {
                self.frame.slots[*slot] = groups.accumulator(number, index).finish();
            }
            go_on!(self.steps(&plan.steps, next));
        }
        MORE
    }
}

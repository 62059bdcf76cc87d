//! GROUP BY and aggregates. Groups come out in the order in which they were first met.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{Flow, MORE, Next, Runner, go_on};
use crate::budget::Reservation;
use crate::functions::aggregates::Accumulator;
use crate::plan::{Group, Step};
use crate::{Result, Value};

struct Groups<'p, 'a> {
    plan: &'p Group,
    hasher: foldhash::fast::RandomState,
    numbers: HashTable<(u64, usize)>,
    /// Each group's in turn.
    keys: Vec<Value>,
    accumulators: Vec<Accumulator>,
    memory: Reservation<'a>,
}

impl Groups<'_, '_> {
    /// The number of the group with these keys, which is added if it is new.
    #[inline]
    fn find(&mut self, keys: &[Value]) -> Result<usize> {
        let hash = self.hasher.hash_one(keys);
        let is_it = |&(other, number): &(u64, usize)| {
            other == hash && self.keys[number * keys.len()..][..keys.len()] == *keys
        };
        if let Some((_, number)) = self.numbers.find(hash, is_it) {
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
}

impl<'a> Runner<'a> {
    pub(super) fn group(&mut self, steps: &[Step], plan: &Group, next: Next<'_, 'a>) -> Flow {
        let (hasher, numbers, keys, accumulators) = Default::default();
        let mut groups =
            Groups { plan, hasher, numbers, keys, accumulators, memory: self.budget().reservation() };
        if plan.keys.is_empty() {
            groups.find(&[])?;
        }
        let mut keys = Vec::new();
        let _ = self.steps(steps, &mut |runner| {
            keys.clear();
            for (slot, key) in &plan.keys {
                keys.push(runner.variable(key)?);
                // An aggregate may use a key by its alias.
                runner.frame.slots[*slot].clone_from(&keys[keys.len() - 1]);
            }
            let first = if keys.is_empty() { 0 } else { groups.find(&keys)? * plan.aggregates.len() };
            for ((_, call), accumulator) in plan.aggregates.iter().zip(&mut groups.accumulators[first..]) {
                if runner.all_hold(&call.filter)? {
                    match accumulator.add(&runner.variable(&call.argument)?) {
                        0 => {}
                        bytes => groups.memory.grow(bytes)?,
                    }
                }
            }
            MORE
        })?;
        for number in 0..groups.numbers.len() {
            self.tick()?;
            self.drawn.clear();
            self.frame
                .restore(plan.keys.iter().map(|(slot, _)| *slot), &groups.keys[number * plan.keys.len()..]);
            for ((slot, _), accumulator) in
                plan.aggregates.iter().zip(&groups.accumulators[number * plan.aggregates.len()..])
            {
                self.frame.slots[*slot] = accumulator.finish();
            }
            go_on!(self.steps(&plan.steps, next));
        }
        MORE
    }
}

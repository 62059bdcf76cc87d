//! Lets rows through by how often their like has been seen: DISTINCT and the set operations.

use std::hash::BuildHasher;
use std::mem::take;

use hashbrown::HashTable;

use super::{Sorter, key};
use crate::budget::{Spillable, table_entry_bytes};
use crate::context::Context;
use crate::execute::{Flow, MORE};
use crate::{Result, Value};

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// DISTINCT and UNION, which are EXCEPT with nothing noted.
    Except,
    ExceptAll,
    Intersect,
    IntersectAll,
}

impl Rule {
    /// Whether a row passes, and the count of its like from then on.
    #[inline]
    fn apply(self, count: usize) -> (bool, usize) {
        match self {
            Self::Except => (count == 0, 1),
            Self::ExceptAll => (count == 0, count.saturating_sub(1)),
            Self::Intersect => (count > 0, 0),
            Self::IntersectAll => (count > 0, count.saturating_sub(1)),
        }
    }
}

/// A row, with its hash and its count.
type Counted = (u64, Value, usize);

/// Rows are first noted, and then others are offered. Those that pass do so in the order of their offers.
pub(crate) struct Sieve<'a> {
    context: &'a Context<'a>,
    rule: Rule,
    hasher: foldhash::fast::RandomState,
    counts: HashTable<Counted>,
    memory: Spillable<'a>,
    /// Takes the place of `counts` when they do not fit. A row's key is itself, and its values are either a count and
    /// MISSING, or the number of its offer and an array of the row and its baggage.
    overflow: Option<Sorter<'a>>,
    offers: usize,
    key: Vec<u8>,
}

impl<'a> Sieve<'a> {
    pub fn new(context: &'a Context<'a>, rule: Rule) -> Self {
        let (hasher, counts, overflow, offers, key) = Default::default();
        Self {
            context,
            rule,
            hasher,
            counts,
            memory: context.facts.budget.spillable(),
            overflow,
            offers,
            key,
        }
    }

    pub fn note(&mut self, row: &Value) -> Result<()> {
        if self.overflow.is_some() {
            return self.defer(row, [1.into(), Value::Missing]);
        }
        self.update(row, |count| (false, count + 1)).map(drop)
    }

    /// Whether the row passes now. If not, it may yet do so in [`Self::finish`], with its baggage.
    #[inline]
    pub fn offer(&mut self, row: &Value, baggage: impl FnOnce() -> Value) -> Result<bool> {
        if self.overflow.is_some() {
            self.offers += 1;
            let both = Value::Array([row.clone(), baggage()].into());
            return self.defer(row, [self.offers.into(), both]).map(|()| false);
        }
        let rule = self.rule;
        self.update(row, |count| rule.apply(count))
    }

    /// Gives the rest of the rows that pass, each with its baggage.
    pub fn finish(self, pass: &mut dyn FnMut(Value, &Value) -> Flow) -> Flow {
        let Some(overflow) = self.overflow else { return MORE };
        let (mut passed, mut last, mut count) = (Sorter::new(self.context), Vec::new(), 0);
        let _ = overflow.finish(&mut |key, values| {
            if last != key {
                key.clone_into(&mut last);
                count = 0;
            }
            let (number, passes) = (values[0].as_i64().unwrap_or_default() as usize, self.rule.apply(count));
            count = if values[1].is_missing() { count + number } else { passes.1 };
            if passes.0 && !values[1].is_missing() {
                passed.add(&number.to_be_bytes(), [take(&mut values[1])])?;
            }
            MORE
        })?;
        passed.finish(&mut |_, values| match values[0].as_array().map(|both| &both[..]) {
            Some([row, baggage]) => pass(row.clone(), baggage),
            _ => MORE,
        })
    }

    #[inline]
    fn update(&mut self, row: &Value, change: impl FnOnce(usize) -> (bool, usize)) -> Result<bool> {
        let hash = self.hasher.hash_one(row);
        let found = self.counts.find_mut(hash, |other| other.0 == hash && other.1 == *row);
        let (passes, count) = change(found.as_ref().map_or(0, |found| found.2));
        match found {
            Some(found) => found.2 = count,
            None if count == 0 => {}
            None => self.insert((hash, row.clone(), count))?,
        }
        Ok(passes)
    }

    fn insert(&mut self, counted: Counted) -> Result<()> {
        self.memory.grow(table_entry_bytes::<Counted>());
        self.memory.hold(std::slice::from_ref(&counted.1))?;
        self.counts.insert_unique(counted.0, counted, |other| other.0);
        if self.memory.should_spill() {
            for (_, row, count) in take(&mut self.counts) {
                self.defer(&row, [count.into(), Value::Missing])?;
            }
            self.memory = self.context.facts.budget.spillable();
        }
        Ok(())
    }

    fn defer(&mut self, row: &Value, values: [Value; 2]) -> Result<()> {
        self.key.clear();
        key::write(row, &mut self.key);
        self.overflow.get_or_insert_with(|| Sorter::new(self.context)).add(&self.key, values)
    }
}

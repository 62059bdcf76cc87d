//! A join's rows by their keys: a hash table or, if that does not fit, a file in order of the keys' hashes.

use std::hash::BuildHasher;
use std::mem::take;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Sorter;
use super::run::{Reader, Run, SpillFile, Writer};
use crate::budget::{Spillable, table_entry_bytes};
use crate::context::Context;
use crate::execute::MORE;
use crate::{Result, Value};

/// A search of the file reads about this much.
const PAGE_BYTES: usize = 4 << 10;
/// Ends a chain of rows.
const NONE: usize = usize::MAX;

/// The rows with one key.
struct Chain {
    hash: u64,
    first: usize,
    last: usize,
}

/// Each row is its keys and then its other values. Those with equal keys stay in the order in which they came.
pub(crate) struct Lookup<'a> {
    key_count: usize,
    width: usize,
    hasher: RandomState,
    chains: HashTable<Chain>,
    values: Vec<Value>,
    /// The row that follows each in its chain.
    next: Vec<usize>,
    memory: Spillable<'a>,
    /// In place of the above: the rows, and the hash with which each page starts.
    spilled: Option<(Run<'a>, Vec<u64>)>,
}

pub(crate) struct LookupBuilder<'a> {
    context: &'a Context<'a>,
    lookup: Lookup<'a>,
    overflow: Option<Sorter<'a>>,
}

impl<'a> LookupBuilder<'a> {
    pub fn new(context: &'a Context<'a>, key_count: usize, width: usize) -> Self {
        let (hasher, chains, values, next, spilled) = Default::default();
        let memory = context.facts.budget.spillable();
        let lookup = Lookup { key_count, width, hasher, chains, values, next, memory, spilled };
        Self { context, lookup, overflow: None }
    }

    /// Takes the row's values.
    pub fn add(&mut self, row: &mut [Value]) -> Result<()> {
        let lookup = &mut self.lookup;
        let hash = lookup.hash(row);
        if let Some(overflow) = &mut self.overflow {
            return overflow.add(&hash.to_be_bytes(), row.iter_mut().map(take));
        }
        let (number, keys) = (lookup.next.len(), &row[..lookup.key_count]);
        let is_same = |chain: &Chain| {
            chain.hash == hash && lookup.values[chain.first * lookup.width..].starts_with(keys)
        };
        if let Some(chain) = lookup.chains.find_mut(hash, is_same) {
            lookup.next[std::mem::replace(&mut chain.last, number)] = number;
        } else {
            lookup
                .chains
                .insert_unique(hash, Chain { hash, first: number, last: number }, |chain| chain.hash);
            lookup.memory.grow(table_entry_bytes::<Chain>());
        }
        lookup.memory.grow(size_of::<usize>());
        lookup.memory.hold(row)?;
        lookup.next.push(NONE);
        lookup.values.extend(row.iter_mut().map(take));
        if lookup.memory.should_spill() {
            (lookup.chains, lookup.next) = Default::default();
            self.overflow = Some(Sorter::new(self.context));
            take(&mut lookup.values).chunks_mut(row.len()).try_for_each(|row| self.add(row))?;
            self.lookup.memory = self.context.facts.budget.spillable();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Lookup<'a>> {
        let Self { context, mut lookup, overflow } = self;
        let Some(overflow) = overflow else { return Ok(lookup) };
        let (mut writer, mut starts) = (Writer::new(SpillFile::new(context)?, PAGE_BYTES), Vec::new());
        let _ = overflow.finish(&mut |key, row| {
            if writer.starts_page() {
                starts.push(lookup.hash(row));
                lookup.memory.grow(3 * size_of::<u64>());
            }
            writer.write(key, row).and(MORE)
        })?;
        Ok(Lookup { spilled: Some((writer.finish()?, starts)), ..lookup })
    }
}

impl<'a> Lookup<'a> {
    #[inline]
    pub fn find(&self, keys: &[Value]) -> Matches<'_, 'a> {
        let hash = self.hash(keys);
        let Some((run, starts)) = &self.spilled else {
            let is_same = |chain: &Chain| {
                chain.hash == hash && self.values[chain.first * self.width..].starts_with(keys)
            };
            return Matches::Held(self, self.chains.find(hash, is_same).map_or(NONE, |chain| chain.first));
        };
        let first = starts.partition_point(|&start| start < hash).saturating_sub(1);
        let reader = run.reader(first..starts.partition_point(|&start| start <= hash));
        Matches::Spilled(Box::new(Search {
            reader,
            hash: hash.to_be_bytes(),
            keys: keys.into(),
            row: Vec::new(),
        }))
    }

    #[inline]
    fn hash(&self, row: &[Value]) -> u64 {
        self.hasher.hash_one(&row[..self.key_count])
    }
}

pub(crate) enum Matches<'l, 'a> {
    Held(&'l Lookup<'a>, usize),
    Spilled(Box<Search<'l, 'a>>),
}

pub(crate) struct Search<'l, 'a> {
    reader: Reader<'l, 'a>,
    hash: [u8; 8],
    keys: Vec<Value>,
    row: Vec<Value>,
}

impl Matches<'_, '_> {
    /// The next row, without its keys.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[Value]>> {
        match self {
            Self::Held(_, NONE) => Ok(None),
            Self::Held(lookup, next) => {
                let row = std::mem::replace(next, lookup.next[*next]);
                Ok(Some(&lookup.values[row * lookup.width..][lookup.key_count..lookup.width]))
            }
            Self::Spilled(search) => search.next(),
        }
    }
}

impl Search<'_, '_> {
    fn next(&mut self) -> Result<Option<&[Value]>> {
        while self.reader.advance()? && self.reader.key() <= &self.hash[..] {
            if self.reader.key() == self.hash {
                self.reader.values(&mut self.row)?;
                if self.row.starts_with(&self.keys) {
                    return Ok(Some(&self.row[self.keys.len()..]));
                }
            }
        }
        Ok(None)
    }
}

//! A hash join on vectors: one table for all threads, whose rows' fields are columns.

use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::Worker;
use super::batch::Batch;
use super::column::{Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::compute::unsuited;
use crate::budget::{Spillable, table_entry_bytes};
use crate::execute::evaluate::equals_itself;
use crate::execute::{MORE, Runner};
use crate::plan::pipeline::{Build, NodeId};
use crate::{Result, Value};

/// Rows are numbered from 1, so that this is false as a condition.
const NO_MATCH: u32 = 0;

pub(super) struct Table<'a> {
    pub probe: NodeId,
    keys: Keys,
    /// By row number.
    fields: Vec<(NodeId, Column)>,
    _memory: Spillable<'a>,
}

/// The different keys of a table. The parts are kept apart so that each stays in the processor's cache.
#[derive(Default)]
struct Keys {
    hasher: RandomState,
    /// The low bits of a key's hash, and its number.
    numbers: HashTable<(u32, u32)>,
    values: Vec<Value>,
    /// The numbers of the keys that several rows have.
    repeated: HashSet<u32>,
}

impl Keys {
    #[inline]
    fn hash(&self, key: &[Value]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn is_at(&self, number: u32, key: &[Value]) -> bool {
        self.values[(number as usize - 1) * key.len()..].starts_with(key)
    }

    #[inline]
    fn find(&self, hash: u32, accepts: impl Fn(u32) -> bool) -> u32 {
        let found = self.numbers.find(widen(hash), |&(other, number)| other == hash && accepts(number));
        found.map_or(NO_MATCH, |&(_, number)| number)
    }

    /// Returns whether the key is new.
    fn add(&mut self, key: &[Value]) -> bool {
        let hash = self.hash(key);
        let known = self.find(hash, |number| self.is_at(number, key));
        if known == NO_MATCH {
            let number = self.numbers.len() as u32 + 1;
            self.numbers.insert_unique(widen(hash), (hash, number), |&(hash, _)| widen(hash));
            self.values.extend_from_slice(key);
        } else {
            self.repeated.insert(known);
        }
        known == NO_MATCH
    }

    /// The numbers of `count` keys that lie end to end. Each step is a loop of its own, so that cache misses overlap.
    fn find_all(&self, keys: &[Value], count: usize) -> Vec<u32> {
        let width = keys.len() / count.max(1);
        let key = |index: usize| &keys[index * width..][..width];
        let hashes = Vec::from_iter((0..count).map(|index| self.hash(key(index))));
        let mut numbers = Vec::from_iter(hashes.iter().map(|&hash| self.find(hash, |_| true)));
        for (index, number) in numbers.iter_mut().enumerate() {
            if *number != NO_MATCH && !self.is_at(*number, key(index)) {
                *number = self.find(hashes[index], |number| self.is_at(number, key(index)));
            }
        }
        numbers
    }
}

/// A hash table uses both the top and the bottom bits.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// A column as it is gathered, in which equal scalars share a code.
struct Field {
    codes: Vec<u32>,
    values: Vec<Value>,
    known: HashMap<(Discriminant<Value>, Value), u32>,
}

impl Field {
    fn new() -> Self {
        Self { codes: vec![0], values: vec![Value::Missing], known: HashMap::default() }
    }

    fn push(&mut self, value: &Value, memory: &mut Spillable) -> Result<()> {
        let next = self.values.len() as u32;
        let code = match value {
            Value::Missing => 0,
            Value::Array(_) | Value::Object(_) => next,
            _ => *self.known.entry((discriminant(value), value.clone())).or_insert(next),
        };
        self.codes.push(code);
        memory.grow(size_of::<u32>());
        if code == next {
            memory.grow(table_entry_bytes::<(u64, Value, u32)>());
            memory.hold(std::slice::from_ref(value))?;
            self.values.push(value.clone());
        }
        Ok(())
    }
}

impl<'a> Table<'a> {
    /// Fails if it does not fit in memory. The ordinary join, which can spill, then takes over.
    pub fn build(plan: &Build, runner: &mut Runner<'a>) -> Result<Self> {
        let (mut keys, mut key, mut memory) = (Keys::default(), Vec::new(), runner.budget().spillable());
        let mut fields = Vec::from_iter(plan.fields.iter().map(|_| Field::new()));
        let (of_keys, of_fields) = plan.source.aliases.split_at(plan.source.aliases.len() - fields.len());
        let _ = runner.rows(&plan.source, None, &mut |runner| {
            let slots = &runner.frame.slots;
            key.clear();
            key.extend(of_keys.iter().map(|(slot, _)| slots[*slot].clone()));
            if key.iter().all(equals_itself) && keys.add(&key) {
                memory.grow(table_entry_bytes::<[u32; 3]>());
                memory.hold(&key)?;
                for (field, (slot, _)) in fields.iter_mut().zip(of_fields) {
                    field.push(&slots[*slot], &mut memory)?;
                }
            }
            if memory.should_spill() || keys.numbers.len() == i32::MAX as usize {
                Err(unsuited())
            } else {
                MORE
            }
        })?;
        let column = |field: Field| Column::new(Codes::U32(field.codes), Domain::listed(field.values));
        let fields = plan.fields.iter().copied().zip(fields.into_iter().map(column)).collect();
        Ok(Self { probe: plan.probe, keys, fields, _memory: memory })
    }
}

impl Batch<'_> {
    /// The number of each row's match.
    pub fn probe(&mut self, node: NodeId, keys: &[NodeId], worker: &mut Worker) -> Result<Column> {
        let (table, level) = (worker.job.table(node)?, self.pipeline.nodes[node].level);
        let (classes, columns) = self.classes(level, keys, false, worker)?;
        let count = classes.examples.len();
        let mut keys = Vec::with_capacity(count * columns.len());
        for class in 0..count {
            keys.extend(columns.iter().map(|(column, examples)| column.value(examples[class]).into_owned()));
        }
        let (numbers, repeated) = (table.keys.find_all(&keys, count), &table.keys.repeated);
        if !repeated.is_empty() && numbers.iter().any(|number| repeated.contains(number)) {
            return Err(unsuited());
        }
        let mut codes = vec![NO_MATCH; self.outline.rows(level)];
        classes.spans.iter().for_each(|span| codes[span.range()].fill(numbers[span.class as usize]));
        let run =
            Run { unit: Unit::Decimal(0), first: 0, step: 1, count: table.keys.numbers.len() as u64 + 1 };
        Ok(Column::new(Codes::U32(codes), Domain { run: Some(run), is_ordered: true, ..Domain::default() }))
    }

    /// A field of each row's match.
    pub fn joined(&mut self, node: NodeId, probe: NodeId, worker: &mut Worker) -> Result<Column> {
        let (table, numbers) = (worker.job.table(probe)?, self.column(probe, worker)?);
        let (_, field) = table.fields.iter().find(|(other, _)| *other == node).ok_or_else(unsuited)?;
        let codes = with_codes!(numbers, |numbers| {
            let codes = numbers.iter().map(|&number| field.code(to_u64(number) as u32));
            Codes::collect(field.domain.len(), codes)
        });
        Ok(Column { codes: Arc::new(codes), domain: field.domain.clone() })
    }
}

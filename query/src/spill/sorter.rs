//! A stable sort of rows by key, in memory for as long as they fit.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::hint::black_box;
use std::mem::take;
use std::sync::Arc;

use super::order::Keys;
use super::run::{Reader, Run, SpillFile, Writer};
use crate::budget::Spillable;
use crate::context::Context;
use crate::execute::{Flow, MORE, go_on};
use crate::{Result, Value};

/// When only the first rows are wanted, at least this many are gathered between two prunings.
const SLACK: usize = 64;
const ROWS_AHEAD: usize = 32;
const MAX_RUNS_MERGED: usize = 128;

/// Is given each row's key and values, which it may take.
type Visit<'v> = &'v mut dyn FnMut(&[u8], &mut [Value]) -> Flow;

/// Every row has as many values, and a key of as many [terms](super::key).
pub(crate) struct Sorter<'a> {
    context: &'a Context<'a>,
    /// How many of the first rows are wanted.
    kept: usize,
    /// The key to beat, once enough rows are known to be no later than it.
    last_wanted: Option<Vec<u8>>,
    keys: Keys,
    values: Vec<Value>,
    memory: Spillable<'a>,
    file: Option<Arc<SpillFile<'a>>>,
    /// The earliest first.
    runs: Vec<Run<'a>>,
}

impl<'a> Sorter<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self::keeping(context, usize::MAX)
    }

    /// One that may leave out rows after the first `kept`.
    pub fn keeping(context: &'a Context<'a>, kept: usize) -> Self {
        let (last_wanted, keys, values, file, runs) = Default::default();
        Self {
            context,
            kept,
            last_wanted,
            keys,
            values,
            memory: context.facts.budget.spillable(),
            file,
            runs,
        }
    }

    #[inline]
    pub fn wants(&self, key: &[u8]) -> bool {
        self.last_wanted.as_deref().is_none_or(|last| key < last)
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], values: impl IntoIterator<Item = Value>) -> Result<()> {
        self.push(key, values)?;
        if self.keys.len() >= self.kept.saturating_mul(2).saturating_add(SLACK) {
            self.prune()?;
        }
        if self.memory.should_spill() || self.keys.len() == Keys::MAX_LEN { self.spill() } else { Ok(()) }
    }

    /// If not, its rows count against the budget until the last has been visited.
    pub fn has_spilled(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Takes another's rows, as though they were added now.
    pub fn append(&mut self, mut other: Self) -> Result<()> {
        self.spill()?;
        other.spill()?;
        self.runs.append(&mut other.runs);
        Ok(())
    }

    /// Visits the rows in order.
    pub fn finish(mut self, visit: Visit) -> Flow {
        if self.runs.is_empty() {
            return self.drain(|_, key, row| visit(key, row));
        }
        self.spill()?;
        self.file = None;
        let page = self.runs.iter().map(Run::largest_page).fold(1, usize::max);
        let at_once = (self.context.request.memory_limit / 8 / page).clamp(2, MAX_RUNS_MERGED);
        self.memory.grow(page * at_once.min(self.runs.len()));
        while self.runs.len() > at_once {
            let file = SpillFile::new(self.context)?;
            for runs in take(&mut self.runs).chunks(at_once) {
                let mut writer = Writer::new(file.clone(), self.page_bytes());
                let _ = merge(runs, &mut |key, row| writer.write(key, row).and(MORE))?;
                self.runs.push(writer.finish()?);
            }
        }
        merge(&self.runs, visit)
    }

    #[inline]
    fn push(&mut self, key: &[u8], values: impl IntoIterator<Item = Value>) -> Result<()> {
        let first = self.values.len();
        self.values.extend(values);
        self.keys.push(key);
        self.memory.grow(key.len() + Keys::OVERHEAD);
        self.memory.hold(&self.values[first..])
    }

    /// Takes the wanted rows out of memory, in order.
    fn drain(&mut self, mut visit: impl FnMut(&mut Self, &[u8], &mut [Value]) -> Flow) -> Flow {
        let budget = &self.context.facts.budget;
        let (keys, mut values) = (take(&mut self.keys), take(&mut self.values));
        let _memory = std::mem::replace(&mut self.memory, budget.spillable());
        let width = values.len() / keys.len().max(1);
        let (mut order, mut rows) = (keys.order(budget)?.take(self.kept), Vec::new());
        for first in (0..keys.len().min(self.kept)).step_by(ROWS_AHEAD) {
            if (first + ROWS_AHEAD).is_multiple_of(1024) {
                budget.check_time()?;
            }
            rows.splice(.., order.by_ref().take(ROWS_AHEAD).map(|row| (keys.get(row), row * width)));
            // The rows lie all over the heap. Reading many together lets their cache misses overlap.
            black_box(rows.iter().filter(|(key, _)| key.first() == Some(&0)).count());
            for depth in 0..3 {
                let all = rows.iter().flat_map(|&(_, start)| &values[start..][..width]);
                black_box(all.map(|value| touch(value, depth)).sum::<usize>());
            }
            for (place, &(key, start)) in (first..).zip(&rows) {
                if place + 1 == self.kept {
                    self.last_wanted = Some(key.into());
                }
                go_on!(visit(self, key, &mut values[start..][..width]));
            }
        }
        MORE
    }

    fn prune(&mut self) -> Result<()> {
        self.drain(|sorter, key, row| sorter.push(key, row.iter_mut().map(take)).and(MORE)).map(drop)
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        if self.keys.len() == 0 {
            return Ok(());
        }
        let file = self.file.take().map_or_else(|| SpillFile::new(self.context), Ok)?;
        let mut writer = Writer::new(self.file.insert(file).clone(), self.page_bytes());
        let _ = self.drain(|_, key, row| writer.write(key, row).and(MORE))?;
        self.runs.push(writer.finish()?);
        Ok(())
    }

    fn page_bytes(&self) -> usize {
        (self.context.request.memory_limit / 8 / MAX_RUNS_MERGED).clamp(1 << 10, 64 << 10)
    }
}

/// Reads what is up to `depth` pointers away from a value, and returns a number that depends on it.
#[inline]
fn touch(value: &Value, depth: u8) -> usize {
    let first_byte =
        |value: &Value| value.as_str().and_then(|text| text.bytes().next()).map_or(0, usize::from);
    match (value, depth) {
        (_, 0) => value.is_missing().into(),
        (Value::Object(object), 1) => object.values().take(8).filter(|field| field.is_valued()).count(),
        (Value::Object(object), _) => object.values().take(8).map(first_byte).sum(),
        _ => first_byte(value),
    }
}

/// A run's next row, and the run's place among the others. The greatest is the one that comes first.
struct Head<'r, 'a>(Reader<'r, 'a>, usize);

impl Ord for Head<'_, '_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.0.key(), other.1).cmp(&(self.0.key(), self.1))
    }
}

impl PartialOrd for Head<'_, '_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_, '_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_, '_> {}

fn merge(runs: &[Run], visit: Visit) -> Flow {
    let (mut heads, mut row) = (BinaryHeap::new(), Vec::new());
    for (place, run) in runs.iter().enumerate() {
        let mut reader = run.reader(0..usize::MAX);
        if reader.advance()? {
            heads.push(Box::new(Head(reader, place)));
        }
    }
    while let Some(mut head) = heads.peek_mut() {
        head.0.values(&mut row)?;
        go_on!(visit(head.0.key(), &mut row));
        if !head.0.advance()? {
            PeekMut::pop(head);
        }
    }
    MORE
}

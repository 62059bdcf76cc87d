//! Columns of arrays, and columns of documents that are made from their elements' columns.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use settee_storage::columns::Level;

use super::batch::Batch;
use super::column::{Codes, Column, Domain, to_u64, with_codes};
use super::{Worker, rows};
use crate::functions::operators::position;
use crate::plan::pipeline::NodeId;
use crate::{Array, Result, Value};

/// Arrays are listed if there are this many rows for each different one.
const LISTED_REPEATS: usize = 4;

/// Arrays whose items are the rows of one column.
pub(super) struct Arrays {
    /// Where each starts, and then where the last one ends.
    pub starts: Vec<u32>,
    pub items: Column,
}

impl Arrays {
    pub fn new(lengths: impl Iterator<Item = u32>, items: Column) -> Self {
        let ends = lengths.scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Self { starts: [0].into_iter().chain(ends).collect(), items }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn rows(&self, index: usize) -> Range<usize> {
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    pub fn value(&self, index: usize) -> Value {
        self.rows(index).map(|row| self.items.value(row as u32).into_owned()).collect()
    }

    /// If few of them differ for so many `rows`, adds those to `listed` and returns where in it each array is.
    pub fn list_repeats(&self, rows: usize, listed: &mut Vec<Value>) -> Option<Vec<u32>> {
        let (mut examples, mut numbers) = (Vec::new(), Vec::new());
        with_codes!(self.items, |codes| {
            let mut known = HashMap::default();
            for index in 0..self.len() {
                numbers.push(*known.entry(&codes[self.rows(index)]).or_insert_with(|| {
                    examples.push(index);
                    (listed.len() + examples.len() - 1) as u32
                }));
                if examples.len() * LISTED_REPEATS > rows {
                    return None;
                }
            }
        });
        listed.extend(examples.into_iter().map(|index| self.value(index)));
        Some(numbers)
    }
}

/// The item at an index of each array in a column, if its arrays are all columns of items.
pub(super) fn item(input: &Column, index: i64) -> Option<Column> {
    let Domain { low, high, arrays, .. } = &*input.domain;
    let arrays = arrays.as_deref().filter(|_| low.iter().chain(high).all(|it| it.as_array().is_none()))?;
    let own = input.domain.run_codes();
    let rows = |code: u64| if own.contains(&code) { arrays.rows((code - own.start) as usize) } else { 0..0 };
    Some(with_codes!(input, |codes| picked(
        &arrays.items,
        codes.iter().map(|&code| rows(to_u64(code))),
        index
    )))
}

/// From each range of rows, the one at an index, or else MISSING.
fn picked(items: &Column, arrays: impl Iterator<Item = Range<usize>>, index: i64) -> Column {
    let mut domain = Domain::clone(&items.domain);
    let shift = u64::from(domain.low.first().is_none_or(|first| !first.is_missing()));
    domain.low.splice(..0, (0..shift).map(|_| Value::Missing));
    let code = |mut rows: Range<usize>| {
        let row = position(index, rows.len()).and_then(|position| rows.nth(position));
        row.map_or(0, |row| items.code(row as u32) + shift)
    };
    Column::new(Codes::collect(domain.len(), arrays.map(code)), domain)
}

impl Batch<'_> {
    /// Each document's element at an index, which if negative counts from the end.
    pub fn pick(&mut self, node: NodeId, index: i64, worker: &mut Worker) -> Result<Column> {
        let elements = self.column(node, worker)?;
        let arrays = self.outline.element_starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        Ok(picked(&elements, arrays, index))
    }

    /// For each document, an array of the values of its elements that meet some conditions. As `[*]` does if `is_star`.
    pub fn gather(
        &mut self,
        node: NodeId,
        conditions: &[NodeId],
        is_star: bool,
        worker: &mut Worker,
    ) -> Result<Column> {
        let (input, elements) = self.on_all_elements(conditions, worker, |batch, worker| {
            Ok((batch.column_at(Level::Elements, node, worker)?, batch.rows(Level::Elements)))
        })?;
        if conditions.is_empty() && self.keeps_every_element(&input, is_star) {
            let arrays = Arrays { starts: self.outline.element_starts.clone(), items: input };
            let codes = Codes::collect(arrays.len() as u64, 0..arrays.len() as u64);
            return Ok(Column::new(codes, Domain { arrays: Some(Arc::new(arrays)), ..Domain::default() }));
        }
        let (starts, mut elements) = (&self.outline.element_starts, rows::each(&elements).peekable());
        let (mut codes, mut arrays) = (vec![0; self.outline.rows(Level::Documents)], Vec::new());
        for document in rows::each(&self.documents).map(|document| document as usize) {
            let mut array = Array::with_capacity((starts[document + 1] - starts[document]) as usize);
            while let Some(element) = elements.next_if(|&element| element < starts[document + 1]) {
                match input.value(element).into_owned() {
                    Value::Missing if !is_star => {}
                    value => array.push(value),
                }
            }
            codes[document] = arrays.len() as u32;
            arrays.push(if is_star && array.iter().all(Value::is_missing) {
                Value::Missing
            } else {
                array.into()
            });
        }
        Ok(Column::new(Codes::U32(codes), Domain::listed(arrays)))
    }

    /// Whether it is known that no MISSING in `input` is left out of a document's array, or takes its place.
    fn keeps_every_element(&self, input: &Column, is_star: bool) -> bool {
        let starts = &self.outline.element_starts;
        let has_value = |document: u32| {
            let elements = starts[document as usize] as usize..starts[document as usize + 1] as usize;
            with_codes!(input, |codes| codes[elements].iter().any(|&code| to_u64(code) > 0))
        };
        let has_missing = input.domain.low.first().is_some_and(Value::is_missing);
        input.domain.is_ordered && (!has_missing || is_star && rows::each(&self.documents).all(has_value))
    }
}

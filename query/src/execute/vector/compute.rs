//! A node's column: read from its block, or worked out once for each different combination of its inputs.

use std::mem::{Discriminant, discriminant};
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use settee_storage::columns::Level;

use super::arrays::item;
use super::batch::Batch;
use super::column::{Code, Codes, Column, Domain, to_u64, with_codes};
use super::recode::{coarse, comparison, millis};
use super::reduce::reduce;
use super::rows::{self, Classes, Rows};
use super::{Worker, load};
use crate::budget::Reservation;
use crate::counters::Count;
use crate::plan::Expr;
use crate::plan::pipeline::{Map, NodeId, NodeKind, Shortcut};
use crate::{Error, Result, Value};

/// How many results of one costly node a thread keeps.
const MAX_REMEMBERED: usize = 1 << 18;
/// A thread's kept results, and one node's for a block, each take at most one part in so many of the memory quota.
/// They only save time, so they must leave room for the threads that go row by row.
const CACHE_PARTS: usize = 16;
const RESULT_PARTS: usize = 8;

/// A column, and for each of some classes a row of it.
pub(super) type Examples = (Column, Vec<u32>);

/// The error of a block that has to be read row by row.
pub(super) fn unsuited() -> Error {
    Error::evaluation("a block does not suit vectors")
}

impl Batch<'_> {
    /// A node's column, at its own level.
    pub fn column(&mut self, node: NodeId, worker: &mut Worker) -> Result<Column> {
        if let Some(column) = &self.columns[node] {
            return Ok(column.clone());
        }
        let (level, counters) = (self.pipeline.nodes[node].level, &worker.runner.context.counters);
        let column = match &self.pipeline.nodes[node].kind {
            NodeKind::Column { path, index, name } => {
                counters.add(Count::ColumnsRead, 1);
                let block = self.block()?;
                block
                    .keep(name, || load::column(block, level, &load::Place::new(path, *index)))?
                    .0
                    .clone()
                    .ok_or_else(unsuited)?
            }
            NodeKind::Key => {
                let block = self.block()?;
                block.keep(b"", || load::keys(block))?.0.clone().ok_or_else(unsuited)?
            }
            NodeKind::Length => {
                load::counts(self.outline.element_starts.windows(2).map(|ends| ends[1] - ends[0]))
            }
            NodeKind::Pick(input, index) => self.pick(*input, *index, worker)?,
            NodeKind::Gather(input, conditions) => self.gather(*input, conditions, false, worker)?,
            NodeKind::Star(input) => self.gather(*input, &[], true, worker)?,
            NodeKind::Coarse(input, unit) => {
                self.column(*input, worker).map(|input| coarse(&input, *unit).unwrap_or(input))?
            }
            NodeKind::Probe(keys, _) => self.probe(node, keys, worker)?,
            NodeKind::Joined(probe, _) => self.joined(node, *probe, worker)?,
            NodeKind::Map(map) => crate::budget::with_stack(|| self.map(node, map, worker))?,
        };
        Ok(self.columns[node].insert(column).clone())
    }

    /// A node's column at `level`, where each element has its document's value if the node is of documents.
    pub fn column_at(&mut self, level: Level, node: NodeId, worker: &mut Worker) -> Result<Column> {
        let column = self.column(node, worker)?;
        if level == self.pipeline.nodes[node].level {
            return Ok(column);
        }
        let starts = &self.outline.element_starts;
        let codes = match &*column.codes {
            Codes::U8(codes) => Codes::U8(spread(codes, &self.documents, starts)),
            Codes::U16(codes) => Codes::U16(spread(codes, &self.documents, starts)),
            Codes::U32(codes) => Codes::U32(spread(codes, &self.documents, starts)),
            Codes::U64(codes) => Codes::U64(spread(codes, &self.documents, starts)),
        };
        Ok(Column { codes: Arc::new(codes), ..column })
    }

    /// The rows left at `level`, sorted into classes by some nodes, with those nodes' values for each class.
    pub fn classes(
        &mut self,
        level: Level,
        nodes: &[NodeId],
        is_exact: bool,
        worker: &mut Worker,
    ) -> Result<(Classes, Vec<Examples>)> {
        let columns = nodes.iter().map(|&node| self.column(node, worker)).collect::<Result<Vec<_>>>()?;
        let levels: Vec<_> = nodes.iter().map(|&node| self.pipeline.nodes[node].level).collect();
        let divide = |classes: Classes, level: Level| {
            let own = columns.iter().zip(&levels).filter(|(_, own)| **own == level);
            own.fold(classes, |classes, (column, _)| classes.divide(column, is_exact))
        };
        let mut classes = divide(Classes::one(&self.documents), Level::Documents);
        let mut documents = classes.examples.clone();
        if level == Level::Elements {
            let starts = &self.outline.element_starts;
            classes = classes.of_elements(starts, &self.rows(level));
            if levels.contains(&level) {
                classes = divide(classes, level);
            }
            if levels.contains(&level) && levels.contains(&Level::Documents) {
                documents =
                    classes.examples.iter().map(|&element| rows::document_of(element, starts, 0)).collect();
            }
        }
        let examples = levels
            .iter()
            .map(|&own| if own == Level::Documents { documents.clone() } else { classes.examples.clone() });
        let values = columns.into_iter().zip(examples).collect();
        Ok((classes, values))
    }

    fn map(&mut self, node: NodeId, map: &Map, worker: &mut Worker) -> Result<Column> {
        let level = self.pipeline.nodes[node].level;
        if let Some((input, wanted)) = self.codes_within(map, worker)? {
            return Ok(comparison(&input, wanted));
        }
        if let Shortcut::Millis = map.shortcut
            && let Some(column) = millis(&self.column(map.inputs[0].1, worker)?)
        {
            return Ok(column);
        }
        if let Shortcut::Reduce(reduction) = map.shortcut
            && let Some(column) = reduce(&self.column(map.inputs[0].1, worker)?, &self.rows(level), reduction)
        {
            return Ok(column);
        }
        if let Shortcut::Item(index) = map.shortcut
            && let Some(column) = item(&self.column(map.inputs[0].1, worker)?, index)
        {
            return Ok(column);
        }
        if let Some(column) = self.arithmetic(level, map, worker)? {
            return Ok(column);
        }
        let is_costly = matches!(map.shortcut, Shortcut::Costly | Shortcut::Matches);
        let (left, mut codes) = (self.rows(level), vec![0; self.outline.rows(level)]);
        let mut results = Results {
            node,
            map,
            is_costly,
            values: Vec::new(),
            known: None,
            memory: worker.runner.budget().reservation(),
        };
        if let [(slot, input)] = map.inputs[..]
            && let input = self.column(input, worker)?
            && input.domain.len() <= 1_024 + 4 * rows::count(&left) as u64
        {
            results.known = (!is_costly).then(HashMap::default);
            let mut table = vec![u32::MAX; input.domain.len() as usize];
            with_codes!(input, |own| {
                for range in left.iter().map(|range| range.start as usize..range.end as usize) {
                    let own = own[range.clone()].iter().map(|&own| to_u64(own));
                    for ((code, own), row) in codes[range.clone()].iter_mut().zip(own).zip(range) {
                        if table[own as usize] == u32::MAX {
                            input.look_past(row);
                            worker.runner.frame.slots[slot] = input.domain.value(own).into_owned();
                            table[own as usize] = results.next(worker)?;
                        }
                        *code = table[own as usize];
                    }
                }
            });
        } else {
            let inputs: Vec<_> = map.inputs.iter().map(|(_, node)| *node).collect();
            let (classes, inputs) = self.classes(level, &inputs, is_costly, worker)?;
            results.known =
                (!is_costly && 4 * classes.examples.len() <= rows::count(&left)).then(HashMap::default);
            let mut numbers = Vec::with_capacity(classes.examples.len());
            for class in 0..classes.examples.len() {
                for ((slot, _), (column, examples)) in map.inputs.iter().zip(&inputs) {
                    worker.runner.frame.slots[*slot] = column.value(examples[class]).into_owned();
                }
                numbers.push(results.next(worker)?);
            }
            classes.spans.iter().for_each(|span| codes[span.range()].fill(numbers[span.class as usize]));
        }
        Ok(Column::new(Codes::U32(codes), Domain::listed(results.values)))
    }
}

/// The values that a node's expression has given.
struct Results<'m, 'a> {
    node: NodeId,
    map: &'m Map,
    is_costly: bool,
    values: Vec<Value>,
    /// Where many rows share each value, it pays for what follows that equal scalars share a code.
    known: Option<HashMap<(Discriminant<Value>, Value), u32>>,
    memory: Reservation<'a>,
}

impl Results<'_, '_> {
    /// The code of the value for the inputs that are in the frame.
    fn next(&mut self, worker: &mut Worker) -> Result<u32> {
        worker.runner.tick()?;
        let value = if self.is_costly {
            worker.costly(self.node, self.map)?
        } else {
            worker.runner.evaluate(&self.map.expr)?
        };
        let next = self.values.len() as u32;
        let code = match &mut self.known {
            Some(known) if !matches!(value, Value::Array(_) | Value::Object(_)) => {
                *known.entry((discriminant(&value), value.clone())).or_insert(next)
            }
            _ => next,
        };
        // Among many different floats few repeat, and looking for them is wasted.
        if next > 500 && matches!(value, Value::Float(_)) {
            self.known = None;
        }
        if code == next {
            if matches!(value, Value::String(_) | Value::Array(_) | Value::Object(_)) {
                self.memory.hold(std::slice::from_ref(&value))?;
                if self.memory.is_over_one_part_in(RESULT_PARTS) {
                    return Err(unsuited());
                }
            }
            self.values.push(value);
        }
        Ok(code)
    }
}

impl Worker<'_, '_> {
    /// The bounds of a comparison, if their order alone decides it.
    pub(super) fn bounds(
        &mut self,
        low: &Option<(Expr, bool)>,
        high: &Option<(Expr, bool)>,
    ) -> Result<Option<(Bound<Value>, Bound<Value>)>> {
        let mut bound = |bound: &Option<(Expr, bool)>| -> Result<_> {
            let Some((limit, is_included)) = bound else { return Ok(Some(Bound::Unbounded)) };
            let limit = self.runner.evaluate(limit)?;
            let is_plain = matches!(limit, Value::Bool(_) | Value::Int(_) | Value::String(_))
                || matches!(limit, Value::Float(number) if !number.is_nan());
            Ok(is_plain.then(|| if *is_included { Bound::Included(limit) } else { Bound::Excluded(limit) }))
        };
        Ok(bound(low)?.zip(bound(high)?))
    }

    fn costly(&mut self, node: NodeId, map: &Map) -> Result<Value> {
        let input = |(slot, _): &(usize, NodeId)| self.runner.frame.slots[*slot].clone();
        let inputs = (
            node,
            if let [only] = &map.inputs[..] { input(only) } else { map.inputs.iter().map(input).collect() },
        );
        if let Some(value) = self.remembered.get(&inputs) {
            return Ok(value.clone());
        }
        let value = self.runner.evaluate(&map.expr)?;
        if matches!(map.shortcut, Shortcut::Matches)
            && value.as_array().is_some_and(|matches| matches.len() > 1)
        {
            return Err(unsuited());
        }
        if self.remembered.len() == MAX_REMEMBERED || self.memory.is_over_one_part_in(CACHE_PARTS) {
            (self.remembered, self.memory) = (HashMap::default(), self.runner.budget().reservation());
        }
        self.memory
            .hold(std::slice::from_ref(&inputs.1))
            .and_then(|()| self.memory.hold(std::slice::from_ref(&value)))?;
        self.remembered.insert(inputs, value.clone());
        Ok(value)
    }
}

fn spread<C: Code>(codes: &[C], documents: &Rows, starts: &[u32]) -> Vec<C> {
    let mut spread = vec![C::default(); starts[starts.len() - 1] as usize];
    for document in rows::each(documents).map(|document| document as usize) {
        spread[starts[document] as usize..starts[document + 1] as usize].fill(codes[document]);
    }
    spread
}

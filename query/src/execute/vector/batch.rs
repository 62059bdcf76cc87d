//! One block on its way through a pipeline: which of its rows are left, and the columns worked out for them.

use std::ops::{Bound, Range};
use std::sync::Arc;

use foldhash::HashMap;
use settee_storage::columns::{Block, Layout, Level, Outline};

use super::column::{Code, Codes, Column, Domain, Run, Unit, to_u64, with_codes};
use super::rows::{self, Classes, Rows};
use super::{Worker, load};
use crate::counters::Count;
use crate::plan::Expr;
use crate::plan::pipeline::{Map, NodeId, NodeKind, Pipeline, Shortcut, Test};
use crate::{Error, Result, Value};

/// How many results of one costly node a thread keeps.
const MAX_REMEMBERED: usize = 1 << 16;
/// Early in 1973, after which every zone is whole quarters of an hour from UTC.
const FIRST_COARSE_NUMBER: i64 = 100_000_000_000;

pub(super) struct Batch<'b> {
    pub block: &'b Block<'b>,
    pub outline: Arc<Outline>,
    pipeline: &'b Pipeline,
    /// The live documents that are not on vectors, because their columns do not hold all that is needed.
    pub irregular: Rows,
    pub documents: Rows,
    /// Those left of the documents' elements, once any have been tested.
    elements: Option<Rows>,
    /// Each holds values at least for the rows that are left.
    columns: Vec<Option<Column>>,
}

/// The error of a block that has to be read row by row.
fn unsuited() -> Error {
    Error::evaluation("a block does not suit vectors")
}

impl<'b> Batch<'b> {
    pub fn new(block: &'b Block<'b>, pipeline: &'b Pipeline) -> Result<Self> {
        let outline = block.outline()?;
        let live = rows::all_but(outline.rows(Level::Documents), &block.gone(&outline));
        let suits: Vec<_> = outline.layouts.iter().map(|layout| suits(layout, pipeline)).collect();
        let [irregular, documents] = [false, true].map(|wanted| match &suits[..] {
            all if all.iter().all(|&suits| suits == wanted) => live.clone(),
            all if !all.contains(&wanted) => Rows::new(),
            _ => {
                let number =
                    |row: u32| outline.layout_numbers.get(row as usize).map_or(0, |&number| number as usize);
                rows::collect(
                    rows::each(&live).filter(|&row| suits[number(row)] == wanted).map(|row| row..row + 1),
                )
            }
        });
        Ok(Self {
            block,
            outline,
            pipeline,
            irregular,
            documents,
            elements: None,
            columns: vec![None; pipeline.nodes.len()],
        })
    }

    /// Takes every document off vectors.
    pub fn give_up(&mut self) {
        self.irregular = rows::all_but(self.outline.rows(Level::Documents), &self.block.gone(&self.outline));
        (self.documents, self.elements) = (Rows::new(), None);
    }

    pub fn rows(&self, level: Level) -> Rows {
        match (level, &self.elements) {
            (Level::Documents, _) => self.documents.clone(),
            (Level::Elements, Some(elements)) => elements.clone(),
            (Level::Elements, None) => rows::elements_of(&self.documents, &self.outline.element_starts),
        }
    }

    pub fn keep(&mut self, level: Level, kept: Rows) {
        let starts = &self.outline.element_starts;
        if level == Level::Elements {
            // A document on vectors has at least one element, so none that was dropped comes back.
            let within = rows::documents_of(&kept, starts);
            (self.documents, self.elements) = (both(&within, &self.documents), Some(kept));
        } else {
            self.elements =
                self.elements.take().map(|elements| both(&elements, &rows::elements_of(&kept, starts)));
            self.documents = kept;
        }
    }

    /// Drops the rows that fail the pipeline's tests.
    pub fn test(&mut self, worker: &mut Worker) -> Result<()> {
        let pipeline = self.pipeline;
        // A block that its least and greatest values rule out is not read at all.
        for &node in pipeline.tests.iter().flat_map(Test::conditions) {
            if let NodeKind::Map(map) = &pipeline.nodes[node].kind
                && let [(_, input)] = map.inputs[..]
                && matches!(
                    (&map.shortcut, &pipeline.nodes[input].kind),
                    (Shortcut::Within(..), NodeKind::Column { .. })
                )
                && !self.documents.is_empty()
                && self.codes_within(map, worker)?.is_some_and(|(_, codes)| codes.is_empty())
            {
                self.keep(Level::Documents, Rows::new());
            }
        }
        let counters = &worker.runner.context.counters;
        counters.add(
            if self.documents.is_empty() && self.irregular.is_empty() {
                Count::BlocksSkipped
            } else {
                Count::BlocksRead
            },
            1,
        );
        counters.add(Count::RowsOnVectors, rows::count(&self.rows(pipeline.level())));
        for test in &pipeline.tests {
            match test {
                Test::Holds(node) => self.require(*node, worker)?,
                Test::Any(nodes) => {
                    let passed =
                        self.on_all_elements(nodes, worker, |batch, _| Ok(batch.documents.clone()))?;
                    self.keep(Level::Documents, passed);
                }
            }
        }
        Ok(())
    }

    /// Calls `then` with those of all the documents' elements that meet some conditions, and puts the rows back as they were.
    pub fn on_all_elements<T>(
        &mut self,
        conditions: &[NodeId],
        worker: &mut Worker,
        then: impl FnOnce(&mut Self, &mut Worker) -> Result<T>,
    ) -> Result<T> {
        let before = (self.documents.clone(), self.elements.take(), self.columns.clone());
        // What has been worked out for the elements that are left may lack the others.
        let stale = self
            .columns
            .iter_mut()
            .zip(&self.pipeline.nodes)
            .filter(|(_, node)| node.level == Level::Elements);
        stale.for_each(|(column, _)| *column = None);
        let result = conditions
            .iter()
            .try_for_each(|&node| self.require(node, worker))
            .and_then(|()| then(self, worker));
        (self.documents, self.elements, self.columns) = before;
        result
    }

    /// Keeps one of each set of rows that have the same outputs.
    pub fn keep_distinct(&mut self, worker: &mut Worker) -> Result<()> {
        let (level, outputs) = (self.pipeline.level(), self.pipeline.outputs.as_deref().unwrap_or_default());
        let mut examples = self.classes(level, outputs, true, worker)?.0.examples;
        examples.sort_unstable();
        self.keep(level, rows::collect(examples.into_iter().map(|row| row..row + 1)));
        Ok(())
    }

    /// Frees what has been worked out, for a batch that is to wait.
    pub fn forget_columns(&mut self) {
        self.columns.fill(None);
    }

    fn require(&mut self, node: NodeId, worker: &mut Worker) -> Result<()> {
        let level = self.pipeline.nodes[node].level;
        let kept = self.passing(node, worker)?;
        self.keep(level, kept);
        Ok(())
    }

    /// Those of the rows left at the node's level for which it is true.
    pub fn passing(&mut self, node: NodeId, worker: &mut Worker) -> Result<Rows> {
        let rows = self.rows(self.pipeline.nodes[node].level);
        if rows.is_empty() {
            return Ok(rows);
        }
        if let NodeKind::Map(map) = &self.pipeline.nodes[node].kind
            && let Some((input, codes)) = self.codes_within(map, worker)?
        {
            return Ok(rows::within(&input, &rows, codes));
        }
        let column = self.column(node, worker)?;
        let domain = &column.domain;
        if domain.run.is_some() {
            return Ok(with_codes!(column, |codes| rows::select(codes, &rows, |code| domain
                .value(to_u64(code))
                .is_true())));
        }
        let is_true: Vec<_> = domain.low.iter().chain(&domain.high).map(Value::is_true).collect();
        Ok(if !is_true.contains(&false) {
            rows
        } else {
            with_codes!(column, |codes| rows::select(codes, &rows, |code| is_true[to_u64(code) as usize]))
        })
    }

    /// For a comparison with an ordered column: that column, and the codes for which it is true.
    fn codes_within(&mut self, map: &Map, worker: &mut Worker) -> Result<Option<(Column, Range<u64>)>> {
        let Shortcut::Within(low, high) = &map.shortcut else { return Ok(None) };
        let Some((low, high)) = worker.bounds(low, high)? else { return Ok(None) };
        let input = self.column(map.inputs[0].1, worker)?;
        let codes = input.domain.is_ordered.then(|| input.domain.within(low.as_ref(), high.as_ref()));
        Ok(codes
            .map(|codes| codes.start.max(input.domain.first_valued())..codes.end)
            .map(|codes| (input, codes)))
    }

    /// A node's column, at its own level.
    pub fn column(&mut self, node: NodeId, worker: &mut Worker) -> Result<Column> {
        if let Some(column) = &self.columns[node] {
            return Ok(column.clone());
        }
        let (block, level, counters) =
            (self.block, self.pipeline.nodes[node].level, &worker.runner.context.counters);
        let column = match &self.pipeline.nodes[node].kind {
            NodeKind::Column { path, name } => {
                counters.add(Count::ColumnsRead, 1);
                block.keep(name, || load::column(block, level, path))?.0.clone().ok_or_else(unsuited)?
            }
            NodeKind::Key => block.keep(b"", || load::keys(block))?.0.clone().ok_or_else(unsuited)?,
            NodeKind::Length => {
                load::counts(self.outline.element_starts.windows(2).map(|ends| ends[1] - ends[0]))
            }
            NodeKind::Pick(input, index) => self.pick(*input, *index, worker)?,
            NodeKind::Gather(input, conditions) => self.gather(*input, conditions, false, worker)?,
            NodeKind::Star(input) => self.gather(*input, &[], true, worker)?,
            NodeKind::Coarse(input, unit) => {
                self.column(*input, worker).map(|input| coarse(&input, *unit).unwrap_or(input))?
            }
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
    ) -> Result<(Classes, Vec<(Column, Vec<u32>)>)> {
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
                documents = classes
                    .examples
                    .iter()
                    .map(|&element| rows::document_of(element, starts, 0))
                    .take(levels.contains(&Level::Documents).then_some(usize::MAX).unwrap_or(0))
                    .collect();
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
        if map.inputs.len() > 1 && map.expr.is_arithmetic() {
            return self.arithmetic(level, map, worker);
        }
        let is_costly = matches!(map.shortcut, Shortcut::Costly | Shortcut::Matches);
        let inputs: Vec<_> = map.inputs.iter().map(|(_, node)| *node).collect();
        let (classes, inputs) = self.classes(level, &inputs, is_costly, worker)?;
        let (mut values, mut memory) =
            (Vec::with_capacity(classes.examples.len()), worker.runner.budget().reservation());
        for class in 0..classes.examples.len() {
            worker.runner.tick()?;
            for ((slot, _), (column, examples)) in map.inputs.iter().zip(&inputs) {
                worker.runner.frame.slots[*slot] = column.value(examples[class]).into_owned();
            }
            let value =
                if is_costly { worker.costly(node, map)? } else { worker.runner.evaluate(&map.expr)? };
            if !matches!(value, Value::Int(_) | Value::Float(_) | Value::Bool(_)) && !is_costly {
                memory.hold(std::slice::from_ref(&value))?;
            }
            values.push(value);
        }
        // Where many rows share each value, it pays for what follows that equal values share a code.
        let mut numbers: Vec<_> = (0..values.len() as u32).collect();
        if !is_costly && 4 * values.len() <= classes.spans.iter().map(|span| span.range().len()).sum() {
            let mut known = HashMap::default();
            for (number, value) in numbers.iter_mut().zip(std::mem::take(&mut values)) {
                let is_scalar = !matches!(value, Value::Array(_) | Value::Object(_));
                let next = values.len() as u32;
                *number = if is_scalar {
                    *known.entry((std::mem::discriminant(&value), value.clone())).or_insert(next)
                } else {
                    next
                };
                values.extend((*number == next).then_some(value));
            }
        }
        let mut codes = vec![0; self.outline.rows(level)];
        classes.spans.iter().for_each(|span| codes[span.range()].fill(numbers[span.class as usize]));
        Ok(Column::new(Codes::U32(codes), Domain::listed(values)))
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
        let inputs = (
            node,
            map.inputs.iter().map(|(slot, _)| self.runner.frame.slots[*slot].clone()).collect::<Vec<_>>(),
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
        if self.remembered.len() == MAX_REMEMBERED {
            (self.remembered, self.memory) = (HashMap::default(), self.runner.budget().reservation());
        }
        self.memory.hold(&inputs.1).and_then(|()| self.memory.hold(std::slice::from_ref(&value)))?;
        self.remembered.insert(inputs, value.clone());
        Ok(value)
    }
}

/// Whether a document's columns hold all that the pipeline reads of it.
fn suits(layout: &Layout, pipeline: &Pipeline) -> bool {
    let split = match layout {
        Layout::Opaque => return false,
        Layout::Plain => return pipeline.array.is_none(),
        Layout::Split(path) => path,
    };
    // The array is missing from any column that is above it.
    let is_above = |path: &[crate::Text]| {
        path.iter().zip(split.split(['.', '['])).all(|(name, part)| name == part)
            && path.len() <= split.split(['.', '[']).count()
    };
    pipeline.array.as_ref().is_none_or(|array| array.iter().map(|name| name.as_str()).eq(split.split('.')))
        && !split.contains(['`', '\\'])
        && !pipeline.paths(Level::Documents).any(is_above)
}

fn both(a: &Rows, b: &Rows) -> Rows {
    rows::collect(rows::intersect(&Classes::one(a).spans, b).into_iter().map(|span| span.start..span.end))
}

fn spread<C: Code>(codes: &[C], documents: &Rows, starts: &[u32]) -> Vec<C> {
    let mut spread = vec![C::default(); starts[starts.len() - 1] as usize];
    for document in rows::each(documents).map(|document| document as usize) {
        spread[starts[document] as usize..starts[document + 1] as usize].fill(codes[document]);
    }
    spread
}

/// The results of a comparison that is true for some codes of an ordered column.
fn comparison(input: &Column, wanted: Range<u64>) -> Column {
    let unknown = input.domain.first_valued();
    let result =
        |code: u64| if code < unknown { code } else { unknown + u64::from(wanted.contains(&code)) } as u8;
    let low =
        input.domain.low[..unknown as usize].iter().cloned().chain([false.into(), true.into()]).collect();
    let codes = with_codes!(input, |codes| codes.iter().map(|&code| result(to_u64(code))).collect());
    Column::new(Codes::U8(codes), Domain { low, is_ordered: true, ..Domain::default() })
}

/// A column of times as Unix milliseconds, if it has nothing else but MISSING and NULL.
fn millis(input: &Column) -> Option<Column> {
    let domain = &input.domain;
    let run =
        domain.run.filter(|_| domain.first_valued() == domain.low.len() as u64 && domain.high.is_empty())?;
    let factor = 10_i64.pow(3_u32.checked_sub(run.unit.places()?)?);
    // The last hours of the year 9999 are past what the date functions take.
    let run = Run { unit: Unit::Decimal(0), first: run.first * factor, step: run.step * factor, ..run };
    let domain = Domain {
        run: Some(run).filter(|run| run.at(run.count - 1) < 250_000_000_000_000),
        ..Domain::clone(domain)
    };
    domain.run.map(|_| Column { codes: input.codes.clone(), domain: Arc::new(domain) })
}

/// A column with its times or whole numbers rounded down to multiples of `unit`.
fn coarse(input: &Column, unit: i64) -> Option<Column> {
    let (run, old) = (input.domain.run?, input.domain.run_codes());
    let unit = match run.unit {
        Unit::Decimal(0) if run.first >= FIRST_COARSE_NUMBER && run.at(run.count - 1) < 1 << 50 => unit,
        Unit::Time(_) if unit % 1_000 == 0 && run.first > 0 => {
            (unit / 1_000).checked_mul(10_i64.pow(run.unit.places()?))?
        }
        _ => return None,
    };
    let first = run.first - run.first.rem_euclid(unit);
    let count = ((run.at(run.count - 1) - first) / unit + 1) as u64;
    if count >= run.count {
        return None;
    }
    // Floats divide sooner, and are exact for what is small enough.
    let (is_small, divisor) = (run.at(run.count - 1) - first < 1 << 50, unit as f64);
    let recode = |code: u64| match code {
        _ if code < old.start => code,
        _ if code >= old.end => code - run.count + count,
        _ if is_small => old.start + ((run.at(code - old.start) - first) as f64 / divisor) as i64 as u64,
        _ => old.start + ((run.at(code - old.start) - first) / unit) as u64,
    };
    let domain = Domain {
        run: Some(Run { first, step: unit, count, ..run }),
        is_ordered: false,
        ..Domain::clone(&input.domain)
    };
    Some(Column::new(
        with_codes!(input, |codes| Codes::collect(
            domain.len(),
            codes.iter().map(|&code| recode(to_u64(code)))
        )),
        domain,
    ))
}

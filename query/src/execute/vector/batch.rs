//! One block on its way through a pipeline: which of its rows are left, and the columns worked out for them.

use std::ops::Range;
use std::sync::Arc;

use settee_storage::columns::{Block, Layout, Level, Outline};

use super::Worker;
use super::column::{Column, to_u64, with_codes};
use super::rows::{self, Classes, Rows};
use crate::counters::Count;
use crate::plan::pipeline::{Map, NodeId, NodeKind, Pipeline, Shortcut, Test};
use crate::{Result, Value};

pub(super) struct Batch<'b> {
    /// None if its columns were given.
    block: Option<&'b Block<'b>>,
    pub outline: Arc<Outline>,
    pub pipeline: &'b Pipeline,
    /// The live documents that are not on vectors, because their columns do not hold all that is needed.
    pub irregular: Rows,
    pub documents: Rows,
    /// Those left of the documents' elements, once any have been tested.
    elements: Option<Rows>,
    /// Each holds values at least for the rows that are left.
    pub columns: Vec<Option<Column>>,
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
            block: Some(block),
            outline,
            pipeline,
            irregular,
            documents,
            elements: None,
            columns: vec![None; pipeline.nodes.len()],
        })
    }

    /// Rows that have no elements, with the columns of the nodes that are read.
    pub fn of_columns(pipeline: &'b Pipeline, count: usize, columns: Vec<Option<Column>>) -> Self {
        let mut outline = Outline::default();
        outline.element_starts = vec![0; count + 1];
        let (outline, documents) = (Arc::new(outline), rows::all_but(count, &[]));
        Self { block: None, outline, pipeline, irregular: Rows::new(), documents, elements: None, columns }
    }

    pub fn block(&self) -> Result<&'b Block<'b>> {
        self.block.ok_or_else(super::compute::unsuited)
    }

    /// Takes every document off vectors.
    pub fn give_up(&mut self) {
        let gone = self.block.map(|block| block.gone(&self.outline)).unwrap_or_default();
        self.irregular = rows::all_but(self.outline.rows(Level::Documents), &gone);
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
                Test::Every(nodes) => {
                    let met =
                        self.on_all_elements(nodes, worker, |batch, _| Ok(batch.rows(Level::Elements)))?;
                    let whole = rows::whole_documents(&met, &self.outline.element_starts);
                    self.keep(Level::Documents, both(&whole, &self.documents));
                }
                Test::Best(keys, bests) => self.keep_best(keys, bests, worker)?,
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

    /// A node's column at `level`, worked out only for some of the rows that are left.
    pub fn column_of_few(
        &mut self,
        level: Level,
        rows: Rows,
        node: NodeId,
        worker: &mut Worker,
    ) -> Result<Column> {
        let before = (self.documents.clone(), self.elements.clone(), self.columns.clone());
        self.keep(level, rows);
        let column = self.column_at(level, node, worker);
        (self.documents, self.elements, self.columns) = before;
        column
    }

    /// Keeps one of each set of rows that have the same outputs.
    pub fn keep_distinct(&mut self, worker: &mut Worker) -> Result<()> {
        let outputs: Vec<_> = self.pipeline.outputs.iter().flatten().map(|output| output.node).collect();
        let level = self.pipeline.level();
        let mut examples = self.classes(level, &outputs, true, worker)?.0.examples;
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
        if let NodeKind::Probe(..) = self.pipeline.nodes[node].kind {
            return Ok(rows::within(&column, &rows, 1..domain.len()));
        }
        if !domain.run_codes().is_empty() {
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
    pub fn codes_within(&mut self, map: &Map, worker: &mut Worker) -> Result<Option<(Column, Range<u64>)>> {
        let Shortcut::Within(low, high) = &map.shortcut else { return Ok(None) };
        let Some((low, high)) = worker.bounds(low, high)? else { return Ok(None) };
        let input = self.column(map.inputs[0].1, worker)?;
        let codes = input.domain.is_ordered.then(|| input.domain.within(low.as_ref(), high.as_ref()));
        Ok(codes
            .map(|codes| codes.start.max(input.domain.first_valued())..codes.end)
            .map(|codes| (input, codes)))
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

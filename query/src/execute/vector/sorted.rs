//! A pipeline's rows, sorted while they are still columns, and put into the frame only as they are used.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use settee_storage::columns::{Level, Outline, prefetch};

use super::batch::Batch;
use super::column::Column;
use super::compute::unsuited;
use super::emit::SPARSE;
use super::order::Order;
use super::{Job, Worker, in_order, load, rows};
use crate::budget::Spillable;
use crate::counters::Count;
use crate::execute::feed::{Feed, Made, PIECE_ROWS};
use crate::execute::sort::Direction;
use crate::execute::{Flow, MORE, Next, Runner, go_on};
use crate::plan::Slot;
use crate::plan::pipeline::{NodeId, Sorting};
use crate::{Result, Value};

/// About what sorting a row takes, besides its columns.
const ROW_BYTES: usize = 96;
const ROWS_AHEAD: usize = 64;

pub(in crate::execute) struct Sorted<'p, 'a> {
    job: Job<'p>,
    blocks: Vec<Columns>,
    /// By the rows' numbers.
    origins: Vec<Origin>,
    order: Order,
    /// The places of the rows that are alike in a window's PARTITION BY.
    pub partitions: Vec<Range<usize>>,
    _memory: Vec<Spillable<'a>>,
}

/// All that is used of a block.
struct Columns {
    outline: Arc<Outline>,
    rows: Vec<u32>,
    terms: Vec<Column>,
    arguments: Vec<Column>,
    outputs: Vec<(Slot, Level, Column)>,
}

#[derive(Clone, Copy)]
struct Origin {
    block: u32,
    document: u32,
    row: u32,
}

impl Origin {
    #[inline]
    fn at(self, level: Level) -> u32 {
        if level == Level::Documents { self.document } else { self.row }
    }
}

impl<'a> Runner<'a> {
    /// The job's rows, sorted by the terms of its [`Sorting`] in these directions. None if some are not on vectors, or
    /// they are few, or do not fit in memory: then they have been fed in their own order instead.
    pub(in crate::execute) fn vector_sort<'p>(
        &mut self,
        job: Job<'p>,
        directions: &[Direction],
        unsorted: &mut Feed<'_, 'a, impl Made>,
    ) -> Result<Option<Sorted<'p, 'a>>> {
        let blocks = job.blocks(self)?;
        let tables = job.build_tables(self);
        let with_tables = Job { tables: &tables, ..job };
        let tested = with_tables.tested(self, &blocks.blocks, None)?;
        let batches = Vec::from_iter(tested.into_iter().map(|(batch, _)| Mutex::new(batch)));
        if let Some(sorting) = &job.pipeline.sorting
            && blocks.loose.is_empty()
            && let Ok((blocks, memory)) = with_tables.columns(self, sorting, &batches)
        {
            let mut sorted = Sorted::new(job, blocks, memory);
            self.context.counters.add(Count::RowsSortedOnVectors, sorted.order.len());
            return sorted.sort(sorting.partition_terms, directions, self).map(|()| Some(sorted));
        }
        let _ = with_tables.emit_all(self, batches, unsorted)?;
        with_tables.loose(self, &blocks, &mut |runner| unsorted.row(runner)).map(|_| None)
    }
}

impl Job<'_> {
    /// Whether its rows may be sorted by [`Runner::vector_sort`].
    pub(in crate::execute) fn can_sort(self) -> bool {
        self.pipeline.sorting.is_some()
    }

    fn columns<'a>(
        self,
        runner: &mut Runner<'a>,
        sorting: &Sorting,
        batches: &[Mutex<Batch>],
    ) -> Result<(Vec<Columns>, Vec<Spillable<'a>>)> {
        let (level, mut left, mut all) = (self.pipeline.level(), 0, 0);
        for batch in batches.iter().map(Mutex::lock) {
            batch.irregular.is_empty().then_some(()).ok_or_else(unsuited)?;
            (left, all) = (left + rows::count(&batch.rows(level)), all + batch.outline.rows(level));
        }
        let enough = runner.context.request.min_items_for_vectors.max(all / SPARSE);
        (enough..u32::MAX as usize).contains(&left).then_some(()).ok_or_else(unsuited)?;
        let shares = self.share(
            runner,
            batches,
            |runner| Ok((Vec::new(), runner.budget().spillable())),
            |worker, (loaded, memory), index, batch| {
                let batch = &mut *batch.lock();
                let columns = Columns::of(batch, sorting, worker);
                batch.forget_columns();
                let columns = columns?;
                memory.grow(columns.bytes().ok_or_else(unsuited)?);
                loaded.push((index, columns));
                if memory.should_spill() { Err(unsuited()) } else { Ok(()) }
            },
        )?;
        let (loaded, memory): (Vec<_>, _) = shares.into_iter().unzip();
        Ok((in_order(loaded), memory))
    }
}

impl Columns {
    fn of(batch: &mut Batch, sorting: &Sorting, worker: &mut Worker) -> Result<Self> {
        worker.runner.budget().check_time()?;
        let (pipeline, level) = (batch.pipeline, batch.pipeline.level());
        let mut at_level = |nodes: &[NodeId]| {
            nodes.iter().map(|&node| batch.column_at(level, node, worker)).collect::<Result<Vec<_>>>()
        };
        let (terms, arguments) = (at_level(&sorting.terms)?, at_level(&sorting.arguments)?);
        let outputs = sorting.outputs.iter().map(|&(slot, node)| {
            batch.column(node, worker).map(|column| (slot, pipeline.nodes[node].level, column))
        });
        let outputs = outputs.collect::<Result<_>>()?;
        let rows = rows::each(&batch.rows(level)).collect();
        Ok(Self { outline: batch.outline.clone(), rows, terms, arguments, outputs })
    }

    /// The cache may let go of the columns meanwhile, so they count too.
    fn bytes(&self) -> Option<usize> {
        let outputs = self.outputs.iter().map(|(.., column)| column);
        let columns = self.terms.iter().chain(&self.arguments).chain(outputs);
        Some(columns.map(load::bytes).sum::<Option<usize>>()? + self.rows.len() * ROW_BYTES)
    }
}

impl<'p, 'a> Sorted<'p, 'a> {
    fn new(job: Job<'p>, blocks: Vec<Columns>, memory: Vec<Spillable<'a>>) -> Self {
        let mut origins = Vec::with_capacity(blocks.iter().map(|columns| columns.rows.len()).sum());
        for (block, Columns { outline, rows, .. }) in (0..).zip(&blocks) {
            let mut document = 0;
            origins.extend(rows.iter().map(|&row| {
                document = job
                    .pipeline
                    .element
                    .map_or(row, |_| rows::document_of(row, &outline.element_starts, document));
                Origin { block, document, row }
            }));
        }
        let order = Order::new(origins.len() as u32);
        Self { job, blocks, origins, order, partitions: Vec::new(), _memory: memory }
    }

    /// `directions` are those of the terms after the partition's.
    fn sort(&mut self, partition_terms: usize, directions: &[Direction], runner: &Runner) -> Result<()> {
        let refine = |order: &mut Order, term: usize, direction| {
            let blocks = Vec::from_iter(self.blocks.iter().map(|it| (&it.terms[term], &it.rows[..])));
            order.refine(&blocks, direction, runner.budget())
        };
        (0..partition_terms).try_for_each(|term| refine(&mut self.order, term, Direction::PLAIN))?;
        self.partitions = self.order.ties().collect();
        (partition_terms..).zip(directions).try_for_each(|(term, &it)| refine(&mut self.order, term, it))
    }

    /// How many rows come before the one at a place, in their source.
    #[inline]
    pub fn number(&self, place: usize) -> usize {
        self.order.number(place)
    }

    /// What is the same for neighbours only if they are alike in every term.
    #[inline]
    pub fn class(&self, place: usize) -> u32 {
        self.order.class(place)
    }

    pub fn last_term(&self, place: usize) -> Option<Value> {
        let (block, origin) = self.at(place);
        Some(block.terms.last()?.value(origin.row).into_owned())
    }

    #[inline]
    pub fn arguments(&self, place: usize) -> impl Iterator<Item = Value> {
        let (block, origin) = self.at(place);
        block.arguments.iter().map(move |column| column.value(origin.row).into_owned())
    }

    /// Sorted rows lie all over their columns. Now and then this reads many at once, so that their cache misses overlap.
    #[inline]
    pub fn look_ahead(&self, place: usize, with_outputs: bool) {
        if !place.is_multiple_of(ROWS_AHEAD) {
            return;
        }
        let places = place + ROWS_AHEAD..self.order.len().min(place + 2 * ROWS_AHEAD);
        places.clone().for_each(|place| prefetch(std::slice::from_ref(&self.origins[self.number(place)])));
        for place in place..places.start.min(places.end) {
            let (block, origin) = self.at(place);
            block.arguments.iter().for_each(|column| column.prefetch(origin.row));
            let outputs = block.outputs.iter().filter(|_| with_outputs);
            outputs.for_each(|(_, level, column)| column.prefetch(origin.at(*level)));
        }
    }

    /// Puts the row at a place into the frame.
    #[inline]
    pub fn row(&self, runner: &mut Runner<'a>, place: usize, next: Next<'_, 'a>) -> Flow {
        let (block, origin) = self.at(place);
        runner.tick()?;
        for (slot, level, column) in &block.outputs {
            column.put(origin.at(*level), &mut runner.frame.slots[*slot]);
        }
        let position = || origin.row - block.outline.element_starts[origin.document as usize];
        self.job.finish_row(runner, self.job.pipeline.position.map_or(0, |_| position()), next)
    }

    /// Feeds all of the rows.
    pub fn feed(&self, runner: &mut Runner<'a>, feed: &mut Feed<'_, 'a, impl Made>) -> Flow {
        let count = self.order.len();
        let mut pieces =
            Vec::from_iter((0..count).step_by(PIECE_ROWS).map(|at| at..count.min(at + PIECE_ROWS)));
        feed.pieces(runner, &mut pieces, &|runner, pieces, next| {
            for place in pieces.flat_map(|places| places.clone()) {
                self.look_ahead(place, true);
                go_on!(self.row(runner, place, next));
            }
            MORE
        })
    }

    #[inline]
    fn at(&self, place: usize) -> (&Columns, Origin) {
        let origin = self.origins[self.number(place)];
        (&self.blocks[origin.block as usize], origin)
    }
}

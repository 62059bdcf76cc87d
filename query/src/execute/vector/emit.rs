//! Puts the rows that are left of a block into the frame, one at a time.

use parking_lot::Mutex;

use super::batch::Batch;
use super::column::Column;
use super::rows::{self, Rows};
use super::{Job, Worker};
use crate::Value;
use crate::counters::Count;
use crate::document::Document;
use crate::execute::feed::{Feed, Made, PIECE_ROWS};
use crate::execute::{Flow, MORE, Next, Runner, go_on};
use crate::plan::Slot;

/// With fewer than one row in this many left, reading their documents is quicker than decoding whole columns.
pub(super) const SPARSE: usize = 256;
const BLOCKS_AHEAD: usize = 8;

impl<'a> Worker<'_, 'a> {
    /// Feeds each row of the block that comes through all of the steps.
    pub(super) fn emit(&mut self, batch: &mut Batch, feed: &mut Feed<'_, 'a, impl Made>) -> Flow {
        let (job, level) = (self.job, self.job.pipeline.level());
        let outputs = self.outputs(batch);
        if outputs.is_some() && job.pipeline.is_distinct {
            batch.keep_distinct(self)?;
        }
        let batch = &*batch;
        go_on!(feed.pieces(self.runner, &mut pieces_of(&batch.rows(level)), &|runner, pieces, next| {
            let rows = pieces.flat_map(|piece| rows::each(piece));
            match &outputs {
                Some(outputs) => job.emit_from_columns(runner, batch, outputs, rows, next),
                None => job.emit_from_text(runner, batch, rows, next),
            }
        }));
        feed.pieces(self.runner, &mut pieces_of(&batch.irregular), &|runner, pieces, next| {
            let mut reader = None;
            for document in pieces.flat_map(|piece| rows::each(piece)) {
                let visit = |key: &[u8], body: &[u8], meta: &_| {
                    job.row_by_row(runner, Document::stored(key, body, meta), next)
                };
                go_on!(batch.block()?.item(&batch.outline, &mut reader, document, visit)?);
            }
            MORE
        })
    }

    /// The columns of the outputs, each with its slot: those of the documents, and those of the elements. None if
    /// the rows are better read from their text.
    fn outputs(&mut self, batch: &mut Batch) -> Option<[Vec<(Slot, Column)>; 2]> {
        let (pipeline, mut all) = (self.job.pipeline, <[Vec<_>; 2]>::default());
        let count = rows::count(&batch.rows(pipeline.level()));
        let is_dense = count > 0 && count * SPARSE >= batch.outline.rows(pipeline.level());
        for output in pipeline.outputs.as_ref().filter(|_| is_dense)? {
            all[pipeline.nodes[output.node].level as usize]
                .push((output.slot, batch.column(output.node, self).ok()?));
        }
        Some(all)
    }
}

#[inline]
fn put_all(columns: &[(Slot, Column)], row: u32, slots: &mut [Value]) {
    for (slot, column) in columns {
        column.look_past(row as usize);
        column.put(row, &mut slots[*slot]);
    }
}

/// Enough for threads to share, unless the rows are few.
fn pieces_of(rows: &Rows) -> Vec<Rows> {
    rows::split(rows, (rows::count(rows) / 16).clamp(64, PIECE_ROWS) as u32)
}

impl Job<'_> {
    /// Feeds the rows of some blocks. Once many have been wanted, threads decode the outputs of a few blocks at a time.
    pub(super) fn emit_all<'a>(
        self,
        runner: &mut Runner<'a>,
        batches: Vec<Mutex<Batch>>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let mut batches = batches.into_iter();
        while batches.len() > 0 {
            let count = if feed.appetite() > 1 { BLOCKS_AHEAD.min(batches.len()) } else { 1 };
            if count > 1 {
                self.share(
                    runner,
                    &batches.as_slice()[..count],
                    |_| Ok(()),
                    |worker, (), _, batch| {
                        worker.outputs(&mut batch.lock());
                        Ok(())
                    },
                )?;
            }
            let mut worker = Worker::new(self, runner);
            for batch in batches.by_ref().take(count) {
                go_on!(worker.emit(&mut batch.into_inner(), feed));
            }
        }
        MORE
    }

    fn emit_from_columns<'a>(
        self,
        runner: &mut Runner<'a>,
        batch: &Batch,
        [of_documents, of_elements]: &[Vec<(Slot, Column)>; 2],
        rows: impl Iterator<Item = u32>,
        next: Next<'_, 'a>,
    ) -> Flow {
        let (starts, mut loaded) = (&batch.outline.element_starts, None);
        for row in rows {
            runner.tick()?;
            let slots = &mut runner.frame.slots;
            let document =
                self.pipeline.element.map_or(row, |_| rows::document_of(row, starts, loaded.unwrap_or(0)));
            if loaded.replace(document) != Some(document) {
                put_all(of_documents, document, slots);
            }
            put_all(of_elements, row, slots);
            go_on!(self.finish_row(runner, row.wrapping_sub(starts[document as usize]), next));
        }
        MORE
    }

    fn emit_from_text<'a>(
        self,
        runner: &mut Runner<'a>,
        batch: &Batch,
        rows: impl Iterator<Item = u32>,
        next: Next<'_, 'a>,
    ) -> Flow {
        let starts = &batch.outline.element_starts;
        let (mut loaded, mut reader, mut elements) = (None, None, Value::Missing);
        for row in rows {
            runner.tick()?;
            let document =
                self.pipeline.element.map_or(row, |_| rows::document_of(row, starts, loaded.unwrap_or(0)));
            if loaded.replace(document) != Some(document) {
                runner.context.counters.add(Count::DocumentsExamined, 1);
                let load = |key: &[u8], body: &[u8], meta: &_| {
                    Runner::load(
                        runner,
                        self.join,
                        &self.scan().reads,
                        Document::stored(key, body, meta),
                        self.sees_system_xattrs,
                    )
                };
                batch.block()?.item(&batch.outline, &mut reader, document, load)??;
                let array = self.pipeline.array.iter().flatten();
                elements =
                    array.fold(&runner.frame.slots[self.join.slot], |value, name| value.field(name)).clone();
            }
            if let Some(slot) = self.pipeline.element {
                let element =
                    elements.as_array().and_then(|all| all.get((row - starts[document as usize]) as usize));
                runner.frame.slots[slot] = element.cloned().unwrap_or_default();
            }
            for output in self.pipeline.outputs.iter().flatten() {
                runner.frame.slots[output.slot] = runner.evaluate(&output.path)?;
            }
            go_on!(self.finish_row(runner, row.wrapping_sub(starts[document as usize]), next));
        }
        MORE
    }

    #[inline]
    pub(super) fn finish_row<'a>(self, runner: &mut Runner<'a>, position: u32, next: Next<'_, 'a>) -> Flow {
        self.pipeline.position.into_iter().for_each(|slot| runner.frame.slots[slot] = position.into());
        runner.drawn.clear();
        runner.steps(&self.pipeline.rest, next)
    }
}

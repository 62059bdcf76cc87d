//! Puts the rows that are left of a block into the frame, one at a time.

use super::batch::Batch;
use super::column::Column;
use super::{Job, Worker, rows};
use crate::Value;
use crate::counters::Count;
use crate::document::Document;
use crate::execute::{Flow, MORE, Next, Runner, go_on};
use crate::plan::Slot;

/// With fewer than one row in this many left, reading their documents is quicker than decoding whole columns.
const SPARSE: usize = 256;

impl<'a> Worker<'_, 'a> {
    /// Calls `next` for each row of the block that comes through all of the steps.
    pub(super) fn emit(&mut self, batch: &mut Batch, next: Next<'_, 'a>) -> Flow {
        let level = self.job.pipeline.level();
        let left = batch.rows(level);
        if !left.is_empty() {
            let is_dense = rows::count(&left) * SPARSE >= batch.outline.rows(level);
            match is_dense.then(|| self.outputs(batch)).flatten() {
                Some(outputs) if self.job.pipeline.is_distinct => {
                    batch.keep_distinct(self)?;
                    go_on!(self.emit_from_columns(batch, &outputs, next));
                }
                Some(outputs) => go_on!(self.emit_from_columns(batch, &outputs, next)),
                None => go_on!(self.emit_from_text(batch, next)),
            }
        }
        let (job, mut reader) = (self.job, None);
        for document in rows::each(&batch.irregular) {
            let visit = |key: &[u8], body: &[u8], meta: &_| {
                job.row_by_row(self.runner, Document::stored(key, body, meta), next)
            };
            go_on!(batch.block()?.item(&batch.outline, &mut reader, document, visit)?);
        }

        MORE
    }

    /// The columns of the outputs, each with its slot: those of the documents, and those of the elements.
    fn outputs(&mut self, batch: &mut Batch) -> Option<[Vec<(Slot, Column)>; 2]> {
        let (pipeline, mut all) = (self.job.pipeline, <[Vec<_>; 2]>::default());
        for output in pipeline.outputs.as_ref()? {
            all[pipeline.nodes[output.node].level as usize]
                .push((output.slot, batch.column(output.node, self).ok()?));
        }
        Some(all)
    }

    fn emit_from_columns(
        &mut self,
        batch: &Batch,
        [of_documents, of_elements]: &[Vec<(Slot, Column)>; 2],
        next: Next<'_, 'a>,
    ) -> Flow {
        let (job, starts) = (self.job, &batch.outline.element_starts);
        let mut loaded = None;
        for row in rows::each(&batch.rows(job.pipeline.level())) {
            self.runner.tick()?;
            let slots = &mut self.runner.frame.slots;
            let document =
                job.pipeline.element.map_or(row, |_| rows::document_of(row, starts, loaded.unwrap_or(0)));
            if loaded.replace(document) != Some(document) {
                of_documents.iter().for_each(|(slot, column)| column.put(document, &mut slots[*slot]));
            }
            of_elements.iter().for_each(|(slot, column)| column.put(row, &mut slots[*slot]));
            go_on!(job.finish_row(self.runner, row.wrapping_sub(starts[document as usize]), next));
        }
        MORE
    }

    fn emit_from_text(&mut self, batch: &Batch, next: Next<'_, 'a>) -> Flow {
        let (job, starts, runner) = (self.job, &batch.outline.element_starts, &mut *self.runner);
        let (mut loaded, mut reader, mut elements) = (None, None, Value::Missing);
        for row in rows::each(&batch.rows(job.pipeline.level())) {
            runner.tick()?;
            let document =
                job.pipeline.element.map_or(row, |_| rows::document_of(row, starts, loaded.unwrap_or(0)));
            if loaded.replace(document) != Some(document) {
                runner.context.counters.add(Count::DocumentsExamined, 1);
                let load = |key: &[u8], body: &[u8], meta: &_| {
                    Runner::load(
                        runner,
                        job.join,
                        &job.scan().reads,
                        Document::stored(key, body, meta),
                        job.sees_system_xattrs,
                    )
                };
                batch.block()?.item(&batch.outline, &mut reader, document, load)??;
                let array = job.pipeline.array.iter().flatten();
                elements =
                    array.fold(&runner.frame.slots[job.join.slot], |value, name| value.field(name)).clone();
            }
            if let Some(slot) = job.pipeline.element {
                let element =
                    elements.as_array().and_then(|all| all.get((row - starts[document as usize]) as usize));
                runner.frame.slots[slot] = element.cloned().unwrap_or_default();
            }
            for output in job.pipeline.outputs.iter().flatten() {
                runner.frame.slots[output.slot] = runner.evaluate(&output.path)?;
            }
            go_on!(job.finish_row(runner, row.wrapping_sub(starts[document as usize]), next));
        }
        MORE
    }
}

impl Job<'_> {
    #[inline]
    fn finish_row<'a>(self, runner: &mut Runner<'a>, position: u32, next: Next<'_, 'a>) -> Flow {
        self.pipeline.position.into_iter().for_each(|slot| runner.frame.slots[slot] = position.into());
        runner.drawn.clear();
        runner.steps(&self.pipeline.rest, next)
    }
}

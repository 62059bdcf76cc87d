//! Puts the rows that are left of a block into the frame, one at a time.

use super::batch::Batch;
use super::column::Column;
use super::{Job, Worker, rows};
use crate::counters::Count;
use crate::document::Document;
use crate::execute::{Flow, MORE, Next, Runner, go_on};
use crate::plan::pipeline::NodeKind;
use crate::{Object, Text, Value};

/// With fewer than one row in this many left, reading their documents is quicker than decoding whole columns.
const SPARSE: usize = 256;

/// Columns, each with the path in an object that it goes to.
type Fields = Vec<(Vec<Text>, Column)>;

impl<'a> Worker<'_, 'a> {
    /// Calls `next` for each row of the block that comes through all of the steps.
    pub(super) fn emit(&mut self, batch: &mut Batch, next: Next<'_, 'a>) -> Flow {
        let level = self.job.pipeline.level();
        let left = batch.rows(level);
        if !left.is_empty() {
            let is_dense = rows::count(&left) * SPARSE >= batch.outline.rows(level);
            match is_dense.then(|| self.fields(batch)).flatten() {
                Some(fields) if self.job.pipeline.is_distinct => {
                    batch.keep_distinct(self)?;
                    go_on!(self.emit_from_columns(batch, &fields, next));
                }
                Some(fields) => go_on!(self.emit_from_columns(batch, &fields, next)),
                None => go_on!(self.emit_from_text(batch, next)),
            }
        }
        let (job, mut reader) = (self.job, None);
        for document in rows::each(&batch.irregular) {
            let visit = |key: &[u8], body: &[u8], meta: &_| {
                job.row_by_row(self.runner, Document::stored(key, body, meta), next)
            };
            go_on!(batch.block.item(&batch.outline, &mut reader, document, visit)?);
        }

        MORE
    }

    /// The outputs of the document, its `META()` and its element.
    fn fields(&mut self, batch: &mut Batch) -> Option<[Fields; 3]> {
        let (pipeline, mut all) = (self.job.pipeline, <[Fields; 3]>::default());
        for &node in pipeline.outputs.as_ref()? {
            let (whose, path) = match &pipeline.nodes[node].kind {
                NodeKind::Column { path, .. } => (2 * pipeline.nodes[node].level as usize, path.clone()),
                _ => (1, vec!["id".into()]),
            };
            all[whose].push((path, batch.column(node, self).ok()?));
        }
        for fields in &mut all {
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            fields.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
        }
        Some(all)
    }

    fn emit_from_columns(
        &mut self,
        batch: &Batch,
        [of_document, of_meta, of_element]: &[Fields; 3],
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
                slots[job.join.slot] = object(of_document, 0, document);
                job.join.meta.into_iter().for_each(|meta| slots[meta] = object(of_meta, 0, document));
            }
            job.pipeline.element.into_iter().for_each(|element| slots[element] = object(of_element, 0, row));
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
                        &job.scan.reads,
                        Document::stored(key, body, meta),
                        job.sees_system_xattrs,
                    )
                };
                batch.block.item(&batch.outline, &mut reader, document, load)??;
                let array = job.pipeline.array.iter().flatten();
                elements =
                    array.fold(&runner.frame.slots[job.join.slot], |value, name| value.field(name)).clone();
            }
            if let Some(slot) = job.pipeline.element {
                let element =
                    elements.as_array().and_then(|all| all.get((row - starts[document as usize]) as usize));
                runner.frame.slots[slot] = element.cloned().unwrap_or_default();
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

/// The object that has a row's values at the fields' paths, from the name at `depth` on.
#[inline]
fn object(fields: &[(Vec<Text>, Column)], depth: usize, row: u32) -> Value {
    let mut built = ecow::EcoVec::with_capacity(fields.len());
    for alike in fields.chunk_by(|a, b| a.0[depth] == b.0[depth]) {
        let (path, column) = &alike[0];
        let value = if path.len() == depth + 1 {
            column.value(row).into_owned()
        } else {
            object(alike, depth + 1, row)
        };
        if !value.is_missing() {
            built.push((path[depth].clone(), value));
        }
    }
    Value::Object(Object::from_sorted(built))
}

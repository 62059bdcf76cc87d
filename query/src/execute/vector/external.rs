//! Runs a pipeline on the chunks of an external collection.

use settee_storage::columns::Level;

use super::aggregate::Share;
use super::batch::Batch;
use super::column::Column;
use super::rows::{self, Rows};
use super::{Job, Top, Vector, Worker};
use crate::counters::Count;
use crate::execute::external::{in_any_order, in_order};
use crate::execute::group::Groups;
use crate::execute::{Flow, MORE, Next, Runner, go_on};
use crate::external::Chunk;
use crate::plan::pipeline::NodeKind;
use crate::plan::{Block, ExternalScan, Group, Slot, Source, Step};
use crate::{Result, Value};

/// A block whose first source is an external collection.
#[derive(Clone, Copy)]
pub(in crate::execute) struct ExternalJob<'p> {
    job: Job<'p>,
    scan: &'p ExternalScan,
}

/// What is left of a chunk after a pipeline's tests.
struct Passed {
    rows: Rows,
    /// With their slots. None if they are to be taken from whole rows.
    outputs: Option<Vec<(Slot, Column)>>,
}

impl<'p> ExternalJob<'p> {
    /// The block's pipeline, if it has one.
    pub fn of(block: &'p Block, runner: &Runner) -> Option<Self> {
        let (Some(pipeline), [Step::Join(join), later_steps @ ..]) = (&block.pipeline, &block.steps[..])
        else {
            return None;
        };
        let Source::External(scan) = &join.source else { return None };
        let job = Job { pipeline, join, later_steps, sees_system_xattrs: false, tables: &[] };
        (runner.context.request.min_items_for_vectors < usize::MAX).then_some(Self { job, scan })
    }

    /// Calls `next` for each row, or with `top` at least for those that sort first.
    pub fn rows<'a>(self, runner: &mut Runner<'a>, top: Option<&Top>, next: Next<'_, 'a>) -> Flow {
        let tables = self.job.build_tables(runner);
        let (job, scan) = (Job { tables: &tables, ..self.job }, self.scan);
        let (pieces, top) = (runner.pieces(job.join, scan, &job.join.on)?, top.zip(job.pipeline.sort_key));
        let test = |worker: &mut Worker, chunk: &Chunk| {
            let mut batch = self.tested(chunk, worker)?;
            if let Some((top, node)) = top.filter(|_| !batch.documents.is_empty()) {
                let keys = batch.column(node, worker)?;
                batch.keep(Level::Documents, top.narrow(&keys, batch.rows(Level::Documents)));
                top.add(&keys, &batch.documents);
                batch.keep(Level::Documents, top.narrow(&keys, batch.rows(Level::Documents)));
            }
            self.passed(batch, worker)
        };
        in_order(
            runner,
            pieces,
            &|runner, chunks, send| {
                let mut worker = Worker::new(job, runner);
                for chunk in chunks {
                    let chunk = chunk?;
                    let passed = test(&mut worker, &chunk).ok();
                    if passed.as_ref().is_none_or(|passed| !passed.rows.is_empty()) {
                        go_on!(send(worker.runner, (chunk, passed)));
                    }
                }
                MORE
            },
            &mut |runner, (chunk, passed)| self.emit(runner, &chunk, passed, next),
        )
    }

    pub fn groups<'g, 'a>(self, runner: &mut Runner<'a>, plan: &'g Group) -> Result<Groups<'g, 'a>> {
        let tables = self.job.build_tables(runner);
        let (job, scan) = (Job { tables: &tables, ..self.job }, self.scan);
        let pieces = runner.pieces(job.join, scan, &job.join.on)?;
        let shares = in_any_order(runner, pieces, &|runner, chunks| {
            let mut groups = Groups::new(plan, runner)?;
            let mut worker = Worker::new(job, runner);
            for chunk in chunks {
                let chunk = chunk?;
                let passed = match (self.tested(&chunk, &mut worker), &job.pipeline.grouping) {
                    (Ok(batch), _) if batch.documents.is_empty() => continue,
                    (Ok(mut batch), Some(grouping)) => {
                        match Share::of(&mut batch, job.pipeline, grouping, &mut worker) {
                            Ok(share) => {
                                share.add_to(&mut groups)?;
                                continue;
                            }
                            Err(_) => None,
                        }
                    }
                    (batch, _) => batch.and_then(|batch| self.passed(batch, &mut worker)).ok(),
                };
                let _ =
                    self.emit(worker.runner, &chunk, passed, &mut |runner| groups.add_row(runner).and(MORE))?;
            }
            Ok(groups)
        })?;
        let mut shares = shares.into_iter();
        let mut groups = shares.next().map_or_else(|| Groups::new(plan, runner), Ok)?;
        shares.try_for_each(|share| groups.merge(share))?;
        Ok(groups)
    }

    /// After an error the chunk goes row by row, since the row that failed may be one that is never reached.
    fn tested(self, chunk: &Chunk, worker: &mut Worker) -> Result<Batch<'p>> {
        let columns = self.job.pipeline.nodes.iter().map(|node| match &node.kind {
            NodeKind::Column { path, .. } => Some(chunk.rows.column(path, chunk.count)),
            NodeKind::Key => Some(Vector::same(Value::Missing).column(&[], chunk.count)),
            _ => None,
        });
        let mut batch = Batch::of_columns(self.job.pipeline, chunk.count, columns.collect());
        batch.test(worker).map(|()| batch)
    }

    fn passed(self, mut batch: Batch, worker: &mut Worker) -> Result<Passed> {
        let pipeline = self.job.pipeline;
        let Some(outputs) = pipeline.outputs.as_ref().filter(|_| !batch.documents.is_empty()) else {
            return Ok(Passed { rows: batch.documents, outputs: None });
        };
        let outputs = outputs.iter().map(|output| Ok((output.slot, batch.column(output.node, worker)?)));
        let outputs = Some(outputs.collect::<Result<_>>()?);
        if pipeline.is_distinct {
            batch.keep_distinct(worker)?;
        }
        Ok(Passed { rows: batch.documents, outputs })
    }

    fn emit<'a>(
        self,
        runner: &mut Runner<'a>,
        chunk: &Chunk,
        passed: Option<Passed>,
        next: Next<'_, 'a>,
    ) -> Flow {
        let tables = self.job.build_tables(runner);
        let (job, scan) = (Job { tables: &tables, ..self.job }, self.scan);
        let Some(Passed { rows, outputs }) = passed else {
            return runner.chunk_rows(job.join, scan, &job.join.on, chunk, &mut |runner| {
                runner.drawn.clear();
                runner.steps(job.later_steps, next)
            });
        };
        if outputs.is_none() {
            runner.context.counters.add(Count::DocumentsExamined, rows::count(&rows));
        }
        for row in rows::each(&rows) {
            runner.tick()?;
            match &outputs {
                Some(outputs) => {
                    outputs.iter().for_each(|(slot, column)| column.put(row, &mut runner.frame.slots[*slot]))
                }
                None => runner.load_row(job.join, scan, chunk, row as usize),
            }
            runner.drawn.clear();
            go_on!(runner.steps(&job.pipeline.rest, next));
        }
        MORE
    }
}

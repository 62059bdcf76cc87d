//! Runs a [`Pipeline`]: a block at a time, on vectors, on all cores.
//!
//! Whatever does not suit vectors goes the ordinary way, a document at a time: a document of an odd form, or a whole
//! block in which an expression fails, since the row that it fails for may be one that would never be reached.

mod aggregate;
mod arithmetic;
mod arrays;
mod batch;
mod best;
mod column;
mod compute;
mod emit;
mod external;
mod given;
mod load;
mod order;
mod probe;
mod ranks;
mod recode;
mod reduce;
mod rows;
mod sorted;
mod top;
mod zones;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(super) use external::ExternalJob;
use foldhash::HashMap;
pub use given::{Dictionary, Gaps, Vector};
use parking_lot::Mutex;
use settee_storage::columns::{Block as Stored, Blocks};
pub(super) use sorted::Sorted;
pub(super) use top::Top;

use self::aggregate::Share;
use self::batch::Batch;
use self::column::Column;
use self::probe::Table;
use super::feed::{Feed, Made};
use super::group::Groups;
use super::{Flow, MORE, Next, Runner, go_on};
use crate::budget::{Reservation, with_stack};
use crate::context::path_of;
use crate::counters::Count;
use crate::document::Document;
use crate::plan::pipeline::{NodeId, Pipeline};
use crate::plan::{Block, Group, Join, Scan, Source, Step};
use crate::{Privilege, Result, Value};

/// Waking another thread takes about this long, so shorter work is done without.
const WORTH_SHARING: Duration = Duration::from_micros(60);

/// A pipeline, with the steps that it stands for.
#[derive(Clone, Copy)]
pub(super) struct Job<'p> {
    pipeline: &'p Pipeline,
    join: &'p Join,
    later_steps: &'p [Step],
    sees_system_xattrs: bool,
    /// Those of the pipeline's tables that could be built.
    tables: &'p [Table<'p>],
}

/// One thread's part in a job.
struct Worker<'w, 'a> {
    job: Job<'w>,
    runner: &'w mut Runner<'a>,
    /// The results of costly nodes, by their inputs.
    remembered: HashMap<(NodeId, Value), Value>,
    memory: Reservation<'a>,
}

impl<'w, 'a> Worker<'w, 'a> {
    fn new(job: Job<'w>, runner: &'w mut Runner<'a>) -> Self {
        Self { job, memory: runner.budget().reservation(), runner, remembered: HashMap::default() }
    }

    /// A block after its tests and `then`, which is called if any rows are left.
    fn batch<'b, T>(
        &mut self,
        block: &'b Stored,
        pipeline: &'b Pipeline,
        then: impl FnOnce(&mut Self, &mut Batch) -> Result<T>,
    ) -> Result<(Batch<'b>, Option<T>)> {
        self.runner.budget().check_time()?;
        let mut batch = Batch::new(block, pipeline)?;
        let done = batch
            .test(self)
            .and_then(|()| (!batch.documents.is_empty()).then(|| then(self, &mut batch)).transpose());
        if done.is_err() {
            batch.give_up();
        }
        Ok((batch, done.ok().flatten()))
    }
}

impl<'p> Job<'p> {
    fn scan(self) -> &'p Scan {
        let Source::Collection(scan) = &self.join.source else {
            unreachable!("only a collection has stored blocks")
        };
        scan
    }

    /// Puts one document through all of the steps.
    fn row_by_row<'a>(self, runner: &mut Runner<'a>, document: Document, next: Next<'_, 'a>) -> Flow {
        runner.visit(
            self.join,
            self.scan(),
            &self.join.on,
            document,
            self.sees_system_xattrs,
            &mut |runner| {
                runner.drawn.clear();
                runner.steps(self.later_steps, next)
            },
        )
    }

    fn blocks<'a>(self, runner: &mut Runner<'a>) -> Result<Blocks<'a>> {
        runner.check_is_local(self.join)?;
        let context = runner.context;
        let limits = zones::limits(self.pipeline, &mut Worker::new(self, runner));
        let blocks = context
            .snapshot
            .blocks(&self.scan().collection, |segments| zones::may_match(segments, &limits, self.pipeline))?;
        context.counters.add(Count::SegmentsRead, blocks.segments_read);
        context.counters.add(Count::SegmentsSkipped, blocks.segments_skipped);
        Ok(blocks)
    }

    fn build_tables<'a>(self, runner: &mut Runner<'a>) -> Vec<Table<'a>> {
        let builds = self.pipeline.builds.iter();
        builds.filter_map(|build| with_stack(|| Table::build(build, runner)).ok()).collect()
    }

    fn table(self, probe: NodeId) -> Result<&'p Table<'p>> {
        self.tables.iter().find(|table| table.probe == probe).ok_or_else(compute::unsuited)
    }

    fn loose<'a>(self, runner: &mut Runner<'a>, blocks: &Blocks, next: Next<'_, 'a>) -> Flow {
        for key in &blocks.loose {
            if let Some(version) = runner.context.version(&self.scan().collection, key)? {
                go_on!(self.row_by_row(runner, version.document(), next));
            }
        }
        MORE
    }

    /// The blocks that have rows left after the tests, in order. With `top`, each has the column that it narrows by.
    fn tested<'b>(
        self,
        runner: &mut Runner,
        blocks: &'b [Stored<'b>],
        top: Option<(&Top, NodeId)>,
    ) -> Result<Vec<(Batch<'b>, Option<Column>)>>
    where
        'p: 'b,
    {
        let level = self.pipeline.level();
        let tested = self.share(
            runner,
            blocks,
            |_| Ok(Vec::new()),
            |worker, tested, index, block| {
                let (mut batch, keys) = worker.batch(block, self.pipeline, |worker, batch| {
                    let Some((top, node)) = top else { return Ok(None) };
                    let keys = batch.column_at(level, node, worker)?;
                    batch.keep(level, top.narrow(&keys, batch.rows(level)));
                    top.add(&keys, &batch.rows(level));
                    Ok(Some(keys))
                })?;
                batch.forget_columns();
                let has_rows = !batch.documents.is_empty() || !batch.irregular.is_empty();
                tested.extend(has_rows.then_some((index, (batch, keys.flatten()))));
                Ok(())
            },
        )?;
        Ok(in_order(tested))
    }

    /// Has `work` done for each block, by as many threads as that keeps busy. Each has a state that `start` makes.
    fn share<'a, 'b, Part: Sync, State: Send>(
        self,
        runner: &mut Runner<'a>,
        blocks: &'b [Part],
        start: impl Fn(&Runner<'a>) -> Result<State> + Sync,
        work: impl Fn(&mut Worker<'_, 'a>, &mut State, usize, &'b Part) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let take_part = |runner: &mut Runner<'a>, between_blocks: &mut dyn FnMut(&Runner<'a>, usize)| {
            let state = start(runner).and_then(|mut state| {
                let mut worker = Worker::new(self, runner);
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    let Some(block) = blocks.get(index) else { return Ok(state) };
                    between_blocks(worker.runner, index);
                    work(&mut worker, &mut state, index, block)?;
                }
            });
            if state.is_err() {
                next.store(blocks.len(), Ordering::Relaxed);
            }
            done.lock().push(state);
        };
        let (begun, mut is_alone) = (Instant::now(), !runner.is_helper);
        rayon::in_place_scope(|scope| {
            take_part(runner, &mut |runner, index| {
                let left = blocks.len() - index - 1;
                if is_alone
                    && left > 0
                    && begun.elapsed() * left as u32 > 2 * WORTH_SHARING * index.max(1) as u32
                {
                    is_alone = false;
                    for _ in 1..rayon::current_num_threads().min(left + 1) {
                        let (helper, take_part) = (runner.helper(), &take_part);
                        scope.spawn(move |_| with_stack(|| take_part(&mut helper(), &mut |_, _| {})));
                    }
                }
            });
        });
        done.into_inner().into_iter().collect()
    }
}

/// What threads have made of blocks, in the order of the blocks' indexes.
fn in_order<T>(shares: Vec<Vec<(usize, T)>>) -> Vec<T> {
    let mut all = Vec::from_iter(shares.into_iter().flatten());
    all.sort_unstable_by_key(|(index, _)| *index);
    all.into_iter().map(|(_, made)| made).collect()
}

impl<'a> Runner<'a> {
    /// The block's pipeline, if it has one and there is enough to read for that to pay.
    pub(super) fn job<'p>(&self, block: &'p Block) -> Result<Option<Job<'p>>> {
        let context = self.context;
        let (Some(pipeline), [Step::Join(join), later_steps @ ..]) = (&block.pipeline, &block.steps[..])
        else {
            return Ok(None);
        };
        let Source::Collection(scan) = &join.source else { return Ok(None) };

        let is_worth_it = context.suits_vectors(&scan.collection)?;
        let sees_system_xattrs = context.allows(Privilege::SystemXattrs, &path_of(&scan.name));
        Ok(is_worth_it.then_some(Job { pipeline, join, later_steps, sees_system_xattrs, tables: &[] }))
    }

    /// Feeds each row, or with `top` at least those that sort first.
    pub(super) fn vector_rows(
        &mut self,
        job: Job,
        top: Option<&Top>,
        feed: &mut Feed<'_, 'a, impl Made>,
    ) -> Flow {
        let blocks = job.blocks(self)?;
        let tables = job.build_tables(self);
        let job = Job { tables: &tables, ..job };
        let (level, top) = (job.pipeline.level(), top.zip(job.pipeline.sort_key));
        // The rows may be few that are wanted, so the blocks are taken in waves that grow.
        let (mut left, mut wave) = (&blocks.blocks[..], if top.is_some() { usize::MAX } else { 8 });
        while let Some(now) = left.split_off(..wave.min(left.len())).filter(|now| !now.is_empty()) {
            wave = wave.saturating_mul(2).min(64);
            let batches = job.tested(self, now, top)?.into_iter().map(|(mut batch, keys)| {
                if let Some(((top, _), keys)) = top.zip(keys) {
                    batch.keep(level, top.narrow(&keys, batch.rows(level)));
                }
                Mutex::new(batch)
            });
            go_on!(job.emit_all(self, batches.collect(), feed));
        }
        job.loose(self, &blocks, &mut |runner| feed.row(runner))
    }

    pub(super) fn vector_groups<'p>(&mut self, job: Job, plan: &'p Group) -> Result<Groups<'p, 'a>> {
        let blocks = job.blocks(self)?;
        let tables = job.build_tables(self);
        let job = Job { tables: &tables, ..job };
        let shares = job.share(
            self,
            &blocks.blocks,
            |runner| Groups::new(plan, runner),
            |worker, groups, _, block| {
                let (mut batch, share) = worker.batch(block, job.pipeline, |worker, batch| {
                    job.pipeline
                        .grouping
                        .as_ref()
                        .map(|grouping| Share::of(batch, job.pipeline, grouping, worker))
                        .transpose()
                })?;
                if let Some(share) = share.flatten() {
                    share.add_to(groups)?;
                    batch.keep(settee_storage::columns::Level::Documents, Vec::new());
                }
                let mut add = |runner: &mut Self, (): &mut ()| groups.add_row(runner).and(MORE);
                worker.emit(&mut batch, &mut Feed::in_frame(&|_, ()| Ok(()), &mut add)).map(drop)
            },
        )?;
        let mut shares = shares.into_iter();
        let mut groups = shares.next().map_or_else(|| Groups::new(plan, self), Ok)?;
        shares.try_for_each(|share| groups.merge(share))?;
        let _ = job.loose(self, &blocks, &mut |runner| groups.add_row(runner).and(MORE))?;
        Ok(groups)
    }
}

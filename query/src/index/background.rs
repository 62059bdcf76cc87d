//! The threads that fill the indexes which statements did not wait for, and follow those that they keep reading.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use settee_storage::{KeyRange, SideTable};

use super::follow::{Checkpoint, Follower};
use super::{Index, fill};
use crate::context::Context;
use crate::{Engine, Result, definitions};

const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
/// An index is followed until it has gone unread for this long, or its collection unwritten.
const PATIENCE: Duration = Duration::from_secs(5);

/// Its threads end with it.
#[derive(Default)]
pub(crate) struct Background {
    stop: Arc<AtomicBool>,
    jobs: Mutex<Vec<Job>>,
}

struct Job {
    index: Arc<Index>,
    is_fill: bool,
    thread: JoinHandle<()>,
}

impl Background {
    pub(super) fn is_filling(&self, index: &Arc<Index>) -> bool {
        self.jobs.lock().iter().any(|job| job.is(index, true))
    }

    /// If this fails, the index stays behind and the next statement that wants it asks again.
    pub(super) fn fill(&self, index: &Arc<Index>, context: &Context) {
        if !context.store().has_background_threads() {
            return drop(fill(index, context, None));
        }
        self.start(index, true, |engine, wanted, stop| {
            engine.with_context(|context| {
                // It may have been dropped since, or defined anew.
                let mut indexes = definitions::built_indexes(context, &wanted.collection);
                let index = indexes.find(|(index, _)| index.name == wanted.name);
                index.map(|(index, _)| fill(&index, context, Some(stop))).transpose().map(drop)
            })
        });
    }

    /// Adds changes as they come, so that statements find few left to add.
    pub(super) fn follow(&self, index: &Arc<Index>, table: SideTable) {
        if index.collection.store().has_background_threads() {
            self.start(index, false, move |engine, index, stop| follow(engine, index, table, stop));
        }
    }

    fn start(
        &self,
        index: &Arc<Index>,
        is_fill: bool,
        work: impl FnOnce(&Engine, &Index, &AtomicBool) -> Result<()> + Send + 'static,
    ) {
        let mut jobs = self.jobs.lock();
        jobs.retain(|job| !job.thread.is_finished());
        if jobs.iter().any(|job| job.is(index, is_fill)) {
            return;
        }
        let (own, stop) = (index.clone(), self.stop.clone());
        let work = move || drop(work(&Engine::new(own.collection.store().clone()), &own, &stop));
        let thread = thread::Builder::new().name("settee-index".into()).spawn(work);
        jobs.extend(thread.map(|thread| Job { index: index.clone(), is_fill, thread }));
    }
}

impl Job {
    fn is(&self, index: &Arc<Index>, is_fill: bool) -> bool {
        Arc::ptr_eq(&self.index, index) && self.is_fill == is_fill && !self.thread.is_finished()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.jobs.get_mut().drain(..).for_each(|job| _ = job.thread.join());
    }
}

fn follow(engine: &Engine, index: &Index, table: SideTable, stop: &AtomicBool) -> Result<()> {
    let now = || index.collection.stale_snapshot().at_trusted_time();
    let (mut read_at, mut written_at) = (Instant::now(), Instant::now());
    let mut seen = Checkpoint::read(index, table, &now())?.seq;
    while !stop.load(Ordering::Relaxed) && read_at.min(written_at).elapsed() < PATIENCE {
        thread::sleep(BETWEEN_LOOKS);
        if index.has_been_read.swap(false, Ordering::Relaxed) {
            read_at = Instant::now();
        }
        let turn = table.turn(index.collection.store());
        let (_turn, snapshot) = (turn.lock(), &now());
        if seen < snapshot.seq()
            && snapshot.written_since(&index.collection, KeyRange::all(), seen)?.advance()?
        {
            let checkpoint = Checkpoint::read(index, table, snapshot)?;
            engine.with_context(|context| {
                Follower { index, table, snapshot, context }.catch_up(checkpoint, Some(stop))
            })?;
            written_at = Instant::now();
        }
        seen = snapshot.seq();
    }
    Ok(())
}

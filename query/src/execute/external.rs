//! Reading an external collection: its pieces side by side, and its rows into the frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use parking_lot::Mutex;

use super::{ENOUGH, Flow, MORE, Next, Runner, go_on, pruning};
use crate::budget::{Budget, with_stack};
use crate::counters::Count;
use crate::external::{Chunk, Piece, Pieces, Scan, Wanted};
use crate::plan::{Expr, ExternalScan, Join};
use crate::{Error, Object, Result, Value, code};

/// How many pieces are read at once from a service, however few cores there are.
const DISTANT_READERS: usize = 8;
/// How many of a piece's chunks may wait for their turn.
const WAITING_CHUNKS: usize = 2;

type Chunks<'c> = &'c mut dyn Iterator<Item = Result<Chunk>>;
/// Takes what a thread has made of a chunk.
type Take<'t, 'a, T> = &'t mut dyn FnMut(&mut Runner<'a>, T) -> Flow;

impl<'a> Runner<'a> {
    /// Calls `next` for each row that meets `conditions`.
    pub(super) fn external_scan(
        &mut self,
        join: &Join,
        scan: &ExternalScan,
        conditions: &[Expr],
        next: Next<'_, 'a>,
    ) -> Flow {
        let pieces = self.pieces(join, scan, conditions)?;
        in_order(
            self,
            pieces,
            &|runner, chunks, send| {
                for chunk in chunks {
                    go_on!(send(runner, chunk?));
                }
                MORE
            },
            &mut |runner, chunk| runner.chunk_rows(join, scan, conditions, &chunk, next),
        )
    }

    pub(super) fn pieces(&mut self, join: &Join, scan: &ExternalScan, conditions: &[Expr]) -> Result<Pieces> {
        let (context, filter) = (self.context, self.filter(join, conditions));
        let on_fields = pruning::on_fields(join, conditions);
        let mut admits = |known: &Object| self.admits(join, &on_fields, known);
        let wants = Scan {
            wanted: Wanted(Arc::new(scan.reads.body.clone().unwrap_or_default())),
            filter,
            admits: if on_fields.is_empty() { None } else { Some(&mut admits) },
            check: &|| context.facts.budget.check_time(),
            tally: context.external.get_or_init(Arc::default).clone(),
        };
        context.engine.lake()?.scan(&scan.collection, wants, context.request)
    }

    pub(super) fn chunk_rows(
        &mut self,
        join: &Join,
        scan: &ExternalScan,
        conditions: &[Expr],
        chunk: &Chunk,
        next: Next<'_, 'a>,
    ) -> Flow {
        self.context.counters.add(Count::DocumentsExamined, chunk.count);
        for row in 0..chunk.count {
            self.tick()?;
            self.load_row(join, scan, chunk, row);
            if self.all_hold(conditions)? {
                go_on!(next(self));
            }
        }
        MORE
    }

    #[inline]
    pub(super) fn load_row(&mut self, join: &Join, scan: &ExternalScan, chunk: &Chunk, row: usize) {
        self.frame.slots[join.slot] = chunk.rows.value(row);
        if let Some(slot) = join.meta.filter(|_| scan.reads.meta.is_some()) {
            self.frame.slots[slot] = Value::object([("file", chunk.file.clone().into())]);
        }
    }
}

fn thread_count(runner: &Runner, pieces: &Pieces) -> usize {
    match pieces.is_distant {
        _ if runner.is_helper => 1,
        true => rayon::current_num_threads().max(DISTANT_READERS),
        false => rayon::current_num_threads(),
    }
}

/// The chunks of the pieces that `take` gives, until the statement is to end.
fn chunks_of(
    budget: &Budget,
    take: impl Iterator<Item = Result<Piece>>,
) -> impl Iterator<Item = Result<Chunk>> {
    let chunks = take.flat_map(|piece| piece.unwrap_or_else(|error| Box::new([Err(error)].into_iter())));
    chunks
        .map(|chunk| budget.check_time().and(chunk))
        .filter(|chunk| !matches!(chunk, Ok(Chunk { count: 0, .. })))
}

/// Starts a thread that has a runner of its own.
fn spawn<'scope, 'a: 'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    runner: &Runner<'a>,
    work: impl FnOnce(&mut Runner<'a>) -> T + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, T>> {
    let helper = runner.helper();
    let builder = thread::Builder::new().name("settee-external".into());
    let spawned = builder.spawn_scoped(scope, move || with_stack(|| work(&mut helper())));
    spawned.map_err(|cause| Error::new(code::INTERNAL, format!("cannot start a thread: {cause}")))
}

/// Has each of several threads `work` through its share of the chunks.
pub(super) fn in_any_order<'a, T: Send>(
    runner: &mut Runner<'a>,
    pieces: Pieces,
    work: &(dyn Fn(&mut Runner<'a>, Chunks) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let threads = thread_count(runner, &pieces);
    let mut pieces = pieces.pieces.fuse();
    let first: Vec<_> = pieces.by_ref().take(threads).collect();
    let (helpers, pieces) = (first.len().saturating_sub(1), Mutex::new(first.into_iter().chain(pieces)));
    let has_failed = AtomicBool::new(false);
    let take_part = |runner: &mut Runner<'a>| {
        let own =
            std::iter::from_fn(|| (!has_failed.load(Ordering::Relaxed)).then(|| pieces.lock().next())?);
        work(runner, &mut chunks_of(runner.budget(), own))
            .inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).filter_map(|_| spawn(scope, runner, take_part).ok()).collect();
        let own = take_part(runner);
        let join = |helper: thread::ScopedJoinHandle<_>| {
            helper.join().unwrap_or_else(|it| std::panic::resume_unwind(it))
        };
        [own].into_iter().chain(helpers.into_iter().map(join)).collect()
    })
}

/// Has several threads `work` on the chunks, and calls `take` with what they send, in the order of the rows.
pub(super) fn in_order<'a, T: Send>(
    runner: &mut Runner<'a>,
    pieces: Pieces,
    work: &(dyn Fn(&mut Runner<'a>, Chunks, Take<'_, 'a, T>) -> Flow + Sync),
    take: Take<'_, 'a, T>,
) -> Flow {
    let (threads, budget, mut pieces) =
        (thread_count(runner, &pieces), runner.budget(), pieces.pieces.fuse());
    if threads == 1 {
        return work(runner, &mut chunks_of(budget, pieces), take);
    }
    // A LIMIT may need no more than the first chunk, so nothing else is fetched until that has been seen.
    let Some(mut first) = pieces.next().transpose()? else { return MORE };
    let chunk: Piece = Box::new(first.next().into_iter());
    go_on!(work(runner, &mut chunks_of(budget, [Ok(chunk)].into_iter()), take));

    let (turns, queue) = sync_channel(threads);
    let source = Mutex::new(([Ok(first)].into_iter().chain(pieces), Some(turns)));
    let has_ended = AtomicBool::new(false);
    let is_wanted = || !has_ended.load(Ordering::Relaxed);
    // The place in the queue is taken along with the piece, which keeps them in order.
    let next_piece = || {
        let (pieces, turns) = &mut *source.lock();
        let (sender, receiver) = sync_channel(WAITING_CHUNKS);
        let piece = is_wanted().then(|| pieces.next()).flatten();
        let piece = piece.filter(|_| turns.as_ref().is_some_and(|turns| turns.send(receiver).is_ok()));
        turns.take_if(|_| piece.is_none());
        Some((piece?, sender))
    };
    let help = |runner: &mut Runner<'a>| {
        // Were the queue left open by a panic, its reader would wait for ever.
        let _closing = OnDrop(|| drop(source.lock().1.take_if(|_| thread::panicking())));
        let outlet: std::cell::RefCell<Option<SyncSender<Result<T>>>> = None.into();
        let own = std::iter::from_fn(|| {
            outlet.take();
            let (piece, sender) = next_piece()?;
            outlet.replace(Some(sender));
            Some(piece)
        });
        let send = |item| outlet.borrow().as_ref().is_some_and(|outlet| outlet.send(item).is_ok());
        let mut chunks = chunks_of(budget, own).take_while(|_| is_wanted());
        if let Err(error) =
            work(runner, &mut chunks, &mut |_, item| if send(Ok(item)) { MORE } else { ENOUGH })
        {
            send(Err(error));
        }
    };
    thread::scope(|scope| {
        let (queue, _ending) = (queue, OnDrop(|| has_ended.store(true, Ordering::Relaxed)));
        (0..threads).try_for_each(|_| spawn(scope, runner, help).map(drop))?;
        for item in queue.into_iter().flatten() {
            go_on!(take(runner, item?));
        }
        MORE
    })
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

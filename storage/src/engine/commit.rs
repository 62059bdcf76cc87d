//! The write path: into the memtable, into the log, and then a sync that waiting writers share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::layers::{Layers, Recent};
use super::room::Touched;
use super::{Engine, Writer};
use crate::log::Log;
use crate::row::Rows;
use crate::subdoc::Outlines;
use crate::traffic::Tap;
use crate::{Commit, Durability, Error, Result};

/// Each sync pads the log to a page, so it can grow much faster than its memtable. This bounds the
/// time that recovery takes.
const LOG_BYTES_PER_MEMTABLE_BYTE: u64 = 2;

/// What only the one writer at a time touches.
#[derive(Default)]
pub(super) struct Writing {
    pub last_cas: u64,
    pub splitter: Option<Box<Rows>>,
    pub outlines: Outlines,
    pub tap: Option<Tap>,
    /// Whether the active memtable is due to be sealed.
    pub full: bool,
    /// Whether this write is a good place to seal, so that half full is enough.
    pub seal_suggested: bool,
    /// Whether a memtable that waits to be sealed has changes that are in no log.
    older_unlogged: bool,
    /// The last change that a caller of this process expects to last.
    pub owed_seq: u64,
    pub closed: bool,
    pub touched: Touched,
}

impl Writing {
    pub fn after(last_cas: u64) -> Self {
        Self { last_cas, ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct GroupSync {
    state: Mutex<Synced>,
    /// Syncs use these in turn, so that the end of one does not wake all who need the next.
    done: [Condvar; 2],
}

#[derive(Default)]
struct Synced {
    seq: u64,
    /// The last change that the sync in progress covers.
    in_progress: Option<u64>,
    /// Which of `done` belongs to the sync in progress, or else to the next.
    turn: usize,
    /// Why a sync failed. No other is tried, as it could succeed without the pages that this one lost.
    failure: Option<String>,
}

impl GroupSync {
    /// Notes that every change up to `seq` is in segments, and that the logs so far are out of use.
    pub fn restart_at(&self, seq: u64) {
        let mut synced = self.state.lock();
        (synced.seq, synced.failure) = (synced.seq.max(seq), None);
    }
}

impl Engine {
    /// Runs `f` as one atomic write. If it fails, nothing has changed, unless the error is
    /// [`Error::SyncFailed`].
    #[inline]
    pub fn write<T>(self: &Arc<Self>, commit: Commit, f: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        self.write_then(commit, f, |_| {})
    }

    /// [`Self::write`], which calls `committed` once the changes stand and before any reader sees them.
    #[inline]
    pub(super) fn write_then<T>(
        self: &Arc<Self>,
        commit: Commit,
        f: impl FnOnce(&mut Writer) -> Result<T>,
        committed: impl FnOnce(&T),
    ) -> Result<T> {
        let logged =
            matches!(commit, Commit::Durable | Commit::Unsettled) && self.durability != Durability::Never;
        let mut state = self.lock_writing()?;
        let mut seal_here = (state.full || self.health.is_in_doubt()) && self.make_way(&mut state, commit)?;
        let budget = self.meter.budget();
        // Nothing is left to seal then, but a tier may have filled.
        seal_here |= budget.is_some_and(|budget| self.seal_if_tight(&mut state, budget));
        let layers = self.layers();
        let active = &layers.recent[0];
        let log = if logged { Some(self.active_log(&mut state, active)?) } else { None };

        let mut writer = Writer::new(&layers, &mut state, self.time(), commit != Commit::Derived);
        let result = f(&mut writer)?;
        let is_due = budget.map_or(Ok(false), |budget| self.admit(&layers, &mut writer, commit, budget))?;
        let start = writer.commit();
        let table = active.table.read();
        let seq = table.next_seq() - 1;
        state.full = is_due
            | (table.memory() >= self.memtable_bytes >> u8::from(std::mem::take(&mut state.seal_suggested)));
        if let Some(log) = log {
            if let Err(error) = log.catch_up(table.ops(), budget) {
                drop(table);
                self.health.doubt();
                start.inspect(|&start| active.table.write().roll_back(start));
                return Err(error);
            }
            state.full |=
                log.len() >= (self.memtable_bytes as u64).max(1 << 20) * LOG_BYTES_PER_MEMTABLE_BYTE;
            self.logged_seq.fetch_max(seq, Ordering::AcqRel);
        }
        drop(table);
        committed(&result);
        self.visible_seq.store(seq, Ordering::Release);
        if commit != Commit::Derived {
            state.owed_seq = seq;
        }
        drop(state);

        match self.durability {
            Durability::Always if commit == Commit::Durable => self.sync_to(seq)?,
            Durability::Interval(interval) if logged => self.sync_after(interval),
            _ => {}
        }
        if seal_here {
            self.seal_in_background();
        }
        Ok(result)
    }

    /// Readies the store for a write that finds it in doubt or its memtable full. Returns true if there is
    /// no thread to seal and compact, so that the writer must once it has let go of the lock.
    #[cold]
    fn make_way(self: &Arc<Self>, state: &mut Writing, commit: Commit) -> Result<bool> {
        let made = match commit {
            Commit::Derived if !state.full => return Ok(false),
            Commit::Derived => self.rotate(state, true),
            _ => self.resume(state).and_then(|()| if state.full { self.rotate(state, true) } else { Ok(()) }),
        };
        match made {
            Err(_) if commit == Commit::Derived => return Ok(false),
            Err(error) => return Err(error),
            Ok(()) if self.background.has_threads() => self.seal_in_background(),
            Ok(()) => {}
        }
        Ok(!self.background.has_threads())
    }

    /// Whether every change that a caller expects to last is on disk.
    pub(super) fn are_writes_durable(&self) -> bool {
        let owed = self.writing.lock().owed_seq;
        let sealed = self.manifest.lock().sealed_seq;
        owed <= sealed || self.durability != Durability::Never && owed <= self.group_sync.state.lock().seq
    }

    /// Waits for the sync that [`Commit::Unsettled`] left out, if it left one out.
    pub fn settle(&self) -> Result<()> {
        if self.durability == Durability::Always { self.sync_logged() } else { Ok(()) }
    }

    pub fn expect_small_syncs(&self) {
        let Ok(_writing) = self.lock_writing() else { return };
        if self.durability == Durability::Always && !self.health.is_in_doubt() {
            self.layers().recent[0].log.get().into_iter().for_each(Log::clear_ahead);
        }
    }

    /// Makes every change so far survive a power cut.
    pub fn sync(self: &Arc<Self>) -> Result<()> {
        if self.logged_seq.load(Ordering::Acquire) < self.visible_seq() || self.health.is_in_doubt() {
            self.write(Commit::Durable, |_| Ok(()))?;
        }
        self.sync_logged()
    }

    pub(super) fn sync_logged(&self) -> Result<()> {
        self.sync_to(self.logged_seq.load(Ordering::Acquire))
    }

    /// The first writer to arrive syncs for all that have logged by then; later ones wait for it.
    fn sync_to(&self, seq: u64) -> Result<()> {
        let GroupSync { state, done } = &self.group_sync;
        let mut synced = state.lock();
        while synced.seq < seq && synced.failure.is_none() {
            if let Some(covered) = synced.in_progress {
                done[synced.turn ^ usize::from(covered < seq)].wait(&mut synced);
                continue;
            }
            let logged = self.logged_seq.load(Ordering::Acquire);
            synced.in_progress = Some(logged);
            let result = MutexGuard::unlocked(&mut synced, || {
                let layers = self.layers();
                let mut logs = layers.recent.iter().rev().filter_map(|recent| recent.log.get());
                logs.try_for_each(|log| log.sync(&self.folder))
            });
            done[synced.turn].notify_all();
            (synced.in_progress, synced.turn) = (None, synced.turn ^ 1);
            match result {
                Ok(()) => synced.seq = synced.seq.max(logged),
                Err(cause) => {
                    synced.failure = Some(cause.to_string());
                    self.health.doubt();
                }
            }
        }
        // One of those that wait for the next sync starts it or, if it has no need to, wakes another here.
        if synced.in_progress.is_none() {
            done[synced.turn].notify_one();
        }
        match &synced.failure {
            Some(cause) if synced.seq < seq => Err(Error::SyncFailed(cause.clone())),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn lock_writing(&self) -> Result<MutexGuard<'_, Writing>> {
        let state = self.writing.lock();
        if state.closed {
            return Err(Error::Closed);
        }
        Ok(state)
    }

    /// The active memtable's log, once everything before its first change is in a log or a segment.
    #[inline]
    pub(super) fn active_log<'a>(&self, state: &mut Writing, active: &'a Recent) -> Result<&'a Log> {
        if let Some(log) = active.log.get() {
            return Ok(log);
        }
        if state.older_unlogged {
            self.seal_waiting()?;
            state.older_unlogged = false;
        }
        let first_seq = active.table.read().first_seq();
        let (log, info) = Log::create(&self.folder, &self.layers().catalog, first_seq)?;
        let published = self.publish(None, None, |manifest| {
            manifest.logs.push(info);
            Ok(())
        });
        if published.as_ref().is_err_and(|error| !matches!(error, Error::SyncFailed(_))) {
            self.folder.discard(&log.path);
        }
        published.map(|()| active.log.get_or_init(|| log))
    }

    /// Sets the active memtable aside to be sealed. A writer that outruns the sealing waits here, which
    /// is what bounds the memory in use.
    pub(super) fn rotate(&self, state: &mut Writing, is_busy: bool) -> Result<()> {
        self.seal_waiting()?;
        // A snapshot may still be using it.
        let spare = self.sealing.lock().take().filter(|_| is_busy).and_then(Arc::into_inner);
        let next = {
            let layers = self.layers();
            let table = layers.recent[0].table.read();
            let spare = spare.map(|spare| spare.table.into_inner()).unwrap_or_default();
            // An empty memtable's log may be in doubt, and is dropped by sealing too.
            (!table.is_empty() || layers.recent[0].log.get().is_some())
                .then(|| Recent::new(spare.recycle(table.next_seq())))
        };
        state.full = false;
        if let Some(next) = next {
            state.older_unlogged = self.logged_seq.load(Ordering::Acquire) < self.visible_seq();
            let mut layers = self.layers.write();
            *layers =
                Arc::new(Layers { recent: [&[next], &layers.recent[..]].concat(), ..Layers::clone(&layers) });
        }
        Ok(())
    }
}

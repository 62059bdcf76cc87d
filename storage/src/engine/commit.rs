//! The write path: into the memtable, into the log, and then a sync that waiting writers share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::layers::{Layers, Recent};
use super::{Engine, Writer};
use crate::log::Log;
use crate::manifest::LogInfo;
use crate::row::Rows;
use crate::{Commit, Durability, Error, Result};

/// Each sync pads the log to a page, so it can grow much faster than its memtable. This bounds the
/// time that recovery takes.
const LOG_BYTES_PER_MEMTABLE_BYTE: u64 = 2;

/// What only the one writer at a time touches.
#[derive(Default)]
pub(super) struct Writing {
    pub last_cas: u64,
    pub splitter: Option<Box<Rows>>,
    /// Whether the active memtable is due to be sealed.
    pub full: bool,
    /// Whether a memtable that waits to be sealed has changes that are in no log.
    older_unlogged: bool,
    pub closed: bool,
}

impl Writing {
    pub fn after(last_cas: u64) -> Self {
        Self { last_cas, ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct GroupSync {
    state: Mutex<Synced>,
    done: Condvar,
}

#[derive(Default)]
struct Synced {
    seq: u64,
    in_progress: bool,
}

impl Engine {
    /// Runs `f` as one atomic write. If it fails, nothing has changed.
    #[inline]
    pub fn write<T>(self: &Arc<Self>, commit: Commit, f: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let logged = commit == Commit::Durable && self.durability != Durability::Never;
        let mut state = self.lock_writing()?;
        if state.full {
            self.rotate(&mut state, true)?;
            self.seal_in_background();
        }
        let layers = self.layers();
        let active = &layers.recent[0];
        let log = if logged { Some(self.active_log(&mut state, active)?) } else { None };

        let mut writer = Writer::new(&layers, &mut state, self.now(), self.memtable_bytes);
        let result = f(&mut writer)?;
        let start = writer.commit();
        let table = active.table.read();
        let seq = table.next_seq() - 1;
        state.full = table.memory() >= self.memtable_bytes;
        if let Some(log) = log {
            if let Err(error) = log.catch_up(table.ops()) {
                drop(table);
                start.inspect(|&start| active.table.write().roll_back(start));
                return Err(error);
            }
            state.full |=
                log.len() >= (self.memtable_bytes as u64).max(1 << 20) * LOG_BYTES_PER_MEMTABLE_BYTE;
            self.logged_seq.fetch_max(seq, Ordering::AcqRel);
        }
        drop(table);
        self.visible_seq.store(seq, Ordering::Release);
        drop(state);

        match self.durability {
            Durability::Always if logged => self.sync_to(seq)?,
            Durability::Interval(interval) if logged => self.sync_after(interval),
            _ => {}
        }
        Ok(result)
    }

    /// Makes every change so far survive a power cut.
    pub fn sync(self: &Arc<Self>) -> Result<()> {
        if self.logged_seq.load(Ordering::Acquire) < self.visible_seq() {
            self.write(Commit::Durable, |_| Ok(()))?;
        }
        self.sync_logged()
    }

    pub(super) fn sync_logged(&self) -> Result<()> {
        self.sync_to(self.logged_seq.load(Ordering::Acquire))
    }

    /// The first writer to arrive syncs for all that have logged by then; later ones wait for it.
    fn sync_to(&self, seq: u64) -> Result<()> {
        let mut synced = self.group_sync.state.lock();
        while synced.seq < seq {
            self.check_healthy()?;
            if synced.in_progress {
                self.group_sync.done.wait(&mut synced);
                continue;
            }
            synced.in_progress = true;
            let logged = self.logged_seq.load(Ordering::Acquire);
            let result = MutexGuard::unlocked(&mut synced, || {
                let layers = self.layers();
                let mut logs = layers.recent.iter().rev().filter_map(|recent| recent.log.get());
                logs.try_for_each(|log| log.sync(&self.folder)).inspect_err(|cause| self.stop_writes(cause))
            });
            synced.in_progress = false;
            self.group_sync.done.notify_all();
            result?;
            synced.seq = logged;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn lock_writing(&self) -> Result<MutexGuard<'_, Writing>> {
        let state = self.writing.lock();
        if state.closed {
            return Err(Error::Closed);
        }
        self.check_healthy()?;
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
        let log = Log::create(&self.folder)?;
        let info = LogInfo { file: log.number, first_seq: active.table.read().first_seq(), closed_len: 0 };
        let published = self.publish(None, None, |manifest| {
            manifest.logs.push(info);
            Ok(())
        });
        if published.is_err() && self.check_healthy().is_ok() {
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
            (!table.is_empty()).then(|| Recent::new(spare.recycle(table.next_seq())))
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

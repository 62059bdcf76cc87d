//! Work that no caller waits for. Each task has a thread only while it runs, so an idle store has none.
//! A store without threads runs each task on the thread that starts it, which must then hold no lock.
//!
//! A task's error is not reported here. A failed seal is tried again by the next writer that needs the
//! room, a failed sync is made good by the next writer, and a failed compaction leaves its inputs as they were.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Engine;
use super::reclaim::Reclaimer;
use crate::clock::nanos;

#[derive(Default)]
pub(super) struct Background {
    has_threads: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    closing: AtomicBool,
    /// Wakes the thread that waits to sync; it goes with `threads`.
    wake: Condvar,
    sync_pending: AtomicBool,
    /// Without threads: when the oldest write that is not synced was made, or 0.
    unsynced_since: AtomicU64,
    compaction_pending: AtomicBool,
}

impl Background {
    pub fn new(has_threads: bool) -> Self {
        Self { has_threads, ..Self::default() }
    }

    #[inline]
    pub fn has_threads(&self) -> bool {
        self.has_threads
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    /// Waits for every task, and for those that they start.
    pub fn finish(&self, reclaimer: &Reclaimer) {
        self.closing.store(true, Ordering::Relaxed);
        reclaimer.interrupt();
        while let Some(thread) = { self.threads.lock().pop() } {
            self.wake.notify_all();
            // A task that panicked has said so, and has published nothing half done.
            let _ = thread.join();
        }
    }
}

impl Engine {
    pub fn has_background_threads(&self) -> bool {
        self.background.has_threads()
    }

    pub(super) fn seal_in_background(self: &Arc<Self>) {
        self.spawn("settee-seal", |engine| {
            if engine.seal_waiting().is_ok() {
                engine.compact_in_background();
                engine.reclaim_in_background();
            }
        });
    }

    pub(super) fn reclaim_in_background(&self) {
        if self.background.has_threads { self.note_use() } else { _ = self.reclaim_if_due() }
    }

    pub(super) fn compact_in_background(self: &Arc<Self>) {
        if self.is_compaction_due() {
            self.spawn_once(
                "settee-compact",
                |tasks| &tasks.compaction_pending,
                |engine| {
                    drop(engine.compacting.lock());
                    engine.background.compaction_pending.store(false, Ordering::SeqCst);
                    let _ = engine.compact_due();
                },
            );
        }
    }

    /// Sees that the log is synced within `interval`.
    #[inline]
    pub(super) fn sync_after(self: &Arc<Self>, interval: Duration) {
        if !self.background.has_threads {
            return self.sync_if_due(interval);
        }
        self.spawn_once(
            "settee-sync",
            |tasks| &tasks.sync_pending,
            move |engine| {
                let tasks = &engine.background;
                tasks.wake.wait_while_for(&mut tasks.threads.lock(), |_| !tasks.is_closing(), interval);
                tasks.sync_pending.swap(false, Ordering::SeqCst);
                engine.sync_or_resume();
            },
        );
    }

    /// With no thread to wait on, the first write after the interval does the sync.
    fn sync_if_due(self: &Arc<Self>, interval: Duration) {
        let (since, now) = (&self.background.unsynced_since, self.timekeeper.clock.running() + 1);
        let oldest = since.compare_exchange(0, now, Ordering::SeqCst, Ordering::SeqCst).err().unwrap_or(now);
        if now.abs_diff(oldest) >= nanos(interval) {
            since.store(0, Ordering::SeqCst);
            self.sync_or_resume();
        }
    }

    /// A failed sync puts acknowledged writes at risk, so they are not left to wait for another write.
    fn sync_or_resume(self: &Arc<Self>) {
        let _ = self.sync_logged().or_else(|_| self.sync());
    }

    /// Starts a task unless its `pending` flag is set. The task clears that before it looks for work.
    #[inline]
    fn spawn_once(
        self: &Arc<Self>,
        name: &str,
        pending: impl Fn(&Background) -> &AtomicBool,
        task: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) {
        if !pending(&self.background).swap(true, Ordering::SeqCst) && !self.spawn(name, task) {
            pending(&self.background).store(false, Ordering::SeqCst);
        }
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        name: &str,
        task: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> bool {
        if !self.background.has_threads {
            task(self);
            return true;
        }
        let engine = self.clone();
        let mut threads = self.background.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        let spawned = std::thread::Builder::new().name(name.into()).spawn(move || task(&engine));
        spawned.map(|thread| threads.push(thread)).is_ok()
    }
}

//! Work that no caller waits for. Each task has a thread only while it runs, so an idle store has none.
//!
//! A task's error is not reported here. A failed seal is tried again by the next writer that needs the
//! room, a failed sync stops writes, and a failed compaction leaves its inputs as they were.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Engine;

#[derive(Default)]
pub(super) struct Background {
    threads: Mutex<Vec<JoinHandle<()>>>,
    closing: AtomicBool,
    /// Wakes the thread that waits to sync; it goes with `threads`.
    wake: Condvar,
    sync_pending: AtomicBool,
    compaction_pending: AtomicBool,
}

impl Background {
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    /// Waits for every task, and for those that they start.
    pub fn finish(&self) {
        self.closing.store(true, Ordering::Relaxed);
        while let Some(thread) = { self.threads.lock().pop() } {
            self.wake.notify_all();
            // A task that panicked has said so, and has published nothing half done.
            let _ = thread.join();
        }
    }
}

impl Engine {
    pub(super) fn seal_in_background(self: &Arc<Self>) {
        self.spawn("settee-seal", |engine| {
            if engine.seal_waiting().is_ok() {
                engine.compact_in_background();
            }
        });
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
        self.spawn_once(
            "settee-sync",
            |tasks| &tasks.sync_pending,
            move |engine| {
                let tasks = &engine.background;
                tasks.wake.wait_while_for(&mut tasks.threads.lock(), |_| !tasks.is_closing(), interval);
                tasks.sync_pending.swap(false, Ordering::SeqCst);
                let _ = engine.sync_logged();
            },
        );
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

    fn spawn(self: &Arc<Self>, name: &str, task: impl FnOnce(&Arc<Self>) + Send + 'static) -> bool {
        let engine = self.clone();
        let mut threads = self.background.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        let spawned = std::thread::Builder::new().name(name.into()).spawn(move || task(&engine));
        spawned.map(|thread| threads.push(thread)).is_ok()
    }
}

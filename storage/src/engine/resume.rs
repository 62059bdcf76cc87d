//! Taking writes again after a failure has left it unknown what is on disk.
//!
//! A failed sync may have dropped pages that still read back from memory, and a second sync would then
//! succeed without them. So such a log is never written or relied on again: the memtables are sealed
//! into fresh segments, under a fresh manifest that no longer names it. The same goes for the logs of a
//! process that did not close the store, since its last sync may have failed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::Engine;
use super::commit::Writing;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Health {
    /// Set when the next write must first call [`Engine::resume`].
    in_doubt: AtomicBool,
    /// Set while a crash could bring back a manifest other than the one in force: the files that those name.
    rival_manifests: Mutex<Option<BTreeSet<String>>>,
    /// Set once the folder's lock is given up.
    released: AtomicBool,
}

impl Health {
    #[inline]
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(Ordering::Acquire)
    }

    pub fn doubt(&self) {
        self.in_doubt.store(true, Ordering::Release);
    }

    /// Notes that a manifest that names `files` may or may not have been put in force.
    pub fn doubt_manifest(&self, files: &BTreeSet<String>) {
        self.rival_manifests.lock().get_or_insert_default().extend(files.iter().cloned());
        self.doubt();
    }

    pub fn is_manifest_in_doubt(&self) -> bool {
        self.rival_manifests.lock().is_some()
    }

    /// Notes that a new manifest is durable, and returns the files that were kept for its rivals.
    pub fn settle_manifest(&self) -> BTreeSet<String> {
        self.rival_manifests.lock().take().unwrap_or_default()
    }

    pub fn release(&self) {
        self.released.store(true, Ordering::Release);
    }

    pub fn check_not_released(&self) -> Result<()> {
        if self.released.load(Ordering::Acquire) { Err(Error::Closed) } else { Ok(()) }
    }
}

impl Engine {
    pub fn takes_writes(&self) -> bool {
        !self.health.is_in_doubt() && self.health.check_not_released().is_ok()
    }

    /// If anything is in doubt, makes every change so far durable in new files. A failure changes nothing.
    pub(super) fn resume(&self, state: &mut Writing) -> Result<()> {
        // Cleared first, so that a failure on another thread meanwhile is not forgotten.
        if !self.health.in_doubt.swap(false, Ordering::AcqRel) {
            return Ok(());
        }
        let sealed = self.seal_all(state).and_then(|()| self.publish(None, None, |_| Ok(())));
        sealed.inspect_err(|_| self.health.doubt())?;
        self.group_sync.restart_at(self.visible_seq());
        Ok(())
    }
}

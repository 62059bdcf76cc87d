//! Keeps the layers of one moment, and puts them back. Nothing is copied: segments never change, and
//! neither does a memtable once another has been put on top of it. Only a store without logs can do this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::Engine;
use super::layers::{Layers, Recent};
use crate::manifest::Manifest;
use crate::memtable::Memtable;
use crate::{Error, Result};

/// A read looks in each memtable, so more than this many are sealed.
const MAX_FROZEN: usize = 4;

/// The store at one moment. Its files stay until it is dropped.
pub(crate) struct Saved {
    /// Without an active memtable.
    layers: Layers,
    manifest: Manifest,
    clock_ahead: u64,
}

/// How many [`Saved`] states need each file.
#[derive(Default)]
pub(super) struct HeldFiles(Mutex<BTreeMap<String, usize>>);

impl Engine {
    /// Also returns what `meanwhile` gives, which is called with no write under way.
    pub fn save_state<T>(self: &Arc<Self>, meanwhile: impl FnOnce() -> T) -> Result<(Saved, T)> {
        let mut state = self.lock_writing()?;
        let manifest = self.manifest.lock();
        let mut layers = Layers::clone(&self.layers());
        if !layers.recent[0].table.read().is_empty() {
            layers.recent.insert(0, Recent::new(Memtable::new(self.visible_seq() + 1)));
            *self.layers.write() = Arc::new(layers.clone());
            state.full = false;
        }
        layers.recent.remove(0);
        let mut held = self.held_files.0.lock();
        manifest.file_names().into_iter().for_each(|name| *held.entry(name).or_default() += 1);
        let memory: usize = layers.recent.iter().map(|recent| recent.table.read().memory()).sum();
        let is_heavy = layers.recent.len() > MAX_FROZEN || memory >= self.memtable_bytes;
        let saved = Saved { layers, manifest: manifest.clone(), clock_ahead: self.timekeeper.ahead() };
        let other = meanwhile();
        drop((held, manifest, state));
        if is_heavy {
            self.seal_in_background();
        }
        Ok((saved, other))
    }

    /// Calls `meanwhile` before any other write. It does not wait for a seal or a merge: those find that the
    /// layers they worked on are gone. If it fails, nothing has changed.
    pub fn restore_state(&self, saved: &Saved, meanwhile: impl FnOnce()) -> Result<()> {
        if !std::ptr::eq(saved.layers.engine.as_ptr(), self) {
            return Err(Error::InvalidArgument("the checkpoint is of another store"));
        }
        let mut state = self.lock_writing()?;
        let mut current = self.manifest.lock();
        let mut next = Manifest {
            catalog: saved.manifest.catalog.in_place_of(&current.catalog),
            sealed_cas: current.sealed_cas,
            last_file_number: current.last_file_number,
            time: current.time,
            wear: current.wear,
            ..saved.manifest.clone()
        };
        let ahead = self.timekeeper.ahead();
        next.time.trusted = next.time.trusted.saturating_sub(ahead.saturating_sub(saved.clock_ahead));
        if next != *current {
            next.draft(&self.folder, false)?;
            Manifest::adopt_draft(&self.folder)
                .inspect_err(|_| self.health.doubt_manifest(&BTreeSet::new()))?;
        }

        // The restore takes a sequence number, so that whoever compares those sees that something happened.
        let seq = self.visible_seq() + 1;
        let recent = [&[Recent::new(Memtable::new(seq + 1))], &saved.layers.recent[..]].concat();
        // The clock goes first, or a reader could find the restored items expired.
        self.timekeeper.set_ahead(saved.clock_ahead, seq);
        let replaced = {
            let mut layers = self.layers.write();
            let (catalog, restores) = (next.catalog.clone(), layers.restores + 1);
            self.visible_seq.store(seq, Ordering::Release);
            std::mem::replace(
                &mut *layers,
                Arc::new(Layers { recent, catalog, restores, ..saved.layers.clone() }),
            )
        };
        state.full = false;
        meanwhile();
        let (old_files, files) = (current.file_names(), next.file_names());
        if !old_files.is_subset(&files) {
            let live: BTreeSet<u64> = next.segments.iter().map(|segment| segment.file).collect();
            replaced.cache.retain_files(|file| live.contains(&file));
        }
        *current = next;
        drop((current, state, replaced));
        self.discard_unheld(old_files.difference(&files));
        self.reclaimer.forget_schedule();
        Ok(())
    }

    /// How often the store has been restored.
    pub fn restores(&self) -> u64 {
        self.layers.read().restores
    }

    /// Ends a background seal of `layers` if a restore has replaced them. The caller holds the manifest.
    pub(super) fn check_not_restored_since(&self, layers: &Layers) -> Result<()> {
        if self.restores() == layers.restores { Ok(()) } else { Err(Error::Closed) }
    }

    /// Removes files that the manifest no longer names, unless a saved state does.
    pub(super) fn discard_unheld<'a>(&self, names: impl Iterator<Item = &'a String>) {
        let unheld = names.filter(|name| !self.held_files.0.lock().contains_key(*name));
        unheld.for_each(|name| self.folder.discard(&self.folder.path(name)));
    }

    /// Moves the clock on. `allow` is given the time that it would then show.
    pub fn advance_clock(&self, by: u64, allow: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        let state = self.lock_writing()?;
        allow(self.time().now.saturating_add(by))?;
        self.timekeeper.set_ahead(self.timekeeper.ahead() + by, self.visible_seq());
        drop(state);
        self.note_use();
        Ok(())
    }

    #[inline]
    pub fn clock_ahead(&self) -> u64 {
        self.timekeeper.ahead()
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        let Some(engine) = self.layers.engine.upgrade() else { return };
        let (current, names) = (engine.manifest.lock(), self.manifest.file_names());
        engine.held_files.0.lock().retain(|name, holders| {
            *holders -= usize::from(names.contains(name));
            *holders > 0
        });
        engine.discard_unheld(names.difference(&current.file_names()));
    }
}

//! Decides which writes and merges have room under the disk limit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::commit::Writing;
use super::garbage::Place;
use super::layers::{Layers, Recent};
use super::locate::data_file_number;
use super::{Engine, Writer};
use crate::catalog::Catalog;
use crate::clock::unix_seconds;
use crate::disk::{Budget, BytesWritten, DiskClaim, DiskRoom, Load};
use crate::fs::BLOCK;
use crate::manifest::{self, Manifest};
use crate::memtable::{EntryId, Memtable};
use crate::{Commit, Error, Result};

const FOLLOWER_STATE_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Room {
    /// What the last write of data needed, if it was refused.
    wanted: AtomicU64,
    /// What had been written to the store before it was opened.
    written_before: u64,
}

impl Room {
    pub fn new(manifest: &Manifest, recent: &[Arc<Recent>]) -> Self {
        Self { written_before: manifest.wear.settled + log_pages(recent.iter()), ..Self::default() }
    }
}

/// The partitions that the active memtable touches, as far as its entries have been looked at.
#[derive(Default)]
pub(super) struct Touched {
    first_seq: u64,
    entries: EntryId,
    places: BTreeSet<Place>,
}

impl Touched {
    fn count(&mut self, table: &Memtable, catalog: &Catalog) -> u64 {
        if self.first_seq != table.first_seq() || self.entries > table.entries().end {
            *self = Self { first_seq: table.first_seq(), ..Self::default() };
        }
        for (collection, key) in (self.entries..table.entries().end).map(|entry| table.key(entry)) {
            self.places.insert((collection, catalog.partitioning(collection).unwrap_or_default().of(key)));
        }
        self.entries = table.entries().end;
        self.places.len() as u64
    }
}

impl Recent {
    /// The room that it has yet to take: the rest of its log, and its segments.
    fn owed(&self, table: &Memtable) -> u64 {
        let unlogged = table.ops().len() - self.log.get().map_or(0, |log| log.ops_len());
        unlogged as u64 + Budget::seal(table.ops().len(), self.partitions.load(Relaxed))
    }

    fn log_bytes(&self) -> u64 {
        self.log.get().map_or(0, |log| log.len())
    }
}

fn owed(recent: &[Arc<Recent>]) -> u64 {
    recent.iter().map(|recent| recent.owed(&recent.table.read())).sum()
}

fn log_pages<'a>(recent: impl Iterator<Item = &'a Arc<Recent>>) -> u64 {
    recent.map(|recent| recent.log_bytes().next_multiple_of(BLOCK)).sum()
}

impl Engine {
    pub fn measure_disk(&self) -> u64 {
        let manifests = [manifest::NAMES, manifest::DRAFT_NAMES];
        self.meter
            .measure(|name| data_file_number(name).is_some() || manifests.as_flattened().contains(&name));
        self.meter.used()
    }

    pub(super) fn enforce_disk_limit(&self, limit: Option<u64>) {
        self.meter.set_limit(limit);
        self.room.wanted.store(0, Relaxed);
        if limit.is_some() {
            self.measure_disk();
        }
    }

    pub fn set_disk_limit(self: &Arc<Self>, limit: Option<u64>) -> Result<()> {
        let (old, rank) = (self.layers().catalog.disk_limit, |limit: Option<u64>| limit.unwrap_or(u64::MAX));
        if limit == old {
            return Ok(());
        }
        // The change is made under the higher of the two, so that a store that is full can be given more.
        if rank(limit) > rank(old) {
            self.enforce_disk_limit(limit);
        }
        let changed = self.seal_durably().and_then(|()| {
            self.change_catalog(|catalog, _| {
                catalog.disk_limit = limit;
                Ok(())
            })
        });
        self.enforce_disk_limit(self.layers().catalog.disk_limit);
        changed
    }

    pub fn disk_room(&self) -> Option<DiskRoom> {
        let (budget, layers, used) = (self.meter.budget()?, self.layers(), self.meter.used());
        let seals = layers
            .recent
            .iter()
            .map(|recent| Budget::seal(recent.table.read().ops().len(), recent.partitions.load(Relaxed)));
        let logs: u64 = layers.recent.iter().filter_map(|it| it.log.get()).map(|log| log.allocated()).sum();
        let taken = used.saturating_sub(logs) + seals.sum::<u64>() + budget.spare_after(Load::Data);
        let wanted = self.room.wanted.load(Relaxed);
        let needed =
            used + owed(&layers.recent) + budget.spare_after(Load::Data) + wanted.min(budget.memtable());
        Some(DiskRoom {
            limit: budget.limit,
            used,
            free: budget.limit.saturating_sub(taken),
            excess: taken.saturating_sub(budget.limit),
            wanted,
            is_full: needed > budget.limit && (wanted > 0 || taken >= budget.limit),
        })
    }

    pub fn claim_disk(&self, bytes: u64) -> Result<DiskClaim> {
        let spare = |budget: Budget| budget.spare_after(Load::Data) + owed(&self.layers().recent);
        DiskClaim::new(&self.meter, bytes, self.meter.budget().map_or(0, spare))
    }

    /// Room for new segments of this many bytes, while the old ones are still there.
    pub(super) fn claim_for_merge(&self, bytes: u64) -> Option<DiskClaim> {
        let Some(budget) = self.meter.budget() else { return Some(DiskClaim::none(&self.meter)) };
        // Writes of data leave `merge` free, so only the rest has to be kept from them.
        let (beyond, within) = (bytes.saturating_sub(budget.merge()), bytes.min(budget.merge()));
        let spare = within + budget.spare_beside_merge() + owed(&self.layers().recent);
        let is_stretched = self.meter.used() > budget.limit && beyond == 0;
        match is_stretched || bytes == 0 {
            true => Some(DiskClaim::none(&self.meter)),
            false => DiskClaim::new(&self.meter, beyond, spare).ok(),
        }
    }

    /// Whether a seal would free more than a few blocks.
    pub(super) fn is_worth_sealing(&self) -> bool {
        let layers = self.layers();
        self.health.is_in_doubt() || owed(&layers.recent) + log_pages(layers.recent.iter()) > 8 * BLOCK
    }

    /// Near the limit, seals early: segments take far less than a log and the room that is kept for them.
    pub(super) fn seal_if_tight(&self, state: &mut Writing, budget: Budget) -> bool {
        let layers = self.layers();
        let owed = owed(&layers.recent);
        let unsealed = owed + log_pages(layers.recent.iter());
        let is_tight =
            self.meter.used() + owed + budget.spare_after(Load::Data) + budget.memtable() > budget.limit;
        drop(layers);
        // A failure is left for the write to meet, if it needs the room.
        is_tight && unsealed >= budget.memtable() / 2 && self.seal_all(state).is_ok()
    }

    /// Fails if what `writer` has written does not fit. Returns whether the memtable is due to be sealed.
    pub(super) fn admit(
        &self,
        layers: &Layers,
        writer: &mut Writer,
        commit: Commit,
        budget: Budget,
    ) -> Result<bool> {
        let load = match commit {
            // A follower keeps a little state beside its checkpoint.
            Commit::Derived if writer.bytes_written() <= FOLLOWER_STATE_BYTES => Load::Bookkeeping,
            Commit::Derived => writer.load().min(Load::Upkeep),
            _ => writer.load(),
        };
        let active = &layers.recent[0];
        let (table, touched) = writer.table_and_touched();
        let partitions = touched.count(table, &layers.catalog);
        let before = active.partitions.swap(partitions, Relaxed);
        let owed = active.owed(table) + owed(&layers.recent[1..]);
        let is_due = Budget::seal(table.ops().len(), partitions).max(active.log_bytes()) >= budget.memtable();
        let fits = self.meter.used() + owed + budget.spare_after(load) <= budget.limit;
        if !fits && load != Load::Bookkeeping {
            *touched = Touched::default();
            active.partitions.store(before, Relaxed);
            let bytes = writer.bytes_written();
            let wanted = bytes as u64 + Budget::seal(bytes, partitions.saturating_sub(before));
            self.room.wanted.store(wanted, Relaxed);
            return Err(Error::DiskLimit { limit: budget.limit });
        }
        if load == Load::Data {
            self.room.wanted.store(0, Relaxed);
        }
        Ok(is_due)
    }

    pub fn bytes_written(&self) -> BytesWritten {
        let (total, second) =
            (self.room.written_before + self.meter.written(), unix_seconds(self.time().trusted));
        BytesWritten { total, per_day: self.manifest.lock().wear.per_day(second, total) }
    }

    /// Brings the count in a manifest that is about to be written up to date, its own two copies included.
    pub(super) fn note_wear(&self, next: &mut Manifest) {
        let layers = self.layers();
        let is_kept = |recent: &&Arc<Recent>| {
            recent.log.get().is_some_and(|log| next.logs.iter().any(|info| info.file == log.number))
        };
        let in_logs = log_pages(layers.recent.iter().filter(is_kept));
        let total = self.room.written_before + self.meter.written() + 2 * self.meter.manifest_bytes();
        next.wear.update(unix_seconds(next.time.trusted), total, in_logs);
    }
}

//! Opening a folder, which includes recovery, and closing it.

use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::Engine;
use super::background::Background;
use super::commit::Writing;
use super::intact::recall_damage;
use super::layers::{Layers, Partitions, Recent};
use super::locate::{data_file_number, lock_or_create};
use super::publish::open_segments;
use super::replay::recover;
use super::room::Room;
use super::rule_log::recover_rules;
use crate::clock::unix_seconds;
use crate::disk::Meter;
use crate::folder::Folder;
use crate::log::Log;
use crate::manifest::Manifest;
use crate::segment::PageCache;
use crate::timekeeper::Timekeeper;
use crate::{Durability, Error, Options, Result};

const MAX_MEMTABLE_BYTES: usize = 1 << 30;
/// A longer log is sealed at close, so that the next open is quick. A shorter one is left to grow, so that
/// a run of short-lived processes does not make a segment each.
const LOG_LEFT_AT_CLOSE: u64 = 1 << 20;

impl Engine {
    pub fn open(dir: &Path, options: Options) -> Result<Arc<Self>> {
        let syncs = options.durability != Durability::Never;
        let meter = Meter::new(options.file_system, dir);
        let folder = Folder::new(meter.files(), dir, syncs);
        let folder_lock = lock_or_create(&folder, options.create)?;
        let (mut manifest, are_copies_alike) = Manifest::read(&folder)?;
        // A manifest that a crash kept from standing alone may name later files, which must not be overwritten.
        let numbers = folder.names()?.into_iter().filter_map(|name| data_file_number(&name));
        folder.last_number.store(numbers.fold(manifest.last_file_number, u64::max), Ordering::Relaxed);
        let partitions = open_segments(&folder, &manifest, &Partitions::new(), true)?;
        recall_damage(&manifest, &partitions);
        let recent = recover(&folder, &mut manifest, options.clock.now())?;
        // A killed process may have renamed this manifest into place without making that durable.
        let is_durable = folder.sync_dir(&folder.dir).is_ok();
        let is_tidy = is_durable && are_copies_alike && remove_leftovers(&folder, &manifest).is_ok();

        let seq = recent[0].table.read().next_seq() - 1;
        let last_cas =
            recent.iter().map(|recent| recent.table.read().last_cas()).fold(manifest.sealed_cas, u64::max);
        let logs: Vec<u64> =
            recent.iter().filter_map(|recent| recent.log.get()).map(|log| log.number).collect();
        let rules = recover_rules(&manifest, &recent);
        let room = Room::new(&manifest, &recent);
        let layers = Layers {
            rules: Arc::new(
                rules.ok_or_else(|| Error::damaged(dir, "a bulk expiry in the log is unreadable"))?,
            ),
            recent,
            partitions: Arc::new(partitions),
            catalog: manifest.catalog.clone(),
            incidents: manifest.incidents.as_slice().into(),
            restores: 0,
            engine: Weak::new(),
            cache: Arc::new(PageCache::new(options.cache_bytes, options.column_cache_bytes)),
            dir: Arc::new(dir.to_owned()),
        };
        let engine = Arc::new_cyclic(|engine| Self {
            folder,
            meter,
            room,
            tidied_seq: AtomicU64::new(0),
            durability: options.durability,
            memtable_bytes: options.memtable_bytes.min(MAX_MEMTABLE_BYTES),
            timekeeper: Timekeeper::new(options.clock, manifest.time, last_cas),
            saved_second: AtomicU32::new(unix_seconds(manifest.time.trusted)),
            opened_seq: seq,
            last_rule_seq: AtomicU64::new(0),
            reclaimer: Default::default(),
            layers: RwLock::new(Arc::new(Layers { engine: engine.clone(), ..layers })),
            visible_seq: AtomicU64::new(seq),
            logged_seq: AtomicU64::new(seq),
            compacting: Mutex::default(),
            writing: Mutex::new(Writing::after(last_cas)),
            sealing: Mutex::default(),
            manifest: Mutex::new(manifest),
            held_files: Default::default(),
            group_sync: Default::default(),
            background: Background::new(options.background_threads),
            health: Default::default(),
            folder_lock: Mutex::new(Some(folder_lock)),
        });
        // Nothing is written until the first write, so that a store on a full disk can be read.
        let mut manifest = engine.manifest.lock();
        if !is_tidy || manifest.logs.len() != logs.len() {
            engine.health.doubt_manifest(&manifest.file_names());
            manifest.logs.retain(|info| logs.contains(&info.file));
        }
        engine.enforce_disk_limit(manifest.catalog.disk_limit);
        drop(manifest);
        if engine.layers().recent.iter().filter_map(|recent| recent.log.get()).any(|log| log.was_left_open) {
            engine.health.doubt();
        }
        engine.note_use();
        Ok(engine)
    }

    /// Stops writes, and frees the folder. With `keep`, makes every change durable first.
    pub fn close(self: &Arc<Self>, keep: bool) -> Result<()> {
        if std::mem::replace(&mut self.writing.lock().closed, true) {
            return Ok(());
        }
        let saved = if keep { self.save() } else { Ok(false) };
        if saved.as_ref().is_ok_and(|&sealed| sealed) {
            self.compact_in_background();
        }
        self.background.finish(&self.reclaimer);
        if keep && saved.is_ok() {
            self.reclaim_at_close();
            self.save_probation();
        }
        // A compaction that a caller started must not outlive the lock.
        let _compacting = self.compacting.lock();
        let is_durable = self.are_writes_durable();
        let _sealing = self.sealing.lock();
        self.health.release();
        *self.folder_lock.lock() = None;
        // A close that could not tidy up has lost nothing: the next open replays the logs.
        if is_durable { Ok(()) } else { saved.map(drop) }
    }

    /// Returns whether it sealed anything.
    fn save(self: &Arc<Self>) -> Result<bool> {
        let mut state = self.writing.lock();
        let mut sealed = self.health.is_in_doubt();
        self.resume(&mut state)?;
        let length = |recent: &Recent| {
            recent.log.get().map_or(0, Log::len).max(recent.table.read().ops().len() as u64)
        };
        // If there is no room for segments, there may still be room to complete the log.
        sealed |= self.layers().recent.iter().map(|recent| length(recent)).sum::<u64>() > LOG_LEFT_AT_CLOSE
            && self.seal_all(&mut state).is_ok();
        let layers = self.layers();
        let active = &layers.recent[0];
        if active.log.get().is_some() || !active.table.read().is_empty() {
            self.active_log(&mut state, active)?.catch_up(active.table.read().ops(), self.meter.budget())?;
        } else {
            self.seal_waiting()?;
        }
        self.logged_seq.fetch_max(self.visible_seq(), Ordering::AcqRel);
        self.sync_logged()?;
        let _sealing = self.sealing.lock();
        let layers = self.layers();
        self.publish(None, None, |manifest| {
            let logs = layers.recent.iter().rev().filter_map(|recent| recent.log.get());
            for (info, log) in
                manifest.logs.iter_mut().zip(logs).filter(|(info, log)| info.closed_len != log.len())
            {
                log.trim(&self.folder)?;
                info.closed_len = log.len();
                // If the log is lost, these say how much went with it, and which CAS values were given out.
                (manifest.closed_seq, manifest.sealed_cas) = (self.visible_seq(), state.last_cas);
            }
            Ok(sealed)
        })
    }
}

/// Removes what a seal or a compaction was writing, or had just replaced, when the process ended.
fn remove_leftovers(folder: &Folder, manifest: &Manifest) -> Result<()> {
    let needed = manifest.file_names();
    let mut names = folder.names()?;
    names.retain(|name| data_file_number(name).is_some() && !needed.contains(name));
    names.iter().for_each(|name| folder.discard(&folder.path(name)));
    Ok(())
}

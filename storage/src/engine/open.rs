//! Opening a folder, which includes recovery, and closing it.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

use super::Engine;
use super::background::Background;
use super::commit::Writing;
use super::layers::{Layers, Partitions, Recent};
use super::publish::open_segments;
use super::rule_log::recover_rules;
use crate::folder::Folder;
use crate::log::{self, Log};
use crate::manifest::{self, Manifest};
use crate::memtable::Memtable;
use crate::segment::{self, PageCache};
use crate::{Durability, Error, Options, Result};

const LOCK_NAME: &str = "LOCK";
const MAX_MEMTABLE_BYTES: usize = 1 << 30;
/// A longer log is sealed at close, so that the next open is quick. A shorter one is left to grow, so that
/// a run of short-lived processes does not make a segment each.
const LOG_LEFT_AT_CLOSE: u64 = 1 << 20;

impl Engine {
    pub fn open(dir: &Path, options: Options) -> Result<Arc<Self>> {
        let syncs = options.durability != Durability::Never;
        let mut folder =
            Folder { fs: options.file_system, dir: dir.to_owned(), syncs, last_number: AtomicU64::new(0) };
        let folder_lock = lock_or_create(&folder, options.create)?;
        let manifest = Manifest::read(&folder)?;
        folder.last_number = AtomicU64::new(manifest.last_file_number);
        let partitions = open_segments(&folder, &manifest, &Partitions::new(), true)?;
        let recent = recover(&folder, &manifest)?;
        let is_tidy = remove_leftovers(&folder, &manifest).is_ok();

        let seq = recent[0].table.read().next_seq() - 1;
        let last_cas =
            recent.iter().map(|recent| recent.table.read().last_cas()).fold(manifest.sealed_cas, u64::max);
        let logs: Vec<u64> =
            recent.iter().filter_map(|recent| recent.log.get()).map(|log| log.number).collect();
        let rules = recover_rules(&manifest, &recent);
        let layers = Layers {
            rules: Arc::new(
                rules.ok_or_else(|| Error::damaged(dir, "a bulk expiry in the log is unreadable"))?,
            ),
            recent,
            partitions: Arc::new(partitions),
            catalog: manifest.catalog.clone(),
            cache: Arc::new(PageCache::new(options.cache_bytes)),
            dir: Arc::new(dir.to_owned()),
        };
        let engine = Arc::new(Self {
            folder,
            durability: options.durability,
            memtable_bytes: options.memtable_bytes.min(MAX_MEMTABLE_BYTES),
            clock: options.clock,
            time_floor: AtomicU64::new(0),
            layers: RwLock::new(Arc::new(layers)),
            visible_seq: AtomicU64::new(seq),
            logged_seq: AtomicU64::new(seq),
            compacting: Mutex::default(),
            writing: Mutex::new(Writing::after(last_cas)),
            sealing: Mutex::default(),
            manifest: Mutex::new(manifest),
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
        drop(manifest);
        if engine.layers().recent.iter().filter_map(|recent| recent.log.get()).any(|log| log.was_left_open) {
            engine.health.doubt();
        }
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
        self.background.finish();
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
            self.active_log(&mut state, active)?.catch_up(active.table.read().ops())?;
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
            }
            Ok(sealed)
        })
    }
}

fn is_data_file(name: &str) -> bool {
    let number = name.split_once('.').and_then(|(number, _)| number.parse().ok());
    number.is_some_and(|number| name == log::file_name(number) || name == segment::file_name(number))
}

/// Takes the folder's lock, first making it a store if it is missing or empty and `create` allows.
fn lock_or_create(folder: &Folder, create: bool) -> Result<Box<dyn Send + Sync>> {
    let (dir, fs) = (&folder.dir, &folder.fs);
    let is_store = || {
        let names = match fs.list(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(Error::io(dir))?,
        };
        let is_harmless = |name: &String| {
            [LOCK_NAME, manifest::DRAFT_NAME, "lost+found"].contains(&name.as_str()) || name.starts_with('.')
        };
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        // Other programs have a file of this name too, and their folders are to get no lock file.
        if has(manifest::FILE_NAME) && (has(LOCK_NAME) || Manifest::is_ours(folder)?) {
            Ok(true)
        } else if has(LOCK_NAME) && names.iter().any(|name| is_data_file(name)) {
            Err(Error::damaged(&folder.path(manifest::FILE_NAME), "it is missing"))
        } else if !names.iter().all(is_harmless) {
            Err(Error::NotAStore(dir.clone()))
        } else if !create {
            Err(Error::NoStore(dir.clone()))
        } else {
            Ok(false)
        }
    };
    let was_store = is_store()?;
    if !was_store {
        fs.create_dir(dir).map_err(Error::io(dir))?;
    }
    let path = folder.path(LOCK_NAME);
    let lock = fs.try_lock(&path).map_err(Error::io(&path))?.ok_or_else(|| Error::InUse(dir.clone()))?;
    // Another process may have made the store between the first look and the lock.
    if !was_store && !is_store()? {
        // Any of the folder's ancestors may be new too. One that cannot be opened was not made here.
        let absolute = std::path::absolute(dir).map_err(Error::io(dir))?;
        for parent in absolute.ancestors().skip(1) {
            match folder.sync_dir(parent) {
                Err(Error::Io { cause, .. })
                    if matches!(
                        cause.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem
                    ) =>
                {
                    break;
                }
                synced => synced?,
            }
        }
        Manifest::default().draft(folder, false)?;
        Manifest::adopt_draft(folder)?;
    }
    Ok(lock)
}

/// The memtables that the manifest's logs hold, newest first; at least one.
fn recover(folder: &Folder, manifest: &Manifest) -> Result<Vec<Arc<Recent>>> {
    let mut recent = Vec::new();
    let mut next_seq = manifest.sealed_seq + 1;
    for info in &manifest.logs {
        let path = folder.path(&log::file_name(info.file));
        let contents = match folder.fs.map(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::damaged(&path, "it is missing"));
            }
            mapped => log::read(&path, &mapped.map_err(Error::io(&path))?, info.file, info.closed_len)?,
        };
        // A log is synced before the next one, so if that was never synced either, both lost their tails.
        if info.first_seq != next_seq {
            if contents.was_synced || info.closed_len > 0 {
                return Err(Error::damaged(&path, "the log before it ends too early"));
            }
            break;
        }
        let log = Log::resume(folder, info.file, &contents, info.closed_len)?;
        let table = Memtable::replay(next_seq, contents.ops);
        let table = table
            .ok_or_else(|| Error::damaged(&path, "its records pass their checksums but make no sense"))?;
        next_seq = table.next_seq();
        recent.insert(0, Arc::new(Recent { table: RwLock::new(table), log: log.into() }));
    }
    if recent.is_empty() {
        recent.push(Recent::new(Memtable::new(next_seq)));
    }
    Ok(recent)
}

/// Removes what a seal or a compaction was writing, or had just replaced, when the process ended.
fn remove_leftovers(folder: &Folder, manifest: &Manifest) -> Result<()> {
    let needed = manifest.file_names();
    let mut names = folder.fs.list(&folder.dir).map_err(Error::io(&folder.dir))?;
    names.retain(|name| is_data_file(name) && !needed.contains(name));
    // A killed process may have renamed this manifest into place without making that durable.
    folder.sync_dir(&folder.dir)?;
    names.iter().for_each(|name| folder.discard(&folder.path(name)));
    Ok(())
}

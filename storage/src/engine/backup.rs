//! Copies one moment of the store into another folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering;

use super::Engine;
use super::layers::Partitions;
use super::locate::{data_file_number, is_harmless, sync_ancestors};
use super::publish::open_segments;
use crate::folder::{Folder, LOCK_NAME, UNFINISHED_BACKUP_NAME};
use crate::log::Log;
use crate::manifest::{self, LogInfo, Manifest};
use crate::segment::{self, Segment};
use crate::{Error, Result};

/// What [`Store::backup`](crate::Store::backup) wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backup {
    /// The sequence number of the last change that it includes.
    pub seq: u64,
    /// The bytes of its logs and segment files.
    pub bytes: u64,
}

/// The store at one moment. Its maps keep the segments' bytes, even if a merge removes their files.
struct Frozen {
    manifest: Manifest,
    partitions: Partitions,
    /// The first sequence number and the operations of each memtable, oldest first.
    recent: Vec<(u64, Vec<u8>)>,
    seq: u64,
}

impl Engine {
    pub fn backup(&self, dir: &Path) -> Result<Backup> {
        let frozen = self.freeze()?;
        let target = Folder::new(self.folder.fs.clone(), dir, true);
        let check_empty =
            |allowed: &str| match target.names()?.iter().all(|name| is_harmless(name) || name == allowed) {
                true => Ok(()),
                false => Err(Error::FolderNotEmpty(dir.to_owned())),
            };
        check_empty("")?;
        target.fs.create_dir(dir).map_err(Error::io(dir))?;
        let _lock = target.lock()?;
        // Another process may have filled the folder between the first look and the lock.
        check_empty(LOCK_NAME)?;
        frozen.write(&target).inspect_err(|_| undo(&target))
    }

    /// Writers wait only while the memtables' operations are copied and the segments' files are mapped.
    fn freeze(&self) -> Result<Frozen> {
        let state = self.lock_writing()?;
        let current = self.manifest.lock();
        let layers = self.layers();
        layers.catalog.collections().iter().try_for_each(|info| layers.check_no_gap_after(info.id, || 0))?;
        let tables = layers.recent.iter().rev().map(|recent| recent.table.read());
        let recent = tables.map(|table| (table.first_seq(), table.ops().to_vec())).collect();
        let seq = self.visible_seq();
        let mut manifest = Manifest { sealed_cas: state.last_cas, closed_seq: seq, ..current.clone() };
        drop(state);
        let partitions = open_segments(&self.folder, &manifest, &Partitions::new(), true)?;
        manifest.logs.clear();
        manifest.incidents.clear();
        manifest.damaged_segments.clear();
        manifest.last_file_number = self.folder.last_number.load(Ordering::Relaxed);
        Ok(Frozen { manifest, partitions, recent, seq })
    }
}

impl Frozen {
    fn write(self, target: &Folder) -> Result<Backup> {
        let Self { mut manifest, partitions, recent, seq } = self;
        target.write_file(&target.path(UNFINISHED_BACKUP_NAME), &[])?;
        target.sync_dir(&target.dir)?;
        sync_ancestors(target)?;
        target.last_number.store(manifest.last_file_number, Ordering::Relaxed);

        let mut files = BTreeMap::<u64, Vec<&Segment>>::new();
        for segment in partitions.values().flatten() {
            files.entry(segment.info.file).or_default().push(segment);
        }
        let mut bytes = 0;
        for (number, segments) in files {
            for segment in &segments {
                segment.survey().problem.as_ref().map_or(Ok(()), |problem| Err(segment.damage(problem)))?;
            }
            target.write_file(&target.path(&segment::file_name(number)), &segments[0].file)?;
            bytes += segments[0].file.len() as u64;
        }
        for (first_seq, ops) in recent {
            let (log, info) = Log::write_whole(target, &manifest.catalog, first_seq, &ops)?;
            // Each says where it ends, so none needs the next to vouch for it.
            manifest.logs.push(LogInfo { follows_gap: true, ..info });
            bytes += log.len();
        }
        manifest.write(target)?;
        let marker = target.path(UNFINISHED_BACKUP_NAME);
        target.fs.remove(&marker).map_err(Error::io(&marker))?;
        target.sync_dir(&target.dir)?;
        Ok(Backup { seq, bytes })
    }
}

/// Empties the folder again, so that it can be used for another try. The marker stays unless all else goes.
fn undo(target: &Folder) {
    let is_copied = |name: &String| {
        data_file_number(name).is_some()
            || [manifest::NAMES, manifest::DRAFT_NAMES].as_flattened().contains(&name.as_str())
    };
    let Ok(names) = target.names() else { return };
    if names.iter().filter(|name| is_copied(name)).all(|name| target.fs.remove(&target.path(name)).is_ok())
        && target.sync_dir(&target.dir).is_ok()
    {
        [UNFINISHED_BACKUP_NAME, LOCK_NAME].iter().for_each(|name| target.discard(&target.path(name)));
    }
}

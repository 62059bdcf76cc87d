//! Makes a manifest from the labels of a folder's logs and segments, when both copies of it are gone.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Engine;
use super::locate::{data_file_number, lock_or_create};
use super::replay::LEAP;
use crate::catalog::{Catalog, CollectionId, CollectionInfo, DEFAULT_NAME, Keyspace};
use crate::codec::check_header;
use crate::damage::{Damage, Incident, Loss};
use crate::folder::Folder;
use crate::manifest::{self, LogInfo, Manifest};
use crate::memtable::Memtable;
use crate::segment::{self, Label, Salvager, Segment};
use crate::{Error, Options, Result, log};

/// What the files have said so far. They are read oldest first, so the latest word on a collection stands.
#[derive(Default)]
struct Found {
    manifest: Manifest,
    collections: BTreeMap<CollectionId, CollectionInfo>,
    segments: Vec<Segment>,
    /// Files that may hold versions that no label accounts for.
    doubtful: Vec<String>,
    /// Side tables are lost with their definitions, but a new one must not get the id of one in a log.
    side_tables: u32,
}

impl Engine {
    /// Does nothing to a store that has an intact copy of its manifest.
    pub fn rebuild_manifest(dir: &Path, options: Options) -> Result<()> {
        let folder = Folder::new(options.file_system, dir, true);
        let _lock = lock_or_create(&folder, false)?;
        match Manifest::read_copies(&folder) {
            Err(Error::ManifestLost(_)) => {}
            other => return other.map(drop),
        }
        let mut files: Vec<_> =
            folder.names()?.into_iter().filter_map(|name| Some((data_file_number(&name)?, name))).collect();
        files.sort();
        let mut found = Found::default();
        for (number, name) in files {
            folder.last_number.store(number, Ordering::Relaxed);
            if name == log::file_name(number) {
                found.add_log(&folder, number, name)?;
            } else {
                found.add_segments(&folder, number, name)?;
            }
        }
        let doubtful = std::mem::take(&mut found.doubtful);
        let mut manifest = found.into_manifest();
        let lost = Damage::new(manifest::FILE_NAME, "both copies are missing or damaged", Loss::Settings);
        let unlabelled =
            doubtful.iter().map(|name| Damage::new(name, "part of it has no label", Loss::Unchecked));
        manifest
            .incidents
            .extend([lost].into_iter().chain(unlabelled).map(|damage| Incident { damage, gap: None }));
        for name in manifest::NAMES.into_iter().chain(doubtful.iter().map(String::as_str)) {
            folder.set_aside(name)?;
        }
        manifest.write(&folder)
    }
}

impl Found {
    fn add_log(&mut self, folder: &Folder, file: u64, name: String) -> Result<()> {
        let bytes = folder.map_if_present(&name)?.unwrap_or_default();
        // No manifest says where it ended, so what looks like a torn tail may be damage.
        folder.set_aside(&name)?;
        let mut info = LogInfo { file, ..LogInfo::default() };
        let contents = log::read(&folder.path(&name), Some(&bytes), &info)?;
        let Some((first_seq, collections)) = log::read_label(file, &bytes) else {
            self.doubtful.push(name);
            return Ok(());
        };
        self.collections.extend(collections.into_iter().map(|info| (info.id, info)));
        // A log that no manifest ever named has no records. One whose records are all lost has a flaw.
        if contents.ops.is_empty() && contents.flaw.is_none() {
            self.manifest.sealed_seq = self.manifest.sealed_seq.max(first_seq - 1);
            return Ok(());
        }
        let table = Memtable::replay(first_seq, contents.ops).unwrap_or_default();
        for id in table
            .entries()
            .map(|entry| table.key(entry).0)
            .filter(|&id| ![CollectionId::CHECKPOINTS, CollectionId::RULES].contains(&id))
        {
            if id.is_side_table() {
                self.side_tables = self.side_tables.max(id.0 - CollectionId::SIDE_TABLES);
            } else {
                self.collections.entry(id).or_insert_with(|| unnamed(id));
            }
        }
        (info.first_seq, info.follows_gap) = (first_seq, true);
        self.manifest.logs.push(info);
        Ok(())
    }

    fn add_segments(&mut self, folder: &Folder, file: u64, name: String) -> Result<()> {
        let (path, bytes) = (Arc::new(folder.path(&name)), folder.map_if_present(&name)?.unwrap_or_default());
        if let Err(newer @ Error::NewerFormat { .. }) = check_header(&path, &bytes, segment::MAGIC) {
            return Err(newer);
        }
        let mut labelled = crate::codec::HEADER_LEN as u64;
        for Label { info, collection, .. } in Label::search(file, &bytes, 0) {
            labelled = labelled.saturating_add(info.len);
            self.collections.extend(collection.map(|info| (info.id, info)));
            self.segments.push(Segment::new(info, path.clone(), Some(bytes.clone())));
        }
        if labelled < bytes.len() as u64 || bytes.is_empty() {
            self.doubtful.push(name);
        }
        Ok(())
    }

    fn into_manifest(self) -> Manifest {
        let Self { mut manifest, collections, mut segments, side_tables, .. } = self;
        let mut catalog = Catalog::of(collections.into_values());
        catalog.side_tables = side_tables;
        manifest.catalog = Arc::new(catalog);
        segments
            .sort_by_key(|segment| (segment.info.collection, segment.info.partition, segment.info.span.0));
        let together = |a: &Segment, b: &Segment| {
            (a.info.collection, a.info.partition) == (b.info.collection, b.info.partition)
        };
        let mut sealed_to = 0;
        for partition in segments.chunk_by(together) {
            for segment in partition.iter().filter(|old| !partition.iter().any(|new| replaces(new, old))) {
                sealed_to = sealed_to.max(segment.info.span.1);
                manifest.sealed_seq = manifest.sealed_seq.max(segment.info.last_seq).max(sealed_to);
                manifest.sealed_cas = manifest.sealed_cas.max(last_cas(segment));
                manifest.segments.push(segment.info.clone());
            }
        }
        manifest.segments.retain(|info| manifest.catalog.partitioning(info.collection).is_some());
        manifest.logs.retain(|info| info.first_seq > sealed_to);
        // The last changes may have been to versions that are gone, and their numbers are not to be used again.
        manifest.sealed_cas = manifest.sealed_cas.saturating_add(LEAP);
        manifest.sealed_seq =
            manifest.logs.first().map_or(manifest.sealed_seq + LEAP, |info| info.first_seq - 1);
        manifest
    }
}

/// Whether `new` is the intact result of a merge that took in `old`, which a shared file has kept.
fn replaces(new: &Segment, old: &Segment) -> bool {
    let [(new_place, new_span), (old_place, old_span)] =
        [new, old].map(|segment| ((segment.info.file, segment.info.offset), segment.info.span));
    new_place > old_place
        && new_span.0 <= old_span.0
        && old_span.1 <= new_span.1
        && new.survey().holes.is_empty()
}

fn last_cas(segment: &Segment) -> u64 {
    let Some(mut salvager) = Salvager::from(segment, &[]) else { return 0 };
    let mut last = 0;
    loop {
        last = last.max(salvager.version().map_or(0, |(head, _)| head.meta.cas.0));
        if !salvager.advance() {
            return last;
        }
    }
}

/// A collection that was made after its log was started, and has nothing in a segment.
fn unnamed(id: CollectionId) -> CollectionInfo {
    let collection = format!("recovered-{}", id.0);
    let name = Keyspace { bucket: "default".into(), scope: DEFAULT_NAME.into(), collection };
    CollectionInfo { id, name, settings: Default::default() }
}

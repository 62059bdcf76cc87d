//! Changes the manifest, and brings the layers and the folder into line with it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::layers::{Layers, Partitions, Recent};
use super::rule_log::drop_folded_rules;
use super::{Engine, View};
use crate::catalog::Catalog;
use crate::codec::check_header;
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::segment::{self, Output, Segment};
use crate::{Error, Result};

impl Engine {
    /// Runs `change` on the keyspaces, with no write under way, and makes the result durable.
    pub fn change_catalog<T>(&self, change: impl FnOnce(&mut Catalog, &View) -> Result<T>) -> Result<T> {
        let _writing = self.lock_writing()?;
        let (view, now) = (self.view(), self.time().now);
        self.publish(None, None, |manifest| {
            let mut catalog = Catalog::clone(&manifest.catalog);
            let result = change(&mut catalog, &view)?;
            if catalog != *manifest.catalog {
                catalog.drop_orphaned_definitions();
                catalog.identify_new_buckets(&manifest.catalog, now);
                catalog.identify_new_scopes(&manifest.catalog);
                catalog.revision += 1;
                manifest.catalog = Arc::new(catalog);
            }
            Ok(result)
        })
    }

    /// Puts an edited manifest in force. `output` holds the new files that it names, and `sealed` is the
    /// memtable that those replace. On failure the old manifest stands, though after [`Error::SyncFailed`] a
    /// crash may bring in the new one.
    pub(super) fn publish<T>(
        &self,
        output: Option<&mut Output<'_>>,
        sealed: Option<&Arc<Recent>>,
        edit: impl FnOnce(&mut Manifest) -> Result<T>,
    ) -> Result<T> {
        let mut current = self.manifest.lock();
        self.health.check_not_released()?;
        let mut next = current.clone();
        let result = edit(&mut next)?;
        next.damaged_segments = self.layers().damaged_segments(&next);
        if next == *current && !self.health.is_manifest_in_doubt() {
            return Ok(result);
        }
        let mut old_files = current.file_names();
        let offered_files = next.file_names();
        let catalog = next.catalog.clone();
        next.segments.retain(|segment| catalog.partitioning(segment.collection).is_some());
        drop_folded_rules(&mut next);
        next.time = self.timekeeper.known(self.visible_seq());
        self.note_wear(&mut next);
        next.last_file_number = self.folder.last_number.load(Ordering::Relaxed);
        let files = next.file_names();
        let partitions = Arc::new(open_segments(&self.folder, &next, &self.layers().partitions, false)?);

        next.draft(&self.folder, !files.is_subset(&old_files) || self.health.is_manifest_in_doubt())?;
        if let Some(output) = output {
            output.keep(&files);
        }
        if let Err(cause) = Manifest::adopt_draft(&self.folder) {
            self.health.doubt_manifest(&files);
            return Err(Error::SyncFailed(cause.to_string()));
        }
        old_files.extend(self.health.settle_manifest());

        let replaced = {
            let mut layers = self.layers.write();
            let mut recent = layers.recent.clone();
            recent.retain(|recent| sealed.is_none_or(|sealed| !Arc::ptr_eq(recent, sealed)));
            let incidents = next.incidents.as_slice().into();
            let rules = layers.rules_under(&next);
            let new =
                Arc::new(Layers { recent, partitions, catalog, rules, incidents, ..Layers::clone(&layers) });
            std::mem::replace(&mut *layers, new)
        };
        old_files.extend(offered_files);
        if !old_files.is_subset(&files) {
            let live: BTreeSet<u64> = next.segments.iter().map(|segment| segment.file).collect();
            replaced.cache.retain_files(|file| live.contains(&file));
        }
        *current = next;
        drop((current, replaced));
        self.discard_unheld(old_files.difference(&files));
        Ok(result)
    }
}

/// The manifest's segments, reusing those in `open`. With `tolerant`, a file that is missing
/// is an error only for the reads that need it.
pub(super) fn open_segments(
    folder: &Folder,
    manifest: &Manifest,
    open: &Partitions,
    tolerant: bool,
) -> Result<Partitions> {
    let open: HashMap<_, _> =
        open.values().flatten().map(|segment| (segment.info.place(), segment)).collect();
    let mut files = HashMap::new();
    let mut partitions = Partitions::new();
    for info in &manifest.segments {
        let segment = match open.get(&info.place()) {
            Some(&segment) => segment.clone(),
            None => {
                if let Entry::Vacant(entry) = files.entry(info.file) {
                    let name = segment::file_name(info.file);
                    let path = folder.path(&name);
                    let bytes = if tolerant {
                        folder.map_if_present(&name)?
                    } else {
                        Some(folder.fs.map(&path).map_err(Error::io(&path))?)
                    };
                    // A damaged header hides nothing, since every other part has a checksum of its own.
                    let header = check_header(&path, bytes.as_deref().unwrap_or_default(), segment::MAGIC);
                    if let Err(newer @ Error::NewerFormat { .. }) = header {
                        return Err(newer);
                    }
                    entry.insert((Arc::new(path), bytes));
                }
                let (path, bytes) = &files[&info.file];
                Arc::new(Segment::new(info.clone(), path.clone(), bytes.clone()))
            }
        };
        partitions.entry((info.collection, info.partition)).or_default().push(segment);
    }
    Ok(partitions)
}

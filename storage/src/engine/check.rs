//! Verifies every file, and rewrites the partitions that damage has touched.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::Engine;
use super::intact::{Stored, add_version, newest_intact, rebuild, recent_version};
use super::layers::{Layers, Lookup, Partitions};
use super::merge::{Cursor, Merge};
use super::publish::open_segments;
use crate::catalog::{Catalog, CollectionId};
use crate::damage::{Damage, Loss, Report, name_of};
use crate::manifest::{self, Manifest};
use crate::partition::UNDATED;
use crate::segment::{self, Output, Salvager, Segment, SegmentInfo, SegmentWriter};
use crate::version::{Form, Head};
use crate::{Cas, Result, log};

const UNREADABLE: &str = "values in it depend on bytes that are lost";

impl Cursor for Salvager<'_> {
    fn key(&self) -> &[u8] {
        self.key()
    }

    fn advance(&mut self) -> Result<bool> {
        Ok(self.advance())
    }
}

/// The findings so far.
#[derive(Default)]
struct Audit {
    report: Report,
    /// The keys whose newest version cannot be rebuilt, by the file that has it.
    unreadable: BTreeMap<(String, CollectionId), Loss>,
}

impl Engine {
    /// The damage that has been met so far. This reads nothing.
    pub fn known_damage(&self) -> Vec<Damage> {
        let layers = self.layers();
        let segments = layers.partitions.values().flatten();
        let files: BTreeMap<_, _> =
            segments.filter_map(|segment| Some((segment.info.file, segment.known_damage()?))).collect();
        let segments = files
            .into_iter()
            .map(|(file, problem)| Damage::new(segment::file_name(file), problem, Loss::Unchecked));
        layers.incidents.iter().map(|incident| incident.damage.clone()).chain(segments).collect()
    }

    /// Writers wait only while the manifest and the logs are read.
    pub fn check(&self) -> Result<Report> {
        let (mut audit, layers, seq) = {
            let _writing = self.lock_writing()?;
            let (audit, layers) = self.start_audit()?;
            (audit, layers, self.visible_seq())
        };
        audit.check_segments(&layers)?;
        audit.check_recent(&layers, seq)?;
        let segments = layers.partitions.values().flatten();
        let verdicts: HashMap<_, _> =
            segments.map(|segment| (segment.info.place(), segment.known_damage())).collect();
        for segment in self.layers().partitions.values().flatten() {
            verdicts.get(&segment.info.place()).inspect(|&verdict| segment.set_known_damage(verdict.clone()));
        }
        Ok(audit.finish())
    }

    /// Writers wait for the whole of it, since one might otherwise build on a version that it drops.
    pub fn repair(self: &Arc<Self>) -> Result<Report> {
        let _compacting = self.compacting.lock();
        let mut state = self.lock_writing()?;
        // Sealing removes the logs, and replaces the manifest.
        let (mut audit, _) = self.start_audit()?;
        let incidents = self.layers().incidents.len();
        audit.report.damage[incidents..].iter().try_for_each(|damage| self.folder.set_aside(&damage.file))?;
        if !audit.report.damage.is_empty() {
            self.health.doubt_manifest(&BTreeSet::new());
        }
        self.resume(&mut state)?;
        self.seal_all(&mut state)?;
        let (_, layers) = self.start_audit()?;
        audit.check_segments(&layers)?;
        let report = audit.finish();
        if report.damage.is_empty() {
            return Ok(report);
        }

        let files: BTreeSet<_> = report.damage.iter().map(|damage| &damage.file).collect();
        let is_touched = |segment: &Arc<Segment>| files.contains(&segment::file_name(segment.info.file));
        let mut output = Output::new(&self.folder);
        let (mut rewritten, mut written, mut damaged) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        for (place, segments) in
            layers.partitions.iter().filter(|(_, segments)| segments.iter().any(is_touched))
        {
            damaged.extend(
                segments.iter().filter(|segment| is_touched(segment)).map(|segment| segment.info.file),
            );
            written.extend(rewrite(&layers, segments, &mut output)?);
            rewritten.insert(*place);
        }
        output.finish()?;
        damaged.into_iter().try_for_each(|file| self.folder.set_aside(&segment::file_name(file)))?;
        self.publish(Some(&mut output), None, |manifest| {
            manifest.segments.retain(|info| !rewritten.contains(&(info.collection, info.partition)));
            manifest.segments.extend(written);
            manifest.incidents.clear();
            // Items may have gone back to older versions, which no reader of changes would hear of.
            Arc::make_mut(&mut manifest.catalog).renew_side_tables();
            Ok(())
        })?;
        Ok(report)
    }

    /// Checks the manifest and the logs, and gives the layers with their segments opened afresh, since a
    /// checksum that has passed once is not otherwise computed again. No write may be under way.
    fn start_audit(&self) -> Result<(Audit, Layers)> {
        let manifest = self.manifest.lock();
        let layers = self.layers();
        let mut damage: Vec<_> = manifest.incidents.iter().map(|incident| incident.damage.clone()).collect();
        let (_, mut flawed) = Manifest::examine(&self.folder)?;
        // One that was found on opening is replaced only by the next change.
        flawed.retain(|flaw| !damage.contains(flaw));
        damage.extend(flawed);
        for info in &manifest.logs {
            let name = log::file_name(info.file);
            let contents =
                log::read(&self.folder.path(&name), self.folder.map_if_present(&name)?.as_deref(), info)?;
            let mut open = layers.recent.iter().filter_map(|recent| recent.log.get());
            let is_short = open.any(|log| log.number == info.file && contents.ends_before(log.len()));
            // The memtable still has every change.
            let flaw =
                contents.flaw.or_else(|| is_short.then(|| "its last records fail their checksum".into()));
            damage.extend(flaw.map(|problem| Damage::new(name, problem, Loss::Nothing)));
        }
        let files = (manifest::NAMES.len() + manifest.file_names().len()) as u64;
        let partitions = Arc::new(open_segments(&self.folder, &manifest, &Partitions::new(), true)?);
        let audit = Audit { report: Report { files, versions: 0, damage }, ..Audit::default() };
        Ok((audit, Layers { partitions, ..Layers::clone(&layers) }))
    }
}

impl Audit {
    fn check_segments(&mut self, layers: &Layers) -> Result<()> {
        for segments in layers.partitions.values() {
            segments.iter().for_each(|segment| self.note_survey(&layers.catalog, segment));
            walk(segments, |key, source, versions| {
                self.report.versions += versions.iter().flatten().count() as u64;
                let lookup = Lookup { collection: source.info.collection, key, seq: u64::MAX, active: None };
                let is_evicted = || {
                    let newest = versions.first().and_then(Option::as_ref);
                    newest.is_some_and(|(head, _)| layers.without_base(lookup, head.meta.clone()).is_ok())
                };
                if rebuild(versions, &layers.rules).is_none() && !is_evicted() {
                    source.damage(UNREADABLE);
                    let file = segment::file_name(source.info.file);
                    self.note_key(&layers.catalog, file, source.info.collection, key);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn note_survey(&mut self, catalog: &Catalog, segment: &Segment) {
        let (survey, info) = (segment.survey(), &segment.info);
        let Some(problem) = &survey.problem else { return };
        segment.damage(problem);
        let text =
            |key: &Option<Box<[u8]>>| key.as_ref().map(|key| String::from_utf8_lossy(key).into_owned());
        let mut losses = Vec::from_iter(survey.holes.iter().map(|hole| Loss::Range {
            collection: name_of(catalog, info.collection),
            day: (info.partition != UNDATED).then_some(info.partition),
            after: text(&hole.after),
            before: text(&hole.before),
            count: info.entries.checked_sub(survey.entries).filter(|_| survey.holes.len() == 1),
        }));
        if losses.is_empty() {
            losses.push(Loss::Nothing);
        }
        let file = segment::file_name(info.file);
        self.report.damage.extend(losses.into_iter().map(|loss| Damage::new(&file, problem, loss)));
    }

    fn check_recent(&mut self, layers: &Layers, seq: u64) -> Result<()> {
        for recent in layers.recent.iter().rev() {
            let entries = {
                let table = recent.table.read();
                table.sorted(table.entries().filter(|&entry| table.meta(entry, seq).is_some()))
            };
            let file =
                recent.log.get().map_or("the changes in memory".into(), |log| log::file_name(log.number));
            for entry in entries {
                // The lock is taken for each key, so that writers get their turn.
                let table = recent.table.read();
                let (collection, key) = (table.key(entry).0, table.key(entry).1.to_vec());
                let is_whole = rebuild(&[recent_version(&table, entry, seq)], &layers.rules).is_some();
                drop(table);
                self.report.versions += 1;
                let lookup = Lookup { collection, key: &key, seq, active: None };
                if !is_whole
                    && layers.catalog.partitioning(collection).is_some()
                    && rebuild(&layers.surviving_versions(lookup)?, &layers.rules).is_none()
                {
                    self.note_key(&layers.catalog, file.clone(), collection, &key);
                }
            }
        }
        Ok(())
    }

    fn note_key(&mut self, catalog: &Catalog, file: String, collection: CollectionId, key: &[u8]) {
        self.unreadable
            .entry((file, collection))
            .or_insert_with(|| Loss::no_keys(catalog, collection))
            .add_key(key);
    }

    fn finish(self) -> Report {
        let Self { mut report, unreadable } = self;
        report
            .damage
            .extend(unreadable.into_iter().map(|((file, _), loss)| Damage::new(file, UNREADABLE, loss)));
        let costly: BTreeSet<_> = report
            .damage
            .iter()
            .filter(|damage| damage.loss != Loss::Nothing)
            .map(|damage| damage.file.clone())
            .collect();
        report.damage.retain(|damage| damage.loss != Loss::Nothing || !costly.contains(&damage.file));
        report.damage.dedup();
        report
    }
}

/// Calls `f` for each key in a partition's intact pages, with its newest version's segment, and its versions.
fn walk(
    segments: &[Arc<Segment>],
    mut f: impl FnMut(&[u8], &Segment, &[Stored]) -> Result<()>,
) -> Result<()> {
    let mut merge =
        Merge::new(segments.iter().rev().filter_map(|segment| Salvager::from(segment, &[])).collect());
    let (mut key, mut versions) = (Vec::new(), Vec::new());
    while merge.advance()? {
        versions.clear();
        merge.key().clone_into(&mut key);
        let mut current = merge.current.iter().peekable();
        for segment in segments.iter().rev() {
            let found = current.next_if(|&&cursor| std::ptr::eq(merge.cursors[cursor].segment(), &**segment));
            add_version(&mut versions, segment, &key, found.map(|&cursor| &mut merge.cursors[cursor]));
        }
        let source = merge.newest().segment();
        f(&key, source, &versions)?;
    }
    Ok(())
}

/// Writes a partition as one segment, with the newest intact version of each key.
fn rewrite(
    layers: &Layers,
    segments: &[Arc<Segment>],
    output: &mut Output<'_>,
) -> Result<Option<SegmentInfo>> {
    let SegmentInfo { collection, partition, .. } = segments[0].info;
    let most_entries = segments.iter().map(|segment| segment.survey().entries as usize).sum();
    let partitioning = layers.catalog.partitioning(collection).unwrap_or_default();
    let mut writer = SegmentWriter::new(output, collection, partitioning, partition, most_entries)?;
    let rules_seq = layers.foldable_seq();
    walk(segments, |key, _, versions| {
        let Some((mut meta, value)) = newest_intact(versions, &layers.rules) else { return Ok(()) };
        layers.rules.apply(collection, key, rules_seq, &mut meta);
        writer.add_text(key, Head { meta, form: Form::Whole, base: Cas(0) }, &value)
    })?;
    Ok(writer.finish(&layers.catalog, segments)?.map(|info| SegmentInfo { rules_seq, ..info }))
}

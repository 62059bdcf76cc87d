//! Reading near damage: what it hides, and the newest version that it has left whole.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use super::View;
use super::layers::{Layers, Lookup, Partitions};
use crate::catalog::CollectionId;
use crate::damage::{Damage, Gap, Incident};
use crate::manifest::Manifest;
use crate::memtable::{Chain, Collapsed, EntryId, Memtable};
use crate::partition::Partition;
use crate::rules::Rules;
use crate::segment::{Salvager, Segment};
use crate::version::{Assembly, Head, TextSink};
use crate::{Error, KeyRange, Meta, Result};

/// A stored version and its text, or `None` for one that is lost, or may be.
pub(super) type Stored = Option<(Head, Vec<u8>)>;

impl Layers {
    /// Fails if changes to the collection are missing that came after the change `seq`.
    #[inline]
    pub fn check_no_gap_after(&self, collection: CollectionId, seq: impl FnOnce() -> u64) -> Result<()> {
        if self.incidents.is_empty() { Ok(()) } else { self.find_gap(collection, seq()) }
    }

    #[cold]
    fn find_gap(&self, collection: CollectionId, seq: u64) -> Result<()> {
        let hides = |incident: &&Incident| {
            incident.gap.as_ref().is_some_and(|gap| {
                seq < gap.resumes_at.saturating_sub(1) && gap.collections.contains(&collection.0)
            })
        };
        self.incidents.iter().rfind(hides).map_or(Ok(()), |Incident { damage, .. }| {
            Err(Error::damaged(&self.dir.join(&damage.file), &damage.problem))
        })
    }

    /// The last change whose rule may be folded into segments. A later one would give the versions that
    /// a gap hides a number from after it.
    pub fn foldable_seq(&self) -> u64 {
        let gaps = self.incidents.iter().filter_map(|incident| incident.gap.as_ref());
        gaps.map(|gap| gap.resumes_at - 1).fold(self.sealed_seq(), u64::min)
    }

    /// Whether changes are missing from a log.
    pub fn has_gaps(&self) -> bool {
        self.incidents.iter().any(|incident| incident.gap.is_some())
    }

    /// For `manifest` to keep: those of its segments in which damage has been met, unless any open sees it.
    pub fn damaged_segments(&self, manifest: &Manifest) -> Vec<((u64, u64), String)> {
        let whole = self.partitions.values().flatten().filter(|segment| segment.is_whole());
        let damaged = whole.filter_map(|segment| Some((segment.info.place(), segment.known_damage()?)));
        damaged.filter(|(place, _)| manifest.segments.iter().any(|info| info.place() == *place)).collect()
    }

    /// Each of a key's versions that passes its checksum, newest first.
    #[cold]
    pub fn surviving_versions(&self, lookup: Lookup<'_>) -> Result<Vec<Stored>> {
        let Lookup { collection, key, seq, .. } = lookup;
        let mut versions = Vec::new();
        self.search_recent(lookup, |table, entry| {
            if table.meta(entry, seq).is_some() {
                versions.push(recent_version(table, entry, seq));
            }
            Ok(None::<()>)
        })?;
        let partition = self.catalog.partitioning(collection).ok_or(Error::CollectionDropped)?.of(key);
        for segment in self.partitions.get(&(collection, partition)).into_iter().flatten().rev() {
            add_version(&mut versions, segment, key, Salvager::at(segment, key).as_mut());
        }
        Ok(versions)
    }
}

/// Marks the segments that an earlier process found damaged.
pub(super) fn recall_damage(manifest: &Manifest, partitions: &Partitions) {
    for (place, problem) in &manifest.damaged_segments {
        let segment = partitions.values().flatten().find(|segment| segment.info.place() == *place);
        segment.inspect(|segment| segment.set_known_damage(Some(problem.clone())));
    }
}

impl View {
    /// The keys in a range that have a version in a memtable or an intact page.
    pub(super) fn surviving_keys(&self, collection: CollectionId, range: &KeyRange) -> BTreeSet<Vec<u8>> {
        let mut keys = BTreeSet::new();
        for recent in &self.layers.recent {
            let table = recent.table.read();
            for run in table.runs(collection, range.start(), self.seq) {
                keys.extend(
                    run.map(|entry| table.key(entry).1).take_while(|key| range.reaches(key)).map(Vec::from),
                );
            }
        }
        let partitions = self.layers.partitions.range((collection, 0)..=(collection, Partition::MAX));
        for segment in partitions.flat_map(|(_, segments)| segments) {
            let mut salvager = Salvager::from(segment, range.start_key());
            while let Some(mut at) = salvager.take_if(|at| range.reaches(at.key())) {
                keys.insert(at.key().to_vec());
                salvager = at.advance().then_some(at);
            }
        }
        if let Bound::Excluded(key) = range.start() {
            keys.remove(key);
        }
        keys
    }

    /// Makes every read of a collection fail with the damage that `cause` names.
    pub fn hide(&mut self, collection: CollectionId, cause: Damage) {
        let gap = Some(Gap { resumes_at: u64::MAX, collections: collection.0..=collection.0 });
        let layers = Arc::make_mut(&mut self.layers);
        layers.incidents =
            layers.incidents.iter().cloned().chain([Incident { damage: cause, gap }]).collect();
    }
}

/// Adds what a segment has of `key` to the newer `versions`. `found` is at the key, if it has it.
pub(super) fn add_version(
    versions: &mut Vec<Stored>,
    segment: &Segment,
    key: &[u8],
    found: Option<&mut Salvager<'_>>,
) {
    match found {
        Some(salvager) => versions.push(salvager.version()),
        None if !versions.is_empty() && segment.survey().may_have_lost(key) => {
            versions.push(None);
        }
        None => {}
    }
}

pub(super) fn recent_version(table: &Memtable, entry: EntryId, seq: u64) -> Stored {
    let (mut chain, mut sink) = (Chain::default(), TextSink::default());
    let (head, body) = table.collapse(entry, seq, &mut chain)?;
    let text = match body {
        Collapsed::Text(text) => text.into_owned(),
        Collapsed::Rows => {
            sink.print(head.form, head.meta.traits.tail(), |sink| table.visit(&mut chain, sink))?.to_vec()
        }
    };
    Some((head, text))
}

/// The first of `versions`, which are newest first, with its value; unless that cannot be rebuilt.
pub(super) fn rebuild(versions: &[Stored], rules: &Rules) -> Option<(Meta, Vec<u8>)> {
    let meta = &versions.first()?.as_ref()?.0.meta;
    let (mut assembly, no_rules, mut is_past_loss) = (Assembly::default(), Rules::default(), false);
    for (age, version) in versions.iter().enumerate() {
        let Some((head, text)) = version else {
            is_past_loss = true;
            continue;
        };
        // A rule's CAS stands for any older version, so it is no proof that this is the base.
        let rules = if std::mem::take(&mut is_past_loss) { &no_rules } else { rules };
        if !head.form.needs_base() {
            let value = if age == 0 { text.clone() } else { assembly.finish(&head.meta, text, rules)? };
            return (value.len() == meta.size as usize).then(|| (meta.clone(), value));
        }
        assembly.add_change(head, text, rules)?;
    }
    None
}

/// The newest of `versions` whose value can be rebuilt.
pub(super) fn newest_intact(versions: &[Stored], rules: &Rules) -> Option<(Meta, Vec<u8>)> {
    (0..versions.len()).find_map(|age| rebuild(&versions[age..], rules))
}

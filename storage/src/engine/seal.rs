//! Turns a memtable into one segment for each partition that it touches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Engine;
use super::commit::Writing;
use super::layers::Layers;
use crate::Result;
use crate::memtable::{Chain, Collapsed, Memtable, Warmer};
use crate::segment::{Output, SegmentInfo, SegmentWriter};

impl Engine {
    /// Seals every change so far into segments, and starts any compaction that this makes due.
    pub fn flush(self: &Arc<Self>) -> Result<()> {
        self.seal_durably()?;
        self.compact_in_background();
        self.reclaim_in_background();
        Ok(())
    }

    /// The last change that is in segments.
    pub fn sealed_seq(&self) -> u64 {
        self.layers().sealed_seq()
    }

    /// Starts to seal the active memtable without waiting for that, unless it would take no time to speak of.
    pub fn start_seal_if_large(self: &Arc<Self>) -> Result<()> {
        const LARGE: usize = 4 << 20;
        let mut state = self.lock_writing()?;
        if self.layers().recent[0].table.read().memory() >= LARGE {
            self.rotate(&mut state, false)?;
            self.seal_in_background();
        }
        Ok(())
    }

    /// Leaves every change in durable segments. Even with nothing to seal, the manifest may be in doubt.
    pub(super) fn seal_durably(self: &Arc<Self>) -> Result<()> {
        let state = &mut *self.lock_writing()?;
        self.resume(state)?;
        self.seal_all(state)
    }

    /// Seals the active memtable too. The store may be idle afterwards, so no buffers are kept.
    pub(super) fn seal_all(&self, state: &mut Writing) -> Result<()> {
        self.rotate(state, false)?;
        self.seal_waiting()?;
        *self.sealing.lock() = None;
        Ok(())
    }

    /// Seals the memtables that have been set aside, or waits for the thread that is doing so. If that
    /// thread failed, this tries again, so its error reaches a caller.
    pub(super) fn seal_waiting(&self) -> Result<()> {
        let mut last_sealed = self.sealing.lock();
        loop {
            let layers = self.layers();
            let [_, .., oldest] = &layers.recent[..] else { return Ok(()) };
            self.health.check_not_released()?;
            let table = oldest.table.read();
            let mut output = Output::new(&self.folder);
            let segments = write_segments(&layers, &table, &mut output)?;
            output.finish()?;
            let (next_seq, last_cas) = (table.next_seq(), table.last_cas());
            let log = oldest.log.get().map(|log| log.number);
            self.publish(Some(&mut output), Some(oldest), |manifest| {
                self.check_not_restored_since(&layers)?;
                manifest.segments.extend(segments);
                let rules =
                    layers.rules.iter().filter(|rule| (table.first_seq()..next_seq).contains(&rule.seq));
                manifest.rules.extend(rules.cloned());
                manifest.logs.retain(|info| Some(info.file) != log);
                (manifest.sealed_seq, manifest.sealed_cas) =
                    (next_seq - 1, manifest.sealed_cas.max(last_cas));
                Ok(())
            })?;
            self.logged_seq.fetch_max(next_seq - 1, Ordering::AcqRel);
            *last_sealed = Some(oldest.clone());
        }
    }
}

fn write_segments(layers: &Layers, table: &Memtable, output: &mut Output<'_>) -> Result<Vec<SegmentInfo>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for entry in table.entries() {
        let (collection, key) = table.key(entry);
        if let Some(partitioning) = layers.catalog.partitioning(collection) {
            partitions.entry((collection, partitioning.of(key))).or_default().push(entry);
        }
    }
    partitions.values_mut().for_each(|entries| *entries = table.sorted(entries.iter().copied()));
    let mut warmer = Warmer::new(table, partitions.values().flatten().copied());
    let mut segments = Vec::new();
    let mut chain = Chain::default();
    let rules_seq = table.next_seq() - 1;
    for ((collection, partition), entries) in partitions {
        let partitioning = layers.catalog.partitioning(collection).unwrap_or_default();
        let mut writer = SegmentWriter::new(output, collection, partitioning, partition, entries.len())?;
        for entry in entries {
            warmer.reach(entry);
            let (_, key) = table.key(entry);
            let (mut head, body) =
                table.collapse(entry, u64::MAX, &mut chain).ok_or_else(|| layers.broken(key))?;
            layers.rules.apply(collection, key, rules_seq, &mut head.meta);
            match body {
                Collapsed::Text(text) => writer.add_text(key, head, &text)?,
                Collapsed::Rows => {
                    writer.begin(key, &head)?;
                    table.visit(&mut chain, &mut writer).ok_or_else(|| layers.broken(key))?;
                }
            }
        }
        segments.extend(writer.finish(&layers.catalog, &[])?.map(|info| SegmentInfo { rules_seq, ..info }));
    }
    Ok(segments)
}

//! Merges a partition's newest segments into one, joining changes to their base and dropping what is dead.

use std::sync::Arc;

use super::garbage::Garbage;
use super::layers::Lookup;
use super::merge::Merge;
use super::{Engine, View};
use crate::clock::unix_seconds;
use crate::feed::Horizon;
use crate::items::as_of;
use crate::partition::UNDATED;
use crate::segment::{Output, Segment, SegmentInfo, SegmentWriter};
use crate::version::{Form, Head};
use crate::{Cas, DiskClaim, Error, Result};

/// Segments are merged once this many are of a like size, so a byte is rewritten about once for each
/// time that its partition grows fourfold.
const TIER: usize = 4;
/// How much may be replaced in one step, unless one merge is larger.
pub(super) const STEP_BYTES: u64 = 64 << 20;
/// Closing waits for a merge, unless it is this large and the partition can do without it.
pub(super) const LONG_MERGE_BYTES: u64 = 64 << 20;
const TOO_MANY_SEGMENTS: usize = 16;

/// Which merges a close waits for.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    None,
    /// The short ones, and those that their partition cannot do without.
    Some,
    Endless,
}

/// The newest segments of one partition.
struct Job<'a> {
    inputs: &'a [Arc<Segment>],
    /// How many older segments the partition has.
    older: usize,
    patience: Patience,
}

impl Job<'_> {
    fn bytes(&self) -> u64 {
        self.inputs.iter().map(|segment| segment.info.len).sum()
    }
}

impl Engine {
    /// Leaves each partition as one segment, with nothing in it that can be dropped.
    pub fn compact(self: &Arc<Self>) -> Result<()> {
        self.seal_durably()?;
        let _compacting = self.compacting.lock();
        let (now, layers) = (unix_seconds(self.time().trusted), self.layers());
        self.run_jobs(Patience::Some, |segments| match segments {
            [only]
                if only.has_own_file()
                    && only.info.tombstones == 0
                    && !layers.rules.iter().any(|rule| rule.is_pending_in(&only.info))
                    && !only.info.expiries.any_between(0, now) =>
            {
                0
            }
            all => all.len(),
        })
        .map(drop)
    }

    /// Merges until no partition has a full tier.
    pub(super) fn compact_due(&self) -> Result<()> {
        let _compacting = self.compacting.lock();
        while self.is_compaction_due() && self.run_jobs(Patience::Some, |all| self.due_tier(all))? {}
        Ok(())
    }

    pub(super) fn is_compaction_due(&self) -> bool {
        self.layers().partitions.values().any(|segments| self.due_tier(above_damage(segments)) > 0)
    }

    /// [`full_tier`], among the newest segments that the disk limit has working room for.
    fn due_tier(&self, segments: &[Arc<Segment>]) -> usize {
        let Some(budget) = self.meter.budget() else { return full_tier(segments) };
        let mut bytes = 0;
        let fitting = segments.iter().rev().take_while(|segment| {
            bytes += segment.info.len;
            bytes <= budget.merge()
        });
        full_tier(&segments[segments.len() - fitting.count()..])
    }

    /// Merges, in each partition, as many of the newest segments as `choose` says. Returns false if it
    /// stopped early because the store is closing or has been restored, or left one out for lack of room.
    pub(super) fn run_jobs(
        &self,
        patience: Patience,
        choose: impl Fn(&[Arc<Segment>]) -> usize,
    ) -> Result<bool> {
        let view = &self.view_for_erasing();
        let jobs = view.layers.partitions.values().filter_map(|segments| {
            let older = segments.len() - choose(above_damage(segments));
            (older < segments.len()).then(|| Job { inputs: &segments[older..], older, patience })
        });
        let (mut jobs, mut is_complete) = (jobs.peekable(), true);
        // Under a limit, one merge's inputs go before the next needs room.
        let step_bytes = if self.meter.budget().is_some() { 1 } else { STEP_BYTES };
        while jobs.peek().is_some() {
            let mut output = Output::new(&self.folder);
            let (mut merged, mut claims, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some(job) = jobs.next_if(|_| bytes < step_bytes) {
                let Some(claim) = self.room_for(&job) else {
                    is_complete = false;
                    continue;
                };
                claims.push(claim);
                bytes += job.bytes();
                match self.merge(view, &job, &mut output) {
                    Err(Error::Closed) => return Ok(false),
                    // It is now marked, so no merge takes it in again.
                    Err(Error::Damaged { .. }) if above_damage(job.inputs).len() < job.inputs.len() => {}
                    result => merged.push((job, result?)),
                }
            }
            output.finish()?;
            let is_current = self.publish(Some(&mut output), None, |manifest| {
                let is_current = self.restores() == view.layers.restores;
                if is_current {
                    replace_inputs(&mut manifest.segments, merged);
                }
                Ok(is_current)
            })?;
            if !is_current {
                return Ok(false);
            }
        }
        Ok(is_complete)
    }

    fn room_for(&self, job: &Job<'_>) -> Option<DiskClaim> {
        // Evicting some hours of a day rewrites its segments, so none may outgrow the working room.
        let is_dated = job.inputs[0].info.partition != UNDATED;
        let is_too_large = is_dated && self.meter.budget().is_some_and(|budget| job.bytes() > budget.merge());
        if is_too_large { None } else { self.claim_for_merge(job.bytes()) }
    }

    /// A view in which whatever has expired stays so: no write or rule can see it alive and build on it.
    pub fn view_for_erasing(&self) -> View {
        let _writing = self.writing.lock();
        self.view().at_trusted_time()
    }

    fn merge(&self, view: &View, job: &Job<'_>, output: &mut Output<'_>) -> Result<Option<SegmentInfo>> {
        let SegmentInfo { collection, partition, .. } = job.inputs[0].info;
        let partitioning = view.catalog().partitioning(collection).unwrap_or_default();
        let horizon = Horizon::of(view, collection, self.timekeeper.known(view.seq).last_leap)?;
        let horizon = horizon.for_erasing(view, collection)?;
        let gone_at = Garbage { view, horizon: &horizon, segments: job.inputs }.all_gone_at();
        if job.older == 0
            && !view.layers.has_gaps()
            && gone_at.is_some_and(|second| second <= unix_seconds(view.now()))
            && !view.layers.has_recent_changes((collection, partition))
        {
            return Ok(None);
        }
        let most_entries = job.inputs.iter().map(|segment| segment.info.entries as usize).sum();
        let mut merge = Merge::of(job.inputs)?;
        let mut writer = SegmentWriter::new(output, collection, partitioning, partition, most_entries)?;
        let can_wait = match job.patience {
            Patience::None => true,
            Patience::Some => {
                job.bytes() > LONG_MERGE_BYTES && job.older + job.inputs.len() < TOO_MANY_SEGMENTS
            }
            Patience::Endless => false,
        };
        // A later rule may yet be lost in a crash, and a memtable may hold a change from before it.
        let (rules, rules_seq) = (&*view.layers.rules, view.layers.foldable_seq());
        let (mut heads, mut key) = (Vec::new(), Vec::new());
        while merge.advance()? {
            if can_wait && self.background.is_closing() {
                return Err(Error::Closed);
            }
            merge.key().clone_into(&mut key);
            merge.heads(&mut heads)?;
            rules.apply(collection, &key, rules_seq, &mut heads[0].meta);
            // A memtable may hold a change, such as a touch, that was made before the item expired.
            let lookup = Lookup { collection, key: &key, seq: view.seq, active: None };
            if heads[0].meta.is_live(view.now())
                || horizon.keeps_value(&heads[0].meta)
                || rules.apply(collection, &key, view.seq, &mut heads[0].meta.clone())
                || view.layers.search_recent(lookup, |_, _| Ok(Some(())))?.is_some()
            {
                merge.write_joined(&key, &heads, rules, &mut writer)?;
            } else if job.older > 0 || !horizon.has_passed(&heads[0].meta) {
                let tombstone =
                    Head { meta: as_of(heads[0].meta.clone(), view.now()), form: Form::Whole, base: Cas(0) };
                writer.add_text(&key, tombstone, &[])?;
            }
        }
        Ok(writer.finish(view.catalog(), job.inputs)?.map(|info| SegmentInfo { rules_seq, ..info }))
    }
}

/// The segments that are newer than any that is known to be damaged. Only those can be merged.
fn above_damage(segments: &[Arc<Segment>]) -> &[Arc<Segment>] {
    segments.rsplit(|segment| segment.known_damage().is_some()).next().unwrap_or_default()
}

/// How many of a partition's newest segments make up a full tier, or 0.
fn full_tier(segments: &[Arc<Segment>]) -> usize {
    let mut newer_bytes = 0;
    let mut tier = 0;
    for (count, segment) in (1..).zip(segments.iter().rev()) {
        // The oldest of a tier is no more than a third of the rest, give or take an uneven seal.
        if count >= TIER && segment.info.len * 2 <= newer_bytes {
            tier = count;
        }
        newer_bytes += segment.info.len;
    }
    if tier == 0 && segments.len() >= TOO_MANY_SEGMENTS { TOO_MANY_SEGMENTS / 2 } else { tier }
}

/// Puts each merge's result where its inputs were, and so before any segment that was sealed meanwhile.
fn replace_inputs(segments: &mut Vec<SegmentInfo>, merged: Vec<(Job<'_>, Option<SegmentInfo>)>) {
    let place = |info: &SegmentInfo| (info.file, info.offset);
    let mut replacements = std::collections::HashMap::new();
    for (job, mut result) in merged {
        replacements.extend(job.inputs.iter().map(|input| (place(&input.info), result.take())));
    }
    *segments = segments
        .drain(..)
        .filter_map(|info| replacements.remove(&place(&info)).unwrap_or(Some(info)))
        .collect();
}

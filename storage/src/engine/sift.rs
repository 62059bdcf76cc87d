//! Rewrites segments one at a time without what is dead in them. Unlike a merge, that needs room only for what is
//! left of one segment, and none at all if nothing is.
//!
//! A partition's segments go oldest first, so that a crash between two steps cannot uncover an older version.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::garbage::Place;
use super::layers::{Layers, Lookup};
use super::{Engine, View};
use crate::disk::Budget;
use crate::eviction::EVICTED;
use crate::feed::{Horizon, kept_after};
use crate::fs::BLOCK;
use crate::items::as_of;
use crate::partition::UNDATED;
use crate::segment::{Output, Segment, SegmentCursor, SegmentInfo, SegmentWriter};
use crate::version::{Form, Head};
use crate::{Cas, Error, Meta, Result};

/// Garbage is worth a rewrite once it is one part in this many.
const FAIR_SHARE: u64 = 8;
/// What a version weighs besides its value.
const VERSION_WEIGHT: u64 = 32;

enum Fate {
    Kept,
    Replaced,
    /// With the sequence number of the eviction.
    Evicted(u64),
    /// It has expired, and this tombstone takes its place.
    Buried(Meta),
}

/// One segment, and what becomes of each of its versions.
struct Sieve<'a> {
    segment: &'a Arc<Segment>,
    /// Empty if all are kept.
    fates: Vec<Fate>,
    /// Roughly what is left of it.
    bytes: u64,
    last_evicted: u64,
}

impl<'a> Sieve<'a> {
    fn keeping_all(segment: &'a Arc<Segment>) -> Self {
        Self { segment, fates: Vec::new(), bytes: segment.info.len, last_evicted: 0 }
    }

    /// `view` has only what is sealed. With a horizon, expired values go too.
    fn of(
        view: &View,
        segment: &'a Arc<Segment>,
        is_newest: bool,
        horizon: Option<&Horizon>,
    ) -> Result<Self> {
        let (layers, collection) = (&*view.layers, segment.info.collection);
        let passed = kept_after(view, collection)?;
        let (mut sieve, mut weights) = (Self::keeping_all(segment), [0, 0]);
        let mut cursor = SegmentCursor::from(segment, Bound::Unbounded)?;
        while let Some(at) = &mut cursor {
            let stored = at.head()?.meta;
            let lookup = Lookup { collection, key: at.key(), seq: view.seq, active: None };
            let mut own = stored.clone();
            layers.rules.apply(collection, at.key(), view.seq, &mut own);
            let newest = if is_newest { own } else { layers.meta(lookup)?.unwrap_or(own) };
            let fate = if newest.expiry == EVICTED && passed.includes(newest.seq) {
                Fate::Evicted(newest.seq)
            } else if !is_newest && layers.replaced_by(lookup, segment)?.is_some() {
                if stored.expiry == EVICTED { Fate::Evicted(stored.seq) } else { Fate::Replaced }
            } else if horizon.is_some_and(|horizon| !horizon.keeps_value(&newest))
                && newest.removal().is_none()
                && !newest.is_live(view.now())
                && layers.is_settled_in(lookup, segment, &newest)?
            {
                Fate::Buried(as_of(newest, view.now()))
            } else {
                Fate::Kept
            };
            let size = u64::from(stored.size);
            weights[0] += VERSION_WEIGHT + size;
            match fate {
                Fate::Kept => weights[1] += VERSION_WEIGHT + size,
                Fate::Buried(_) => weights[1] += VERSION_WEIGHT,
                Fate::Evicted(seq) => sieve.last_evicted = sieve.last_evicted.max(seq),
                Fate::Replaced => {}
            }
            sieve.fates.push(fate);
            cursor = if at.advance()? { cursor } else { None };
        }
        let bytes = (u128::from(sieve.bytes) * u128::from(weights[1])).div_ceil(weights[0].max(1).into());
        Ok(Self { bytes: bytes as u64, ..sieve })
    }

    fn is_worthwhile(&self) -> bool {
        let len = self.segment.info.len;
        self.last_evicted > 0 || self.bytes == 0 || len - self.bytes >= (len / FAIR_SHARE).max(BLOCK)
    }

    fn write(&self, layers: &Layers, output: &mut Output<'_>) -> Result<Option<SegmentInfo>> {
        if self.bytes == 0 {
            return Ok(None);
        }
        let SegmentInfo { collection, partition, entries, rules_seq, .. } = self.segment.info;
        let partitioning = layers.catalog.partitioning(collection).unwrap_or_default();
        let mut writer = SegmentWriter::new(output, collection, partitioning, partition, entries as usize)?;
        let (mut cursor, mut fates) =
            (SegmentCursor::from(self.segment, Bound::Unbounded)?, self.fates.iter());
        while let Some(at) = &mut cursor {
            match fates.next().unwrap_or(&Fate::Kept) {
                Fate::Kept => {
                    let head = at.head()?;
                    writer.begin(at.key(), &head)?;
                    at.visit(&mut writer)?;
                }
                Fate::Buried(meta) => {
                    writer.add_text(
                        at.key(),
                        Head { meta: meta.clone(), form: Form::Whole, base: Cas(0) },
                        &[],
                    )?;
                }
                Fate::Replaced | Fate::Evicted(_) => {}
            }
            cursor = if at.advance()? { cursor } else { None };
        }
        // No rule is folded in, since a newer segment may hold a change to a version as it is stored here.
        let info = writer.finish(&layers.catalog, std::slice::from_ref(self.segment))?;
        Ok(info.map(|info| SegmentInfo { rules_seq, ..info }))
    }
}

impl Layers {
    /// Whether `segment` has the key's last change, so that nothing later builds on its value.
    fn is_settled_in(&self, lookup: Lookup<'_>, segment: &Arc<Segment>, meta: &Meta) -> Result<bool> {
        let holder = self.search_segments(lookup, None, |at| Ok(Some(Arc::ptr_eq(at.segment(), segment))))?;
        Ok(holder == Some(true)
            && !self.rules.apply(lookup.collection, lookup.key, u64::MAX, &mut meta.clone())
            && self.search_recent(lookup, |_, _| Ok(Some(())))?.is_none())
    }

    fn may_have_evicted(&self, segments: &[Arc<Segment>]) -> bool {
        segments.iter().any(|segment| {
            let info = &segment.info;
            (1..=EVICTED).contains(&info.expiries.first) && info.expiries.last >= EVICTED
                || self.rules.iter().any(|rule| rule.evicts.is_some() && rule.is_pending_in(info))
        })
    }
}

impl Engine {
    pub fn has_evicted(&self) -> bool {
        let layers = self.layers();
        layers.rules.iter().any(|rule| rule.evicts.is_some())
            || layers.partitions.values().any(|segments| layers.may_have_evicted(segments))
    }

    pub fn purge(self: &Arc<Self>) -> Result<()> {
        self.seal_durably()?;
        let compacting = self.compacting.lock();
        self.sift(false, |layers, _, segments| layers.may_have_evicted(segments))?;
        self.repack()?;
        drop(compacting);
        self.compact_in_background();
        Ok(())
    }

    pub fn tidy(self: &Arc<Self>) -> Result<()> {
        if self.is_worth_sealing() {
            self.seal_durably()?;
        }
        let seq = self.sealed_seq();
        let is_new = self.tidied_seq.swap(seq, Ordering::Relaxed) != seq;
        let compacting = self.compacting.lock();
        // Readings are only ever added to, so a day is not read through unless something in it has been removed.
        let may_have_garbage = |layers: &Layers, (_, partition): Place, segments: &[Arc<Segment>]| {
            let now = crate::clock::unix_seconds(self.time().trusted);
            is_new && partition == UNDATED && segments.len() > 1
                || segments.iter().any(|segment| {
                    segment.info.expiries.any_between(0, now) && (is_new || segment.info.tombstones == 0)
                        || is_new && segment.info.tombstones > 0 && segments.len() > 1
                        || is_new && layers.rules.iter().any(|rule| rule.is_pending_in(&segment.info))
                })
        };
        // A tombstone that the first round writes lets the second drop the older versions.
        if self.sift(true, may_have_garbage)? {
            self.sift(true, may_have_garbage)?;
        }
        self.repack()?;
        drop(compacting);
        self.compact_due()
    }

    /// Sifts the partitions that are wanted, and returns whether any changed. The caller holds `compacting`.
    fn sift(
        &self,
        buries: bool,
        is_wanted: impl Fn(&Layers, Place, &[Arc<Segment>]) -> bool,
    ) -> Result<bool> {
        let whole = self.view_for_erasing();
        let (view, layers) = (&whole.sealed(), &*whole.layers);
        // The changes that damage hides may have kept anything alive.
        if layers.has_gaps() {
            return Ok(false);
        }
        let most = self.meter.budget().map_or(u64::MAX, Budget::merge).min(super::compact::STEP_BYTES);
        let (mut step, mut unfinished, mut any) = (Vec::<Sieve>::new(), Vec::new(), false);
        for (&place, segments) in
            layers.partitions.iter().filter(|(place, it)| is_wanted(layers, **place, it))
        {
            let horizon = || Horizon::of(&whole, place.0, self.timekeeper.known(whole.seq).last_leap);
            let horizon = buries.then(|| horizon()?.for_erasing(&whole, place.0)).transpose()?;
            for (age, segment) in segments.iter().rev().enumerate().rev() {
                let sieve = match Sieve::of(view, segment, age == 0, horizon.as_ref()) {
                    Ok(sieve) if !sieve.is_worthwhile() => continue,
                    Err(Error::Damaged { .. }) => None,
                    sieve => Some(sieve?),
                };
                let bytes = |step: &[Sieve]| step.iter().map(|sieve| sieve.bytes).sum::<u64>();
                let fits = |bytes| self.claim_for_merge(bytes).is_some();
                let added = sieve.as_ref().map_or(0, |sieve| sieve.bytes);
                if added > 0 && (bytes(&step) + added > most || !fits(bytes(&step) + added)) {
                    self.replace(view, &std::mem::take(&mut step), |_| {})?;
                }
                let Some(mut sieve) = sieve.filter(|_| fits(bytes(&step) + added)) else {
                    unfinished.push(place);
                    break;
                };
                if sieve.bytes == 0 {
                    sieve.fates = Vec::new();
                }
                step.push(sieve);
                any = true;
            }
        }
        let mut spent = Vec::new();
        for rule in layers.rules.iter().filter(|rule| rule.seq <= view.seq) {
            let Some(reach) = &rule.evicts else { continue };
            let mut reached = layers
                .partitions
                .iter()
                .filter(|((id, day), _)| *id == rule.collection && reach.touches(*day));
            if kept_after(view, rule.collection)?.includes(rule.seq)
                && reached.all(|(place, segments)| {
                    !unfinished.contains(place)
                        && (is_wanted(layers, *place, segments) || !layers.may_have_evicted(segments))
                })
            {
                spent.push(rule.seq);
            }
        }
        self.replace(view, &step, |rules| rules.retain(|rule| !spent.contains(&rule.seq)))?;
        Ok(any)
    }

    /// Moves the segments out of the files that they share with many that are gone. The caller holds `compacting`.
    fn repack(&self) -> Result<()> {
        let view = self.view();
        let mut files = BTreeMap::<u64, Vec<Sieve>>::new();
        for segment in view.layers.partitions.values().flatten() {
            files.entry(segment.info.file).or_default().push(Sieve::keeping_all(segment));
        }
        for sieves in files.values() {
            let (len, live) =
                (sieves[0].segment.file.len() as u64, sieves.iter().map(|it| it.bytes).sum::<u64>());
            if len.saturating_sub(live) >= (len / FAIR_SHARE).max(BLOCK)
                && sieves.iter().all(|sieve| sieve.segment.known_damage().is_none())
                && self.claim_for_merge(live).is_some()
            {
                match self.replace(&view, sieves, |_| {}) {
                    Err(Error::Damaged { .. }) => {}
                    replaced => replaced?,
                }
            }
        }
        Ok(())
    }

    /// Puts what is left of some segments in their place, and edits the rules, in one step.
    fn replace(
        &self,
        view: &View,
        sieves: &[Sieve],
        edit: impl FnOnce(&mut Vec<crate::rules::Rule>),
    ) -> Result<()> {
        let _claim = self.claim_for_merge(sieves.iter().map(|sieve| sieve.bytes).sum());
        let (mut output, mut results) = (Output::new(&self.folder), HashMap::new());
        for sieve in sieves {
            results.insert(sieve.segment.info.place(), sieve.write(&view.layers, &mut output)?);
        }
        output.finish()?;
        self.publish(Some(&mut output), None, |manifest| {
            self.check_not_restored_since(&view.layers)?;
            let old = std::mem::take(&mut manifest.segments).into_iter();
            manifest.segments =
                old.filter_map(|info| results.remove(&info.place()).unwrap_or(Some(info))).collect();
            for sieve in sieves.iter().filter(|sieve| sieve.last_evicted > 0) {
                let purged = Arc::make_mut(&mut manifest.catalog).purged.entry(sieve.segment.info.collection);
                let last = purged.or_default();
                *last = sieve.last_evicted.max(*last);
            }
            edit(&mut manifest.rules);
            Ok(())
        })
    }
}

//! Works out when a partition will be worth compacting for the space that it frees. Times are Unix times.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::View;
use super::layers::{Layers, Lookup};
use crate::catalog::CollectionId;
use crate::clock::unix_seconds;
use crate::feed::Horizon;
use crate::memtable::Chain;
use crate::partition::Partition;
use crate::rules::Rule;
use crate::segment::{Segment, SegmentCursor, SegmentInfo};
use crate::{Cas, Meta, Result};

/// A partition is compacted once that frees one part in this many, and at least `MIN_FREED_BYTES`.
const FAIR_SHARE: u64 = 3;
const MIN_FREED_BYTES: u64 = 16 << 10;
/// A collection's rules are folded in when it has more than this, since each read goes through them.
const MAX_RULES: usize = 8;
/// Tombstones too few to be a fair share wait for others this long for each MiB that must be rewritten.
const GRACE_SECONDS: u32 = 60 * 60;
const MAX_GRACE_SECONDS: u32 = 7 * 24 * GRACE_SECONDS;
/// A partition's sample has this many pages, and one more for each MiB up to the limit.
const MIN_SAMPLED_PAGES: u64 = 16;
const MAX_SAMPLED_PAGES: u64 = 128;
const SAMPLES_PER_PAGE: u64 = 4;
const SAMPLED_RECENT_KEYS: usize = 4096;
/// What a version takes besides its key and value.
const META_BYTES: u64 = 8;

pub(super) type Place = (CollectionId, Partition);

/// One partition at one moment.
pub(super) struct Garbage<'a> {
    pub view: &'a View,
    pub horizon: &'a Horizon,
    pub segments: &'a [Arc<Segment>],
}

impl Garbage<'_> {
    pub fn bytes(&self) -> u64 {
        self.infos().map(|info| info.len).sum()
    }

    fn infos(&self) -> impl Iterator<Item = &SegmentInfo> {
        self.segments.iter().map(|segment| &segment.info)
    }

    fn pending_rules(&self) -> impl Iterator<Item = &Rule> {
        self.view.layers.rules.iter().filter(|rule| self.infos().any(|info| rule.is_pending_in(info)))
    }

    /// Whether anything in it may be removed by `second`.
    pub fn has_removals_by(&self, second: u32) -> bool {
        self.infos().any(|info| info.removals.any_between(0, second)) || self.pending_rules().next().is_some()
    }

    /// When all of it can be forgotten, if that can be told without reading it.
    pub fn all_gone_at(&self) -> Option<u32> {
        let gone_at = |info: &SegmentInfo| {
            let (mut last, mut seq) = (info.removals.last, info.last_seq);
            let mut any_lasting = info.lasting > 0 || last == 0;
            for rule in self.view.layers.rules.iter().filter(|rule| rule.is_pending_in(info)) {
                if !any_lasting && last <= rule.second {
                    continue;
                }
                seq = rule.seq;
                if rule.evicts.is_some() {
                    continue;
                }
                match (rule.expiry, rule.prefix.is_empty(), rule.only_unset) {
                    (0, _, only_unset) => any_lasting |= !only_unset,
                    (expiry, true, false) => (any_lasting, last) = (false, expiry.max(rule.second)),
                    (expiry, is_whole, _) => {
                        (any_lasting, last) = (any_lasting && !is_whole, last.max(expiry).max(rule.second));
                    }
                }
            }
            self.horizon.passes_at(seq, last, last).filter(|_| !any_lasting)
        };
        self.infos().try_fold(0, |latest, info| Some(gone_at(info)?.max(latest)))
    }

    /// When it should be compacted however little that frees, so that no tombstone or rule stays for ever.
    pub fn overdue_at(&self) -> Option<u32> {
        let grace = GRACE_SECONDS.saturating_mul(1 + (self.bytes() >> 20) as u32).min(MAX_GRACE_SECONDS);
        let stored = self.infos().map(|info| (info.last_seq, info.removals.first));
        let ruled = self.pending_rules().filter(|rule| rule.expiry != 0);
        let removals = stored.chain(ruled.map(|rule| (rule.seq, rule.expiry.max(rule.second))));
        let forgotten = removals
            .filter(|&(_, second)| second != 0)
            .filter_map(|(seq, second)| self.horizon.passes_at(seq, second, second));
        let piled_up = self.pending_rules().nth(MAX_RULES).map(|rule| rule.second);
        forgotten.map(|second| second.saturating_add(grace)).chain(piled_up).min()
    }

    /// When a fair share of it is dead, going by a sample.
    pub fn fair_share_at(&self) -> Result<Option<u32>> {
        let bytes = self.bytes();
        if bytes < MIN_FREED_BYTES {
            return Ok(None);
        }
        let pages = (MIN_SAMPLED_PAGES + (bytes >> 20)).min(MAX_SAMPLED_PAGES);
        let mut freed = Vec::new();
        for segment in self.segments {
            self.sample(segment, (pages * segment.info.len + bytes / 2) / bytes, &mut freed)?;
        }
        Ok(reached_at(freed, (bytes / FAIR_SHARE).max(MIN_FREED_BYTES)))
    }

    /// Adds when parts of the segment are freed, and the bytes that each stands for.
    fn sample(&self, segment: &Arc<Segment>, pages: u64, freed: &mut Vec<(u32, u64)>) -> Result<()> {
        let (layers, collection) = (&*self.view.layers, segment.info.collection);
        let key_weight = |key: &[u8]| key.len() as u64 + META_BYTES;
        let weight = |(key, meta): &(Vec<u8>, Meta)| key_weight(key) + u64::from(meta.size);
        let pages = SegmentCursor::sample_pages(segment, pages as usize)?;
        let sampled_bytes: u64 = pages.iter().map(|page| page.bytes).sum();
        let mut random = fastrand::Rng::with_seed(segment.info.last_seq);
        for page in &pages {
            let share =
                (u128::from(segment.info.len) * u128::from(page.bytes) / u128::from(sampled_bytes)) as u64;
            let (share, total) = (share / SAMPLES_PER_PAGE, page.versions.iter().map(weight).sum::<u64>());
            for part in 0..SAMPLES_PER_PAGE {
                // A version is as likely to be picked as it is large.
                let (mark, mut passed) = ((part * total + random.u64(..total)) / SAMPLES_PER_PAGE, 0);
                let picked = page.versions.iter().find(|version| {
                    passed += weight(version);
                    passed > mark
                });
                let Some(version @ (key, stored)) = picked else { continue };
                let lookup = Lookup { collection, key, seq: self.view.seq, active: None };
                if let Some(cas) = layers.replaced_by(lookup, segment)? {
                    freed.push((unix_seconds(cas.0), share));
                } else if let Some(meta) = layers.meta(lookup)?
                    && let Some(removed_at) = meta.removed_at()
                    && (removed_at > unix_seconds(self.view.now()) || !self.horizon.keeps_value(&meta))
                {
                    let value_share = share * u64::from(stored.size) / weight(version);
                    freed.push((removed_at, value_share));
                    freed.extend(self.horizon.forgets_at(&meta).map(|second| (second, share - value_share)));
                }
            }
        }
        Ok(())
    }
}

/// When the bytes that are `freed` add up to `enough`.
fn reached_at(mut freed: Vec<(u32, u64)>, enough: u64) -> Option<u32> {
    freed.sort_unstable();
    let mut sum = 0;
    freed.into_iter().find_map(|(second, bytes)| {
        sum += bytes;
        (sum >= enough).then_some(second)
    })
}

/// What a sample of the memtables shows.
pub(super) struct RecentGarbage {
    /// The partitions that they have changes to.
    pub touched: BTreeSet<Place>,
    /// When they should be sealed, so that what has been removed in them can be compacted away.
    pub seal_at: Option<u32>,
}

impl Layers {
    pub fn recent_garbage(
        &self,
        seq: u64,
        horizon: impl Fn(CollectionId, &Meta) -> Option<u32>,
    ) -> RecentGarbage {
        let (mut touched, mut due) = (BTreeSet::new(), Vec::new());
        for recent in &self.recent {
            let table = recent.table.read();
            let step = table.entries().len().div_ceil(SAMPLED_RECENT_KEYS).max(1);
            let (mut freed, mut bytes) = (Vec::new(), 0);
            for entry in table.entries().step_by(step) {
                let (collection, key) = table.key(entry);
                let (Some(partitioning), Some(mut meta)) =
                    (self.catalog.partitioning(collection), table.meta(entry, seq))
                else {
                    continue;
                };
                touched.insert((collection, partitioning.of(key)));
                self.rules.apply(collection, key, seq, &mut meta);
                let size = u64::from(meta.size) * step as u64;
                bytes += size;
                freed.extend(meta.removed_at().map(|second| (second, size)));
                due.extend(horizon(collection, &meta).map(|second| second.saturating_add(GRACE_SECONDS)));
            }
            // A touch takes little room here, whatever the size of its item.
            if table.ops().len() as u64 >= MIN_FREED_BYTES {
                due.extend(reached_at(freed, (bytes / FAIR_SHARE).max(MIN_FREED_BYTES)));
            }
        }
        let sealed_seq = self.sealed_seq();
        due.extend(
            self.rules.iter().filter(|rule| rule.seq > sealed_seq).nth(MAX_RULES).map(|rule| rule.second),
        );
        RecentGarbage { touched, seal_at: due.into_iter().min() }
    }

    /// Whether a memtable has a change to the partition, or a rule for it.
    pub fn has_recent_changes(&self, (collection, partition): Place) -> bool {
        let (partitioning, sealed_seq) =
            (self.catalog.partitioning(collection).unwrap_or_default(), self.sealed_seq());
        self.rules.iter().any(|rule| rule.collection == collection && rule.seq > sealed_seq)
            || self.recent.iter().any(|recent| {
                let table = recent.table.read();
                let mut keys = table.entries().map(|entry| table.key(entry));
                keys.any(|(id, key)| id == collection && partitioning.of(key) == partition)
            })
    }

    /// The CAS of a whole version of the key that is newer than the one in `segment`.
    pub fn replaced_by(&self, lookup: Lookup<'_>, segment: &Arc<Segment>) -> Result<Option<Cas>> {
        let recent = self.search_recent(lookup, |table, entry| {
            let head = table.collapse(entry, lookup.seq, &mut Chain::default()).map(|(head, _)| head);
            Ok(head.filter(|head| !head.form.needs_base()).map(|head| head.meta.cas))
        })?;
        if recent.is_some() {
            return Ok(recent);
        }
        let found = self.search_segments(lookup, None, |cursor| {
            if Arc::ptr_eq(cursor.segment(), segment) {
                return Ok(Some(None));
            }
            let head = cursor.head()?;
            Ok((!head.form.needs_base()).then_some(Some(head.meta.cas)))
        })?;
        Ok(found.flatten())
    }
}

//! What reading by column needs of a view.

use std::ops::Bound;
use std::sync::{Arc, Weak};

use super::View;
use super::layers::{Lookup, Recent};
use crate::catalog::CollectionId;
use crate::columns::ColumnCache;
use crate::item::has_expired;
use crate::memtable::{Chain, Collapsed};
use crate::partition::Partition;
use crate::rules::Rules;
use crate::segment::{Segment, SegmentWriter};
use crate::version::{Form, Head};
use crate::{Cas, Error, Meta, Result};

impl View {
    pub fn columns(&self) -> &ColumnCache {
        &self.layers.cache.columns
    }

    pub fn check_no_gap(&self, collection: CollectionId) -> Result<()> {
        self.layers.check_no_gap_after(collection, || 0)
    }

    pub fn partitions(&self, collection: CollectionId) -> impl Iterator<Item = (Partition, &[Arc<Segment>])> {
        let all = self.layers.partitions.range((collection, 0)..=(collection, Partition::MAX));
        all.map(|((_, partition), segments)| (*partition, &segments[..]))
    }

    /// Whether the collection has at least this many versions, live or not. In a segment, so many
    /// bytes also count as one.
    pub fn has_at_least(&self, collection: CollectionId, versions: usize) -> bool {
        const BYTES_PER_VERSION: u64 = 64;
        let stored = self
            .partitions(collection)
            .flat_map(|(_, segments)| segments)
            .map(|segment| segment.info.entries.max(segment.info.len / BYTES_PER_VERSION) as usize);
        let unsealed = self
            .layers
            .recent
            .iter()
            .flat_map(|recent| recent.table.read().runs(collection, Bound::Unbounded, self.seq));
        let mut total = 0;
        versions == 0
            || stored.chain(unsealed.map(|run| run.take(versions).count())).any(|count| {
                total += count;
                total >= versions
            })
    }

    pub fn oldest_memtable(&self) -> Weak<Recent> {
        self.layers.recent.last().map(Arc::downgrade).unwrap_or_default()
    }

    /// The last change in its memtables, which may be later than the view.
    pub fn last_unsealed_seq(&self) -> u64 {
        self.layers.recent.first().map_or(0, |newest| newest.table.read().next_seq() - 1)
    }

    /// Calls `each` for the unsealed keys that changed after `since`, up to `seq`.
    pub fn changed_keys(&self, collection: CollectionId, since: u64, seq: u64, mut each: impl FnMut(&[u8])) {
        for table in self.layers.recent.iter().filter(|_| since < seq).map(|recent| recent.table.read()) {
            table
                .changed(collection, Bound::Unbounded, since, seq)
                .for_each(|entry| each(table.key(entry).1));
        }
    }

    /// The sequence number of the collection's last bulk expiry that is in force, or 0.
    pub fn last_rule(&self, collection: CollectionId) -> u64 {
        let rules =
            self.layers.rules.iter().filter(|rule| rule.collection == collection && rule.seq <= self.seq);
        rules.last().map_or(0, |rule| rule.seq)
    }

    pub fn rules(&self) -> &Rules {
        &self.layers.rules
    }

    pub fn apply_rules(&self, collection: CollectionId, key: &[u8], meta: &mut Meta) {
        self.layers.rules.apply(collection, key, self.seq, meta);
    }

    /// As [`Self::witness`], for many versions.
    pub fn witness_expiries(&self, expiries: impl Iterator<Item = u32>) {
        if let Some(latest) = expiries.filter(|&expiry| has_expired(expiry, self.time.trusted)).max() {
            self.layers.engine.upgrade().inspect(|engine| engine.save_time(latest));
        }
    }

    /// Adds an item's newest version, whole, to a segment, if it is not removed and its size `fits`.
    pub fn copy_into(
        &self,
        writer: &mut SegmentWriter,
        (collection, key): (CollectionId, &[u8]),
        chain: &mut Chain,
        mut fits: impl FnMut(u32) -> bool,
    ) -> Result<()> {
        let mut is_wanted = |meta: &Meta| meta.removal().is_none() && fits(meta.size);
        let lookup = Lookup { collection, key, seq: self.seq, active: None };
        let is_left = self.layers.search_recent(lookup, |table, entry| {
            match table.meta(entry, self.seq) {
                None => return Ok(None),
                Some(meta) if !is_wanted(&meta) => return Ok(Some(false)),
                Some(_) => {}
            }
            let broken = || self.layers.broken(key);
            match table.collapse(entry, self.seq, chain).ok_or_else(broken)? {
                (head, _) if head.form.needs_base() => return Ok(Some(true)),
                (head, Collapsed::Text(text)) => writer.add_text(key, head, &text)?,
                (head, Collapsed::Rows) => {
                    writer.begin(key, &head)?;
                    table.visit(chain, writer).ok_or_else(broken)?;
                }
            }
            Ok(Some(false))
        })?;
        if !is_left.map_or_else(
            || Ok(self.meta(collection, key)?.is_some_and(|meta| is_wanted(&meta))),
            Ok::<_, Error>,
        )? {
            return Ok(());
        }
        let item = self.item(collection, key)?.ok_or_else(|| self.layers.broken(key))?;
        writer.add_text(key, Head { meta: item.meta, form: Form::Whole, base: Cas(0) }, &item.value)
    }
}

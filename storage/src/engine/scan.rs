//! The newest version of each key in a range, across all layers.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::View;
use super::layers::Recent;
use super::merge::{Cursor, Merge};
use crate::catalog::CollectionId;
use crate::expiries::Expiries;
use crate::memtable::{Memtable, Run};
use crate::partition::{Partition, UNDATED};
use crate::rules::Rule;
use crate::segment::{SegmentCursor, SegmentInfo};
use crate::shared_item::Stretch;
use crate::version::{Form, RowSink};
use crate::{Error, Item, KeyRange, Meta, PartitionInfo, Result, SharedItem};

struct RecentCursor {
    recent: Arc<Recent>,
    run: Run,
    seq: u64,
    key: Vec<u8>,
    meta: Meta,
}

impl RecentCursor {
    fn first(recent: &Arc<Recent>, table: &Memtable, mut run: Run, seq: u64) -> Option<Self> {
        let (entry, meta) = run.find_map(|entry| Some((entry, table.meta(entry, seq)?)))?;
        Some(Self { recent: recent.clone(), run, seq, key: table.key(entry).1.to_vec(), meta })
    }

    fn advance(&mut self) -> bool {
        let table = self.recent.table.read();
        let next = self.run.find_map(|entry| Some((entry, table.meta(entry, self.seq)?)));
        next.map(|(entry, meta)| {
            table.key(entry).1.clone_into(&mut self.key);
            self.meta = meta;
        })
        .is_some()
    }
}

enum Source {
    Recent(RecentCursor),
    Segment(SegmentCursor),
    /// Keys and their metadata, with the one in hand last.
    Listed(Vec<(Vec<u8>, Meta)>),
}

impl Cursor for Source {
    #[inline]
    fn key(&self) -> &[u8] {
        match self {
            Self::Recent(cursor) => &cursor.key,
            Self::Segment(cursor) => cursor.key(),
            Self::Listed(list) => list.last().map_or(&[], |(key, _)| key),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        match self {
            Self::Recent(cursor) => Ok(cursor.advance()),
            Self::Segment(cursor) => cursor.advance(),
            Self::Listed(list) => Ok(list.pop().is_some() && !list.is_empty()),
        }
    }
}

/// Each key's newest version in key order, whether it is live, expired or a tombstone.
pub(crate) struct Versions {
    view: View,
    collection: CollectionId,
    range: KeyRange,
    merge: Merge<Source>,
    /// Items that the merge has already moved over, and `next_into` has yet to give.
    stretch: Option<Stretch>,
}

impl View {
    pub fn versions(self, collection: CollectionId, range: KeyRange) -> Result<Versions> {
        self.layers.check_no_gap_after(collection, || 0)?;
        let seq = self.seq;
        self.versions_from(
            collection,
            range,
            |table, start| table.runs(collection, start, seq).map(Some),
            |_| true,
        )
    }

    /// Like `versions` for every key, but only from the memtables and the segments of some partitions.
    pub fn versions_in(
        self,
        collection: CollectionId,
        is_wanted: impl Fn(Partition) -> bool,
    ) -> Result<Versions> {
        self.layers.check_no_gap_after(collection, || 0)?;
        let seq = self.seq;
        let runs = |table: &Memtable, start: Bound<&[u8]>| table.runs(collection, start, seq).map(Some);
        self.versions_from(collection, KeyRange::all(), runs, |info| is_wanted(info.partition))
    }

    /// Like `versions`, but only from the layers that have a change after `since` or an expiry that
    /// `is_due`. A version that is not after `since` may therefore not be its key's newest.
    pub fn versions_since(
        self,
        collection: CollectionId,
        range: KeyRange,
        since: u64,
        is_due: impl Fn(Expiries) -> bool,
    ) -> Result<Versions> {
        self.layers.check_no_gap_after(collection, || since)?;
        let is_news =
            |rule: &Rule| rule.seq > since || is_due(Expiries { first: rule.expiry, last: rule.expiry });
        let rules = self.layers.rules.clone();
        let news = Vec::from_iter(rules.iter().filter(|rule| rule.collection == collection && is_news(rule)));
        // An eviction is news only in its own partitions.
        let Some(evictions) = news.iter().map(|rule| rule.evicts.as_ref()).collect::<Option<Vec<_>>>() else {
            return self.versions(collection, range);
        };
        let seq = self.seq;
        let runs = |table: &Memtable, start: Bound<&[u8]>| {
            if is_due(table.expiries()) || !evictions.is_empty() {
                table.runs(collection, start, seq).map(Some)
            } else {
                [Some(table.changed(collection, start, since, seq)), None]
            }
        };
        self.versions_from(collection, range, runs, |info| {
            info.last_seq > since
                || is_due(info.expiries)
                || evictions.iter().any(|it| it.touches(info.partition))
        })
    }

    /// A collection's partitions in order, with those that are only in memtables.
    pub fn partition_infos(&self, collection: CollectionId) -> Vec<PartitionInfo> {
        let mut all = BTreeMap::new();
        let mut add = |partition: Partition, bytes: u64, first_seq: u64| {
            let day = (partition != UNDATED).then_some(partition);
            let info = all.entry(partition).or_insert(PartitionInfo { day, bytes: 0, first_seq });
            (info.bytes, info.first_seq) = (info.bytes + bytes, info.first_seq.min(first_seq));
        };
        for info in self.segments().filter(|info| info.collection == collection) {
            add(info.partition, info.len, info.span.0);
        }
        let partitioning = self.catalog().partitioning(collection).unwrap_or_default();
        for table in self.layers.recent.iter().map(|recent| recent.table.read()) {
            table.keys_in(collection).for_each(|key| add(partitioning.of(key), 0, table.first_seq()));
        }
        all.into_values().collect()
    }

    /// Like `versions`, but leaves out the keys that damage hides, and holds the others in memory.
    pub fn undamaged_versions(self, collection: CollectionId, range: KeyRange) -> Result<Versions> {
        let mut list = Vec::new();
        for key in self.surviving_keys(collection, &range).into_iter().rev() {
            match self.item(collection, &key) {
                Err(Error::Damaged { .. }) => {}
                item => list.extend(item?.map(|item| (key, item.meta))),
            }
        }
        let sources = if list.is_empty() { Vec::new() } else { vec![Source::Listed(list)] };
        Ok(Versions { view: self, collection, range, merge: Merge::new(sources), stretch: None })
    }

    fn versions_from(
        self,
        collection: CollectionId,
        range: KeyRange,
        runs: impl Fn(&Memtable, Bound<&[u8]>) -> [Option<Run>; 2],
        is_wanted: impl Fn(&SegmentInfo) -> bool,
    ) -> Result<Versions> {
        let partitioning = self.catalog().partitioning(collection).ok_or(Error::CollectionDropped)?;
        let mut sources = Vec::new();
        for recent in &self.layers.recent {
            let table = recent.table.read();
            if !table.is_empty() {
                let runs = runs(&table, range.start()).into_iter().flatten();
                sources.extend(
                    runs.filter_map(|run| RecentCursor::first(recent, &table, run, self.seq))
                        .map(Source::Recent),
                );
            }
        }
        let partitions = &self.layers.partitions;
        let days = partitioning.days_between(range.start(), range.end());
        let dated = partitions
            .range((collection, *days.start())..)
            .take_while(|(place, _)| **place <= (collection, *days.end()));
        for segments in
            partitions.get(&(collection, UNDATED)).into_iter().chain(dated.map(|(_, segments)| segments))
        {
            for segment in segments.iter().rev().filter(|segment| is_wanted(&segment.info)) {
                let cursor =
                    match SegmentCursor::for_reading(segment, range.start(), Some(&self.layers.cache)) {
                        Err(_) if segment.is_damaged_only_past(range.start_key(), &range) => None,
                        cursor => cursor?,
                    };
                sources.extend(cursor.filter(|cursor| range.reaches(cursor.key())).map(Source::Segment));
            }
        }
        Ok(Versions { view: self, collection, range, merge: Merge::new(sources), stretch: None })
    }
}

impl Versions {
    /// Moves to the next key. After false or an error, there are no more.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let more = self
            .merge
            .advance()
            .or_else(|error| self.pass_damage(error))
            .map(|more| more && self.range.reaches(self.merge.key()));
        if !matches!(more, Ok(true)) {
            self.merge = Merge::new(Vec::new());
        }
        more
    }

    /// A cursor reads one key ahead, which may take it into a damaged page that the range does not need.
    #[cold]
    fn pass_damage(&mut self, error: Error) -> Result<bool> {
        match self.merge.current.pop().map(|failed| &self.merge.cursors[failed]) {
            Some(Source::Segment(cursor))
                if cursor.segment().is_damaged_only_past(cursor.key(), &self.range) =>
            {
                self.merge.advance().or_else(|error| self.pass_damage(error))
            }
            _ => Err(error),
        }
    }

    #[inline]
    pub fn view(&self) -> &View {
        &self.view
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.merge.key()
    }

    #[inline]
    pub fn meta(&mut self) -> Result<Meta> {
        let mut meta = match self.merge.newest() {
            Source::Recent(cursor) => cursor.meta.clone(),
            Source::Segment(cursor) => cursor.head()?.meta,
            Source::Listed(list) => list[list.len() - 1].1.clone(),
        };
        if !self.view.layers.rules.is_empty() {
            self.apply_rules(&mut meta);
        }
        self.view.witness(&meta);
        Ok(meta)
    }

    /// Gives `sink` the version's rows, if it is whole in a segment with the array at `path` split off.
    #[inline]
    pub fn visit_array(&mut self, path: &str, sink: &mut impl RowSink) -> Result<bool> {
        let Source::Segment(cursor) = self.merge.newest() else { return Ok(false) };
        let head = cursor.head()?;
        let has_rows = head.form == Form::Array
            && head.meta.traits.array_end.as_ref().is_some_and(|end| *end.path == *path);
        if has_rows { cursor.visit(sink).map(|()| true) } else { Ok(false) }
    }

    fn apply_rules(&self, meta: &mut Meta) -> bool {
        self.view.layers.rules.apply(self.collection, self.key(), self.view.seq, meta)
    }

    /// A page's shared items keep the stored metadata, so one that a rule changes gets its own.
    #[inline(never)]
    fn under_rules(&self, item: SharedItem) -> SharedItem {
        let mut meta = item.meta().clone();
        if self.apply_rules(&mut meta) { Item { meta, ..item.into() }.into() } else { item }
    }

    /// Moves to the next key and puts its item in `slot`, or `None`. Nothing else may move the position between calls.
    #[inline]
    pub fn next_into(&mut self, slot: &mut Option<SharedItem>) -> Result<()> {
        match self.stretch.as_mut().and_then(|stretch| stretch.next_into(slot)) {
            Some(item) => self.view.witness(item.meta()),
            None => {
                *slot = None;
                *slot = self.start_stretch()?;
            }
        }
        Ok(())
    }

    fn start_stretch(&mut self) -> Result<Option<SharedItem>> {
        if !self.advance()? {
            return Ok(None);
        }
        let item = self.item()?;
        if self.view.layers.rules.is_empty()
            && let Some((Source::Segment(cursor), next)) = self.merge.alone()
        {
            self.stretch =
                cursor.take_stretch(|key| next.is_none_or(|next| key < next) && self.range.reaches(key))?;
        }
        Ok(Some(item))
    }

    #[inline]
    pub fn item(&mut self) -> Result<SharedItem> {
        if let Source::Segment(cursor) = self.merge.newest()
            && let Some(item) = cursor.shared_item(&self.view.layers.cache, self.range.end())?
        {
            let item = if self.view.layers.rules.is_empty() { item } else { self.under_rules(item) };
            self.view.witness(item.meta());
            return Ok(item);
        }
        self.view
            .item(self.collection, self.key())?
            .map(SharedItem::from)
            .ok_or_else(|| self.view.layers.broken(self.key()))
    }
}

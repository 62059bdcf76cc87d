//! The memtables and segments at one moment, and how to find one key's newest version in them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::RwLock;

use super::Engine;
use crate::catalog::{Catalog, CollectionId};
use crate::damage::Incident;
use crate::eviction::EVICTED;
use crate::items::as_of;
use crate::log::Log;
use crate::memtable::{Chain, Collapsed, EntryId, Memtable};
use crate::partition::Partition;
use crate::rules::Rules;
use crate::segment::{KeyHash, PageCache, Segment, SegmentCursor};
use crate::version::{Assembly, Head, TextSink};
use crate::{Error, Item, Meta, Result};

/// A memtable, and its log once something has had to be logged.
pub(crate) struct Recent {
    pub table: RwLock<Memtable>,
    pub log: OnceLock<Log>,
    /// How many partitions it touches. They are counted only under a disk limit.
    pub partitions: AtomicU64,
}

impl Recent {
    pub fn new(table: Memtable) -> Arc<Self> {
        Arc::new(Self { table: RwLock::new(table), log: OnceLock::new(), partitions: AtomicU64::new(0) })
    }
}

/// Each partition's segments, oldest first.
pub(super) type Partitions = BTreeMap<(CollectionId, Partition), Vec<Arc<Segment>>>;

#[derive(Clone)]
pub(super) struct Layers {
    /// Newest first: the active one, and then any that wait to be sealed.
    pub recent: Vec<Arc<Recent>>,
    pub partitions: Arc<Partitions>,
    pub catalog: Arc<Catalog>,
    pub rules: Arc<Rules>,
    pub incidents: Arc<[Incident]>,
    /// How often the store had been restored when these came into force.
    pub restores: u64,
    pub engine: Weak<Engine>,
    pub cache: Arc<PageCache>,
    pub dir: Arc<std::path::PathBuf>,
}

/// One key to look for.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub collection: CollectionId,
    pub key: &'a [u8],
    pub seq: u64,
    /// The active memtable, if the caller already holds its lock.
    pub active: Option<&'a Memtable>,
}

impl Layers {
    /// The last change that is in segments.
    pub fn sealed_seq(&self) -> u64 {
        self.recent.last().map_or(0, |oldest| oldest.table.read().first_seq() - 1)
    }

    pub fn meta(&self, lookup: Lookup<'_>) -> Result<Option<Meta>> {
        let mut found = match self.search_recent(lookup, |table, entry| Ok(table.meta(entry, lookup.seq)))? {
            None => self.search_segments(lookup, None, |cursor| Ok(Some(cursor.head()?.meta)))?,
            recent => recent,
        };
        self.check_no_gap_after(lookup.collection, || found.as_ref().map_or(0, |meta| meta.seq))?;
        if let Some(meta) = &mut found {
            self.rules.apply(lookup.collection, lookup.key, lookup.seq, meta);
        }
        Ok(found)
    }

    pub fn item(&self, lookup: Lookup<'_>) -> Result<Option<Item>> {
        let mut found = Found { layers: self, key: lookup.key, newest: None, assembly: Assembly::default() };
        let mut item = self.search_recent(lookup, |table, entry| {
            if table.meta(entry, lookup.seq).is_none() {
                return Ok(None);
            }
            let (mut chain, mut sink) = (Chain::default(), TextSink::default());
            let (head, body) =
                table.collapse(entry, lookup.seq, &mut chain).ok_or_else(|| self.broken(lookup.key))?;
            match body {
                Collapsed::Text(text) => found.add(head, Bytes::from(text.into_owned())),
                Collapsed::Rows => {
                    sink.printer.reserve(head.meta.size as usize * usize::from(!head.form.needs_base()));
                    let printed =
                        sink.print(head.form, head.meta.traits.tail(), |sink| table.visit(&mut chain, sink));
                    printed.ok_or_else(|| self.broken(lookup.key))?;
                    found.add(head, sink.printer.into_text().into())
                }
            }
        })?;
        if item.is_none() {
            item = self.search_segments(lookup, Some(&self.cache), |cursor| {
                match cursor.item(&self.cache)? {
                    Some(item) => found.add_whole(item).map(Some),
                    None => {
                        let head = cursor.head()?;
                        found.add_change(&head, cursor.text(&head)?).map(|()| None)
                    }
                }
            })?;
        }
        self.check_no_gap_after(lookup.collection, || item.as_ref().map_or(0, |item| item.meta.seq))?;
        match &mut item {
            Some(item) => _ = self.rules.apply(lookup.collection, lookup.key, lookup.seq, &mut item.meta),
            None => return found.newest.map(|meta| self.without_base(lookup, meta)).transpose(),
        }
        Ok(item)
    }

    /// A change whose base is gone. That is damage, unless the item is evicted and partly erased.
    #[cold]
    pub fn without_base(
        &self,
        Lookup { collection, key, seq, .. }: Lookup<'_>,
        mut meta: Meta,
    ) -> Result<Item> {
        self.rules.apply(collection, key, seq, &mut meta);
        if meta.expiry != EVICTED {
            return Err(self.broken(key));
        }
        let (key, meta) = (Bytes::copy_from_slice(key), as_of(meta, u64::MAX));
        Ok(Item { key, value: Bytes::new(), meta, element_bounds: Bytes::new() })
    }

    /// Calls `f` for each memtable that has the key, newest first, until it gives something.
    #[inline]
    pub fn search_recent<T>(
        &self,
        lookup: Lookup<'_>,
        mut f: impl FnMut(&Memtable, EntryId) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut search = |table: &Memtable| {
            table.find(lookup.collection, lookup.key).map_or(Ok(None), |entry| f(table, entry))
        };
        for (age, recent) in self.recent.iter().enumerate() {
            let found = match lookup.active {
                Some(active) if age == 0 => search(active)?,
                _ => search(&recent.table.read())?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Calls `f` for each segment that has the key, newest first, until it gives something.
    #[inline]
    pub fn search_segments<T>(
        &self,
        Lookup { collection, key, .. }: Lookup<'_>,
        cache: Option<&PageCache>,
        mut f: impl FnMut(&mut SegmentCursor) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let partition = self.catalog.partitioning(collection).ok_or(Error::CollectionDropped)?.of(key);
        let Some(segments) = self.partitions.get(&(collection, partition)) else { return Ok(None) };
        let hash = KeyHash::of(key);
        for segment in segments.iter().rev() {
            if segment.may_hold(hash)?
                && let Some(mut cursor) = SegmentCursor::at(segment, key, cache)?
                && let Some(found) = f(&mut cursor)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    #[cold]
    pub fn broken(&self, key: &[u8]) -> Error {
        let detail = format!("the changes to \"{}\" lack the version that they apply to", key.escape_ascii());
        let cause = self.incidents.iter().rfind(|incident| incident.gap.is_some());
        Error::damaged(
            &cause.map_or(self.dir.to_path_buf(), |cause| self.dir.join(&cause.damage.file)),
            detail,
        )
    }
}

/// The versions of one key that a read has met so far.
struct Found<'a> {
    layers: &'a Layers,
    key: &'a [u8],
    /// Set once a change has been met, which then waits for a whole value.
    newest: Option<Meta>,
    assembly: Assembly,
}

impl Found<'_> {
    fn add(&mut self, head: Head, text: Bytes) -> Result<Option<Item>> {
        if head.form.needs_base() {
            return self.add_change(&head, &text).map(|()| None);
        }
        let key = Bytes::copy_from_slice(self.key);
        self.add_whole(Item { key, value: text, meta: head.meta, element_bounds: Bytes::new() }).map(Some)
    }

    fn add_change(&mut self, head: &Head, text: &[u8]) -> Result<()> {
        self.newest.get_or_insert_with(|| head.meta.clone());
        self.assembly.add_change(head, text, &self.layers.rules).ok_or_else(|| self.layers.broken(self.key))
    }

    #[inline]
    fn add_whole(&mut self, mut item: Item) -> Result<Item> {
        if let Some(meta) = self.newest.take() {
            let value =
                std::mem::take(&mut self.assembly).finish(&item.meta, &item.value, &self.layers.rules);
            let value = value.filter(|value| value.len() == meta.size as usize);
            let value = value.ok_or_else(|| self.layers.broken(self.key))?.into();
            item = Item { key: Bytes::copy_from_slice(self.key), value, meta, element_bounds: Bytes::new() };
        }
        item.meta.resolve_content(&item.value);
        Ok(item)
    }
}

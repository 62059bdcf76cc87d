//! Side tables: hidden collections that hold what is worked out from another, such as an index.
//!
//! One belongs to a definition, and goes with it. Its owner keeps its place in the feed in the table itself. Unlike
//! a [`Follower`](super::Follower) it holds back no tombstone, so one that nobody reads costs its source nothing.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::follower::TOMBSTONE_SECONDS;
use crate::clock::unix_seconds;
use crate::engine::{Versions, Writer};
use crate::item::{Content, Traits};
use crate::{
    Catalog, Collection, CollectionId, Commit, Definition, Error, Item, KeyRange, Keys, Owner, Removal,
    Result, SharedItem, Snapshot, Store, Xattrs,
};

/// Names a side table. No list of collections, export or change feed shows one. A repair empties them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SideTable(CollectionId);

/// The lock of each side table that is being written.
#[derive(Default)]
pub(crate) struct Turns(Mutex<Vec<(SideTable, Weak<Mutex<()>>)>>);

/// Changes to a side table.
#[derive(Default)]
pub struct SideRows {
    bytes: Vec<u8>,
    rows: Vec<Row>,
}

/// Where a key is, and unless it is removed where its value ends, and its expiry.
type Row = (Range<usize>, Option<(usize, u32)>);

impl SideRows {
    /// Sets the key that is these parts, until the Unix time `expiry` or with 0 for ever.
    pub fn put(&mut self, key: &[&[u8]], value: &[u8], expiry: u32) {
        let key = self.add_key(key);
        self.bytes.extend_from_slice(value);
        self.rows.push((key, Some((self.bytes.len(), expiry))));
    }

    /// Removes the key that is these parts.
    pub fn remove(&mut self, key: &[&[u8]]) {
        let key = self.add_key(key);
        self.rows.push((key, None));
    }

    /// The length of all of their keys and values.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    fn add_key(&mut self, parts: &[&[u8]]) -> Range<usize> {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        start..self.bytes.len()
    }
}

impl Definition {
    /// Its side table, once [`Store::renew_side_table`] has given it one.
    pub fn side_table(&self) -> Option<SideTable> {
        self.side_table.map(SideTable)
    }
}

impl Catalog {
    /// The side table of one definition.
    pub fn side_table(&self, kind: &str, owner: &Owner, name: &str) -> Option<SideTable> {
        self.definitions[self.place_of(kind, owner, name).ok()?].side_table()
    }

    pub(crate) fn side_table_ids(&self) -> impl Iterator<Item = CollectionId> {
        self.definitions.iter().filter_map(|definition| definition.side_table)
    }

    pub(crate) fn renew_side_tables(&mut self) {
        for place in 0..self.definitions.len() {
            if self.definitions[place].side_table.is_some() {
                self.renew_side_table(place);
            }
        }
    }

    fn renew_side_table(&mut self, place: usize) -> SideTable {
        self.side_tables += 1;
        let id = CollectionId(CollectionId::SIDE_TABLES + self.side_tables);
        self.definitions[place].side_table = Some(id);
        SideTable(id)
    }
}

impl Store {
    /// Gives a definition an empty side table in place of `old`, unless someone else has done so. Returns the table
    /// that it then has, or none if there is no such definition.
    pub fn renew_side_table(
        &self,
        kind: &str,
        owner: &Owner,
        name: &str,
        old: Option<SideTable>,
    ) -> Result<Option<SideTable>> {
        self.change_catalog(|catalog| {
            let Ok(place) = catalog.place_of(kind, owner, name) else { return Ok(None) };
            let other = catalog.definitions[place].side_table().filter(|table| Some(*table) != old);
            Ok(other.or_else(|| Some(catalog.renew_side_table(place))))
        })
    }
}

impl SideTable {
    /// For how many seconds [`Snapshot::written_since`] is sure to report a removal.
    pub const REMOVALS_LAST: u32 = TOMBSTONE_SECONDS;

    /// The live item with this key.
    pub fn get(self, snapshot: &Snapshot, key: &[u8]) -> Result<Option<Item>> {
        Ok(snapshot.view.item(self.0, key)?.filter(|item| item.meta.is_live(snapshot.view.now())))
    }

    /// The live keys in a range, in order.
    pub fn keys(self, snapshot: &Snapshot, range: KeyRange) -> Result<Keys> {
        snapshot.view.clone().versions(self.0, range).map(Keys::new)
    }

    /// As [`Snapshot::rough_count`].
    pub fn rough_count(self, snapshot: &Snapshot) -> u64 {
        snapshot.view.count_versions(self.0)
    }

    /// Whether a read has met damage in it.
    pub fn is_damaged(self, snapshot: &Snapshot) -> bool {
        let mut segments = snapshot.view.partitions(self.0).flat_map(|(_, segments)| segments);
        segments.any(|segment| segment.known_damage().is_some())
    }

    /// Makes all of the changes or none, as [`Commit::Derived`] does. `source` is what they were worked out from.
    pub fn write(self, source: &Snapshot, rows: &SideRows) -> Result<()> {
        source.store.engine().write(Commit::Derived, |writer| {
            source.check_not_restored()?;
            self.write_in(writer, rows)
        })
    }

    pub(crate) fn write_in(self, writer: &mut Writer, SideRows { bytes, rows }: &SideRows) -> Result<()> {
        let traits = |content| Traits { content, flags: 0, xattrs: Xattrs::default(), array_end: None };
        let (live, removed) = (traits(Content::Binary), traits(Content::Tombstone(Removal::Delete)));
        writer.catalog().partitioning(self.0).ok_or(Error::CollectionDropped)?;
        rows.iter().try_for_each(|(key, value)| {
            let (traits, (end, expiry)) = value.map_or((&removed, (key.end, 0)), |value| (&live, value));
            let (key, value) = (&bytes[key.clone()], &bytes[key.end..end]);
            let (previous, _) = writer.replaced(self.0, key)?;
            writer.put(self.0, key, previous.as_ref(), expiry, traits, value).map(drop)
        })
    }

    /// The lock by which its writers take turns.
    pub fn turn(self, store: &Store) -> Arc<Mutex<()>> {
        let mut turns = store.0.side_table_turns.0.lock();
        turns.retain(|(_, turn)| turn.strong_count() > 0);
        let held = turns.iter().filter(|(table, _)| *table == self).find_map(|(_, turn)| turn.upgrade());
        held.unwrap_or_else(|| {
            let turn = Arc::default();
            turns.push((self, Arc::downgrade(&turn)));
            turn
        })
    }
}

/// The items that have been written or removed since some change, in key order.
pub struct Written {
    versions: Versions,
    since: u64,
}

impl Snapshot {
    /// What has changed in a range after the change `seq`. An item's expiring is not counted as a change.
    pub fn written_since(&self, collection: &Collection, range: KeyRange, seq: u64) -> Result<Written> {
        let versions = self.view.clone().versions_since(self.id_of(collection)?, range, seq, |_| false)?;
        Ok(Written { versions, since: seq })
    }

    /// Fails if damage hides any change to the collection.
    pub fn check_history(&self, collection: &Collection) -> Result<()> {
        self.view.check_no_gap(self.id_of(collection)?)
    }

    /// The same, but with the items that only a leap of the clock has expired.
    pub fn at_trusted_time(&self) -> Self {
        Self::new(&self.store, self.view.clone().at_trusted_time())
    }

    /// Its time, in seconds since 1970.
    pub fn second(&self) -> u32 {
        unix_seconds(self.view.now())
    }

    /// How often the store had been restored to a checkpoint.
    pub fn restores(&self) -> u64 {
        self.view.restores()
    }

    /// The store with every later change, but still at this one's time.
    pub fn with_later_changes(&self) -> Result<Self> {
        let later = Self::new(&self.store, self.store.engine().view());
        self.check_not_restored().map(|()| later.at_time_of(self))
    }

    /// The same, but with items expiring as they do for `other`.
    pub fn at_time_of(&self, other: &Self) -> Self {
        Self::new(&self.store, self.view.clone().at_time_of(&other.view))
    }

    pub(crate) fn check_not_restored(&self) -> Result<()> {
        let is_same = self.store.engine().restores() == self.restores();
        if is_same { Ok(()) } else { Err(Error::InvalidArgument("the store has been restored meanwhile")) }
    }
}

impl Written {
    /// Moves to the next. Returns false at the end.
    pub fn advance(&mut self) -> Result<bool> {
        while self.versions.advance()? {
            if self.versions.meta()?.seq > self.since {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The key that it is at.
    pub fn key(&self) -> &[u8] {
        self.versions.key()
    }

    /// The item that it is at, unless that is gone.
    pub fn item(&mut self) -> Result<Option<SharedItem>> {
        let is_live = self.versions.meta()?.is_live(self.versions.view().now());
        is_live.then(|| self.versions.item()).transpose()
    }
}

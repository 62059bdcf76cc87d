//! The change feed: everything that changed since a cursor, newest version only.
//!
//! It runs in *passes*. A pass covers the changes and expiries between two points, in order of collection
//! and key. That is the order of the segments, so a pass needs no memory, and can stop at any key.

mod follower;
mod keeping;
mod mark;
mod side_table;
mod unseen;

use serde::{Deserialize, Serialize};

pub use follower::Follower;
pub(crate) use follower::Horizon;
pub(crate) use keeping::{CLEARED, kept_after};
pub use keeping::{Ending, KeptValue, KeptValues};
pub(crate) use side_table::Turns;
pub use side_table::{SideRows, SideTable, Written};
pub use unseen::Replaced;

use crate::catalog::CollectionId;
use crate::clock::unix_seconds;
use crate::engine::Versions;
use crate::item::Content;
use crate::items::as_of;
use crate::{Collection, KeyRange, Meta, Result, Snapshot, Store};

/// A moment in a store's history. It has a time as well, because an item expires without being written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point {
    seq: u64,
    second: u32,
}

impl Point {
    const END: Self = Self { seq: u64::MAX, second: u32::MAX };

    fn earliest(self, other: Self) -> Self {
        Self { seq: self.seq.min(other.seq), second: self.second.min(other.second) }
    }

    /// Whether the change with this sequence number had been made.
    pub fn includes(self, seq: u64) -> bool {
        seq <= self.seq
    }

    /// Its time, in seconds since 1970.
    pub fn second(self) -> u32 {
        self.second
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Pass {
    until: Point,
    /// The last change given, or an empty key at the start of a collection.
    collection: CollectionId,
    key: Vec<u8>,
}

/// A place in the change feed. The default is the beginning. It can be kept, through serde.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cursor {
    since: Point,
    pass: Option<Pass>,
}

impl Cursor {
    /// The moment up to which it has passed everything.
    pub fn point(&self) -> Point {
        self.since
    }

    /// Whether it has passed some of the changes after [`Self::point`].
    pub fn is_in_pass(&self) -> bool {
        self.pass.is_some()
    }

    /// Whether it has passed the version of an item that has this sequence number.
    pub fn has_passed(&self, collection: CollectionId, key: &[u8], seq: u64) -> bool {
        let in_pass =
            |pass: &Pass| pass.until.includes(seq) && (collection, key) <= (pass.collection, &pass.key);
        self.since.includes(seq) || self.pass.as_ref().is_some_and(in_pass)
    }
}

/// An item that changed. Its value is in [`Changes::snapshot`].
#[derive(Debug)]
pub struct Change<'a> {
    /// Its collection.
    pub collection: CollectionId,
    /// Its key.
    pub key: &'a [u8],
    /// Its newest version. [`Meta::removal`] is `None` for a write, and otherwise says why the item is gone.
    pub meta: Meta,
}

/// The changes between a cursor and the moment at which this was made.
pub struct Changes {
    snapshot: Snapshot,
    /// In order of id.
    collections: Vec<CollectionId>,
    cursor: Cursor,
    versions: Option<Versions>,
}

impl Store {
    /// The changes to all collections since `cursor`. Each is durable, so a cursor can be kept elsewhere.
    /// A removal is reported for three days; a [`Follower`] misses none.
    pub fn changes(&self, cursor: Cursor) -> Result<Changes> {
        let snapshot = self.snapshot()?;
        self.sync()?;
        let collections = snapshot.view.catalog().collections().iter().map(|info| info.id).collect();
        Ok(Changes::new(snapshot, collections, cursor))
    }
}

impl Collection {
    /// [`Store::changes`] for this collection alone.
    pub fn changes(&self, cursor: Cursor) -> Result<Changes> {
        let snapshot = Snapshot::new(self.store(), self.view()?);
        self.store().sync()?;
        Ok(Changes::new(snapshot, vec![self.id()], cursor))
    }
}

impl Changes {
    fn new(mut snapshot: Snapshot, collections: Vec<CollectionId>, cursor: Cursor) -> Self {
        // A reader may erase its copy of what has expired, so it is not told what a leap of the clock hides.
        snapshot.view = snapshot.view.at_trusted_time();
        Self { snapshot: snapshot.local(), collections, cursor, versions: None }
    }

    /// The store as it was when this was made.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The moment at which this was made.
    pub fn point(&self) -> Point {
        Point { seq: self.snapshot.view.seq(), second: unix_seconds(self.snapshot.view.now()) }
    }

    /// The place just after the last change given.
    pub fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    /// The next change, or `None` when there are no more.
    pub fn next_change(&mut self) -> Result<Option<Change<'_>>> {
        let meta = self.advance().inspect_err(|_| self.versions = None)?;
        Ok(meta.and_then(|meta| self.change(as_of(meta, self.snapshot.view.now()))))
    }

    #[inline]
    fn change(&self, meta: Meta) -> Option<Change<'_>> {
        self.cursor.pass.as_ref().map(|pass| Change { collection: pass.collection, key: &pass.key, meta })
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<Meta>> {
        let view = &self.snapshot.view;
        loop {
            let since = self.cursor.since;
            let Some(pass) = &mut self.cursor.pass else {
                let until = Point { seq: view.seq(), second: unix_seconds(view.now()) };
                if until == since {
                    return Ok(None);
                }
                self.cursor.pass = Some(Pass { until, collection: CollectionId(0), key: Vec::new() });
                continue;
            };
            let until = pass.until;
            // After a crash, trusted time may be behind a cursor, and must then cover those seconds again.
            let (earlier, later) = (since.second.min(until.second), since.second.max(until.second));
            let Some(versions) = &mut self.versions else {
                let Some(&collection) = self.collections.iter().find(|&&id| id >= pass.collection) else {
                    self.cursor = Cursor { since: until, pass: None };
                    continue;
                };
                if collection != pass.collection {
                    (pass.collection, pass.key) = (collection, Vec::new());
                }
                let is_due = |expiries: crate::expiries::Expiries| expiries.any_between(earlier, later);
                let rest = KeyRange::all().after(&pass.key);
                self.versions = Some(view.clone().versions_since(collection, rest, since.seq, is_due)?);
                continue;
            };
            while versions.advance()? {
                let meta = versions.meta()?;
                let is_newest = || {
                    Ok(view
                        .meta(pass.collection, versions.key())?
                        .is_some_and(|newest| newest.seq == meta.seq))
                };
                // A change after the pass began is left to the next pass.
                let reported: Result<bool> = match meta.seq {
                    seq if seq > since.seq => Ok(seq <= until.seq),
                    _ if meta.expiry > earlier && meta.expiry <= later => is_newest(),
                    _ => Ok(false),
                };
                if reported? {
                    let is_unchecked = meta.traits.content == Content::Unchecked;
                    let meta = if is_unchecked { versions.item()?.meta().clone() } else { meta };
                    versions.key().clone_into(&mut pass.key);
                    return Ok(Some(meta));
                }
            }
            self.versions = None;
            (pass.collection, pass.key) = (CollectionId(pass.collection.0 + 1), Vec::new());
        }
    }
}

//! Followers that must see each item's last value, although it expires or is evicted before they next run.
//!
//! Such a value could be lost in two ways. A compaction would erase it, and so leaves it until the follower has
//! passed it. A write would replace it, and so first copies it beside the checkpoints, as *remains*.

use std::ops::{Bound, RangeBounds};

use super::follower::{key_of, parse as parse_cursor};
use super::unseen::{Replaced, seen_until};
use super::{Changes, Cursor, Follower, Point};
use crate::catalog::{Catalog, CollectionId};
use crate::engine::{View, Writer};
use crate::eviction::EVICTED;
use crate::item::{Content, Traits};
use crate::{Commit, Datatype, Error, Item, Items, KeyRange, Meta, Owner, Removal, Result, Snapshot, Xattrs};

/// The kind of definition that names such a follower. Its collection owns it.
const KEEPER: &str = "keeper";
const CHECKPOINTS: CollectionId = CollectionId::CHECKPOINTS;
/// No checkpoint's key starts with this, as no collection's id does.
const REMAINS: u8 = 0xff;
/// The key of remains has room for this much of the item's.
const KEY_BYTES: usize = 240;
/// The expiry that [`Collection::clear`](crate::Collection::clear) gives. That counts as deleting.
pub(crate) const CLEARED: u32 = 1;

/// When a version stopped being its key's live one, by expiry or eviction.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    seq: u64,
    expiry: u32,
    replaced_by: u64,
}

impl Ending {
    /// Whether the version had expired by this Unix time.
    pub(super) fn is_expiry_by(self, second: u32) -> bool {
        (1..=second).contains(&self.expiry) && self.expiry != EVICTED
    }

    /// Whether that had happened at `point`.
    pub fn is_by(self, point: Point) -> bool {
        self.replaced_by <= point.seq || self.seq <= point.seq && (1..=point.second).contains(&self.expiry)
    }
}

/// A version that [`KeptValues::each`] gives.
pub struct KeptValue<'a> {
    /// Its key.
    pub key: &'a [u8],
    /// Its value, which is JSON.
    pub json: &'a [u8],
    /// The sequence number of its last change.
    pub seq: u64,
    /// `None` if it is live.
    pub end: Option<Ending>,
    /// The item, unless it has been replaced.
    pub item: Option<&'a crate::SharedItem>,
}

impl Catalog {
    /// The name and the note of each follower of a collection for which values are kept.
    pub fn keepers(&self, collection: CollectionId) -> impl Iterator<Item = (&str, &str)> {
        let own = self.definitions(KEEPER).filter(move |it| it.owner == Owner::Collection(collection));
        own.map(|definition| (&*definition.name, &*definition.body))
    }
}

impl Follower {
    /// From now on, the values of items that expire or are evicted are kept until this follower's checkpoint has
    /// passed them. `note` is the caller's own, for [`Catalog::keepers`] to give; `None` ends the keeping.
    pub fn keep_values(&self, note: Option<&str>) -> Result<()> {
        let (owner, name) = (Owner::Collection(self.collection.id()), String::from_utf8_lossy(self.name()));
        self.collection.store().define(KEEPER, owner, &name, |_| Ok::<_, Error>(note.map(String::from)))?;
        self.forget_remains()
    }

    /// Frees the copies of replaced values that all for whom they are kept have passed. Call it after saving.
    pub fn forget_remains(&self) -> Result<()> {
        let (engine, id) = (self.collection.store().engine(), self.collection.id());
        let view = engine.view();
        let (passed, seen) = (kept_after(&view, id)?.seq, seen_until(&view, id)?);
        let mut versions = view.versions(CHECKPOINTS, KeyRange::prefix(remains_key(id, &[])))?;
        while versions.advance()? {
            let meta = versions.meta()?;
            if meta.removal().is_some() || meta.seq > passed {
                continue;
            }
            if meta.seq <= seen || Replaced::of(versions.item()?.into()).is_none_or(|it| it.seq <= seen) {
                let (key, tombstone) = (versions.key(), plain(Content::Tombstone(Removal::Delete)));
                engine.write(Commit::Derived, |writer| {
                    let previous = writer.meta(CHECKPOINTS, key)?;
                    writer.put(CHECKPOINTS, key, previous.as_ref(), 0, &tombstone, &[])
                })?;
            }
        }
        Ok(())
    }

    /// As [`Self::changes`], but waits for any write under way, which could yet save an item from expiring.
    pub fn settled_changes(&self, cursor: Cursor) -> Changes {
        let store = self.collection.store();
        let snapshot = Snapshot::new(store, store.engine().view_for_erasing()).local();
        Changes::new(snapshot, vec![self.collection.id()], cursor)
    }
}

/// A collection's values at one moment, with those that are kept for its followers. Threads can share it.
pub struct KeptValues {
    snapshot: Snapshot,
    collection: CollectionId,
    point: Point,
}

impl Changes {
    /// The values of the follower's collection, as they were when this was made.
    pub fn kept_values(&self, follower: &Follower) -> Result<KeptValues> {
        let collection = self.snapshot.id_of(&follower.collection)?;
        Ok(KeptValues { snapshot: self.snapshot.clone(), collection, point: self.point() })
    }
}

impl KeptValues {
    /// The whole store at that moment.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// That moment.
    pub fn point(&self) -> Point {
        self.point
    }

    /// Calls `f` with each JSON value of a `wanted` key in `range` that is live or kept. It may also give values
    /// that every follower has passed, which [`Ending::is_by`] tells.
    pub fn each(
        &self,
        range: KeyRange,
        wanted: impl Fn(&[u8]) -> bool,
        mut f: impl FnMut(KeptValue<'_>),
    ) -> Result<()> {
        let (view, id) = (&self.snapshot.view, self.collection);
        let end =
            [&remains_key(id, bound_key(range.end()).unwrap_or(&[u8::MAX; KEY_BYTES]))[..], &[u8::MAX; 9]];
        let around = KeyRange::new(remains_key(id, range.start_key())..end.concat());
        for remains in Items::new(view.clone().versions(CHECKPOINTS, around)?) {
            let remains = remains?;
            let unreadable = Error::InvalidArgument("the remains of an item are unreadable");
            let kept = parse(&remains.value, remains.meta.seq).ok_or(unreadable)?;
            if RangeBounds::<[u8]>::contains(&(range.start(), range.end()), kept.key) && wanted(kept.key) {
                f(kept);
            }
        }
        let mut versions = view.clone().versions(id, range)?;
        while versions.advance()? {
            if !wanted(versions.key()) {
                continue;
            }
            let item = versions.item()?;
            let Meta { seq, expiry, .. } = *item.meta();
            if item.meta().datatype() == Datatype::Json && expiry != CLEARED {
                let end = Ending { seq, expiry, replaced_by: u64::MAX };
                let end = (!item.meta().is_live(view.now())).then_some(end);
                f(KeptValue { key: item.key(), json: item.value(), seq, end, item: Some(&item) });
            }
        }
        Ok(())
    }
}

fn bound_key(bound: Bound<&[u8]>) -> Option<&[u8]> {
    match bound {
        Bound::Included(key) | Bound::Excluded(key) => Some(key),
        Bound::Unbounded => None,
    }
}

/// The version's sequence number follows this.
pub(super) fn remains_key(collection: CollectionId, key: &[u8]) -> Vec<u8> {
    [&[REMAINS][..], &collection.0.to_be_bytes(), &key[..key.len().min(KEY_BYTES)]].concat()
}

/// Remains hold the version's sequence number and expiry, the key's length, the key and the value.
pub(super) fn parse(remains: &[u8], replaced_by: u64) -> Option<KeptValue<'_>> {
    let (seq, rest) = remains.split_first_chunk()?;
    let (expiry, rest) = rest.split_first_chunk()?;
    let (&length, rest) = rest.split_first()?;
    let (key, json) = rest.split_at_checked(length.into())?;
    let end = Ending { seq: u64::from_le_bytes(*seq), expiry: u32::from_le_bytes(*expiry), replaced_by };
    Some(KeptValue { key, json, seq: end.seq, end: Some(end), item: None })
}

impl Writer<'_> {
    /// Calls `write`, which replaces `previous` by a whole version with `traits`, and keeps any remains.
    #[inline]
    pub(crate) fn keeping_remains<T>(
        &mut self,
        (collection, key): (CollectionId, &[u8]),
        previous: Option<&Meta>,
        traits: &Traits,
        write: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let is_eviction = traits.content == Content::Tombstone(Removal::Eviction);
        let remains = match previous {
            Some(meta) if (is_eviction || !meta.is_live(self.now())) && meta.removal().is_none() => self
                .worth_keeping(
                    collection,
                    key,
                    (!is_eviction && meta.expiry != EVICTED).then_some(meta.seq),
                )?,
            _ => None,
        };
        // This goes first, since its caller may have counted on the next CAS.
        let written = write(self)?;
        remains.map_or(Ok(()), |item| self.copy_aside(collection, &item))?;
        Ok(written)
    }

    /// `expired` is the version's sequence number, unless it is being evicted.
    #[cold]
    fn worth_keeping(
        &self,
        collection: CollectionId,
        key: &[u8],
        expired: Option<u64>,
    ) -> Result<Option<Item>> {
        if self.catalog().keepers(collection).next().is_none()
            && !expired.map_or(Ok(false), |seq| self.is_unseen(collection, seq))?
        {
            return Ok(None);
        }
        match self.item(collection, key) {
            // There is nothing left to keep, and the write must go on.
            Err(Error::Damaged { .. }) => Ok(None),
            item => Ok(item?.filter(|it| it.meta.datatype() == Datatype::Json && it.meta.expiry != CLEARED)),
        }
    }

    #[cold]
    fn copy_aside(&mut self, collection: CollectionId, Item { key, value, meta, .. }: &Item) -> Result<()> {
        let value = [&meta.seq.to_le_bytes()[..], &meta.expiry.to_le_bytes(), &[key.len() as u8], key, value];
        let key = [&remains_key(collection, key)[..], &meta.seq.to_be_bytes()].concat();
        self.put(CHECKPOINTS, &key, None, 0, &plain(Content::Binary), &value.concat()).map(drop)
    }
}

pub(super) fn plain(content: Content) -> Traits {
    Traits { content, flags: 0, xattrs: Xattrs::default(), array_end: None }
}

/// The point that all for whom a collection's values are kept have passed.
pub(crate) fn kept_after(view: &View, collection: CollectionId) -> Result<Point> {
    view.catalog().keepers(collection).try_fold(Point::END, |all, (name, _)| {
        let checkpoint = match view.item(CHECKPOINTS, &key_of(collection, name)) {
            Err(Error::Damaged { .. }) => None,
            item => item?.filter(|item| item.meta.removal().is_none()),
        };
        let cursor = checkpoint.map(|item| parse_cursor(&item.value)).transpose()?;
        Ok(all.earliest(cursor.unwrap_or_default().since))
    })
}

//! Followers: readers of the change feed whose place the store keeps, and waits for.

use super::keeping::kept_after;
use super::unseen::{self, seen_until};
use super::{Changes, Cursor, Point};
use crate::catalog::CollectionId;
use crate::clock::unix_seconds;
use crate::engine::{View, Writer};
use crate::item::{Content, Traits};
use crate::timekeeper::PastLeap;
use crate::{Collection, Commit, Error, Items, KeyRange, Meta, Removal, Result, Snapshot, Xattrs};

const CHECKPOINTS: CollectionId = CollectionId::CHECKPOINTS;
const MAX_NAME_BYTES: usize = 200;
/// How long a tombstone stays even if no follower needs it.
pub(crate) const TOMBSTONE_SECONDS: u32 = 3 * 24 * 60 * 60;

/// A named reader of one collection's changes. Tombstones stay until its checkpoint has passed them.
#[derive(Clone)]
pub struct Follower {
    pub(crate) collection: Collection,
    /// The collection's id, and then the name.
    key: Vec<u8>,
}

impl Collection {
    /// The follower with this name. It exists from when a checkpoint is first saved.
    pub fn follower(&self, name: &str) -> Result<Follower> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Error::InvalidName {
                kind: "follower",
                name: name.into(),
                rule: "use 1 to 200 bytes",
            });
        }
        Ok(Follower { collection: self.clone(), key: key_of(self.id(), name) })
    }
}

pub(super) fn key_of(collection: CollectionId, name: &str) -> Vec<u8> {
    [&collection.0.to_be_bytes(), name.as_bytes()].concat()
}

impl Follower {
    pub(super) fn name(&self) -> &[u8] {
        &self.key[size_of::<u32>()..]
    }

    /// The last cursor saved, if any. If damage hides it, the follower starts again from the beginning.
    pub fn checkpoint(&self) -> Result<Option<Cursor>> {
        let store = self.collection.store();
        let item = match store.engine().view().item(CHECKPOINTS, &self.key) {
            Err(Error::Damaged { .. }) => return Ok(Some(Cursor::default())),
            item => item?.filter(|item| item.meta.removal().is_none()),
        };
        item.map(|item| parse(&item.value)).transpose()
    }

    /// The collection's changes since `cursor`. They may not be durable yet; a checkpoint saved after
    /// them never outlives them.
    pub fn changes(&self, cursor: Cursor) -> Changes {
        let store = self.collection.store();
        Changes::new(Snapshot::new(store, store.engine().view()), vec![self.collection.id()], cursor)
    }

    /// Saves a checkpoint. [`Transaction::save`](crate::Transaction::save) does so together with other writes.
    pub fn save(&self, cursor: &Cursor) -> Result<()> {
        self.collection.store().engine().write(Commit::Durable, |writer| self.write(writer, Some(cursor)))
    }

    /// Forgets the checkpoint, so that tombstones no longer wait for it.
    pub fn remove(&self) -> Result<()> {
        self.collection.store().engine().write(Commit::Durable, |writer| self.write(writer, None))
    }

    pub(crate) fn write(&self, writer: &mut Writer, cursor: Option<&Cursor>) -> Result<()> {
        let content = if cursor.is_some() { Content::Json } else { Content::Tombstone(Removal::Delete) };
        let value = cursor.and_then(|cursor| serde_json::to_vec(cursor).ok()).unwrap_or_default();
        let traits = Traits { content, flags: 0, xattrs: Xattrs::default(), array_end: None };
        let (previous, _) = writer.replaced(CHECKPOINTS, &self.key)?;
        writer.put(CHECKPOINTS, &self.key, previous.as_ref(), 0, &traits, &value).map(drop)
    }
}

pub(super) fn parse(checkpoint: &[u8]) -> Result<Cursor> {
    serde_json::from_slice(checkpoint)
        .map_err(|_| Error::InvalidArgument("a follower's checkpoint is unreadable"))
}

/// The point before which a collection's tombstones are of no use to anyone.
pub(crate) struct Horizon {
    followers: Point,
    /// The values of items that expire after this are kept.
    kept_after: Point,
    /// And so are those written after this change.
    seen_until: u64,
    last_leap: PastLeap,
    now: u32,
    kept_seconds: u32,
}

impl Horizon {
    pub fn of(view: &View, collection: CollectionId, last_leap: PastLeap) -> Result<Self> {
        match Self::read(view, collection, last_leap) {
            // A follower whose checkpoint is hidden may need any of them.
            Err(Error::Damaged { .. }) => {
                let kept_after = kept_after(view, collection)?;
                Ok(Self {
                    followers: Point::default(),
                    kept_after,
                    seen_until: seen_until(view, collection)?,
                    last_leap,
                    now: 0,
                    kept_seconds: TOMBSTONE_SECONDS,
                })
            }
            horizon => horizon,
        }
    }

    fn read(view: &View, collection: CollectionId, last_leap: PastLeap) -> Result<Self> {
        let kept_after = kept_after(view, collection)?;
        let mut followers = kept_after;
        for item in
            Items::new(view.clone().versions(CHECKPOINTS, KeyRange::prefix(collection.0.to_be_bytes()))?)
        {
            let item = item?;
            if !unseen::checkpoint_keys(view.catalog(), collection).any(|key| key == item.key) {
                followers = followers.earliest(parse(&item.value)?.since);
            }
        }
        let kept_seconds = if collection.is_side_table() { 0 } else { TOMBSTONE_SECONDS };
        let (seen_until, now) = (seen_until(view, collection)?, unix_seconds(view.now()));
        Ok(Self { followers, kept_after, seen_until, last_leap, now, kept_seconds })
    }

    /// The same, but going by the checkpoints that no crash can take back, where values are kept for them.
    pub fn for_erasing(self, view: &View, collection: CollectionId) -> Result<Self> {
        let kept_after = self.kept_after.earliest(kept_after(&view.sealed(), collection)?);
        Ok(Self { followers: self.followers.earliest(kept_after), kept_after, ..self })
    }

    /// Whether a seal would let more be erased.
    pub fn awaits_seal(&self, view: &View, collection: CollectionId) -> bool {
        kept_after(&view.sealed(), collection).is_ok_and(|sealed| sealed != self.kept_after)
    }

    /// Whether a version that is no longer live has a value that a follower has yet to see.
    pub fn keeps_value(&self, meta: &Meta) -> bool {
        (meta.seq > self.kept_after.seq || meta.expiry > self.kept_after.second) && meta.removal().is_none()
            || self.is_unseen(meta)
    }

    fn is_unseen(&self, meta: &Meta) -> bool {
        meta.seq > self.seen_until && unseen::is_for_sending(meta)
    }

    /// Whether a tombstone or an expired item can be forgotten.
    pub fn has_passed(&self, meta: &Meta) -> bool {
        self.forgets_at(meta).is_some_and(|second| second <= self.now)
    }

    /// When a version can be forgotten, unless it lasts or a follower has yet to pass it.
    pub fn forgets_at(&self, meta: &Meta) -> Option<u32> {
        self.followers_pass_at(meta.seq, meta.expiry, meta.removed_at()?).filter(|_| !self.is_unseen(meta))
    }

    /// [`Self::forgets_at`] for any version whose figures are no later than these.
    pub fn passes_at(&self, seq: u64, expiry: u32, removed_at: u32) -> Option<u32> {
        self.followers_pass_at(seq, expiry, removed_at).filter(|_| seq <= self.seen_until)
    }

    fn followers_pass_at(&self, seq: u64, expiry: u32, removed_at: u32) -> Option<u32> {
        let removed_at =
            if seq > self.last_leap.seq { removed_at.max(self.last_leap.second) } else { removed_at };
        (seq <= self.followers.seq && expiry <= self.followers.second)
            .then(|| removed_at.saturating_add(self.kept_seconds))
    }
}

//! Followers that must see each value that is written once, and need nothing else: those that copy values away.
//!
//! A value that expires before such a follower has passed it is kept, in the two ways that `keeping` has. What it
//! has passed, what is evicted and tombstones do not wait for it, so it costs no room while it is held up.

use bytes::Bytes;

use super::follower::{key_of, parse as parse_cursor};
use super::keeping::{CLEARED, parse, remains_key};
use super::{Change, Changes, Follower, SideTable};
use crate::catalog::{Catalog, CollectionId};
use crate::clock::unix_seconds;
use crate::engine::{View, Writer};
use crate::eviction::EVICTED;
use crate::{Error, Item, Items, KeyRange, Meta, Owner, Result, SharedItem};

/// The kind of definition that names such a follower. Its collection owns it.
const KEEPER: &str = "unseen-keeper";

/// A value that expired, and whose key was then written again.
pub struct Replaced {
    /// Its key.
    pub key: Bytes,
    /// The value, which is JSON.
    pub json: Bytes,
    /// The sequence number of its last change.
    pub seq: u64,
}

impl Replaced {
    /// `None` for the remains of an evicted item.
    pub(super) fn of(remains: Item) -> Option<Self> {
        let kept = parse(&remains.value, remains.meta.seq)?;
        kept.end?.is_expiry_by(unix_seconds(remains.meta.cas.0)).then(|| Self {
            key: remains.value.slice_ref(kept.key),
            json: remains.value.slice_ref(kept.json),
            seq: kept.seq,
        })
    }
}

impl Follower {
    /// From now on, a value that expires before this follower's checkpoint has passed it is kept until then, and no
    /// tombstone waits for that. `note` is the caller's own; `None` ends the keeping and drops the side table.
    pub fn keep_unseen(&self, note: Option<&str>) -> Result<()> {
        let (owner, name) = self.definition();
        self.collection.store().define(KEEPER, owner, &name, |_| Ok::<_, Error>(note.map(String::from)))?;
        self.forget_remains()
    }

    /// What [`Self::keep_unseen`] was last given, and the follower's side table once it has one.
    pub fn unseen_note(&self, catalog: &Catalog) -> Option<(String, Option<SideTable>)> {
        let (owner, name) = self.definition();
        Some((catalog.definition(KEEPER, &owner, &name)?.into(), catalog.side_table(KEEPER, &owner, &name)))
    }

    /// As [`Store::renew_side_table`](crate::Store::renew_side_table), after [`Self::keep_unseen`].
    pub fn renew_side_table(&self, old: Option<SideTable>) -> Result<Option<SideTable>> {
        let (owner, name) = self.definition();
        self.collection.store().renew_side_table(KEEPER, &owner, &name, old)
    }

    fn definition(&self) -> (Owner, String) {
        (Owner::Collection(self.collection.id()), String::from_utf8_lossy(self.name()).into())
    }
}

impl Changes {
    /// The next change that wrote a value, even if that has expired since.
    pub fn next_written(&mut self) -> Result<Option<Change<'_>>> {
        while let Some(meta) = self.advance().inspect_err(|_| self.versions = None)? {
            if meta.seq > self.cursor.since.seq && is_for_sending(&meta) {
                return Ok(self.change(meta));
            }
        }
        Ok(None)
    }

    /// The item of the change that [`Self::next_written`] has just given.
    pub fn written_item(&mut self) -> Result<SharedItem> {
        self.versions.as_mut().ok_or(Error::NotFound)?.item()
    }

    /// The values written since the cursor's point that [`Self::next_written`] cannot give. A follower deals with
    /// these before it saves any checkpoint from these changes.
    pub fn replaced(&self, follower: &Follower) -> Result<impl Iterator<Item = Result<Replaced>> + use<>> {
        let all = KeyRange::prefix(remains_key(self.snapshot.id_of(&follower.collection)?, &[]));
        let remains = Items::new(self.snapshot.view.clone().versions(CollectionId::CHECKPOINTS, all)?);
        let since = self.cursor.since.seq;
        Ok(remains
            .filter_map(move |item| item.map(|it| Replaced::of(it).filter(|it| it.seq > since)).transpose()))
    }
}

/// Whether a version has a value that was neither cleared nor evicted.
pub(super) fn is_for_sending(meta: &Meta) -> bool {
    meta.removal().is_none() && meta.expiry != CLEARED && meta.expiry != EVICTED
}

pub(super) fn checkpoint_keys(catalog: &Catalog, collection: CollectionId) -> impl Iterator<Item = Vec<u8>> {
    let own = catalog.definitions(KEEPER).filter(move |it| it.owner == Owner::Collection(collection));
    own.map(move |definition| key_of(collection, &definition.name))
}

/// The last change that all of a collection's followers of this kind have passed.
pub(super) fn seen_until(view: &View, collection: CollectionId) -> Result<u64> {
    earliest(view.catalog(), collection, |key| view.item(CollectionId::CHECKPOINTS, key))
}

impl Writer<'_> {
    pub(super) fn is_unseen(&self, collection: CollectionId, seq: u64) -> Result<bool> {
        Ok(seq > earliest(self.catalog(), collection, |key| self.item(CollectionId::CHECKPOINTS, key))?)
    }
}

fn earliest(
    catalog: &Catalog,
    collection: CollectionId,
    read: impl Fn(&[u8]) -> Result<Option<Item>>,
) -> Result<u64> {
    checkpoint_keys(catalog, collection).try_fold(u64::MAX, |all, key| {
        let checkpoint = match read(&key) {
            Err(Error::Damaged { .. }) => None,
            item => item?.filter(|item| item.meta.removal().is_none()),
        };
        let cursor = checkpoint.map(|item| parse_cursor(&item.value)).transpose()?;
        Ok(all.min(cursor.unwrap_or_default().since.seq))
    })
}

//! What a write can do while it holds the active memtable. It sees its own changes.

use parking_lot::RwLockWriteGuard;

use super::commit::Writing;
use super::intact::{Stored, newest_intact};
use super::layers::{Layers, Lookup};
use super::measure::Edit;
use super::room::Touched;
use crate::catalog::{Catalog, CollectionId};
use crate::delta::Delta;
use crate::disk::Load;
use crate::item::{CAS_COUNTER_BITS, Content, Splice, Traits};
use crate::memtable::{Change, Memtable, Payload, Savepoint, Tip};
use crate::row::Row;
use crate::subdoc::Outlines;
use crate::timekeeper::Time;
use crate::traffic::{Tap, changed_bytes};
use crate::{Cas, Error, Item, Meta, Removal, Result, Xattrs};

/// The most that one atomic write may add to the log.
const MAX_BATCH_BYTES: usize = 1 << 30;
/// Patches are folded into a whole value once they weigh this share of it, or `MIN_PATCH_WEIGHT`.
const PATCH_SHARE: usize = 4;
const MIN_PATCH_WEIGHT: usize = 2048;
/// A patch that overwrites this much is measured by what differs, as a whole value is.
const LARGE_OVERWRITE: usize = 1024;

/// Dropping it takes its changes back, unless it has been committed.
pub(crate) struct Writer<'a> {
    layers: &'a Layers,
    table: RwLockWriteGuard<'a, Memtable>,
    state: &'a mut Writing,
    time: Time,
    start: Option<Savepoint>,
    ops_limit: usize,
    is_observed: bool,
    load: Load,
}

/// One item, and the metadata of its next version.
#[derive(Clone, Copy)]
struct Target<'a> {
    collection: CollectionId,
    key: &'a [u8],
    previous: Option<&'a Meta>,
    expiry: u32,
    traits: &'a Traits,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(super) fn new(layers: &'a Layers, state: &'a mut Writing, time: Time, is_observed: bool) -> Self {
        let tap = state.tap.as_mut().filter(|_| is_observed);
        let is_observed = tap.map(|tap| tap.begin(time.now)).is_some();
        let table = layers.recent[0].table.write();
        let (start, ops_limit) = (Some(table.savepoint()), table.ops().len() + MAX_BATCH_BYTES);
        Self { layers, table, state, time, start, ops_limit, is_observed, load: Load::Bookkeeping }
    }

    #[inline]
    pub(super) fn tap(&mut self) -> Option<&mut Tap> {
        self.state.tap.as_mut().filter(|_| self.is_observed)
    }

    /// Measures a write that is about to be made, if the observer is to hear of it.
    #[inline]
    fn observe<'e>(&mut self, target: Target<'_>, size: usize, edit: impl FnOnce(&Self) -> Edit<'e>) {
        if let Some(weight) = self.tap().and_then(|tap| tap.pick(size)) {
            let Target { collection, key, previous, traits, .. } = target;
            let outcome = self.measure((collection, key), previous, (traits, size), edit(self), weight);
            self.note(collection, key, outcome);
        }
    }

    /// Keeps the changes, and returns the point from before them.
    #[inline]
    pub(super) fn commit(mut self) -> Option<Savepoint> {
        self.start.take()
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.time.now
    }

    /// Earlier than `now` while a leap of the clock is not trusted.
    #[inline]
    pub fn trusted_time(&self) -> u64 {
        self.time.trusted
    }

    #[inline]
    pub fn catalog(&self) -> &Catalog {
        &self.layers.catalog
    }

    /// The newest version's metadata, whether it is live, expired or a tombstone.
    pub fn meta(&self, collection: CollectionId, key: &[u8]) -> Result<Option<Meta>> {
        self.layers.meta(Lookup { collection, key, seq: u64::MAX, active: Some(&self.table) })
    }

    /// The newest version, whether it is live, expired or a tombstone.
    pub fn item(&self, collection: CollectionId, key: &[u8]) -> Result<Option<Item>> {
        self.layers.item(Lookup { collection, key, seq: u64::MAX, active: Some(&self.table) })
    }

    /// What a write that needs nothing of the old version must give as `previous`, even if damage hides
    /// that; and whether it is the newest version.
    pub fn replaced(&self, collection: CollectionId, key: &[u8]) -> Result<(Option<Meta>, bool)> {
        match self.meta(collection, key) {
            Err(Error::Damaged { .. }) => {
                let versions = self.surviving_versions(collection, key)?;
                Ok((versions.into_iter().flatten().next().map(|(head, _)| head.meta), false))
            }
            newest => Ok((newest?, true)),
        }
    }

    /// For a key that cannot be read: writes its newest intact version anew, and returns that.
    #[cold]
    pub fn uncover(&mut self, collection: CollectionId, key: &[u8]) -> Result<Option<Item>> {
        let (previous, is_newest) = self.replaced(collection, key)?;
        match newest_intact(&self.surviving_versions(collection, key)?, &self.layers.rules) {
            Some((mut meta, value)) => {
                self.layers.rules.apply(collection, key, u64::MAX, &mut meta);
                self.put(collection, key, previous.as_ref(), meta.expiry, &meta.traits, &value)?
            }
            None if previous.is_none() && !is_newest => return Ok(None),
            // Only changes to a lost value are left. It is an eviction, so that copies elsewhere stay.
            None => {
                let content = Content::Tombstone(Removal::Eviction);
                let traits = Traits { content, flags: 0, xattrs: Xattrs::default(), array_end: None };
                self.put(collection, key, previous.as_ref(), 0, &traits, &[])?
            }
        };
        self.item(collection, key)
    }

    fn surviving_versions(&self, collection: CollectionId, key: &[u8]) -> Result<Vec<Stored>> {
        self.layers.surviving_versions(Lookup { collection, key, seq: u64::MAX, active: Some(&self.table) })
    }

    /// The CAS and the sequence number that the next change will get.
    #[inline]
    pub fn next_stamp(&self) -> (Cas, u64) {
        // The largest CAS is what a locked item shows, so a clock at the end of time is held well short of it.
        let earliest = (self.state.last_cas + 1).max(self.time.trusted.min(i64::MAX as u64));
        let seq = self.table.next_seq();
        (Cas(earliest + (seq.wrapping_sub(earliest) & ((1 << CAS_COUNTER_BITS) - 1))), seq)
    }

    /// A CAS that nothing else will have.
    #[inline]
    pub fn issue_cas(&mut self) -> Cas {
        let (cas, _) = self.next_stamp();
        self.state.last_cas = cas.0;
        cas
    }

    /// Stores a whole value, or a tombstone's empty one. `previous` is what `meta` gives.
    pub fn put(
        &mut self,
        collection: CollectionId,
        key: &[u8],
        previous: Option<&Meta>,
        expiry: u32,
        traits: &Traits,
        value: &[u8],
    ) -> Result<(Cas, u64)> {
        let target = Target { collection, key, previous, expiry, traits };
        self.observe(target, value.len(), |_| Edit::Whole(value));
        self.keeping_remains((collection, key), previous, traits, |writer| {
            writer.write(target, value.len(), Payload::Put(value))
        })
    }

    /// Stores the value of `size` bytes that is `envelope` with `first` at the traits' `array_end`.
    #[allow(clippy::too_many_arguments, reason = "the same as `put`'s, and the value's three parts")]
    pub fn put_array(
        &mut self,
        collection: CollectionId,
        key: &[u8],
        previous: Option<&Meta>,
        expiry: u32,
        traits: &Traits,
        (envelope, first): (Row<'_>, Row<'_>),
        size: usize,
    ) -> Result<Tip> {
        let payload = Payload::PutArray { envelope, elements: &[first] };
        self.keeping_remains((collection, key), previous, traits, |writer| {
            writer.write_tip(Target { collection, key, previous, expiry, traits }, size, payload)
        })
    }

    /// Changes the value by `splices`, each on the result of the last, and logs only those.
    pub fn patch(
        &mut self,
        collection: CollectionId,
        key: &[u8],
        previous: &Meta,
        expiry: u32,
        traits: &Traits,
        splices: &[Splice],
    ) -> Result<(Cas, u64)> {
        let layers = self.layers;
        let broken = || layers.broken(key);
        let mut size = previous.size as usize;
        let mut deltas = Vec::new();
        for Splice { range, text } in splices {
            let delta = Delta::splice(size, range.clone(), text).ok_or_else(broken)?;
            size = delta.new_len();
            deltas.push(delta);
        }
        let delta = Delta::chain(&mut deltas);
        let target = Target { collection, key, previous: Some(previous), expiry, traits };
        self.observe(target, size, |writer| {
            let is_large =
                splices.iter().any(|splice| splice.range.len().min(splice.text.len()) >= LARGE_OVERWRITE);
            let compared = delta.as_ref().filter(|_| is_large).and_then(|delta| {
                let old = writer.item(collection, key).ok()??.value;
                Some(changed_bytes(&old, &delta.apply(&old)?, traits.content == Content::Json))
            });
            Edit::Part(compared.unwrap_or_else(|| splices.iter().map(|splice| splice.text.len()).sum()))
        });
        let weight = self.table.find(collection, key).map_or(0, |entry| self.table.patch_weight(entry));
        if weight < (size / PATCH_SHARE).max(MIN_PATCH_WEIGHT) {
            return self.write(target, size, delta.as_ref().map_or(Payload::Touch, Payload::Patch));
        }
        let old = self.item(collection, key)?.ok_or_else(broken)?.value;
        let new = delta.map(|delta| delta.apply(&old).ok_or_else(broken)).transpose()?;
        self.write(target, size, Payload::Put(new.as_deref().unwrap_or(&old)))
    }

    /// Adds a comma and each of `elements`, which are JSON, at the traits' `array_end`.
    pub fn append(
        &mut self,
        collection: CollectionId,
        key: &[u8],
        previous: &Meta,
        expiry: u32,
        traits: &Traits,
        elements: &[&[u8]],
    ) -> Result<(Cas, u64)> {
        let mut splitter = self.state.splitter.take().unwrap_or_default();
        splitter.clear();
        let result = if elements.iter().all(|element| splitter.push(element).is_some()) {
            let rows: Vec<_> = (0..splitter.len()).map(|index| splitter.row(index)).collect();
            let size = previous.size as usize + splitter.text_len() + rows.len();
            let target = Target { collection, key, previous: Some(previous), expiry, traits };
            self.observe(target, size, |_| Edit::Part(size - previous.size as usize));
            self.write(target, size, Payload::Append(&rows))
        } else {
            Err(Error::InvalidArgument("an array element must be JSON"))
        };
        self.state.splitter = Some(splitter);
        result
    }

    /// `append` for one element that is already split, which makes the value `size` bytes long.
    pub fn append_row(
        &mut self,
        collection: CollectionId,
        key: &[u8],
        previous: &Meta,
        row: Row<'_>,
        size: usize,
    ) -> Result<Tip> {
        let target = Target {
            collection,
            key,
            previous: Some(previous),
            expiry: previous.expiry,
            traits: &previous.traits,
        };
        self.write_tip(target, size, Payload::Append(&[row]))
    }

    /// How much it has added to the log.
    #[inline]
    pub fn bytes_written(&self) -> usize {
        self.table.ops().len() + MAX_BATCH_BYTES - self.ops_limit
    }

    pub fn outlines(&self) -> &Outlines {
        &self.state.outlines
    }

    pub fn outlines_mut(&mut self) -> &mut Outlines {
        &mut self.state.outlines
    }

    pub fn suggest_seal(&mut self) {
        self.state.seal_suggested = true;
    }

    pub fn table(&self) -> &Memtable {
        &self.table
    }

    pub(super) fn table_and_touched(&mut self) -> (&Memtable, &mut Touched) {
        (&self.table, &mut self.state.touched)
    }

    /// The most dispensable thing that it has written.
    pub(super) fn load(&self) -> Load {
        self.load
    }

    /// Whether a rule may have changed this version since the table got it.
    #[inline]
    pub fn is_overruled(&self, tip: Tip) -> bool {
        self.layers.rules.any_after(tip.cas)
    }

    /// Appends one element of `len` bytes to a version that the table has found to be its item's newest.
    #[inline]
    pub fn append_at(&mut self, tip: Tip, row: Row<'_>, len: usize) -> Result<Tip> {
        self.check_room(len)?;
        self.load = Load::Data;
        let cas = self.issue_cas();
        self.table.append_row(tip.entry, cas, row, len);
        Ok(self.table.tip(tip.entry))
    }

    fn write(&mut self, target: Target<'_>, size: usize, payload: Payload<'_>) -> Result<(Cas, u64)> {
        self.write_tip(target, size, payload).map(|tip| (tip.cas, self.table.next_seq() - 1))
    }

    fn write_tip(&mut self, target: Target<'_>, size: usize, payload: Payload<'_>) -> Result<Tip> {
        self.check_room(0)?;
        let (Target { collection, key, previous, expiry, traits }, cas) = (target, self.issue_cas());
        self.load = self.load.max(match (collection, traits.content, payload) {
            (CollectionId::CHECKPOINTS | CollectionId::RULES, ..) => Load::Bookkeeping,
            (_, Content::Tombstone(_), Payload::Put(_)) if traits.xattrs.is_empty() => Load::Upkeep,
            _ => Load::Data,
        });
        let entry =
            self.table.write(&Change { collection, key, previous, cas, size, expiry, traits }, payload);
        Ok(self.table.tip(entry))
    }

    #[inline]
    fn check_room(&self, len: usize) -> Result<()> {
        if self.table.ops().len() + len > self.ops_limit {
            return Err(Error::BatchTooLarge { limit: MAX_BATCH_BYTES });
        }
        Ok(())
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(start) = self.start {
            self.table.roll_back(start);
        }
        if let Some(tap) = self.state.tap.as_mut().filter(|tap| tap.has_news()) {
            tap.deliver(&self.layers.catalog, self.time.now, self.layers.restores, self.start.is_none());
        }
    }
}

//! The writes that treat a value as a whole.

use std::time::Duration;

use super::expiry::tombstone_traits;
use super::slot::Slot;
use super::{CounterOptions, StoreSemantics, WriteOptions};
use crate::engine::Writer;
use crate::item::{Content, Splice, Traits};
use crate::{Cas, Error, Expiry, Item, Meta, Removal, Result};

/// The version that a write made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mutation {
    /// Its CAS.
    pub cas: Cas,
    /// Its position among all of the store's changes.
    pub seq: u64,
}

impl Mutation {
    pub(super) fn new((cas, seq): (Cas, u64)) -> Self {
        Self { cas, seq }
    }
}

/// The version that an increment or decrement made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// The counter's new value.
    pub value: u64,
    /// The version's CAS.
    pub cas: Cas,
    /// Its position among all of the store's changes.
    pub seq: u64,
}

/// The end of a value that bytes are added to.
#[derive(Clone, Copy, Debug)]
pub enum End {
    /// Before its first byte.
    Front,
    /// After its last.
    Back,
}

/// A change to a counter.
#[derive(Clone, Copy, Debug)]
pub enum Delta {
    /// An increment, which wraps around.
    Up(u64),
    /// A decrement, which stops at 0.
    Down(u64),
}

impl Slot<'_> {
    pub(super) fn store(
        self,
        writer: &mut Writer,
        semantics: StoreSemantics,
        value: &[u8],
        options: WriteOptions,
    ) -> Result<Mutation> {
        self.store_as(writer, semantics, value, options, Content::of)
    }

    /// `content` says what the value is, once the write has been let through.
    pub(crate) fn store_as(
        self,
        writer: &mut Writer,
        semantics: StoreSemantics,
        value: &[u8],
        options: WriteOptions,
        content: impl FnOnce(&[u8]) -> Content,
    ) -> Result<Mutation> {
        let is_blind =
            semantics == StoreSemantics::Upsert && options.cas.is_none() && !options.preserve_expiry;
        let (newest, is_known) = match self.newest(writer) {
            Err(Error::Damaged { .. }) if is_blind => (writer.replaced(self.id, self.key)?.0, false),
            newest => (newest?, true),
        };
        let live = newest.as_ref().filter(|meta| is_known && meta.is_live(writer.now()));
        self.admit(writer, live, semantics, options.cas)?;
        let xattrs = live.map(|meta| meta.xattrs().clone()).unwrap_or_default();
        self.check_size(writer, value.len(), &xattrs)?;
        let expiry = self.expiry(writer, options.expiry, live.filter(|_| options.preserve_expiry))?;
        let traits = Traits { content: content(value), flags: options.flags, xattrs, array_end: None };
        writer.put(self.id, self.key, newest.as_ref(), expiry, &traits, value).map(Mutation::new)
    }

    pub(super) fn remove(self, writer: &mut Writer, removal: Removal, cas: Option<Cas>) -> Result<Mutation> {
        let meta = self.writable(writer, cas)?;
        let traits = tombstone_traits(&meta.traits, removal);
        writer.put(self.id, self.key, Some(&meta), 0, &traits, &[]).map(Mutation::new)
    }

    pub(super) fn touch(self, writer: &mut Writer, expiry: Expiry) -> Result<Mutation> {
        let meta = self.writable(writer, None)?;
        let expiry = self.expiry(writer, expiry, None)?;
        writer.patch(self.id, self.key, &meta, expiry, &meta.traits, &[]).map(Mutation::new)
    }

    /// It reads first, so that a value that cannot be read is not touched.
    pub(super) fn get_and_touch(self, writer: &mut Writer, expiry: Expiry) -> Result<Item> {
        writer.catalog().check_key_is_local(self.id, self.key)?;
        self.writable(writer, None)?;
        let mut item = self.item(writer)?;
        self.touch(writer, expiry)?;
        item.meta = Meta { traits: item.meta.traits, ..self.newest(writer)?.ok_or(Error::NotFound)? };
        Ok(item)
    }

    pub(super) fn concatenate(
        self,
        writer: &mut Writer,
        end: End,
        bytes: &[u8],
        cas: Option<Cas>,
    ) -> Result<Mutation> {
        let meta = match self.writable(writer, cas) {
            Err(Error::NotFound) => Err(Error::NotStored),
            other => other,
        }?;
        // Clients add nothing in order to make an item durable, and it stays the JSON that it was.
        if bytes.is_empty() {
            return writer.patch(self.id, self.key, &meta, meta.expiry, &meta.traits, &[]).map(Mutation::new);
        }
        let size = meta.size as usize;
        self.check_size(writer, size + bytes.len(), meta.xattrs())?;
        let range = match end {
            End::Front => 0..0,
            End::Back => size..size,
        };
        let xattrs = meta.xattrs().clone();
        let traits = Traits { content: Content::Unchecked, flags: meta.flags(), xattrs, array_end: None };
        let splice = Splice { range, text: bytes.to_vec() };
        writer.patch(self.id, self.key, &meta, meta.expiry, &traits, &[splice]).map(Mutation::new)
    }

    pub(super) fn count(self, writer: &mut Writer, delta: Delta, options: CounterOptions) -> Result<Counter> {
        let newest = self.newest(writer)?;
        let live = newest.as_ref().filter(|meta| meta.is_live(writer.now()));
        self.admit(writer, live, StoreSemantics::Upsert, options.cas)?;
        let value = match (live, delta) {
            (None, _) => options.initial.ok_or(Error::NotFound)?,
            (Some(_), Delta::Up(delta)) => parse_counter(&self.item(writer)?.value)?.wrapping_add(delta),
            (Some(_), Delta::Down(delta)) => parse_counter(&self.item(writer)?.value)?.saturating_sub(delta),
        };
        let text = value.to_string();
        let (flags, xattrs) = live.map(|meta| (meta.flags(), meta.xattrs().clone())).unwrap_or_default();
        self.check_size(writer, text.len(), &xattrs)?;
        let expiry = self.expiry(writer, options.expiry, live)?;
        let traits = Traits { content: Content::Json, flags, xattrs, array_end: None };
        let (cas, seq) = writer.put(self.id, self.key, newest.as_ref(), expiry, &traits, text.as_bytes())?;
        Ok(Counter { value, cas, seq })
    }

    pub(super) fn lock(self, writer: &mut Writer, time: Duration) -> Result<Item> {
        writer.catalog().check_key_is_local(self.id, self.key)?;
        let version = self.writable(writer, None)?.cas;
        let mut item = self.item(writer)?;
        item.meta.cas = writer.issue_cas();
        self.locks.lock(self.id, self.key, version, item.meta.cas, time, writer.now());
        Ok(item)
    }

    pub(super) fn unlock(self, writer: &Writer, cas: Cas) -> Result<()> {
        let meta = self.newest(writer)?.filter(|meta| meta.is_live(writer.now())).ok_or(Error::NotFound)?;
        if self.locks.holder(self.id, self.key, &meta, writer.now()).ok_or(Error::NotLocked)? != cas {
            return Err(Error::Locked);
        }
        self.locks.unlock(self.id, self.key);
        Ok(())
    }
}

fn parse_counter(value: &[u8]) -> Result<u64> {
    str::from_utf8(value.trim_ascii()).ok().and_then(|text| text.parse().ok()).ok_or(Error::NotACounter)
}

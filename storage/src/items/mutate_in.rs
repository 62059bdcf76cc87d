//! What a sub-document mutation means for the item as a whole: creation, tombstones, expiry and limits.

use bytes::Bytes;

use super::expiry::{as_of, tombstone_traits};
use super::slot::Slot;
use super::{MutateOptions, StoreSemantics};
use crate::engine::Writer;
use crate::item::Content;
use crate::subdoc::{BodyChange, Document, MutateSpec, Mutations};
use crate::{Cas, Error, Meta, Removal, Result};

/// The version that a [`mutate_in`](crate::Collection::mutate_in) made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MutateResult {
    /// Its CAS.
    pub cas: Cas,
    /// Its position among all of the store's changes.
    pub seq: u64,
    /// The length of its value.
    pub size: usize,
    /// Whether it is a tombstone.
    pub deleted: bool,
    /// For each spec in order, the new value if it is a counter.
    pub counters: Vec<Option<i64>>,
}

impl Slot<'_> {
    pub(crate) fn mutate_in(
        self,
        writer: &mut Writer,
        specs: &[MutateSpec],
        options: MutateOptions,
    ) -> Result<MutateResult> {
        let mutations = Mutations::new(specs, options.semantics != StoreSemantics::Replace)?;
        check_options(options, &mutations)?;
        let now = writer.now();
        let newest = self.newest(writer)?;
        let live = newest.as_ref().filter(|meta| meta.is_live(now));
        let existing =
            if options.access_deleted || options.create_as_deleted { newest.as_ref() } else { live };
        self.admit(writer, existing, options.semantics, options.cas)?;
        if options.revive && live.is_some() {
            return Err(Error::NotDeleted);
        }

        let read = || self.item(writer);
        let mut document =
            existing.map_or_else(Document::blank, |meta| Document::stored(as_of(meta.clone(), now), &read));
        document.bucket_uuid = writer.catalog().bucket_uuid(self.id)?;
        let removal = match existing {
            Some(_) => document.meta.removal().filter(|_| !options.revive),
            None => options.create_as_deleted.then_some(Removal::Delete),
        };
        // Only a live version has a body for splices to apply to.
        let new_body = match existing {
            None if removal.is_none() => Some(mutations.empty_body()),
            _ => live.is_none().then(Bytes::new),
        };
        let outline = live.and_then(|meta| writer.outlines().get(meta.cas));
        let mut new = mutations.run(&document, outline, new_body, writer.next_stamp())?;

        new.traits.flags = options.flags.unwrap_or(new.traits.flags);
        if mutations.deletes_document() {
            new.traits = tombstone_traits(&new.traits, Removal::Delete);
        } else if let Some(removal) = removal {
            if new.size > 0 {
                return Err(Error::TombstoneWithValue);
            }
            new.traits.content = Content::Tombstone(removal);
        }
        self.check_size(writer, new.size, &new.traits.xattrs)?;
        let deleted = matches!(new.traits.content, Content::Tombstone(_));
        let expiry = if deleted {
            0
        } else {
            self.expiry(writer, options.expiry, live.filter(|_| options.preserve_expiry))?
        };

        let base = || -> Result<&Meta> { live.ok_or(Error::NotFound) };
        let (cas, seq) = match &new.body {
            BodyChange::Appended(elements) => {
                writer.append(self.id, self.key, base()?, expiry, &new.traits, elements)
            }
            BodyChange::Spliced(splices) => {
                writer.patch(self.id, self.key, base()?, expiry, &new.traits, splices)
            }
            BodyChange::Replaced(value) => {
                writer.put(self.id, self.key, newest.as_ref(), expiry, &new.traits, value)
            }
        }?;
        if let Some(old) = live {
            writer.outlines_mut().remove(old.cas);
        }
        if let Some(outline) = new.outline.filter(|_| !deleted) {
            writer.outlines_mut().insert(cas, outline);
        }
        Ok(MutateResult { cas, seq, size: new.size, deleted, counters: new.counters })
    }
}

fn check_options(options: MutateOptions, mutations: &Mutations) -> Result<()> {
    let conflict = if options.create_as_deleted && mutations.names_body() {
        "create_as_deleted allows only xattr paths"
    } else if options.revive && options.create_as_deleted {
        "revive and create_as_deleted exclude each other"
    } else if options.revive && !options.access_deleted {
        "revive needs access_deleted"
    } else {
        return Ok(());
    };
    Err(Error::InvalidArgument(conflict))
}

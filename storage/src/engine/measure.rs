//! Measures a writer's changes for the store's observer.

use super::{Engine, Writer};
use crate::catalog::CollectionId;
use crate::item::{Content, Traits};
use crate::traffic::{Outcome, Tap, changed_bytes, changed_xattr_bytes};
use crate::{Error, Meta, Result};

/// What a write does to the value.
pub(super) enum Edit<'a> {
    Whole(&'a [u8]),
    /// It adds this many bytes.
    Part(usize),
}

impl Engine {
    pub fn with_tap<T>(&self, f: impl FnOnce(&mut Option<Tap>) -> T) -> T {
        f(&mut self.writing.lock().tap)
    }
}

impl Writer<'_> {
    /// Passes on a check's result, and notes a refusal that the observer wants to hear of.
    #[inline]
    pub fn checked(&mut self, collection: CollectionId, key: &[u8], result: Result<()>) -> Result<()> {
        result.inspect_err(|error| match error {
            Error::CasMismatch => self.note(collection, key, Outcome::CasMismatch),
            Error::ValueTooLarge { .. } => self.note(collection, key, Outcome::TooLarge),
            _ => {}
        })
    }

    /// What a write of `size` bytes comes to. It must not have been made yet.
    #[inline(never)]
    pub(super) fn measure(
        &self,
        (collection, key): (CollectionId, &[u8]),
        previous: Option<&Meta>,
        (traits, size): (&Traits, usize),
        edit: Edit<'_>,
        weight: u32,
    ) -> Outcome {
        if matches!(traits.content, Content::Tombstone(_)) {
            return Outcome::Removed { weight };
        }
        let live = previous.filter(|meta| meta.is_live(self.now()));
        let in_value = match edit {
            Edit::Part(bytes) => bytes,
            // A version that cannot be read has nothing in common with the new one.
            Edit::Whole(new) => live.and_then(|_| self.item(collection, key).ok()?).map_or(size, |old| {
                let are_json = old.meta.traits.content == Content::Json && traits.content == Content::Json;
                changed_bytes(&old.value, new, are_json)
            }),
        };
        Outcome::Stored {
            weight,
            is_new: live.is_none(),
            changed_bytes: in_value + changed_xattr_bytes(live.map(Meta::xattrs), &traits.xattrs),
            item_bytes: size + traits.xattrs.user_size() + traits.xattrs.system_size(),
        }
    }

    pub(super) fn note(&mut self, collection: CollectionId, key: &[u8], outcome: Outcome) {
        if let Some(tap) = self.tap() {
            tap.note(collection, key, outcome);
        }
    }
}

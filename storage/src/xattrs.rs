//! Extended attributes: named JSON values kept beside an item's body.
//!
//! They are stored one after another, in the order they were first set: the name's length as a `u8`,
//! the name, the value's length as a little-endian `u32`, and the value.

use bytes::Bytes;

use crate::limits::MAX_XATTR_NAME_BYTES;
use crate::{Error, Result};

/// An item's extended attributes. Names that start with `_` are system xattrs.
#[derive(Clone, Debug, Default, Eq)]
pub struct Xattrs(Bytes);

impl PartialEq for Xattrs {
    /// Every put compares these, and `memcmp` can be very slow on the dangling pointer of an empty slice.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && (self.0.is_empty() || self.0 == other.0)
    }
}

impl Xattrs {
    /// Takes back what [`Self::stored`] gave.
    pub(crate) fn from_stored(bytes: Bytes) -> Self {
        Self(bytes)
    }

    /// The bytes that the engine keeps: empty when there are no xattrs.
    pub(crate) fn stored(&self) -> &[u8] {
        &self.0
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its JSON value, in the order they were first set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = self.stored();
        std::iter::from_fn(move || {
            let (&name_length, entry) = rest.split_first()?;
            let (name, entry) = entry.split_at_checked(name_length.into())?;
            let (value_length, entry) = entry.split_first_chunk()?;
            let (value, after) = entry.split_at_checked(u32::from_le_bytes(*value_length) as usize)?;
            rest = after;
            Some((str::from_utf8(name).ok()?, value))
        })
    }

    /// The JSON value of the xattr called `name`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().find(|&(other, _)| other == name).map(|(_, value)| value)
    }

    /// The bytes of user names and values, which count towards the value's limit.
    pub fn user_size(&self) -> usize {
        self.size_of(|name| !is_system(name))
    }

    /// The bytes of system names and values, which have a limit of their own.
    pub fn system_size(&self) -> usize {
        self.size_of(is_system)
    }

    /// Adds or replaces one. The name has passed [`check_name`], and the value is JSON.
    pub(crate) fn set(&mut self, name: &str, value: &[u8]) {
        let added = self.get(name).is_none().then_some((name, value));
        let kept = self.iter().map(|entry| if entry.0 == name { (name, value) } else { entry });
        *self = Self::encode(kept.chain(added));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        *self = Self::encode(self.iter().filter(|&(other, _)| other != name));
    }

    /// The ones that outlive the item, on its tombstone.
    pub(crate) fn system_only(&self) -> Self {
        Self::encode(self.iter().filter(|&(name, _)| is_system(name)))
    }

    fn size_of(&self, counts: impl Fn(&str) -> bool) -> usize {
        self.iter().filter(|(name, _)| counts(name)).map(|(name, value)| name.len() + value.len()).sum()
    }

    fn encode<'a>(entries: impl Iterator<Item = (&'a str, &'a [u8])>) -> Self {
        let mut stored = Vec::new();
        for (name, value) in entries {
            stored.push(name.len() as u8);
            stored.extend_from_slice(name.as_bytes());
            stored.extend_from_slice(&(value.len() as u32).to_le_bytes());
            stored.extend_from_slice(value);
        }
        Self(stored.into())
    }
}

pub(crate) fn is_system(name: &str) -> bool {
    name.starts_with('_')
}

/// Whether the name belongs to an xattr that is worked out when asked for, and never stored.
pub(crate) fn is_virtual(name: &str) -> bool {
    name.starts_with('$')
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let starts_well = match name.as_bytes() {
        [] => false,
        [b'_' | b'$', rest @ ..] => !rest.is_empty(),
        [first, ..] => !first.is_ascii_punctuation() && !first.is_ascii_control(),
    };
    if starts_well && name.len() <= MAX_XATTR_NAME_BYTES && !name.contains('\0') {
        Ok(())
    } else {
        Err(Error::InvalidXattrName { name: name.to_owned(), limit: MAX_XATTR_NAME_BYTES })
    }
}

//! Extended attributes: named JSON values kept beside an item's body.

use bytes::Bytes;

/// An item's extended attributes. Names that start with `_` are system xattrs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Xattrs(Bytes);

impl Xattrs {
    /// Takes back what [`Self::stored`] gave.
    pub(crate) fn from_stored(bytes: Bytes) -> Self {
        Self(bytes)
    }

    /// The bytes that the engine keeps: empty when there are no xattrs.
    pub(crate) fn stored(&self) -> &[u8] {
        &self.0
    }
}

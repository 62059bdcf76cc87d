//! The stored form of [`Traits`], which the log and segments share.

use bytes::Bytes;

use crate::codec::{Reader, put_sized, put_varint};
use crate::item::{ArrayEnd, Content, Traits};
use crate::{Removal, Xattrs};

/// A content's code is its position here.
const CONTENTS: [Content; 6] = [
    Content::Json,
    Content::Binary,
    Content::Unchecked,
    Content::Tombstone(Removal::Delete),
    Content::Tombstone(Removal::Expiry),
    Content::Tombstone(Removal::Eviction),
];

impl Traits {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(
            (0..).zip(CONTENTS).find_map(|(code, content)| (content == self.content).then_some(code as u8)),
        );
        put_varint(out, self.flags.into());
        put_varint(out, self.tail() as u64);
        if let Some(array) = &self.array_end {
            put_sized(out, array.path.as_bytes());
        }
        put_sized(out, self.xattrs.stored());
    }

    pub fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        let content = *CONTENTS.get(usize::from(reader.byte()?))?;
        let flags = reader.small()?;
        let array_end = match reader.small()? {
            0 => None,
            tail => Some(ArrayEnd { path: str::from_utf8(reader.sized()?).ok()?.into(), tail }),
        };
        let xattrs = Xattrs::from_stored(Bytes::copy_from_slice(reader.sized()?));
        Some(Self { content, flags, xattrs, array_end })
    }

    /// How far from the value's end array elements go, or 0 if no array is known.
    #[inline]
    pub fn tail(&self) -> usize {
        self.array_end.as_ref().map_or(0, |array| array.tail as usize)
    }
}

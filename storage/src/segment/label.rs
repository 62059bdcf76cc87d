//! A segment's label. It lies between the pages and the index, so that the pages outlive a lost tail.

use super::SegmentInfo;
use crate::catalog::{CollectionId, CollectionInfo};
use crate::codec::{put_sized, put_varint};
use crate::expiries::Expiries;
use crate::label;

pub(crate) struct Label<'a> {
    pub info: SegmentInfo,
    /// `None` for the checkpoints.
    pub collection: Option<CollectionInfo>,
    /// A second copy of the stored schema.
    pub(super) schema: &'a [u8],
    /// Where it starts in the file, which is where the pages end.
    pub(super) at: usize,
}

impl<'a> Label<'a> {
    /// The stored label, which `footer_len` more bytes of the segment are to follow.
    pub(super) fn encode(&self, footer_len: usize) -> Vec<u8> {
        let (info, mut body) = (&self.info, Vec::new());
        let small = [
            info.collection.0,
            info.partition,
            info.expiries.first,
            info.expiries.last,
            info.removals.first,
            info.removals.last,
        ]
        .map(u64::from);
        let large = [
            info.offset,
            info.entries,
            info.last_seq,
            info.tombstones,
            info.span.0,
            info.span.1,
            info.lasting,
        ];
        small.into_iter().chain(large).for_each(|number| put_varint(&mut body, number));
        put_varint(&mut body, footer_len as u64);
        put_sized(&mut body, self.schema);
        self.collection.iter().for_each(|collection| collection.encode(&mut body));
        label::wrap(info.file, self.at as u64, &body)
    }

    /// The intact label at `at` in the `bytes` of the file with this number.
    pub(super) fn read(file: u64, bytes: &'a [u8], at: usize) -> Option<Self> {
        let (mut body, end) = label::unwrap(file, bytes, at)?;
        let mut info = SegmentInfo {
            collection: CollectionId(body.small()?),
            partition: body.small()?,
            expiries: Expiries { first: body.small()?, last: body.small()? },
            removals: Expiries { first: body.small()?, last: body.small()? },
            offset: body.varint().filter(|&offset| offset <= at as u64)?,
            entries: body.varint()?,
            last_seq: body.varint()?,
            tombstones: body.varint()?,
            span: (body.varint()?, body.varint()?),
            lasting: body.varint()?,
            // The rules that it has had are lost with the manifest.
            rules_seq: 0,
            file,
            len: 0,
        };
        info.len = (end as u64 - info.offset).checked_add(body.varint()?)?;
        Some(Self { info, schema: body.sized()?, collection: CollectionInfo::decode(&mut body), at })
    }

    /// The intact labels in a file from `from` on.
    pub fn search(file: u64, bytes: &'a [u8], from: usize) -> impl Iterator<Item = Self> {
        let marks = memchr::memmem::find_iter(bytes.get(from..).unwrap_or_default(), label::MARK);
        marks.filter_map(move |at| Self::read(file, bytes, from + at))
    }
}

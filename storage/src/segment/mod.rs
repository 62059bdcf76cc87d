//! Segments: immutable, key-sorted, columnar runs of versions. `docs/format.md` gives the bytes.
//!
//! A segment holds one partition of one collection, as *pages* of up to 32 versions. A page holds its
//! rows as *frames* of up to 32, and a frame holds each column as packed integers.

mod array_split;
mod bloom;
mod cache;
mod column;
mod cursor;
mod frame;
mod guide;
mod ints;
mod label;
mod output;
mod page_reader;
mod page_writer;
mod reader;
mod salvage;
mod schema;
mod texts;
mod writer;
mod zone;

use serde::{Deserialize, Serialize};

pub(crate) use bloom::KeyHash;
pub(crate) use cache::PageCache;
pub(crate) use cursor::SegmentCursor;
pub(crate) use ints::set_bits;
pub(crate) use label::Label;
pub(crate) use output::{MAGIC, Output, file_name};
pub(crate) use reader::Segment;
pub(crate) use salvage::Salvager;
pub(crate) use writer::SegmentWriter;
pub use zone::Zone;

use crate::catalog::CollectionId;
use crate::expiries::Expiries;
use crate::partition::Partition;

/// What the manifest knows of a segment: where it is, and enough to skip it without opening it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentInfo {
    pub collection: CollectionId,
    pub partition: Partition,
    pub file: u64,
    pub offset: u64,
    pub len: u64,
    pub entries: u64,
    pub last_seq: u64,
    pub tombstones: u64,
    pub expiries: Expiries,
    /// The rules up to this sequence number are folded in.
    pub rules_seq: u64,
    /// How many of its versions are neither tombstones nor have an expiry, and when the others are removed.
    pub lasting: u64,
    pub removals: Expiries,
    /// The first and last sequence numbers of the sealed changes that it stands for, which give its order.
    pub span: (u64, u64),
}

impl SegmentInfo {
    /// What no other segment of the store ever has.
    pub fn place(&self) -> (u64, u64) {
        (self.file, self.offset)
    }
}

/// The columns that hold a page's metadata, in their stored order.
#[derive(Clone, Copy)]
enum HeadColumn {
    Seq,
    /// The CAS less the sequence number, rotated past the low bits that the two share.
    CasLessSeq,
    Rev,
    Size,
    Expiry,
    Traits,
    Form,
    Base,
    Elements,
}

const HEAD_COLUMNS: usize = HeadColumn::Elements as usize + 1;
/// Set in the form column if every element has a `ts` in UTC, and none is earlier than the one before.
const IN_TIME_ORDER: i64 = 4;
/// A page's keys are stored as numbers if they differ only in this many digits at their end, or fewer.
const MAX_KEY_DIGITS: usize = 8;
/// The lengths of the pages, the index's keys, the Bloom filter and the schema, the number of pages, and
/// a checksum of all that follows the pages.
const TRAILER_LEN: usize = 5 * 8 + 4;
/// For each page, where it ends and where its separator key ends, as numbers of this many bytes.
const INDEX_NUMBER_LEN: usize = 5;
const INDEX_ENTRY_LEN: usize = 2 * INDEX_NUMBER_LEN;

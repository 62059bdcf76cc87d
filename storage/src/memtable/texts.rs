//! Numbers the short texts among a memtable's operations, so that each is written once.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::codec::word_at;
use crate::row::tag;

/// Longer texts seldom repeat, and are not given numbers.
const MAX_NUMBERED: usize = 64;
/// Up to this long, a text is its own key.
const MAX_INLINE: usize = 15;

/// For each length, a mask of that many bytes.
static FIRST_BYTES: [u128; MAX_INLINE + 1] = {
    let (mut masks, mut len) = ([0; MAX_INLINE + 1], 0);
    while len <= MAX_INLINE {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// The text and its length if they fit, so that a match needs no look at the operations; otherwise a hash.
type Key = [u64; 2];

#[derive(Default)]
pub(super) struct Texts {
    /// Where each numbered text is among the operations.
    pub spans: Vec<i64>,
    numbers: HashTable<(Key, u32)>,
    hasher: foldhash::fast::RandomState,
}

impl Texts {
    #[inline]
    pub fn memory(&self) -> usize {
        48 * self.spans.len()
    }

    #[inline(always)]
    fn key(&self, source: &[u8], span: i64) -> Option<Key> {
        let range = tag::span_range(span);
        let len = range.len();
        if len > MAX_INLINE {
            return (len <= MAX_NUMBERED)
                .then(|| [self.hasher.hash_one(source.get(range)), (len as u64) << 56]);
        }
        let both = match source.get(range.start..range.start + 16).and_then(<[u8]>::first_chunk) {
            Some(both) => u128::from_le_bytes(*both),
            None => {
                u128::from(word_at(source, range.start)) | u128::from(word_at(source, range.start + 8)) << 64
            }
        };
        let text = both & FIRST_BYTES[len];
        Some([text as u64, (text >> 64) as u64 | (len as u64) << 56])
    }

    #[inline(always)]
    fn hash(hasher: &impl BuildHasher, key: Key) -> u64 {
        hasher.hash_one((key[0], key[1]))
    }

    /// The number of the text at `span` of `source`, if it has one.
    #[inline(always)]
    pub fn find(&self, source: &[u8], span: i64, ops: &[u8]) -> Option<u32> {
        let key = self.key(source, span)?;
        let text = tag::span_range(span);
        let is_text = |&(other, number): &(Key, u32)| {
            other == key
                && (text.len() <= MAX_INLINE
                    || ops.get(tag::span_range(self.spans[number as usize])) == source.get(text.clone()))
        };
        self.numbers.find(Self::hash(&self.hasher, key), is_text).map(|&(_, number)| number)
    }

    /// Gives the next number to the text at `span` of the operations, unless it is long.
    pub fn add(&mut self, ops: &[u8], span: i64) {
        if let Some(key) = self.key(ops, span) {
            let hash = |&(key, _): &(Key, u32)| Self::hash(&self.hasher, key);
            let entry = (key, self.spans.len() as u32);
            self.numbers.insert_unique(hash(&entry), entry, hash);
            self.spans.push(span);
        }
    }

    pub fn truncate(&mut self, len: usize, ops: &[u8]) {
        while self.spans.len() > len
            && let Some(key) = self.spans.pop().and_then(|span| self.key(ops, span))
        {
            let is_last = |&(_, number): &(Key, u32)| number as usize == self.spans.len();
            if let Ok(slot) = self.numbers.find_entry(Self::hash(&self.hasher, key), is_last) {
                slot.remove();
            }
        }
    }
}

//! A page's dictionary: each different text once, under zstd when that pays.
//!
//! Stored as the count, the plain length, and the length and bytes of either the plain or the compressed
//! form. The plain form is each text's length and bytes.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use zstd::bulk::{Compressor, Decompressor};

use crate::codec::{Reader, put_sized, put_varint};
use crate::row::tag;

/// Less than this is left plain: zstd would save little and slow every read.
const WORTH_COMPRESSING: usize = 256;
/// More than any page holds; it bounds what a damaged length can make a reader allocate.
const MAX_PLAIN: usize = 128 << 20;

#[derive(Default)]
pub(super) struct TextsWriter {
    plain: Vec<u8>,
    ranges: Vec<Range<usize>>,
    numbers: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    compressor: Option<Compressor<'static>>,
}

impl TextsWriter {
    pub fn len(&self) -> usize {
        self.plain.len()
    }

    /// The number of `text`, which is added if it is new. `guess` may be anything; if right, it saves a search.
    #[inline(never)]
    pub fn number(&mut self, text: &[u8], guess: i64) -> i64 {
        match self.ranges.get(guess as usize) {
            Some(range) if crate::codec::same_bytes(&self.plain[range.clone()], text) => guess,
            _ => self.search(text),
        }
    }

    fn search(&mut self, text: &[u8]) -> i64 {
        let known = |&number: &u32| &self.plain[self.ranges[number as usize].clone()];
        let next = self.ranges.len() as u32;
        let hash = self.hasher.hash_one(text);
        let entry = self.numbers.entry(
            hash,
            |other| known(other) == text,
            |other| self.hasher.hash_one(known(other)),
        );
        let number = *entry.or_insert(next).get();
        if number == next {
            put_sized(&mut self.plain, text);
            self.ranges.push(self.plain.len() - text.len()..self.plain.len());
        }
        number.into()
    }

    /// Writes the dictionary and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> std::io::Result<()> {
        put_varint(out, self.ranges.len() as u64);
        put_varint(out, self.plain.len() as u64);
        let mut compressed = None;
        if self.plain.len() >= WORTH_COMPRESSING {
            let compressor = match &mut self.compressor {
                Some(compressor) => compressor,
                None => self.compressor.insert(Compressor::new(1)?),
            };
            compressed = Some(compressor.compress(&self.plain)?)
                .filter(|bytes| bytes.len() < self.plain.len() / 8 * 7);
        }
        put_sized(out, compressed.as_ref().unwrap_or(&self.plain));
        self.plain.clear();
        self.ranges.clear();
        self.numbers.clear();
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct TextsReader {
    /// Where each text is in [`Self::bytes`].
    pub spans: Vec<i64>,
    /// Where the plain form starts in the page, unless it is in `inflated`.
    start: Option<usize>,
    inflated: Vec<u8>,
    decompressor: Option<Decompressor<'static>>,
}

impl TextsReader {
    pub fn open(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let (count, plain_len, stored) = (reader.count()?, reader.count()?, reader.sized()?);
        self.start = (stored.len() == plain_len).then_some(reader.at - stored.len());
        let mut plain = Reader::new(stored);
        if self.start.is_none() {
            let decompressor = match &mut self.decompressor {
                Some(decompressor) => decompressor,
                None => self.decompressor.insert(Decompressor::new().ok()?),
            };
            self.inflated.clear();
            self.inflated.reserve(plain_len.min(MAX_PLAIN));
            decompressor.decompress_to_buffer(stored, &mut self.inflated).ok()?;
            plain = Reader::new(&self.inflated);
        }
        self.spans.clear();
        for _ in 0..count {
            let len = plain.sized()?.len();
            self.spans.push(tag::span(plain.at - len, len));
        }
        Some(())
    }

    pub fn skip(reader: &mut Reader<'_>) -> Option<()> {
        reader.count().and(reader.count()).and(reader.sized()).map(drop)
    }

    /// What the spans point into, given the page that `open` read.
    #[inline]
    pub fn bytes<'a>(&'a self, page: &'a [u8]) -> &'a [u8] {
        self.start.map_or(&self.inflated, |start| &page[start..])
    }

    pub fn memory(&self) -> usize {
        self.inflated.capacity() + size_of_val(&self.spans[..])
    }
}

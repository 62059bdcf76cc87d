//! An open segment: finds a key's page, and checks each part the first time that it is used.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

use super::guide::Guide;
use super::salvage::Survey;
use super::schema::Schema;
use super::{INDEX_ENTRY_LEN, INDEX_NUMBER_LEN, KeyHash, Output, SegmentInfo, TRAILER_LEN};
use crate::codec::{HEADER_LEN, Reader, checksum_passes, word_at};
use crate::columns::{Find, Level, Memos};
use crate::damage::MISSING;
use crate::{Error, KeyRange, Result};

pub(crate) struct Segment {
    pub info: SegmentInfo,
    /// No other segment in the process ever has it.
    pub(super) serial: u64,
    path: Arc<PathBuf>,
    /// Its part of the file, or why that is not to be had.
    bytes: Result<Bytes, &'static str>,
    /// As much of the whole file as there is.
    pub file: Bytes,
    footer: OnceLock<Option<Footer>>,
    known_damage: Mutex<Option<String>>,
    survey: OnceLock<Box<Survey>>,
    /// Only if it is not in a file.
    pub memos: Option<Memos>,
}

pub(super) struct Footer {
    index_start: usize,
    separators_start: usize,
    bloom: Range<usize>,
    pub schema: Schema,
    /// For each page, 0 until its checksum has passed, and then a count of visits for the cache.
    visits: Box<[AtomicU8]>,
    guide: Guide,
}

/// A segment whose footer has been checked.
#[derive(Clone, Copy)]
pub(super) struct Opened<'a> {
    segment: &'a Segment,
    pub bytes: &'a [u8],
    pub footer: &'a Footer,
}

impl Segment {
    /// `file` is the whole of the file that `info` names, unless it is missing.
    pub fn new(info: SegmentInfo, path: Arc<PathBuf>, file: Option<Bytes>) -> Self {
        let bytes = file.as_ref().ok_or(MISSING).and_then(|file| {
            let end = info.offset.checked_add(info.len).filter(|&end| end <= file.len() as u64);
            let end = end.ok_or("it is shorter than the manifest says")?;
            Ok(file.slice(info.offset as usize..end as usize))
        });
        let (file, known_damage) =
            (file.unwrap_or_default(), Mutex::new(bytes.as_ref().err().map(|&why| why.into())));
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self {
            info,
            serial: MADE.fetch_add(1, Ordering::Relaxed),
            path,
            bytes,
            file,
            footer: OnceLock::new(),
            known_damage,
            survey: OnceLock::new(),
            memos: None,
        }
    }

    /// The one segment that has been written to an output in memory.
    pub fn in_memory(info: SegmentInfo, mut output: Output<'_>) -> Self {
        let bytes = std::mem::take(&mut output.buffer).into_boxed_slice().into();
        Self { memos: Some(Memos::default()), ..Self::new(info, Arc::default(), Some(bytes)) }
    }

    pub fn pages(&self) -> Result<usize> {
        Ok(self.open()?.pages())
    }

    pub fn zone(&self, level: Level, find: &dyn Fn(&[u8]) -> Find) -> Result<Option<super::Zone>> {
        Ok(self.open()?.footer.schema.zone(level, find))
    }

    /// Whether all of its bytes are there, right or wrong.
    pub fn is_whole(&self) -> bool {
        self.bytes.is_ok()
    }

    /// The shapes of its rows.
    pub fn shapes(&self) -> Result<&[Arc<crate::row::Shape>]> {
        Ok(self.open()?.footer.schema.shapes())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The first damage that has been met in it.
    pub fn known_damage(&self) -> Option<String> {
        self.known_damage.lock().clone()
    }

    pub fn set_known_damage(&self, problem: Option<String>) {
        *self.known_damage.lock() = problem;
    }

    /// Verifies every checksum, the first time that it is called.
    pub fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Box::new(Survey::of(self)))
    }

    /// Whether the page for `key` is intact, and the next is damaged but lies wholly past `range`.
    #[cold]
    pub fn is_damaged_only_past(&self, key: &[u8], range: &KeyRange) -> bool {
        self.open().is_ok_and(|opened| {
            let page = opened.page_for(key);
            let separator = opened.bytes[opened.footer.separators_start..].get(opened.span(1, page));
            page + 1 < opened.pages()
                && separator.is_some_and(|separator| !range.reaches(separator))
                && opened.page(page).is_ok()
                && opened.page(page + 1).is_err()
        })
    }

    /// Whether its file holds nothing else, live or dead.
    pub fn has_own_file(&self) -> bool {
        self.file.len() as u64 == self.info.len + HEADER_LEN as u64
    }

    /// False only if the segment certainly has no version of the key.
    #[inline]
    pub fn may_hold(&self, hash: KeyHash) -> Result<bool> {
        let opened = self.open()?;
        Ok(hash.may_be_in(&opened.bytes[opened.footer.bloom.clone()]))
    }

    /// Notes damage, and gives the error that names it.
    #[cold]
    pub fn damage(&self, detail: impl Into<String>) -> Error {
        let detail = detail.into();
        self.known_damage.lock().get_or_insert_with(|| detail.clone());
        Error::damaged(&self.path, detail)
    }

    #[inline]
    pub(super) fn open(&self) -> Result<Opened<'_>> {
        let bytes = self.bytes.as_ref().map_err(|&detail| self.damage(detail))?;
        let footer = self.footer.get_or_init(|| Footer::read(bytes)).as_ref();
        Ok(Opened {
            segment: self,
            bytes,
            footer: footer.ok_or_else(|| self.damage("an index fails its checksum"))?,
        })
    }
}

impl Footer {
    fn read(bytes: &[u8]) -> Option<Self> {
        let trailer = bytes.len().checked_sub(TRAILER_LEN)?;
        let mut reader = Reader { source: bytes, at: trailer };
        let mut len = || usize::try_from(reader.u64()?).ok().filter(|&len| len <= trailer);
        let (index_start, pages, separators_len, bloom_len, schema_len) =
            (len()?, len()?, len()?, len()?, len()?);
        let separators_start = index_start + pages * INDEX_ENTRY_LEN;
        let bloom = separators_start + separators_len..separators_start + separators_len + bloom_len;
        let checksum = crc32fast::hash(&bytes[index_start..reader.at]);
        if pages == 0 || bloom.end + schema_len != trailer || !checksum_passes(reader.u32()?, checksum) {
            return None;
        }
        let schema = Schema::decode(&bytes[bloom.end..trailer])?;
        let visits = (0..pages).map(|_| AtomicU8::new(0)).collect();
        Some(Self { index_start, separators_start, bloom, schema, visits, guide: Guide::default() })
    }
}

impl<'a> Opened<'a> {
    /// Where the pages end, and the label starts.
    pub fn pages_len(self) -> usize {
        self.span(0, self.pages() - 1).end
    }

    pub fn stored_schema(self) -> &'a [u8] {
        &self.bytes[self.footer.bloom.end..self.bytes.len() - TRAILER_LEN]
    }

    pub fn pages(self) -> usize {
        self.footer.visits.len()
    }

    /// One of the index's two lists of ends, as the range that belongs to `page`.
    #[inline]
    fn span(self, list: usize, page: usize) -> Range<usize> {
        let start = self.footer.index_start + list * INDEX_NUMBER_LEN;
        let end_of = |page| {
            (word_at(self.bytes, start + page * INDEX_ENTRY_LEN) % (1 << (8 * INDEX_NUMBER_LEN))) as usize
        };
        page.checked_sub(1).map_or(0, end_of)..end_of(page)
    }

    /// The page that has `key`, if any does.
    pub fn page_for(self, key: &[u8]) -> usize {
        let separators = &self.bytes[self.footer.separators_start..];
        let separator = |page| separators.get(self.span(1, page)).unwrap_or_default();
        let unsure = self.footer.guide.narrow(key, self.pages() - 1, separator);
        let (mut page, mut candidates) = (unsure.start, unsure.len() + 1);
        while candidates > 1 {
            let half = candidates / 2;

            page = std::hint::select_unpredictable(separator(page + half - 1) <= key, page + half, page);
            candidates -= half;
        }
        page
    }

    /// Where a page is, once its checksum has passed.
    #[inline]
    pub fn page(self, page: usize) -> Result<Range<usize>> {
        let span = self.span(0, page);
        let visits = &self.footer.visits[page];
        if visits.load(Ordering::Relaxed) == 0 {
            let stored = self.bytes.get(span.clone()).and_then(<[u8]>::split_first_chunk);
            if stored.is_none_or(|(checksum, rest)| {
                !checksum_passes(u32::from_le_bytes(*checksum), crc32fast::hash(rest))
            }) {
                let offset = self.segment.info.offset.saturating_add(span.start as u64);
                return Err(self.segment.damage(format!("the page at byte {offset} fails its checksum")));
            }
            visits.store(1, Ordering::Relaxed);
        }
        Ok(span)
    }

    /// Counts a visit to a checked page. Returns true, and counts anew, at every `period`th.
    #[inline]
    pub fn count_visit(self, page: usize, period: u8) -> bool {
        let visits = &self.footer.visits[page];
        let count = visits.load(Ordering::Relaxed);
        visits.store(if count >= period { 1 } else { count + 1 }, Ordering::Relaxed);
        count >= period
    }
}

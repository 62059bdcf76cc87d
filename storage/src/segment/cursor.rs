//! A position in a segment, and the version there.

use std::cell::RefCell;
use std::ops::{Bound, Range};
use std::sync::Arc;

use super::cache::Items;
use super::page_reader::PageReader;
use super::{PageCache, Segment};
use crate::version::{Head, RowSink, TextSink};
use crate::{Error, Item, Result};

/// A scan's items are cut from buffers of this size.
const SCAN_BUFFER: usize = 16 << 10;
const POOLED_SCRATCHES: usize = 8;
const POOLED_TEXT_BYTES: usize = 256 << 10;

/// The buffers that reading needs. Each thread keeps a few, so that a get allocates only its result.
#[derive(Default)]
struct Scratch {
    reader: PageReader,
    text: TextSink,
    key: Vec<u8>,
}

thread_local! {
    #[allow(clippy::vec_box, reason = "they are large, and move in and out")]
    static POOL: RefCell<Vec<Box<Scratch>>> = const { RefCell::new(Vec::new()) };
}

/// `None` only while it is being dropped.
struct Pooled(Option<Box<Scratch>>);

impl Pooled {
    fn take() -> Self {
        Self(Some(POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten().unwrap_or_default()))
    }

    #[inline]
    fn get(&mut self) -> &mut Scratch {
        self.0.get_or_insert_default()
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(mut scratch) =
            self.0.take().filter(|scratch| scratch.reader.memory() <= POOLED_TEXT_BYTES)
        {
            scratch.text.release();
            // A thread that is ending has no pool left, and no use for one.
            let _ = POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < POOLED_SCRATCHES {
                    pool.push(scratch);
                }
            });
        }
    }
}

enum Cached {
    NotAsked,
    Absent,
    Present(Items),
}

pub(crate) struct SegmentCursor {
    segment: Arc<Segment>,
    scratch: Pooled,
    page: usize,
    span: Range<usize>,
    entry: usize,
    /// Whether this reads one key only.
    single: bool,
    cached: Cached,
}

impl SegmentCursor {
    /// At the version of `key`, if the segment has one. The cursor cannot advance.
    pub fn at(segment: &Arc<Segment>, key: &[u8]) -> Result<Option<Self>> {
        let (mut cursor, place) = Self::search(segment, key)?;
        let Ok(entry) = place else { return Ok(None) };
        (cursor.entry, cursor.single) = (entry, true);
        cursor.scratch.get().reader.stop_after(entry);
        cursor.scratch.get().key.clear();
        cursor.scratch.get().key.extend_from_slice(key);
        Ok(Some(cursor))
    }

    /// At the first key within `start`, if there is one.
    pub fn from(segment: &Arc<Segment>, start: Bound<&[u8]>) -> Result<Option<Self>> {
        let (key, past) = match start {
            Bound::Included(key) => (key, 0),
            Bound::Excluded(key) => (key, 1),
            Bound::Unbounded => (&[][..], 0),
        };
        let (mut cursor, place) = Self::search(segment, key)?;
        Ok(cursor.move_to(place.map_or_else(|entry| entry, |entry| entry + past))?.then_some(cursor))
    }

    #[inline]
    fn search(segment: &Arc<Segment>, key: &[u8]) -> Result<(Self, Result<usize, usize>)> {
        let opened = segment.open()?;
        let (segment, scratch) = (segment.clone(), Pooled::take());
        let mut cursor =
            Self { segment, scratch, page: 0, span: 0..0, entry: 0, single: false, cached: Cached::NotAsked };
        cursor.open_page(opened.page_for(key))?;
        let place = cursor.scratch.get().reader.search(&opened.bytes[cursor.span.start..], key);
        Ok((cursor, place))
    }

    /// Moves to the next key. After false, the cursor is of no further use.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.move_to(self.entry + 1)
    }

    #[inline]
    fn move_to(&mut self, entry: usize) -> Result<bool> {
        self.entry = entry;
        if entry >= self.scratch.get().reader.entries() {
            if self.page + 1 >= self.segment.open()?.pages() {
                return Ok(false);
            }
            self.open_page(self.page + 1)?;
        }
        let Scratch { reader, key, .. } = self.scratch.get();
        reader.key(&self.segment.open()?.bytes[self.span.start..], self.entry, key);
        Ok(true)
    }

    fn open_page(&mut self, page: usize) -> Result<()> {
        let opened = self.segment.open()?;
        (self.page, self.span, self.entry, self.cached) = (page, opened.page(page)?, 0, Cached::NotAsked);
        // The reader gets the bytes after the page too, so that it can load whole words up to the page's end.
        self.scratch.get().reader.open(&opened.bytes[self.span.start..]).ok_or_else(|| self.malformed())
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.scratch.0.as_ref().map_or(&[], |scratch| &scratch.key)
    }

    #[inline]
    pub fn head(&mut self) -> Result<Head> {
        let page = &self.segment.open()?.bytes[self.span.start..];
        self.scratch.get().reader.head(page, self.entry).ok_or_else(|| self.malformed())
    }

    /// Gives `sink` the version's rows. Call `head` first.
    pub fn visit(&mut self, sink: &mut impl RowSink) -> Result<()> {
        let opened = self.segment.open()?;
        let page = &opened.bytes[self.span.start..];
        self.scratch
            .get()
            .reader
            .visit(page, self.entry, &opened.footer.schema, sink)
            .ok_or_else(|| self.malformed())
    }

    /// The version's rows as text: the value, a fragment, or an encoded delta.
    #[inline]
    pub fn text(&mut self, head: &Head) -> Result<&[u8]> {
        let opened = self.segment.open()?;
        let page = &opened.bytes[self.span.start..];
        let Scratch { reader, text, .. } = self.scratch.get();
        let printed = text.print(head.form, head.meta.traits.tail(), |sink| {
            reader.visit(page, self.entry, &opened.footer.schema, sink)
        });
        printed
            .filter(|text| head.form.needs_base() || text.len() == head.meta.size as usize)
            .ok_or_else(|| malformed(&self.segment))
    }

    /// The item, unless this version is a change to an older one.
    #[inline]
    pub fn item(&mut self, cache: &PageCache) -> Result<Option<Item>> {
        if let Cached::NotAsked = self.cached {
            self.cached = self.ask(cache)?.map_or(Cached::Absent, Cached::Present);
        }
        match &self.cached {
            Cached::Present(items) => Ok(items.get(self.entry).cloned().flatten()),
            _ => self.rebuild(if self.single { 0 } else { SCAN_BUFFER }),
        }
    }

    #[inline]
    fn rebuild(&mut self, spare: usize) -> Result<Option<Item>> {
        let head = self.head()?;
        if head.form.needs_base() {
            return Ok(None);
        }
        self.text(&head)?;
        let Scratch { reader, text, key } = self.scratch.get();
        Ok(Some(text.item(key, head.meta, reader.in_time_order(self.entry), spare)))
    }

    fn ask(&self, cache: &PageCache) -> Result<Option<Items>> {
        let id = (self.segment.info.file, self.segment.info.offset + self.span.start as u64);
        let found = cache.get(id);
        if found.is_some() || !self.segment.open()?.count_visit(self.page, cache.price()) {
            return Ok(found);
        }
        let segment = self.segment.clone();
        let mut all = Self { segment, scratch: Pooled::take(), span: 0..0, cached: Cached::Absent, ..*self };
        all.open_page(self.page)?;
        let entries = 0..all.scratch.get().reader.entries();
        let mut bytes = 0;
        for entry in entries.clone() {
            all.move_to(entry)?;
            let size = all.head()?.meta.size as usize;
            bytes += all.key().len() + size + 4 * (all.scratch.get().reader.elements(entry) + 1);
        }
        if !cache.fits(bytes) {
            return Ok(None);
        }
        let items: Items = entries
            .map(|entry| all.move_to(entry).and_then(|_| all.rebuild(bytes)))
            .collect::<Result<_>>()?;
        cache.insert(id, items.clone());
        Ok(Some(items))
    }

    fn malformed(&self) -> Error {
        malformed(&self.segment)
    }
}

fn malformed(segment: &Segment) -> Error {
    segment.damage("a page passes its checksum but makes no sense")
}

//! A position in a segment, and the version there.

use std::cell::{Cell, RefCell};
use std::ops::{Bound, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::cache::PageId;
use super::page_reader::PageReader;
use super::{PageCache, Segment};
use crate::columns::{Cells, Find, Level};
use crate::cpu::prefetch;
use crate::limits::MAX_VALUE_BYTES;
use crate::shared_item::{Place, Rebuilt, Stretch};
use crate::version::{Head, RowSink, TextSink};
use crate::{Error, Item, Meta, Result, SharedItem};

/// A scan rebuilds about this much at a time, unless its range or the page ends sooner.
const SCAN_STEP_BYTES: usize = 32 << 10;
/// From this many rows on, one item is printed a column at a time.
const MANY_ROWS: usize = 16;
/// How much of a page is asked for ahead of time, and how much of that its keys are likely to be in.
const PREFETCHED_BYTES: usize = 1280;
const PREFETCHED_KEY_BYTES: usize = 128;
const POOLED_SCRATCHES: usize = 128;
const POOLED_TEXT_BYTES: usize = 512 << 10;

/// The buffers that reading needs. Each thread keeps a few, so that a get allocates only its result.
#[derive(Default)]
struct Scratch {
    reader: PageReader,
    text: TextSink,
    key: Vec<u8>,
    places: Vec<Place>,
    /// The segment's serial and the page that `reader` has open. Keys that are sought in order share its work.
    open: Option<(u64, usize)>,
    /// The entry that was last sought.
    sought: usize,
}

thread_local! {
    #[allow(clippy::vec_box, reason = "they are large, and move in and out")]
    static POOL: RefCell<Vec<Box<Scratch>>> = const { RefCell::new(Vec::new()) };
    /// Where items are printed. A scan of many days has a cursor for each, and they all share this.
    static TEXT: Cell<Option<Box<TextSink>>> = const { Cell::new(None) };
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
        if let Some(scratch) = self
            .0
            .take()
            .filter(|scratch| scratch.reader.memory() + scratch.text.printer.capacity() <= POOLED_TEXT_BYTES)
        {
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

pub(crate) struct SegmentCursor {
    segment: Arc<Segment>,
    scratch: Pooled,
    page: usize,
    span: Range<usize>,
    entry: usize,
    /// Whether the cache has been asked for this page, and the text at hand for some of its entries.
    asked: bool,
    rebuilt: Option<Arc<Rebuilt>>,
    /// Whether its key comes soon after the last that this thread sought, as in a pass over many.
    is_onward: bool,
}

/// The keys and metadata of one page, and its length.
pub(crate) struct SampledPage {
    pub bytes: u64,
    pub versions: Vec<(Vec<u8>, Meta)>,
}

impl SegmentCursor {
    /// Up to `count` evenly spaced pages.
    pub fn sample_pages(segment: &Arc<Segment>, count: usize) -> Result<Vec<SampledPage>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (pages, (mut cursor, _)) = (segment.open()?.pages(), Self::search(segment, &[], None)?);
        let count = count.min(pages);
        let sample = |number| {
            cursor.open_page((2 * number + 1) * pages / (2 * count))?;
            let entries = 0..cursor.scratch.get().reader.entries();
            let versions = entries.map(|entry| {
                cursor.move_to(entry).and_then(|_| Ok((cursor.key().into(), cursor.head()?.meta)))
            });
            Ok(SampledPage { versions: versions.collect::<Result<_>>()?, bytes: cursor.span.len() as u64 })
        };
        (0..count).map(sample).collect()
    }

    /// At the version of `key`, if the segment has one. The cursor cannot advance, or give its key.
    /// A cache is for a caller that wants the item.
    pub fn at(segment: &Arc<Segment>, key: &[u8], cache: Option<&PageCache>) -> Result<Option<Self>> {
        let (mut cursor, place) = Self::search(segment, key, cache)?;
        let Ok(entry) = place else { return Ok(None) };
        cursor.entry = entry;
        if !cursor.is_onward {
            cursor.scratch.get().reader.stop_after(entry);
        }
        Ok(Some(cursor))
    }

    /// At the first key within `start`, if there is one.
    pub fn from(segment: &Arc<Segment>, start: Bound<&[u8]>) -> Result<Option<Self>> {
        Self::for_reading(segment, start, None)
    }

    /// As `from`. With a cache, the first page's text is fetched while its keys are being searched.
    pub fn for_reading(
        segment: &Arc<Segment>,
        start: Bound<&[u8]>,
        cache: Option<&PageCache>,
    ) -> Result<Option<Self>> {
        let (key, past) = match start {
            Bound::Included(key) => (key, 0),
            Bound::Excluded(key) => (key, 1),
            Bound::Unbounded => (&[][..], 0),
        };
        let (mut cursor, place) = Self::search(segment, key, cache)?;
        cursor.rebuilt.as_deref().inspect(|page| page.prefetch());
        Ok(cursor.move_to(place.map_or_else(|entry| entry, |entry| entry + past))?.then_some(cursor))
    }

    #[inline]
    fn search(
        segment: &Arc<Segment>,
        key: &[u8],
        cache: Option<&PageCache>,
    ) -> Result<(Self, Result<usize, usize>)> {
        let (opened, mut cursor) = (segment.open()?, Self::nowhere_in(segment));
        let page = opened.page_for(key);
        let span = opened.page(page)?;
        let stored = &opened.bytes[span.start..span.end.min(span.start + PREFETCHED_BYTES)];
        let (keys, rest) = stored.split_at(stored.len().min(PREFETCHED_KEY_BYTES));
        prefetch(keys);
        let cached = cache.and_then(|cache| cache.get(cursor.page_id(span.start)));
        if cached.is_none() {
            prefetch(rest);
        }
        let before = cursor.scratch.get().open;
        let is_same_page = before == Some((segment.serial, page));
        if is_same_page && cursor.scratch.get().reader.resume() {
            (cursor.page, cursor.span) = (page, span);
        } else {
            cursor.open_page(page)?;
        }
        (cursor.asked, cursor.rebuilt) = (cached.is_some(), cached);
        let Scratch { reader, sought, .. } = cursor.scratch.get();
        let place @ (Ok(entry) | Err(entry)) = reader.search(&opened.bytes[cursor.span.start..], key);
        cursor.is_onward = std::mem::replace(sought, entry) < entry && is_same_page
            || before == Some((segment.serial, page.wrapping_sub(1)));
        Ok((cursor, place))
    }

    #[inline]
    fn nowhere_in(segment: &Arc<Segment>) -> Self {
        let (segment, scratch) = (segment.clone(), Pooled::take());
        Self {
            segment,
            scratch,
            page: 0,
            span: 0..0,
            entry: 0,
            asked: false,
            rebuilt: None,
            is_onward: false,
        }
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
        let [prefix, suffix] = reader.key(&self.segment.open()?.bytes[self.span.start..], self.entry);
        key.clear();
        key.extend_from_slice(prefix);
        key.extend_from_slice(suffix);
        Ok(true)
    }

    fn open_page(&mut self, page: usize) -> Result<()> {
        let opened = self.segment.open()?;
        (self.page, self.span, self.entry, self.asked, self.rebuilt) =
            (page, opened.page(page)?, 0, false, None);
        // The reader gets the bytes after the page too, so that it can load whole words up to the page's end.
        let Scratch { reader, open, .. } = self.scratch.get();
        *open = reader.open(&opened.bytes[self.span.start..]).map(|()| (self.segment.serial, page));
        open.map(drop).ok_or_else(|| self.malformed())
    }

    /// Moves to the last key of the pages that lie wholly before `key`, if that is further on.
    pub fn skip_pages_before(&mut self, key: &[u8]) -> Result<()> {
        let page = self.segment.open()?.page_for(key);
        if page > self.page + 1 {
            let entries = self.turn_to(page - 1)?;
            self.move_to(entries - 1)?;
        }
        Ok(())
    }

    /// At the start of a page, but without its key.
    pub fn in_page(segment: &Arc<Segment>, page: usize) -> Result<Self> {
        let mut cursor = Self::nowhere_in(segment);
        cursor.open_page(page).map(|()| cursor)
    }

    /// Goes to a page, unless it is there. Returns the number of its versions.
    #[inline]
    pub fn turn_to(&mut self, page: usize) -> Result<usize> {
        if page != self.page {
            self.open_page(page)?;
        }
        Ok(self.scratch.get().reader.entries())
    }

    /// Goes to one of the page's versions.
    #[inline]
    pub fn point_at(&mut self, entry: usize, with_key: bool) -> Result<()> {
        self.entry = entry;
        if with_key { self.move_to(entry).map(drop) } else { Ok(()) }
    }

    /// The page and the version's place in it.
    pub fn position(&self) -> (usize, usize) {
        (self.page, self.entry)
    }

    /// How many elements the version has. Call `head` first.
    #[inline]
    pub fn elements(&mut self) -> usize {
        self.scratch.get().reader.elements(self.entry)
    }

    /// Adds a cell for each of the page's rows at a level. The page must be one just turned to.
    pub fn cells(&mut self, level: Level, finds: &[Find], cells: &mut Cells) -> Result<()> {
        let opened = self.segment.open()?;
        let (page, wanted) = (&opened.bytes[self.span.start..], (&opened.footer.schema, finds));
        self.scratch.get().reader.cells(page, level, wanted, cells).ok_or_else(|| self.malformed())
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
        text.clear();
        let printed = text.print(head.form, head.meta.traits.tail(), |sink| {
            reader.print(page, self.entry, false, &opened.footer.schema, sink)
        });
        printed
            .filter(|text| head.form.needs_base() || text.len() == head.meta.size as usize)
            .ok_or_else(|| malformed(&self.segment))
    }

    /// The item, unless this version is a change to an older one.
    #[inline]
    pub fn item(&mut self, cache: &PageCache) -> Result<Option<Item>> {
        let item = |place: &Place, bytes| place.is_whole.then(|| place.item(bytes));
        // A pass over many keys finds each page open, so it is no reason to push others out of the cache.
        if self.rebuilt.is_none() && !(self.is_onward && cache.is_full()) {
            self.rebuilt = self.ask(cache)?;
        }
        if let Some(page) = self.rebuilt.take() {
            return Ok(item(&page.places[self.entry], &page.bytes));
        }
        let bytes = self.rebuild(self.entry..self.entry + 1, 0)?;
        Ok(item(&self.scratch.get().places[0], &bytes))
    }

    /// As `item`, for a scan that goes on up to the key `end`.
    #[inline]
    pub fn shared_item(&mut self, cache: &PageCache, end: Bound<&[u8]>) -> Result<Option<SharedItem>> {
        match &self.rebuilt {
            Some(rebuilt) if self.entry < rebuilt.first + rebuilt.places.len() => {
                Ok(SharedItem::of(rebuilt, self.entry))
            }
            _ => {
                let rebuilt = self.rebuild_ahead(cache, end)?;
                Ok(SharedItem::of(self.rebuilt.insert(rebuilt), self.entry))
            }
        }
    }

    /// Moves over the items that are at hand after this one and `is_wanted`, and returns them.
    #[inline]
    pub fn take_stretch(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Option<Stretch>> {
        let stretch =
            self.rebuilt.as_ref().and_then(|rebuilt| Stretch::after(rebuilt, self.entry, is_wanted));
        stretch.map(|stretch| self.move_to(stretch.last_entry()).map(|_| stretch)).transpose()
    }

    fn rebuild_ahead(&mut self, cache: &PageCache, end: Bound<&[u8]>) -> Result<Arc<Rebuilt>> {
        if !std::mem::replace(&mut self.asked, true)
            && let Some(page) = self.ask(cache)?
        {
            return Ok(page);
        }
        let page = &self.segment.open()?.bytes[self.span.start..];
        let reader = &self.scratch.get().reader;
        let end = match end {
            Bound::Included(key) | Bound::Excluded(key) => {
                reader.search(page, key).map_or_else(|entry| entry, |entry| entry + 1)
            }
            Bound::Unbounded => reader.entries(),
        };
        self.rebuild_shared(self.entry..end.max(self.entry + 1), SCAN_STEP_BYTES)
    }

    /// The whole page as text, if the cache has it or this visit earns it a place there.
    #[inline]
    fn ask(&mut self, cache: &PageCache) -> Result<Option<Arc<Rebuilt>>> {
        let id = self.page_id(self.span.start);
        let found = cache.get(id);
        if found.is_some() || !self.segment.open()?.count_visit(self.page, cache.price()) {
            return Ok(found);
        }
        let mut all = Self::in_page(&self.segment, self.page)?;
        let entries = 0..all.scratch.get().reader.entries();
        let sizes =
            entries.clone().map(|entry| all.move_to(entry).and_then(|_| Ok(all.head()?.meta.size as usize)));
        if !cache.fits(sizes.sum::<Result<_>>()?) {
            return Ok(None);
        }
        let page = all.rebuild_shared(entries, usize::MAX)?;
        cache.insert(id, page.clone());
        Ok(Some(page))
    }

    fn rebuild_shared(&mut self, entries: Range<usize>, enough: usize) -> Result<Arc<Rebuilt>> {
        let (first, bytes) = (entries.start, self.rebuild(entries, enough)?);
        let places: Box<[Place]> = self.scratch.get().places.drain(..).collect();
        let values_len = places.last().map_or(0, |place| place.value.end as usize);
        Ok(Arc::new(Rebuilt { bytes, values_len, first, places }))
    }

    /// Prints `entries`, stopping once it has `enough` bytes, and leaves their places in the scratch.
    /// Keys and bounds come after all the values, so that a reader of those alone touches little memory.
    fn rebuild(&mut self, entries: Range<usize>, enough: usize) -> Result<Bytes> {
        let mut text = TEXT.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let bytes = self.rebuild_in(&mut text, entries, enough);
        let _ = TEXT.try_with(|kept| kept.set(Some(text)));
        bytes
    }

    fn rebuild_in(&mut self, text: &mut TextSink, entries: Range<usize>, enough: usize) -> Result<Bytes> {
        let opened = self.segment.open()?;
        let (page, malformed) = (&opened.bytes[self.span.start..], || malformed(&self.segment));
        let Scratch { reader, places, .. } = self.scratch.get();
        text.clear();
        places.clear();
        for entry in entries.clone() {
            let Head { meta, form, .. } = reader.head(page, entry).ok_or_else(malformed)?;
            let many = entries.len() > 1 || reader.elements(entry) >= MANY_ROWS;
            let (start, bounds_start) = (text.printer.len() as u32, text.bounds.len());
            if !form.needs_base() {
                if meta.size as usize > POOLED_TEXT_BYTES {
                    let needed = meta.size as usize + reader.elements(entry) * size_of::<u64>();
                    text.printer.reserve_exactly(needed.min(2 * MAX_VALUE_BYTES) + SCAN_STEP_BYTES);
                }
                let value = text.print(form, meta.traits.tail(), |sink| {
                    reader.print(page, entry, many, &opened.footer.schema, sink)
                });
                value.filter(|value| value.len() == meta.size as usize).ok_or_else(malformed)?;
            }
            if !reader.in_time_order(entry) {
                text.bounds.truncate(bounds_start);
            }
            let (value, element_bounds) =
                (start..text.printer.len() as u32, bounds_start as u32..text.bounds.len() as u32);
            places.push(Place { meta, is_whole: !form.needs_base(), key: 0..0, value, element_bounds });
            if text.printer.len() >= enough {
                break;
            }
        }
        let values_len = text.printer.len() as u32;
        text.printer.push(&text.bounds);
        for (entry, place) in entries.zip(places) {
            place.element_bounds =
                values_len + place.element_bounds.start..values_len + place.element_bounds.end;
            let start = text.printer.len() as u32;
            reader.key(page, entry).iter().for_each(|part| text.printer.push(part));
            place.key = start..text.printer.len() as u32;
        }
        // A buffer too large to be pooled is given away rather than copied.
        if text.printer.len() > POOLED_TEXT_BYTES {
            return Ok(std::mem::take(&mut text.printer).into_text().into());
        }
        Ok(Bytes::copy_from_slice(text.printer.text()))
    }

    fn page_id(&self, start: usize) -> PageId {
        (self.segment.info.file, self.segment.info.offset + start as u64)
    }

    fn malformed(&self) -> Error {
        malformed(&self.segment)
    }
}

fn malformed(segment: &Segment) -> Error {
    segment.damage("a page passes its checksum but makes no sense")
}

//! A run of a segment's pages, read by column.

use std::ops::Range;
use std::sync::Arc;

use super::census::Hidden;
use super::{Cells, Find, Level, Weigh, Zone};
use crate::clock::unix_seconds;
use crate::engine::View;
use crate::item::Content;
use crate::segment::{Segment, SegmentCursor};
use crate::version::{Form, Head};
use crate::{Meta, Result};

/// Some thousands of documents in key order, which are known by their positions from 0.
pub struct Block<'a> {
    view: &'a View,
    segment: Arc<Segment>,
    pages: Range<usize>,
    hidden: Hidden,
}

/// How a document is held in rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// All of it is in its own row.
    Plain,
    /// The elements of the array at this sub-document path are rows of their own.
    Split(Box<str>),
    /// Its cells mean nothing: it has to be read as an item.
    Opaque,
}

/// What a block's documents are, apart from their cells.
#[derive(Default)]
pub struct Outline {
    /// Where each document's elements start, and then where the last one's end.
    pub element_starts: Vec<u32>,
    /// The different layouts.
    pub layouts: Vec<Layout>,
    /// Each document's position in `layouts`; empty if there is only one.
    pub layout_numbers: Vec<u32>,
    /// Each page's first document, and then the number of documents.
    page_starts: Vec<u32>,
    tombstones: Vec<u32>,
    /// Empty if none has one.
    expiries: Vec<u32>,
    first_expiry: u32,
}

impl Weigh for Outline {
    fn bytes(&self) -> usize {
        let lists =
            [&self.element_starts, &self.layout_numbers, &self.page_starts, &self.tombstones, &self.expiries];
        lists.iter().map(|list| size_of_val(&list[..])).sum::<usize>() + 64 * self.layouts.len()
    }
}

impl Outline {
    /// How many rows there are at a level.
    #[inline]
    pub fn rows(&self, level: Level) -> usize {
        match level {
            Level::Documents => self.element_starts.len() - 1,
            Level::Elements => self.element_starts[self.element_starts.len() - 1] as usize,
        }
    }

    pub(super) fn usual_layout(&self) -> Option<Layout> {
        let count =
            |number: &usize| self.layout_numbers.iter().filter(|&&other| other as usize == *number).count();
        let known = (0..self.layouts.len()).filter(|&number| self.layouts[number] != Layout::Opaque);
        known.max_by_key(count).map(|number| self.layouts[number].clone())
    }

    fn add(&mut self, Head { meta, form, .. }: &Head, elements: usize) {
        let document = self.element_starts.len() - 1;
        self.element_starts.push(self.element_starts[document] + elements as u32);
        if meta.expiry != 0 {
            self.expiries.resize(document, 0);
            self.expiries.push(meta.expiry);
            self.first_expiry = self.first_expiry.min(meta.expiry);
        }
        let path = meta.traits.array_end.as_ref().filter(|_| *form == Form::Array).map(|array| &array.path);
        let is_opaque = form.needs_base() || meta.traits.content != Content::Json;
        let fits = |layout: &Layout| match layout {
            Layout::Opaque => is_opaque,
            Layout::Plain => !is_opaque && path.is_none(),
            Layout::Split(other) => !is_opaque && path == Some(other),
        };
        let number = if meta.removal().is_some() {
            self.tombstones.push(document as u32);
            0
        } else {
            self.layouts.iter().rposition(fits).unwrap_or_else(|| {
                self.layouts.push(if is_opaque {
                    Layout::Opaque
                } else {
                    path.cloned().map_or(Layout::Plain, Layout::Split)
                });
                self.layouts.len() - 1
            })
        };
        if self.layouts.len() > 1 {
            self.layout_numbers.resize(document, 0);
            self.layout_numbers.push(number as u32);
        }
    }
}

impl<'a> Block<'a> {
    pub(super) fn new(view: &'a View, segment: Arc<Segment>, pages: Range<usize>, hidden: Hidden) -> Self {
        Self { view, segment, pages, hidden }
    }

    /// What `make` gave for this name and type before, if the store has kept it.
    pub fn keep<T: Weigh, E>(&self, name: &[u8], make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        self.view.columns().get_or_make(&self.segment, self.pages.start, name, make)
    }

    /// Its outline.
    pub fn outline(&self) -> Result<Arc<Outline>> {
        let collection = self.segment.info.collection;
        let rule = self.view.last_rule(collection);
        self.keep([rule, self.pages.end as u64].map(u64::to_le_bytes).as_flattened(), || {
            let mut outline =
                Outline { element_starts: vec![0], first_expiry: u32::MAX, ..Outline::default() };
            let mut cursor = SegmentCursor::in_page(&self.segment, self.pages.start)?;
            for page in self.pages.clone() {
                outline.page_starts.push(outline.rows(Level::Documents) as u32);
                for entry in 0..cursor.turn_to(page)? {
                    cursor.point_at(entry, rule > 0)?;
                    let mut head = cursor.head()?;
                    if rule > 0 {
                        self.view.apply_rules(collection, cursor.key(), &mut head.meta);
                    }
                    outline.add(&head, cursor.elements());
                }
            }
            outline.page_starts.push(outline.rows(Level::Documents) as u32);
            Ok(outline)
        })
    }

    /// The documents that are not live items, in order: they are deleted, have expired, or have a newer version.
    pub fn gone(&self, outline: &Outline) -> Vec<u32> {
        let mut gone = outline.tombstones.clone();
        let masks = self.hidden.iter().flat_map(|masks| &masks[self.pages.clone()]);
        for (&mask, &first) in masks.zip(&outline.page_starts).filter(|(mask, _)| **mask != 0) {
            gone.extend(crate::segment::set_bits(mask).map(|entry| first + entry as u32));
        }
        let now = unix_seconds(self.view.now());
        if outline.first_expiry <= now {
            let expired = (0..).zip(&outline.expiries).filter(|(_, expiry)| (1..=now).contains(*expiry));
            gone.extend(expired.clone().map(|(document, _)| document));
            self.view.witness_expiries(expired.map(|(_, &expiry)| expiry));
        }
        gone.sort_unstable();
        gone.dedup();
        gone
    }

    /// A cell for each row at a level. `find` is asked about each shape.
    pub fn cells(&self, level: Level, find: &dyn Fn(&[u8]) -> Find) -> Result<Cells> {
        let finds: Vec<_> = self.segment.shapes()?.iter().map(|shape| find(shape.template())).collect();
        let (mut cells, mut cursor) =
            (Cells::default(), SegmentCursor::in_page(&self.segment, self.pages.start)?);
        for page in self.pages.clone() {
            cursor.turn_to(page)?;
            cursor.cells(level, &finds, &mut cells)?;
        }
        Ok(cells)
    }

    /// Calls `each` with every document's key.
    pub fn keys(&self, mut each: impl FnMut(&[u8])) -> Result<()> {
        let mut cursor = SegmentCursor::in_page(&self.segment, self.pages.start)?;
        for page in self.pages.clone() {
            (0..cursor.turn_to(page)?)
                .try_for_each(|entry| cursor.point_at(entry, true).map(|()| each(cursor.key())))?;
        }
        Ok(())
    }

    /// Calls `f` with the key, value and metadata of a document that is not [gone](Self::gone). `reader` may be
    /// empty at first, and makes it quicker to read this block's documents one after another.
    pub fn item<T>(
        &self,
        outline: &Outline,
        reader: &mut Option<ItemReader>,
        document: u32,
        f: impl FnOnce(&[u8], &[u8], &Meta) -> T,
    ) -> Result<T> {
        let index = outline.page_starts.partition_point(|&first| first <= document) - 1;
        let (page, collection) = (self.pages.start + index, self.segment.info.collection);
        let ItemReader { cursor, key } = match reader {
            Some(reader) if Arc::ptr_eq(reader.cursor.segment(), &self.segment) => reader,
            _ => reader
                .insert(ItemReader { cursor: SegmentCursor::in_page(&self.segment, page)?, key: Vec::new() }),
        };
        cursor.turn_to(page)?;
        cursor.point_at((document - outline.page_starts[index]) as usize, true)?;
        cursor.key().clone_into(key);
        let mut head = cursor.head()?;
        if head.form.needs_base() {
            let item = self.view.item(collection, key)?.ok_or(crate::Error::NotFound)?;
            return Ok(f(key, &item.value, &item.meta));
        }
        let value = cursor.text(&head)?;
        head.meta.resolve_content(value);
        self.view.apply_rules(collection, key, &mut head.meta);
        Ok(f(key, value, &head.meta))
    }
}

/// See [`Block::item`].
pub struct ItemReader {
    cursor: SegmentCursor,
    key: Vec<u8>,
}

/// What is known of a segment without reading its pages.
pub struct Summary<'a> {
    view: &'a View,
    segment: &'a Segment,
}

impl<'a> Summary<'a> {
    pub(super) fn new(view: &'a View, segment: &'a Segment) -> Self {
        Self { view, segment }
    }

    /// As [`Block::keep`].
    pub fn keep<T: Weigh, E>(&self, name: &[u8], make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        self.view.columns().get_or_make(self.segment, usize::MAX, name, make)
    }

    /// The shapes of its rows, but for the one that is a single scalar.
    pub fn shapes(&self) -> Result<impl Iterator<Item = &[u8]>> {
        Ok(self.segment.shapes()?.iter().skip(1).map(|shape| shape.template()))
    }

    /// The range of the cells that `find` chooses at a level, if that is known.
    pub fn zone(&self, level: Level, find: &dyn Fn(&[u8]) -> Find) -> Result<Option<Zone>> {
        self.segment.zone(level, find)
    }
}

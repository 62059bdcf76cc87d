//! Reads a page, decoding only as much of it as is asked for: keys, then heads, then single frames.
//!
//! The reader holds positions, not borrows, so each call is given the page's bytes again.

use std::ops::Range;
use std::sync::Arc;

use super::frame::{FrameReader, Part};
use super::ints::{self, FRAME, Ints};
use super::schema::Schema;
use super::texts::TextsReader;
use super::{HEAD_COLUMNS, HeadColumn, IN_TIME_ORDER, MAX_KEY_DIGITS};
use crate::codec::Reader;
use crate::columns::{Cells, Find, Level};
use crate::item::{CAS_COUNTER_BITS, Traits};
use crate::row::{eight_digits_text, tag};
use crate::version::{Form, Head, RowSink, TextSink};
use crate::{Cas, Meta};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Keys,
    Heads,
    Rows,
}

#[derive(Clone, Copy)]
struct FramePlace {
    first_row: usize,
    rows: usize,
    start: usize,
}

#[derive(Default)]
pub(super) struct PageReader {
    stage: Stage,
    /// Where the next stage's bytes start.
    next: usize,
    entries: usize,
    /// How many of the first entries will be asked for; a get need not decode past its own.
    wanted: usize,
    prefix: Range<usize>,
    /// What follows the prefix in each key.
    suffixes: Vec<u8>,
    suffix_starts: Vec<usize>,
    heads: [Ints; HEAD_COLUMNS],
    traits: TextsReader,
    /// The last traits decoded, with their stored form: nearly all neighbours have the same.
    last_traits: Option<(Vec<u8>, Arc<Traits>)>,
    texts: TextsReader,
    envelopes: FrameReader,
    first_rows: Vec<usize>,
    frames: Vec<FramePlace>,
    elements: FrameReader,
    open_frame: Option<usize>,
    /// Whether some rows have been made ready for printing, and so are fit for nothing else.
    is_spelled: bool,
}

impl PageReader {
    pub fn open(&mut self, page: &[u8]) -> Option<()> {
        let mut reader = Reader { source: page, at: 4 };
        (self.stage, self.entries, self.is_spelled) = (Stage::Keys, 0, false);
        let entries = usize::from(reader.byte()?);
        let prefix_len = reader.sized()?.len();
        self.prefix = reader.at - prefix_len..reader.at;
        let (digits, numbers) = (usize::from(reader.byte()?), &mut self.heads[0]);
        ints::decode(&mut reader, entries, entries, numbers)?;
        let numbers = numbers.get(..entries).filter(|numbers| !numbers.is_empty())?;
        self.suffixes.clear();
        self.suffix_starts.clear();
        if digits == 0 {
            self.suffix_starts.push(0);
            self.suffix_starts.extend(numbers.iter().scan(0, |end, &len| {
                *end += usize::from(len as u8);
                Some(*end)
            }));
            self.suffixes.extend_from_slice(reader.bytes(self.suffix_starts[entries])?);
        } else {
            let unused = MAX_KEY_DIGITS.checked_sub(digits)?;
            self.suffix_starts.extend((0..=entries).map(|entry| entry * digits));
            self.suffixes.resize(entries * digits + unused, 0);
            for (&number, &start) in numbers.iter().zip(&self.suffix_starts) {
                let text = eight_digits_text(number as u32 % 100_000_000) >> (8 * unused);
                self.suffixes[start..][..8].copy_from_slice(&text.to_le_bytes());
            }
        }
        (self.next, self.entries, self.wanted) = (reader.at, entries, entries);
        Some(())
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Promises that nothing after `entry` will be asked for.
    pub fn stop_after(&mut self, entry: usize) {
        if self.stage == Stage::Keys {
            self.wanted = entry + 1;
        }
    }

    /// Makes the reader as good as one that has just opened the page, unless it cannot keep what it has decoded.
    #[inline]
    pub fn resume(&mut self) -> bool {
        if self.stage == Stage::Keys {
            self.wanted = self.entries;
        }
        self.wanted == self.entries && !self.is_spelled
    }

    pub fn memory(&self) -> usize {
        self.texts.memory() + self.traits.memory()
    }

    #[inline]
    fn suffix(&self, entry: usize) -> &[u8] {
        &self.suffixes[self.suffix_starts[entry]..self.suffix_starts[entry + 1]]
    }

    #[inline]
    pub fn key<'a>(&'a self, page: &'a [u8], entry: usize) -> [&'a [u8]; 2] {
        [&page[self.prefix.clone()], self.suffix(entry)]
    }

    /// The entry with `key`, or else the place where it would be.
    pub fn search(&self, page: &[u8], key: &[u8]) -> Result<usize, usize> {
        const ENTRIES: [u8; FRAME] = {
            let (mut entries, mut at) = ([0; FRAME], 0);
            while at < FRAME {
                entries[at] = at as u8;
                at += 1;
            }
            entries
        };
        let prefix = &page[self.prefix.clone()];
        match key.strip_prefix(prefix) {
            Some(suffix) => {
                ENTRIES[..self.entries].binary_search_by(|&entry| self.suffix(entry.into()).cmp(suffix))
            }
            None => Err(if key < prefix { 0 } else { self.entries }),
        }
    }

    #[inline]
    fn column(&self, column: HeadColumn, entry: usize) -> i64 {
        self.heads[column as usize][entry % FRAME]
    }

    #[inline]
    pub fn head(&mut self, page: &[u8], entry: usize) -> Option<Head> {
        if self.stage < Stage::Heads {
            self.open_heads(page)?;
        }
        let span = *self.traits.spans.get(self.column(HeadColumn::Traits, entry) as usize)?;
        let stored = self.traits.bytes(page).get(tag::span_range(span))?;
        let traits = match &self.last_traits {
            Some((last, traits)) if crate::codec::same_bytes(last, stored) => traits,
            _ => {
                &self
                    .last_traits
                    .insert((stored.to_vec(), Arc::new(Traits::decode(&mut Reader::new(stored))?)))
                    .1
            }
        }
        .clone();
        let column = |column| self.column(column, entry) as u64;
        let seq = column(HeadColumn::Seq);
        let meta = Meta {
            cas: Cas(column(HeadColumn::CasLessSeq).rotate_left(CAS_COUNTER_BITS).wrapping_add(seq)),
            rev: column(HeadColumn::Rev),
            seq,
            size: column(HeadColumn::Size) as u32,
            expiry: column(HeadColumn::Expiry) as u32,
            traits,
        };
        let form = Form::ALL[column(HeadColumn::Form) as usize % Form::ALL.len()];
        Some(Head { meta, form, base: Cas(column(HeadColumn::Base)) })
    }

    /// Whether every element has a time, and none is earlier than the one before. Call `head` first.
    #[inline]
    pub fn in_time_order(&self, entry: usize) -> bool {
        self.column(HeadColumn::Form, entry) & IN_TIME_ORDER != 0
    }

    /// Call `head` first.
    #[inline]
    pub fn elements(&self, entry: usize) -> usize {
        self.column(HeadColumn::Elements, entry) as u32 as usize
    }

    /// Gives `sink` the entry's rows. Call `head` first, and never `print` for many.
    #[inline]
    pub fn visit(
        &mut self,
        page: &[u8],
        entry: usize,
        schema: &Schema,
        sink: &mut impl RowSink,
    ) -> Option<()> {
        self.walk(page, entry, schema, false, |frame, rows, part, texts| {
            for at in rows {
                let row = frame.row(at, schema, texts)?;
                if part == Part::Envelope { sink.envelope(row) } else { sink.element(row) }
            }
            Some(())
        })
    }

    /// Prints the entry's rows, in the way that suits one entry or `many` of the page's. Call `head` first.
    #[inline]
    pub fn print(
        &mut self,
        page: &[u8],
        entry: usize,
        many: bool,
        schema: &Schema,
        sink: &mut TextSink,
    ) -> Option<()> {
        self.walk(page, entry, schema, many, |frame, rows, part, texts| {
            frame.print(rows, part, schema, texts, sink)
        })
    }

    /// Adds a cell for each row at a level. Nothing else can then be asked of the page.
    pub fn cells(
        &mut self,
        page: &[u8],
        level: Level,
        wanted: (&Schema, &[Find]),
        cells: &mut Cells,
    ) -> Option<()> {
        let mut reader = Reader { source: page, at: self.next };
        (0..HEAD_COLUMNS).try_for_each(|_| ints::skip(&mut reader, self.entries))?;
        TextsReader::skip(&mut reader)?;
        // Inflating the texts takes longer than all else, and a column of numbers needs none.
        if !cells.needs_texts {
            let before = cells.values.len();
            if self.cells_after_traits(reader.clone(), level, wanted, cells).is_some() {
                return Some(());
            }
            cells.truncate(before);
            cells.needs_texts = true;
        }
        self.cells_after_traits(reader, level, wanted, cells)
    }

    /// Unless the cells need texts, it fails at the first that it meets.
    fn cells_after_traits(
        &mut self,
        mut reader: Reader<'_>,
        level: Level,
        wanted: (&Schema, &[Find]),
        cells: &mut Cells,
    ) -> Option<()> {
        let page = reader.source;
        let texts = if cells.needs_texts {
            self.texts.open(&mut reader).map(|()| (&self.texts.spans[..], self.texts.bytes(page)))?
        } else {
            TextsReader::skip(&mut reader).map(|()| Default::default())?
        };
        let envelopes_len = reader.count()?;
        if level == Level::Documents {
            return self.envelopes.cells(reader, self.entries, wanted, texts, cells);
        }
        reader.bytes(envelopes_len)?;
        list_frames(&mut reader, &mut self.frames)?;
        self.frames.iter().try_for_each(|frame| {
            self.elements.cells(
                Reader { source: page, at: reader.at + frame.start },
                frame.rows,
                wanted,
                texts,
                cells,
            )
        })
    }

    /// Calls `each` for the entry's envelope, and then for its elements in each frame that has some.
    #[inline(always)]
    fn walk(
        &mut self,
        page: &[u8],
        entry: usize,
        schema: &Schema,
        spell: bool,
        mut each: impl FnMut(&mut FrameReader, Range<usize>, Part, &[u8]) -> Option<()>,
    ) -> Option<()> {
        self.is_spelled |= spell;
        if self.stage < Stage::Rows {
            self.open_rows(page, schema)?;
            if spell {
                self.envelopes.spell(schema, self.texts.bytes(page));
            }
        }
        let texts = self.texts.bytes(page);
        each(&mut self.envelopes, entry..entry + 1, Part::Envelope, texts)?;
        let (mut row, end) = (*self.first_rows.get(entry)?, *self.first_rows.get(entry + 1)?);
        while row < end {
            let holds_row =
                |frame: &FramePlace| (frame.first_row..frame.first_row + frame.rows).contains(&row);
            let frame = match self.open_frame.map(|index| self.frames[index]).filter(holds_row) {
                Some(frame) => frame,
                None => {
                    let index = self.frames.partition_point(|frame| frame.first_row + frame.rows <= row);
                    let frame = *self.frames.get(index)?;
                    let wanted = frame.rows.min(self.first_rows.last()? - frame.first_row);
                    let reader = Reader { source: page, at: self.next + frame.start };
                    self.open_frame = None;
                    self.elements.open(reader, frame.rows, wanted, schema, &self.texts.spans)?;
                    if spell {
                        self.elements.spell(schema, texts);
                    }
                    self.open_frame = Some(index);
                    frame
                }
            };
            let frame_end = end.min(frame.first_row + frame.rows);
            each(
                &mut self.elements,
                row - frame.first_row..frame_end - frame.first_row,
                Part::Elements,
                texts,
            )?;
            row = frame_end;
        }
        Some(())
    }

    fn open_heads(&mut self, page: &[u8]) -> Option<()> {
        let mut reader = Reader { source: page, at: self.next };
        self.heads
            .iter_mut()
            .try_for_each(|column| ints::decode(&mut reader, self.entries, self.wanted, column))?;
        self.traits.open(&mut reader)?;
        (self.next, self.stage) = (reader.at, Stage::Heads);
        Some(())
    }

    fn open_rows(&mut self, page: &[u8], schema: &Schema) -> Option<()> {
        let mut reader = Reader { source: page, at: self.next };
        self.texts.open(&mut reader)?;
        let envelopes_len = reader.count()?;
        self.envelopes.open(reader.clone(), self.entries, self.wanted, schema, &self.texts.spans)?;
        reader.bytes(envelopes_len)?;

        self.first_rows.clear();
        self.first_rows.push(0);
        let mut first_row = 0;
        for entry in 0..self.wanted {
            first_row += self.elements(entry);
            self.first_rows.push(first_row);
        }
        list_frames(&mut reader, &mut self.frames)?;
        (self.next, self.stage, self.open_frame) = (reader.at, Stage::Rows, None);
        Some(())
    }
}

#[inline]
fn list_frames(reader: &mut Reader<'_>, frames: &mut Vec<FramePlace>) -> Option<()> {
    frames.clear();
    let (mut first_row, mut start) = (0, 0);
    for _ in 0..reader.count()? {
        let rows = usize::from(reader.byte().filter(|&rows| (1..=FRAME).contains(&rows.into()))?);
        frames.push(FramePlace { first_row, rows, start });
        (first_row, start) = (first_row + rows, start + reader.count()?);
    }
    Some(())
}

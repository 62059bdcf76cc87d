//! A frame: up to 32 rows, stored as the list of their shapes and then one column after another.
//!
//! Columns come in the order in which the rows first mention them, so they need no names.

use std::ops::Range;
use std::sync::Arc;

use super::column::Column;
use super::ints::{self, FRAME, Ints};
use super::schema::Schema;
use super::texts::TextsWriter;
use super::zone::ZoneWriter;
use crate::codec::Reader;
use crate::columns::{Cells, Find};
use crate::cpu::for_each_cpu;
use crate::row::{Printer, Row, Shape, Stencil, tag};
use crate::version::TextSink;

const ABSENT: u32 = u32::MAX;

/// The columns of the frame in hand.
#[derive(Default)]
struct Columns {
    /// The first `numbers.len()` are in use.
    cells: Vec<Column>,
    /// Their numbers in the schema.
    numbers: Vec<u32>,
    /// For each column of the schema, its index in `cells`.
    positions: Vec<u32>,
}

impl Columns {
    fn clear(&mut self) {
        self.numbers.drain(..).for_each(|number| self.positions[number as usize] = ABSENT);
    }

    #[inline]
    fn admit(&mut self, numbers: &[u32], schema: &Schema) {
        if self.positions.len() < schema.column_count() {
            self.positions.resize(schema.column_count(), ABSENT);
        }
        for &number in numbers {
            let position = &mut self.positions[number as usize];
            if *position == ABSENT {
                *position = self.numbers.len() as u32;
                self.numbers.push(number);
            }
        }
        if self.cells.len() < self.numbers.len() {
            self.cells.resize(self.numbers.len(), Column::default());
        }
    }

    fn in_use(&mut self) -> &mut [Column] {
        &mut self.cells[..self.numbers.len()]
    }
}

#[derive(Default)]
pub(super) struct FrameWriter {
    rows: usize,
    shapes: Ints,
    columns: Columns,
    /// A bit for each later row that has the first row's shape. The columns do not count those as present.
    rows_like_first: u32,
    last_shape: Option<(Arc<Shape>, usize)>,
    printer: Printer,
    pub zones: ZoneWriter,
}

impl FrameWriter {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The frame must have room.
    #[inline]
    pub fn push(&mut self, row: Row<'_>, schema: &mut Schema, texts: &mut TextsWriter) {
        let shape = match &self.last_shape {
            Some((last, number)) if Arc::ptr_eq(last, row.shape) => *number,
            _ => match schema.number(row.shape) {
                Some(number) => self.last_shape.insert((row.shape.clone(), number)).1,
                None => return self.push_as_text(row, schema, texts),
            },
        };
        if shape == 0 {
            self.zones.has_unsplit |= row.tags == [tag::VERBATIM] && !row.text(row.values[0]).is_empty();
        }
        let at = self.rows % FRAME;
        self.shapes[at] = shape as i64;
        self.rows += 1;
        // The first row's slots are the frame's first columns, in order.
        if at > 0 && self.shapes[0] == shape as i64 {
            self.rows_like_first |= 1 << at;
            let (values, columns) =
                (&row.values[..row.tags.len()], &mut self.columns.cells[..row.tags.len()]);
            for slot in 0..values.len() {
                columns[slot].set(at, row.tags[slot], values[slot], &row, texts);
            }
            return;
        }
        let Some((_, numbers)) = schema.shape(shape) else { return };
        self.columns.admit(numbers, schema);
        for ((&tag, &value), &number) in row.tags.iter().zip(row.values).zip(numbers) {
            let column = &mut self.columns.cells[self.columns.positions[number as usize] as usize];
            column.present |= 1 << at;
            column.set(at, tag, value, &row, texts);
        }
    }

    #[cold]
    fn push_as_text(&mut self, row: Row<'_>, schema: &mut Schema, texts: &mut TextsWriter) {
        let mut printer = std::mem::take(&mut self.printer);
        printer.clear();
        printer.row(row);
        Row::with_unsplit(printer.text(), |row| self.push(row, schema, texts));
        self.printer = printer;
    }

    /// Writes the frame, which must have a row, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        ints::encode(out, &self.shapes[..self.rows]);
        finish_columns(&mut self.columns, self.rows, self.rows_like_first, &mut self.zones, out);
        self.columns.clear();
        (self.rows, self.rows_like_first) = (0, 0);
    }
}

#[derive(Default)]
pub(super) struct FrameReader {
    shapes: Ints,
    columns: Columns,
    /// Whether decimals have been turned into text, after which the rows can only be printed.
    is_spelled: bool,
    /// How many rows were decoded, and whether `stencil` prints them.
    rows: usize,
    has_stencil: bool,
    stencil: Stencil<FRAME>,
    tags: Vec<u8>,
    values: Vec<i64>,
}

impl FrameReader {
    /// Decodes at least the first `wanted` of the frame's `rows`.
    pub fn open(
        &mut self,
        mut reader: Reader<'_>,
        rows: usize,
        wanted: usize,
        schema: &Schema,
        spans: &[i64],
    ) -> Option<()> {
        ints::decode(&mut reader, rows, wanted, &mut self.shapes)?;
        self.columns.clear();
        (self.is_spelled, self.has_stencil, self.rows) = (false, false, wanted);
        // Later rows can only add columns at the end, so those need not be read.
        let mut last = None;
        for &shape in &self.shapes[..wanted] {
            if last.replace(shape) != Some(shape) {
                self.columns.admit(schema.shape(shape as usize)?.1, schema);
            }
        }
        let columns = self.columns.in_use();
        if self.tags.len() < columns.len() {
            self.tags.resize(columns.len(), 0);
            self.values.resize(columns.len(), 0);
        }
        decode_columns(columns, reader, rows, wanted, spans)
    }

    /// Adds each row's cell to `cells`, given where each shape has it. Nothing else can then be asked of the frame.
    #[inline]
    pub fn cells(
        &mut self,
        mut reader: Reader<'_>,
        rows: usize,
        (schema, finds): (&Schema, &[Find]),
        (spans, texts): (&[i64], &[u8]),
        cells: &mut Cells,
    ) -> Option<()> {
        let start = reader.clone();
        ints::decode(&mut reader, rows, rows, &mut self.shapes)?;
        let first = self.shapes[0];
        // With one shape its slots are the columns, in order, and only the wanted one is decoded.
        if self.shapes[..rows].iter().all(|&shape| shape == first) {
            match *finds.get(first as usize)? {
                Find::Absent => {
                    cells.push_absent(rows);
                    return Some(());
                }
                Find::Slot(slot) => {
                    let mut column = Column::default();
                    (0..slot).try_for_each(|_| Column::skip(&mut reader, rows))?;
                    column.decode(&mut reader, rows, rows, spans)?;
                    cells.push_all(&column.tags[..rows], &column.values[..rows], texts);
                    return Some(());
                }
                Find::Array { first, count } => {
                    (0..first).try_for_each(|_| Column::skip(&mut reader, rows))?;
                    let (mut column, size) = (Column::default(), rows * count);
                    self.tags.resize(size.max(self.tags.len()), 0);
                    self.values.resize(self.tags.len(), 0);
                    for index in 0..count {
                        column.decode(&mut reader, rows, rows, spans)?;
                        for at in 0..rows {
                            self.tags[at * count + index] = column.tags[at];
                            self.values[at * count + index] = column.values[at];
                        }
                    }
                    cells.push_arrays(rows, count, &self.tags[..size], &self.values[..size], texts);
                    return Some(());
                }
                Find::Row => {}
            }
        }
        self.open(start, rows, rows, schema, spans)?;
        for at in 0..rows {
            match *finds.get(self.shapes[at] as usize)? {
                Find::Absent => cells.push_absent(1),
                Find::Slot(slot) => {
                    let row = self.row(at, schema, texts)?;
                    cells.push_all(row.tags.get(slot..=slot)?, &row.values[slot..=slot], texts);
                }
                Find::Array { first, count } => {
                    let (row, slots) = (self.row(at, schema, texts)?, first..first + count);
                    cells.push_arrays(1, count, row.tags.get(slots.clone())?, &row.values[slots], texts);
                }
                Find::Row => cells.push_row(self.row(at, schema, texts)?),
            }
        }
        Some(())
    }

    /// One of the rows that `open` decoded.
    #[inline]
    pub fn row<'a>(&'a mut self, at: usize, schema: &'a Schema, texts: &'a [u8]) -> Option<Row<'a>> {
        let at = at % FRAME;
        let (shape, numbers) = schema.shape(self.shapes[at] as usize).filter(|_| !self.is_spelled)?;
        let (tags, values) = (self.tags.get_mut(..numbers.len())?, self.values.get_mut(..numbers.len())?);
        for ((&number, tag), value) in numbers.iter().zip(&mut *tags).zip(&mut *values) {
            let column = self.columns.cells.get(*self.columns.positions.get(number as usize)? as usize)?;
            (*tag, *value) = (column.tags[at], column.values[at]);
        }
        Some(Row { shape, tags, values, texts, has_lasting_spans: false })
    }

    /// Turns the decimals into text a column at a time, which pays if most rows are going to be printed.
    pub fn spell(&mut self, schema: &Schema, texts: &[u8]) {
        self.has_stencil = spell_frame(self, schema, texts).is_some();
        self.is_spelled = true;
    }

    /// Prints some of the rows that `open` decoded, as one envelope or as elements.
    #[inline]
    pub fn print(
        &self,
        rows: Range<usize>,
        part: Part,
        schema: &Schema,
        texts: &[u8],
        sink: &mut TextSink,
    ) -> Option<()> {
        print_rows(self, rows, part, schema, texts, sink)
    }
}

/// What a version's rows are to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Envelope,
    Elements,
}

for_each_cpu! {
    fn finish_columns(columns: &mut Columns, rows: usize, rows_like_first: u32, zones: &mut ZoneWriter, out: &mut Vec<u8>) {
        for (column, &number) in columns.cells.iter_mut().zip(&columns.numbers) {
            column.present |= rows_like_first * (column.present & 1);
            column.finish(out, rows);
            zones.add(number as usize, column, rows);
        }
    }
}

for_each_cpu! {
    fn decode_columns(columns: &mut [Column], mut reader: Reader<'_>, rows: usize, wanted: usize, spans: &[i64]) -> Option<()> {
        for column in columns {
            column.decode(&mut reader, rows, wanted, spans)?;
        }
        Some(())
    }
}

for_each_cpu! {
    /// `Some` if the frame also has a stencil now.
    fn spell_frame(frame: &mut FrameReader, schema: &Schema, texts: &[u8]) -> Option<()> {
        /// With fewer rows or more columns, cutting a stencil costs more than it saves.
        const MIN_ROWS: usize = 6;
        const MAX_COLUMNS: usize = 256;
        let FrameReader { shapes, columns, rows, stencil, .. } = frame;
        let columns = columns.in_use();
        for column in &mut *columns {
            column.spell();
        }
        let is_worth_it = *rows >= MIN_ROWS && columns.len() <= MAX_COLUMNS && shapes[..*rows].iter().all(|&shape| shape == shapes[0]);
        let (shape, _) = schema.shape(shapes[0] as usize).filter(|_| is_worth_it)?;
        stencil.cut(shape, columns.iter().map(|column| (&column.tags, &column.values)), *rows, texts)
    }
}

for_each_cpu! {
    fn print_rows(
        frame: &FrameReader,
        rows: Range<usize>,
        part: Part,
        schema: &Schema,
        texts: &[u8],
        sink: &mut TextSink,
    ) -> Option<()> {
        let Columns { cells, positions, .. } = &frame.columns;
        for at in rows.map(|at| at % FRAME) {
            let (shape, numbers) = schema.shape(frame.shapes[at] as usize)?;
            let start = sink.start_row(part == Part::Elements);
            if frame.has_stencil {
                frame.stencil.print(at, &mut sink.printer);
            } else if frame.shapes[at] == frame.shapes[0] {
                let cells = cells.get(..numbers.len())?;
                sink.printer.cells(shape, texts, #[inline(always)] |slot| (cells[slot].tags[at], cells[slot].values[at]));
            } else {
                // `open` has admitted the columns of every row that it decoded.
                sink.printer.cells(shape, texts, #[inline(always)] |slot| {
                    let column = &cells[positions[numbers[slot] as usize] as usize];
                    (column.tags[at], column.values[at])
                });
            }
            match part {
                Part::Envelope => sink.end_envelope(),
                Part::Elements => sink.end_element(shape, start),
            }
        }
        Some(())
    }
}

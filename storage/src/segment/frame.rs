//! A frame: up to 32 rows, stored as the list of their shapes and then one column after another.
//!
//! Columns come in the order in which the rows first mention them, so they need no names.

use super::column::Column;
use super::ints::{self, FRAME, Ints};
use super::schema::Schema;
use super::texts::TextsWriter;
use crate::codec::Reader;
use crate::row::{Printer, Row, tag};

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
    printer: Printer,
}

impl FrameWriter {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The frame must have room.
    #[inline]
    pub fn push(&mut self, row: Row<'_>, schema: &mut Schema, texts: &mut TextsWriter) {
        let Some(shape) = schema.number(row.shape) else { return self.push_as_text(row, schema, texts) };
        let Some((_, numbers)) = schema.shape(shape) else { return };
        let at = self.rows % FRAME;
        let before = at.wrapping_sub(1) % FRAME;
        if at == 0 || self.shapes[before] != shape as i64 {
            self.columns.admit(numbers, schema);
        }
        self.shapes[at] = shape as i64;
        self.rows += 1;
        for ((&number, &tag), &value) in numbers.iter().zip(row.tags).zip(row.values) {
            let column = &mut self.columns.cells[self.columns.positions[number as usize] as usize];
            column.present |= 1 << at;
            column.tags[at] = tag;
            column.values[at] =
                if tag::is_text(tag) { texts.number(row.text(value), column.values[before]) } else { value };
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
        for column in self.columns.in_use() {
            column.encode(out, self.rows);
            column.present = 0;
        }
        self.columns.clear();
        self.rows = 0;
    }
}

#[derive(Default)]
pub(super) struct FrameReader {
    shapes: Ints,
    columns: Columns,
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
        columns.iter_mut().try_for_each(|column| column.decode(&mut reader, rows, wanted, spans))
    }

    /// One of the rows that `open` decoded.
    #[inline]
    pub fn row<'a>(&'a mut self, at: usize, schema: &'a Schema, texts: &'a [u8]) -> Option<Row<'a>> {
        let at = at % FRAME;
        let (shape, numbers) = schema.shape(self.shapes[at] as usize)?;
        let (tags, values) = (self.tags.get_mut(..numbers.len())?, self.values.get_mut(..numbers.len())?);
        for ((&number, tag), value) in numbers.iter().zip(&mut *tags).zip(&mut *values) {
            let column = self.columns.cells.get(*self.columns.positions.get(number as usize)? as usize)?;
            (*tag, *value) = (column.tags[at], column.values[at]);
        }
        Some(Row { shape, tags, values, texts })
    }
}

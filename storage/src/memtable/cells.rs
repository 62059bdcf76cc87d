//! Rows as the log and the memtable hold them: the number of the shape, and then each cell.
//!
//! A cell is one byte for its tag and length, and one to eight bytes of number. For most cells that is the
//! distance from the same cell of the shape's first row. For text it is the number of an earlier text, or
//! else the length of the text that follows.

use std::sync::Arc;

use super::op;
use super::texts::Texts;
use crate::codec::{Reader, put_signed, put_sized, put_varint, unzigzag, word_at, zigzag};
use crate::row::{Row, Shape, ShapeTable, tag};

const MAX_CELL_BYTES: usize = 9;

#[derive(Default)]
pub(super) struct RowStore {
    shapes: ShapeTable,
    /// For each shape, the values that its cells are measured from.
    anchors: Vec<Box<[i64]>>,
    texts: Texts,
    /// Room for one packed row, so that each cell is written without growing a vector.
    packed: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Savepoint {
    shapes: usize,
    texts: usize,
}

/// Room for one unpacked row.
#[derive(Default)]
pub(super) struct Cells {
    tags: Vec<u8>,
    values: Vec<i64>,
}

impl RowStore {
    #[inline]
    pub fn memory(&self) -> usize {
        2 * self.shapes.memory() + self.texts.memory()
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        Savepoint { shapes: self.anchors.len(), texts: self.texts.spans.len() }
    }

    pub fn roll_back(&mut self, to: Savepoint, ops: &[u8]) {
        self.shapes.truncate(to.shapes);
        self.anchors.truncate(to.shapes);
        self.texts.truncate(to.texts, ops);
    }

    /// The number of the row's shape. A new one is defined by an operation of its own, so this must come
    /// before the change that holds the row begins.
    #[inline]
    pub fn define_shape(&mut self, row: Row<'_>, ops: &mut Vec<u8>) -> usize {
        self.shapes.find(row.shape).unwrap_or_else(|| self.add_shape(row, ops))
    }

    #[cold]
    fn add_shape(&mut self, row: Row<'_>, ops: &mut Vec<u8>) -> usize {
        let cells = row.tags.iter().zip(row.values);
        let anchors: Box<[i64]> =
            cells.map(|(&tag, &value)| if tag::is_text(tag) { 0 } else { value }).collect();
        ops.push(op::SHAPE);
        put_sized(ops, row.shape.template());
        anchors.iter().for_each(|&anchor| put_signed(ops, anchor));
        self.packed.resize(self.packed.len().max(anchors.len() * MAX_CELL_BYTES), 0);
        self.anchors.push(anchors);
        self.shapes.add(row.shape.clone())
    }

    pub fn replay_shape(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let shape = Shape::new(reader.sized()?);
        self.anchors.push((0..shape.slots()).map(|_| reader.signed()).collect::<Option<_>>()?);
        self.packed.resize(self.packed.len().max(shape.slots() * MAX_CELL_BYTES), 0);
        self.shapes.add(Arc::new(shape));
        Some(())
    }

    /// `shape` is what `define_shape` gave for the row.
    #[inline]
    pub fn pack(&mut self, row: Row<'_>, shape: usize, ops: &mut Vec<u8>) {
        put_varint(ops, shape as u64);
        let Self { anchors, texts, packed, .. } = self;
        let (packed, mut len) = (&mut packed[..], 0);
        for ((&tag, &value), &anchor) in row.tags.iter().zip(row.values).zip(&anchors[shape]) {
            if !tag::is_text(tag) {
                let number = if tag == tag::NULL { 0 } else { zigzag(value.wrapping_sub(anchor)) };
                len += put_cell(&mut packed[len..], tag, number);
            } else if let Some(number) = texts.find(row.texts, value, ops) {
                len += put_cell(&mut packed[len..], tag, u64::from(number) << 1);
            } else {
                let text = row.text(value);
                len += put_cell(&mut packed[len..], tag, (text.len() as u64) << 1 | 1);
                ops.extend_from_slice(&packed[..std::mem::take(&mut len)]);
                ops.extend_from_slice(text);
                texts.add(ops, tag::span(ops.len() - text.len(), text.len()));
            }
        }
        ops.extend_from_slice(&packed[..len]);
    }

    /// Steps over a row in the operations, giving its new texts the numbers that `pack` gave them.
    pub fn replay_row(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        for _ in 0..self.anchors.get(reader.count()?)?.len() {
            let (tag, number) = take_cell(reader)?;
            if tag::is_text(tag) && number & 1 == 1 {
                let span = take_text(reader, number)?;
                self.texts.add(reader.source, span);
            } else if tag::is_text(tag) {
                self.texts.spans.get((number >> 1) as usize)?;
            }
        }
        (reader.at <= reader.source.len()).then_some(())
    }

    #[inline]
    pub fn unpack<'a>(&'a self, reader: &mut Reader<'a>, cells: &'a mut Cells) -> Option<Row<'a>> {
        let shape = reader.count()?;
        let anchors = self.anchors.get(shape)?;
        if cells.tags.len() < anchors.len() {
            cells.tags.resize(anchors.len(), 0);
            cells.values.resize(anchors.len(), 0);
        }
        let (tags, values) = (&mut cells.tags[..anchors.len()], &mut cells.values[..anchors.len()]);
        for ((tag, value), &anchor) in tags.iter_mut().zip(&mut *values).zip(anchors) {
            let number;
            (*tag, number) = take_cell(reader)?;
            *value = match number & 1 {
                _ if !tag::is_text(*tag) => anchor.wrapping_add(unzigzag(number)),
                0 => *self.texts.spans.get((number >> 1) as usize)?,
                _ => take_text(reader, number)?,
            };
        }
        Some(Row {
            shape: &self.shapes.shapes()[shape],
            tags,
            values,
            texts: reader.source,
            has_lasting_spans: true,
        })
    }
}

#[inline(always)]
fn put_cell(out: &mut [u8], tag: u8, number: u64) -> usize {
    let more_bytes = (number | 1).ilog2() as usize / 8;
    let cell = &mut out[..MAX_CELL_BYTES];
    cell[0] = tag | (more_bytes as u8) << 5;
    cell[1..].copy_from_slice(&number.to_le_bytes());
    2 + more_bytes
}

#[inline(always)]
fn take_cell(reader: &mut Reader<'_>) -> Option<(u8, u64)> {
    let head = reader.byte()?;
    let more_bytes = usize::from(head >> 5);
    let number = word_at(reader.source, reader.at) & u64::MAX >> (56 - 8 * more_bytes);
    reader.at += 1 + more_bytes;
    Some((head & tag::KIND, number))
}

#[inline(always)]
fn take_text(reader: &mut Reader<'_>, number: u64) -> Option<i64> {
    let len = reader.bytes((number >> 1) as usize)?.len();
    Some(tag::span(reader.at - len, len))
}

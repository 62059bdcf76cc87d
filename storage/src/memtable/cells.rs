//! Rows as the log and the memtable hold them: the number of the shape, and then each cell.
//!
//! A cell is one byte for its tag and length, and one to eight bytes of number. For most cells that is the
//! distance from the same cell of the shape's first row. For text it is the number of an earlier text, or
//! else the length of the text that follows.

use std::sync::Arc;

use super::op;
use super::texts::Texts;
use crate::codec::{Reader, put_signed, put_sized, put_varint, unzigzag, word_at, zigzag};
use crate::cpu::for_each_cpu;
use crate::row::{Row, Shape, ShapeTable, tag};

const MAX_CELL_BYTES: usize = 9;
/// Cells are gathered on the stack, up to this many bytes at a time.
const PACKED: usize = 128;

#[derive(Default)]
pub(super) struct RowStore {
    shapes: ShapeTable,
    /// For each shape, the values that its cells are measured from.
    anchors: Vec<Box<[i64]>>,
    texts: Texts,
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

        self.anchors.push(anchors);
        self.shapes.add(row.shape.clone())
    }

    pub fn replay_shape(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let shape = Shape::new(reader.sized()?);
        self.anchors.push((0..shape.slots()).map(|_| reader.signed()).collect::<Option<_>>()?);

        self.shapes.add(Arc::new(shape));
        Some(())
    }

    /// `shape` is what `define_shape` gave for the row.
    #[inline]
    pub fn pack(&mut self, row: Row<'_>, shape: usize, ops: &mut Vec<u8>) {
        put_varint(ops, shape as u64);
        pack_cells(&row, &self.anchors[shape], &mut self.texts, ops);
    }

    /// Steps over a row in the operations, giving its new texts the numbers that `pack` gave them.
    pub fn replay_row(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        for _ in 0..self.anchors.get(reader.count()?)?.len() {
            let (tag, number);
            (tag, number, reader.at) = cell_at(reader.source, reader.at)?;
            if tag::is_text(tag) && number & 1 == 1 {
                let span = tag::span(reader.at, reader.bytes((number >> 1) as usize)?.len());
                self.texts.add(reader.source, span);
            } else if tag::is_text(tag) {
                self.texts.spans.get((number >> 1) as usize)?;
            }
        }
        (reader.at <= reader.source.len()).then_some(())
    }

    #[inline]
    pub fn unpack<'a, 'ops: 'a>(
        &'a self,
        reader: &mut Reader<'ops>,
        cells: &'a mut Cells,
    ) -> Option<Row<'a>> {
        let shape = reader.count()?;
        let anchors = self.anchors.get(shape)?;
        if cells.tags.len() < anchors.len() {
            cells.tags.resize(anchors.len(), 0);
            cells.values.resize(anchors.len(), 0);
        }
        let (tags, values) = (&mut cells.tags[..anchors.len()], &mut cells.values[..anchors.len()]);
        reader.at = unpack_cells(reader.source, reader.at, anchors, &self.texts.spans, tags, values)?;
        Some(Row {
            shape: &self.shapes.shapes()[shape],
            tags,
            values,
            texts: reader.source,
            has_lasting_spans: true,
        })
    }
}

for_each_cpu! {
    fn pack_cells(row: &Row<'_>, anchors: &[i64], texts: &mut Texts, ops: &mut Vec<u8>) {
        let (tags, values) = (&row.tags[..anchors.len()], &row.values[..anchors.len()]);
        let (mut packed, mut len) = ([0; PACKED + MAX_CELL_BYTES], 0);
        for slot in 0..anchors.len() {
            if len >= PACKED {
                ops.extend_from_slice(&packed[..std::mem::take(&mut len)]);
            }
            let (tag, value) = (tags[slot], values[slot]);
            let out = &mut packed[len % PACKED..][..MAX_CELL_BYTES];
            if tag < tag::STRING || tag == tag::BOOL {
                len += put_cell(out, tag, zigzag(value.wrapping_sub(anchors[slot])));
            } else if tag == tag::NULL {
                len += put_cell(out, tag, 0);
            } else if let Some(number) = texts.find(row.texts, value, ops) {
                len += put_cell(out, tag, u64::from(number) << 1);
            } else {
                let text = row.text(value);
                len += put_cell(out, tag, (text.len() as u64) << 1 | 1);
                ops.extend_from_slice(&packed[..std::mem::take(&mut len)]);
                ops.extend_from_slice(text);
                texts.add(ops, tag::span(ops.len() - text.len(), text.len()));
            }
        }
        ops.extend_from_slice(&packed[..len]);
    }
}

for_each_cpu! {
    /// Returns where the cells end.
    fn unpack_cells(ops: &[u8], at: usize, anchors: &[i64], spans: &[i64], tags: &mut [u8], values: &mut [i64]) -> Option<usize> {
        let (tags, values) = (&mut tags[..anchors.len()], &mut values[..anchors.len()]);
        let mut at = at;
        for slot in 0..anchors.len() {
            let (tag, number);
            (tag, number, at) = cell_at(ops, at as u32 as usize)?;
            tags[slot] = tag;
            values[slot] = if !tag::is_text(tag) {
                anchors[slot].wrapping_add(unzigzag(number))
            } else if number & 1 == 0 {
                *spans.get((number >> 1) as usize)?
            } else {
                let len = (number >> 1) as u32 as usize;
                at += len;
                tag::span(at - len, len)
            };
        }
        Some(at)
    }
}

#[inline(always)]
fn put_cell(out: &mut [u8], tag: u8, number: u64) -> usize {
    let more_bytes = (number | 1).ilog2() as usize / 8;
    out[0] = tag | (more_bytes as u8) << 5;
    out[1..].copy_from_slice(&number.to_le_bytes());
    2 + more_bytes
}

/// A cell's tag and number, and where it ends.
#[inline(always)]
fn cell_at(ops: &[u8], at: usize) -> Option<(u8, u64, usize)> {
    let (head, word) = match ops.get(at..at + MAX_CELL_BYTES) {
        Some([head, rest @ ..]) => (*head, word_at(rest, 0)),
        _ => (*ops.get(at)?, word_at(ops, at + 1)),
    };
    let bytes = usize::from(head >> 5) + 1;
    Some((head & tag::KIND, word & u64::MAX >> (64 - 8 * bytes), at + 1 + bytes))
}

//! Splits JSON text into rows, learning shapes as it meets them.
//!
//! The known shapes form a trie of literals. Text that follows a path through it, with a valid scalar
//! between each two literals, is valid JSON, so one pass both checks and splits it.

use std::sync::Arc;

use super::parse::{Parser, WINDOW};
use super::shape::{LITERAL_HEAD, SLOT, Shape};
use super::{Row, tag};
use crate::cpu::for_each_cpu;
use crate::json::{is_json, string_end};

/// A value with more scalars than this is kept as one piece of text.
const MAX_SLOTS: usize = 4096;
const MAX_TEMPLATE_BYTES: usize = 256 << 10;
/// Past this, no more shapes are learned, and the next `clear` forgets them all.
const MAX_SHAPE_MEMORY: usize = 4 << 20;
/// The same goes once this many literals can follow one: the keys are data, and each is tried in turn.
const MAX_SIBLINGS: usize = 256;
const NONE: u32 = u32::MAX;
const UNSPLIT: u32 = 0;

/// A literal, and what may follow it.
struct Edge {
    head: [u8; LITERAL_HEAD],
    /// All ones in the bytes of `head` that count.
    mask: [u8; LITERAL_HEAD],
    len: u32,
    /// The length again if it fits `head` and a scalar follows, as nearly always; otherwise `NONE`.
    usual_len: u32,
    /// A shape that has this literal. If `last`, the shape that ends with it.
    shape: u32,
    last: bool,
    first_child: u32,
    next_sibling: u32,
}

#[derive(Clone, Copy)]
struct RowStart {
    shape: u32,
    cell: u32,
    text: u32,
    text_len: u32,
}

/// A list of JSON values, checked and split for storage. Reusing one keeps the shapes that it learned.
pub struct Rows {
    shapes: Vec<Arc<Shape>>,
    shape_memory: usize,
    is_crowded: bool,
    /// The first edge is the first child of the root.
    edges: Vec<Edge>,
    parser: Parser,
    starts: Vec<RowStart>,
    text: Vec<u8>,
    /// The first `cells` of these are in use, and there is always room for one more row.
    tags: Vec<u8>,
    values: Vec<i64>,
    cells: usize,
    most_literals: usize,
}

impl Default for Rows {
    fn default() -> Self {
        Self {
            shapes: vec![Shape::unsplit().clone()],
            shape_memory: 0,
            is_crowded: false,
            edges: Vec::new(),
            parser: Parser::default(),
            starts: Vec::new(),
            text: Vec::new(),
            tags: Vec::new(),
            values: Vec::new(),
            cells: 0,
            most_literals: 1,
        }
    }
}

impl Rows {
    /// The most text that the list holds.
    pub const MAX_BYTES: usize = 1 << 30;

    /// Adds `json` and returns its row, or adds nothing if it is not valid JSON or would take the
    /// list past [`Self::MAX_BYTES`].
    #[inline]
    pub fn push(&mut self, json: &[u8]) -> Option<Row<'_>> {
        let start = self.text.len();
        let end = start + json.len();
        if end > Self::MAX_BYTES {
            return None;
        }
        self.text.extend_from_slice(json);
        self.text.extend_from_slice(&[0; LITERAL_HEAD + WINDOW]);
        let shape = self.match_known(start, end).or_else(|| self.match_new(start, end));
        self.text.truncate(if shape.is_some() { end } else { start });
        let shape = shape?;
        let (cell, text, text_len) = (self.cells as u32, start as u32, json.len() as u32);
        self.starts.push(RowStart { shape, cell, text, text_len });
        self.cells += self.shapes[shape as usize].slots();
        Some(self.row(self.starts.len() - 1))
    }

    /// Drops the last row.
    pub fn pop(&mut self) {
        if let Some(start) = self.starts.pop() {
            self.cells = start.cell as usize;
            self.text.truncate(start.text as usize);
        }
    }

    /// Drops all rows.
    pub fn clear(&mut self) {
        if !self.can_learn() {
            *self = Self::default();
        }
        self.starts.clear();
        self.text.clear();
        self.cells = 0;
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// The bytes of JSON held.
    pub fn text_len(&self) -> usize {
        self.text.len()
    }

    /// The row at `index`, which must be less than `len`.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        let start = self.starts[index];
        let shape = &self.shapes[start.shape as usize];
        let cells = start.cell as usize..start.cell as usize + shape.slots();
        Row {
            shape,
            tags: &self.tags[cells.clone()],
            values: &self.values[cells],
            texts: &self.text,
            has_lasting_spans: false,
        }
    }

    /// The text of the row at `index`, which must be less than `len`.
    #[inline]
    pub fn json(&self, index: usize) -> &[u8] {
        let start = self.starts[index];
        &self.text[start.text as usize..][..start.text_len as usize]
    }

    /// Follows the trie through the text, filling in the cells after the last row's.
    #[inline]
    fn match_known(&mut self, at: usize, end: usize) -> Option<u32> {
        let room = self.cells + self.most_literals;
        if self.tags.len() < room {
            self.tags.resize(room + 1024, 0);
            self.values.resize(room + 1024, 0);
        }
        follow(self, at, end)
    }

    #[cold]
    fn match_new(&mut self, start: usize, end: usize) -> Option<u32> {
        let json = &self.text[start..end];
        if !is_json(json) {
            return None;
        }
        if self.can_learn()
            && let Some(template) = template_of(json)
        {
            self.learn(Shape::new(&template));
            if let Some(shape) = self.match_known(start, end) {
                return Some(shape);
            }
        }
        (self.tags[self.cells], self.values[self.cells]) = (tag::VERBATIM, tag::span(start, end - start));
        Some(UNSPLIT)
    }

    #[inline]
    fn can_learn(&self) -> bool {
        self.shape_memory <= MAX_SHAPE_MEMORY && !self.is_crowded
    }

    fn learn(&mut self, shape: Shape) {
        let index = self.shapes.len() as u32;
        let shape = Arc::new(shape);
        self.shapes.push(shape.clone());
        self.shape_memory += shape.memory();
        self.most_literals = self.most_literals.max(shape.literals.len());

        let mut parent = NONE;
        for (slot, literal) in shape.literals.iter().enumerate() {
            let last = slot == shape.slots();
            let (mut previous, mut siblings) = (NONE, 0);
            let mut candidate = self.edges.get(parent as usize).map_or(0, |parent| parent.first_child);
            while let Some(edge) = self.edges.get(candidate as usize) {
                let known = &self.shapes[edge.shape as usize];
                if edge.last == last
                    && known.literal_text(&known.literals[slot]) == shape.literal_text(literal)
                {
                    break;
                }
                (previous, candidate, siblings) = (candidate, edge.next_sibling, siblings + 1);
            }
            self.is_crowded |= siblings >= MAX_SIBLINGS;
            if candidate as usize >= self.edges.len() {
                candidate = self.edges.len() as u32;
                if previous != NONE {
                    self.edges[previous as usize].next_sibling = candidate;
                } else if parent != NONE {
                    self.edges[parent as usize].first_child = candidate;
                }
                self.edges.push(Edge::new(&literal.head, literal.len, index, last));
                self.shape_memory += size_of::<Edge>();
            }
            parent = candidate;
        }
    }
}

for_each_cpu! {
    fn follow(rows: &mut Rows, mut at: usize, end: usize) -> Option<u32> {
        let Rows { shapes, edges, parser, text, tags, values, cells, most_literals, .. } = rows;
        let (text, edges) = (&text[..], &edges[..]);
        let mut edge = edges.first()?;
        let cells = tags[*cells..][..*most_literals].iter_mut().zip(&mut values[*cells..][..*most_literals]);
        for (slot, (tag, value)) in cells.enumerate() {
            let near: &[u8; LITERAL_HEAD + WINDOW] = text.get(at..at + LITERAL_HEAD + WINDOW)?.first_chunk()?;
            loop {
                if edge.head_matches(near.first_chunk()?) {
                    let (mut after, mut window) = (at + edge.usual_len as usize, near.first_chunk());
                    if edge.usual_len as usize <= LITERAL_HEAD {
                        window = near[edge.usual_len as usize..].first_chunk();
                    } else {
                        after = at + edge.len as usize;
                        let matches = edge.len as usize <= LITERAL_HEAD || edge.all_matches(&text[at..], shapes, slot);
                        if matches && edge.last && after == end {
                            return Some(edge.shape);
                        }
                        window = window.and(text.get(after..)).filter(|_| matches && !edge.last).and_then(<[u8]>::first_chunk);
                    }
                    if let Some(window) = window
                        && let Some(scalar) = parser.scalar(window, text, after)
                    {
                        (*tag, *value, at) = (scalar.tag, scalar.value, after + scalar.len as usize);
                        edge = edges.get(edge.first_child as usize)?;
                        break;
                    }
                }
                edge = edges.get(edge.next_sibling as usize)?;
            }
        }
        None
    }
}

impl Edge {
    fn new(head: &[u8; LITERAL_HEAD], len: u32, shape: u32, last: bool) -> Self {
        let mask = std::array::from_fn(|at| if at < len as usize { 0xff } else { 0 });
        let usual_len = if last || len as usize > LITERAL_HEAD { NONE } else { len };
        Self { head: *head, mask, len, usual_len, shape, last, first_child: NONE, next_sibling: NONE }
    }

    #[inline(always)]
    fn head_matches(&self, text: &[u8; LITERAL_HEAD]) -> bool {
        std::array::from_fn(|at| text[at] & self.mask[at]) == self.head
    }

    #[inline(never)]
    fn all_matches(&self, text: &[u8], shapes: &[Arc<Shape>], slot: usize) -> bool {
        let shape = &shapes[self.shape as usize];
        text.starts_with(shape.literal_text(&shape.literals[slot]))
    }
}

/// Cuts the scalars out of valid JSON, unless the result passes a limit.
fn template_of(json: &[u8]) -> Option<Vec<u8>> {
    let mut template = Vec::new();
    let (mut at, mut slots) = (0, 0);
    while let Some(&byte) = json.get(at) {
        let (end, scalar) = match byte {
            b'"' => {
                let end = string_end(json, at)?;
                (end, json[end..].trim_ascii_start().first() != Some(&b':'))
            }
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => {
                let len =
                    json[at..].iter().take_while(|&&byte| byte > b' ' && !b",]}".contains(&byte)).count();
                (at + len, true)
            }
            _ => (at + 1, false),
        };
        template.extend_from_slice(if scalar { &[SLOT] } else { &json[at..end] });
        slots += usize::from(scalar);
        if slots > MAX_SLOTS || template.len() > MAX_TEMPLATE_BYTES {
            return None;
        }
        at = end;
    }
    Some(template)
}

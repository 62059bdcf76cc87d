//! Sets of a block's rows, held as ranges, and the loops that narrow and divide them by a column's codes.

use std::ops::Range;

use foldhash::HashMap;

use super::column::{Code, Column, with_codes};

/// In order, and none empty.
pub(super) type Rows = Vec<Range<u32>>;

/// How many codes are looked at together.
const LANE: usize = 64;

#[inline]
pub(super) fn push(rows: &mut Rows, more: Range<u32>) {
    match rows.last_mut() {
        _ if more.is_empty() => {}
        Some(last) if last.end >= more.start => last.end = more.end,
        _ => rows.push(more),
    }
}

pub(super) fn collect(ranges: impl IntoIterator<Item = Range<u32>>) -> Rows {
    let mut rows = Rows::new();
    ranges.into_iter().for_each(|range| push(&mut rows, range));
    rows
}

/// The rows in pieces of `size`, and one of those that are left.
pub(super) fn split(rows: &Rows, size: u32) -> Vec<Rows> {
    let (mut pieces, mut room) = (Vec::<Rows>::new(), 0);
    for Range { mut start, end } in rows.iter().cloned() {
        while start < end {
            if room == 0 {
                pieces.push(Rows::new());
                room = size;
            }
            let (last, count) = (pieces.len() - 1, room.min(end - start));
            pieces[last].push(start..start + count);
            (start, room) = (start + count, room - count);
        }
    }
    pieces
}

pub(super) fn count(rows: &Rows) -> usize {
    rows.iter().map(ExactSizeIterator::len).sum()
}

pub(super) fn each(rows: &Rows) -> impl Iterator<Item = u32> {
    rows.iter().cloned().flatten()
}

/// The rows up to `count` but for some, which are in order.
pub(super) fn all_but(count: usize, left_out: &[u32]) -> Rows {
    let starts = [0].into_iter().chain(left_out.iter().map(|row| row + 1));
    collect(starts.zip(left_out.iter().copied().chain([count as u32])).map(|(start, end)| start..end))
}

/// The elements of some documents.
pub(super) fn elements_of(documents: &Rows, starts: &[u32]) -> Rows {
    collect(documents.iter().map(|range| starts[range.start as usize]..starts[range.end as usize]))
}

/// The document of an element, which is `from` or a later one.
#[inline]
pub(super) fn document_of(element: u32, starts: &[u32], from: u32) -> u32 {
    let ends = &starts[from as usize + 1..];
    let near = ends.iter().take(4).position(|&end| end > element);
    from + near.unwrap_or_else(|| ends.partition_point(|&end| end <= element)) as u32
}

/// The documents from the first to the last of each range of elements.
pub(super) fn documents_of(elements: &Rows, starts: &[u32]) -> Rows {
    let mut last = 0;
    collect(elements.iter().map(|range| {
        let first = document_of(range.start, starts, last);
        last = document_of(range.end - 1, starts, first);
        first..last + 1
    }))
}

/// The documents that have no element but these.
pub(super) fn whole_documents(elements: &Rows, starts: &[u32]) -> Rows {
    collect(elements.iter().map(|range| {
        let first = starts.partition_point(|&start| start < range.start);
        first as u32..starts.partition_point(|&start| start <= range.end) as u32 - 1
    }))
}

/// The rows whose codes are in a range.
pub(super) fn within(column: &Column, rows: &Rows, wanted: Range<u64>) -> Rows {
    if wanted.is_empty() {
        return Rows::new();
    } else if wanted == (0..column.domain.len()) {
        return rows.clone();
    }
    with_codes!(column, |codes| within_codes(codes, rows, wanted))
}

fn within_codes<C: Code>(codes: &[C], rows: &Rows, wanted: Range<u64>) -> Rows {
    let (first, reach) = (C::of(wanted.start), C::of(wanted.end - 1 - wanted.start));
    select(codes, rows, |code| code.minus(first) <= reach)
}

#[inline(always)]
pub(super) fn select<C: Code>(codes: &[C], rows: &Rows, is_wanted: impl Fn(C) -> bool) -> Rows {
    let mut kept = Rows::new();
    for range in rows {
        let lanes = codes[range.start as usize..range.end as usize].chunks(LANE);
        for (start, lane) in (range.start..).step_by(LANE).zip(lanes) {
            let count = lane.iter().fold(0_u8, |count, &code| count + u8::from(is_wanted(code)));
            if usize::from(count) == lane.len() {
                push(&mut kept, start..start + u32::from(count));
            } else if count > 0 {
                let mut mask =
                    lane.iter().rev().fold(0_u64, |mask, &code| mask << 1 | u64::from(is_wanted(code)));
                while mask != 0 {
                    let first = mask.trailing_zeros();
                    // Adding its lowest bit carries through a run of ones.
                    let carried = mask.wrapping_add(1 << first);
                    push(&mut kept, start + first..start + carried.trailing_zeros());
                    mask &= carried;
                }
            }
        }
    }
    kept
}

/// Neighbouring rows of one class.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    pub class: u32,
}

impl Span {
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Rows sorted into classes, which are numbered from 0.
pub(super) struct Classes {
    pub spans: Vec<Span>,
    /// A row of each class.
    pub examples: Vec<u32>,
}

impl Classes {
    /// All in one class, if there are any.
    pub fn one(rows: &Rows) -> Self {
        let spans = rows.iter().map(|range| Span { start: range.start, end: range.end, class: 0 }).collect();
        Self { spans, examples: rows.first().map(|first| first.start).into_iter().collect() }
    }

    /// Divides the classes so that the rows of each have one code in `column`. Unless `is_exact`, rows that are
    /// alike may be put in different classes, where finding them would cost more than it saves.
    pub fn divide(self, column: &Column, is_exact: bool) -> Self {
        let width = column.domain.len();
        if width == 1 {
            return self;
        }
        let rows: usize = self.spans.iter().map(|span| span.range().len()).sum();
        let mut examples = Vec::new();
        let mut new_class = |row: u32| {
            examples.push(row);
            examples.len() as u32 - 1
        };
        let spans = match width
            .checked_mul(self.examples.len() as u64)
            .filter(|&cells| cells <= 1024 + 8 * rows as u64)
        {
            Some(cells) => {
                let mut table = vec![u32::MAX; cells as usize];
                self.split(column, |class, code, row| {
                    let known = &mut table[(u64::from(class) * width + code) as usize];
                    if *known == u32::MAX {
                        *known = new_class(row);
                    }
                    *known
                })
            }
            None if is_exact => {
                let mut table = HashMap::default();
                self.split(column, |class, code, row| {
                    *table.entry((class, code)).or_insert_with(|| new_class(row))
                })
            }
            None => self.split(column, |_, _, row| new_class(row)),
        };
        Self { spans, examples }
    }

    /// Cuts each span where the code changes. `class_of` is given each piece's old class, code and first row.
    #[inline(always)]
    fn split(&self, column: &Column, mut class_of: impl FnMut(u32, u64, u32) -> u32) -> Vec<Span> {
        let mut pieces = Vec::with_capacity(2 * self.spans.len());
        with_codes!(column, |codes| {
            for span in &self.spans {
                let mut start = span.start;
                while start < span.end {
                    let rest = &codes[start as usize..span.end as usize];
                    let end = start + alike(rest) as u32;
                    pieces.push(Span {
                        start,
                        end,
                        class: class_of(span.class, super::column::to_u64(rest[0]), start),
                    });
                    start = end;
                }
            }
        });
        pieces
    }

    /// The same classes, of those of the documents' elements that are among `elements`.
    pub fn of_elements(mut self, starts: &[u32], elements: &Rows) -> Self {
        for span in &mut self.spans {
            (span.start, span.end) = (starts[span.start as usize], starts[span.end as usize]);
        }
        if count(elements) < starts[starts.len() - 1] as usize {
            self.spans = intersect(&self.spans, elements);
        }
        self.spans.iter().for_each(|span| self.examples[span.class as usize] = span.start);
        self
    }
}

/// How many of the first codes are the same.
#[inline(always)]
fn alike<C: Code>(codes: &[C]) -> usize {
    let first = codes[0];
    let mut count = 1;
    while codes.get(count) == Some(&first) {
        count += 1;
        if count % 8 == 0 {
            let lanes = codes[count..].as_chunks::<32>().0.iter();
            count += 32
                * lanes.take_while(|lane| lane.iter().fold(true, |all, &code| all & (code == first))).count();
        }
    }
    count
}

/// The parts of spans that are among `rows`.
pub(super) fn intersect(spans: &[Span], rows: &Rows) -> Vec<Span> {
    let (mut parts, mut rows) = (Vec::with_capacity(spans.len()), &rows[..]);
    for span in spans {
        while let [range, later @ ..] = rows {
            let (start, end) = (span.start.max(range.start), span.end.min(range.end));
            if start < end {
                parts.push(Span { start, end, class: span.class });
            }
            if range.end > span.end {
                break;
            }
            rows = later;
        }
    }
    parts
}

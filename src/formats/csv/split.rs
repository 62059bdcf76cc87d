//! Splits delimited text into rows and cells.
//!
//! This is RFC 4180 with one addition that a general parser cannot make: a quote that is never
//! properly closed, or that runs over other rows, spoils only its own line.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

const MAX_CELLS: usize = 10_000;
const BROKEN_QUOTE: &str = "a quote is not closed, or its cell goes on after it";

/// Where a cell's content lies, counted from the start of its row.
#[derive(Clone)]
pub(in crate::formats) struct Cell {
    range: Range<usize>,
    has_doubled_quotes: bool,
}

impl Cell {
    #[inline]
    pub fn bytes<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        row[self.range.clone()].trim_ascii()
    }

    /// The content with its spaces, in pieces that each end at a doubled quote.
    pub fn pieces<'a>(&self, row: &'a str) -> impl Iterator<Item = &'a str> {
        let text = &row[self.range.clone()];
        let is_quoted = row[self.range.end..].starts_with('"');
        let text = if is_quoted { text } else { text.trim_end_matches('\r') };
        let has_doubled_quotes = self.has_doubled_quotes;
        let pieces = text.split_inclusive(move |letter| has_doubled_quotes && letter == '"');
        pieces.scan(false, |is_second, piece| {
            let is_dropped = *is_second;
            *is_second = !is_dropped && piece.ends_with('"');
            Some(if is_dropped { "" } else { piece })
        })
    }

    /// As [`Self::text`], but spaces within quotes stay.
    #[cfg(feature = "lake")]
    pub fn content<'a>(&self, row: &'a str) -> Cow<'a, str> {
        match (row[self.range.end..].starts_with('"'), self.has_doubled_quotes) {
            (true, true) => undouble_quotes(&row[self.range.clone()]).into(),
            (true, false) => row[self.range.clone()].into(),
            _ => self.text(row),
        }
    }

    #[inline(always)]
    pub fn text<'a>(&self, row: &'a str) -> Cow<'a, str> {
        let text = row[self.range.clone()].trim_ascii();
        if self.has_doubled_quotes { undouble_quotes(text).into() } else { text.into() }
    }
}

/// One row. `len` includes its line end.
pub(in crate::formats) struct Row {
    pub len: usize,
    pub problem: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(in crate::formats) struct Dialect {
    pub delimiter: u8,
    /// The number of cells in a row and the index of its time, once they are known.
    pub shape: Option<(usize, usize)>,
}

impl Dialect {
    /// Splits the first row of `text`. `None` if it may go on, which it cannot if `is_last`.
    pub fn split(&self, text: &[u8], is_last: bool, cells: &mut Vec<Cell>) -> Option<Row> {
        cells.clear();
        let end = match memchr2(b'\n', b'"', text) {
            Some(at) if text[at] == b'"' => return self.split_quoted(text, is_last, cells),
            Some(at) => at,
            None => is_last.then_some(text.len())?,
        };
        let len = text.len().min(end + 1);
        let mut start = first_cell(text);
        for (at, _) in text[..end].iter().enumerate().filter(|&(_, &byte)| byte == self.delimiter) {
            if cells.len() == MAX_CELLS - 1 {
                return Some(Row { len, problem: Some("the row has more than 10,000 cells") });
            }
            cells.push(Cell { range: start..at, has_doubled_quotes: false });
            start = at + 1;
        }
        cells.push(Cell { range: start..end, has_doubled_quotes: false });
        Some(Row { len, problem: None })
    }

    fn split_quoted(&self, text: &[u8], is_last: bool, cells: &mut Vec<Cell>) -> Option<Row> {
        let spoil_line = |problem| {
            let len = memchr(b'\n', text).map(|end| end + 1).or(is_last.then_some(text.len()))?;
            Some(Row { len, problem: Some(problem) })
        };
        let skip_blanks = |at: usize| at + text[at..].iter().take_while(|byte| b" \r".contains(byte)).count();
        let mut start = first_cell(text);
        while cells.len() < MAX_CELLS {
            let opening = skip_blanks(start);
            let end = if text.get(opening) == Some(&b'"') {
                let cell = match self.quoted_cell(text, opening + 1) {
                    Ok(Some(cell)) => cell,
                    Ok(None) if !is_last => return None,
                    _ => return spoil_line(BROKEN_QUOTE),
                };
                let end = skip_blanks(cell.range.end + 1);
                cells.push(cell);
                end
            } else {
                let len =
                    text[start..].iter().take_while(|&&byte| byte != self.delimiter && byte != b'\n').count();
                cells.push(Cell { range: start..start + len, has_doubled_quotes: false });
                start + len
            };
            match text.get(end) {
                None => return is_last.then_some(Row { len: end, problem: None }),
                Some(b'\n') => return Some(Row { len: end + 1, problem: None }),
                Some(&byte) if byte == self.delimiter => start = end + 1,
                Some(_) => return spoil_line(BROKEN_QUOTE),
            }
        }
        spoil_line("the row has more than 10,000 cells")
    }

    /// Finds the closing quote: `None` if the text ends first, and an error if a row comes first.
    fn quoted_cell(&self, text: &[u8], start: usize) -> Result<Option<Cell>, ()> {
        let (mut at, mut has_doubled_quotes) = (start, false);
        let mut continued_line = None;
        while let Some(found) = memchr2(b'"', b'\n', &text[at..]).map(|found| at + found) {
            if text[found..].starts_with(b"\"\"") {
                (at, has_doubled_quotes) = (found + 2, true);
            } else if continued_line.is_some_and(|line| self.looks_like_a_row(&text[line..found])) {
                return Err(());
            } else if text[found] == b'"' {
                return Ok(Some(Cell { range: start..found, has_doubled_quotes }));
            } else {
                (at, continued_line) = (found + 1, Some(found + 1));
            }
        }
        Ok(None)
    }

    fn looks_like_a_row(&self, line: &[u8]) -> bool {
        let Some((width, time)) = self.shape else {
            return line.contains(&self.delimiter) && digits_in(line) >= 8;
        };
        let mut cells = line.split(|&byte| byte == self.delimiter);
        cells.clone().count() * 2 > width && cells.nth(time).is_some_and(|cell| digits_in(cell) >= 6)
    }

    /// The length of the whole rows at the start of `text`. Only rows with quotes need splitting.
    pub fn whole_rows(&self, text: &[u8]) -> usize {
        let line_start =
            |from: usize, to: usize| memrchr(b'\n', &text[from..to]).map_or(from, |at| from + at + 1);
        let (mut end, mut cells) = (0, Vec::new());
        while let Some(quote) = memchr(b'"', &text[end..]) {
            end = line_start(end, end + quote);
            match self.split(&text[end..], false, &mut cells) {
                Some(row) => end += row.len,
                None => return end,
            }
        }
        line_start(end, text.len())
    }
}

/// Files that were joined end to end may have a byte-order mark at the start of any row.
fn first_cell(row: &[u8]) -> usize {
    row.len() - row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row).len()
}

#[cold]
fn undouble_quotes(text: &str) -> String {
    text.replace("\"\"", "\"")
}

fn digits_in(text: &[u8]) -> usize {
    text.iter().filter(|byte| byte.is_ascii_digit()).count()
}

//! Finds where JSON records start and end, in lines, arrays or pretty-printed text.
//!
//! Nothing here validates a record. It only has to stop a broken one from taking others with it.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2_iter, memchr3, memrchr, memrchr_iter};

use crate::formats::{MAX_DEPTH, TOO_DEEP};

/// A record, or text that cannot be one.
pub(in crate::formats) struct Frame {
    pub range: Range<usize>,
    pub problem: Option<&'static str>,
}

enum Scan {
    Whole(usize),
    Broken(&'static str),
    Open,
}

#[derive(Clone, Copy)]
pub(in crate::formats) struct Framing {
    /// Whether the records are the elements of an array.
    pub in_array: bool,
}

impl Framing {
    /// Skips what may lie between two records.
    #[inline]
    pub fn skip_gap(self, text: &[u8], mut at: usize) -> usize {
        loop {
            match text.get(at) {
                Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | 0x1e) => at += 1,
                Some(b'[' | b']') if self.in_array => at += 1,
                Some(0xef) if text[at..].starts_with("\u{feff}".as_bytes()) => at += 3,
                _ => return at,
            }
        }
    }

    /// The next frame from `from`. `None` if there is none, or if it may go on.
    pub fn next(self, text: &[u8], from: usize, is_last: bool) -> Option<Frame> {
        let start = self.skip_gap(text, from);
        let last = is_last.then_some(text.len());
        let (end, problem) = if *text.get(start)? == b'{' {
            match scan(text, start) {
                Scan::Whole(end) => return Some(Frame { range: start..end, problem: None }),
                Scan::Broken(problem) => (end_of_broken(text, start, self.in_array).or(last)?, problem),
                Scan::Open if is_last => {
                    (end_of_broken(text, start, self.in_array).or(last)?, "the JSON object is not closed")
                }
                Scan::Open => return None,
            }
        } else {
            let ends = |byte: &u8| *byte == b'\n' || (self.in_array && *byte == b'{');
            (text[start..].iter().position(ends).map(|len| start + len).or(last)?, "not a JSON object")
        };
        Some(Frame { range: start..end, problem: Some(problem) })
    }

    /// The length of the whole records at the start of `text`.
    pub fn whole_records(self, text: &[u8]) -> usize {
        // Within valid JSON no `{` follows a `}`, so in JSON Lines only the last line needs a scan.
        let is_boundary =
            |&at: &usize| text.get(at + 1) == Some(&b'{') && text[..at].trim_ascii_end().ends_with(b"}");
        let mut end = memrchr_iter(b'\n', text).take(4).find(is_boundary).map_or(0, |at| at + 1);
        while let Some(frame) = self.next(text, end, false) {
            end = frame.range.end;
        }
        let gap = &text[end..self.skip_gap(text, end)];
        end + memrchr(b'\n', gap).map_or(0, |at| at + 1)
    }
}

/// The offset after the string whose content starts at `at`. The error says whether a line ended it.
#[inline]
pub(in crate::formats) fn end_of_string(text: &[u8], mut at: usize) -> Result<usize, bool> {
    // Most strings are too short to repay a vector search.
    const SHORT: usize = 32;
    loop {
        let rest = text.get(at..).ok_or(false)?;
        let near = rest.iter().take(SHORT).position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
        at += near.or_else(|| memchr3(b'"', b'\\', b'\n', rest)).ok_or(false)?;
        match text[at] {
            b'"' => return Ok(at + 1),
            b'\\' if text.get(at + 1) != Some(&b'\n') => at += 2,
            _ => return Err(true),
        }
    }
}

/// The offset after the object or array that starts at `start`.
pub(in crate::formats) fn end_of_container(text: &[u8], start: usize) -> Option<usize> {
    if let Scan::Whole(end) = scan(text, start) { Some(end) } else { None }
}

fn scan(text: &[u8], start: usize) -> Scan {
    const MISPLACED: &str = "not JSON: a bracket, quote or comma is missing or misplaced";
    // One bit for each open container, the innermost lowest; set for an array.
    let (mut arrays, mut depth) = (0_u128, 0);
    let (mut at, mut previous) = (start, b':');
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            // A line that broke off after a key must not take the next line as its value.
            b'\n' if previous == b':' && text.get(at) == Some(&b'{') => return Scan::Broken(MISPLACED),
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b',' | b':' => {}
            b'}' | b']' => {
                if (arrays & 1 == 1) != (byte == b']') {
                    return Scan::Broken(MISPLACED);
                }
                (arrays, depth) = (arrays >> 1, depth - 1);
                if depth == 0 {
                    return Scan::Whole(at);
                }
            }
            _ if matches!(previous, b'"' | b'}' | b']') => return Scan::Broken(MISPLACED),
            b'"' => match end_of_string(text, at) {
                Ok(end) => at = end,
                Err(true) => return Scan::Broken("not JSON: a string is not closed"),
                Err(false) => break,
            },
            b'{' | b'[' if depth == MAX_DEPTH => {
                return Scan::Broken(TOO_DEEP);
            }
            b'{' | b'[' if matches!(previous, b':' | b'[') || (previous == b',' && arrays & 1 == 1) => {
                (arrays, depth) = (arrays << 1 | u128::from(byte == b'['), depth + 1);
            }
            b'{' | b'[' => return Scan::Broken(MISPLACED),
            _ => {}
        }
        previous = byte;
    }
    Scan::Open
}

/// Where the broken record at `start` ends, judged by the layout around it.
fn end_of_broken(text: &[u8], start: usize, in_array: bool) -> Option<usize> {
    let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t');
    let indent = text[..start].iter().rev().take_while(is_blank).count();
    let rest = &text[start..];
    for at in memchr2_iter(b'{', b'\n', rest).take_while(|&at| rest[at] == b'{') {
        let before = rest[..at].trim_ascii_end();
        let before = if in_array { before.strip_suffix(b",").unwrap_or_default() } else { before };
        if before.trim_ascii_end().ends_with(b"}") && rest[at..].starts_with(b"{\"") {
            return Some(start + at);
        }
    }
    let is_pretty = rest[..memchr(b'\n', rest)?].trim_ascii() == b"{";
    memchr_iter(b'\n', rest).find_map(|at| {
        let line = &rest[at + 1..];
        let line_indent = line.iter().take_while(is_blank).count();
        let is_outside = line_indent <= indent;
        match line.get(line_indent)? {
            b'{' if is_outside => Some(start + at),
            // In the style `}, {`, the next record starts on the line that closes this one.
            b'}' if is_outside || (indent <= 1 && line[line_indent..].starts_with(b"}, {")) => {
                Some(start + at + line_indent + 2)
            }
            b'"' => None,
            _ => (is_outside && !is_pretty).then_some(start + at),
        }
    })
}

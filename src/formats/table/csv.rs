//! Cells as a line of CSV.

use std::borrow::Cow;

use super::Cell;

/// Fills `line`, and returns it with its line end. `shown` may change how text is spelled.
#[inline]
pub fn csv_line<'a, 'line>(
    line: &'line mut Vec<u8>,
    cells: impl Iterator<Item = Cell<'a>>,
    delimiter: u8,
    shown: Option<fn(&str) -> Cow<'_, str>>,
) -> &'line [u8] {
    line.clear();
    for cell in cells {
        match (cell.is_number, shown) {
            (true, _) => line.extend_from_slice(cell.text.as_bytes()),
            (false, None) => push_text(line, &cell.text, is_formula(&cell.text), delimiter),
            (false, Some(shown)) => push_text(line, &shown(&cell.text), is_formula(&cell.text), delimiter),
        }
        line.push(delimiter);
    }
    line.pop();
    // Readers skip an empty line.
    line.extend_from_slice(if line.is_empty() { b"\"\"\n" } else { b"\n" });
    line
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
#[inline]
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}

#[inline]
fn push_text(line: &mut Vec<u8>, text: &str, is_formula: bool, delimiter: u8) {
    // A spreadsheet may split at a sign that is not the delimiter, and then find a formula after it.
    let is_special = |byte| (byte == delimiter) | matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n');
    let needs_quotes = text.bytes().fold(false, |found, byte| found | is_special(byte))
        || text.trim_ascii().len() < text.len();
    line.extend(needs_quotes.then_some(b'"'));
    line.extend(is_formula.then_some(b'\''));
    if needs_quotes {
        line.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        line.push(b'"');
    } else {
        line.extend_from_slice(text.as_bytes());
    }
}

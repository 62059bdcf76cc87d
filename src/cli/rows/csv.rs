//! Rows as CSV.

use std::io::{self, Write};

use super::Sink;
use super::cells::Cell;
use super::columns::Columns;
use crate::cli::text::printable;
use crate::cli::{Output, Result};

pub fn print(stdout: &mut Output, columns: &mut Columns, rows: impl Fn(Sink) -> Result<()>) -> Result<()> {
    let mut line = Vec::new();
    write(stdout, &mut line, columns.all().iter().map(|column| Cell::text(&column.heading)))?;
    rows(&mut |row| Ok(write(stdout, &mut line, columns.arrange(row)?)?))
}

#[inline]
fn write<'a>(
    stdout: &mut Output,
    line: &mut Vec<u8>,
    cells: impl Iterator<Item = Cell<'a>>,
) -> io::Result<()> {
    line.clear();
    for cell in cells {
        match (cell.is_number, stdout.terminal) {
            (true, _) => line.extend_from_slice(cell.text.as_bytes()),
            (false, None) => push_text(line, &cell.text, is_formula(&cell.text)),
            (false, Some(_)) => push_text(line, &printable(&cell.text), is_formula(&cell.text)),
        }
        line.push(b',');
    }
    line.pop();
    // Readers skip an empty line.
    line.extend_from_slice(if line.is_empty() { b"\"\"\n" } else { b"\n" });
    stdout.write_all(line)
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
#[inline]
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}

#[inline]
fn push_text(line: &mut Vec<u8>, text: &str, is_formula: bool) {
    let needs_quotes =
        text.bytes().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\r' | b'\n'));
    line.extend(needs_quotes.then_some(b'"'));
    line.extend(is_formula.then_some(b'\''));
    if needs_quotes {
        line.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        line.push(b'"');
    } else {
        line.extend_from_slice(text.as_bytes());
    }
}

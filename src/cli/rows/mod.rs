//! Rows of JSON, printed as JSON Lines, CSV or a table.
//!
//! JSON Lines are passed through unparsed. CSV and tables go over the rows twice, first to find their
//! columns, so that no field is lost and memory does not grow with the number of rows.

mod csv;
mod table;

use std::io::{self, Write};

use console::measure_text_width;
use serde::Serialize;
pub use settee::formats::table::Row;
use settee::formats::table::{Columns, TableError};

use super::arguments::Global;
use super::text::printable;
use super::{Context, Failure, Output, Result};

/// How rows are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    JsonLines,
    Csv,
    Table,
}

impl Form {
    pub fn choose(global: &Global, context: &Context) -> Self {
        match (global.csv, global.json, context.stdout.terminal) {
            (true, ..) => Self::Csv,
            (false, false, Some(_)) => Self::Table,
            _ => Self::JsonLines,
        }
    }
}

impl From<TableError> for Failure {
    fn from(cause: TableError) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// Takes one row.
pub type Sink<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<()>;

/// Prints a few rows.
pub fn print(global: &Global, context: &mut Context, rows: &[impl Serialize]) -> Result<()> {
    let all = |print: Sink| rows.iter().try_for_each(|row| print(Row { json: &to_json(row)?, device: None }));
    stream(global, context, all).map(drop)
}

pub fn to_json(row: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(row).map_err(|cause| Failure::about("cannot print a row", cause))
}

/// Prints the rows that `rows` gives to its sink, and returns their number. It may be called twice.
pub fn stream(global: &Global, context: &mut Context, rows: impl Fn(Sink) -> Result<()>) -> Result<u64> {
    stream_in_order(global, context, &[], rows)
}

/// As [`stream`], with the columns of the fields that `first` names coming first, in that order.
pub fn stream_in_order(
    global: &Global,
    context: &mut Context,
    first: &[&str],
    rows: impl Fn(Sink) -> Result<()>,
) -> Result<u64> {
    let form = Form::choose(global, context);
    let Context { stdout, stderr, .. } = context;
    let mut count = 0;
    if form == Form::JsonLines {
        rows(&mut |row| {
            count += 1;
            Ok(json_line(stdout, row.json)?)
        })?;
    } else {
        let mut columns =
            Columns::new((form == Form::Table).then_some(|text| measure_text_width(&printable(text))));
        rows(&mut |row| Ok(columns.notice(row)?))?;
        count = columns.row_count();
        columns.settle(first);
        match form {
            _ if count == 0 => {}
            Form::Csv => csv::print(stdout, &mut columns, &rows)?,
            _ => table::print(stdout, stderr, &mut columns, &rows)?,
        }
    }
    // On a terminal, messages are to follow the rows that they are about.
    if stdout.terminal.is_some() {
        stdout.flush()?;
    }
    Ok(count)
}

/// Prints valid JSON as it is, but on one line.
#[inline]
pub fn json_line(stdout: &mut Output, json: &[u8]) -> io::Result<()> {
    // Within valid JSON, raw line ends and tabs can only be layout.
    if stdout.terminal.is_some() {
        let line = String::from_utf8_lossy(json).replace(['\n', '\r', '\t'], " ");
        return writeln!(stdout, "{}", printable(&line));
    }
    let mut rest = json;
    while let Some(line_end) = memchr::memchr2(b'\n', b'\r', rest) {
        stdout.write_all(&rest[..line_end])?;
        rest = &rest[line_end + 1..];
    }
    stdout.write_all(rest)?;
    stdout.write_all(b"\n")
}

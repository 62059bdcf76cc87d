//! Rows as CSV.

use std::io::Write;

use settee::formats::table::{Cell, Columns, csv_line};

use super::Sink;
use crate::cli::text::printable;
use crate::cli::{Output, Result};

pub fn print(stdout: &mut Output, columns: &mut Columns, rows: impl Fn(Sink) -> Result<()>) -> Result<()> {
    let (mut line, shown) = (Vec::new(), stdout.terminal.map(|_| printable as _));
    let headings = columns.all().iter().map(|column| Cell::text(&column.heading));
    stdout.write_all(csv_line(&mut line, headings, b',', shown))?;
    rows(&mut |row| Ok(stdout.write_all(csv_line(&mut line, columns.arrange(row)?, b',', shown))?))
}

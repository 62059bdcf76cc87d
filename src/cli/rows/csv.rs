//! Rows as CSV.

use std::borrow::Cow;

use super::Sink;
use super::cells::Cell;
use super::columns::Columns;
use crate::cli::text::printable;
use crate::cli::{Failure, Output, Result};

pub fn print(stdout: &mut Output, columns: &Columns, rows: impl Fn(Sink) -> Result<()>) -> Result<()> {
    let is_terminal = stdout.terminal.is_some();
    let mut writer = csv::Writer::from_writer(stdout);
    let mut write = |cells: Vec<Cell>| {
        for cell in cells {
            let text = never_a_formula(cell);
            let text = if is_terminal { printable(&text) } else { Cow::from(&*text) };
            writer.write_field(&*text).map_err(failure)?;
        }
        writer.write_record(None::<&[u8]>).map_err(failure)
    };
    write(columns.all().iter().map(|column| Cell::text(&column.heading)).collect())?;
    rows(&mut |row| write(columns.arrange(row)?))?;
    Ok(writer.flush()?)
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
fn never_a_formula(cell: Cell<'_>) -> Cow<'_, str> {
    if !cell.is_number && cell.text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{}", cell.text).into()
    } else {
        cell.text
    }
}

fn failure(error: csv::Error) -> Failure {
    let message = error.to_string();
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause.into(),
        _ => Failure::Failed(message),
    }
}

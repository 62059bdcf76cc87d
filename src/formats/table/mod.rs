//! Rows of JSON as a table, for CSV and for a terminal.
//!
//! The rows are gone over twice, first to find their [`Columns`], so that no field is lost.

mod cells;
mod columns;
mod csv;
mod outlines;

pub use self::cells::Cell;
pub use self::columns::{Column, Columns};
pub use self::csv::csv_line;

/// One row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Valid JSON, usually an object.
    pub json: &'a [u8],
    /// Shown in a column of its own, unless one of the rows' fields always has it.
    pub device: Option<&'a str>,
}

/// Why rows make no table.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TableError(String);

type Result<T, E = TableError> = std::result::Result<T, E>;

//! What an ingest did.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::formats::Description;

/// What an ingest did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Readings that were newly stored.
    pub readings: u64,
    /// Exact repeats of stored readings.
    pub duplicates: u64,
    /// Rows that were set aside.
    pub rejected: u64,
    /// The devices of the readings, repeats included.
    pub devices: u64,
    /// The hourly buckets of the readings, repeats included.
    pub buckets: u64,
    /// The earliest reading's time.
    pub first: Option<Timestamp>,
    /// The latest reading's time.
    pub last: Option<Timestamp>,
    /// The file that holds the rejected rows, if there are any.
    pub rejects_file: Option<PathBuf>,
    /// The first few rejected rows.
    pub first_rejects: Vec<Reject>,
    /// Each file and stream, in the order given.
    pub inputs: Vec<InputSummary>,
}

impl Summary {
    /// Whether every input was read to its end and no row was set aside.
    pub fn is_complete(&self) -> bool {
        self.rejected == 0 && self.inputs.iter().all(|input| input.fault.is_none())
    }
}

/// How one file or stream was read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputSummary {
    /// Its path or name.
    pub name: PathBuf,
    /// Its format, fields and zone; `None` if it holds no rows.
    pub description: Option<Description>,
    /// Why it ended early, as a truncated gzip file does. The readings before that are stored.
    pub fault: Option<String>,
    /// Cells that were stored as text in columns of numbers. Worth a warning.
    pub text_among_numbers: Option<TextAmongNumbers>,
}

/// A row that was set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// The input's path or name.
    pub file: PathBuf,
    /// The line on which the row starts, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
}

impl fmt::Display for Reject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}: {}", self.file.display(), self.line, self.reason)
    }
}

/// How many cells, such as `n/a`, are text in columns of numbers, and the first of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextAmongNumbers {
    /// How many there are.
    pub count: u64,
    /// The first one's line.
    pub line: u64,
    /// The first one's column.
    pub column: String,
    /// The first one's text.
    pub text: String,
}

impl TextAmongNumbers {
    /// The first, not yet counted.
    pub(crate) fn new(line: u64, column: &str, cell: &str) -> Self {
        Self { count: 0, line, column: column.to_owned(), text: cell.chars().take(60).collect() }
    }
}

impl fmt::Display for TextAmongNumbers {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { count, line, column, text } = self;
        write!(formatter, "line {line}: {text:?} in {column:?} is not a number and was stored as text")?;
        if *count > 1 {
            write!(formatter, ", like {} more", count - 1)?;
        }
        write!(formatter, "; --missing VALUE leaves such cells out")
    }
}

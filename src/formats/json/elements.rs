//! The objects of an array that is in memory, read as a file of them would be.

use std::io::Cursor;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use memchr::{memchr, memchr2};

use super::members::minify;
use crate::formats::error::{BadRow, FormatError};
use crate::formats::options::Settings;
use crate::formats::rows::Rows;
use crate::formats::syntax::Layout;
use crate::formats::text::Text;
use crate::formats::{Utc, examine};

/// Valid JSON as it is, unless it has several lines. Then it is copied to `compact` without its layout.
#[inline]
pub(crate) fn on_one_line<'a>(json: &'a [u8], compact: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr2(b'\n', b'\r', json).is_none() {
        return json;
    }
    minify(json, compact);
    compact
}

/// Objects whose time field, date order and repeated hours have been worked out.
pub(crate) struct Objects {
    lines: Bytes,
    layout: Layout,
    /// Where the next object starts.
    position: usize,
}

impl Objects {
    /// Each of `lines` is a JSON object, and ends with a line feed.
    pub fn examine(lines: Vec<u8>, settings: &Settings) -> Result<Self, FormatError> {
        let lines = Bytes::from(lines);
        let open = || Text::from_file(Box::new(Cursor::new(lines.clone())));
        let layout = examine(&mut open()?, Path::new("readings.jsonl"), settings, Some(&open))?;
        let layout = layout.ok_or(FormatError::Unreadable(BadRow::new("there is no JSON object")))?;
        Ok(Self { lines, layout, position: 0 })
    }

    /// The time field, or the date field and the time field.
    pub fn time_fields(&self) -> &[String] {
        &self.layout.description.time_fields
    }

    /// Moves on by one object, and returns its place.
    pub fn advance(&mut self) -> Range<usize> {
        let rest = self.lines.get(self.position..).unwrap_or_default();
        let line = self.position..self.position + memchr(b'\n', rest).unwrap_or(0);
        self.position = line.end + 1;
        line
    }

    /// Gives `take` the object at a place as a reading, with its `ts` in UTC.
    pub fn convert(
        &self,
        line: Range<usize>,
        take: impl FnMut(&[u8]) -> Result<(), BadRow>,
    ) -> Result<(), BadRow> {
        let outcome = Err(BadRow::new("not a JSON object"));
        let mut one = One { layout: &self.layout, position: line.start as u64, take, outcome };
        self.layout.syntax.decode(self.lines.get(line).unwrap_or_default(), one.position, &mut one);
        one.outcome
    }
}

struct One<'a, F> {
    layout: &'a Layout,
    position: u64,
    take: F,
    outcome: Result<(), BadRow>,
}

impl<F: FnMut(&[u8]) -> Result<(), BadRow>> Rows for One<'_, F> {
    fn time(&mut self, offset: usize, _device: &str, text: &[u8]) -> Result<Option<Utc>, BadRow> {
        self.layout.times.read(text, self.position + offset as u64).map(Some)
    }

    fn reading(&mut self, _device: &str, json: &[u8]) -> Result<(), BadRow> {
        (self.take)(json).map(|()| self.outcome = Ok(()))
    }

    fn reject(&mut self, _row: Range<usize>, reason: BadRow) {
        self.outcome = Err(reason);
    }
}

//! Where decoders send their rows, and what they share in building a reading.

use std::ops::Range;

use super::error::BadRow;
use super::time::Utc;

/// Takes the rows of one chunk. Offsets count from the chunk's start.
pub(crate) trait Rows {
    /// Offers a JSON line that may be a reading as it stands. False if it was not taken.
    fn verbatim(&mut self, _device_path: &str, _json: &[u8]) -> bool {
        false
    }

    /// Reads the time of the row at `offset`. `None` if the rest of the row is not wanted.
    fn time(&mut self, offset: usize, device: &str, text: &[u8]) -> Result<Option<Utc>, BadRow>;

    fn reading(&mut self, _device: &str, _json: &[u8]) -> Result<(), BadRow> {
        Ok(())
    }

    fn reject(&mut self, _row: Range<usize>, _reason: BadRow) {}

    /// Notes a cell that is kept as text in a column of numbers.
    fn text_among_numbers(&mut self, _offset: usize, _column: &str, _cell: &str) {}

    /// Shows a table's cell that may be a number, in a row that is not wanted as a reading.
    fn possible_number(&mut self, _cell: &str) {}
}

/// Starts a reading in `json`, which is left open after its `ts`.
pub(super) fn start_reading(json: &mut Vec<u8>, ts: &Utc) {
    json.clear();
    json.extend_from_slice(b"{\"ts\":\"");
    json.extend_from_slice(ts.as_bytes());
    json.push(b'"');
}

/// The name under which a `ts` in another form is kept.
pub(super) const RAW_TS: &str = "tsRaw";

/// `name`, or else the first of `name_2`, `name_3`… that is not taken.
pub(super) fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2_u64..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

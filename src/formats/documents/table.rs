//! The rows of a CSV file as JSON objects.

use foldhash::HashSet;
use settee_storage::{is_json, push_string};

use super::{MAX_DOCUMENT_TEXT_BYTES, Step};
use crate::formats::BadRow;
use crate::formats::csv::split::{Cell, Dialect};
use crate::formats::error::{quoted, utf8};

/// How rows become documents.
#[derive(Clone, Copy, Debug, Default)]
pub struct CsvOptions {
    /// An ASCII character. With none it is the comma, and a header that seems to use another is refused.
    pub separator: Option<u8>,
    /// Whether cells that are JSON numbers or booleans are stored as such, and not as strings.
    pub infer_types: bool,
    /// Whether empty cells are left out, and not stored as `""`.
    pub omit_empty: bool,
}

pub(super) struct Table {
    options: CsvOptions,
    header: Vec<u8>,
    names: Vec<String>,
    /// `"name":` for each column.
    labels: Vec<Vec<u8>>,
    /// The cells of the row that `step` last found.
    cells: Vec<Cell>,
    cell: String,
    json: Vec<u8>,
}

impl Table {
    pub fn new(options: CsvOptions) -> Self {
        let (header, names, labels, cells, cell, json) = Default::default();
        Self { options, header, names, labels, cells, cell, json }
    }

    pub fn header(&self) -> Option<(&[u8], &[String])> {
        (!self.names.is_empty()).then_some((&self.header, &self.names))
    }

    pub fn step(&mut self, text: &[u8], is_last: bool) -> Step {
        match text {
            [] => return Step::Open,
            [b'\r' | b'\n', ..] => return Step::Gap(1),
            _ => {}
        }
        // With no time column, a quoted cell may run over any lines.
        let dialect =
            Dialect { delimiter: self.options.separator.unwrap_or(b','), shape: Some((0, usize::MAX)) };
        let row = dialect.split(text, is_last, &mut self.cells).or_else(|| {
            // A quote that is still open at the limit spoils only its own line.
            let cut =
                (text.len() > MAX_DOCUMENT_TEXT_BYTES).then(|| dialect.split(text, true, &mut self.cells));
            cut.flatten().filter(|row| row.len < text.len())
        });
        row.map_or(Step::Open, |row| Step::Record { range: 0..row.len, problem: row.problem })
    }

    pub fn read_header(&mut self, row: &[u8]) -> Result<(), BadRow> {
        let text = utf8(row)?;
        self.names = self.cells.iter().map(|cell| cell.pieces(text).collect()).collect();
        let others = [(';', "';'"), ('\t', "'\\t'"), ('|', "'|'")];
        if self.options.separator.is_none()
            && let Some((_, other)) =
                others.iter().find(|(other, _)| text.matches(*other).count() >= self.names.len())
        {
            return Err(BadRow::new(format!(
                "its fields seem to be separated by {other}; give --field-separator {other}, or ',' if they are not"
            )));
        }
        let mut seen = HashSet::default();
        if let Some(name) = self.names.iter().find(|&name| !seen.insert(name)) {
            let name = quoted(name.as_bytes());
            return Err(BadRow::new(format!(
                "two columns are named {name}; the first row must name each field once"
            )));
        }
        for name in &self.names {
            let mut label = Vec::new();
            push_string(&mut label, name);
            label.push(b':');
            self.labels.push(label);
        }
        self.header = row.to_vec();
        Ok(())
    }

    pub fn document(&mut self, row: &[u8]) -> Result<&[u8], BadRow> {
        let row = utf8(row)?;
        if self.cells.len() != self.labels.len() {
            let (found, wanted) = (self.cells.len(), self.labels.len());
            return Err(BadRow::new(format!("the header has {wanted} cells, and this row has {found}")));
        }
        self.json.clear();
        self.json.push(b'{');
        for (cell, label) in self.cells.iter().zip(&self.labels) {
            self.cell.clear();
            self.cell.extend(cell.pieces(row));
            if self.cell.is_empty() && self.options.omit_empty {
                continue;
            }
            if self.json.len() > 1 {
                self.json.push(b',');
            }
            self.json.extend_from_slice(label);
            match self.options.infer_types.then(|| as_literal(&self.cell)).flatten() {
                Some(literal) => self.json.extend_from_slice(literal.as_bytes()),
                None => push_string(&mut self.json, &self.cell),
            }
        }
        self.json.push(b'}');
        Ok(&self.json)
    }
}

/// A number keeps its spelling, so one that JSON cannot spell, such as the postcode `01234`, stays text.
fn as_literal(cell: &str) -> Option<&str> {
    match cell.as_bytes() {
        text @ ([b'0'..=b'9'] | [b'-' | b'0'..=b'9', .., b'0'..=b'9']) => {
            // Past 10^308 a reader would see infinity, so `12e345` is likelier an id.
            let is_finite = || !cell.contains(['e', 'E']) || cell.parse().is_ok_and(f64::is_finite);
            (is_json(text) && is_finite()).then_some(cell)
        }
        _ => ["true", "false"].into_iter().find(|word| cell.eq_ignore_ascii_case(word)),
    }
}

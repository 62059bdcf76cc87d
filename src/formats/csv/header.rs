//! Finds a table's delimiter and header among the titles, comments and units around it.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashSet;

use super::column::is_number;
use super::split::{Cell, Dialect};
use crate::formats::error::{BadRow, FormatError, utf8};
use crate::formats::fields::{Field, Rank, choose_time, time_rank};
use crate::formats::options::Settings;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is one of this many first rows.
const MAX_PREAMBLE_ROWS: usize = 200;
/// Columns are judged by this many rows, so that what a file gains later does not change them.
const SAMPLE_ROWS: usize = 1_000;
/// A possible header is tried on this many rows.
const TRIAL_ROWS: usize = 30;
const MAX_UNIT_ROWS: usize = 3;

/// A row that is not blank.
pub(super) struct SampleRow {
    pub range: Range<usize>,
    pub cells: Vec<String>,
    is_broken: bool,
}

impl SampleRow {
    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#') || self.cells[0].starts_with("//")
    }

    pub fn has_time(&self, settings: &Settings) -> bool {
        self.filled().any(|cell| settings.time_format.kind_of(cell.as_bytes()).is_some())
    }
}

/// The start of a table.
pub(super) struct Heading {
    pub delimiter: u8,
    pub rows: Vec<SampleRow>,
    /// The header's index in `rows`, unless the table has none.
    pub header: Option<usize>,
    /// The index of the first row after the header and its units.
    pub first_data: usize,
    pub fields: Vec<Field>,
    pub time: Vec<usize>,
}

impl Heading {
    /// `None` if there is a header with no rows under it.
    pub fn find(sample: &[u8], is_last: bool, settings: &Settings) -> Result<Option<Self>, FormatError> {
        let delimiters = delimiters_for(sample);
        let occurs = |delimiter: &&u8| **delimiter == delimiters[0] || sample.contains(delimiter);
        let attempts = delimiters.iter().filter(occurs).map(|&delimiter| {
            let rows = split_rows(sample, is_last, delimiter);
            let width = median(rows.iter().map(|row| row.cells.len()));
            let found = Self::among(rows, delimiter, settings);
            let rank = found.as_ref().ok().and_then(|it| Some(it.as_ref()?.time_rank()));
            (rank.is_none(), rank, Reverse(width), found)
        });
        let best = attempts.min_by_key(|&(failed, rank, width, _)| (failed, rank, width));
        let heading = best.map_or(Ok(None), |(.., found)| found)?;
        if let Some(header) = heading.as_ref().and_then(|heading| heading.rows.get(heading.header?)) {
            let problem = |cause| FormatError::Unreadable(BadRow::new(format!("in the header, {cause}")));
            utf8(&sample[header.range.clone()]).map_err(problem)?;
        }
        Ok(heading)
    }

    fn among(rows: Vec<SampleRow>, delimiter: u8, settings: &Settings) -> Result<Option<Self>, FormatError> {
        let width = Width::of(&rows[rows.len() / 2..]);
        let header = choose_header(&rows, &width, settings);
        let first_data = match header {
            Some(header) => first_data(&rows, header, settings),
            None => rows
                .iter()
                .take_while(|row| {
                    row.is_comment() || !(width.is_half_filled_by(row) || row.has_time(settings))
                })
                .count(),
        };
        let mut fields = fields_of(header.map(|at| &rows[at]), &rows[first_data..], SAMPLE_ROWS);
        let names_a_time = fields.iter().any(|field| time_rank(&field.name) != Rank::Other);
        if first_data == rows.len() && fields.len() > 1 && (names_a_time || settings.time.is_some()) {
            return Ok(None);
        }
        let unnamed_time = if settings.time.is_none() { choose_time(&fields, settings).ok() } else { None };
        name_the_unnamed(&mut fields);
        let time = unnamed_time.map_or_else(|| choose_time(&fields, settings), Ok)?;
        Ok(Some(Self { delimiter, rows, header, first_data, fields, time }))
    }

    fn time_rank(&self) -> Option<Rank> {
        self.time.iter().map(|&at| coarse(time_rank(&self.fields[at].name))).min()
    }

    /// The text that may state the zone: the time's names and units, then lines about zones.
    pub fn zone_hints(&self) -> impl Iterator<Item = String> {
        let heading = &self.rows[self.header.unwrap_or(self.first_data)..self.first_data];
        let over_time =
            heading.iter().flat_map(|row| self.time.iter().filter_map(|&at| row.cells.get(at).cloned()));
        let preamble = &self.rows[..self.header.unwrap_or(self.first_data)];
        let mentions =
            |text: &str, words: &[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
        // Details of an export may be a small table of their own, with names above values.
        let under_label = preamble.windows(2).flat_map(|pair| pair[0].cells.iter().zip(&pair[1].cells));
        let under_label =
            under_label.filter(move |(label, value)| mentions(label, &["zone"]) && !value.contains(' '));
        let lines = preamble.iter().map(|row| row.cells.join(",")).filter(move |line| {
            // "Exported 2024-01-31 12:00 UTC" gives the zone of the export, not of the rows.
            let is_dated = line.bytes().filter(u8::is_ascii_digit).count() >= 8;
            mentions(line, &["zone", "times ", "timestamps ", "offset"])
                || (mentions(line, &["utc", "gmt"]) && !is_dated)
        });
        over_time.chain(lines).chain(under_label.map(|(_, value)| value.clone()))
    }
}

/// The usual size of a table's rows.
struct Width {
    cells: usize,
    filled: usize,
}

impl Width {
    fn of(rows: &[SampleRow]) -> Self {
        Self {
            cells: median(rows.iter().map(|row| row.cells.len())),
            filled: median(rows.iter().map(|row| row.filled().count())),
        }
    }

    fn is_half_filled_by(&self, row: &SampleRow) -> bool {
        row.filled().count() * 2 > self.filled
    }

    /// A header may leave a column of row numbers unnamed.
    fn is_covered_by(&self, row: &SampleRow) -> bool {
        row.filled().count() + usize::from(row.cells.len() >= self.cells && row.cells[0].is_empty())
            >= self.filled
    }
}

/// Of the rows before the data, the one that best names its columns; `None` if none does.
fn choose_header(rows: &[SampleRow], width: &Width, settings: &Settings) -> Option<usize> {
    let is_data = |row: &SampleRow| {
        let is_value =
            |cell: &str| is_number(cell) && settings.time_format.kind_of(cell.as_bytes()).is_none();
        width.is_half_filled_by(row)
            && !row.is_comment()
            && row.has_time(settings)
            && row.filled().any(is_value)
    };
    let (mut best, mut is_convincing, mut follows_data) = (None, false, false);
    for (at, row) in rows.iter().enumerate().take(MAX_PREAMBLE_ROWS) {
        if row.has_time(settings) {
            // One such row may be a detail of the export, but two are data.
            if (is_convincing && !row.is_comment()) || (follows_data && is_data(row)) {
                break;
            }
            follows_data |= is_data(row);
            continue;
        }
        let name_rank = row.filled().map(|name| coarse(time_rank(name))).min().unwrap_or(Rank::Other);
        let names = row.filled().filter(|name| !is_number(name)).collect::<HashSet<_>>().len();
        let is_plausible = match name_rank {
            Rank::Usual(_) => true,
            Rank::Likely => width.is_half_filled_by(row),
            Rank::Other => width.is_half_filled_by(row) && !follows_data && !row.filled().any(is_number),
        };
        if is_plausible {
            let fields = fields_of(Some(row), &rows[first_data(rows, at, settings)..], TRIAL_ROWS);
            let time = choose_time(&fields, settings).unwrap_or_default();
            let rank = time.iter().map(|&at| coarse(time_rank(&fields[at].name))).min();
            let covers = width.is_covered_by(row);
            is_convincing |= covers && rank.is_some_and(|rank| rank != Rank::Other);
            best = best.max(Some((
                rank.is_some(),
                covers,
                Reverse(rank.unwrap_or(name_rank)),
                names,
                Reverse(at),
            )));
        }
    }
    best.map(|(.., at)| at.0)
}

/// Makes all usual names equally good.
fn coarse(rank: Rank) -> Rank {
    if let Rank::Usual(_) = rank { Rank::Usual(0) } else { rank }
}

/// The delimiters that are worth trying: all, unless the first line names one as Excel does.
pub(super) fn delimiters_for(sample: &[u8]) -> &[u8] {
    let declared = sample.strip_prefix(b"sep=").or(sample.strip_prefix(b"\"sep="));
    declared.and_then(|rest| rest.get(..1)).filter(|it| it.is_ascii()).unwrap_or(&DELIMITERS)
}

pub(super) fn split_rows(sample: &[u8], is_last: bool, delimiter: u8) -> Vec<SampleRow> {
    let (mut rows, mut cells, mut start) = (Vec::new(), Vec::new(), 0);
    while start < sample.len() && rows.len() < MAX_PREAMBLE_ROWS + SAMPLE_ROWS {
        let rest = &sample[start..];
        let Some(row) = Dialect { delimiter, shape: None }.split(rest, is_last, &mut cells) else { break };
        // Lossy text serves only to judge the columns; the header is checked before it is used.
        let utf8 = str::from_utf8(&rest[..row.len]);
        let text = |cell: &Cell| match utf8 {
            Ok(row) => cell.text(row).into_owned(),
            Err(_) => String::from_utf8_lossy(cell.bytes(rest)).into_owned(),
        };
        let cells =
            if row.problem.is_some() { vec![String::new()] } else { cells.iter().map(text).collect() };
        let sampled = SampleRow { range: start..start + row.len, cells, is_broken: row.problem.is_some() };
        if sampled.is_broken || sampled.filled().next().is_some() {
            rows.push(sampled);
        }
        start += row.len;
    }
    rows
}

/// Skips the rows of units under a header: those with no time, no number and no value of a later row.
pub(super) fn first_data(rows: &[SampleRow], header: usize, settings: &Settings) -> usize {
    let is_units = |&at: &usize| {
        let row = &rows[at];
        let mut data = rows[at..].iter().take(TRIAL_ROWS).filter(|row| row.has_time(settings));
        let shares_a_value = |other: &SampleRow| {
            row.cells.iter().zip(&other.cells).any(|(one, other)| !one.is_empty() && one == other)
        };
        (row.is_comment() || row.cells.len() * 2 > rows[header].cells.len())
            && !(row.is_broken
                || row.has_time(settings)
                || row.filled().any(is_number)
                || data.any(shares_a_value))
    };
    header + 1 + (header + 1..rows.len()).take(MAX_UNIT_ROWS).take_while(is_units).count()
}

fn fields_of(header: Option<&SampleRow>, data: &[SampleRow], limit: usize) -> Vec<Field> {
    let is_repeat = |row: &SampleRow| header.is_some_and(|header| header.cells == row.cells);
    let data = data.iter().filter(|row| !is_repeat(row) && !row.is_broken).take(limit);
    let has_plain_rows = data.clone().any(|row| !row.is_comment());
    let data = data.filter(|row| !(has_plain_rows && row.is_comment()));
    let mut fields: Vec<_> = match header {
        Some(header) => names_in(&header.cells).map(|name| Field { name, values: Vec::new() }).collect(),
        None => (0..median(data.clone().map(|row| row.cells.len()))).map(|_| Field::default()).collect(),
    };
    for row in data {
        fields.iter_mut().zip(&row.cells).for_each(|(field, cell)| field.values.push(cell.clone()));
    }
    fields
}

/// A header's names. One that is written as a comment loses its `#`.
pub(super) fn names_in(cells: &[String]) -> impl Iterator<Item = String> {
    cells.iter().enumerate().map(|(at, name)| {
        let uncommented = name.strip_prefix("# ").filter(|_| at == 0);
        uncommented.unwrap_or(name).trim().to_owned()
    })
}

pub(super) fn name_the_unnamed(fields: &mut [Field]) {
    for (at, field) in fields.iter_mut().enumerate().filter(|(_, field)| field.name.is_empty()) {
        field.name = format!("column{}", at + 1);
    }
}

pub(super) fn median(values: impl Iterator<Item = usize>) -> usize {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

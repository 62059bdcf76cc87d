//! Tables: CSV, TSV and their relatives.

mod column;
mod header;
#[cfg(feature = "lake")]
pub(super) mod plain;
pub(super) mod split;

use foldhash::HashSet;
use memchr::{memmem, memrchr};
use settee_storage::push_string;

pub(super) use self::column::MarkSurvey;
use self::column::{Column, Kind};
use self::header::{Heading, median, name_the_unnamed, names_in};
use self::split::{Cell, Dialect};
use super::error::{BadRow, FormatError, utf8};
use super::fields::{DeviceSource, Field, choose_device};
use super::options::{DecimalMark, Missing, Settings};
use super::rows::{RAW_TS, Rows, free_name, start_reading};
use super::syntax::{Format, Found, Syntax};
use super::time::{Zone, join_date_and_clock};

/// How to read a table's rows.
#[derive(Clone)]
pub(super) struct Table {
    dialect: Dialect,
    /// The position in the input of the first row after the header and its units.
    data_start: u64,
    /// The header and the rows around it, which are skipped when they come again.
    heading_rows: HashSet<Vec<String>>,
    /// The header's own word for the time column, by which a later header is noticed.
    time_title: Option<String>,
    columns: Vec<Column>,
    /// A row with fewer cells has lost some.
    min_cells: usize,
    /// A device field's name, and its index unless a later header has dropped it.
    device: DeviceSource<(String, Option<usize>)>,
    time: Vec<usize>,
    /// The column named `ts`. It is stored as `tsRaw` unless it equals the reading's `ts`.
    own_ts: Option<usize>,
    missing: Missing,
    pub mark: Option<DecimalMark>,
}

pub(super) fn examine(
    sample: &[u8],
    is_last: bool,
    settings: &Settings,
    default_id: &str,
) -> Result<Option<Found>, FormatError> {
    let Some(heading) = Heading::find(sample, is_last, settings)? else { return Ok(None) };
    let Heading { delimiter, fields, time, rows, first_data, .. } = &heading;
    let device = choose_device(fields, settings, default_id)?;
    let mut columns: Vec<_> = fields.iter().map(Column::examine).collect();
    for &at in time.iter().chain(device.field()) {
        columns[at].kind = Kind::Labels;
    }
    for column in
        columns.iter_mut().filter(|column| settings.decimal.is_some() || column.kind == Kind::Labels)
    {
        column.mark = None;
    }
    if let [at] = time[..]
        && fields[at].filled().all(|cell| cell.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()))
    {
        columns[at].kind = Kind::Mixed;
    }
    let header = heading.header.map(|at| &rows[at]);
    let named = header
        .map_or(fields.len(), |row| row.cells.iter().rposition(|name| !name.is_empty()).unwrap_or(0) + 1);
    let is_regular = median(rows[*first_data..].iter().map(|row| row.cells.len())) >= named;
    let mut table = Table {
        dialect: Dialect { delimiter: *delimiter, shape: Some((fields.len(), time[0])) },
        data_start: rows[..*first_data].last().map_or(0, |row| row.range.end as u64),
        heading_rows: rows[..*first_data].iter().map(|row| row.cells.clone()).collect(),
        time_title: header.map(|row| row.cells[time[0]].clone()).filter(|name| !name.is_empty()),
        columns,
        min_cells: if is_regular { named } else { 0 },
        device: device.map(|&at| (fields[at].name.clone(), Some(at))),
        time: time.clone(),
        own_ts: None,
        missing: settings.missing.clone(),
        mark: settings.decimal,
    };
    table.name_columns(fields);
    let format = if *delimiter == b'\t' { Format::Tsv } else { Format::Csv };
    let zone = heading.zone_hints().find_map(|hint| Zone::stated_in(&hint));
    Ok(Some(Found { zone, ..Found::new(Syntax::Table(table), format, fields, &device, time) }))
}

/// Buffers that serve all the rows of a chunk.
#[derive(Default)]
struct Scratch {
    json: Vec<u8>,
    joined: Vec<u8>,
}

impl Table {
    /// Gathers evidence on the decimal mark. Between commas, `1.234` is in too little doubt to be
    /// worth a second pass.
    pub fn mark_survey(&self) -> MarkSurvey {
        MarkSurvey::new(self.dialect.delimiter != b',')
    }

    /// Gives each column a key of its own.
    fn name_columns(&mut self, fields: &[Field]) {
        let names: HashSet<_> = fields.iter().map(|field| field.name.as_str()).collect();
        let mut used = HashSet::from_iter(["ts".to_owned()]);
        self.own_ts = fields.iter().position(|field| field.name == "ts");
        for (column, field) in self.columns.iter_mut().zip(fields) {
            let wanted = if field.name == "ts" { RAW_TS } else { &field.name };
            let key =
                free_name(wanted, |name| used.contains(name) || (name != field.name && names.contains(name)));
            column.name.clone_from(&field.name);
            column.key = vec![b','];
            push_string(&mut column.key, &key);
            column.key.push(b':');
            used.insert(key);
        }
    }

    /// The length of the whole rows at the start of `text`, up to any header that changes the
    /// columns. If `text` starts with such a header, the table that it heads comes too.
    pub fn cut(&self, text: &[u8], position: u64, is_last: bool) -> (usize, Option<Self>) {
        let skipped = self.heading_len(text, position);
        let end = if is_last { text.len() } else { skipped + self.dialect.whole_rows(&text[skipped..]) };
        let Some(title) = &self.time_title else { return (end, None) };
        let (mut checked, mut cells, finder) = (skipped, Vec::new(), memmem::Finder::new(title));
        while let Some(found) = finder.find(&text[checked..end]).map(|found| checked + found) {
            let start = memrchr(b'\n', &text[checked..found]).map_or(checked, |at| checked + at + 1);
            let Some(row) = self.dialect.split(&text[start..end], true, &mut cells) else { break };
            checked = start + row.len;
            if row.problem.is_none()
                && let Some(table) = self.under_header(&text[start..checked], &cells)
            {
                return if start == 0 { (checked, Some(table)) } else { (start, None) };
            }
        }
        (end, None)
    }

    /// The table that `row` heads, if it is a header that differs from this table's.
    fn under_header(&self, row: &[u8], cells: &[Cell]) -> Option<Self> {
        let title = self.time_title.as_ref()?.as_bytes();
        let is_value = |cell: &Cell| {
            cell.bytes(row).iter().filter(|byte| byte.is_ascii_digit()).count() * 2 > cell.bytes(row).len()
        };
        if !cells.iter().any(|cell| cell.bytes(row) == title) || cells.iter().any(is_value) {
            return None;
        }
        let row = utf8(row).ok()?;
        let cells: Vec<_> = cells.iter().map(|cell| cell.text(row).into_owned()).collect();
        let mut fields: Vec<_> = names_in(&cells).map(|name| Field { name, values: Vec::new() }).collect();
        name_the_unnamed(&mut fields);
        let is_same =
            fields.iter().map(|field| &field.name).eq(self.columns.iter().map(|column| &column.name));
        if is_same && self.heading_rows.contains(&cells)
            || cells.iter().filter(|cell| !cell.is_empty()).count() < 2
        {
            return None;
        }
        let find = |name: &str| fields.iter().position(|field| field.name == name);
        let time: Vec<_> = self.time.iter().map(|&at| find(&self.columns[at].name)).collect::<Option<_>>()?;
        let inherit = |field: &Field| match self.columns.iter().find(|column| column.name == field.name) {
            Some(column) => column.clone(),
            None => Column::examine(field),
        };
        let mut table = Self {
            dialect: Dialect { shape: Some((fields.len(), time[0])), ..self.dialect },
            columns: fields.iter().map(inherit).collect(),
            min_cells: self.min_cells.min(cells.iter().rposition(|name| !name.is_empty())? + 1),
            device: self.device.map(|(name, _)| (name.clone(), find(name))),
            time,
            ..self.clone()
        };
        table.name_columns(&fields);
        table.heading_rows.retain(|known| !known.iter().any(|cell| cell.as_bytes() == title));
        table.heading_rows.insert(cells);
        Some(table)
    }

    /// How much of `text` lies before the first row of data.
    fn heading_len(&self, text: &[u8], position: u64) -> usize {
        self.data_start.saturating_sub(position).min(text.len() as u64) as usize
    }

    pub fn decode(&self, text: &[u8], position: u64, rows: &mut impl Rows) {
        let (mut cells, mut scratch) = (Vec::new(), Scratch::default());
        let mut start = self.heading_len(text, position);
        while start < text.len() {
            let Some(split) = self.dialect.split(&text[start..], true, &mut cells) else { break };
            let row = &text[start..start + split.len];
            let outcome = match split.problem {
                Some(problem) => Err(BadRow::new(problem)),
                None if row.starts_with(b"# ") => Ok(()),
                None => self.decode_row(row, &cells, start, &mut scratch, rows),
            };
            if let Err(reason) = outcome
                && !self.holds_no_data(row, if split.problem.is_some() { &[] } else { &cells })
            {
                rows.reject(start..start + split.len, reason);
            }
            start += split.len;
        }
    }

    /// Whether a row that is no reading is blank, a comment or a repeat of the heading.
    fn holds_no_data(&self, row: &[u8], cells: &[Cell]) -> bool {
        let repeats_heading = |row: &str| {
            self.heading_rows
                .contains(&cells.iter().map(|cell| cell.text(row).into_owned()).collect::<Vec<_>>())
        };
        (row.starts_with(b"#") && !self.is_data_with_hash(row, cells))
            || row.starts_with(b"//")
            || (!cells.is_empty() && cells.iter().all(|cell| cell.bytes(row).is_empty()))
            || utf8(row).is_ok_and(repeats_heading)
    }

    /// Whether a leading `#` belongs to a device's name or to a spreadsheet's error, such as `#N/A`.
    fn is_data_with_hash(&self, row: &[u8], cells: &[Cell]) -> bool {
        let is_device = matches!(self.device, DeviceSource::Field((_, Some(0))));
        cells.len() == self.columns.len()
            && (is_device || matches!(cells[0].bytes(row), b"#N/A" | [_, .., b'!' | b'?' | b'#']))
    }

    fn decode_row(
        &self,
        row: &[u8],
        cells: &[Cell],
        offset: usize,
        scratch: &mut Scratch,
        rows: &mut impl Rows,
    ) -> Result<(), BadRow> {
        let extra = cells.get(self.columns.len()..).unwrap_or_default();
        if cells.len() < self.min_cells || extra.iter().any(|cell| !cell.bytes(row).is_empty()) {
            let (found, wanted) = (cells.len(), self.columns.len());
            return Err(BadRow::new(format!("the table has {wanted} columns, but the row has {found}")));
        }
        let row = utf8(row)?;
        let required = |role, name: &str, at: Option<usize>| {
            let cell = at.and_then(|at| cells.get(at)).map(|cell| cell.text(row));
            cell.filter(|cell| !cell.is_empty() && !self.missing.has_text(cell.as_bytes()))
                .ok_or_else(|| BadRow::lacks(role, name))
        };
        let time_cell = |at: usize| required("time", &self.columns[at].name, Some(at));
        let first = time_cell(self.time[0])?;
        let time = match self.time.get(1) {
            Some(&clock) => {
                join_date_and_clock(first.as_bytes(), time_cell(clock)?.as_bytes(), &mut scratch.joined)
            }
            None => first.as_bytes(),
        };
        let device = match &self.device {
            DeviceSource::Field((name, at)) => required("device", name, *at)?,
            DeviceSource::Id(id) => id.into(),
        };
        let pairs = self.columns.iter().zip(cells);
        let Some(ts) = rows.time(offset, &device, time)? else {
            let numbers = pairs.filter(|(column, _)| column.kind == Kind::Numbers);
            numbers.for_each(|(_, cell)| rows.possible_number(&cell.text(row)));
            return Ok(());
        };
        let json = &mut scratch.json;
        start_reading(json, &ts);
        for (at, (column, cell)) in pairs.enumerate() {
            let cell = cell.text(row);
            let is_ts = self.own_ts == Some(at) && cell.as_bytes() == ts.as_bytes();
            if cell.is_empty() || is_ts || self.missing.has_text(cell.as_bytes()) {
                continue;
            }
            let member = json.len();
            json.extend_from_slice(&column.key);
            if column.push(json, &cell, self.mark)? {
                if self.missing.has_number(&json[member + column.key.len()..]) {
                    json.truncate(member);
                }
            } else if column.kind == Kind::Numbers {
                rows.text_among_numbers(offset, &column.name, &cell);
            }
        }
        json.push(b'}');
        rows.reading(&device, json)
    }
}

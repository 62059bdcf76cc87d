//! A table of any kind, which unlike one of readings need have no times.

use std::borrow::Cow;

use foldhash::HashSet;

use super::column::{Column, Kind, MarkSurvey, is_number};
use super::header::{SampleRow, delimiters_for, first_data, median, name_the_unnamed, names_in, split_rows};
use super::split::{Cell, Dialect};
use crate::formats::error::{BadRow, quoted, utf8};
use crate::formats::fields::Field;
use crate::formats::number::push_number;
use crate::formats::options::{DecimalMark, IngestOptions, Settings};

/// What the user says of a table. The rest is found from its first rows.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TableOptions {
    pub delimiter: Option<u8>,
    pub decimal: Option<DecimalMark>,
    /// Of the columns, if there is no header.
    pub names: Option<Vec<String>>,
}

pub(crate) struct PlainTable {
    pub(in crate::formats) dialect: Dialect,
    /// Where the rows start, after any titles and the header.
    pub(in crate::formats) data_start: usize,
    /// The header's cells, by which it is known when files have been joined. Empty if there is none.
    header: Vec<String>,
    columns: Vec<Column>,
    mark: Option<DecimalMark>,
}

impl PlainTable {
    /// `None` if the sample is blank.
    pub(in crate::formats) fn examine(
        sample: &[u8],
        is_last: bool,
        options: &TableOptions,
    ) -> Result<Option<Self>, BadRow> {
        let delimiters = options.delimiter.as_ref().map_or(delimiters_for(sample), std::slice::from_ref);
        let attempts = delimiters.iter().rev().map(|&delimiter| {
            let rows = split_rows(sample, is_last, delimiter);
            let width = median(rows.iter().map(|row| row.cells.len()));
            // Decimal commas may outnumber the semicolons, but they do not split a header too.
            let is_header = |row: &&SampleRow| !row.filled().any(is_number);
            let agree =
                options.names.is_some() || rows.iter().filter(is_header).any(|it| it.cells.len() >= width);
            ((width > 1 && agree, width), delimiter, rows)
        });
        let Some(((_, width), delimiter, rows)) = attempts.max_by_key(|(rank, ..)| *rank) else {
            return Ok(None);
        };
        if rows.is_empty() {
            let is_blank = is_last || sample.trim_ascii().is_empty();
            return if is_blank {
                Ok(None)
            } else {
                Err(BadRow::new("the first row is too long for a header"))
            };
        }
        let (header, data_start, data) = match &options.names {
            Some(_) => (Vec::new(), 0, &rows[..]),
            None => {
                let filled = median(rows.iter().map(|row| row.filled().count()));
                let is_title = |row: &&SampleRow| {
                    let own = row.filled().count();
                    row.cells[0].starts_with("sep=")
                        || own * 2 <= filled
                        || row.cells.len() < filled.min(width)
                };
                let titles = rows.iter().take_while(is_title).count().min(rows.len() - 1);
                let row = &rows[titles];
                utf8(&sample[row.range.clone()])
                    .map_err(|cause| BadRow::new(format!("in the header, {cause}")))?;
                if row.filled().all(is_number) || titles > 0 && row.filled().any(is_number) {
                    return Err(BadRow::new(
                        r#"found no header with a name for each column; if there is none, declare the fields and give "header": false"#,
                    ));
                }
                let first = after_units(&rows, titles).unwrap_or(titles + 1);
                (row.cells.clone(), rows[first - 1].range.end, &rows[first..])
            }
        };
        let names = options.names.clone().unwrap_or_else(|| names_in(&header).collect());
        let mut fields = Vec::from_iter(names.into_iter().map(|name| Field { name, values: Vec::new() }));
        name_the_unnamed(&mut fields);
        let mut seen = HashSet::default();
        if let Some(field) = fields.iter().find(|field| !seen.insert(&field.name)) {
            return Err(BadRow::new(format!("two columns are named {}", quoted(field.name.as_bytes()))));
        }
        for row in data.iter().filter(|row| row.cells != header) {
            fields.iter_mut().zip(&row.cells).for_each(|(field, cell)| field.values.push(cell.clone()));
        }
        let (mut marks, mut columns) = (MarkSurvey::default(), Vec::new());
        for field in fields {
            let mut column = Column::examine(&field);
            let is_signed_oddly = |cell: &str| cell.starts_with('(') || cell.ends_with('-');
            if column.kind == Kind::Numbers && !field.filled().any(|it| is_number(it) || is_signed_oddly(it))
            {
                // Such as prices that all have their currency.
                column.kind = Kind::Mixed;
            }
            field.filled().filter(|_| column.kind == Kind::Numbers).for_each(|cell| marks.add(cell));
            (column.mark, column.name) = (options.decimal.or(column.mark), field.name);
            columns.push(column);
        }
        let (dialect, mark) =
            (Dialect { delimiter, shape: Some((0, usize::MAX)) }, marks.verdict().ok().flatten());
        Ok(Some(Self { dialect, data_start, header, columns, mark }))
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    /// Whether the header leaves the column without a name, as a delimiter at the end of each line does.
    pub fn is_unnamed(&self, column: usize) -> bool {
        self.header.get(column).is_some_and(String::is_empty)
    }

    pub fn splitter(&self) -> Splitter<'_> {
        Splitter { table: self, cells: Vec::new() }
    }

    /// The JSON of a cell that is not empty, unless it is text.
    pub fn literal<'j>(
        &self,
        column: usize,
        cell: &str,
        json: &'j mut Vec<u8>,
    ) -> Result<Option<&'j [u8]>, BadRow> {
        json.clear();
        let is_literal = self.columns[column].push(json, cell, self.mark).map_err(|_| doubt(cell))?;
        if !is_literal && self.columns[column].kind == Kind::Numbers {
            // A sum would leave it out, and it would be the greatest of all.
            let cell = quoted(cell.as_bytes());
            return Err(BadRow::new(format!(
                r#"{cell} is text among numbers; declare the field as STRING, or if that stands for no value, give "null": {cell}"#
            )));
        }
        Ok(is_literal.then_some(json))
    }

    /// The JSON of a cell that is meant as a number, if it is one.
    pub fn number<'j>(
        &self,
        column: usize,
        cell: &str,
        json: &'j mut Vec<u8>,
    ) -> Result<Option<&'j str>, BadRow> {
        let mut reads = |mark| {
            json.clear();
            push_number(json, cell, mark)
        };
        let mark = match self.columns[column].mark.or(self.mark) {
            Some(mark) => mark,
            None if !cell.contains(',') || !reads(DecimalMark::Comma) => DecimalMark::Point,
            None if reads(DecimalMark::Point) => return Err(doubt(cell)),
            None => DecimalMark::Comma,
        };
        Ok(if reads(mark) { str::from_utf8(json).ok() } else { None })
    }
}

/// The first row under a header and its units. Only in a table with times can those be told from data.
fn after_units(rows: &[SampleRow], header: usize) -> Option<usize> {
    let settings = Settings::new(&IngestOptions::default()).ok()?;
    Some(first_data(rows, header, &settings))
        .filter(|&first| rows.get(first).is_some_and(|row| row.has_time(&settings)))
}

fn doubt(cell: &str) -> BadRow {
    let cell = quoted(cell.as_bytes());
    BadRow::new(format!(
        r#"the comma in {cell} could mark decimals or thousands; give "decimal": "," or ".""#
    ))
}

/// Splits one row after another.
pub(crate) struct Splitter<'t> {
    table: &'t PlainTable,
    cells: Vec<Cell>,
}

pub(crate) struct Cells<'a> {
    row: &'a str,
    cells: &'a [Cell],
}

impl Splitter<'_> {
    /// `None` for a row that holds no data: a blank one, or the header again.
    pub fn split<'a>(&'a mut self, text: &'a [u8]) -> Result<Option<Cells<'a>>, BadRow> {
        let (table, row) = (self.table, utf8(text)?);
        if let Some(problem) = table.dialect.split(text, true, &mut self.cells).and_then(|row| row.problem) {
            return Err(BadRow::new(problem));
        }
        let is_blank = |cell: &Cell| cell.bytes(text).is_empty();
        let is_header = self.cells.len() == table.header.len()
            && self.cells.iter().zip(&table.header).all(|(cell, name)| cell.bytes(text) == name.as_bytes());
        // Alone in its row, an empty cell is written with quotes.
        if self.cells.iter().all(is_blank) && (table.width() > 1 || !row.contains('"'))
            || is_header && table.width() > 1
        {
            return Ok(None);
        }
        let (found, wanted) = (self.cells.len(), table.width());
        if !(found..wanted).all(|at| table.is_unnamed(at)) || !self.cells.iter().skip(wanted).all(is_blank) {
            return Err(BadRow::new(format!(
                "the table has {wanted} columns, and this row has {found} cells"
            )));
        }
        Ok(Some(Cells { row, cells: &self.cells }))
    }
}

impl<'a> Cells<'a> {
    pub fn get(&self, column: usize) -> Cow<'a, str> {
        self.cells.get(column).map(|cell| cell.content(self.row)).unwrap_or_default()
    }
}

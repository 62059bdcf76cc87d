//! The union of all rows' fields, and each row's cells in that order.

use console::measure_text_width;
use foldhash::HashMap;

use super::cells::{self, Cell};
use super::{Row, Sink};
use crate::cli::text::printable;
use crate::cli::{Failure, Result};

/// As many as a spreadsheet takes.
const MAX_COLUMNS: usize = 16_384;
const DEVICE_HEADING: &str = "device";

#[derive(Default)]
pub struct Column {
    /// Differs from that of every other column.
    pub heading: String,
    /// The width of its widest cell on a terminal, if that was asked for.
    pub width: usize,
    /// Whether it has a cell that is neither empty nor a number.
    pub has_text: bool,
    /// The number of rows in which it holds the row's device.
    device_matches: u64,
    /// The last row that had a cell in it, from 1.
    last_row: u64,
}

impl Column {
    fn notice(&mut self, cell: &Cell, measures: bool) {
        self.has_text |= !cell.is_number && !cell.text.is_empty();
        if measures {
            self.width = self.width.max(measure_text_width(&printable(&cell.text)));
        }
    }
}

#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
    /// The columns for each field's name: more than one if a row repeats the name.
    places: HashMap<String, Vec<usize>>,
    has_device_column: bool,
    row_count: u64,
}

impl Columns {
    /// Goes over the rows once. `None` if there are none.
    pub fn survey(rows: impl Fn(Sink) -> Result<()>, measures: bool) -> Result<Option<Self>> {
        let mut found = Self::default();
        let mut devices: Option<Column> = None;
        rows(&mut |row| {
            found.row_count += 1;
            if let Some(device) = row.device {
                devices.get_or_insert_default().notice(&Cell::text(device), measures);
            }
            for (name, cell) in cells::split(row.json)? {
                let column = found.column_for(&name)?;
                column.notice(&cell, measures);
                column.device_matches += u64::from(row.device == Some(&cell.text));
            }
            Ok(())
        })?;
        if let Some(devices) = devices {
            found.lead_with_device(devices);
        }
        Ok((found.row_count > 0).then_some(found))
    }

    pub fn all(&self) -> &[Column] {
        &self.columns
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// One cell for each column.
    pub fn arrange<'a>(&self, row: Row<'a>) -> Result<Vec<Cell<'a>>> {
        let mut arranged = vec![None; self.columns.len()];
        if self.has_device_column {
            arranged[0] = row.device.map(Cell::text);
        }
        for (name, cell) in cells::split(row.json)? {
            let place = self.places_of(&name).find(|&place| arranged[place].is_none());
            let is_new =
                || Failure::Failed(format!("the field {name:?} appeared while the rows were printed"));
            arranged[place.ok_or_else(is_new)?] = Some(cell);
        }
        Ok(arranged.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn places_of(&self, name: &str) -> impl Iterator<Item = usize> {
        self.places.get(name).into_iter().flatten().copied()
    }

    /// The first column of this name that the current row has not used, which may be a new one.
    fn column_for(&mut self, name: &str) -> Result<&mut Column> {
        let unused = self.places_of(name).find(|&place| self.columns[place].last_row < self.row_count);
        let place = unused.unwrap_or(self.columns.len());
        if place == MAX_COLUMNS {
            return Err(Failure::Failed(format!(
                "the rows have more different fields than the limit of {MAX_COLUMNS} columns; use --json"
            )));
        }
        if unused.is_none() {
            self.columns.push(Column { heading: self.free_heading(name), ..Column::default() });
            self.places.entry(name.to_owned()).or_default().push(place);
        }
        self.columns[place].last_row = self.row_count;
        Ok(&mut self.columns[place])
    }

    fn free_heading(&self, name: &str) -> String {
        let (mut heading, mut number) = (name.to_owned(), self.places.get(name).map_or(1, Vec::len));
        while self.columns.iter().any(|column| column.heading == heading) {
            number += 1;
            heading = format!("{name}_{number}");
        }
        heading
    }

    /// Moves the field that names the device to the front, or if there is none, puts `devices` there.
    fn lead_with_device(&mut self, devices: Column) {
        let naming = self.columns.iter().position(|column| column.device_matches == self.row_count);
        let moved = naming.unwrap_or(self.columns.len());
        if naming.is_none() {
            self.columns.push(Column { heading: self.free_heading(DEVICE_HEADING), ..devices });
            self.has_device_column = true;
        }
        self.columns[..=moved].rotate_right(1);
        for place in self.places.values_mut().flatten().filter(|place| **place <= moved) {
            *place = (*place + 1) % (moved + 1);
        }
    }
}

//! The union of all rows' fields, and each row's cells in that order.

use std::ops::Range;

use foldhash::HashMap;

use super::cells::{self, Cell};
use super::outlines::{Outlines, Placed};
use super::{Result, Row, TableError};

/// As many as a spreadsheet takes.
const MAX_COLUMNS: usize = 16_384;
const DEVICE_HEADING: &str = "device";

/// Says how wide a text is on a terminal.
type Measure = fn(&str) -> usize;

/// One column of a table.
#[derive(Clone, Default)]
pub struct Column {
    /// Differs from that of every other column.
    pub heading: String,
    /// The width of its widest cell on a terminal, if that was asked for.
    pub width: usize,
    /// Whether it has a cell that is neither empty nor a number, if widths were asked for.
    pub has_text: bool,
    /// The number of rows, from the first, in which it holds the row's device.
    device_matches: u64,
    /// The last parsed row that had a cell in it, from 1.
    last_row: u64,
}

impl Column {
    fn measure(&mut self, cell: &Cell, measure: Measure) {
        self.has_text |= !cell.is_number && !cell.text.is_empty();
        self.width = self.width.max(measure(&cell.text));
    }
}

/// Has every row [`Self::notice`]d, is [`Self::settle`]d, and can then [`Self::arrange`] each.
#[derive(Default)]
pub struct Columns {
    measure: Option<Measure>,
    devices: Option<Column>,
    columns: Vec<Column>,
    /// The columns for each field's name: more than one if a row repeats the name.
    places: HashMap<String, Vec<usize>>,
    has_device_column: bool,
    row_count: u64,
    outlines: Outlines,
    /// The row in hand: its values in its own order, and then in that of the columns.
    placed: Placed,
    arranged: Vec<Range<usize>>,
}

impl Columns {
    /// With `measure`, the columns' widths are found too.
    pub fn new(measure: Option<Measure>) -> Self {
        Self { measure, ..Self::default() }
    }

    /// Puts the columns in order: those of the fields that `first` names, the device's, and the rest as they came.
    pub fn settle(&mut self, first: &[&str]) {
        if let Some(devices) = self.devices.take() {
            self.lead_with_device(devices);
        }
        self.lead_with(first);
    }

    /// In order.
    pub fn all(&self) -> &[Column] {
        &self.columns
    }

    /// How many rows have been noticed.
    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// One cell for each column.
    #[inline]
    pub fn arrange<'a>(&mut self, row: Row<'a>) -> Result<impl Iterator<Item = Cell<'a>>> {
        let json = cells::as_text(row.json)?;
        self.arranged.clear();
        self.arranged.resize(self.columns.len(), 0..0);
        if self.outlines.place(json.as_bytes(), &mut self.placed) {
            self.placed.iter().for_each(|(place, value)| self.arranged[*place] = value.clone());
        } else {
            for (name, value) in cells::split(json)? {
                let place = self.places_of(&name).find(|&place| self.arranged[place].is_empty());
                let is_new =
                    || TableError(format!("the field {name:?} appeared while the rows were printed"));
                self.arranged[place.ok_or_else(is_new)?] = value;
            }
        }
        let device = self.has_device_column.then(|| Cell::text(row.device.unwrap_or_default()));
        let fields = &self.arranged[usize::from(self.has_device_column)..];
        Ok(device.into_iter().chain(fields.iter().map(move |value| Cell::of(&json[value.clone()]))))
    }

    /// Adds a row's fields.
    pub fn notice(&mut self, row: Row<'_>) -> Result<()> {
        self.row_count += 1;
        if let Some(device) = row.device {
            let devices = self.devices.get_or_insert_default();
            self.measure.inspect(|&measure| devices.measure(&Cell::text(device), measure));
        }
        let json = cells::as_text(row.json)?;
        if !self.outlines.place(json.as_bytes(), &mut self.placed) {
            self.placed.clear();
            for (name, value) in cells::split(json)? {
                let place = self.place_for(&name)?;
                self.placed.push((place, value));
            }
            self.outlines.learn(json.as_bytes(), &self.placed);
        }
        for (place, value) in &self.placed {
            let column = &mut self.columns[*place];
            if let Some(measure) = self.measure {
                column.measure(&Cell::of(&json[value.clone()]), measure);
            }
            if column.device_matches + 1 == self.row_count {
                column.device_matches += u64::from(row.device == Some(&Cell::of(&json[value.clone()]).text));
            }
        }
        Ok(())
    }

    fn places_of(&self, name: &str) -> impl Iterator<Item = usize> {
        self.places.get(name).into_iter().flatten().copied()
    }

    /// The first column of this name that the current row has not used, which may be a new one.
    fn place_for(&mut self, name: &str) -> Result<usize> {
        let unused = self.places_of(name).find(|&place| self.columns[place].last_row < self.row_count);
        let place = unused.unwrap_or(self.columns.len());
        if place == MAX_COLUMNS {
            return Err(TableError(format!(
                "the rows have more different fields than the limit of {MAX_COLUMNS} columns; JSON has no such limit"
            )));
        }
        if unused.is_none() {
            self.columns.push(Column { heading: self.free_heading(name), ..Column::default() });
            self.places.entry(name.to_owned()).or_default().push(place);
        }
        self.columns[place].last_row = self.row_count;
        Ok(place)
    }

    fn free_heading(&self, name: &str) -> String {
        let (mut heading, mut number) = (name.to_owned(), self.places.get(name).map_or(1, Vec::len));
        while self.columns.iter().any(|column| column.heading == heading) {
            number += 1;
            heading = format!("{name}_{number}");
        }
        heading
    }

    /// Moves the columns of these fields, and of what is nested in them, to the front.
    fn lead_with(&mut self, names: &[&str]) {
        let rank = |heading: &str| {
            let holds = |name: &&str| heading.strip_prefix(*name).is_some_and(|rest| rest.starts_with('.'));
            let exact = names.iter().position(|name| *name == heading);
            exact.or_else(|| names.iter().position(holds)).unwrap_or(names.len())
        };
        let mut numbered: Vec<_> = std::mem::take(&mut self.columns).into_iter().enumerate().collect();
        numbered.sort_by_cached_key(|(_, column)| rank(&column.heading));
        let mut moved_to = vec![0; numbered.len()];
        for (new, (old, column)) in numbered.into_iter().enumerate() {
            moved_to[old] = new;
            self.columns.push(column);
        }
        for place in self.places.values_mut().flatten().chain(self.outlines.columns_mut()) {
            *place = moved_to[*place];
        }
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
        let places = self.places.values_mut().flatten().chain(self.outlines.columns_mut());
        for place in places.filter(|place| **place <= moved) {
            *place = (*place + 1) % (moved + 1);
        }
    }
}

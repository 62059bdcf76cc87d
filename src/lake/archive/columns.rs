//! The archive's list of columns, which all of its writers share so that a name has one type in every file.
//!
//! Each version of the list is a file that is written only if it does not exist, so of two writers one tries again.

use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::lake::{Error, Location, Result};

const FOLDER: &str = "_columns";
/// Where fields' names are data, there would be no end of columns. Those that get none stay in the forms.
const MAX_COLUMNS: usize = 1_000;
const MAX_NAME_BYTES: usize = 256;
const TRIES: usize = 100;

pub const DEVICE: &str = "serial";
pub const TIME: &str = "ts";
pub const FORM: &str = "_form";
/// The nanoseconds past the time's microsecond.
pub const NANOS: &str = "_nanos";
/// The bucket's hour, from 1970, of a reading whose time is in another.
pub const HOUR: &str = "_hour";
const RESERVED: [&str; 7] = [DEVICE, TIME, FORM, NANOS, HOUR, "day", ""];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Number,
    Text,
    Boolean,
    /// Arrays and objects.
    Json,
}

/// The values of one kind that a top-level field has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    #[serde(rename = "field")]
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    #[serde(rename = "column")]
    pub name: String,
    #[serde(flatten)]
    pub field: Field,
}

#[derive(Default)]
struct List {
    version: u64,
    columns: Vec<Column>,
}

pub struct Columns<'a> {
    location: &'a Location,
    list: Mutex<List>,
}

/// Which fields a new file may have columns for.
pub struct Allowance {
    listed: HashSet<Field>,
    room: usize,
}

impl Allowance {
    /// To be asked once about a field.
    pub fn admits(&mut self, field: &Field) -> bool {
        if self.listed.contains(field) {
            return true;
        }
        let fits =
            self.room > 0 && field.name.len() <= MAX_NAME_BYTES && !field.name.contains(char::is_control);
        self.room -= usize::from(fits);
        fits
    }
}

impl<'a> Columns<'a> {
    pub fn read(location: &'a Location) -> Result<Self> {
        Ok(Self { location, list: Mutex::new(newest(location)?) })
    }

    pub fn allowance(&self) -> Allowance {
        let columns = &self.list.lock().columns;
        let listed = columns.iter().map(|column| column.field.clone()).collect();
        Allowance { listed, room: MAX_COLUMNS.saturating_sub(columns.len()) }
    }

    /// The fields' columns, which are added to the archive's list if they are new.
    pub fn of(&self, fields: &[Field]) -> Result<Vec<Column>> {
        let mut list = self.list.lock();
        for _ in 0..TRIES {
            let mut columns = list.columns.clone();
            let found = fields.iter().map(|field| find_or_add(&mut columns, field)).collect();
            if columns.len() == list.columns.len() {
                return Ok(found);
            }
            let path = format!("{FOLDER}/{:08}.json", list.version + 1);
            let text = serde_json::to_vec_pretty(&columns).map_err(|cause| Error::content(&path, cause))?;
            self.location.put_new(&path, text.into())?;
            *list = newest(self.location)?;
        }
        Err(Error::io(self.location.url_of(FOLDER), "new columns could not be added to the list; try again"))
    }
}

fn newest(location: &Location) -> Result<List> {
    let version = |path: &str| path.rsplit('/').next()?.strip_suffix(".json")?.parse::<u32>().ok();
    let files = location.children(FOLDER)?.files;
    let Some((version, path)) =
        files.iter().filter_map(|file| Some((version(&file.path)?, &file.path))).max()
    else {
        return Ok(List::default());
    };
    let columns = serde_json::from_slice(&location.get(path)?).map_err(|cause| {
        Error::content(location.url_of(path), format!("it is no list of columns: {cause}"))
    })?;
    Ok(List { version: version.into(), columns })
}

fn find_or_add(columns: &mut Vec<Column>, field: &Field) -> Column {
    if let Some(known) = columns.iter().find(|column| column.field == *field) {
        return known.clone();
    }
    // Spark and DuckDB take no notice of case.
    let is_taken = |name: &str| {
        let name = name.to_lowercase();
        RESERVED.contains(&&*name) || columns.iter().any(|column| column.name.to_lowercase() == name)
    };
    let typed = format!("{}__{}", field.name, format!("{:?}", field.kind).to_lowercase());
    let numbered = (2..).map(|number| format!("{typed}{number}"));
    let name = [field.name.clone(), typed.clone()].into_iter().chain(numbered).find(|name| !is_taken(name));
    let column = Column { name: name.unwrap_or_default(), field: field.clone() };
    columns.push(column.clone());
    column
}

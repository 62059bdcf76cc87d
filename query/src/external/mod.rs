//! What the engine asks of whatever reads and writes files for it: external collections and `COPY`.
//!
//! A [`Lake`] lists a collection's files and cuts them into [`Piece`]s, which threads read side by side. Each gives
//! [`Chunk`]s of columns, which run through the same pipeline as a stored block's.

pub(crate) mod copy;
mod filter;
mod tally;

use std::fmt;
use std::sync::Arc;

pub use filter::{Extent, Filter};
use serde::{Deserialize, Serialize};
pub use tally::{Counted, Tally};

pub use crate::execute::{Dictionary, Gaps, Vector};
use crate::value::Needs;
use crate::{Object, Request, Result, Sink, Text, Value};

/// Reads and writes files. It decides which of them a request may reach.
pub trait Lake: Send + Sync {
    /// Checks a new collection, and returns it as it is to be stored.
    fn define(&self, collection: External, request: &Request) -> Result<External>;

    /// Finds the parts of a collection that may hold rows that are wanted. They may hold others too.
    fn scan(&self, collection: &External, scan: Scan, request: &Request) -> Result<Pieces>;

    /// Starts a file for `COPY`. `options` is the object after `WITH`.
    fn export(&self, to: &str, options: &Object, request: &Request) -> Result<Box<dyn Export>>;
}

/// An external collection's definition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct External {
    /// What follows `ON`.
    pub location: String,
    /// What follows `PATH`.
    pub path: String,
    /// The fields that are declared.
    pub fields: Vec<Field>,
    /// The object after `WITH`.
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// A declared field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// `NOT UNKNOWN`: every row has a value.
    pub required: bool,
}

/// The type of a declared field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are the description")]
pub enum FieldType {
    Boolean,
    Int,
    Double,
    String,
}

impl FieldType {
    /// The value that a text spells, if it is of this type.
    pub fn parse(self, text: &str) -> Option<Value> {
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite()).map(Vector::number);
        match self {
            Self::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Int => text
                .split_once('.')
                .filter(|(_, zeros)| zeros.bytes().all(|it| it == b'0'))
                .map_or(text, |(whole, _)| whole)
                .parse()
                .ok()
                .map(Value::Int),
            Self::Double => float(),
            Self::String => Some(text.into()),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// What a statement wants of a collection.
pub struct Scan<'a> {
    /// The parts of each row that are used.
    pub wanted: Wanted,
    /// Every row that matters passes this.
    pub filter: Filter,
    /// Whether a row that has these fields, among others, may matter. None if there is no condition.
    pub admits: Option<&'a mut dyn FnMut(&Object) -> bool>,
    /// Fails once the statement is to end.
    pub check: &'a dyn Fn() -> Result<()>,
    /// For EXPLAIN ANALYZE.
    pub tally: Arc<Tally>,
}

/// The parts of a row that a statement uses. The default is all of it.
#[derive(Clone)]
pub struct Wanted(pub(crate) Arc<Needs>);

impl Default for Wanted {
    fn default() -> Self {
        Self(Arc::new(Needs::ALL))
    }
}

impl Wanted {
    /// These fields, whole.
    pub fn fields(names: &[&str]) -> Self {
        let mut needs = Needs::TYPE;
        names.iter().for_each(|&name| needs.add(Needs::ALL.in_field(name.into())));
        Self(Arc::new(needs))
    }

    /// Whether anything is used of what is at a path of fields.
    pub fn uses(&self, path: &[&str]) -> bool {
        path.iter().try_fold(&*self.0, |needs, name| needs.of_field(name)).is_some()
    }

    /// Checks a row's JSON, and builds the parts that are used.
    pub fn parse(&self, json: &[u8]) -> Result<Value> {
        if settee_storage::is_json(json) {
            Value::from_valid_json(json, &self.0)
        } else {
            Value::from_json(json)
        }
    }
}

/// A collection's rows, in order.
pub struct Pieces {
    /// One thread at a time takes the next, which should be quick.
    pub pieces: Box<dyn Iterator<Item = Result<Piece>> + Send>,
    /// Whether reading is mostly waiting, so that more threads than cores pay.
    pub is_distant: bool,
}

/// Some rows, which are fetched and decoded as they are asked for.
pub type Piece = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// Rows that are in memory.
pub struct Chunk {
    /// How many.
    pub count: usize,
    /// Each whole row: as a rule a [`Vector::record`].
    pub rows: Vector,
    /// What `META().file` gives.
    pub file: Text,
}

/// A file that `COPY` writes. Unless it is finished, nothing comes of it.
pub trait Export: Sink {
    /// Puts the file in its place, and returns the statement's result.
    fn finish(self: Box<Self>) -> Result<Value>;
}

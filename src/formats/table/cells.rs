//! A row of JSON as named cells.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Result, TableError};

/// Objects that are nested more deeply stay JSON text in one cell.
const FLATTENED_LEVELS: usize = 8;
/// The name of the only cell of a row that is not an object.
const WHOLE_ROW: &str = "value";

/// One value of a row.
#[derive(Clone, Default)]
pub struct Cell<'a> {
    /// A string without its quotes, nothing for null, or else JSON as it is spelled.
    pub text: Cow<'a, str>,
    /// Whether it is a JSON number.
    pub is_number: bool,
}

impl<'a> Cell<'a> {
    /// A cell that is no number, whatever it looks like.
    pub fn text(text: &'a str) -> Self {
        Self { text: text.into(), is_number: false }
    }

    /// From one JSON value, or from nothing.
    #[inline]
    pub fn of(json: &'a str) -> Self {
        match json.as_bytes() {
            b"" | b"null" => Self::default(),
            [b'"', ..] => Self { text: unquoted(json), is_number: false },
            [b'-' | b'0'..=b'9', ..] => Self { text: json.into(), is_number: true },
            _ => Self::text(json),
        }
    }
}

/// Half of a surrogate pair has no text of its own, so such a string keeps its escapes.
#[inline]
fn unquoted(string: &str) -> Cow<'_, str> {
    let inner = &string[1..string.len() - 1];
    if inner.bytes().fold(false, |found, byte| found | (byte == b'\\')) {
        serde_json::from_str(string).map_or(inner.into(), Cow::Owned)
    } else {
        inner.into()
    }
}

#[inline]
pub fn as_text(row: &[u8]) -> Result<&str> {
    Ok(str::from_utf8(row).map_err(not_json)?.trim_ascii())
}

fn not_json(cause: impl fmt::Display) -> TableError {
    TableError(format!("a row is not JSON: {cause}"))
}

/// The name and place of each of the row's values, in order. Those of nested objects have dotted names.
pub fn split(row: &str) -> Result<Vec<(Cow<'_, str>, Range<usize>)>> {
    if !row.starts_with('{') {
        return Ok(vec![(WHOLE_ROW.into(), 0..row.len())]);
    }
    let mut cells = Vec::with_capacity(16);
    Flatten { row, cells: &mut cells, parent: None, level: 1 }.object(row).map_err(not_json)?;
    Ok(cells)
}

struct Flatten<'a, 'json> {
    row: &'json str,
    cells: &'a mut Vec<(Cow<'json, str>, Range<usize>)>,
    parent: Option<&'a str>,
    level: usize,
}

impl<'json> Flatten<'_, 'json> {
    fn object(self, json: &'json str) -> serde_json::Result<()> {
        serde_json::Deserializer::from_str(json).deserialize_map(self)
    }
}

impl<'json> Visitor<'json> for Flatten<'_, 'json> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            let (name, value) = (unquoted(name.get()), value.get());
            let name = match self.parent {
                Some(parent) => format!("{parent}.{name}").into(),
                None => name,
            };
            let count_before = self.cells.len();
            if value.starts_with('{') && self.level < FLATTENED_LEVELS {
                let nested =
                    Flatten { row: self.row, cells: self.cells, parent: Some(&name), level: self.level + 1 };
                nested.object(value).map_err(serde::de::Error::custom)?;
            }
            if self.cells.len() == count_before {
                let start = value.as_ptr().addr() - self.row.as_ptr().addr();
                self.cells.push((name, start..start + value.len()));
            }
        }
        Ok(())
    }
}

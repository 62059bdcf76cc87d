//! The numbers that readings hold.

use itertools::Itertools;
use serde::Serialize;
use settee_query::Value;
use settee_query::syntax::{Quoted, RESERVED_WORDS, is_plain_name};
use settee_storage::subdoc::members;

use crate::series::Reading;

const MAX_FIELDS: usize = 200;
const MAX_PATH_BYTES: usize = 256;
/// A longer array is a list of like values, and its elements are not fields of their own.
const MAX_ELEMENTS: usize = 8;
const MAX_READING_BYTES: usize = 1 << 20;

/// A place in a reading that holds a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Field {
    /// Its path with no backticks, as `daily` names it: `motor.axis speed[0]`.
    pub name: String,
    /// Its path in SQL++, with backticks where those are needed.
    pub path: String,
}

impl Field {
    /// Those of any of the readings, in the order in which they are met.
    pub fn all_in<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Vec<Self> {
        let mut fields = Vec::new();
        for reading in readings.into_iter().filter(|reading| reading.json().len() <= MAX_READING_BYTES) {
            let Ok(Value::Object(object)) = Value::from_json(reading.json()) else { continue };
            // An object sorts its members, and a reading's first is the likeliest to matter.
            let written = Vec::from_iter(members(reading.json()).map(|(name, _)| name).take(MAX_FIELDS));
            let place = |member: &str| written.iter().position(|name| *name == member.as_bytes());
            let root = Self { name: String::new(), path: String::new() };
            for (member, value) in
                object.iter().sorted_by_cached_key(|(it, _)| place(it).unwrap_or(usize::MAX))
            {
                root.member(member).collect(value, &mut fields);
            }
        }
        fields
    }

    fn member(&self, member: &str) -> Self {
        let Self { name, path } = self;
        let dot = if path.is_empty() { "" } else { "." };
        let is_bare =
            is_plain_name(member) && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(member));
        let step = if is_bare { member.to_string() } else { Quoted(member).to_string() };
        Self { name: format!("{name}{dot}{member}"), path: format!("{path}{dot}{step}") }
    }

    fn collect(self, value: &Value, fields: &mut Vec<Self>) {
        if fields.len() == MAX_FIELDS || self.path.len() > MAX_PATH_BYTES {
            return;
        }
        let Self { name, path } = &self;
        match value {
            Value::Int(_) | Value::Float(_) if !fields.contains(&self) => fields.push(self),
            Value::Object(object) => {
                object.iter().for_each(|(member, value)| self.member(member).collect(value, fields));
            }
            Value::Array(array) if array.len() <= MAX_ELEMENTS => {
                for (index, value) in array.iter().enumerate() {
                    Self { name: format!("{name}[{index}]"), path: format!("{path}[{index}]") }
                        .collect(value, fields);
                }
            }
            _ => {}
        }
    }
}

//! The numbers that readings hold.

use serde::Serialize;
use settee_query::Value;
use settee_query::syntax::{Quoted, RESERVED_WORDS, is_plain_name};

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
            if let Ok(value @ Value::Object(_)) = Value::from_json(reading.json()) {
                Self { name: String::new(), path: String::new() }.collect(&value, &mut fields);
            }
        }
        fields
    }

    fn collect(self, value: &Value, fields: &mut Vec<Self>) {
        if fields.len() == MAX_FIELDS || self.path.len() > MAX_PATH_BYTES {
            return;
        }
        let Self { name, path } = &self;
        match value {
            Value::Int(_) | Value::Float(_) if !fields.contains(&self) => fields.push(self),
            Value::Object(object) => {
                let dot = if path.is_empty() { "" } else { "." };
                for (member, value) in object.iter() {
                    let is_bare = is_plain_name(member)
                        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(member));
                    let step = if is_bare { member.to_string() } else { Quoted(member).to_string() };
                    let field =
                        Self { name: format!("{name}{dot}{member}"), path: format!("{path}{dot}{step}") };
                    field.collect(value, fields);
                }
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

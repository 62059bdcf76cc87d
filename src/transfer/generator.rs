//! Expressions such as `user::%name%::#MONO_INCR#`, which make a key or a collection's name.

use super::field::{Field, unescaped};

enum Part {
    Text(String),
    Field(Field),
    /// The number of the first document.
    Counter(u64),
    Uuid,
}

/// The characters on each side of a field, and of a generator.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub field: char,
    pub generator: char,
}

pub(super) struct Generator {
    parts: Vec<Part>,
}

impl Generator {
    /// In a table, each field must be one of `columns`.
    pub fn parse(expression: &str, marks: Marks, columns: Option<&[String]>) -> Result<Self, String> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        let mut letters = expression.chars().peekable();
        while let Some(letter) = letters.next() {
            if (letter != marks.field && letter != marks.generator) || letters.next_if_eq(&letter).is_some() {
                text.push(letter);
                continue;
            }
            let mut name = String::new();
            loop {
                let is_quoted = name.matches('`').count() % 2 == 1;
                match letters.next() {
                    Some(next) if next == letter && !is_quoted => break,
                    Some(next) => name.push(next),
                    None => {
                        return Err(format!(
                            "a {letter} is not closed; write {letter}{letter} for the sign itself"
                        ));
                    }
                }
            }
            parts.extend((!text.is_empty()).then(|| Part::Text(std::mem::take(&mut text))));
            parts.push(if letter == marks.field { field(&name, columns)? } else { generator(&name)? });
        }
        parts.extend((!text.is_empty()).then_some(Part::Text(text)));
        if parts.is_empty() { Err("the expression is empty".into()) } else { Ok(Self { parts }) }
    }

    /// Whether it gives every document the same result.
    pub fn is_constant(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Text(_)))
    }

    /// Appends the result for the valid document `json`, which `count` others came before.
    pub fn generate(&self, json: &[u8], count: u64, result: &mut Vec<u8>) -> Result<(), String> {
        for part in &self.parts {
            match part {
                Part::Text(text) => result.extend_from_slice(text.as_bytes()),
                Part::Field(field) => match field.get(json) {
                    Some([b'"', text @ .., b'"']) => result.extend_from_slice(&unescaped(text)),
                    Some([b'{' | b'[' | b'n', ..]) => {
                        return Err(format!("the field {:?} is null, an object or an array", field.text));
                    }
                    Some(literal) => result.extend_from_slice(literal),
                    None => return Err(format!("the document has no field {:?}", field.text)),
                },
                Part::Counter(first) => {
                    let number = u128::from(*first) + u128::from(count);
                    result.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
                }
                Part::Uuid => {
                    let mut buffer = [0; uuid::fmt::Hyphenated::LENGTH];
                    result.extend_from_slice(
                        uuid::Uuid::new_v4().hyphenated().encode_lower(&mut buffer).as_bytes(),
                    );
                }
            }
        }
        Ok(())
    }
}

fn field(name: &str, columns: Option<&[String]>) -> Result<Part, String> {
    let field = Field::parse(name, columns)?;
    match columns {
        Some(columns) if !field.is_one_of(columns) => {
            let shown: Vec<_> = columns.iter().take(20).map(|column| format!("{column:.60}")).collect();
            Err(format!("there is no column {name:?}; the file's first row names {shown:?}"))
        }
        _ => Ok(Part::Field(field)),
    }
}

fn generator(name: &str) -> Result<Part, String> {
    let first = name.strip_prefix("MONO_INCR[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
    match (name, first) {
        ("UUID", _) => Ok(Part::Uuid),
        ("MONO_INCR", _) => Ok(Part::Counter(1)),
        (_, Some(first)) => Ok(Part::Counter(first)),
        _ => Err(format!("{name:?} is none of the generators UUID, MONO_INCR and MONO_INCR[N]")),
    }
}

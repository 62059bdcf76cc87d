//! One change to JSON text, as the smallest splice that makes it.

use std::ops::Range;

use super::PathError;
use super::locate::{Gap, Place, locate};
use super::path::Component;
use super::scan::{elements, skip_space, value_end};
use super::spec::Edit;
use crate::item::Splice;
use crate::json::is_json;
use crate::limits::MAX_DEPTH;

/// An edit with its arguments.
pub(super) struct Request<'a> {
    pub edit: Edit,
    pub path: &'a [Component],
    pub value: &'a [u8],
    pub create_parents: bool,
}

/// How to make an edit.
pub(super) struct Outcome {
    pub splice: Splice,
    /// A counter's new value.
    pub counter: Option<i64>,
    /// After an append: how many bytes at the end of the splice's text lie past the last element.
    pub closers: usize,
}

impl From<Splice> for Outcome {
    fn from(splice: Splice) -> Self {
        Self { splice, counter: None, closers: 0 }
    }
}

impl Request<'_> {
    /// Works out the edit on `json`, which is valid.
    pub fn run(&self, json: &[u8]) -> Result<Outcome, PathError> {
        self.check()?;
        let child = match locate(json, self.path, MAX_DEPTH)? {
            Place::Found(child) => child,
            Place::Missing(gap) => return self.fill(&gap),
        };
        let start = child.value;
        if self.edit.names_array() && json[start] != b'[' {
            return Err(PathError::Mismatch);
        }
        let end = || value_end(json, start, MAX_DEPTH - self.path.len());
        let separator = || comma_if(json.get(skip_space(json, start + 1)) != Some(&b']'));
        let splice = match self.edit {
            Edit::Insert => return Err(PathError::Exists),
            Edit::Upsert | Edit::Replace => Splice { range: start..end()?, text: self.value.to_vec() },
            Edit::Remove => {
                let range = with_one_comma(json, child.start..end()?, child.previous_end);
                Splice { range, text: Vec::new() }
            }
            Edit::Append => insertion(end()? - 1, &[separator(), self.value]),
            Edit::Prepend => insertion(start + 1, &[self.value, separator()]),
            Edit::ArrayInsert => insertion(start, &[self.value, b","]),
            Edit::AddUnique => {
                let end = end()?;
                check_absent(&json[start..end], self.value.trim_ascii())?;
                insertion(end - 1, &[separator(), self.value])
            }
            Edit::Counter(delta) => {
                let range = start..end()?;
                let sum = add(&json[range.clone()], delta)?;
                let splice = Splice { range, text: sum.to_string().into_bytes() };
                return Ok(Outcome { counter: Some(sum), ..splice.into() });
            }
        };
        Ok(splice.into())
    }

    /// Checks all that does not depend on the document.
    fn check(&self) -> Result<(), PathError> {
        let single =
            || match split_values(self.value, self.path.len() + usize::from(self.edit.names_array()))?[..] {
                [value] => Ok(value),
                _ => Err(PathError::CannotInsert("it must be a single value")),
            };
        match (self.edit, self.path.last()) {
            (Edit::Insert | Edit::Upsert, Some(Component::Index(_) | Component::Last)) => {
                Err(PathError::Invalid("it must end in a name, not an index"))
            }
            (Edit::Insert | Edit::Upsert | Edit::Replace, _) => single().map(drop),
            (Edit::Append | Edit::Prepend, _) => split_values(self.value, self.path.len() + 1).map(drop),
            (Edit::ArrayInsert, Some(Component::Index(_))) => {
                split_values(self.value, self.path.len()).map(drop)
            }
            (Edit::ArrayInsert, _) => Err(PathError::Invalid("it must end in an index from 0")),
            (Edit::AddUnique, _) if is_primitive(single()?) => Ok(()),
            (Edit::AddUnique, _) => Err(PathError::CannotInsert("it must not be an array or an object")),
            (Edit::Counter(0), _) => Err(PathError::ZeroDelta),
            (Edit::Counter(_) | Edit::Remove, _) => Ok(()),
        }
    }

    /// Works out the edit where the path leads nowhere.
    fn fill(&self, gap: &Gap) -> Result<Outcome, PathError> {
        let has_parent = self.create_parents || gap.missing.len() == 1;
        match self.edit {
            Edit::Insert | Edit::Upsert if has_parent => Ok(new_member(gap, self.value)?.into()),
            Edit::Counter(delta) if has_parent => {
                Ok(Outcome { counter: Some(delta), ..new_member(gap, delta.to_string().as_bytes())?.into() })
            }
            Edit::Append | Edit::Prepend | Edit::AddUnique if self.create_parents => {
                let splice = new_member(gap, &[b"[", self.value, b"]"].concat())?;
                Ok(Outcome { closers: gap.missing.len(), ..splice.into() })
            }
            Edit::ArrayInsert if gap.missing == [Component::Index(gap.count)] => {
                Ok(insertion(gap.close, &[comma_if(gap.count > 0), self.value]).into())
            }
            _ => Err(PathError::NotFound),
        }
    }
}

/// Validates a list of values with commas between, which is to go inside `depth` arrays and objects.
/// Each value keeps the space around it.
pub(super) fn split_values(mut list: &[u8], depth: usize) -> Result<Vec<&[u8]>, PathError> {
    const NOT_JSON: PathError = PathError::CannotInsert("it is not JSON");
    let levels = MAX_DEPTH.checked_sub(depth).ok_or(PathError::ValueTooDeep)?;
    let mut values = Vec::new();
    loop {
        let end = value_end(list, skip_space(list, 0), levels).map_err(|cause| match cause {
            PathError::DocumentTooDeep => PathError::ValueTooDeep,
            _ => NOT_JSON,
        })?;
        let (value, rest) = list.split_at(skip_space(list, end));
        if !is_json(value) {
            return Err(NOT_JSON);
        }
        values.push(value);
        match rest {
            [] => return Ok(values),
            [b',', rest @ ..] => list = rest,
            _ => return Err(NOT_JSON),
        }
    }
}

pub(super) fn insertion(at: usize, parts: &[&[u8]]) -> Splice {
    Splice { range: at..at, text: parts.concat() }
}

fn comma_if(needed: bool) -> &'static [u8] {
    if needed { b"," } else { b"" }
}

/// Adds `value` under the missing names. Array slots are never made up.
fn new_member(gap: &Gap, value: &[u8]) -> Result<Splice, PathError> {
    let mut parts = Vec::new();
    for (depth, component) in gap.missing.iter().enumerate() {
        let Component::Key(key) = component else { return Err(PathError::NotFound) };
        let lead = if depth == 0 { comma_if(gap.count > 0) } else { b"{" };
        parts.extend([lead, b"\"", key.as_bytes(), b"\":"]);
    }
    parts.push(value);
    parts.extend(std::iter::repeat_n(b"}".as_slice(), gap.missing.len() - 1));
    Ok(insertion(gap.close, &parts))
}

/// Widens a child's range over the comma before it or, for the first child, the one after it.
fn with_one_comma(json: &[u8], child: Range<usize>, previous_end: Option<usize>) -> Range<usize> {
    let after = skip_space(json, child.end);
    match previous_end {
        Some(previous_end) => previous_end..child.end,
        None if json.get(after) == Some(&b',') => child.start..skip_space(json, after + 1),
        None => child,
    }
}

fn is_primitive(value: &[u8]) -> bool {
    !matches!(value.trim_ascii_start(), [b'[' | b'{', ..])
}

fn check_absent(array: &[u8], value: &[u8]) -> Result<(), PathError> {
    elements(array).try_for_each(|range| match &array[range] {
        element if element == value => Err(PathError::Exists),
        element if is_primitive(element) => Ok(()),
        _ => Err(PathError::Mismatch),
    })
}

fn add(stored: &[u8], delta: i64) -> Result<i64, PathError> {
    if !stored.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) {
        return Err(PathError::Mismatch);
    }
    let number = str::from_utf8(stored).ok().and_then(|text| text.parse::<i64>().ok());
    let sum = number.ok_or(PathError::NumberTooLarge)?.checked_add(delta);
    sum.ok_or(PathError::CannotInsert("the counter would overflow 64 signed bits"))
}

//! Stepping over JSON text without parsing it.
//!
//! The text is taken to be valid. On any other, these functions fail or give ranges that mean nothing,
//! but they stay in bounds and they end.

use std::ops::Range;

use super::PathError;
use crate::json::container_end;

/// The byte ranges of the elements of `array`, without the space around them. None if it is no array.
///
/// The text is not validated: the iterator ends where it stops making sense.
pub fn elements(array: &[u8]) -> impl Iterator<Item = Range<usize>> {
    children(array, b'[').map(|(_, value)| value)
}

/// The members of `object`: each name as it is spelled between its quotes, and the byte range of its
/// value. None if it is no object. Like [`elements`], this does not validate.
pub fn members(object: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    children(object, b'{')
}

/// Where the value of the first member with this name starts. The value is not crossed.
pub(crate) fn first_member(object: &[u8], name: &[u8]) -> Option<usize> {
    let mut cursor = Cursor::open(object, skip_space(object, 0), b'{', usize::MAX).ok()?;
    loop {
        let child = cursor.next_child().ok()??;
        if child.key == name {
            return Some(child.value);
        }
        cursor.skip_value().ok()?;
    }
}

fn children(json: &[u8], bracket: u8) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    let mut cursor = Cursor::open(json, skip_space(json, 0), bracket, usize::MAX).ok();
    std::iter::from_fn(move || {
        let mut open = cursor.take()?;
        let child = open.next_child().ok()??;
        let end = open.skip_value().ok()?;
        cursor = Some(open);
        Some((child.key, child.value..end))
    })
}

/// The first position from `at` that holds no white space.
pub(super) fn skip_space(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = json.get(at) {
        at += 1;
    }
    at
}

/// The end of the value that starts at `start`, which may hold `levels` levels of arrays and objects.
pub(super) fn value_end(json: &[u8], start: usize, levels: usize) -> Result<usize, PathError> {
    match json.get(start) {
        None | Some(b',' | b']' | b'}') => Err(PathError::NotJson),
        Some(b'"') => string_end(json, start),
        Some(b'[' | b'{') => container_end(json, start, levels),
        Some(_) => {
            let is_past = |byte: &u8| matches!(byte, b',' | b']' | b'}' | ..=b' ');
            Ok(json[start..].iter().position(is_past).map_or(json.len(), |length| start + length))
        }
    }
}

fn string_end(json: &[u8], quote: usize) -> Result<usize, PathError> {
    crate::json::string_end(json, quote).ok_or(PathError::NotJson)
}

/// An array's element or an object's member.
#[derive(Clone, Copy)]
pub(super) struct Child<'a> {
    /// The member's name as it is spelled; empty for an element.
    pub key: &'a [u8],
    /// Where it starts: at the name, if it has one.
    pub start: usize,
    /// Where its value starts.
    pub value: usize,
    /// Where the child before it ends.
    pub previous_end: Option<usize>,
}

/// Walks the children of one array or object. Call `next_child` and `skip_value` in turn; they are
/// apart so that a search need not cross the value that it is about to enter.
pub(super) struct Cursor<'a> {
    json: &'a [u8],
    at: usize,
    is_object: bool,
    child_levels: usize,
    /// How many children have been skipped.
    pub count: usize,
}

impl<'a> Cursor<'a> {
    /// Enters the value at `start`, which must open with `bracket` and may hold `levels` levels.
    pub fn open(json: &'a [u8], start: usize, bracket: u8, levels: usize) -> Result<Self, PathError> {
        if *json.get(start).ok_or(PathError::NotJson)? != bracket {
            return Err(PathError::Mismatch);
        }
        let child_levels = levels.checked_sub(1).ok_or(PathError::DocumentTooDeep)?;
        Ok(Self { json, at: start + 1, is_object: bracket == b'{', child_levels, count: 0 })
    }

    /// Moves to the value of the next child, or to the closing bracket if there is none.
    pub fn next_child(&mut self) -> Result<Option<Child<'a>>, PathError> {
        let previous_end = (self.count > 0).then_some(self.at);
        self.at = skip_space(self.json, self.at);
        if let Some(b']' | b'}') = self.json.get(self.at) {
            return Ok(None);
        }
        if self.count > 0 {
            self.pass(b',')?;
        }
        let start = self.at;
        let mut key: &[u8] = &[];
        if self.is_object {
            let end = string_end(self.json, start)?;
            key = &self.json[start + 1..end - 1];
            self.at = skip_space(self.json, end);
            self.pass(b':')?;
        }
        Ok(Some(Child { key, start, value: self.at, previous_end }))
    }

    /// Moves past the current child's value, and says where that ends.
    pub fn skip_value(&mut self) -> Result<usize, PathError> {
        self.at = value_end(self.json, self.at, self.child_levels)?;
        self.count += 1;
        Ok(self.at)
    }

    /// Where the closing bracket is, once `next_child` has found no more.
    pub fn close(&self) -> usize {
        self.at
    }

    fn pass(&mut self, punctuation: u8) -> Result<(), PathError> {
        if self.json.get(self.at) != Some(&punctuation) {
            return Err(PathError::NotJson);
        }
        self.at = skip_space(self.json, self.at + 1);
        Ok(())
    }
}

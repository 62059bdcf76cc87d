//! Chooses the array of a document whose elements become rows of their own.

use std::ops::Range;

use crate::item::ArrayEnd;
use crate::subdoc::{Path, elements, members};

/// A shorter array of scalars is better left among the envelope's cells.
const MIN_SCALARS: usize = 8;
const MAX_LEVELS: usize = 4;

/// The place of a non-empty array in valid JSON, brackets included. It is the one that appends go to if
/// that is `known`, and otherwise the largest that plain keys lead to.
pub(super) fn choose(json: &[u8], known: Option<&ArrayEnd>) -> Option<(ArrayEnd, Range<usize>)> {
    memchr::memchr(b'[', json)?;
    let path = match known {
        Some(known) => known.path.clone(),
        None => largest(json, MAX_LEVELS)?.0.into(),
    };
    // Going by the path means that, of two equal keys, the array is the one that a mutation would find.
    let range = Path::parse(&path).ok()?.find(json).ok()?;
    elements(&json[range.clone()]).next()?;
    let end = ArrayEnd { path, tail: (json.len() + 1 - range.end) as u32 };
    known.is_none_or(|known| *known == end).then_some((end, range))
}

fn largest(json: &[u8], levels: usize) -> Option<(String, usize)> {
    if json.trim_ascii_start().starts_with(b"[") {
        let mut all = elements(json);
        let worth_it = matches!(json[all.next()?.start], b'{' | b'[') || all.nth(MIN_SCALARS - 2).is_some();
        return worth_it.then(|| (String::new(), json.len()));
    }
    let levels = levels.checked_sub(1)?;
    let is_plain = |key: &&str| !key.is_empty() && !key.contains(['.', '[', ']', '`', '\\']);
    members(json)
        .filter_map(|(key, value)| {
            let (inner, len) = largest(&json[value], levels)?;
            let key = str::from_utf8(key).ok().filter(is_plain)?;
            Some((if inner.is_empty() { key.into() } else { format!("{key}.{inner}") }, len))
        })
        .max_by_key(|&(_, len)| len)
}

/// The text between each two of an array's commas and brackets, so each element with the space around it.
pub(super) fn pieces(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 1;
    elements(array).map(move |element| {
        let end = array.len() - array[element.end..].trim_ascii_start().len();
        &array[std::mem::replace(&mut start, end + 1)..end]
    })
}

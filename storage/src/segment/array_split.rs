//! Chooses the array of a document whose elements become rows of their own.

use std::ops::Range;

use crate::item::ArrayEnd;
use crate::subdoc::{Path, elements, first_member, members};

/// A shorter array of scalars is better left among the envelope's cells.
const MIN_SCALARS: usize = 8;
const MAX_LEVELS: usize = 4;

/// The place of a non-empty array in valid JSON, brackets included. It is the one that appends go to if
/// that is `known`, and otherwise the largest that plain keys lead to.
pub(super) fn choose(json: &[u8], known: Option<&ArrayEnd>) -> Option<(ArrayEnd, Range<usize>)> {
    memchr::memchr(b'[', json)?;
    let (path, range) = match known {
        Some(known) => (known.path.clone(), Path::parse(&known.path).ok()?.find(json).ok()?),
        None => largest(json, MAX_LEVELS).map(|(keys, range)| (keys.join().into(), range))?,
    };
    elements(&json[range.clone()]).next()?;
    let end = ArrayEnd { path, tail: (json.len() + 1 - range.end) as u32 };
    known.is_none_or(|known| *known == end).then_some((end, range))
}

/// The keys that lead to an array, with the outermost last, and empty where there are fewer.
#[derive(Default)]
struct Keys<'a>([&'a str; MAX_LEVELS]);

impl Keys<'_> {
    fn join(mut self) -> String {
        self.0.reverse();
        self.0[..self.0.partition_point(|key| !key.is_empty())].join(".")
    }
}

fn largest(json: &[u8], levels: usize) -> Option<(Keys<'_>, Range<usize>)> {
    let value = json.trim_ascii_start();
    if value.starts_with(b"[") {
        let mut all = elements(value);
        let worth_it = matches!(value[all.next()?.start], b'{' | b'[') || all.nth(MIN_SCALARS - 2).is_some();
        return worth_it.then(|| (Keys::default(), json.len() - value.len()..json.trim_ascii_end().len()));
    }
    let levels = levels.checked_sub(1)?;
    let is_plain = |key: &&str| !key.is_empty() && !key.contains(['.', '[', ']', '`', '\\']);
    let containers = members(json).filter(|(_, value)| matches!(json[value.start], b'{' | b'['));
    let arrays = containers.filter_map(|(key, value)| {
        let (mut keys, array) = largest(&json[value.clone()], levels)?;
        keys.0[levels] = str::from_utf8(key).ok().filter(is_plain)?;
        Some((keys, value.start, array))
    });
    let (keys, start, array) = arrays.max_by_key(|(.., array)| array.len())?;
    // Of two equal keys, a mutation would find the first.
    let is_first = first_member(json, keys.0[levels].as_bytes()) == Some(start);
    is_first.then(|| (keys, start + array.start..start + array.end))
}

/// The text between each two of an array's commas and brackets, so each element with the space around it.
pub(super) fn pieces(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 1;
    elements(array).map(move |element| {
        let end = array.len() - array[element.end..].trim_ascii_start().len();
        &array[std::mem::replace(&mut start, end + 1)..end]
    })
}

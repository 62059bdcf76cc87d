//! Tells JSON from other bytes, and finds where its parts end.

mod brackets;

use self::brackets::Brackets;
use crate::PathError;
use crate::codec::word_at;

/// Whether `bytes` is exactly one JSON value in UTF-8, with any whitespace around it.
pub fn is_json(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes)
        .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// Adds `text` to `json` as a JSON string.
#[inline]
pub fn push_string(json: &mut Vec<u8>, text: &str) {
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        serde_json::to_writer(json, text).expect("a Vec takes any string");
    } else {
        json.reserve(text.len() + 2);
        json.push(b'"');
        json.extend_from_slice(text.as_bytes());
        json.push(b'"');
    }
}

/// The index just past the closing quote of the string that opens at `start`.
#[inline]
pub(crate) fn string_end(json: &[u8], start: usize) -> Option<usize> {
    scan_string(json, start).map(|(end, _)| end)
}

/// The index just past the closing quote of the string that opens at `start`, and whether it has an escape.
#[inline]
pub fn scan_string(json: &[u8], start: usize) -> Option<(usize, bool)> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that is set is in the word's first byte of that value.
    let matches = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & ONES << 7
    };
    // Most strings end sooner than a call of `memchr` would begin.
    let mut at = start + 1;
    for _ in 0..4 {
        let word = word_at(json, at);
        match matches(word, b'"') | matches(word, b'\\') {
            0 => at += 8,
            found => {
                at += found.trailing_zeros() as usize / 8;
                if json[at] == b'"' {
                    return Some((at + 1, false));
                }
                break;
            }
        }
    }
    rest_of_string(json, at)
}

fn rest_of_string(json: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut has_escape = false;
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some((at + 1, has_escape));
        }
        (at, has_escape) = (at + 2, true);
    }
}

/// The index just past the array or object that opens at `start`, which may hold `levels` levels of them.
pub fn container_end(json: &[u8], start: usize, levels: usize) -> Result<usize, PathError> {
    let mut depth = 0;
    for (at, opens) in Brackets::from(json, start) {
        match (opens, depth) {
            (true, _) if depth == levels => return Err(PathError::DocumentTooDeep),
            (true, _) => depth += 1,
            (false, 0 | 1) => return Ok(at + 1),
            (false, _) => depth -= 1,
        }
    }
    Err(PathError::NotJson)
}

/// The keys at every depth of JSON or of a shape's template, with their quotes.
pub(crate) fn keys(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let start = end + memchr::memchr(b'"', &json[end..])?;
            end = string_end(json, start)?;
            if json[end..].trim_ascii_start().starts_with(b":") {
                return Some(&json[start..end]);
            }
        }
    })
}

/// How many arrays and objects deep `json` goes.
pub(crate) fn nesting(json: &[u8]) -> usize {
    let depths = Brackets::from(json, 0).scan(0_usize, |depth, (_, opens)| {
        *depth = if opens { *depth + 1 } else { depth.saturating_sub(1) };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_first_bare_quote_whatever_its_length() {
        for before in 0..40 {
            for middle in ["", "\\\"", "\\\\", "#]é"] {
                let string = format!("\"{}{middle}\"", "a".repeat(before));
                for after in ["", ",\"next\\n\":1}"] {
                    let expected = (1 + string.len(), middle.contains('\\'));
                    assert_eq!(scan_string(format!(" {string}{after}").as_bytes(), 1), Some(expected));
                }
                assert_eq!(string_end(&string.as_bytes()[..string.len() - 1], 0), None);
            }
        }
    }
}

//! Tells JSON from other bytes.

use crate::codec::word_at;

/// Whether `bytes` is exactly one JSON value in UTF-8, with any whitespace around it.
pub fn is_json(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes)
        .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// The index just past the closing quote of the string that opens at `start`.
#[inline]
pub(crate) fn string_end(json: &[u8], start: usize) -> Option<usize> {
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
                    return Some(at + 1);
                }
                break;
            }
        }
    }
    rest_of_string(json, at)
}

fn rest_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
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
    let (mut at, mut depth, mut deepest) = (0, 0_usize, 0);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = string_end(json, at).unwrap_or(json.len()) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (at, deepest) = (at + 1, deepest.max(depth));
    }
    deepest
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
                    assert_eq!(string_end(format!(" {string}{after}").as_bytes(), 1), Some(1 + string.len()));
                }
                assert_eq!(string_end(&string.as_bytes()[..string.len() - 1], 0), None);
            }
        }
    }
}

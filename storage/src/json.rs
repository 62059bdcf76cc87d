//! Tells JSON from other bytes.

/// Whether `bytes` is exactly one JSON value in UTF-8, with any whitespace around it.
pub fn is_json(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes)
        .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// The index just past the closing quote of the string that opens at `start`.
pub(crate) fn string_end(json: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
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

//! Turns a key into its pattern: `reading::SN-0042::2026120108` into `reading::*::*`.

use foldhash::HashMap;

pub const ANY: &[u8] = b"*";
/// What follows this many parts is one `*`.
const MAX_PARTS: usize = 8;
const MAX_WORD_BYTES: usize = 32;

/// The places where words have turned out to be ids, each as the pattern before it, with the words that are not.
pub type Openings = HashMap<Vec<u8>, Vec<Vec<u8>>>;

fn is_separator(byte: &u8) -> bool {
    b":/|#;,= ".contains(byte)
}

/// Each part of a key or a pattern: where it starts, its text, and the separators after it.
pub fn parts(key: &[u8]) -> impl Iterator<Item = (usize, &[u8], &[u8])> {
    let mut rest = key;
    std::iter::from_fn(move || {
        let start = Some(key.len() - rest.len()).filter(|_| !rest.is_empty())?;
        let text = rest.split_off(..rest.iter().position(is_separator).unwrap_or(rest.len()))?;
        let separators = rest.split_off(..rest.iter().take_while(|byte| is_separator(byte)).count())?;
        Some((start, text, separators))
    })
}

/// Adds the pattern of `key` to `pattern`. The pattern of a pattern is itself, unless there are new openings.
pub fn push_pattern(key: &[u8], openings: &Openings, pattern: &mut Vec<u8>) {
    for (index, (_, text, separators)) in parts(key).enumerate() {
        if index == MAX_PARTS {
            return pattern.extend_from_slice(ANY);
        }
        let (start, kept) = (pattern.len(), openings.get(&**pattern));
        if is_word(text) {
            pattern.extend_from_slice(text);
        } else {
            pattern.extend_from_slice(if index == 0 { stem(text) } else { b"" });
            pattern.extend_from_slice(ANY);
        }
        if kept.is_some_and(|kept| !kept.iter().any(|word| *word == pattern[start..])) {
            pattern.truncate(start);
            pattern.extend_from_slice(ANY);
        }
        pattern.extend_from_slice(separators);
    }
}

/// Whether it reads as a name that many keys share, such as `device`, `order-line` or `v2`.
fn is_word(text: &[u8]) -> bool {
    let is_version = matches!(text, [b'v', b'0'..=b'9']);
    let is_spelled = text.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-.*".contains(byte));
    is_version || is_spelled && text.len() <= MAX_WORD_BYTES && !is_hexadecimal(text)
}

fn is_hexadecimal(text: &[u8]) -> bool {
    text.len() >= 8 && text.iter().all(u8::is_ascii_hexdigit)
}

/// The name that an id starts with: `user_` of `user_4711`, `key` of `key17`, and nothing of a UUID.
fn stem(text: &[u8]) -> &[u8] {
    let (word, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
    match rest {
        _ if word.len() + "_*".len() > MAX_WORD_BYTES || is_hexadecimal(word) => b"",
        [b'_' | b'-' | b'.', ..] if !word.is_empty() && !rest.contains(&b'@') => &text[..=word.len()],
        [_, ..] if rest.iter().all(u8::is_ascii_digit) && !is_hexadecimal(text) => word,
        _ => b"",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_become_stars_and_names_stay() {
        for (key, expected) in [
            ("device::SN-000123", "device::*"),
            ("reading::pump-1::2026120108", "reading::*::*"),
            ("user:ann.lee@example.com:cart", "user:*:cart"),
            ("ann.lee@example.com", "*"),
            ("deadbeef-0a1b-4c2d-8e3f-a0b1c2d3e4f5", "*"),
            ("session_0f8fad5b-d9cb-469f-a165-70867728950e", "session_*"),
            ("airline_10", "airline_*"),
            ("key17", "key*"),
            ("ab123456", "*"),
            ("v2/order-line/17/", "v2/order-line/*/"),
            ("::größe::\u{1b}", "::*::*"),
            ("a:b:c:d:e:f:g:h:i:j", "a:b:c:d:e:f:g:h:*"),
            ("settings", "settings"),
        ] {
            for text in [key, expected] {
                let mut pattern = Vec::new();
                push_pattern(text.as_bytes(), &Openings::default(), &mut pattern);
                assert_eq!(String::from_utf8_lossy(&pattern), expected);
            }
        }
    }
}

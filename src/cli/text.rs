//! Stored text and figures, for people to read.

use std::borrow::Cow;
use std::fmt::Write;

use indicatif::HumanCount;

/// Spells out, as JSON would, each character that could drive a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ if is_unsafe(letter) => _ = write!(escaped, "\\u{:04x}", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped.into()
}

/// `1 device`, `2,100 devices`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A key on one line. One that is not printable text is quoted as a shell would read it: `$'a\nb'`.
pub fn key_word(key: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(key) {
        Ok(text) if !text.starts_with("$'") && !text.contains(is_unsafe) => text.into(),
        _ => format!("$'{}'", key.escape_ascii()).into(),
    }
}

fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

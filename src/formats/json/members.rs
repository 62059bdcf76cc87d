//! Walks the members of a JSON object without building it.

use std::borrow::Cow;

use super::frame::{end_of_container, end_of_string};

/// A member's key, with its quotes, and its value, as they are written.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Where the value starts in the object.
    pub value_at: usize,
}

impl Member<'_> {
    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        let written = &self.key[1..self.key.len() - 1];
        let may_match = written.first() == name.as_bytes().first() || written.starts_with(b"\\");
        may_match && (written == name.as_bytes() || self.is_named_with_escapes(name))
    }

    fn is_named_with_escapes(&self, name: &str) -> bool {
        self.key.contains(&b'\\') && scalar_text(self.key).is_some_and(|key| key == name)
    }
}

/// Calls `visit` with each member. `None` unless `object` has the outline of exactly one object.
#[inline]
pub(super) fn for_each_member<'a>(object: &'a [u8], mut visit: impl FnMut(Member<'a>)) -> Option<()> {
    let skip_space =
        |at: usize| at + object[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
    let expect = |at: usize, byte: u8| (object.get(at) == Some(&byte)).then_some(at + 1);
    let mut at = skip_space(expect(0, b'{')?);
    if expect(at, b'}').is_none() {
        loop {
            let key_end = end_of_string(object, expect(at, b'"')?).ok()?;
            let value_at = skip_space(expect(skip_space(key_end), b':')?);
            let value_end = match object.get(value_at)? {
                b'"' => end_of_string(object, value_at + 1).ok()?,
                b'{' | b'[' => end_of_container(object, value_at)?,
                _ => {
                    value_at
                        + object[value_at..].iter().position(|&byte| matches!(byte, b',' | b'}' | ..=b' '))?
                }
            };
            visit(Member { key: &object[at..key_end], value: &object[value_at..value_end], value_at });
            at = skip_space(value_end);
            match expect(at, b',') {
                Some(next) => at = skip_space(next),
                None => break,
            }
        }
    }
    (expect(at, b'}')? == object.len()).then_some(())
}

/// Follows `path` down from `value`.
pub(super) fn descend<'a>(value: &'a [u8], path: &[String]) -> Option<&'a [u8]> {
    path.iter().try_fold(value, |object, name| {
        let mut found = None;
        for_each_member(object, |member| found = found.or(member.is_named(name).then_some(member.value)))?;
        found
    })
}

/// The content of a string, or the spelling of a number.
#[inline]
pub(super) fn scalar_text(value: &[u8]) -> Option<Cow<'_, str>> {
    match value {
        [b'"', content @ .., b'"'] if !content.contains(&b'\\') => {
            str::from_utf8(content).ok().map(Cow::Borrowed)
        }
        [b'"', ..] => serde_json::from_slice::<String>(value).ok().map(Cow::Owned),
        [b'-' | b'0'..=b'9', ..] => str::from_utf8(value).ok().map(Cow::Borrowed),
        _ => None,
    }
}

/// Copies JSON without the whitespace between its tokens.
pub(super) fn minify(text: &[u8], compact: &mut Vec<u8>) {
    let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| !b"{}[],:\" \t\r\n".contains(byte));
    compact.clear();
    let (mut at, mut copied) = (0, 0);
    while let Some(&byte) = text.get(at) {
        at += 1;
        if byte == b'"' {
            at = end_of_string(text, at).unwrap_or(text.len());
        } else if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
            compact.extend_from_slice(&text[copied..at - 1]);
            // `1 2` is an error, and must not become `12`.
            copied = at - usize::from(is_word(compact.last()) && is_word(text.get(at)));
        }
    }
    compact.extend_from_slice(&text[copied..]);
}

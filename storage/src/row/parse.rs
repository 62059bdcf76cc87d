//! Reads one JSON scalar as a cell, refusing whatever is not valid JSON.
//!
//! The text is followed by NUL padding, which ends every scalar. The usual ones are read from a window of
//! fixed size, so that no byte needs a bounds check.

use jiff::civil::{Date, date};

use super::tag::{self, POWERS_OF_TEN};
use crate::json::{is_json, string_end};

pub(super) const EPOCH: Date = date(1970, 1, 1);
pub(super) const WINDOW: usize = 48;
const MAX_DIGITS: usize = 18;
const EACH_BYTE: u64 = u64::MAX / 0xff;

type Window = [u8; WINDOW];

#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub tag: u8,
    /// The length of its text.
    pub len: u32,
    pub value: i64,
}

/// Remembers the last time's hour, since neighbouring times mostly share it.
pub(super) struct Parser {
    hour_text: [u8; 14],
    hour_start: i64,
}

impl Default for Parser {
    fn default() -> Self {
        Self { hour_text: *b"1970-01-01T00:", hour_start: 0 }
    }
}

impl Parser {
    /// `window` is the start of `text[at..]`.
    #[inline(always)]
    pub fn scalar(&mut self, window: &Window, text: &[u8], at: usize) -> Option<Scalar> {
        let usual = match window[0] {
            b'"' if window[11] == b'T' => self.time(window),
            b'"' => plain_string(window, at),
            b'-' => decimal(&window[1..]).filter(|number| number.value != 0).map(|number| Scalar {
                len: number.len + 1,
                value: -number.value,
                ..number
            }),
            _ => decimal(window),
        };
        usual.or_else(|| unusual(text, at))
    }

    #[inline(always)]
    fn time(&mut self, window: &Window) -> Option<Scalar> {
        let hour_text: &[u8; 14] = window[1..].first_chunk()?;
        if *hour_text != self.hour_text {
            self.hour_start = hour_start(hour_text)?;
            self.hour_text = *hour_text;
        }
        let part = |at: usize| two_digits(window[at], window[at + 1]).filter(|&part| part < 60);
        let seconds = self.hour_start + part(15)? * 60 + part(18).filter(|_| window[17] == b':')?;
        let (mut fraction, mut end, mut count) = (0, 20, 0);
        if window[end] == b'.' {
            count = digits::<9>(&window[21..], &mut fraction);
            end = 21 + Some(count).filter(|&count| count > 0)?;
        }
        if window[end..][..2] != *b"Z\"" {
            return None;
        }
        let value = seconds.checked_mul(POWERS_OF_TEN[count])?.checked_add(fraction as i64)?;
        Some(Scalar { tag: tag::TIME + count as u8, value, len: end as u32 + 2 })
    }
}

#[inline(never)]
fn hour_start(text: &[u8; 14]) -> Option<i64> {
    if [text[4], text[7], text[13]] != *b"--:" {
        return None;
    }
    let part = |at: usize| two_digits(text[at], text[at + 1]);
    let date = Date::new((part(0)? * 100 + part(2)?) as i16, part(5)? as i8, part(8)? as i8).ok()?;
    Some(date.duration_since(EPOCH).as_secs() + part(11).filter(|&hour| hour < 24)? * 3600)
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    let [tens, ones] = [tens, ones].map(|digit| u32::from(digit).wrapping_sub(b'0'.into()));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

/// Adds up to `MOST` digits to `value`, which may wrap, and returns how many there were.
#[inline(always)]
fn digits<const MOST: usize>(text: &[u8], value: &mut u64) -> usize {
    for (count, &byte) in text[..MOST].iter().enumerate() {
        let digit = u64::from(byte).wrapping_sub(b'0'.into());
        if digit > 9 {
            return count;
        }
        *value = value.wrapping_mul(10).wrapping_add(digit);
    }
    MOST
}

/// A number without sign or exponent that fits a scaled integer.
#[inline(always)]
fn decimal(text: &[u8]) -> Option<Scalar> {
    const TOO_MANY: usize = MAX_DIGITS + 1;
    let mut value = 0;
    let whole = digits::<TOO_MANY>(text, &mut value);
    if whole == 0 || text[0] == b'0' && whole > 1 {
        return None;
    }
    let (mut scale, mut len) = (0, whole);
    if text[whole] == b'.' {
        scale = Some(digits::<TOO_MANY>(&text[whole + 1..], &mut value)).filter(|&scale| scale > 0)?;
        len += 1 + scale;
    }
    (whole + scale <= MAX_DIGITS && text[len] | 0x20 != b'e').then_some(Scalar {
        tag: tag::decimal(scale),
        len: len as u32,
        value: value as i64,
    })
}

/// A string of ASCII without escapes that ends inside the window.
#[inline(always)]
fn plain_string(window: &Window, at: usize) -> Option<Scalar> {
    for (index, word) in window[1..].as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A byte's top bit is set by a borrow if it is a quote, a backslash or a control, or else by being
        // outside ASCII. Borrows only run upwards, so the lowest mark is right.
        let marks = (word ^ (EACH_BYTE * 0x02)).wrapping_sub(EACH_BYTE * 0x21)
            | (word ^ (EACH_BYTE * u64::from(b'\\'))).wrapping_sub(EACH_BYTE)
            | word;
        let marks = marks & (EACH_BYTE * 0x80);
        if marks != 0 {
            let len = 8 * index + marks.trailing_zeros() as usize / 8;
            let string = Scalar { tag: tag::STRING, len: len as u32 + 2, value: tag::span(at + 1, len) };
            return (window[1 + len] == b'"').then_some(string);
        }
    }
    None
}

/// Any scalar that is not held as a number: a word, a string, or `-0`, a very long number or an exponent.
#[inline(never)]
fn unusual(text: &[u8], at: usize) -> Option<Scalar> {
    let rest = text.get(at..)?;
    let word =
        |spelling: &[u8], tag, value| rest.starts_with(spelling).then_some((tag, spelling.len(), value));
    let (tag, len, value) = match rest.first()? {
        b't' => word(b"true", tag::BOOL, 1)?,
        b'f' => word(b"false", tag::BOOL, 0)?,
        b'n' => word(b"null", tag::NULL, 0)?,
        b'"' => {
            let len = string_end(rest, 0)?;
            let is_plain = rest[..len]
                .iter()
                .fold(true, |all, &byte| all & (b' '..0x80).contains(&byte) & (byte != b'\\'));
            (is_plain || is_json(&rest[..len])).then_some((tag::STRING, len, tag::span(at + 1, len - 2)))?
        }
        b'-' | b'0'..=b'9' => {
            let len = rest
                .iter()
                .position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))?;
            is_json(&rest[..len]).then_some((tag::VERBATIM, len, tag::span(at, len)))?
        }
        _ => return None,
    };
    Some(Scalar { tag, len: len as u32, value })
}

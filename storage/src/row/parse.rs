//! Reads one JSON scalar as a cell, refusing whatever is not valid JSON.
//!
//! The text is followed by NUL padding, which ends every scalar and lets it be read a word at a time.

use jiff::civil::{Date, date};

use super::tag::{self, POWERS_OF_TEN};
use crate::json::{is_json, string_end};

pub(super) const EPOCH: Date = date(1970, 1, 1);
const MAX_DIGITS: usize = 18;
const EACH_BYTE: u64 = u64::MAX / 0xff;

pub(super) struct Scalar {
    pub tag: u8,
    pub value: i64,
    pub end: usize,
}

/// Remembers the last date, since neighbouring times mostly share it.
pub(super) struct Parser {
    date_text: [u8; 10],
    midnight: i64,
}

impl Default for Parser {
    fn default() -> Self {
        Self { date_text: *b"1970-01-01", midnight: 0 }
    }
}

impl Parser {
    #[inline(always)]
    pub fn scalar(&mut self, text: &[u8], at: usize) -> Option<Scalar> {
        let word = |spelling: &[u8], tag, value| {
            text[at..].starts_with(spelling).then_some(Scalar { tag, value, end: at + spelling.len() })
        };
        match *text.get(at)? {
            b'-' | b'0'..=b'9' => number(text, at),
            b'"' => self.time(text, at + 1).or_else(|| string(text, at)),
            b't' => word(b"true", tag::BOOL, 1),
            b'f' => word(b"false", tag::BOOL, 0),
            b'n' => word(b"null", tag::NULL, 0),
            _ => None,
        }
    }

    #[inline(always)]
    fn time(&mut self, text: &[u8], start: usize) -> Option<Scalar> {
        let head: &[u8; 20] = text.get(start..)?.first_chunk()?;
        if head[10] != b'T' || head[13] != b':' || head[16] != b':' {
            return None;
        }
        let date_text: &[u8; 10] = head.first_chunk()?;
        if *date_text != self.date_text {
            self.midnight = midnight(date_text)?;
            self.date_text = *date_text;
        }
        let part = |at: usize, limit| two_digits(head[at], head[at + 1]).filter(|&part| part < limit);
        let seconds = self.midnight + part(11, 24)? * 3600 + part(14, 60)? * 60 + part(17, 60)?;
        let (mut fraction, mut end, mut count) = (0, start + 19, 0);
        if head[19] == b'.' {
            end = digits(text, start + 20, &mut fraction);
            count = end - (start + 20);
            if !(1..=9).contains(&count) {
                return None;
            }
        }
        if text.get(end..end + 2)? != b"Z\"" {
            return None;
        }
        let value = seconds.checked_mul(POWERS_OF_TEN[count])?.checked_add(fraction as i64)?;
        Some(Scalar { tag: tag::TIME + count as u8, value, end: end + 2 })
    }
}

#[inline(never)]
fn midnight(text: &[u8; 10]) -> Option<i64> {
    if text[4] != b'-' || text[7] != b'-' {
        return None;
    }
    let part = |at: usize| two_digits(text[at], text[at + 1]);
    let date = Date::new((part(0)? * 100 + part(2)?) as i16, part(5)? as i8, part(8)? as i8).ok()?;
    Some(date.duration_since(EPOCH).as_secs())
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

/// Adds a run of digits to `value`, which wraps if there are too many, and returns where the run ends.
#[inline(always)]
fn digits(text: &[u8], mut at: usize, value: &mut u64) -> usize {
    while let Some(digit) = text.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
        *value = value.wrapping_mul(10).wrapping_add(u64::from(digit));
        at += 1;
    }
    at
}

#[inline(always)]
fn number(text: &[u8], start: usize) -> Option<Scalar> {
    let negative = text[start] == b'-';
    let first = start + usize::from(negative);
    let mut magnitude = 0;
    let mut end = digits(text, first, &mut magnitude);
    let whole = end - first;
    if whole == 0 || (whole > 1) & (text[first] == b'0') {
        return None;
    }
    let mut scale = 0;
    if *text.get(end)? == b'.' {
        let point = end;
        end = digits(text, point + 1, &mut magnitude);
        scale = end - point - 1;
        if scale == 0 {
            return None;
        }
    }
    if (*text.get(end)? | 0x20 == b'e') | (whole + scale > MAX_DIGITS) | (negative & (magnitude == 0)) {
        return verbatim_number(text, start, end);
    }
    let value = if negative { -(magnitude as i64) } else { magnitude as i64 };
    Some(Scalar { tag: tag::decimal(scale), value, end })
}

/// A number that a scaled integer cannot spell: `-0`, a very long one, or one with an exponent.
#[cold]
fn verbatim_number(text: &[u8], start: usize, mut end: usize) -> Option<Scalar> {
    if text[end] | 0x20 == b'e' {
        let first = end + 1 + usize::from(matches!(text.get(end + 1)?, b'+' | b'-'));
        end = digits(text, first, &mut 0);
        if end == first {
            return None;
        }
    }
    Some(Scalar { tag: tag::VERBATIM, value: tag::span(start, end - start), end })
}

#[inline(always)]
fn string(text: &[u8], quote: usize) -> Option<Scalar> {
    let mut at = quote + 1;
    let end = loop {
        let word = u64::from_le_bytes(*text.get(at..)?.first_chunk()?);
        let below = |word: u64, limit: u8| word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word;
        let equal = |byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
        // The lowest marked byte is the first quote, backslash, control or non-ASCII byte.
        let special = (equal(b'"') | equal(b'\\') | below(word, 0x20) | word) & (EACH_BYTE * 0x80);
        if special != 0 {
            at += special.trailing_zeros() as usize / 8;
            break if text[at] == b'"' { at + 1 } else { unusual_string_end(text, quote)? };
        }
        at += 8;
    };
    Some(Scalar { tag: tag::STRING, value: tag::span(quote + 1, end - quote - 2), end })
}

#[inline(never)]
fn unusual_string_end(text: &[u8], quote: usize) -> Option<usize> {
    string_end(text, quote).filter(|&end| is_json(&text[quote..end]))
}

//! A reading's *form*: its text, with a mark such as `$n2` in place of each value that its row's columns give back.
//!
//! What no mark would spell as it was written stays in the form, so a reading always comes back byte for byte.

use std::borrow::Cow;
use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use settee_storage::Scaled;

use super::columns::Kind;

/// A number with fewer digits than this has is the shortest spelling of its nearest double.
pub const EXACT_DIGITS: u64 = 1_000_000_000_000_000;
pub const POWERS_OF_TEN: [f64; 18] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17];
const NANO_PLACES: usize = 9;

/// Stands for a top-level field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// `$d`: the row's device.
    Device,
    /// `$t3`: the row's time, with zeros added up to this many places.
    Time(u8),
    /// `$n1`: the shortest spelling of the field's number, likewise.
    Number(u8),
    /// `$s`: the field's text, with no more escapes than JSON needs.
    Text,
    /// `$b`.
    Boolean,
    /// `$j`: the field's JSON.
    Json,
}

impl Mark {
    /// The kind of the field's column that it reads.
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Device | Self::Time(_) => None,
            Self::Number(_) => Some(Kind::Number),
            Self::Text => Some(Kind::Text),
            Self::Boolean => Some(Kind::Boolean),
            Self::Json => Some(Kind::Json),
        }
    }

    pub fn write(self, form: &mut Vec<u8>) {
        let (letter, places) = match self {
            Self::Device => (b'd', None),
            Self::Time(places) => (b't', Some(places)),
            Self::Number(places) => (b'n', Some(places)),
            Self::Text => (b's', None),
            Self::Boolean => (b'b', None),
            Self::Json => (b'j', None),
        };
        form.extend([b'$', letter]);
        places.inspect(|&places| form.extend_from_slice(itoa::Buffer::new().format(places).as_bytes()));
    }

    /// The mark that `text` starts with, after its `$`, and what follows.
    fn read(text: &str) -> Option<(Self, &str)> {
        let (letter, rest) = text.split_at_checked(1)?;
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let mark = match letter {
            "d" => Self::Device,
            "t" => Self::Time(digits.parse().ok()?),
            "n" => Self::Number(digits.parse().ok()?),
            "s" => Self::Text,
            "b" => Self::Boolean,
            "j" => Self::Json,
            _ => return None,
        };
        Some((mark, rest))
    }
}

/// One mark of a form.
pub struct Piece<'a> {
    /// The text since the last mark.
    pub before: &'a str,
    /// The field's name, as it is spelled between its quotes.
    pub name: &'a str,
    pub mark: Mark,
}

/// A form's marks, and the text after the last.
pub fn pieces(form: &str) -> Option<(Vec<Piece<'_>>, &str)> {
    let (mut pieces, mut rest, mut name, mut at) = (Vec::new(), form, "", 0);
    while let Some(&byte) = rest.as_bytes().get(at) {
        match byte {
            b'"' => {
                let start = at + 1;
                at = start;
                while *rest.as_bytes().get(at)? != b'"' {
                    at += if rest.as_bytes()[at] == b'\\' { 2 } else { 1 };
                }
                name = rest.get(start..at)?;
                at += 1;
            }
            b'$' => {
                let (mark, after) = Mark::read(&rest[at + 1..])?;
                pieces.push(Piece { before: &rest[..at], name, mark });
                (rest, at) = (after, 0);
            }
            _ => at += 1,
        }
    }
    Some((pieces, rest))
}

/// The places for a mark that spells `number` as it is spelled: `usual` if that will do, so that forms are few.
#[inline]
pub fn places_for(number: Scaled, usual: u8) -> u8 {
    if usual == number.least_places {
        return usual;
    }
    let (mut digits, mut needed) = (number.digits, number.places);
    while needed > 0 && digits % 10 == 0 {
        (digits, needed) = (digits / 10, needed - 1);
    }
    match needed {
        _ if number.least_places > needed => number.least_places,
        _ if usual <= needed => usual,
        _ => needed.min(1),
    }
}

pub fn write_number(number: f64, least_places: u8, out: &mut Vec<u8>) {
    let start = out.len();
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let size = number.abs();
    let scaled = POWERS_OF_TEN[..=NANO_PLACES].iter().enumerate().find_map(|(places, power)| {
        let digits = (size * power + 0.5) as u64;
        (digits < EXACT_DIGITS && digits as f64 / power == size).then_some((digits, places))
    });
    let places = match scaled {
        Some((digits, places)) => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(digits).as_bytes();
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
            out.extend((places > 0).then_some(b'.'));
            out.resize(out.len() + places - fraction.len(), b'0');
            out.extend_from_slice(fraction);
            places
        }
        None => {
            // Writing to a vector cannot fail.
            let _ = write!(out, "{size}");
            out[start..].iter().rev().position(|&byte| byte == b'.').unwrap_or(0)
        }
    };
    out.extend((places == 0 && least_places > 0).then_some(b'.'));
    out.resize(out.len() + usize::from(least_places).saturating_sub(places), b'0');
}

/// With its quotes.
pub fn write_time(time: Timestamp, least_places: u8, out: &mut Vec<u8>) {
    fn put(digits: &mut [u8], mut number: u32) {
        for digit in digits.iter_mut().rev() {
            (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
        }
    }
    let civil = Offset::UTC.to_datetime(time);
    let mut text = *b"\"0000-00-00T00:00:00.000000000";
    put(&mut text[1..5], civil.year().unsigned_abs().into());
    let parts = [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()];
    for (at, part) in (6..).step_by(3).zip(parts) {
        put(&mut text[at..at + 2], part as u32);
    }
    let point = text.len() - NANO_PLACES - 1;
    put(&mut text[point + 1..], civil.subsec_nanosecond() as u32);
    let needed = NANO_PLACES - text[point + 1..].iter().rev().take_while(|&&digit| digit == b'0').count();
    let places = needed.max(least_places.into()).min(NANO_PLACES);
    out.extend_from_slice(&text[..if places == 0 { point } else { point + 1 + places }]);
    out.extend_from_slice(b"Z\"");
}

/// What stands between a JSON string's quotes, as text. `None` if it has half of a surrogate pair.
pub fn unescaped(spelled: &[u8]) -> Option<Cow<'_, str>> {
    match memchr::memchr(b'\\', spelled) {
        None => str::from_utf8(spelled).ok().map(Cow::Borrowed),
        Some(_) => serde_json::from_slice(&[b"\"", spelled, b"\""].concat()).ok().map(Cow::Owned),
    }
}

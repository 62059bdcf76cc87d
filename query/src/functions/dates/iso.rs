//! Dates that need no format: ISO 8601's, and their near relatives.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

use super::moment::{Moment, local_zone};

/// How a date was written, so that a result can be written alike.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// What is between year, month and day, if they are there.
    date_separator: Option<u8>,
    /// `T` or a space, if there are both a date and a time.
    time_separator: Option<u8>,
    /// How many of hour, minute and second are there.
    time_fields: u8,
    /// At most: zeros at the end are left out.
    fraction_digits: u8,
    space_before_offset: bool,
    offset: Option<OffsetStyle>,
}

pub const FULL: Shape = Shape {
    date_separator: Some(b'-'),
    time_separator: Some(b'T'),
    time_fields: 3,
    fraction_digits: 3,
    space_before_offset: false,
    offset: Some(OffsetStyle::ISO),
};

#[derive(Clone, Copy)]
pub struct OffsetStyle {
    /// How many of hours, minutes and seconds are written; 0 for as many as it takes.
    pub fields: u8,
    pub colons: bool,
    /// UTC is written as `Z`.
    pub zulu: bool,
}

impl OffsetStyle {
    pub const ISO: Self = Self { fields: 2, colons: true, zulu: true };

    pub fn write(self, offset: Offset, out: &mut Vec<u8>) {
        let seconds = offset.seconds().unsigned_abs();
        if self.zulu && seconds == 0 {
            return out.push(b'Z');
        }
        let fields = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|field| field as i8);
        let needed = fields.iter().rposition(|&field| field != 0).unwrap_or(0) + 1;
        out.push(if offset.is_negative() { b'-' } else { b'+' });
        write_pairs(
            &fields[..if self.fields == 0 { needed } else { self.fields.into() }],
            self.colons.then_some(b':'),
            out,
        );
    }
}

#[inline]
fn pair(text: &[u8], at: usize) -> Option<i8> {
    match *text.get(at..at + 2)? {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some(((tens - b'0') * 10 + (ones - b'0')) as i8),
        _ => None,
    }
}

#[inline]
fn write_pairs(pairs: &[i8], separator: Option<u8>, out: &mut Vec<u8>) {
    for (index, &pair) in pairs.iter().enumerate() {
        if let Some(separator) = separator.filter(|_| index > 0) {
            out.push(separator);
        }
        out.extend_from_slice(&[b'0' + pair as u8 / 10, b'0' + pair as u8 % 10]);
    }
}

/// The offset that `text` starts with, and its length.
#[inline]
pub fn offset(text: &[u8]) -> Option<(Offset, usize)> {
    let sign = match text.first()? {
        b'Z' if !text.get(1).is_some_and(u8::is_ascii_lowercase) => return Some((Offset::UTC, 1)),
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let (mut seconds, mut length) = (i32::from(pair(text, 1).filter(|&hours| hours < 24)?) * 3600, 3);
    for unit in [60, 1] {
        let at = length + usize::from(text.get(length) == Some(&b':'));
        let Some(field) = pair(text, at).filter(|&field| field < 60) else { break };
        (seconds, length) = (seconds + i32::from(field) * unit, at + 2);
    }
    Some((Offset::from_seconds(sign * seconds).ok()?, length))
}

/// The nanoseconds that the digits at the start of `text` are as a fraction, and how many digits there are.
#[inline]
pub fn fraction(text: &[u8]) -> Option<(i32, usize)> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (1..=9).contains(&digits).then(|| {
        let number = text[..digits].iter().fold(0, |number, digit| number * 10 + i32::from(digit - b'0'));
        (number * 10_i32.pow(9 - digits as u32), digits)
    })
}

/// Writes the first digits of a fraction of a second.
pub fn write_fraction(nanoseconds: i32, digits: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(
        &itoa::Buffer::new().format(1_000_000_000 + nanoseconds).as_bytes()[1..=digits.min(9)],
    );
}

/// Writes a point and a fraction without its last zeros, or nothing if it has no other digits.
pub fn write_short_fraction(point: u8, nanoseconds: i32, digits: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.push(point);
    write_fraction(nanoseconds, digits, out);
    let last = out[start..].iter().rposition(|digit| (b'1'..=b'9').contains(digit));
    out.truncate(last.map_or(start, |last| start + last + 1));
}

#[inline]
pub fn parse(text: &str) -> Option<(Moment, Shape)> {
    let (mut rest, mut shape) = (text.as_bytes(), Shape::default());
    let (mut date, mut time) = (Date::ZERO, Time::midnight());
    if rest.get(2) != Some(&b':') {
        let sign = if rest.first() == Some(&b'-') { -1 } else { 1 };
        rest = &rest[usize::from(matches!(rest.first()?, b'-' | b'+'))..];
        let separator =
            *rest.get(4).filter(|&byte| matches!(byte, b'-' | b'/' | b'.') && rest.get(7) == Some(byte))?;
        let year = i16::from(pair(rest, 0)?) * 100 + i16::from(pair(rest, 2)?);
        date = Date::new(sign * year, pair(rest, 5)?, pair(rest, 8)?).ok()?;
        shape.date_separator = Some(separator);
        rest = match &rest[10..] {
            [] => &[],
            [separator @ (b'T' | b' '), rest @ ..] if !rest.is_empty() => {
                shape.time_separator = Some(*separator);
                rest.trim_ascii_start()
            }
            _ => return None,
        };
    }
    if !rest.is_empty() {
        (time, rest) = parse_time(rest, &mut shape)?;
    }
    let clock = date.to_datetime(time);
    if rest.is_empty() {
        return Some((Moment::showing(clock, local_zone())?, shape));
    }
    shape.space_before_offset = rest[0] == b' ';
    rest = rest.trim_ascii_start();
    let (offset, length) = offset(rest).filter(|found| found.1 == rest.len())?;
    shape.offset =
        Some(OffsetStyle { fields: if length == 3 { 1 } else { 2 }, colons: length != 5, zulu: true });
    Some((Moment { clock, offset, zone: TimeZone::fixed(offset) }, shape))
}

#[inline]
fn parse_time<'a>(text: &'a [u8], shape: &mut Shape) -> Option<(Time, &'a [u8])> {
    let (hour, minute) = (pair(text, 0)?, pair(text, 3).filter(|_| text[2] == b':')?);
    let (mut second, mut nanoseconds, mut length) = (0, 0, 5);
    shape.time_fields = 2;
    if text.get(5) == Some(&b':') {
        (second, length, shape.time_fields) = (pair(text, 6)?, 8, 3);
        if text.get(8) == Some(&b'.') {
            let (fraction, digits) = fraction(&text[9..])?;
            (nanoseconds, length, shape.fraction_digits) =
                (fraction, 9 + digits, digits.next_multiple_of(3) as u8);
        }
    }
    Some((Time::new(hour, minute, second, nanoseconds).ok()?, &text[length..]))
}

impl Shape {
    #[inline]
    pub fn write(self, moment: &Moment, out: &mut Vec<u8>) {
        let clock = moment.clock;
        if self.date_separator.is_some() {
            if clock.year() < 0 {
                out.push(b'-');
            }
            let year = clock.year().abs();
            write_pairs(&[(year / 100) as i8], None, out);
            write_pairs(&[(year % 100) as i8, clock.month(), clock.day()], self.date_separator, out);
        }
        out.extend(self.time_separator);
        write_pairs(
            &[clock.hour(), clock.minute(), clock.second()][..self.time_fields.into()],
            Some(b':'),
            out,
        );
        if self.fraction_digits > 0 && clock.subsec_nanosecond() > 0 {
            write_short_fraction(b'.', clock.subsec_nanosecond(), self.fraction_digits.into(), out);
        }
        if self.space_before_offset {
            out.push(b' ');
        }
        if let Some(style) = self.offset {
            style.write(moment.offset, out);
        }
    }
}

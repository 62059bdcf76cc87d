//! Dates and times as people and programs write them, before a date order or zone is applied.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::instant::{Count, Instant};
use super::zone::{abbreviation, leading_offset};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The order of the parts of a date such as `01/02/03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// The word that `--time-format` takes.
    pub fn name(self) -> &'static str {
        ["dmy", "mdy", "ymd"][self as usize]
    }
}

/// A date under each [`DateOrder`], where that order gives one.
pub(super) type Dates = [Option<Date>; 3];

#[derive(Clone, Copy)]
pub(super) enum Day {
    Known(Date),
    ByOrder(Dates),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub time: Time,
    pub digits: u8,
    /// Written as 24:00, the end of the day.
    pub next_day: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Written {
    Epoch(Instant),
    Calendar { day: Day, clock: Option<Clock>, offset: Option<Offset> },
}

impl Written {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(text);
        if let Some(date) = cursor.iso_date() {
            return cursor.after_date(Day::Known(date));
        }
        let mut cursor = Cursor(text);
        if let Some(compact) = cursor.compact_date().and_then(|date| cursor.after_date(Day::Known(date))) {
            return Some(compact);
        }
        if let Some(count) = Count::parse(text) {
            return count.as_epoch().map(Self::Epoch);
        }
        let mut cursor = Cursor(text);
        let day = cursor.any_date()?;
        cursor.after_date(day)
    }
}

/// Reads what follows a date that was written in some other way.
pub(super) fn after_date(date: Date, rest: &[u8]) -> Option<Written> {
    Cursor(rest).after_date(Day::Known(date))
}

/// Whether `text` is a time of day with no date, such as `18:00` or `18.00.00`.
pub(super) fn is_clock(text: &[u8]) -> bool {
    let mut cursor = Cursor(text);
    let is_separated = text.contains(&b':') || text.iter().filter(|&&byte| byte == b'.').count() >= 2;
    is_separated && cursor.clock().is_some() && cursor.zone().is_some()
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    Number { value: u32, len: usize },
    Month(u32),
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| any_of.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn skip_spaces(&mut self) {
        while self.eat(b" ") || self.eat_word("\u{a0}") || self.eat_word("\u{202f}") {}
    }

    fn iso_date(&mut self) -> Option<Date> {
        let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = self.0.split_first_chunk()? else {
            return None;
        };
        self.0 = rest;
        new_date(number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?)
    }

    /// `20240131`, perhaps followed by more. Ten digits are an epoch, not a date and an hour.
    fn compact_date(&mut self) -> Option<Date> {
        let digits = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if ![8, 12, 14].contains(&digits) || !(self.0.starts_with(b"19") || self.0.starts_with(b"20")) {
            return None;
        }
        let (date, rest) = self.0.split_at(8);
        self.0 = rest;
        new_date(number(&date[..4])?, number(&date[4..6])?, number(&date[6..])?)
    }

    fn any_date(&mut self) -> Option<Day> {
        let start = self.0;
        if position_of_name(&WEEKDAYS, self.take(u8::is_ascii_alphabetic)).is_some() {
            self.take(|byte| b",. ".contains(byte));
        } else {
            self.0 = start;
        }
        let first = self.date_part()?;
        let separator = self.take(|byte| b"-/., ".contains(byte));
        let second = self.date_part()?;
        let is_same_separator = self.take(|byte| b"-/., ".contains(byte)) == separator;
        let third = self.date_part()?;
        let has_name = matches!(first, Part::Month(_)) || matches!(second, Part::Month(_));
        if !has_name && (!is_same_separator || separator.starts_with(b",")) {
            return None;
        }
        let dates =
            [date_of(third, second, first), date_of(third, first, second), date_of(first, second, third)];
        let has_long_year = |part| matches!(part, Part::Number { len: 4, .. });
        if has_long_year(first) || (has_name && has_long_year(third)) || matches!(first, Part::Month(_)) {
            return dates.into_iter().flatten().next().map(Day::Known);
        }
        dates.iter().any(Option::is_some).then_some(Day::ByOrder(dates))
    }

    fn date_part(&mut self) -> Option<Part> {
        let digits = self.take(u8::is_ascii_digit);
        if digits.is_empty() {
            return Some(Part::Month(position_of_name(&MONTHS, self.take(u8::is_ascii_alphabetic))? + 1));
        }
        Some(Part::Number { value: number(digits)?, len: digits.len() })
    }

    fn after_date(&mut self, day: Day) -> Option<Written> {
        if self.0.is_empty() {
            return Some(Written::Calendar { day, clock: None, offset: None });
        }
        self.eat(b"Tt_,:");
        self.skip_spaces();
        Some(Written::Calendar { day, clock: Some(self.clock()?), offset: self.zone()? })
    }

    fn clock(&mut self) -> Option<Clock> {
        let digits = self.take(u8::is_ascii_digit);
        let (mut hour, minute, second) = match digits.len() {
            4 => (number(&digits[..2])?, number(&digits[2..])?, None),
            6 => (number(&digits[..2])?, number(&digits[2..4])?, number(&digits[4..])),
            1 | 2 => {
                let separator = [*self.0.first().filter(|byte| b":.".contains(byte))?];
                self.eat(&separator);
                let minute = self.two_digits()?;
                (number(digits)?, minute, if self.eat(&separator) { Some(self.two_digits()?) } else { None })
            }
            _ => return None,
        };
        let (mut nanos, mut digits) = (0, 0);
        if second.is_some() && self.eat(b".,") {
            let fraction = self.take(u8::is_ascii_digit);
            digits = fraction.len().min(9);
            nanos = number(&fraction[..digits])? * 10_u32.pow(9 - digits as u32);
        }
        if !matches!(self.0, [] | [b'Z' | b'+' | b'-', ..]) {
            hour = self.in_24_hours(hour)?;
        }
        // A leap second has no instant of its own on the Unix time scale.
        let second = second.map_or(0, |second| if second == 60 { 59 } else { second });
        let next_day = (hour, minute, second, nanos) == (24, 0, 0, 0);
        let time = Time::new(if next_day { 0 } else { hour as i8 }, minute as i8, second as i8, nanos as i32);
        Some(Clock { time: time.ok()?, digits: digits as u8, next_day })
    }

    fn two_digits(&mut self) -> Option<u32> {
        let digits = self.take(u8::is_ascii_digit);
        number(digits).filter(|_| digits.len() <= 2)
    }

    fn in_24_hours(&mut self, hour: u32) -> Option<u32> {
        self.skip_spaces();
        for (word, added) in [("am", 0), ("a.m.", 0), ("pm", 12), ("p.m.", 12)] {
            if self.eat_word(word) {
                return (hour <= 12).then_some(hour % 12 + added);
            }
        }
        Some(hour)
    }

    /// Reads the rest of the text as a zone. `Some(None)` if there is nothing left.
    fn zone(&mut self) -> Option<Option<Offset>> {
        match self.0 {
            [] => return Some(None),
            b"Z" | b"z" => return Some(Some(Offset::UTC)),
            _ => self.skip_spaces(),
        }
        let name = self.take(u8::is_ascii_alphabetic);
        let named = if name.is_empty() { None } else { Some(abbreviation(name)?) };
        if self.0.is_empty() || named.is_some_and(|named| named != Offset::UTC) {
            return self.0.is_empty().then_some(named);
        }
        let (offset, rest) = leading_offset(self.0)?;
        // A zone's name may follow its offset: `+01:00[Europe/Paris]`, `+0100 CET`.
        matches!(rest, [] | [b'[', .., b']'] | [b' ', b'(' | b'A'..=b'Z', ..]).then_some(Some(offset))
    }
}

#[inline]
pub(super) fn number(digits: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
}

/// Finds a name from its first three or more letters.
fn position_of_name(names: &[&str], word: &[u8]) -> Option<u32> {
    let matches =
        |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    (word.len() >= 3).then(|| names.iter().position(matches))?.map(|at| at as u32)
}

fn date_of(year: Part, month: Part, day: Part) -> Option<Date> {
    let year = match year {
        Part::Number { value, len: 4 } => value,
        // The POSIX rule, which `%y` follows too.
        Part::Number { value, len: 2 } => value + if value < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    let (Part::Month(month) | Part::Number { value: month, len: 1 | 2 }) = month else { return None };
    let Part::Number { value: day, len: 1 | 2 } = day else { return None };
    new_date(year, month, day)
}

fn new_date(year: u32, month: u32, day: u32) -> Option<Date> {
    Date::new(year as i16, month as i8, day as i8).ok()
}

//! Date formats. Codes, Go's reference date and percent signs all come down to one list of items.

use super::iso::{self, OffsetStyle, Shape};

const MAX_WIDTH: usize = 64;

pub enum Format {
    /// Given by an example.
    Iso(Shape),
    Items(Vec<Item>),
}

#[derive(Clone, Copy)]
pub enum Item {
    Literal(char),
    Number(Field, usize, Pad),
    Word(Word, Case),
    /// This many digits of a second.
    Fraction(usize),
    /// A point and this many digits.
    FixedFraction(u8, usize),
    /// A point and at most this many digits, or nothing.
    ShortFraction(u8, usize),
    Offset(OffsetStyle),
    ZoneAbbreviation,
    ZoneName,
    /// Hours, minutes and seconds since the epoch.
    Elapsed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Year,
    Century,
    YearOfCentury,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
    EpochSecond,
    Quarter,
    IsoYear,
    IsoWeek,
    IsoWeekday,
    Weekday,
    SundayWeek,
    MondayWeek,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pad {
    Zeros,
    Spaces,
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Month,
    ShortMonth,
    Weekday,
    ShortWeekday,
    Meridiem,
    Ordinal,
}

#[derive(Clone, Copy)]
pub enum Case {
    Upper,
    Mixed,
    Lower,
}

const fn zeros(field: Field, width: usize) -> Item {
    Item::Number(field, width, Pad::Zeros)
}

const fn bare(field: Field) -> Item {
    Item::Number(field, 2, Pad::None)
}

const fn offset(fields: u8, colons: bool, zulu: bool) -> Item {
    Item::Offset(OffsetStyle { fields, colons, zulu })
}

/// In each table, a token comes before those that it starts with.
type Tokens = [(&'static str, Item)];

const CODES: &Tokens = &[
    ("YYYY", zeros(Field::Year, 4)),
    ("YY", zeros(Field::YearOfCentury, 2)),
    ("CC", zeros(Field::Century, 2)),
    ("MM", zeros(Field::Month, 2)),
    ("MONTH", Item::Word(Word::Month, Case::Upper)),
    ("Month", Item::Word(Word::Month, Case::Mixed)),
    ("month", Item::Word(Word::Month, Case::Lower)),
    ("MON", Item::Word(Word::ShortMonth, Case::Upper)),
    ("Mon", Item::Word(Word::ShortMonth, Case::Mixed)),
    ("mon", Item::Word(Word::ShortMonth, Case::Lower)),
    ("DD", zeros(Field::Day, 2)),
    ("DAY", Item::Word(Word::Weekday, Case::Upper)),
    ("Day", Item::Word(Word::Weekday, Case::Mixed)),
    ("day", Item::Word(Word::Weekday, Case::Lower)),
    ("DY", Item::Word(Word::ShortWeekday, Case::Upper)),
    ("Dy", Item::Word(Word::ShortWeekday, Case::Mixed)),
    ("dy", Item::Word(Word::ShortWeekday, Case::Lower)),
    ("hh", zeros(Field::Hour, 2)),
    ("HH24", zeros(Field::Hour, 2)),
    ("HH12", zeros(Field::Hour12, 2)),
    ("HH", zeros(Field::Hour12, 2)),
    ("mm", zeros(Field::Minute, 2)),
    ("MI", zeros(Field::Minute, 2)),
    ("sss", Item::Fraction(9)),
    ("ss", zeros(Field::Second, 2)),
    ("SS", zeros(Field::Second, 2)),
    ("s", Item::Fraction(3)),
    ("AM", Item::Word(Word::Meridiem, Case::Upper)),
    ("PM", Item::Word(Word::Meridiem, Case::Upper)),
    ("PP", Item::Word(Word::Meridiem, Case::Upper)),
    ("am", Item::Word(Word::Meridiem, Case::Lower)),
    ("pm", Item::Word(Word::Meridiem, Case::Lower)),
    ("pp", Item::Word(Word::Meridiem, Case::Lower)),
    ("TZD", Item::Offset(OffsetStyle::ISO)),
    ("TZN", Item::ZoneAbbreviation),
    ("TZF", Item::ZoneName),
];

const GO: &Tokens = &[
    ("2006", zeros(Field::Year, 4)),
    ("06", zeros(Field::YearOfCentury, 2)),
    ("January", Item::Word(Word::Month, Case::Mixed)),
    ("Jan", Item::Word(Word::ShortMonth, Case::Mixed)),
    ("Monday", Item::Word(Word::Weekday, Case::Mixed)),
    ("Mon", Item::Word(Word::ShortWeekday, Case::Mixed)),
    ("002", zeros(Field::DayOfYear, 3)),
    ("__2", Item::Number(Field::DayOfYear, 3, Pad::Spaces)),
    ("_2", Item::Number(Field::Day, 2, Pad::Spaces)),
    ("01", zeros(Field::Month, 2)),
    ("02", zeros(Field::Day, 2)),
    ("03", zeros(Field::Hour12, 2)),
    ("04", zeros(Field::Minute, 2)),
    ("05", zeros(Field::Second, 2)),
    ("15", zeros(Field::Hour, 2)),
    ("1", bare(Field::Month)),
    ("2", bare(Field::Day)),
    ("3", bare(Field::Hour12)),
    ("4", bare(Field::Minute)),
    ("5", bare(Field::Second)),
    ("PM", Item::Word(Word::Meridiem, Case::Upper)),
    ("pm", Item::Word(Word::Meridiem, Case::Lower)),
    ("MST", Item::ZoneAbbreviation),
    ("-07:00:00", offset(3, true, false)),
    ("-070000", offset(3, false, false)),
    ("-07:00", offset(2, true, false)),
    ("-0700", offset(2, false, false)),
    ("-07", offset(1, false, false)),
    ("Z07:00:00", offset(3, true, true)),
    ("Z070000", offset(3, false, true)),
    ("Z07:00", offset(2, true, true)),
    ("Z0700", offset(2, false, true)),
    ("Z07", offset(1, false, true)),
];

const PERCENT: &Tokens = &[
    ("Y", zeros(Field::Year, 4)),
    ("C", zeros(Field::Century, 2)),
    ("y", zeros(Field::YearOfCentury, 2)),
    ("m", zeros(Field::Month, 2)),
    ("B", Item::Word(Word::Month, Case::Mixed)),
    ("b", Item::Word(Word::ShortMonth, Case::Mixed)),
    ("d", zeros(Field::Day, 2)),
    ("e", Item::Number(Field::Day, 2, Pad::Spaces)),
    ("A", Item::Word(Word::Weekday, Case::Mixed)),
    ("a", Item::Word(Word::ShortWeekday, Case::Mixed)),
    ("f", Item::Word(Word::Ordinal, Case::Lower)),
    ("H", zeros(Field::Hour, 2)),
    ("I", zeros(Field::Hour12, 2)),
    ("p", Item::Word(Word::Meridiem, Case::Upper)),
    ("P", Item::Word(Word::Meridiem, Case::Lower)),
    ("M", zeros(Field::Minute, 2)),
    ("S", zeros(Field::Second, 2)),
    ("N", Item::Fraction(9)),
    ("n", Item::Fraction(3)),
    ("z", offset(2, true, false)),
    (":z", offset(2, true, false)),
    ("::z", offset(3, true, false)),
    (":::z", offset(0, true, false)),
    ("Z", Item::ZoneAbbreviation),
    ("s", zeros(Field::EpochSecond, 1)),
    ("V", zeros(Field::IsoWeek, 2)),
    ("G", zeros(Field::IsoYear, 4)),
    ("j", zeros(Field::DayOfYear, 3)),
    ("q", zeros(Field::Quarter, 1)),
    ("w", zeros(Field::Weekday, 1)),
    ("u", zeros(Field::IsoWeekday, 1)),
    ("U", zeros(Field::SundayWeek, 2)),
    ("W", zeros(Field::MondayWeek, 2)),
    ("#", Item::Elapsed),
    ("%", Item::Literal('%')),
];

/// Percent specifiers that stand for several, and those in Go's style.
const PERCENT_GROUPS: &[(&str, &str)] = &[
    ("D", "2006-01-02"),
    ("x", "2006-01-02"),
    ("F", "2006-01-02T15:04:05.999Z07:00"),
    ("R", "15:04"),
    ("T", "15:04:05"),
    ("X", "15:04:05"),
    ("r", "03:04:05 PM"),
];

impl Format {
    /// Gives nothing for a text that is in none of the styles.
    pub fn new(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::Iso(iso::FULL));
        } else if text.contains('%') {
            return Some(Self::Items(percent(text)));
        }
        // Other words may stand in a format only if its year shows that it is one.
        let is_word = |item: &Item| matches!(item, Item::Literal(other) if other.is_alphanumeric() && !"TZ".contains(*other));
        let (codes, go) = (tokenize(text, |rest| token(CODES, rest)), tokenize(text, go_token));
        match iso::parse(text) {
            _ if text.contains("YYYY") || !codes.iter().any(is_word) => Some(Self::Items(codes)),
            _ if text.contains("2006") => Some(Self::Items(go)),
            Some((_, shape)) => Some(Self::Iso(shape)),
            None => (!go.iter().any(is_word)).then_some(Self::Items(go)),
        }
    }
}

/// The meaning of the token that `text` starts with, and what follows it.
fn token<'a, T: Copy>(tokens: &[(&str, T)], text: &'a str) -> Option<(T, &'a str)> {
    tokens.iter().find_map(|&(token, meaning)| Some((meaning, text.strip_prefix(token)?)))
}

fn tokenize(mut text: &str, token: impl Fn(&str) -> Option<(Item, &str)>) -> Vec<Item> {
    let mut items = Vec::new();
    while let Some(next) = text.chars().next() {
        let (item, rest) = token(text).unwrap_or((Item::Literal(next), &text[next.len_utf8()..]));
        items.push(item);
        text = rest;
    }
    items
}

fn go_token(text: &str) -> Option<(Item, &str)> {
    match *text.as_bytes() {
        [b'_', b'2', b'0', b'0', b'6', ..] => None,
        [point @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let rest = text[1..].trim_start_matches(char::from(digit));
            let digits = text.len() - rest.len() - 1;
            let item = if digit == b'0' {
                Item::FixedFraction(point, digits)
            } else {
                Item::ShortFraction(point, digits)
            };
            (!rest.starts_with(|next: char| next.is_ascii_digit())).then_some((item, rest))
        }
        _ => token(GO, text),
    }
}

fn percent(mut text: &str) -> Vec<Item> {
    let mut items = Vec::new();
    while let Some((before, after)) = text.split_once('%') {
        items.extend(before.chars().map(Item::Literal));
        let element = after.trim_start_matches(|flag: char| "-_^".contains(flag) || flag.is_ascii_digit());
        let flags = &after[..after.len() - element.len()];
        text = if let Some((item, rest)) = token(PERCENT, element) {
            items.push(with_flags(item, flags));
            rest
        } else if let Some((group, rest)) = token(PERCENT_GROUPS, element) {
            items.extend(tokenize(group, go_token));
            rest
        } else if let Some(rest) = element.strip_prefix('@') {
            items.extend([Item::Elapsed, Item::FixedFraction(b'.', 3)]);
            rest
        } else {
            items.push(Item::Literal('%'));
            after
        };
    }
    items.extend(text.chars().map(Item::Literal));
    items
}

fn with_flags(item: Item, flags: &str) -> Item {
    let width =
        flags.trim_start_matches(['-', '_', '^', '0']).parse().ok().map(|width: usize| width.min(MAX_WIDTH));
    match item {
        Item::Number(field, usual, pad) => {
            let pad = token(&[("-", Pad::None), ("_", Pad::Spaces), ("0", Pad::Zeros)], flags)
                .map_or(pad, |flag| flag.0);
            Item::Number(field, width.unwrap_or(usual), pad)
        }
        Item::Fraction(usual) => Item::Fraction(width.unwrap_or(usual)),
        Item::Word(word, _) if flags.contains('^') => Item::Word(word, Case::Upper),
        Item::ZoneAbbreviation if flags.contains('^') => Item::ZoneName,
        _ => item,
    }
}

//! Dates to text, by a format.

use std::io::Write;

use super::format::{Case, Field, Format, Item, Pad, Word};
use super::iso::{OffsetStyle, write_fraction, write_short_fraction};
use super::moment::{Moment, Part};

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: &[&str] = &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

impl Word {
    pub fn spellings(self) -> impl Iterator<Item = &'static str> {
        let words = match self {
            Self::Month | Self::ShortMonth => MONTHS,
            Self::Weekday | Self::ShortWeekday => WEEKDAYS,
            Self::Meridiem => &["AM", "PM"],
            Self::Ordinal => &["th", "st", "nd", "rd"],
        };
        words.iter().map(move |&word| {
            if matches!(self, Self::ShortMonth | Self::ShortWeekday) { &word[..3] } else { word }
        })
    }

    fn of(self, moment: &Moment) -> &'static str {
        let day = moment.clock.day();
        let index = match self {
            Self::Month | Self::ShortMonth => moment.clock.month() - 1,
            Self::Weekday | Self::ShortWeekday => moment.clock.weekday().to_sunday_zero_offset(),
            Self::Meridiem => moment.clock.hour() / 12,
            Self::Ordinal if day % 10 > 3 || day / 10 == 1 => 0,
            Self::Ordinal => day % 10,
        };
        self.spellings().nth(index as usize).unwrap_or_default()
    }
}

impl Field {
    fn of(self, moment: &Moment) -> i64 {
        let clock = moment.clock;
        let week_from = |weekday: i8| i64::from(clock.day_of_year() + 6 - i16::from(weekday)) / 7;
        match self {
            Self::Year => clock.year().into(),
            Self::Century => (clock.year() / 100).into(),
            Self::YearOfCentury => (clock.year().abs() % 100).into(),
            Self::Month => clock.month().into(),
            Self::Day => clock.day().into(),
            Self::DayOfYear => clock.day_of_year().into(),
            Self::Hour => clock.hour().into(),
            Self::Hour12 => ((clock.hour() + 11) % 12 + 1).into(),
            Self::Minute => clock.minute().into(),
            Self::Second => clock.second().into(),
            Self::EpochSecond => moment.since_epoch().as_nanos().div_euclid(1_000_000_000) as i64,
            Self::Quarter => moment.part(Part::Quarter),
            Self::IsoYear => moment.part(Part::IsoYear),
            Self::IsoWeek => moment.part(Part::IsoWeek),
            Self::IsoWeekday => moment.part(Part::IsoWeekday),
            Self::Weekday => moment.part(Part::Weekday),
            Self::SundayWeek => week_from(clock.weekday().to_sunday_zero_offset()),
            Self::MondayWeek => week_from(clock.weekday().to_monday_zero_offset()),
        }
    }
}

impl Format {
    #[inline]
    pub fn write(&self, moment: &Moment, out: &mut Vec<u8>) {
        match self {
            Self::Iso(shape) => shape.write(moment, out),
            Self::Items(items) => items.iter().for_each(|&item| write_item(item, moment, out)),
        }
    }
}

fn write_item(item: Item, moment: &Moment, out: &mut Vec<u8>) {
    let nanoseconds = moment.clock.subsec_nanosecond();
    match item {
        Item::Literal(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        Item::Number(field, width, pad) => {
            let (number, mut buffer) = (field.of(moment), itoa::Buffer::new());
            let digits = buffer.format(number.abs());
            let padding = if pad == Pad::None { 0 } else { width.saturating_sub(digits.len()) };
            out.extend((number < 0).then_some(b'-'));
            out.resize(out.len() + padding, if pad == Pad::Zeros { b'0' } else { b' ' });
            out.extend_from_slice(digits.as_bytes());
        }
        Item::Word(word, case) => out.extend(word.of(moment).bytes().map(|letter| match case {
            Case::Upper => letter.to_ascii_uppercase(),
            Case::Mixed => letter,
            Case::Lower => letter.to_ascii_lowercase(),
        })),
        Item::Fraction(digits) => write_fraction(nanoseconds, digits, out),
        Item::FixedFraction(point, digits) => {
            out.push(point);
            write_fraction(nanoseconds, digits, out);
        }
        Item::ShortFraction(point, digits) => write_short_fraction(point, nanoseconds, digits, out),
        Item::Offset(style) => style.write(moment.offset, out),
        Item::ZoneAbbreviation => out.extend_from_slice(moment.zone_abbreviation().as_bytes()),
        Item::ZoneName => match moment.zone.iana_name() {
            Some(name) => out.extend_from_slice(name.as_bytes()),
            None => OffsetStyle::ISO.write(moment.offset, out),
        },
        Item::Elapsed => {
            let seconds = Field::EpochSecond.of(moment).max(0);
            // Writing to memory cannot fail.
            let _ = write!(out, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        }
    }
}

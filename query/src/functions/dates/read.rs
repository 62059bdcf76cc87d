//! Text to dates, by a format.

use jiff::SignedDuration;
use jiff::civil::{Date, ISOWeekDate, Time, Weekday};
use jiff::tz::{Offset, TimeZone};

use super::format::{Field, Format, Item, Word};
use super::iso;
use super::moment::{Moment, find_zone, local_zone};

/// Common abbreviations that the IANA database has no zone for, and their hours from UTC.
const ABBREVIATIONS: &[(&str, i8)] = &[
    ("PST", -8),
    ("PDT", -7),
    ("MDT", -6),
    ("CST", -6),
    ("CDT", -5),
    ("EDT", -4),
    ("BST", 1),
    ("CEST", 2),
    ("EEST", 3),
    ("JST", 9),
    ("AEST", 10),
    ("AEDT", 11),
];

impl Format {
    pub fn read(&self, text: &str) -> Option<Moment> {
        let Self::Items(items) = self else { return Some(iso::parse(text)?.0) };
        let mut reader = Reader { rest: text, ..Reader::default() };
        for (index, &item) in items.iter().enumerate() {
            reader.item(item, items.get(index + 1))?;
        }
        reader.rest.is_empty().then(|| reader.finish())?
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    fields: [Option<i64>; Field::MondayWeek as usize + 1],
    nanoseconds: i32,
    is_afternoon: Option<bool>,
    zone: Option<TimeZone>,
}

impl Reader<'_> {
    fn item(&mut self, item: Item, next: Option<&Item>) -> Option<()> {
        match item {
            Item::Literal(' ') => self.rest = self.rest.strip_prefix(|_| true)?.trim_start_matches(' '),
            Item::Literal(character) => self.rest = self.rest.strip_prefix(character)?,
            Item::Number(field, ..) => {
                self.fields[field as usize] = Some(self.number(field)?);
                // As in Go, seconds may have a fraction that the format does not mention.
                let is_mentioned = matches!(
                    next,
                    Some(Item::Literal('.' | ' ') | Item::FixedFraction(..) | Item::ShortFraction(..))
                );
                if field == Field::Second && !is_mentioned {
                    self.point_and_fraction(b'.');
                }
            }
            Item::Word(word, _) => {
                let starts = |word: &str| {
                    self.rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
                };
                let (index, spelling) = word.spellings().enumerate().find(|(_, word)| starts(word))?;
                self.rest = &self.rest[spelling.len()..];
                match word {
                    Word::Month | Word::ShortMonth => {
                        self.fields[Field::Month as usize] = Some(index as i64 + 1)
                    }
                    Word::Meridiem => self.is_afternoon = Some(index == 1),
                    _ => {}
                }
            }
            Item::Fraction(_) => self.fraction(self.rest.as_bytes())?,
            Item::FixedFraction(point, _) => self.point_and_fraction(point)?,
            Item::ShortFraction(point, _) => _ = self.point_and_fraction(point),
            Item::Offset(_) | Item::ZoneAbbreviation | Item::ZoneName => self.zone = Some(self.zone()?),
            Item::Elapsed => {
                let mut seconds = self.number(Field::EpochSecond)?;
                for field in [Field::Minute, Field::Second] {
                    self.rest = self.rest.strip_prefix(':')?;
                    seconds = seconds * 60 + self.number(field).filter(|&number| number < 60)?;
                }
                self.fields[Field::EpochSecond as usize] = Some(seconds);
            }
        }
        Some(())
    }

    fn number(&mut self, field: Field) -> Option<i64> {
        let widths = match field {
            Field::Year | Field::IsoYear => 4..=4,
            Field::Century | Field::YearOfCentury => 2..=2,
            Field::DayOfYear => 1..=3,
            Field::EpochSecond => 1..=12,
            Field::Quarter | Field::Weekday | Field::IsoWeekday => 1..=1,
            _ => 1..=2,
        };
        let text = self.rest.trim_start_matches(' ');
        let sign = usize::from(matches!(field, Field::Year | Field::EpochSecond) && text.starts_with('-'));
        let digits = text.bytes().skip(sign).take(*widths.end()).take_while(u8::is_ascii_digit).count();
        let (number, rest) = text.split_at(sign + digits);
        self.rest = rest;
        number.parse().ok().filter(|_| widths.contains(&digits))
    }

    /// `digits` is the end of what is left.
    fn fraction(&mut self, digits: &[u8]) -> Option<()> {
        let (nanoseconds, length) = iso::fraction(digits)?;
        (self.nanoseconds, self.rest) = (nanoseconds, &self.rest[self.rest.len() - digits.len() + length..]);
        Some(())
    }

    fn point_and_fraction(&mut self, point: u8) -> Option<()> {
        self.fraction(self.rest.as_bytes().strip_prefix(&[point])?)
    }

    fn zone(&mut self) -> Option<TimeZone> {
        if let Some((offset, length)) = iso::offset(self.rest.as_bytes()) {
            self.rest = &self.rest[length..];
            return Some(TimeZone::fixed(offset));
        }
        let name =
            self.rest.split(|next: char| !next.is_ascii_alphanumeric() && !"/_+-".contains(next)).next()?;
        self.rest = &self.rest[name.len()..];
        match ABBREVIATIONS.iter().find(|entry| entry.0 == name) {
            Some(&(_, hours)) => Some(TimeZone::fixed(Offset::constant(hours))),
            None => find_zone(name),
        }
    }

    fn get(&self, field: Field) -> Option<i16> {
        self.fields[field as usize].map(|number| number as i16)
    }

    fn finish(&self) -> Option<Moment> {
        let zone = self.zone.clone().unwrap_or_else(local_zone);
        if let Some(seconds) = self.fields[Field::EpochSecond as usize] {
            return Moment::after_epoch(SignedDuration::new(seconds, self.nanoseconds), zone);
        }
        let hour = match (self.get(Field::Hour12).or(self.get(Field::Hour)).unwrap_or(0), self.is_afternoon) {
            (hour @ 0..=12, Some(is_afternoon)) => hour % 12 + 12 * i16::from(is_afternoon),
            (hour, _) => hour,
        };
        let [minute, second] = [Field::Minute, Field::Second].map(|field| self.get(field).unwrap_or(0) as i8);
        Moment::showing(
            self.date()?.to_datetime(Time::new(hour as i8, minute, second, self.nanoseconds).ok()?),
            zone,
        )
    }

    fn date(&self) -> Option<Date> {
        let year = match (self.get(Field::Year), self.get(Field::Century), self.get(Field::YearOfCentury)) {
            (Some(year), ..) => year,
            (_, Some(century), year) => century * 100 + year.unwrap_or(0),
            (.., Some(year)) => year + if year < 69 { 2000 } else { 1900 },
            _ => self.get(Field::IsoYear).unwrap_or(0),
        };
        match (self.get(Field::Month), self.get(Field::DayOfYear), self.get(Field::IsoWeek)) {
            (None, Some(day), _) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok(),
            (None, _, Some(week)) => {
                let weekday =
                    Weekday::from_monday_one_offset(self.get(Field::IsoWeekday).unwrap_or(1) as i8).ok()?;
                Some(ISOWeekDate::new(year, week as i8, weekday).ok()?.date())
            }
            (month, ..) => {
                let month = month.unwrap_or(self.get(Field::Quarter).map_or(1, |quarter| quarter * 3 - 2));
                Date::new(year, month as i8, self.get(Field::Day).unwrap_or(1) as i8).ok()
            }
        }
    }
}

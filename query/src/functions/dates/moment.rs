//! A date and time in a zone, and arithmetic on its parts.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const DAY_SECONDS: i64 = 86_400;

/// The machine's zone, which a date without one is in.
pub fn local_zone() -> TimeZone {
    static LOCAL: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
    LOCAL.clone()
}

/// A zone by its IANA name or its offset.
pub fn find_zone(name: &str) -> Option<TimeZone> {
    match super::iso::offset(name.as_bytes()) {
        Some((offset, length)) if length == name.len() => Some(TimeZone::fixed(offset)),
        _ => TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// This many years.
    Years(i64),
    Quarter,
    Month,
    /// Adding these keeps to the end of the month, where adding months runs over it.
    CalendarMonth,
    Week,
    Day,
    /// This many milliseconds.
    Millis(i64),
    IsoYear,
    IsoWeek,
    IsoWeekday,
    Weekday,
    DayOfYear,
    Zone,
    ZoneHour,
    ZoneMinute,
}

const HOUR: i64 = 3_600_000;
const MINUTE: i64 = 60_000;
const SECOND: i64 = 1000;

pub const PARTS: &[(&str, Part)] = &[
    ("hour", Part::Millis(HOUR)),
    ("day", Part::Day),
    ("minute", Part::Millis(MINUTE)),
    ("month", Part::Month),
    ("year", Part::Years(1)),
    ("week", Part::Week),
    ("second", Part::Millis(SECOND)),
    ("millisecond", Part::Millis(1)),
    ("quarter", Part::Quarter),
    ("calendar_month", Part::CalendarMonth),
    ("decade", Part::Years(10)),
    ("century", Part::Years(100)),
    ("millennium", Part::Years(1000)),
    ("iso_year", Part::IsoYear),
    ("iso_week", Part::IsoWeek),
    ("iso_dow", Part::IsoWeekday),
    ("day_of_week", Part::Weekday),
    ("dow", Part::Weekday),
    ("day_of_year", Part::DayOfYear),
    ("doy", Part::DayOfYear),
    ("timezone", Part::Zone),
    ("timezone_hour", Part::ZoneHour),
    ("timezone_minute", Part::ZoneMinute),
];

/// Unlike jiff's `Zoned`, this reaches 9999-12-31, which documents use for "never".
#[derive(Clone)]
pub struct Moment {
    /// What the zone's clocks show.
    pub clock: DateTime,
    pub offset: Offset,
    pub zone: TimeZone,
}

impl Moment {
    /// Of two moments at which the clocks show this, the first.
    #[inline]
    pub fn showing(clock: DateTime, zone: TimeZone) -> Option<Self> {
        match zone.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Some(Self { clock, offset, zone })
            }
            AmbiguousOffset::Gap { before, after } => Some(Self {
                clock: clock.checked_add(after.duration_since(before)).ok()?,
                offset: after,
                zone,
            }),
        }
    }

    /// The moment this long after the Unix epoch.
    #[inline]
    pub fn after_epoch(time: SignedDuration, zone: TimeZone) -> Option<Self> {
        let seconds = time.as_secs().checked_sub((time.subsec_nanos() < 0).into())?;
        let offset = zone.to_offset(nearest_timestamp(seconds));
        let clock = EPOCH.checked_add(time.checked_add(offset.duration_since(Offset::UTC))?).ok()?;
        Some(Self { clock, offset, zone })
    }

    #[inline]
    pub fn since_epoch(&self) -> SignedDuration {
        self.clock.duration_since(EPOCH) - self.offset.duration_since(Offset::UTC)
    }

    /// Since the epoch, to the nearest.
    #[inline]
    pub fn millis(&self) -> i64 {
        let time = self.since_epoch();
        time.as_secs() * SECOND + i64::from(time.subsec_nanos() + 500_000).div_euclid(1_000_000)
    }

    pub fn in_zone(&self, zone: TimeZone) -> Option<Self> {
        Self::after_epoch(self.since_epoch(), zone)
    }

    /// Such as CEST.
    pub fn zone_abbreviation(&self) -> String {
        self.zone.to_offset_info(nearest_timestamp(self.since_epoch().as_secs())).abbreviation().into()
    }

    #[inline]
    pub fn part(&self, part: Part) -> i64 {
        let (clock, offset) = (self.clock, i64::from(self.offset.seconds()));
        match part {
            Part::Years(years @ (1 | 10)) => i64::from(clock.year()) / years,
            Part::Years(years) => i64::from(clock.year()) / years + 1,
            Part::Quarter => (i64::from(clock.month()) + 2) / 3,
            Part::Month | Part::CalendarMonth => clock.month().into(),
            Part::Week => (i64::from(clock.day_of_year()) + 6) / 7,
            Part::Day => clock.day().into(),
            Part::Millis(HOUR) => clock.hour().into(),
            Part::Millis(MINUTE) => clock.minute().into(),
            Part::Millis(SECOND) => clock.second().into(),
            Part::Millis(_) => clock.millisecond().into(),
            Part::IsoYear => clock.iso_week_date().year().into(),
            Part::IsoWeek => clock.iso_week_date().week().into(),
            Part::IsoWeekday => clock.weekday().to_monday_one_offset().into(),
            Part::Weekday => clock.weekday().to_sunday_zero_offset().into(),
            Part::DayOfYear => clock.day_of_year().into(),
            Part::Zone => offset,
            Part::ZoneHour => offset / 3600,
            Part::ZoneMinute => offset % 3600 / 60,
        }
    }

    pub fn add(&self, count: i64, part: Part) -> Option<Self> {
        let date = self.clock.date();
        let running_over =
            |months: i64| add_days(self.month_start(count.checked_mul(months)?)?, i64::from(date.day()) - 1);
        let date = match part {
            Part::Years(years) => running_over(12 * years)?,
            Part::Quarter => running_over(3)?,
            Part::Month => running_over(1)?,
            Part::CalendarMonth => {
                let last = self.month_start(count)?.last_of_month();
                if date == date.last_of_month() {
                    last
                } else {
                    last.with().day(date.day()).build().unwrap_or(last)
                }
            }
            Part::Week => add_days(date, count.checked_mul(7)?)?,
            Part::Day => add_days(date, count)?,
            Part::Millis(unit) => {
                let time =
                    self.since_epoch().checked_add(SignedDuration::from_millis(count.checked_mul(unit)?))?;
                return Self::after_epoch(time, self.zone.clone());
            }
            _ => return None,
        };
        if count == 0 {
            Some(self.clone())
        } else {
            Self::showing(date.to_datetime(self.clock.time()), self.zone.clone())
        }
    }

    /// The start of the year, day or other part that this is in.
    #[inline]
    pub fn truncate(self, part: Part) -> Option<Self> {
        let (date, time) = (self.clock.date(), self.clock.time());
        let date = match part {
            Part::Years(years) => Date::new(date.year() - date.year() % years as i16, 1, 1).ok()?,
            Part::Quarter => self.month_start(-i64::from(date.month() - 1) % 3)?,
            Part::Month | Part::CalendarMonth => date.first_of_month(),
            Part::Week => add_days(date, -self.part(Part::Weekday))?,
            Part::IsoWeek => add_days(date, 1 - self.part(Part::IsoWeekday))?,
            Part::Day => date,
            Part::Millis(unit) => {
                let minute = if unit < HOUR { time.minute() } else { 0 };
                let second = if unit < MINUTE { time.second() } else { 0 };
                let millisecond = if unit < SECOND { time.millisecond() } else { 0 };
                let time = Time::new(time.hour(), minute, second, i32::from(millisecond) * 1_000_000).ok()?;
                return Some(Self { clock: date.to_datetime(time), ..self });
            }
            _ => return None,
        };
        Self::showing(date.into(), self.zone)
    }

    /// How many starts of a part lie between `other` and this. Weeks are sevens of days, decades tens of years.
    pub fn since(&self, other: &Self, part: Part) -> Option<i64> {
        let days = || self.clock.date().duration_since(other.clock.date()).as_secs() / DAY_SECONDS;
        Some(match part {
            Part::Years(years) => i64::from(self.clock.year() - other.clock.year()) / years,
            Part::Quarter => self.months().div_euclid(3) - other.months().div_euclid(3),
            Part::Month | Part::CalendarMonth => self.months() - other.months(),
            Part::Week => days() / 7,
            Part::Day => days(),
            Part::Millis(unit) => {
                let offset = self.offset.min(other.offset).duration_since(Offset::UTC);
                let units = |moment: &Self| {
                    (moment.since_epoch() + offset).as_nanos().div_euclid(i128::from(unit) * 1_000_000)
                };
                (units(self) - units(other)) as i64
            }
            _ => return None,
        })
    }

    /// Since the start of year 0.
    fn months(&self) -> i64 {
        i64::from(self.clock.year()) * 12 + i64::from(self.clock.month()) - 1
    }

    fn month_start(&self, months_on: i64) -> Option<Date> {
        let months = self.months().checked_add(months_on)?;
        Date::new(months.div_euclid(12).try_into().ok()?, months.rem_euclid(12) as i8 + 1, 1).ok()
    }
}

fn add_days(date: Date, days: i64) -> Option<Date> {
    date.checked_add(SignedDuration::from_secs(days.checked_mul(DAY_SECONDS)?)).ok()
}

#[inline]
fn nearest_timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or(if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

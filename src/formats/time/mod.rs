//! Turns the text of a time field into an instant.

mod folds;
mod instant;
#[cfg(feature = "server")]
mod live;
mod order;
mod typed;
mod written;
mod zone;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, Offset};

pub(crate) use self::folds::{FoldSurvey, Folds};
pub(crate) use self::instant::Utc;
use self::instant::{Count, Instant};
pub(crate) use self::order::OrderSurvey;
pub use self::typed::TypedTimes;
use self::written::{DateOrder, Dates, Day, Written};
pub(crate) use self::zone::Zone;
use super::error::{BadRow, quoted};

/// How times are spelled.
#[derive(Clone, Debug)]
pub(crate) enum TimeFormat {
    /// Any usual spelling. Without an order, a date must have only one possible meaning.
    Usual(Option<DateOrder>),
    Epoch {
        per_second: u32,
    },
    Spreadsheet,
    Pattern(String),
}

/// What a value could contribute to a reading's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeKind {
    DateTime,
    Epoch,
    Date,
    Clock,
}

/// A time, before the input's zone is applied.
enum Moment {
    Exact(Instant),
    Local { civil: DateTime, digits: u8 },
}

impl TimeFormat {
    /// Reads the value of `--time-format`.
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "s" | "%s" => Self::Epoch { per_second: 1 },
            "ms" => Self::Epoch { per_second: 1_000 },
            "us" | "µs" => Self::Epoch { per_second: 1_000_000 },
            "ns" => Self::Epoch { per_second: 1_000_000_000 },
            "excel" => Self::Spreadsheet,
            _ if text.contains('%') => Self::Pattern(text.to_owned()),
            _ => Self::Usual(Some(DateOrder::ALL.into_iter().find(|order| order.name() == text)?)),
        })
    }

    pub fn kind_of(&self, text: &[u8]) -> Option<TimeKind> {
        if !matches!(self, Self::Usual(_)) && self.moment(text).is_ok() {
            return Some(match self.leading_date(text) {
                Some((_, [])) => TimeKind::Date,
                _ if Count::parse(text).is_some() => TimeKind::Epoch,
                _ => TimeKind::DateTime,
            });
        }
        if written::is_clock(text) {
            return Some(TimeKind::Clock);
        }
        Some(match Written::parse(text)? {
            Written::Epoch(_) => TimeKind::Epoch,
            Written::Calendar { clock: Some(_), .. } => TimeKind::DateTime,
            Written::Calendar { clock: None, .. } => TimeKind::Date,
        })
    }

    /// Whether `text` is a time that needs a zone; an error if it is no time.
    pub fn is_local(&self, text: &[u8]) -> Result<bool, BadRow> {
        Ok(matches!(self.moment(text)?, Moment::Local { .. }))
    }

    /// If this format gives only the date, that date and the rest of `text`.
    fn leading_date<'a>(&self, text: &'a [u8]) -> Option<(Date, &'a [u8])> {
        let (date, len) = match self {
            Self::Usual(_) | Self::Epoch { .. } => return None,
            Self::Spreadsheet => {
                let len = text.iter().position(|&byte| byte == b' ').unwrap_or(text.len());
                let start = Count::parse(&text[..len])?.as_spreadsheet_days()?;
                (start.time() == Time::midnight()).then_some((start.date(), len))?
            }
            Self::Pattern(pattern) if has_time_of_day(pattern) => return None,
            Self::Pattern(pattern) => {
                let (parts, len) = strtime::BrokenDownTime::parse_prefix(pattern, text).ok()?;
                (parts.to_date().ok()?, len)
            }
        };
        Some((date, &text[len..]))
    }

    fn moment(&self, text: &[u8]) -> Result<Moment, BadRow> {
        if let Some(written) =
            self.leading_date(text).and_then(|(date, rest)| written::after_date(date, rest))
        {
            return usual_moment(written, text, None);
        }
        let moment = match self {
            Self::Usual(order) => {
                return usual_moment(Written::parse(text).ok_or_else(|| not_a_time(text))?, text, *order);
            }
            Self::Pattern(pattern) => {
                return patterned_moment(pattern, text).map_err(|cause| {
                    BadRow::new(format!("the time {} does not fit --time-format: {cause}", quoted(text)))
                });
            }
            Self::Epoch { per_second } => {
                Count::parse(text).and_then(|count| count.since_1970(*per_second)).map(Moment::Exact)
            }
            Self::Spreadsheet => Count::parse(text).and_then(Count::as_spreadsheet_days).map(local_moment),
        };
        moment.ok_or_else(|| BadRow::new(format!("the time {} does not fit --time-format", quoted(text))))
    }
}

fn has_time_of_day(pattern: &str) -> bool {
    let mut conversions =
        pattern.split('%').skip(1).filter_map(|rest| rest.chars().find(char::is_ascii_alphabetic));
    conversions.any(|letter| "HIklTRrXcszQ".contains(letter))
}

fn usual_moment(written: Written, text: &[u8], order: Option<DateOrder>) -> Result<Moment, BadRow> {
    let (day, clock, offset) = match written {
        Written::Epoch(instant) => return Ok(Moment::Exact(instant)),
        Written::Calendar { day, clock, offset } => (day, clock.unwrap_or_default(), offset),
    };
    let mut date = match (day, order) {
        (Day::Known(date), _) => date,
        (Day::ByOrder(dates), Some(order)) => dates[order as usize].ok_or_else(|| {
            BadRow::new(format!("{} is not a date in the order {}", quoted(text), order.name()))
        })?,
        (Day::ByOrder(dates), None) => only_date(dates).ok_or_else(|| order::ambiguity(text, dates))?,
    };
    if clock.next_day {
        date = date.tomorrow().map_err(|_| out_of_range(text))?;
    }
    let (civil, digits) = (date.to_datetime(clock.time), clock.digits);
    let Some(offset) = offset else { return Ok(Moment::Local { civil, digits }) };
    Ok(Moment::Exact(Instant { at: offset.to_timestamp(civil).map_err(|_| out_of_range(text))?, digits }))
}

fn only_date(dates: Dates) -> Option<Date> {
    let mut dates = dates.into_iter().flatten();
    dates.next().filter(|first| dates.all(|other| other == *first))
}

fn patterned_moment(pattern: &str, text: &[u8]) -> Result<Moment, jiff::Error> {
    let parts = strtime::parse(pattern, text)?;
    let at = if parts.timestamp().is_some() || parts.offset().is_some() {
        parts.to_timestamp()?
    } else if let Some(name) = parts.iana_time_zone() {
        jiff::tz::TimeZone::get(name)?.to_ambiguous_timestamp(parts.to_datetime()?).unambiguous()?
    } else {
        return parts.to_datetime().map(local_moment);
    };
    Ok(Moment::Exact(Instant::exact(at)))
}

fn local_moment(civil: DateTime) -> Moment {
    let fraction = jiff::Timestamp::constant(0, civil.subsec_nanosecond());
    Moment::Local { civil, digits: Instant::exact(fraction).digits }
}

fn not_a_time(text: &[u8]) -> BadRow {
    BadRow::new(match Count::parse(text) {
        Some(_) => format!(
            "{} is not an epoch between 1973 and 2286; if it is a time, name its unit with \
             --time-format s, ms, us, ns or excel (a spreadsheet's serial days)",
            quoted(text)
        ),
        None => format!("{} is not a valid time in a known form; --time-format takes others", quoted(text)),
    })
}

fn out_of_range(text: &[u8]) -> BadRow {
    BadRow::new(format!("the time {} is out of range", quoted(text)))
}

/// Everything that is needed to read one input's times.
#[derive(Clone, Debug)]
pub(crate) struct TimeReader {
    pub format: TimeFormat,
    pub zone: Zone,
    pub folds: Folds,
}

impl Default for TimeReader {
    fn default() -> Self {
        Self { format: TimeFormat::Usual(None), zone: Zone::fixed(Offset::UTC), folds: Folds::default() }
    }
}

impl TimeReader {
    /// Reads the time of the row that starts `position` bytes into the input.
    pub fn read(&self, text: &[u8], position: u64) -> Result<Utc, BadRow> {
        let instant = match self.format.moment(text)? {
            Moment::Exact(instant) => instant,
            Moment::Local { civil, digits } => {
                let offset = self.offset_at(civil, position).map_err(|problem| {
                    let (time, zone) = (quoted(text), &self.zone.name);
                    BadRow::new(format!(
                        "in {zone}, {time} {problem}; give its offset with --tz or in the row"
                    ))
                })?;
                Instant { at: offset.to_timestamp(civil).map_err(|_| out_of_range(text))?, digits }
            }
        };
        instant.to_utc().ok_or_else(|| out_of_range(text))
    }

    fn offset_at(&self, civil: DateTime, position: u64) -> Result<Offset, &'static str> {
        match self.zone.rules.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(offset),
            AmbiguousOffset::Gap { .. } => Err("was skipped when the clocks went forward"),
            AmbiguousOffset::Fold { before, after } => match self.folds.is_second_pass(position) {
                Some(is_second) => Ok(if is_second { after } else { before }),
                None => Err("came twice when the clocks went back, and the rows do not show which is meant"),
            },
        }
    }
}

/// Joins a date and a time of day into `joined`, as one text.
pub(crate) fn join_date_and_clock<'a>(date: &[u8], clock: &[u8], joined: &'a mut Vec<u8>) -> &'a [u8] {
    joined.clear();
    joined.extend_from_slice(without_midnight(date));
    joined.push(b' ');
    joined.extend_from_slice(clock);
    joined
}

/// Spreadsheets and databases add a time of midnight to a plain date.
pub(crate) fn without_midnight(date: &[u8]) -> &[u8] {
    let midnights: [&[u8]; 4] = [b" 00:00:00", b"T00:00:00", b" 00:00", b" 0:00"];
    midnights.iter().find_map(|midnight| date.strip_suffix(*midnight)).unwrap_or(date)
}

/// Whether ten digits could be `yyyyMMddHH` as well as an epoch.
pub(crate) fn is_date_and_hour(text: &[u8]) -> bool {
    text.len() == 10
        && matches!(Written::parse(&[text, b"00"].concat()), Some(Written::Calendar { clock: Some(_), .. }))
}

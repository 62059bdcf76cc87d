//! Finds the device and time fields among an input's first rows, from their names and values.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::error::{BadRow, FormatError, quoted};
use super::options::{Device, Settings};
use super::time::{TimeFormat, TimeKind, without_midnight};

/// Usual names, best first, in lower case and without punctuation.
pub(super) const DEVICE_NAMES: &[&str] = &[
    "serial",
    "serialnumber",
    "serialno",
    "deviceid",
    "deviceserial",
    "devid",
    "device",
    "devicename",
    "deveui",
    "sensorid",
    "entityid",
    "stationid",
    "nodeid",
    "loggerid",
    "meterid",
    "unitid",
    "assetid",
    "machineid",
    "vehicleid",
    "moteid",
    "imei",
    "sn",
    "mac",
    "macaddress",
    "station",
    "stationname",
    "sensor",
    "sensorname",
    "node",
    "logger",
    "host",
    "hostname",
    "id",
];
const TIME_NAMES: &[&str] = &[
    "ts",
    "timestamp",
    "time",
    "datetime",
    "timestamputc",
    "datetimeutc",
    "timeutc",
    "utc",
    "measuredat",
    "observedat",
    "recordedat",
    "eventtime",
    "epoch",
    "unixtime",
    "createdat",
    "lastchanged",
    "receivedat",
    "date",
    "zeitstempel",
    "zeit",
    "datum",
    "fecha",
    "t",
];
/// Words that make a longer name, such as `Sample Time`, likely to be a time's.
const TIME_WORDS: &[&str] =
    &["ts", "timestamp", "time", "datetime", "date", "epoch", "unix", "utc", "at", "dt", "zeit", "datum"];
pub(super) const HOUR_NAMES: &[&str] = &["time", "hour", "hr", "hhmm", "uhrzeit", "zeit", "hora", "heure"];
/// InfluxDB's name for a series, which is the nearest thing to a device in an export without tags.
pub(super) const MEASUREMENT: &str = "_measurement";

/// A field, and its values in the first rows. A row without it has an empty value or none.
#[derive(Default)]
pub(super) struct Field {
    pub name: String,
    pub values: Vec<String>,
}

impl Field {
    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.values.iter().map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The kind of time that most values are, and how many are.
    fn time_kind(&self, format: &TimeFormat) -> Option<(TimeKind, usize)> {
        let kinds: Vec<_> = self.filled().take(100).map(|value| format.kind_of(value.as_bytes())).collect();
        let count = |kind| (kind, kinds.iter().filter(|&&other| other == Some(kind)).count());
        let counts = [TimeKind::Clock, TimeKind::Date, TimeKind::Epoch, TimeKind::DateTime].map(count);
        let (kind, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        let is_enough = count * 2 >= kinds.len() || time_rank(&self.name) < Rank::Likely;
        (count > 0 && is_enough).then_some((kind, count))
    }
}

/// Gathers the fields of rows that each name their own.
#[derive(Default)]
pub(super) struct FieldSet {
    pub fields: Vec<Field>,
    positions: HashMap<String, usize>,
}

impl FieldSet {
    /// Returns the field's index, unless the set is full.
    pub fn add(&mut self, name: &str, value: &str) -> Option<usize> {
        const MAX_FIELDS: usize = 10_000;
        if !self.positions.contains_key(name) && self.fields.len() < MAX_FIELDS {
            self.positions.insert(name.to_owned(), self.fields.len());
            self.fields.push(Field { name: name.to_owned(), values: Vec::new() });
        }
        let at = *self.positions.get(name)?;
        self.fields[at].values.push(value.to_owned());
        Some(at)
    }
}

/// How well a name suits a role; the least is best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Usual(usize),
    Likely,
    Other,
}

/// The words of `sensorId`, `sensor_id` or `Sensor ID`, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

/// Looks up a whole name (`device.id`), then the last step of a path (`ids.device_id`).
pub(super) fn position_in(names: &[&str], name: &str) -> Option<usize> {
    let position = |name: &str| {
        let plain = words(name).concat();
        names.iter().position(|usual| *usual == plain)
    };
    position(name).or_else(|| position(name.rsplit_once('.')?.1))
}

pub(super) fn time_rank(name: &str) -> Rank {
    match position_in(TIME_NAMES, name) {
        Some(at) => Rank::Usual(at),
        None if words(name).iter().any(|word| TIME_WORDS.contains(&word.as_str())) => Rank::Likely,
        None => Rank::Other,
    }
}

/// A device that is fixed, or is in a field identified by a `T`.
#[derive(Clone, Debug)]
pub(super) enum DeviceSource<T> {
    Field(T),
    Id(String),
}

impl<T> DeviceSource<T> {
    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> DeviceSource<U> {
        match self {
            Self::Field(field) => DeviceSource::Field(convert(field)),
            Self::Id(id) => DeviceSource::Id(id.clone()),
        }
    }

    pub fn field(&self) -> Option<&T> {
        match self {
            Self::Field(field) => Some(field),
            Self::Id(_) => None,
        }
    }
}

pub(super) fn choose_device(
    fields: &[Field],
    settings: &Settings,
    default_id: &str,
) -> Result<DeviceSource<usize>, FormatError> {
    let found = match &settings.device {
        Some(Device::Id(id)) => return Ok(DeviceSource::Id(id.clone())),
        Some(Device::Field(name)) => {
            Some(find(fields, name).ok_or_else(|| no_such("--device", name, fields))?)
        }
        None => {
            let rows = fields.iter().map(|field| field.filled().count()).max().unwrap_or(0);
            let ranked = fields.iter().enumerate().filter_map(|(at, field)| {
                let rank = position_in(DEVICE_NAMES, &field.name).filter(|_| could_name_devices(field));
                let rank = rank.or((field.name == MEASUREMENT).then_some(usize::MAX))?;
                Some((
                    field.filled().count() * 2 < rows,
                    field.name.matches('.').count().min(2) / 2,
                    rank,
                    at,
                ))
            });
            ranked.min().map(|(.., at)| at)
        }
    };
    Ok(found.map_or_else(|| DeviceSource::Id(default_id.to_owned()), DeviceSource::Field))
}

/// Rules out a measurement that is called `sensor`, and an `id` that numbers the rows.
fn could_name_devices(field: &Field) -> bool {
    let values = field.filled();
    if values.clone().filter(|value| is_fraction(value)).count() * 2 > values.clone().count() {
        return false;
    }
    if !is_plain_id(&field.name) {
        return true;
    }
    let count = values.clone().count();
    let is_unique = count > 1 && values.clone().collect::<HashSet<_>>().len() == count;
    count > 0 && field.name != "_id" && !(is_unique && values.clone().all(is_generated))
}

pub(super) fn is_fraction(value: &str) -> bool {
    value.contains(['.', ',']) && value.replace(',', ".").parse().is_ok_and(|it: f64| it.fract() != 0.0)
}

/// Whether a name says `id`, and not of what.
pub(super) fn is_plain_id(name: &str) -> bool {
    words(name).last().is_some_and(|word| word == "id")
        && position_in(&DEVICE_NAMES[..DEVICE_NAMES.len() - 1], name).is_none()
}

/// Whether an `id` looks like a row's number or a UUID.
pub(super) fn is_generated(value: &str) -> bool {
    value.parse::<u64>().is_ok() && (value == "0" || !value.starts_with('0')) || value.len() >= 24
}

/// The one field that holds the time, or the two that hold the date and the time of day.
pub(super) fn choose_time(fields: &[Field], settings: &Settings) -> Result<Vec<usize>, FormatError> {
    if let Some(names) = &settings.time {
        return find_one_or_two(fields, names).ok_or_else(|| no_such("--time", names, fields));
    }
    let format = &settings.time_format;
    let kinds: Vec<_> = fields.iter().map(|field| field.time_kind(format)).collect();
    let is_clock = |at: &usize| matches!(kinds[*at], Some((TimeKind::Clock, _)));
    let most = kinds.iter().flatten().map(|&(_, count)| count).max().unwrap_or(0);
    let mut candidates = Vec::new();
    for (at, field) in fields.iter().enumerate() {
        let Some((kind, count)) = kinds[at] else { continue };
        let rank = time_rank(&field.name);
        let is_midnight = |value: &str| without_midnight(value.as_bytes()).len() < value.len();
        let is_date = match kind {
            // A date such as 21.04.08 reads as a time of day too.
            TimeKind::Clock if words(&field.name).iter().any(|word| word == "date" || word == "datum") => {
                true
            }
            TimeKind::Clock => continue,
            // Counters and serial numbers can be as large as epochs.
            TimeKind::Epoch if rank == Rank::Other && !field.name.is_empty() => continue,
            TimeKind::Epoch => false,
            TimeKind::Date => true,
            TimeKind::DateTime => {
                field.filled().all(is_midnight) && position_in(&["date", "datum"], &field.name).is_some()
            }
        };
        let clock = (0..fields.len())
            .filter(|other| {
                is_date && *other != at && is_clock(other) && may_tell_time(&fields[*other], *other == at + 1)
            })
            .min_by_key(|&other| (time_rank(&fields[other].name), other != at + 1));
        let is_whole_day = kind != TimeKind::DateTime && is_date && clock.is_none();
        if is_whole_day && rank == Rank::Other && field.filled().all(|value| !value.contains(['-', '/'])) {
            continue;
        }
        let rank = clock.map_or(rank, |clock| rank.min(time_rank(&fields[clock].name)));
        let is_rare = count * 2 < most && field.name != "ts";
        let depth = field.name.matches('.').count();
        let key = (is_rare, rank == Rank::Other, is_whole_day, rank > Rank::Usual(usize::MAX), depth, rank);
        candidates.push((key, at, clock));
    }
    candidates.sort_unstable();
    match candidates[..] {
        [] => Err(no_time_field(fields, format)),
        [(best, one, _), (next, other, _), ..] if best == next && best.5 == Rank::Other => {
            let [one, other] = [one, other].map(|at| quoted(fields[at].name.as_bytes()));
            let reason = format!("both {one} and {other} hold times; choose one with --time FIELD");
            Err(FormatError::Ambiguous(BadRow::new(reason)))
        }
        [((_, _, true, ..), date, _), ..] => whole_days(fields, date, is_clock),
        [(_, at, clock), ..] => Ok([at].into_iter().chain(clock).collect()),
    }
}

/// A duration, a sunrise or a version such as 2.3.9 looks like a time of day too.
fn may_tell_time(field: &Field, follows_date: bool) -> bool {
    let is_named =
        matches!(time_rank(&field.name), Rank::Usual(_)) || position_in(HOUR_NAMES, &field.name).is_some();
    is_named || (follows_date && (field.name.is_empty() || time_rank(&field.name) == Rank::Likely))
}

/// Accepts a date alone, unless another field may hold the time of day.
fn whole_days(
    fields: &[Field],
    date: usize,
    is_clock: impl Fn(&usize) -> bool,
) -> Result<Vec<usize>, FormatError> {
    let is_hour =
        |field: &Field| position_in(HOUR_NAMES, &field.name).is_some() && field.filled().next().is_some();
    let Some(hour) = (0..fields.len()).find(|&at| {
        at != date
            && (is_hour(&fields[at])
                || (is_clock(&at) && fields[at].filled().all(|value| value.contains(':'))))
    }) else {
        return Ok(vec![date]);
    };
    let (date, hour) = (&fields[date].name, &fields[hour].name);
    Err(FormatError::Ambiguous(BadRow::new(format!(
        "{date:?} holds dates, and {hour:?} may hold the time of day; pass --time '{date},{hour}' \
         (for bare hours, with a --time-format such as '%Y-%m-%d %H'), or --time '{date}' for whole days"
    ))))
}

fn no_time_field(fields: &[Field], format: &TimeFormat) -> FormatError {
    let is_clock = |field: &Field| matches!(field.time_kind(format), Some((TimeKind::Clock, _)));
    let named = fields.iter().filter(|field| time_rank(&field.name) != Rank::Other && !is_clock(field));
    let likeliest = named.min_by_key(|field| (time_rank(&field.name), Reverse(field.filled().count())));
    let problem = likeliest.and_then(|field| {
        let problem = format.is_local(field.filled().next()?.as_bytes()).err()?;
        Some(format!(" (in {}, {problem})", quoted(field.name.as_bytes())))
    });
    FormatError::NoTimeField { hint: problem.unwrap_or_else(|| format!(" among {}", list(fields))) }
}

/// Finds a name exactly, or else whatever its case and punctuation.
fn find(fields: &[Field], name: &str) -> Option<usize> {
    let plain = words(name).concat();
    let is_alike = |field: &Field| {
        !plain.is_empty()
            && field.name.contains(',') == name.contains(',')
            && words(&field.name).concat() == plain
    };
    (fields.iter().position(|field| field.name == name.trim())).or_else(|| fields.iter().position(is_alike))
}

fn find_one_or_two(fields: &[Field], names: &str) -> Option<Vec<usize>> {
    let pair = |(comma, _)| Some(vec![find(fields, &names[..comma])?, find(fields, &names[comma + 1..])?]);
    find(fields, names).map(|at| vec![at]).or_else(|| names.match_indices(',').find_map(pair))
}

fn no_such(flag: &'static str, field: &str, fields: &[Field]) -> FormatError {
    FormatError::NoSuchField { flag, field: quoted(field.as_bytes()), fields: list(fields) }
}

fn list(fields: &[Field]) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = fields.iter().take(SHOWN).map(|field| quoted(field.name.as_bytes())).collect();
    match fields.len() {
        0 => "no fields".to_owned(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names.join(", "), count - SHOWN),
    }
}

//! InfluxDB line protocol: `measurement,tag=a field=1.5,count=2i 1700000000000000000`.

use std::borrow::Cow;

use memchr::{memchr, memrchr};
use settee_storage::push_string;

use super::error::{BadRow, FormatError, NO_TIMESTAMP, quoted, utf8};
use super::fields::{DeviceSource, Field, FieldSet, MEASUREMENT, choose_device, choose_time};
use super::number::{plain_number, push_number};
use super::options::{DecimalMark, Missing, Settings};
use super::rows::{RAW_TS, Rows, free_name, start_reading};
use super::syntax::{Format, Found, Syntax};
use super::time::{Utc, join_date_and_clock};

const SAMPLE_LINES: usize = 1_000;
const MAX_PAIRS: usize = 1_000;
/// Up to this many keys, comparing each with the others is quicker than hashing.
const FEW_PAIRS: usize = 16;
/// What the summary calls the number that ends a line.
const TIMESTAMP: &str = "timestamp";

/// The measurement, a tag or a field.
pub(super) struct Pair<'a> {
    pub key: Cow<'a, str>,
    pub value: Cow<'a, str>,
    is_text: bool,
}

/// How to read an input's points.
#[derive(Clone)]
pub(super) struct Points {
    device: DeviceSource<String>,
    /// The keys that hold the time; none if it is the line's timestamp.
    time: Vec<String>,
    missing: Missing,
}

pub(super) fn is_point(line: &[u8]) -> bool {
    utf8(line).and_then(|line| parse(line, &mut Vec::new())).is_ok()
}

pub(super) fn examine(
    sample: &[u8],
    settings: &Settings,
    default_id: &str,
) -> Result<Option<Found>, FormatError> {
    let (mut set, mut pairs) = (FieldSet::default(), Vec::new());
    let mut timestamps = Field { name: TIMESTAMP.to_owned(), values: Vec::new() };
    let lines = sample.split(|&byte| byte == b'\n').filter_map(|line| utf8(line.trim_ascii()).ok());
    for line in lines.filter(|line| !line.starts_with('#')).take(SAMPLE_LINES) {
        let Ok(timestamp) = parse(line, &mut pairs) else { continue };
        timestamps.values.push(timestamp.to_owned());
        // The measurement is a kind of reading, not a device, unless the user says so.
        for pair in pairs.iter().skip(usize::from(settings.device.is_none())) {
            set.add(&pair.key, &pair.value);
        }
    }
    let mut fields = set.fields;
    let device = choose_device(&fields, settings, default_id)?;
    let time = if settings.time.is_none() && timestamps.filled().next().is_some() {
        choose_time(std::slice::from_ref(&timestamps), settings)?;
        Vec::new()
    } else {
        choose_time(&fields, settings).map_err(|error| match error {
            FormatError::NoTimeField { .. } => {
                FormatError::NoTimeField { hint: " (the lines have no timestamps)".into() }
            }
            other => other,
        })?
    };
    let points = Points {
        device: device.map(|&at| fields[at].name.clone()),
        time: time.iter().map(|&at| fields[at].name.clone()).collect(),
        missing: settings.missing.clone(),
    };
    fields.push(timestamps);
    let time = if time.is_empty() { vec![fields.len() - 1] } else { time };
    Ok(Some(Found::new(Syntax::LineProtocol(points), Format::LineProtocol, &fields, &device, &time)))
}

/// The length of the whole lines at the start of `text`.
pub(super) fn whole_lines(text: &[u8], is_last: bool) -> usize {
    if is_last { text.len() } else { memrchr(b'\n', text).map_or(0, |at| at + 1) }
}

impl Points {
    pub fn decode(&self, text: &[u8], rows: &mut impl Rows) {
        let (mut pairs, mut json, mut start) = (Vec::new(), Vec::new(), 0);
        while start < text.len() {
            let end = memchr(b'\n', &text[start..]).map_or(text.len(), |len| start + len);
            let line = text[start..end].trim_ascii();
            if !matches!(line, [] | [b'#', ..]) {
                let timestamp = utf8(line).and_then(|line| parse(line, &mut pairs));
                if let Err(reason) = timestamp.and_then(|it| self.convert(&pairs, it, start, &mut json, rows))
                {
                    rows.reject(start..end, reason);
                }
            }
            start = end + 1;
        }
    }

    fn convert(
        &self,
        pairs: &[Pair],
        timestamp: &str,
        offset: usize,
        json: &mut Vec<u8>,
        rows: &mut impl Rows,
    ) -> Result<(), BadRow> {
        let required = |role, key: &str| {
            let pair = pairs.iter().find(|pair| pair.key == key && !pair.value.is_empty());
            pair.map(|pair| &*pair.value).ok_or_else(|| BadRow::lacks(role, key))
        };
        let device = match &self.device {
            DeviceSource::Field(key) => required("device", key)?,
            DeviceSource::Id(id) => id,
        };
        let time = match &self.time[..] {
            [] if timestamp.is_empty() => return Err(BadRow::new(NO_TIMESTAMP)),
            [] => timestamp.as_bytes(),
            [key] => required("time", key)?.as_bytes(),
            [date, clock, ..] => join_date_and_clock(
                required("time", date)?.as_bytes(),
                required("time", clock)?.as_bytes(),
                json,
            ),
        };
        let Some(ts) = rows.time(offset, device, time)? else { return Ok(()) };
        write_reading(pairs, &ts, &self.missing, json)?;
        rows.reading(device, json)
    }
}

pub(super) fn write_reading(
    pairs: &[Pair],
    ts: &Utc,
    missing: &Missing,
    json: &mut Vec<u8>,
) -> Result<(), BadRow> {
    start_reading(json, ts);
    let is_missing = |pair: &Pair| {
        missing.has_text(pair.value.as_bytes())
            || (!pair.is_text && missing.has_number(pair.value.as_bytes()))
    };
    let mut counts = foldhash::HashMap::<&str, usize>::default();
    for (at, pair) in pairs.iter().enumerate() {
        let repeats = if pairs.len() <= FEW_PAIRS {
            pairs[..at].iter().filter(|earlier| earlier.key == pair.key).count()
        } else {
            *counts.entry(&pair.key).and_modify(|count| *count += 1).or_default()
        };
        if is_missing(pair) {
            continue;
        }
        json.push(b',');
        match (&*pair.key, repeats) {
            ("ts", 0) => push_string(json, &free_name(RAW_TS, |name| pairs.iter().any(|it| it.key == name))),
            (key, 0) => push_string(json, key),
            // A tag and a field may share a key.
            (key, 1) => push_string(json, &free_name(key, |name| pairs.iter().any(|it| it.key == name))),
            (key, _) => {
                return Err(BadRow::new(format!("the key {} is repeated", quoted(key.as_bytes()))));
            }
        }
        json.push(b':');
        if pair.is_text {
            push_string(json, &pair.value)
        } else {
            json.extend_from_slice(pair.value.as_bytes())
        }
    }
    json.push(b'}');
    Ok(())
}

/// Fills `pairs` and returns the timestamp, which may be empty.
pub(super) fn parse<'a>(line: &'a str, pairs: &mut Vec<Pair<'a>>) -> Result<&'a str, BadRow> {
    let malformed = |what: &str| BadRow::new(format!("not line protocol: {what}"));
    pairs.clear();
    let (measurement, mut rest) = token(line, |byte| matches!(byte, b',' | b' '), ", ");
    pairs.push(Pair { key: MEASUREMENT.into(), value: measurement, is_text: true });
    let mut in_fields = false;
    while rest.starts_with(',') || (!in_fields && rest.starts_with(' ')) {
        in_fields |= rest.starts_with(' ');
        let (key, after_key) =
            token(rest[1..].trim_start_matches(' '), |byte| matches!(byte, b',' | b' ' | b'='), ", =");
        let written = after_key.strip_prefix('=').filter(|_| !key.is_empty());
        let written = written.ok_or_else(|| malformed("a tag or field is not key=value"))?;
        let string = written.strip_prefix('"').filter(|_| in_fields);
        let mut value;
        if let Some(string) = string {
            (value, rest) = token(string, |byte| byte == b'"', "\"\\");
            rest = rest.strip_prefix('"').ok_or_else(|| malformed("a string is not closed"))?;
        } else {
            (value, rest) = token(written, |byte| matches!(byte, b',' | b' '), ", =");
            if in_fields {
                let written = &written[..written.len() - rest.len()];
                let problem = || {
                    malformed(&format!(
                        "{} is no number, boolean or quoted string",
                        quoted(written.as_bytes())
                    ))
                };
                value = literal(written).ok_or_else(problem)?;
            }
        }
        pairs.push(Pair { key, value, is_text: string.is_some() || !in_fields });
        if pairs.len() > MAX_PAIRS {
            return Err(BadRow::new("the line has more than 1,000 tags and fields"));
        }
    }
    let timestamp = rest.trim_ascii_start();
    if !in_fields || pairs[0].value.is_empty() {
        Err(malformed("the line needs a measurement and a field"))
    } else if !timestamp.strip_prefix('-').unwrap_or(timestamp).bytes().all(|byte| byte.is_ascii_digit()) {
        Err(malformed("the fields are followed by something other than a timestamp"))
    } else {
        Ok(timestamp)
    }
}

/// Reads up to the first unescaped byte that `ends` it. A backslash escapes only the `escapable`.
#[inline]
fn token<'a>(text: &'a str, ends: impl Fn(u8) -> bool, escapable: &str) -> (Cow<'a, str>, &'a str) {
    let plain = text.bytes().position(|byte| ends(byte) || byte == b'\\').unwrap_or(text.len());
    let (token, mut rest) = text.split_at(plain);
    if !rest.starts_with('\\') {
        return (token.into(), rest);
    }
    let mut token = token.to_owned();
    while let Some(next) = rest.chars().next().filter(|_| !ends(rest.as_bytes()[0])) {
        rest = &rest[next.len_utf8()..];
        let escaped = rest.chars().next().filter(|&escaped| next == '\\' && escapable.contains(escaped));
        rest = &rest[usize::from(escaped.is_some())..];
        token.push(escaped.unwrap_or(next));
    }
    (token.into(), rest)
}

/// The JSON for a field's unquoted value.
fn literal(text: &str) -> Option<Cow<'_, str>> {
    let number = text.strip_suffix(['i', 'u']).filter(|digits| !digits.contains('.')).unwrap_or(text);
    Some(match text {
        _ if plain_number(number.as_bytes()).is_some() => number.into(),
        "t" | "T" | "true" | "True" | "TRUE" => "true".into(),
        "f" | "F" | "false" | "False" | "FALSE" => "false".into(),
        _ => {
            let mut json = Vec::new();
            push_number(&mut json, number, DecimalMark::Point).then(|| String::from_utf8(json).ok())??.into()
        }
    })
}

//! JSON Lines, concatenated or pretty-printed objects, and arrays of objects.

mod elements;
pub(super) mod frame;
mod members;
#[cfg(feature = "server")]
mod message;
mod stamp;

use memchr::memchr;

pub(crate) use self::elements::{Objects, on_one_line};
use self::frame::Framing;
use self::members::{descend, for_each_member, minify, scalar_text};
pub use self::stamp::with_utc_ts;
use self::stamp::{OwnTs, not_an_object, syntax_error};
use super::error::{BadRow, FormatError};
use super::fields::{DeviceSource, FieldSet, choose_device, choose_time};
use super::options::{Missing, Settings};
use super::rows::Rows;
use super::syntax::{Format, Found, Syntax};
use super::time::{TimeFormat, join_date_and_clock};

const SAMPLE_RECORDS: usize = 200;
/// Device and time fields are looked for in objects this deep.
const MAX_PATH_STEPS: usize = 8;

/// The names that lead to a field, from the top of a record.
type Path = Vec<String>;

/// How to read an input's JSON records.
#[derive(Clone)]
pub(super) struct Records {
    framing: Framing,
    device: DeviceSource<Path>,
    time: Vec<Path>,
    missing: Missing,
    /// The device's dotted path, if lines are likely to be readings as they stand.
    verbatim_path: Option<String>,
}

pub(super) fn examine(
    sample: &[u8],
    is_last: bool,
    settings: &Settings,
    default_id: &str,
) -> Result<Option<Found>, FormatError> {
    let mut lines = sample.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let in_array = lines.find(|line| starts_json(line)).is_some_and(|line| line[0] == b'[');
    let framing = Framing { in_array };
    let (mut set, mut paths, mut first_problem) = (FieldSet::default(), Vec::new(), None);
    let (mut at, mut records, mut last_record) = (0, 0, sample);
    while let Some(frame) = framing.next(sample, at, is_last).filter(|_| records < SAMPLE_RECORDS) {
        at = frame.range.end;
        let object = &sample[frame.range];
        if frame.problem.is_none() && gather(object, &mut Vec::new(), &mut set, &mut paths).is_some() {
            records += 1;
            last_record = object;
        } else {
            first_problem
                .get_or_insert_with(|| frame.problem.map_or_else(|| not_an_object(object), BadRow::new));
        }
    }
    if records == 0 {
        return first_problem.map_or(Ok(None), |problem| Err(FormatError::Unreadable(problem)));
    }
    let fields = &set.fields;
    let is_lone = records == 1
        && is_last
        && !in_array
        && settings.time.is_none()
        && fields.iter().all(|field| field.name != "ts");
    if let Some(key) = is_lone.then(|| wrapped_readings(last_record, settings, default_id)).flatten() {
        return Err(FormatError::Ambiguous(BadRow::new(format!(
            "this is one object, with what look like readings in {key:?}; pass that array alone, as \
             jq '.{key}' prints it, or name the object's own time with --time"
        ))));
    }
    let (time, device) = (choose_time(fields, settings)?, choose_device(fields, settings, default_id)?);
    let may_be_verbatim = time.iter().map(|&at| &paths[at]).eq([&["ts"]])
        && fields[time[0]].filled().any(|ts| ts.ends_with('Z'))
        && matches!(settings.time_format, TimeFormat::Usual(_))
        && settings.missing.is_empty()
        && device.field().is_some_and(|&at| !paths[at].concat().contains('.'));
    let records = Records {
        framing,
        verbatim_path: device.field().filter(|_| may_be_verbatim).map(|&at| fields[at].name.clone()),
        device: device.map(|&at| paths[at].clone()),
        time: time.iter().map(|&at| paths[at].clone()).collect(),
        missing: settings.missing.clone(),
    };
    let format = if in_array { Format::JsonArray } else { Format::JsonLines };
    Ok(Some(Found::new(Syntax::Json(records), format, fields, &device, &time)))
}

/// The key of an array of timed objects, as web services wrap their readings.
fn wrapped_readings(object: &[u8], settings: &Settings, default_id: &str) -> Option<String> {
    let mut key = None;
    for_each_member(object, |member| {
        if key.is_none()
            && member.value.starts_with(b"[")
            && matches!(examine(member.value, false, settings, default_id), Ok(Some(_)))
        {
            key = scalar_text(member.key).map(Into::into);
        }
    });
    key
}

/// Whether a trimmed line starts as an object, or an array of objects, does.
pub(super) fn starts_json(line: &[u8]) -> bool {
    let Some((first, rest)) = line.split_first() else { return false };
    matches!(
        (first, rest.trim_ascii_start()),
        (b'{', [] | [b'"' | b'}', ..]) | (b'[', [] | [b'{' | b']', ..])
    )
}

fn gather(object: &[u8], path: &mut Path, set: &mut FieldSet, paths: &mut Vec<Path>) -> Option<()> {
    for_each_member(object, |member| {
        let Some(name) = scalar_text(member.key) else { return };
        path.push(name.into_owned());
        if member.value.starts_with(b"{") && path.len() < MAX_PATH_STEPS {
            gather(member.value, path, set, paths);
        } else if set.add(&path.join("."), scalar_text(member.value).unwrap_or_default().trim())
            == Some(paths.len())
        {
            paths.push(path.clone());
        }
        path.pop();
    })
}

/// Buffers that serve all the records of a chunk.
#[derive(Default)]
struct Scratch {
    json: Vec<u8>,
    joined: Vec<u8>,
    filtered: Vec<u8>,
}

impl Records {
    pub fn cut(&self, text: &[u8], is_last: bool) -> usize {
        if is_last { text.len() } else { self.framing.whole_records(text) }
    }

    pub fn decode(&self, text: &[u8], rows: &mut impl Rows) {
        let (mut scratch, mut compact) = (Scratch::default(), Vec::new());
        let (mut at, mut line_end) = (0, 0);
        loop {
            let start = self.framing.skip_gap(text, at);
            // Most often a line is exactly one record, and then it needs no scan to find its end.
            if !self.framing.in_array && start >= line_end {
                line_end = memchr(b'\n', &text[start..]).map_or(text.len(), |len| start + len);
                let line = text[start..line_end].trim_ascii_end();
                if line.ends_with(b"}") && self.decode_object(line, start, &mut scratch, rows).is_ok() {
                    at = line_end;
                    continue;
                }
            }
            let Some(frame) = self.framing.next(text, start, true) else { return };
            at = frame.range.end;
            let written = &text[frame.range.clone()];
            let outcome = match frame.problem {
                Some(_) if written.starts_with(b"#") || written.starts_with(b"//") => Ok(()),
                Some(problem) => Err(BadRow::new(problem)),
                None if self.framing.in_array || memchr(b'\n', written).is_some() => {
                    minify(written, &mut compact);
                    self.decode_object(&compact, start, &mut scratch, rows)
                }
                None => self.decode_object(written, start, &mut scratch, rows),
            };
            if let Err(reason) = outcome {
                let better_reason = frame.problem.is_none().then(|| syntax_error(written)).flatten();
                rows.reject(frame.range, better_reason.unwrap_or(reason));
            }
        }
    }

    #[inline]
    fn decode_object(
        &self,
        object: &[u8],
        offset: usize,
        scratch: &mut Scratch,
        rows: &mut impl Rows,
    ) -> Result<(), BadRow> {
        match &self.verbatim_path {
            Some(path) if rows.verbatim(path, object) => Ok(()),
            _ => self.convert(object, offset, scratch, rows),
        }
    }

    fn convert(
        &self,
        object: &[u8],
        offset: usize,
        scratch: &mut Scratch,
        rows: &mut impl Rows,
    ) -> Result<(), BadRow> {
        const NOT_AN_OBJECT: &str = "not a JSON object";
        let Scratch { json, joined, filtered } = scratch;
        let mut object = object;
        if !self.missing.is_empty() {
            filtered.clear();
            copy_without_missing(object, &self.missing, filtered).ok_or(BadRow::new(NOT_AN_OBJECT))?;
            object = filtered;
        }
        let paths = [self.device.field(), self.time.first(), self.time.get(1)];
        let (mut own_ts, mut values) = (OwnTs::default(), [None; 3]);
        for_each_member(object, |member| {
            own_ts.notice(member);
            for (path, value) in paths.iter().zip(&mut values).filter(|(_, value)| value.is_none()) {
                if let Some(path) = path.filter(|path| member.is_named(&path[0])) {
                    *value = descend(member.value, &path[1..]);
                }
            }
        })
        .ok_or(BadRow::new(NOT_AN_OBJECT))?;
        let required = |role, at: usize| {
            let text = values[at].and_then(scalar_text).filter(|text| !text.is_empty());
            text.ok_or_else(|| BadRow::lacks(role, &paths[at].map(|path| path.join(".")).unwrap_or_default()))
        };
        let first = required("time", 1)?;
        let time = match self.time.len() {
            1 => first.as_bytes().trim_ascii(),
            _ => join_date_and_clock(first.as_bytes(), required("time", 2)?.as_bytes(), joined),
        };
        let device = match &self.device {
            DeviceSource::Field(_) => required("device", 0)?,
            DeviceSource::Id(id) => id.into(),
        };
        let Some(ts) = rows.time(offset, &device, time)? else { return Ok(()) };
        rows.reading(&device, own_ts.stamp(object, &ts, json)?)
    }
}

/// Copies an object without the members that hold a missing-value marker, at any depth.
fn copy_without_missing(object: &[u8], missing: &Missing, copy: &mut Vec<u8>) -> Option<()> {
    let (start, mut is_valid, mut is_changed) = (copy.len(), true, false);
    copy.push(b'{');
    for_each_member(object, |member| {
        let is_marker = match member.value {
            [b'"', text @ .., b'"'] => missing.has_text(text),
            value => missing.has_text(value) || missing.has_number(value),
        };
        if is_marker {
            is_changed = true;
            return;
        }
        if copy.len() > start + 1 {
            copy.push(b',');
        }
        copy.extend_from_slice(member.key);
        copy.push(b':');
        let value_at = copy.len();
        if member.value.starts_with(b"{") {
            is_valid &= copy_without_missing(member.value, missing, copy).is_some();
        } else {
            copy.extend_from_slice(member.value);
        }
        is_changed |= copy[value_at..] != *member.value;
    })?;
    copy.push(b'}');
    if !is_changed {
        copy.truncate(start);
        copy.extend_from_slice(object);
    }
    is_valid.then_some(())
}

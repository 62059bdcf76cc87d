//! Readings in the payloads that devices and agents send.
//!
//! A file's rows are alike, and are examined together. Messages are not: each record's device and time are chosen
//! from that record alone, by a file's rules, so that it is read the same way whenever it comes and whatever comes
//! with it. A record without a time gets its arrival time.

mod chooser;
mod file;
mod points;
mod value;

use jiff::Timestamp;
use memchr::memchr_iter;
use settee_storage::push_string;

use self::chooser::Chooser;
pub(crate) use self::points::Precision;
use super::error::{BadRow, FormatError};
use super::options::{Device, Settings};
use super::time::{TimeReader, Utc, join_date_and_clock};
use super::{json, line_protocol};

/// Takes a payload's readings and bad rows.
pub(crate) trait Sink {
    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow>;

    /// Offers a JSON line that may be a reading as it stands. False if it was not taken.
    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool;

    /// `line` counts from 1.
    fn reject(&mut self, line: u64, text: &[u8], reason: BadRow);

    /// Notes a cell that is kept as text in a column of numbers. `line` finds its line.
    fn text_among_numbers(&mut self, _line: &dyn Fn() -> u64, _column: &str, _cell: &str) {}

    /// The time for a record that has none. `None` if such a record is not wanted.
    fn arrival(&mut self) -> Option<Timestamp>;

    fn now(&self) -> Timestamp;

    /// Whether the rest of the payload is not wanted.
    fn is_stopped(&self) -> bool;
}

/// What is known of a payload from outside it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Envelope<'a> {
    /// The device, whatever the payload says.
    pub device: Option<&'a str>,
    /// The MQTT topic, which is the device of records that name none.
    pub topic: Option<&'a str>,
    /// The device of records that name none, without a topic. Without this too, it is a point's measurement.
    pub default_device: Option<&'a str>,
    /// The name of a bare value.
    pub field: Option<&'a str>,
    /// Fields to add to readings that lack them.
    pub labels: &'a [(&'a str, &'a str)],
}

/// Reads payloads. Reuse it: it remembers the choices that it has made.
pub(crate) struct Messages {
    pub(super) settings: Settings,
    times: TimeReader,
    /// Whether every record gets its arrival time.
    ignores_times: bool,
    pub(super) chooser: Chooser,
    pub(super) json: Vec<u8>,
    labelled: Vec<u8>,
}

/// A record's device and time, once its fields have been offered to the chooser.
pub(super) struct Identity {
    /// The chooser's field that names the device.
    device: Option<usize>,
    pub ts: Utc,
}

impl Messages {
    pub fn new(settings: Settings, ignores_times: bool) -> Self {
        let mut times = TimeReader { format: settings.time_format.clone(), ..TimeReader::default() };
        times.zone = settings.zone.clone().unwrap_or(times.zone);
        let chooser = Chooser::new(&settings);
        Self { settings, times, ignores_times, chooser, json: Vec::new(), labelled: Vec::new() }
    }

    /// Reads one MQTT message: JSON, line protocol, a table or a bare value, of which each may be compressed.
    pub fn read_message(&mut self, payload: &[u8], envelope: &Envelope, sink: &mut impl Sink) {
        let outcome = file::as_text(payload, super::MAX_RECORD_BYTES).and_then(|text| {
            // C programs often send a string's terminator, or all of its buffer.
            let text = &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
            match self.read_records(text, envelope, sink) {
                true => Ok(()),
                false => self.read_table(text, envelope, sink),
            }
        });
        if let Err(problem) = outcome {
            sink.reject(1, payload, BadRow::new(problem.to_string()));
        }
    }

    /// Returns false if the text is not JSON, line protocol or a bare value.
    fn read_records(&mut self, text: &[u8], envelope: &Envelope, sink: &mut impl Sink) -> bool {
        let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let mut first_lines = lines.filter(|line| !line.starts_with(b"#") && !line.is_empty()).take(20);
        let trimmed = text.trim_ascii();
        if trimmed.starts_with(b"{") || json::starts_json(trimmed) {
            self.read_objects(text, envelope, sink);
        } else if trimmed.is_empty() || self.read_value(trimmed, envelope, sink) {
        } else if first_lines.clone().any(line_protocol::is_point) {
            self.read_points(text, None, envelope, sink);
        } else if first_lines.any(|line| line.starts_with(b"{\"")) {
            self.read_objects(text, envelope, sink);
        } else {
            return false;
        }
        true
    }

    /// `None` if the record is not wanted. `stamp` is a time that the record has apart from its fields.
    pub(super) fn identify(
        &mut self,
        stamp: Option<Utc>,
        sink: &mut impl Sink,
    ) -> Result<Option<Identity>, BadRow> {
        let choice = self.chooser.choose(&self.settings);
        let own = match (&choice.time, stamp) {
            _ if self.ignores_times => None,
            (Ok(None), stamp) => stamp,
            (_, Some(stamp)) if self.settings.time.is_none() => Some(stamp),
            (Ok(Some(fields)), _) => self.read_time(*fields, sink)?,
            (Err(problem), _) => return Err(problem.clone()),
        };
        let ts = own.or_else(|| Utc::of(sink.arrival()?));
        Ok(ts.map(|ts| Identity { device: choice.device, ts }))
    }

    /// `None` for the count of a device that only knows how long it has been on.
    fn read_time(
        &self,
        (first, clock): (usize, Option<usize>),
        sink: &impl Sink,
    ) -> Result<Option<Utc>, BadRow> {
        let (first, mut joined) = (self.chooser.value(first).as_bytes(), Vec::new());
        let text = clock.map_or(first, |clock| {
            join_date_and_clock(first, self.chooser.value(clock).as_bytes(), &mut joined)
        });
        let ts = self.times.read_live(text, || sink.now())?;
        let is_uptime = ts.as_bytes() < b"2000".as_slice()
            && self.settings.time.is_none()
            && (ts.as_bytes().starts_with(b"1970") || chooser::is_number(text));
        Ok((!is_uptime).then_some(ts))
    }

    /// Hands over a reading: `verbatim`, or else the one in `self.json`.
    pub(super) fn deliver(
        &mut self,
        identity: &Identity,
        verbatim: Option<&[u8]>,
        (envelope, default_device): (&Envelope, &str),
        sink: &mut impl Sink,
    ) -> Result<(), BadRow> {
        let named = identity.device.filter(|_| self.fixed_device(envelope).is_none());
        // The sensors of two rooms may both call themselves "dht22".
        let topic = named.filter(|&at| self.chooser.may_name_a_kind(at)).and_then(|at| {
            envelope.topic.filter(|topic| !topic.contains(self.chooser.value(at))).map(|it| ("topic", it))
        });
        let mut labelled = std::mem::take(&mut self.labelled);
        let json = verbatim.unwrap_or(&self.json);
        let json = with_labels(json, envelope.labels.iter().copied().chain(topic), &mut labelled);
        let device = self.fixed_device(envelope).or(named.map(|at| self.chooser.value(at)));
        let outcome = sink.reading(device.unwrap_or(default_device), json);
        self.labelled = labelled;
        outcome
    }

    fn fixed_device<'a>(&'a self, envelope: &Envelope<'a>) -> Option<&'a str> {
        envelope.device.or(match &self.settings.device {
            Some(Device::Id(id)) => Some(id),
            _ => None,
        })
    }
}

impl<'a> Envelope<'a> {
    /// The device of a record that names none.
    pub(super) fn unnamed(&self) -> Option<&'a str> {
        self.topic.or(self.default_device)
    }
}

/// The reading with those of the labels that it has no field for.
fn with_labels<'a, 'l>(
    reading: &'a [u8],
    labels: impl Iterator<Item = (&'l str, &'l str)>,
    out: &'a mut Vec<u8>,
) -> &'a [u8] {
    out.clear();
    for (name, value) in labels.filter(|(name, _)| !Messages::has_member(reading, name)) {
        if out.is_empty() {
            out.extend_from_slice(reading.strip_suffix(b"}").unwrap_or(reading));
        }
        out.push(b',');
        push_string(out, name);
        out.push(b':');
        push_string(out, value);
    }
    if out.is_empty() {
        return reading;
    }
    out.push(b'}');
    out
}

/// Finds the line of each of a text's bad rows, in order, in one pass.
#[derive(Clone)]
pub(super) struct Lines {
    counted: usize,
    line: u64,
}

impl Lines {
    pub fn starting_at(line: u64) -> Self {
        Self { counted: 0, line }
    }

    pub fn at(&mut self, text: &[u8], offset: usize) -> u64 {
        let passed = text.get(self.counted..offset).unwrap_or_default();
        self.line += memchr_iter(b'\n', passed).count() as u64;
        self.counted = self.counted.max(offset);
        self.line
    }
}

fn unreadable(reason: impl Into<std::borrow::Cow<'static, str>>) -> FormatError {
    FormatError::Unreadable(BadRow::new(reason))
}

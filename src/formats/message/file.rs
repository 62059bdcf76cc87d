//! A payload that is read as `ingest` reads a file: a table, or a body of many rows.

use std::borrow::Cow;
use std::io::{self, Cursor};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;

use super::chooser::is_number;
use super::{Envelope, Lines, Messages, Sink, unreadable, with_labels};
use crate::formats::error::{BadRow, FormatError};
use crate::formats::fields::{Rank, time_rank};
use crate::formats::options::Device;
use crate::formats::{Chunk, Chunker, Format, Layout, Reader, Rows, Stop, Text, Utc, examine};

const NOT_A_FORMAT: &str = "the payload is not JSON, line protocol, a table or a single value";

/// The payload decompressed and in UTF-8, which may come to `limit` bytes.
pub(super) fn as_text(payload: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, FormatError> {
    // No compressed text and no byte-order mark starts so.
    if payload.iter().take(4).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        return Ok(payload.into());
    }
    read_whole(Text::from_file(Box::new(Cursor::new(payload.to_vec())))?, limit).map(Cow::Owned)
}

fn read_whole(mut text: Text, limit: usize) -> Result<Vec<u8>, FormatError> {
    while text.look_further(Duration::MAX) {
        if text.ahead().len() > limit {
            return Err(unreadable(format!(
                "the payload unpacks to more than the limit of {} MiB",
                limit >> 20
            )));
        }
    }
    text.take_fault().map_or_else(|| Ok(text.ahead().to_vec()), |fault| Err(fault.into()))
}

impl Messages {
    /// Reads the body of a request, which `convert` makes text of if it is in a binary format. If its rows have no
    /// times, that text may come to `limit` bytes. An error means that no row has been read.
    pub fn read_body(
        &mut self,
        (body, convert): (&Bytes, fn(Reader) -> io::Result<Reader>),
        (envelope, limit): (&Envelope, usize),
        sink: &mut impl Sink,
    ) -> Result<(), FormatError> {
        let names_fields =
            self.settings.time.is_some() || matches!(self.settings.device, Some(Device::Field(_)));
        // An array in it may hold the readings, which a file's rules look for.
        if !names_fields && Self::is_one_object(body) && !body.contains(&b'[') {
            self.read_objects(body, envelope, sink);
            return Ok(());
        }
        let open = || Text::from_file(convert(Box::new(Cursor::new(body.clone())))?);
        if names_fields || !self.ignores_times {
            match self.read_file(&open, envelope, sink) {
                Ok(true) => return Ok(()),
                Ok(false) | Err(FormatError::NoTimeField { .. }) => {}
                Err(problem) => return Err(problem),
            }
        }
        let text = read_whole(open()?, limit)?;
        if self.read_records(&text, envelope, sink) { Ok(()) } else { self.read_table(&text, envelope, sink) }
    }

    pub(super) fn read_table(
        &mut self,
        text: &[u8],
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) -> Result<(), FormatError> {
        let is_one_line = !text.trim_ascii().contains(&b'\n');
        match self.read_file(&opener(Bytes::copy_from_slice(text)), envelope, sink) {
            Ok(true) => Ok(()),
            // A header that has no rows yet.
            Ok(false) if delimiter_of(text).is_some() => Ok(()),
            Ok(false) | Err(FormatError::NotText) => Err(unreadable(NOT_A_FORMAT)),
            Err(FormatError::NoTimeField { .. }) if is_one_line => Err(unreadable(NOT_A_FORMAT)),
            Err(problem @ FormatError::NoTimeField { .. }) => {
                let timed = with_arrival_times(text, sink).ok_or(problem)?;
                self.read_file(&opener(timed.into()), envelope, sink).map(drop)
            }
            Err(problem) => Err(problem),
        }
    }

    /// Returns false if it holds no rows.
    fn read_file(
        &mut self,
        open: &dyn Fn() -> io::Result<Text>,
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) -> Result<bool, FormatError> {
        let Some(layout) = examine(&mut open()?, Path::new("payload"), &self.settings, Some(open))? else {
            return Ok(false);
        };
        let is_unnamed = matches!(layout.description.device, Device::Id(_)) && self.settings.device.is_none();
        let device = envelope.device.or(envelope.unnamed().filter(|_| is_unnamed));
        let (mut chunker, mut chunk, mut line) =
            (Chunker::new(open()?, &layout, Stop::default()), Chunk::default(), 1);
        while !sink.is_stopped() && chunker.next(&mut chunk) {
            let lines = Lines::starting_at(line);
            chunk.decode(&mut FileRows {
                messages: self,
                layout: &layout,
                chunk: &chunk,
                lines,
                device,
                envelope,
                sink,
            });
            line += chunk.line_count();
        }
        if let Some(fault) = chunker.take_fault() {
            sink.reject(line, b"", BadRow::new(format!("the payload was not read to its end: {fault}")));
        }
        Ok(true)
    }
}

fn opener(bytes: Bytes) -> impl Fn() -> io::Result<Text> {
    move || Text::from_file(Box::new(Cursor::new(bytes.clone())))
}

fn delimiter_of(text: &[u8]) -> Option<u8> {
    let header = text.trim_ascii_start().split(|&byte| byte == b'\n').next()?;
    b"\t;|,".iter().copied().find(|delimiter| header.contains(delimiter))
}

/// A plain table with a header and no column for times, with such a column put first.
fn with_arrival_times(text: &[u8], sink: &mut impl Sink) -> Option<Vec<u8>> {
    let delimiter = delimiter_of(text)?;
    let mut rows = text.trim_ascii().split(|&byte| byte == b'\n');
    let header = rows.next()?;
    let is_plain_name = |name: &[u8]| {
        !is_number(name.trim_ascii()) && str::from_utf8(name).is_ok_and(|name| time_rank(name) == Rank::Other)
    };
    let has_whole_cells = |row: &[u8]| memchr::memchr_iter(b'"', row).count().is_multiple_of(2);
    if !header.split(|&byte| byte == delimiter).all(is_plain_name) || !rows.clone().all(has_whole_cells) {
        return None;
    }
    let mut timed = [b"ts", &[delimiter][..], header].concat();
    for row in rows {
        timed.push(b'\n');
        if !matches!(row.trim_ascii(), [] | [b'#', ..])
            && let Some(ts) = sink.arrival().and_then(Utc::of)
        {
            timed.extend([ts.as_bytes(), &[delimiter], row].into_iter().flatten());
        }
    }
    Some(timed)
}

/// Passes a chunk's rows on to a sink.
struct FileRows<'a, S> {
    messages: &'a mut Messages,
    layout: &'a Layout,
    chunk: &'a Chunk,
    lines: Lines,
    /// The device, whatever the layout says.
    device: Option<&'a str>,
    envelope: &'a Envelope<'a>,
    sink: &'a mut S,
}

impl<S: Sink> Rows for FileRows<'_, S> {
    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool {
        self.device.is_none() && self.envelope.labels.is_empty() && self.sink.verbatim(device_path, json)
    }

    fn time(&mut self, offset: usize, _device: &str, text: &[u8]) -> Result<Option<Utc>, BadRow> {
        match self.messages.ignores_times {
            true => Ok(self.sink.arrival().and_then(Utc::of)),
            false => self.layout.times.read(text, self.chunk.position() + offset as u64).map(Some),
        }
    }

    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow> {
        let json = with_labels(json, self.envelope.labels.iter().copied(), &mut self.messages.labelled);
        self.sink.reading(self.device.unwrap_or(device), json)
    }

    fn text_among_numbers(&mut self, offset: usize, column: &str, cell: &str) {
        self.sink.text_among_numbers(&|| self.lines.clone().at(self.chunk.text(), offset), column, cell);
    }

    fn reject(&mut self, row: Range<usize>, reason: BadRow) {
        let (line, text) = (self.lines.at(self.chunk.text(), row.start), &self.chunk.text()[row]);
        // In a table of times, an empty cell is a fault, and not a sensor without a clock.
        let is_table = matches!(self.layout.description.format, Format::Csv | Format::Tsv);
        let mut sink = AtLine { sink: self.sink, line };
        if is_table
            || !reason.is_for_lack_of_time()
            || !self.messages.read_records(text, self.envelope, &mut sink)
        {
            self.sink.reject(line, text, reason);
        }
    }
}

/// A sink for one row of a longer text.
struct AtLine<'a> {
    sink: &'a mut dyn Sink,
    line: u64,
}

impl Sink for AtLine<'_> {
    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow> {
        self.sink.reading(device, json)
    }

    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool {
        self.sink.verbatim(device_path, json)
    }

    fn reject(&mut self, _line: u64, text: &[u8], reason: BadRow) {
        self.sink.reject(self.line, text, reason);
    }

    fn arrival(&mut self) -> Option<jiff::Timestamp> {
        self.sink.arrival()
    }

    fn now(&self) -> jiff::Timestamp {
        self.sink.now()
    }

    fn is_stopped(&self) -> bool {
        self.sink.is_stopped()
    }
}

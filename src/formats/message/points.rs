//! The line protocol in a message or an InfluxDB write.

use jiff::Timestamp;
use memchr::memchr;

use super::{Envelope, Lines, Messages, Sink, file};
use crate::formats::MAX_RECORD_BYTES;
use crate::formats::error::{BadRow, FormatError, quoted, utf8};
use crate::formats::line_protocol::{Pair, parse, write_reading};
use crate::formats::options::Device;
use crate::formats::time::Utc;

/// How many strings of one point may hold line ends.
const MAX_CONTINUATIONS: usize = 8;

/// The unit of points' timestamps, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Precision(i128);

impl Precision {
    /// Takes the spellings of both versions of InfluxDB.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name {
            "n" | "ns" => 1,
            "u" | "us" | "µ" | "µs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        }))
    }

    fn read(self, count: &str) -> Result<Utc, BadRow> {
        let nanos =
            count.parse::<i64>().ok().and_then(|count| i64::try_from(i128::from(count) * self.0).ok());
        nanos.and_then(|nanos| Utc::of(Timestamp::from_nanosecond(nanos.into()).ok()?)).ok_or_else(|| {
            BadRow::new(format!(
                "the timestamp {} is out of range for its precision",
                quoted(count.as_bytes())
            ))
        })
    }
}

impl Messages {
    /// Reads the body of an InfluxDB write, whose text may come to `limit` bytes.
    pub fn read_write(
        &mut self,
        body: &[u8],
        (precision, limit): (Option<Precision>, usize),
        sink: &mut impl Sink,
    ) -> Result<(), FormatError> {
        self.read_points(&file::as_text(body, limit)?, precision, &Envelope::default(), sink);
        Ok(())
    }

    pub(super) fn read_points(
        &mut self,
        text: &[u8],
        precision: Option<Precision>,
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) {
        let (mut pairs, mut lines, mut start) = (Vec::new(), Lines::starting_at(1), 0);
        while start < text.len() && !sink.is_stopped() {
            let mut end = end_of_line(text, start);
            if !matches!(text[start..end].trim_ascii(), [] | [b'#', ..]) {
                let outcome = parse_from(text, start, &mut end, &mut pairs)
                    .and_then(|stamp| self.read_point(&pairs, (stamp, precision), envelope, sink));
                if let Err(reason) = outcome {
                    sink.reject(lines.at(text, start), &text[start..end], reason);
                }
            }
            start = end + 1;
        }
    }

    fn read_point(
        &mut self,
        pairs: &[Pair],
        (stamp, precision): (&str, Option<Precision>),
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) -> Result<(), BadRow> {
        let stamp = match precision {
            _ if stamp.is_empty() => None,
            Some(precision) => Some(precision.read(stamp)?),
            // Told by its size, as in a file. In InfluxDB's own unit those other sizes are all before 1974.
            None => Some(self.times.read(stamp.as_bytes(), 0).or_else(|_| Precision(1).read(stamp))?),
        };
        self.chooser.start();
        // The measurement is a kind of reading, not a device, unless the user says so.
        let is_named = matches!(self.settings.device, Some(Device::Field(_)));
        for pair in &pairs[usize::from(!is_named)..] {
            self.chooser.offer(&pair.key, || Some(&pair.value));
        }
        let Some(identity) = self.identify(stamp, sink)? else { return Ok(()) };
        write_reading(pairs, &identity.ts, &self.settings.missing, &mut self.json)?;
        self.deliver(&identity, None, (envelope, envelope.unnamed().unwrap_or(&pairs[0].value)), sink)
    }
}

fn end_of_line(text: &[u8], from: usize) -> usize {
    memchr(b'\n', &text[from..]).map_or(text.len(), |len| from + len)
}

/// Parses the point on the line that ends at `end`. If that ends within a string, `end` moves on past the string.
fn parse_from<'a>(
    text: &'a [u8],
    start: usize,
    end: &mut usize,
    pairs: &mut Vec<Pair<'a>>,
) -> Result<&'a str, BadRow> {
    let mut parse_to = |end: usize| match end - start {
        ..=MAX_RECORD_BYTES => parse(utf8(text[start..end].trim_ascii())?, pairs),
        _ => Err(BadRow::too_long()),
    };
    parse_to(*end).or_else(|problem| {
        let (mut further, has_string) = (*end, memchr(b'"', &text[start..*end]).is_some());
        for _ in (0..MAX_CONTINUATIONS).filter(|_| has_string) {
            let Some(quote) = memchr(b'"', &text[further..]) else { break };
            further = end_of_line(text, further + quote);
            // Only a string can take in a line end, so a line that is broken elsewhere stays broken.
            if let Ok(stamp) = parse_to(further)
                && str::from_utf8(&text[start..*end]).is_ok_and(ends_in_string)
            {
                *end = further;
                return Ok(stamp);
            }
        }
        Err(problem)
    })
}

fn ends_in_string(line: &str) -> bool {
    parse(&format!("{} \"", line.trim_ascii_start()), &mut Vec::new()).is_ok()
}

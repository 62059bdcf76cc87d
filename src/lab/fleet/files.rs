//! A fleet as a file: JSON Lines, CSV, or one document for each unit.

use std::io::{self, BufWriter, Write};

use jiff::Timestamp;
use settee_storage::limits::MAX_VALUE_BYTES;

use super::{Fleet, FleetStyle, PREPARED_READINGS, text};

const BUFFER_BYTES: usize = 256 << 10;

/// The readings that did not fit their units' documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// How many documents are full.
    pub documents: u64,
    /// How many readings were left out.
    pub readings: u64,
    /// The time of the earliest of those.
    pub first: Timestamp,
}

impl Fleet {
    /// Writes the readings as JSON Lines and returns how many there were.
    pub fn write_to(&self, out: impl Write) -> io::Result<u64> {
        self.write_lines(out, "", |json, line| line.extend_from_slice(json.as_bytes()))
    }

    /// Writes the readings as CSV with a header, and returns how many there were. They must be regular.
    pub fn write_csv_to(&self, out: impl Write) -> io::Result<u64> {
        if self.style != FleetStyle::Regular {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "irregular readings make no table"));
        }
        let columns = text::columns(self.sample_bytes);
        self.write_lines(out, &(columns.join(",") + "\n"), |json, line| {
            // The fields come in the columns' order, and no value has a comma or an escape.
            let mut fields = &json.as_bytes()[1..];
            for column in &columns {
                let name = fields.get(1..).and_then(|name| name.strip_prefix(column.as_bytes()));
                if let Some(rest) = name.and_then(|rest| rest.strip_prefix(b"\":")) {
                    let end = memchr::memchr2(b',', b'}', rest).unwrap_or(rest.len());
                    let quotes = usize::from(rest.starts_with(b"\""));
                    line.extend_from_slice(&rest[quotes..end - quotes]);
                    fields = rest.get(end + 1..).unwrap_or_default();
                }
                line.push(b',');
            }
            line.pop();
        })
    }

    fn write_lines(
        &self,
        mut out: impl Write,
        header: &str,
        add: impl Fn(&str, &mut Vec<u8>),
    ) -> io::Result<u64> {
        let (mut buffer, mut count) = (Vec::from(header), 0);
        for reading in self.readings() {
            add(&reading.json, &mut buffer);
            buffer.push(b'\n');
            count += 1;
            if buffer.len() >= BUFFER_BYTES {
                out.write_all(&buffer)?;
                buffer.clear();
            }
        }
        out.write_all(&buffer)?;
        out.flush().map(|()| count)
    }

    /// Writes each unit's [monolith](super::FleetUnit::monolith) on a line. A document takes readings until
    /// the next would pass the item limit, and the result says if any were left out.
    pub fn write_monoliths_to(&self, out: impl Write) -> io::Result<Option<Overflow>> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let mut overflow: Option<Overflow> = None;
        let smallest = self.sample_bytes.unwrap_or(Self::MIN_NAMED_BYTES).max(Self::MIN_SAMPLE_BYTES);
        let mut array = String::new();
        for (unit, readings) in
            self.by_unit_in_groups(PREPARED_READINGS, (MAX_VALUE_BYTES / smallest + 1) as u64)
        {
            let room = MAX_VALUE_BYTES - unit.monolith(Self::START, [""]).len();
            let mut last_seen = Self::START;
            array.clear();
            for (taken, reading) in (0..).zip(readings) {
                let separator = if taken == 0 { "" } else { "," };
                if array.len() + separator.len() + reading.json.len() > room {
                    let all =
                        overflow.get_or_insert(Overflow { documents: 0, readings: 0, first: reading.time });
                    all.documents += 1;
                    all.readings += unit.readings - taken;
                    all.first = all.first.min(reading.time);
                    break;
                }
                array.extend([separator, &reading.json]);
                last_seen = reading.time;
            }
            writeln!(out, "{}", unit.monolith(last_seen, [&array]))?;
        }
        out.flush().map(|()| overflow)
    }
}

//! The formats behind one interface, and what is known of an input once it has been examined.

use std::fmt;
use std::sync::Arc;

use super::error::BadRow;
use super::fields::{DeviceSource, Field};
use super::options::Device;
use super::rows::Rows;
use super::time::{TimeReader, Zone};
use super::{csv, json, line_protocol};

/// The format of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// JSON objects, one a line or one after another.
    JsonLines,
    /// An array of JSON objects.
    JsonArray,
    /// A table with commas, semicolons or bars between its cells.
    Csv,
    /// A table with tabs between its cells.
    Tsv,
    /// InfluxDB line protocol.
    LineProtocol,
    /// Apache Parquet.
    Parquet,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::JsonLines => "JSON Lines",
            Self::JsonArray => "JSON array",
            Self::Csv => "CSV",
            Self::Tsv => "TSV",
            Self::LineProtocol => "line protocol",
            Self::Parquet => "Parquet",
        })
    }
}

/// How an input is read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Its format.
    pub format: Format,
    /// Where its readings' devices come from.
    pub device: Device,
    /// The time field, or the date field and the time field.
    pub time_fields: Vec<String>,
    /// The zone of its times.
    pub zone: ZoneUsed,
}

/// Where the zone of an input's times comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ZoneUsed {
    /// The first rows' times are epochs or carry their own offsets.
    InEachRow,
    /// The options name this zone.
    Given(String),
    /// The input's header states this zone.
    InHeader(String),
    /// Nothing names a zone.
    AssumedUtc,
}

impl fmt::Display for ZoneUsed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::InEachRow => write!(formatter, "as in each row"),
            Self::Given(zone) => write!(formatter, "{zone}"),
            Self::InHeader(zone) => write!(formatter, "{zone} (from the header)"),
            Self::AssumedUtc => write!(formatter, "UTC (assumed; --tz sets another)"),
        }
    }
}

/// What a format makes of an input's first rows.
pub(super) struct Found {
    pub syntax: Syntax,
    pub description: Description,
    /// The zone that the header states.
    pub zone: Option<Result<Zone, BadRow>>,
}

impl Found {
    pub fn new(
        syntax: Syntax,
        format: Format,
        fields: &[Field],
        device: &DeviceSource<usize>,
        time: &[usize],
    ) -> Self {
        let device = match device {
            DeviceSource::Field(at) => Device::Field(fields[*at].name.clone()),
            DeviceSource::Id(id) => Device::Id(id.clone()),
        };
        let time_fields = time.iter().map(|&at| fields[at].name.clone()).collect();
        Self {
            syntax,
            description: Description { format, device, time_fields, zone: ZoneUsed::InEachRow },
            zone: None,
        }
    }
}

/// Everything that is needed to read an input.
pub(crate) struct Layout {
    pub(super) syntax: Arc<Syntax>,
    pub(super) has_cr_line_ends: bool,
    pub times: TimeReader,
    pub description: Description,
}

#[derive(Clone)]
pub(super) enum Syntax {
    Json(json::Records),
    Table(csv::Table),
    LineProtocol(line_protocol::Points),
}

impl Syntax {
    /// The length of the whole rows at the start of `text`. A new header among them replaces `this`.
    pub fn cut(this: &mut Arc<Self>, text: &[u8], position: u64, is_last: bool) -> usize {
        match &**this {
            Self::Json(records) => records.cut(text, is_last),
            Self::LineProtocol(_) => line_protocol::whole_lines(text, is_last),
            Self::Table(table) => {
                let (len, next) = table.cut(text, position, is_last);
                if let Some(next) = next {
                    *this = Arc::new(Self::Table(next));
                }
                len
            }
        }
    }

    pub fn decode(&self, text: &[u8], position: u64, rows: &mut impl Rows) {
        match self {
            Self::Json(records) => records.decode(text, rows),
            Self::Table(table) => table.decode(text, position, rows),
            Self::LineProtocol(points) => points.decode(text, rows),
        }
    }
}

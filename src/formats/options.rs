//! What the user says about the inputs.

use super::error::OptionError;
use super::time::{TimeFormat, Zone};

/// How to read inputs. Whatever is left unset is found from each input.
#[derive(Clone, Debug, Default)]
pub struct IngestOptions {
    /// Where each reading's device comes from (`--device`, `--device-id`).
    pub device: Option<Device>,
    /// The time field, or a date field and a time field joined by a comma (`--time`). A field whose
    /// own name holds a comma is matched first.
    pub time: Option<String>,
    /// A strftime pattern; a date order (`dmy`, `mdy`, `ymd`); or the unit of a numeric time (`s`,
    /// `ms`, `us`, `ns`, `excel`) (`--time-format`).
    pub time_format: Option<String>,
    /// The zone of times that have no offset: an IANA name or an offset (`--tz`).
    pub zone: Option<String>,
    /// Values that mean "not measured" and are left out of the reading (`--missing`).
    pub missing: Vec<String>,
    /// The decimal mark of a table's numbers (`--decimal`).
    pub decimal: Option<DecimalMark>,
}

/// Where a reading's device comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    /// A column, a tag, or a dotted path into a JSON object.
    Field(String),
    /// One device for all of an input's readings.
    Id(String),
}

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

/// Options whose values have been checked.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) device: Option<Device>,
    pub(super) time: Option<String>,
    pub(super) time_format: TimeFormat,
    pub(super) zone: Option<Zone>,
    pub(super) missing: Missing,
    pub(super) decimal: Option<DecimalMark>,
}

impl Settings {
    pub fn new(options: &IngestOptions) -> Result<Self, OptionError> {
        let time_format = match &options.time_format {
            Some(text) => TimeFormat::parse(text).ok_or_else(|| OptionError::TimeFormat(text.clone()))?,
            None => TimeFormat::Usual(None),
        };
        let zone = options
            .zone
            .as_ref()
            .map(|text| Zone::parse(text).ok_or_else(|| OptionError::Zone(text.clone())));
        let numbers = options.missing.iter().filter_map(|text| text.replace(',', ".").parse().ok()).collect();
        Ok(Self {
            device: options.device.clone(),
            time: options.time.clone(),
            time_format,
            zone: zone.transpose()?,
            missing: Missing { texts: options.missing.clone(), numbers },
            decimal: options.decimal,
        })
    }
}

/// The values that are left out of readings.
#[derive(Clone, Debug, Default)]
pub(super) struct Missing {
    texts: Vec<String>,
    numbers: Vec<f64>,
}

impl Missing {
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn has_text(&self, text: &[u8]) -> bool {
        self.texts.iter().any(|marker| marker.as_bytes() == text)
    }

    /// Compares by value, so that `-200` also covers `-200.0`.
    pub fn has_number(&self, json: &[u8]) -> bool {
        let value = || str::from_utf8(json).ok()?.parse().ok();
        !self.numbers.is_empty() && value().is_some_and(|value| self.numbers.contains(&value))
    }
}

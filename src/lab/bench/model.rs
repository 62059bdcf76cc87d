//! The document models that are compared.

use std::fmt;
use std::time::Duration;

use super::{BenchError, words};

/// The span of an hourly bucket.
pub const HOUR: Duration = Duration::from_secs(3600);
const MINUTE: Duration = Duration::from_secs(60);
const MAX_SPAN: Duration = Duration::from_secs(366 * 86_400);

/// A way to keep a fleet's readings in items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    /// One document a device. Each writer reads it, changes it and replaces it with a CAS check.
    Replace,
    /// The same document, changed by sub-document calls.
    Append,
    /// A bucket of readings for each span of so many whole minutes, and a small device document.
    Buckets(Duration),
    /// Hourly buckets, and a daily document of hourly sums that the worker updates with each reading.
    HourlyRollups,
}

impl Model {
    /// Hourly buckets.
    pub const HOURLY: Self = Self::Buckets(HOUR);

    /// Whether a bucket can cover so much time.
    pub fn check_span(span: Duration) -> Result<(), BenchError> {
        let is_whole = span.as_nanos().is_multiple_of(MINUTE.as_nanos());
        (is_whole && (MINUTE..=MAX_SPAN).contains(&span)).then_some(()).ok_or(BenchError::Span)
    }

    /// How much time a bucket covers; `None` for one document a device.
    pub fn span(self) -> Option<Duration> {
        match self {
            Self::Replace | Self::Append => None,
            Self::Buckets(span) => Some(span),
            Self::HourlyRollups => Some(HOUR),
        }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Replace => formatter.write_str("replace"),
            Self::Append => formatter.write_str("append"),
            Self::HOURLY => formatter.write_str("hourly"),
            Self::Buckets(span) => write!(formatter, "buckets-{}", words::span(span)),
            Self::HourlyRollups => formatter.write_str("hourly-rollups"),
        }
    }
}

//! Times as people type them on a command line.

use jiff::{Span, Timestamp, Zoned};

use super::{Moment, TimeFormat, Zone};
use crate::formats::error::{BadRow, OptionError, quoted};

/// Reads any time that an input may hold without `--time-format`; a month, as `2026-12`; and `now`,
/// `today`, `yesterday`, `tomorrow` and `2h ago`.
pub struct TypedTimes {
    now: Zoned,
}

impl TypedTimes {
    /// `zone` is an IANA name or an offset, for times that have none of their own.
    pub fn new(zone: &str, now: Timestamp) -> Result<Self, OptionError> {
        let zone = Zone::parse(zone).ok_or_else(|| OptionError::Zone(zone.to_owned()))?;
        Ok(Self { now: now.to_zoned(zone.rules) })
    }

    /// The instant that `text` names. A date is the start of its day, and of a time that the zone has
    /// twice, this is the first.
    pub fn read(&self, text: &str) -> Result<Timestamp, BadRow> {
        self.instant(text.trim()).ok_or_else(|| {
            BadRow::new(format!(
                "{} is not a time, or could be more than one; write it as 2026-12-01, '2026-12-01 08:15' or '2h ago'",
                quoted(text.as_bytes())
            ))
        })
    }

    fn instant(&self, text: &str) -> Option<Timestamp> {
        let today = self.now.date();
        let civil = match text.to_ascii_lowercase().as_str() {
            "now" => return Some(self.now.timestamp()),
            "today" => today.into(),
            "yesterday" => today.yesterday().ok()?.into(),
            "tomorrow" => today.tomorrow().ok()?.into(),
            words if words.ends_with(" ago") => {
                return Some(self.now.checked_add(text.parse::<Span>().ok()?).ok()?.timestamp());
            }
            _ => match TimeFormat::Usual(None).moment(text.as_bytes()) {
                Ok(Moment::Exact(instant)) => return Some(instant.at),
                Ok(Moment::Local { civil, .. }) => civil,
                Err(_) if text.len() == "2026-12".len() => format!("{text}-01").parse().ok()?,
                Err(_) => return None,
            },
        };
        self.now.time_zone().to_timestamp(civil).ok()
    }
}

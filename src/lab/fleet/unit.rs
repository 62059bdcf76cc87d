//! A unit's fixed traits, and its documents.

use std::time::Duration;

use jiff::Timestamp;

/// One unit of a [`Fleet`](super::Fleet).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetUnit {
    /// Its place in the fleet, from zero. The chatty units come first.
    pub number: u32,
    /// Its name.
    pub serial: String,
    /// Where it is. Twenty units share a site.
    pub site: String,
    /// The version that it runs.
    pub firmware: &'static str,
    /// Its usual signal strength, in dBm.
    pub signal_strength: i32,
    /// Whether it is one of the misconfigured units.
    pub is_chatty: bool,
    /// How often it reports.
    pub interval: Duration,
    /// How many readings it sends while the fleet runs.
    pub readings: u64,
}

impl FleetUnit {
    /// The key of its document, in either model: `device::<serial>`.
    pub fn key(&self) -> String {
        format!("device::{}", self.serial)
    }

    /// Its small document, with no readings. `lastSeen` has milliseconds, so the size is always the same.
    pub fn document(&self, last_seen: Timestamp) -> String {
        let Self { serial, site, firmware, signal_strength, interval, .. } = self;
        let seconds = interval.as_secs();
        format!(
            r#"{{"serial":"{serial}","lastSeen":"{last_seen:.3}","firmware":"{firmware}","signalStrength":{signal_strength},"reportIntervalSec":{seconds},"site":"{site}"}}"#
        )
    }

    /// Its document in the one-document-a-device model: [`Self::document`] with a `readings` array last.
    pub fn monolith(&self, last_seen: Timestamp, readings: impl IntoIterator<Item: AsRef<str>>) -> String {
        let mut text = self.document(last_seen);
        text.pop();
        text.push_str(r#","readings":["#);
        for (place, reading) in readings.into_iter().enumerate() {
            text.push_str(if place == 0 { "" } else { "," });
            text.push_str(reading.as_ref());
        }
        text + "]}"
    }
}

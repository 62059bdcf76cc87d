//! A message that is one bare value, such as `21.5`, `ON` or `48 %`.

use settee_storage::push_string;

use super::{Envelope, Identity, Messages, Sink};
use crate::formats::error::{BadRow, quoted};
use crate::formats::json::on_one_line;
use crate::formats::number::push_number;
use crate::formats::options::DecimalMark;
use crate::formats::rows::{RAW_TS, start_reading};
use crate::formats::time::Utc;

const MAX_WORD_BYTES: usize = 64;
/// Only these, since `12 Main` and `3rd` are not measurements.
const UNITS: [&str; 42] = [
    "%", "%RH", "°", "°C", "°F", "C", "F", "K", "Pa", "hPa", "kPa", "mbar", "bar", "psi", "mV", "V", "mA",
    "A", "W", "kW", "Wh", "kWh", "Hz", "dB", "dBm", "lx", "lux", "ppm", "ppb", "µg/m³", "mm", "cm", "m",
    "m/s", "km/h", "m³", "l", "L", "g", "kg", "rpm", "s",
];

impl Messages {
    /// Returns false if the text, which is trimmed, is not a bare value.
    pub(super) fn read_value(&mut self, text: &[u8], envelope: &Envelope, sink: &mut impl Sink) -> bool {
        let Ok(written) = str::from_utf8(text) else { return false };
        let outcome = match Value::parse(written, self.settings.decimal) {
            Ok(None) => return false,
            Ok(Some(value)) => self.deliver_value(written, &value, envelope, sink),
            Err(problem) => Err(problem),
        };
        if let Err(reason) = outcome {
            sink.reject(1, text, reason);
        }
        true
    }

    fn deliver_value(
        &mut self,
        written: &str,
        value: &Value,
        envelope: &Envelope,
        sink: &mut impl Sink,
    ) -> Result<(), BadRow> {
        let missing = &self.settings.missing;
        if missing.has_text(written.trim_matches('"').as_bytes()) || missing.has_number(&value.json) {
            return Ok(());
        }
        let Some(ts) = sink.arrival().and_then(Utc::of) else { return Ok(()) };
        // In `home/kitchen/temperature` the last level names the value, and the rest the device.
        let levels = envelope.topic.and_then(|topic| topic.trim_end_matches('/').rsplit_once('/'));
        let levels = levels.filter(|(device, _)| !device.is_empty());
        let last_level = levels.map(|(_, last)| last).filter(|&last| {
            envelope.device.is_none_or(|device| device.rsplit('/').next() != Some(last))
                && envelope.labels.iter().all(|(_, label)| *label != last)
        });
        let field = envelope.field.or(last_level).unwrap_or("value");
        start_reading(&mut self.json, &ts);
        self.json.push(b',');
        push_string(&mut self.json, if field == "ts" { RAW_TS } else { field });
        self.json.push(b':');
        self.json.extend_from_slice(&value.json);
        if let Some(unit) = value.unit {
            self.json.extend_from_slice(if field == "unit" { br#","unit_2":"# } else { br#","unit":"# });
            push_string(&mut self.json, unit);
        }
        self.json.push(b'}');
        let device = levels.map(|(device, _)| device).or(envelope.unnamed()).unwrap_or_default();
        self.deliver(&Identity { device: None, ts }, None, (envelope, device), sink)
    }
}

struct Value {
    json: Vec<u8>,
    unit: Option<&'static str>,
}

impl Value {
    fn parse(text: &str, mark: Option<DecimalMark>) -> Result<Option<Self>, BadRow> {
        let before_units =
            UNITS.iter().filter_map(|&unit| Some((text.strip_suffix(unit)?.trim_end(), Some(unit))));
        for (digits, unit) in [(text, None)].into_iter().chain(before_units) {
            if let Some(json) = number(digits, mark)? {
                return Ok(Some(Self { json, unit }));
            }
        }
        let is_in_word = |letter: char| letter.is_alphanumeric() || "_-.:+/".contains(letter);
        let mut json = Vec::new();
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") || text == "null" {
            json.extend_from_slice(text.to_ascii_lowercase().as_bytes());
        } else if text.starts_with(['"', '[']) && crate::is_json(text.as_bytes()) {
            json.extend_from_slice(on_one_line(text.as_bytes(), &mut Vec::new()));
        } else if text.len() <= MAX_WORD_BYTES && text.chars().all(is_in_word) {
            push_string(&mut json, text);
        } else {
            return Ok(None);
        }
        Ok(Some(Self { json, unit: None }))
    }
}

/// As in a table: `1.234` has a decimal point, `1,234` needs the option, and `007` is not a number.
fn number(text: &str, mark: Option<DecimalMark>) -> Result<Option<Vec<u8>>, BadRow> {
    let with = |mark| {
        let mut json = Vec::new();
        push_number(&mut json, text, mark).then_some(json)
    };
    if text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    match mark {
        Some(mark) => Ok(with(mark).or_else(|| with(mark.other()))),
        None if !text.contains(',') => Ok(with(DecimalMark::Point)),
        None => match (with(DecimalMark::Point), with(DecimalMark::Comma)) {
            (Some(_), Some(_)) => Err(BadRow::new(format!(
                "the comma in {} may mark decimals or thousands; pass --decimal point or --decimal comma",
                quoted(text.as_bytes())
            ))),
            (point, comma) => Ok(point.or(comma)),
        },
    }
}

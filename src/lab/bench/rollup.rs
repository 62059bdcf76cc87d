//! The daily document of a device: a sum and a count of one field for each hour.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use settee_storage::MutateSpec;
use settee_storage::subdoc::members;

use super::target::{Action, Address, Call, Space};
use super::workload::Unit;

/// The worker is the document's only writer, so it keeps the running sums and need not read them.
#[derive(Default)]
pub struct Rollup {
    day: Option<(Date, Address)>,
    hour: i8,
    sum: f64,
    count: u64,
}

impl Rollup {
    /// The call that counts a reading in. Its first number stands for the chosen field.
    pub fn add(&mut self, unit: &Unit, time: Timestamp, json: &str) -> Call {
        let civil = Offset::UTC.to_datetime(time);
        let today = self.day.as_ref().filter(|(date, _)| *date == civil.date()).map(|(_, address)| address);
        if today.is_none() || self.hour != civil.hour() {
            (self.hour, self.sum, self.count) = (civil.hour(), 0.0, 0);
        }
        let mut numbers = members(json.as_bytes()).filter_map(|(_, value)| json[value].parse::<f64>().ok());
        self.sum += numbers.next().unwrap_or_default();
        self.count += 1;

        // A sum that is not finite becomes null.
        let sum = serde_json::Value::from((self.sum * 1000.0).round() / 1000.0);
        let (hour, cell) = (self.hour, format!(r#"{{"sum":{sum},"count":{}}}"#, self.count));
        if let Some(address) = today {
            return address
                .call(Action::MutateIn(vec![MutateSpec::upsert(format!("hours.{hour:02}"), cell)]));
        }
        let (date, serial) = (civil.date(), &unit.traits.serial);
        let key = format!("daily::{}::{}", unit.name, date.strftime("%Y%m%d")).into();
        let text = format!(r#"{{"serial":"{serial}","day":"{date}","hours":{{"{hour:02}":{cell}}}}}"#);
        self.day.insert((date, Address { space: Space::Daily, key })).1.call(Action::Insert(text))
    }
}

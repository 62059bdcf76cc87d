//! The daily document of a device, as `settee series --rollup` keeps it for one field.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use settee_query::{Sum, Value};
use settee_storage::MutateSpec;
use settee_storage::subdoc::members;

use super::target::{Action, Address, Call, Space};
use super::workload::Unit;
use crate::series::daily::{Fields, new_body};

/// The worker is the document's only writer, so it keeps the running sums and need not read them.
#[derive(Default)]
pub struct Rollup {
    day: Option<(Date, Address)>,
    hour: usize,
    sum: Sum,
}

impl Rollup {
    /// The call that counts a reading in. Its first number stands for the chosen field.
    pub fn add(&mut self, unit: &Unit, time: Timestamp, json: &str) -> Call {
        let civil = Offset::UTC.to_datetime(time);
        let (date, hour) = (civil.date(), civil.hour() as usize);
        let today = self.day.as_ref().filter(|(day, _)| *day == date).map(|(_, address)| address);
        if today.is_none() || self.hour != hour {
            (self.hour, self.sum) = (hour, Sum::default());
        }
        let mut numbers =
            members(json.as_bytes()).filter_map(|(name, at)| Some((name, json[at].parse().ok()?)));
        let first = numbers.next().inspect(|&(_, number)| self.sum.add(&Value::Float(number)));
        let names = [String::from_utf8_lossy(first.unwrap_or_default().0).into_owned()];
        let fields = Fields::new(&names);
        if let Some(address) = today {
            let element = MutateSpec::replace(format!("hours[{hour}]"), fields.print(hour, &[self.sum]));
            return address.call(Action::MutateIn(vec![element]));
        }
        let sum_of = |each| if each == hour { self.sum } else { Sum::default() };
        let hours = (0..24).map(|each| (each, fields.print(each, &[sum_of(each)])));
        let body = new_body(&format!("\"{}\"", unit.traits.serial), date, hours);
        let key = format!("daily::{}::{}", unit.name, date.strftime("%Y%m%d")).into();
        let insert = Action::Insert(String::from_utf8_lossy(&body).into());
        self.day.insert((date, Address { space: Space::Daily, key })).1.call(insert)
    }
}

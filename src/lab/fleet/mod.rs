//! A seeded generator of sensor readings, in the order in which a fleet would send them.

mod clock;
mod files;
mod numbers;
mod run;
mod sensor;
#[cfg(test)]
mod tests;
mod text;
mod unit;

use std::iter;
use std::time::Duration;

use jiff::Timestamp;

pub use files::Overflow;
use run::Run;
pub use unit::FleetUnit;

/// How many readings [`Fleet::by_unit`] prepares at once, at eight bytes each.
const PREPARED_READINGS: u64 = 8 << 20;

/// A synthetic fleet. Equal fleets give the same readings, byte for byte.
///
/// The default is the reference fleet: 1,787,520 readings of about 230 bytes, over 7 days.
///
/// ```
/// use settee::lab::Fleet;
///
/// let fleet = Fleet { units: 10, chatty: 0, days: 1.0, ..Fleet::default() };
/// assert_eq!(fleet.readings().count(), 10 * 96);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    /// How many units there are.
    pub units: u32,
    /// How often a unit reports, in whole seconds and at least one.
    pub interval: Duration,
    /// How many of the units report every minute instead, unless `interval` is shorter still.
    pub chatty: u32,
    /// How long the fleet runs, from [`Fleet::START`].
    pub days: f64,
    /// The exact size of every reading, from [`Fleet::MIN_SAMPLE_BYTES`] up; `None` is the natural size.
    ///
    /// A reading grows by a member `x` of random hex digits, and a regular one shrinks by losing its last
    /// fields. Below [`Fleet::MIN_NAMED_BYTES`] it has no `serial`, and below [`Fleet::MIN_DATED_BYTES`] it is
    /// a bare temperature such as `{"t":21.5}`.
    pub sample_bytes: Option<usize>,
    /// Selects the random values.
    pub seed: u64,
    /// The shape of the readings.
    pub style: FleetStyle,
}

/// The shape of a fleet's readings. Every style has a top-level `ts` in RFC 3339 UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FleetStyle {
    /// The same thirteen flat fields in every reading; `serial` names the device.
    #[default]
    Regular,
    /// Three device models with their own keys and key orders, nested objects, short arrays, optional
    /// and null fields, mixed types and free text; `deviceId` names the device.
    Irregular,
}

/// One generated reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetReading {
    /// The unit that sent it.
    pub device: String,
    /// That unit's [number](FleetUnit::number).
    pub unit: u32,
    /// When it was sent.
    pub time: Timestamp,
    /// A JSON object on one line, with no line end.
    pub json: String,
}

impl Default for Fleet {
    fn default() -> Self {
        Self {
            units: 2100,
            interval: Duration::from_secs(15 * 60),
            chatty: 40,
            days: 7.0,
            sample_bytes: None,
            seed: 1,
            style: FleetStyle::Regular,
        }
    }
}

impl Fleet {
    /// When every fleet starts: 2026-12-01T00:00:00Z.
    pub const START: Timestamp = Timestamp::constant(1_796_083_200, 0);
    /// The size of the smallest reading.
    pub const MIN_SAMPLE_BYTES: usize = 9;
    /// The size from which a reading has its time.
    pub const MIN_DATED_BYTES: usize = text::SMALLEST_DATED_BYTES;
    /// The size from which a reading has its serial, in a fleet of up to a million units.
    pub const MIN_NAMED_BYTES: usize = 61;

    /// The units, by number.
    pub fn roster(&self) -> Vec<FleetUnit> {
        Run::new(self).sensors.into_iter().map(|sensor| sensor.unit).collect()
    }

    /// The readings in arrival order, generated as they are asked for.
    pub fn readings(&self) -> impl Iterator<Item = FleetReading> + use<> {
        self.readings_from(Self::START)
    }

    /// [`Self::readings`], moved to start at a whole minute that is far from the calendar's end.
    pub(super) fn readings_from(&self, start: Timestamp) -> impl Iterator<Item = FleetReading> + use<> {
        let mut run = Run::new(self);
        run.clock.start = start;
        iter::from_fn(move || run.next(|sensor, tick, rng| sensor.report(tick, rng)))
    }

    /// One unit's readings alone, at no more than their own cost; none if there is no such unit.
    ///
    /// They follow the unit's schedule and traits in [`Self::readings`], with noise of their own.
    pub fn unit_readings(&self, number: u32) -> impl Iterator<Item = FleetReading> + use<> {
        let mut run = Run::new(&Self { units: self.units.min(number.saturating_add(1)), ..self.clone() });
        let sensor = run.sensors.pop().filter(|sensor| sensor.unit.number == number);
        let mut rng = run.rng;
        let seeds = iter::repeat_with(move || rng.u64(..));
        sensor.map(|sensor| run::replay(sensor, run.clock, seeds)).into_iter().flatten()
    }

    /// Exactly the readings of [`Self::readings`], a unit at a time.
    pub fn by_unit(&self) -> impl Iterator<Item = (FleetUnit, impl Iterator<Item = FleetReading> + use<>)> {
        self.by_unit_in_groups(PREPARED_READINGS, u64::MAX)
    }

    /// All units draw on one stream of random numbers. So for each group of units the whole fleet is run
    /// without its text, to note where in the stream each of the group's readings begins.
    fn by_unit_in_groups(
        &self,
        group_readings: u64,
        most_a_unit: u64,
    ) -> impl Iterator<Item = (FleetUnit, impl Iterator<Item = FleetReading> + use<>)> {
        let Run { sensors, clock, .. } = Run::new(self);
        let mut sensors = sensors.into_iter().peekable();
        let count = move |sensor: &sensor::Sensor| sensor.unit.readings.min(most_a_unit);
        let groups = iter::from_fn(move || {
            let mut group = vec![sensors.next()?];
            let mut readings = count(&group[0]);
            while let Some(next) = sensors.next_if(|next| readings + count(next) <= group_readings) {
                readings += count(&next);
                group.push(next);
            }
            let seeds = Run::new(self).seeds(&group, most_a_unit);
            Some(group.into_iter().zip(seeds))
        });
        groups.flatten().map(move |(sensor, seeds)| (sensor.unit.clone(), run::replay(sensor, clock, seeds)))
    }

    fn interval_seconds(&self) -> u64 {
        self.interval.as_secs().max(1)
    }
}

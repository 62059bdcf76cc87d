//! The readings that go through the models: a synthetic fleet's, or a user's own.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use jiff::{RoundMode, Timestamp, TimestampRound};
use tempfile::TempDir;

use super::engine::scratch_folder;
use super::{BenchError, Result};
use crate::ingest::Destination;
use crate::lab::{Fleet, FleetReading, FleetUnit};
use crate::series::{Prepared, SeriesError};
use crate::{Durability, Options, Series, Store};

/// A day, which always has 24 hours here.
pub const DAY: Duration = Duration::from_secs(86_400);
/// At least a day of one unit is always run, so it must be of a size that can be.
const MAX_UNIT_BYTES_A_DAY: u64 = 2 << 30;
/// The readings of so many units are merged by time. Each takes an open scan.
const MERGED_UNITS: usize = 256;

/// Readings, and who sent them.
pub struct Workload {
    source: Source,
    pub(super) units: Vec<Unit>,
    /// Midnight before the first reading, in UTC.
    pub(super) start: Timestamp,
    /// From then to the end.
    pub(super) period: Duration,
}

enum Source {
    Fleet(Fleet),
    Recording(Box<Recording>),
}

/// A scratch store that takes a user's readings, to give them back by device and in time order.
pub struct Recording {
    series: Series,
    folder: TempDir,
}

pub struct Unit {
    pub name: String,
    /// What its documents say. The serial is the name as the inside of a JSON string.
    pub traits: FleetUnit,
    /// The size of all its readings.
    pub bytes: u64,
    /// From its first reading to its last, but for the time in which it has no health checks.
    pub active: Duration,
}

/// One reading, and its unit's place among those that were asked for.
pub struct Arrival {
    pub place: usize,
    pub time: Timestamp,
    pub json: String,
}

type Arrivals<'a> = Box<dyn Iterator<Item = Result<Arrival>> + 'a>;

struct Recorder<'a, F> {
    series: &'a Series,
    go_on: F,
}

impl<F: Fn() -> ControlFlow<()> + Sync> Destination for Recorder<'_, F> {
    fn append(&self, batch: &Prepared, _is_live: bool) -> Result<u64, SeriesError> {
        match (self.go_on)() {
            ControlFlow::Continue(()) => Destination::append(self.series, batch, false),
            ControlFlow::Break(()) => Err(SeriesError::Elsewhere(BenchError::Stopped.to_string())),
        }
    }

    fn finish(&self) -> Result<(), SeriesError> {
        self.series.finish()
    }
}

impl Recording {
    /// An empty one.
    pub fn new() -> Result<Self> {
        let folder = scratch_folder()?;
        let options = Options { durability: Durability::Never, ..Options::default() };
        let store = Store::open_with(folder.path().join("store"), options)?;
        Ok(Self { series: Series::open(&store, "default._default")?, folder })
    }

    /// Where [`Plan::run`](crate::ingest::Plan::run) is to put the readings, for as long as `go_on` agrees.
    pub fn destination(&self, go_on: impl Fn() -> ControlFlow<()> + Sync) -> impl Destination {
        Recorder { series: &self.series, go_on }
    }

    /// Where it may put bad rows, which go when this does.
    pub fn rejects_folder(&self) -> PathBuf {
        self.folder.path().join("rejected")
    }

    /// The unit, and the times of its first and last readings.
    fn survey(&self, name: String) -> Result<(Unit, Timestamp, Timestamp)> {
        let (mut count, mut bytes, mut active, mut times) = (0_u64, 0, Duration::ZERO, None);
        for reading in self.series.read(&name, ..)? {
            let reading = reading?;
            let time = reading.time();
            let (first, previous) = times.unwrap_or((time, time));
            active += time.duration_since(previous).unsigned_abs().min(DAY);
            (count, bytes, times) = (count + 1, bytes + reading.json().len() as u64 + 1, Some((first, time)));
        }
        let (first, last) = times.ok_or(BenchError::NoReadings)?;
        let quoted = serde_json::Value::from(name.as_str()).to_string();
        // The fields that a file does not give have the usual sizes.
        let traits = FleetUnit {
            number: 0,
            serial: quoted[1..quoted.len() - 1].into(),
            site: "b000".into(),
            firmware: "1.0.0",
            signal_strength: -70,
            is_chatty: false,
            interval: last.duration_since(first).unsigned_abs().div_f64((count - 1).max(1) as f64),
            readings: count,
        };
        Ok((Unit { name, traits, bytes, active }, first, last))
    }
}

impl Workload {
    /// A synthetic fleet.
    pub fn of_fleet(fleet: Fleet) -> Result<Self> {
        let period = DAY.mul_f64(fleet.days);
        let size = fleet.unit_readings(0).next().map_or(0, |reading| reading.json.len() as u64 + 1);
        let unit = |traits: FleetUnit| Unit {
            name: traits.serial.clone(),
            bytes: traits.readings * size.max(1),
            active: period,
            traits,
        };
        let units = Vec::from_iter(fleet.roster().into_iter().map(unit));
        let most_a_day = units.iter().map(|unit| unit.bytes).max().unwrap_or(0) as f64 / fleet.days.max(1.0);
        if most_a_day > MAX_UNIT_BYTES_A_DAY as f64 {
            return Err(BenchError::UnitTooBusy { bytes: most_a_day as u64, limit: MAX_UNIT_BYTES_A_DAY });
        }
        Self::new(Source::Fleet(fleet), units, Fleet::START, period)
    }

    /// The readings that a recording has been given.
    pub fn of_recording(recording: Recording) -> Result<Self> {
        let (mut units, mut first, mut last) = (Vec::new(), Timestamp::MAX, Timestamp::MIN);
        for name in recording.series.devices()? {
            let (unit, its_first, its_last) = recording.survey(name)?;
            (first, last) = (first.min(its_first), last.max(its_last));
            units.push(unit);
        }
        let to_midnight =
            TimestampRound::new().smallest(jiff::Unit::Hour).increment(24).mode(RoundMode::Floor);
        let start = first.round(to_midnight).unwrap_or(first);
        let period = last.duration_since(start).unsigned_abs().max(Duration::from_secs(1));
        Self::new(Source::Recording(recording.into()), units, start, period)
    }

    fn new(source: Source, units: Vec<Unit>, start: Timestamp, period: Duration) -> Result<Self> {
        if units.iter().all(|unit| unit.traits.readings == 0) {
            return Err(BenchError::NoReadings);
        }
        Ok(Self { source, units, start, period })
    }

    pub(super) fn fleet(&self) -> Option<&Fleet> {
        match &self.source {
            Source::Fleet(fleet) => Some(fleet),
            Source::Recording(_) => None,
        }
    }

    pub(super) fn elapsed(&self, time: Timestamp) -> Duration {
        time.duration_since(self.start).unsigned_abs()
    }

    pub(super) fn time(&self, elapsed: Duration) -> Timestamp {
        self.start.checked_add(elapsed).unwrap_or(Timestamp::MAX)
    }

    /// How long after its last reading a device still has health checks. A recorded one may have left.
    pub(super) fn patience(&self) -> Duration {
        if self.fleet().is_some() { Duration::MAX } else { DAY }
    }

    /// The readings of some units, each unit's in time order.
    pub(super) fn arrivals<'a>(&'a self, numbers: &'a [usize]) -> Arrivals<'a> {
        if let Some(fleet) = self.fleet().filter(|_| numbers.iter().copied().eq(0..self.units.len())) {
            let arrival =
                |FleetReading { unit, time, json, .. }| Ok(Arrival { place: unit as usize, time, json });
            return Box::new(fleet.readings().map(arrival));
        }
        let merged = move |first: usize| {
            let places = first..numbers.len().min(first + MERGED_UNITS);
            let time = |arrival: &Result<Arrival>| arrival.as_ref().ok().map(|it| it.time);
            places
                .map(|place| self.arrivals_of(numbers[place], place))
                .kmerge_by(move |a, b| time(a) < time(b))
        };
        Box::new((0..numbers.len()).step_by(MERGED_UNITS).flat_map(merged))
    }

    fn arrivals_of(&self, number: usize, place: usize) -> Arrivals<'_> {
        match &self.source {
            Source::Fleet(fleet) => {
                let readings = fleet.unit_readings(number as u32);
                Box::new(
                    readings.map(move |FleetReading { time, json, .. }| Ok(Arrival { place, time, json })),
                )
            }
            Source::Recording(recording) => {
                let readings =
                    std::iter::once(recording.series.read(&self.units[number].name, ..)).flatten_ok();
                Box::new(readings.map(move |reading| {
                    let reading = reading??;
                    Ok(Arrival {
                        place,
                        time: reading.time(),
                        json: String::from_utf8_lossy(reading.json()).into(),
                    })
                }))
            }
        }
    }
}

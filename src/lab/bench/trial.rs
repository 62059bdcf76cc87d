//! Runs one group's sample through one model, on a target of its own.

use std::time::Duration;

use super::abridged::Abridged;
use super::books::{Books, CURVE_STEPS, Sum, Sums};
use super::compression::{self, Shrinkage};
use super::device::Device;
use super::model::{HOUR, Model};
use super::sampling::Group;
use super::target::{Action, Ground, Reply, Space, Target};
use super::workload::{Arrival, DAY, Workload};
use super::{Bench, Result};

const WEEK: Duration = Duration::from_secs(7 * DAY.as_secs());
/// After so many buckets or readings, it matters little that the last is cut short.
const MANY_CYCLES: u32 = 50;

pub struct Trial<'a> {
    pub bench: &'a Bench,
    pub workload: &'a Workload,
    pub model: Model,
    pub group: &'a Group,
    /// Is told of each reading, and fails to stop the trial.
    pub tick: &'a dyn Fn() -> Result<()>,
}

/// What a trial found for its sample, over the workload's whole time.
pub struct Outcome {
    pub sums: Sums,
    pub books: Books,
    pub units: Vec<UnitOutcome>,
    /// For each of the bench's codecs.
    pub shrinkage: Vec<Shrinkage>,
    /// How much of the time was run.
    pub run_time: Duration,
    pub is_abridged: bool,
}

pub struct UnitOutcome {
    pub name: String,
    pub largest_item_bytes: u64,
    pub read_24h_bytes: u64,
    pub full_at: Option<Duration>,
}

/// A whole number of days at which a unit was stopped, having done the same every day since an earlier one.
struct Stop {
    at: Duration,
    steady_since: Duration,
    sums_then: Sums,
}

impl<'a> Trial<'a> {
    pub fn run(&self, mut engine: impl Ground) -> Result<Outcome> {
        let Self { bench, workload, model, group, .. } = *self;
        let mut books = Books::new(workload.period);
        let new_device = |&number: &usize| Device::new(bench, workload, model, &workload.units[number]);
        let mut devices = Vec::from_iter(group.sample.iter().map(new_device));
        let stride = group.stride.filter(|_| model == Model::Replace);
        let stop = match stride {
            None => self.feed(&mut devices, &mut engine, &mut books)?,
            Some(stride) => {
                let mut abridged = Abridged::new(&mut engine, stride);
                let stop = self.feed(&mut devices, &mut abridged, &mut books)?;
                abridged.restore()?;
                stop
            }
        };

        devices.retain(|device| device.last_reading.is_some());
        let run_time = stop.as_ref().map_or(workload.period, |stop| stop.at);
        let units =
            devices.iter().map(|device| self.unit_outcome(device, &mut engine)).collect::<Result<_>>()?;
        let shrinkage = compression::measure(&bench.codecs, &devices, &mut engine)?;
        let footprint = engine.close()?;

        let mut sums = books.sums();
        sums[Sum::Items] = footprint.items as f64;
        sums[Sum::WeekItems] =
            devices.iter().map(|device| self.week_items(device, run_time)).sum::<usize>() as f64;
        if let Some(stop) = stop {
            sums = self.extend(sums, &mut books, &stop);
        }
        // What reaches the disk goes with what the store is sent, if that was not everything.
        let is_partial = stride.is_some() || run_time < workload.period;
        let times =
            if is_partial { sums[Sum::WrittenBytes] / footprint.written_bytes.max(1) as f64 } else { 1.0 };
        sums[Sum::DiskBytes] = footprint.disk_bytes as f64 * times;
        Ok(Outcome { sums, books, units, shrinkage, run_time, is_abridged: stride.is_some() })
    }

    fn feed(
        &self,
        devices: &mut [Device],
        target: &mut dyn Target,
        books: &mut Books,
    ) -> Result<Option<Stop>> {
        // Buckets cost the same from the first day. One document a device does once it is full.
        let mut steady = self.model.span().map(|_| (Duration::ZERO, Sums::default()));
        let mut midnight = DAY;
        for arrival in self.workload.arrivals(&self.group.sample) {
            (self.tick)()?;
            let Arrival { place, time, json } = arrival?;
            let device = &mut devices[place];
            while let Some(enough) = self.group.enough_jobs
                && self.workload.elapsed(time) >= midnight
            {
                device.settle(midnight, target, books)?;
                let sums = books.sums();
                let has_enough =
                    sums[Sum::Readings] + sums[Sum::Rejected] + sums[Sum::HealthChecks] >= enough as f64;
                match steady {
                    Some((steady_since, sums_then))
                        if has_enough
                            && midnight < self.workload.period
                            && self.is_fair(device, midnight - steady_since) =>
                    {
                        return Ok(Some(Stop { at: midnight, steady_since, sums_then }));
                    }
                    None if device.full_at.is_some() => steady = Some((midnight, sums)),
                    _ => {}
                }
                midnight += DAY;
            }
            device.receive(time, json, target, books)?;
        }
        devices.iter_mut().try_for_each(|device| device.settle(self.workload.period, target, books))?;
        Ok(None)
    }

    /// Whether so much time has its fair share of a device's readings and buckets.
    fn is_fair(&self, device: &Device, time: Duration) -> bool {
        let fits =
            |cycle: Duration| time.as_secs().is_multiple_of(cycle.as_secs()) || time >= cycle * MANY_CYCLES;
        self.model.span().is_none_or(fits) && fits(device.unit.traits.interval)
    }

    /// Carries the steady days on to the workload's end.
    fn extend(&self, sums: Sums, books: &mut Books, stop: &Stop) -> Sums {
        let period = self.workload.period;
        let steady = sums.plus(stop.sums_then, -1.0);
        let times =
            |time: Duration| time.saturating_sub(stop.at).div_duration_f64(stop.at - stop.steady_since);
        let mut extended = sums.plus(steady, times(period));
        (extended[Sum::Items], extended[Sum::WeekItems]) = (sums[Sum::Items], sums[Sum::WeekItems]);
        if self.model.span().is_some() {
            // The device's own document is the one item that is not made again.
            extended[Sum::Items] += (sums[Sum::Items] - 1.0) * times(period);
            extended[Sum::WeekItems] *= period.min(WEEK).div_duration_f64(stop.at.min(WEEK));
        }
        let times_by = |step: usize| times(period.mul_f64(step as f64 / CURVE_STEPS as f64));
        for (step, bytes) in books.item_bytes.iter_mut().enumerate() {
            *bytes += steady.all_item_bytes() * (times_by(step + 1) - times_by(step));
        }
        extended
    }

    fn unit_outcome(&self, device: &Device, target: &mut dyn Target) -> Result<UnitOutcome> {
        let since = start_of_last(DAY, device.last_reading.unwrap_or_default() + Duration::from_nanos(1));
        let mut read_24h_bytes = 0;
        for held in device.items.iter().filter(|held| held.address.space != Space::Daily) {
            if (held.last_reading >= since || self.model.span().is_none())
                && let (Reply::Found(document, _), _) = target.call(&held.address.call(Action::Get))?
            {
                read_24h_bytes += document.size() as u64;
            }
        }
        Ok(UnitOutcome {
            name: device.unit.name.clone(),
            largest_item_bytes: device.largest_item_bytes as u64,
            read_24h_bytes,
            full_at: device.full_at,
        })
    }

    /// How many of a device's items the hourly averages of the week before `end` need.
    fn week_items(&self, device: &Device, end: Duration) -> usize {
        let space = match self.model {
            // Which documents have readings of that week cannot be told without reading them.
            Model::Replace | Model::Append => return 1,
            Model::Buckets(_) => Space::Readings,
            Model::HourlyRollups => Space::Daily,
        };
        let since = start_of_last(WEEK, end);
        device.items.iter().filter(|held| held.address.space == space && held.last_reading >= since).count()
    }
}

/// The start of a window that ends on the first full hour from `end`.
fn start_of_last(window: Duration, end: Duration) -> Duration {
    let hours = end.as_nanos().div_ceil(HOUR.as_nanos()) as u64;
    Duration::from_secs(hours * HOUR.as_secs()).saturating_sub(window)
}

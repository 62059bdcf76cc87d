//! Who reports when.

use std::ops::Range;

use fastrand::Rng;

use super::clock::{Clock, Tick};
use super::sensor::Sensor;
use super::{Fleet, FleetReading};

/// A fleet on its way from start to end.
pub struct Run {
    pub sensors: Vec<Sensor>,
    pub clock: Clock,
    pub rng: Rng,
    /// The sensors' periods, phases and numbers, in that order.
    schedule: Vec<(u64, u64, u32)>,
    /// Each period is looked up at each tick. There are at most two, and the chatty one is first.
    periods: Vec<u64>,
    /// How many such lookups have been made.
    turns: u64,
    tick: Tick,
    /// The part of the schedule that is yet to report in this turn.
    due: Range<usize>,
}

impl Run {
    pub fn new(fleet: &Fleet) -> Self {
        let clock = Clock::new(fleet.interval_seconds(), fleet.days);
        let mut rng = Rng::with_seed(fleet.seed);
        let sensors =
            Vec::from_iter((0..fleet.units).map(|number| Sensor::new(number, fleet, clock, &mut rng)));
        let mut schedule = Vec::from_iter(sensors.iter().map(|it| (it.period, it.phase, it.unit.number)));
        schedule.sort_unstable();
        let periods = schedule.chunk_by(|a, b| a.0 == b.0).map(|alike| alike[0].0).collect();
        Self { sensors, clock, rng, schedule, periods, turns: 0, tick: clock.tick(0), due: 0..0 }
    }

    /// Has the next sensor that is due `act`. `None` at the fleet's end.
    pub fn next<T>(&mut self, act: impl FnOnce(&mut Sensor, &Tick, &mut Rng) -> T) -> Option<T> {
        while self.due.is_empty() {
            let kinds = self.periods.len() as u64;
            let tick = self.turns.checked_div(kinds).filter(|&tick| tick < self.clock.ticks)?;
            let period = self.periods[(self.turns % kinds) as usize];
            let start = |phase| self.schedule.partition_point(|&entry| entry < (period, phase, 0));
            self.due = start(tick % period)..start(tick % period + 1);
            self.turns += 1;
            if !self.due.is_empty() {
                self.tick = self.clock.tick(tick);
            }
        }
        let (.., number) = self.schedule[self.due.next()?];
        Some(act(&mut self.sensors[number as usize], &self.tick, &mut self.rng))
    }

    /// The state of the random numbers before each of the first `most` readings of each sensor in `group`,
    /// which is a run of neighbours.
    pub fn seeds(mut self, group: &[Sensor], most: u64) -> Vec<Vec<u64>> {
        let first = group.first().map_or(0, |sensor| sensor.unit.number);
        let count = |sensor: &Sensor| sensor.unit.readings.min(most) as usize;
        let mut seeds = Vec::from_iter(group.iter().map(|sensor| Vec::with_capacity(count(sensor))));
        let mut note = |sensor: &mut Sensor, tick: &Tick, rng: &mut Rng| {
            let own = seeds.get_mut(sensor.unit.number.wrapping_sub(first) as usize);
            let noted = own.filter(|own| own.len() < count(sensor)).map(|own| own.push(rng.get_seed()));
            sensor.skip(tick, rng);
            noted
        };
        let wanted = group.iter().map(count).sum();
        std::iter::from_fn(|| self.next(&mut note)).flatten().take(wanted).for_each(drop);
        seeds
    }
}

/// The readings of a new sensor, each drawn from one of `seeds`.
pub fn replay(
    mut sensor: Sensor,
    clock: Clock,
    seeds: impl IntoIterator<Item = u64>,
) -> impl Iterator<Item = FleetReading> {
    (0..sensor.unit.readings).zip(seeds).map(move |(turn, seed)| {
        let tick = clock.tick(sensor.phase + turn * sensor.period);
        sensor.report(&tick, &mut Rng::with_seed(seed))
    })
}

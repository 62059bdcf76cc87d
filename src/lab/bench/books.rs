//! What is written down while a model runs, and how it scales.

use std::array;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use crate::lab::ledger::Ledger;

/// Into how many steps the run's time is cut for its curves.
pub const CURVE_STEPS: usize = 120;

pub struct Books {
    pub readings: Ledger,
    pub rollups: Ledger,
    pub health: Ledger,
    pub network_bytes: u64,
    written_bytes: u64,
    period: Duration,
    /// For each step of time, the largest item written and the sum of all items written.
    pub largest: [f64; CURVE_STEPS],
    pub item_bytes: [f64; CURVE_STEPS],
    /// For each reading stored: the simulated time from its arrival, and the store's real time.
    pub latency_millis: Vec<f32>,
    pub engine_micros: Vec<f32>,
}

/// The figures that add up over devices and days.
#[derive(Clone, Copy)]
pub enum Sum {
    Readings,
    ReadingBytes,
    ReadingItemBytes,
    RollupItemBytes,
    HealthChecks,
    HealthItemBytes,
    NetworkBytes,
    /// The size on the wire of the writes that succeeded.
    WrittenBytes,
    Conflicts,
    Rejected,
    Items,
    WeekItems,
    DiskBytes,
}

#[derive(Clone, Copy, Default)]
pub struct Sums([f64; Sum::DiskBytes as usize + 1]);

impl Books {
    pub fn new(period: Duration) -> Self {
        Self {
            readings: Ledger::default(),
            rollups: Ledger::default(),
            health: Ledger::default(),
            network_bytes: 0,
            written_bytes: 0,
            period,
            largest: [0.0; CURVE_STEPS],
            item_bytes: [0.0; CURVE_STEPS],
            latency_millis: Vec::new(),
            engine_micros: Vec::new(),
        }
    }

    pub fn written(&mut self, at: Duration, item_bytes: usize, wire_bytes: usize) {
        let step = ((at.div_duration_f64(self.period) * CURVE_STEPS as f64) as usize).min(CURVE_STEPS - 1);
        self.largest[step] = self.largest[step].max(item_bytes as f64);
        self.item_bytes[step] += item_bytes as f64;
        self.written_bytes += wire_bytes as u64;
    }

    pub fn stored(&mut self, latency: Duration, engine_time: Option<Duration>) {
        self.latency_millis.push(latency.as_secs_f32() * 1e3);
        self.engine_micros.extend(engine_time.map(|time| time.as_secs_f32() * 1e6));
    }

    /// The sums that need no look at the store.
    pub fn sums(&self) -> Sums {
        let [readings, rollups, health] = [&self.readings, &self.rollups, &self.health].map(|it| it.totals);
        let mut sums = Sums::default();
        for (sum, value) in [
            (Sum::Readings, readings.mutations),
            (Sum::ReadingBytes, readings.changed_bytes),
            (Sum::ReadingItemBytes, readings.item_bytes),
            (Sum::RollupItemBytes, rollups.item_bytes),
            (Sum::HealthChecks, health.mutations),
            (Sum::HealthItemBytes, health.item_bytes),
            (Sum::NetworkBytes, self.network_bytes),
            (Sum::WrittenBytes, self.written_bytes),
            (Sum::Conflicts, readings.cas_conflicts + rollups.cas_conflicts + health.cas_conflicts),
            (Sum::Rejected, readings.rejected),
        ] {
            sums[sum] = value as f64;
        }
        sums
    }
}

impl Sums {
    /// These, and `other` so many times.
    pub fn plus(self, other: Self, times: f64) -> Self {
        Self(array::from_fn(|index| self.0[index] + other.0[index] * times))
    }

    /// The item bytes of all writers.
    pub fn all_item_bytes(&self) -> f64 {
        self[Sum::ReadingItemBytes] + self[Sum::RollupItemBytes] + self[Sum::HealthItemBytes]
    }
}

impl Index<Sum> for Sums {
    type Output = f64;

    fn index(&self, sum: Sum) -> &f64 {
        &self.0[sum as usize]
    }
}

impl IndexMut<Sum> for Sums {
    fn index_mut(&mut self, sum: Sum) -> &mut f64 {
        &mut self.0[sum as usize]
    }
}

//! The simulated network, and the health checks that cross it beside the readings.

use std::time::Duration;

use fastrand::Rng;

/// What lies between a writer and the store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Network {
    /// The time there and back for a small message.
    pub round_trip: Duration,
    /// The speed of each writer's link. It must be above zero.
    pub megabits_a_second: f64,
    /// The share of requests and replies that a blip holds up, from 0 to 1.
    pub blip_rate: f64,
    /// How long a blip holds one up.
    pub blip: Duration,
}

/// The second writer of a device's document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HealthChecks {
    /// The time between two, counted from the device's first reading; zero for none.
    pub every: Duration,
    /// The width of the window around its due time in which each starts. As wide as `every`, it makes the
    /// checks independent of the readings.
    pub jitter: Duration,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            round_trip: Duration::from_millis(2),
            megabits_a_second: 1000.0,
            blip_rate: 0.01,
            blip: Duration::from_secs(3),
        }
    }
}

impl Default for HealthChecks {
    fn default() -> Self {
        Self { every: Duration::from_secs(5 * 60), jitter: Duration::from_secs(4) }
    }
}

impl Network {
    /// How long one message takes.
    pub(super) fn trip(&self, bytes: usize, rng: &mut Rng) -> Duration {
        let transfer = Duration::from_nanos((bytes as f64 * 8000.0 / self.megabits_a_second) as u64);
        self.round_trip / 2 + transfer + if rng.f64() < self.blip_rate { self.blip } else { Duration::ZERO }
    }
}

impl HealthChecks {
    /// When the check that is due at `due` starts.
    pub(super) fn start(&self, due: Duration, rng: &mut Rng) -> Duration {
        let window = self.jitter.min(self.every);
        (due + window.mul_f64(rng.f64())).saturating_sub(window / 2)
    }

    /// How many a device has in so much time.
    pub(super) fn count(&self, time: Duration) -> u64 {
        time.as_nanos().checked_div(self.every.as_nanos()).unwrap_or(0) as u64
    }
}

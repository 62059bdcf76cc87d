//! A unit at work: the quantities that drift from one reading to the next.

use std::time::Duration;

use fastrand::Rng;

use super::clock::{Clock, Instant, Tick};
use super::numbers::{between, chance, noise};
use super::{Fleet, FleetReading, FleetStyle, FleetUnit, text};

const FIRMWARES: [&str; 3] = ["2.3.9", "2.4.0", "2.4.1"];
const CHATTY_INTERVAL_SECONDS: u64 = 60;
const UNITS_A_SITE: u32 = 20;
/// Room for a reading of natural size.
const USUAL_BYTES: usize = 320;

#[derive(Clone, Debug)]
pub struct Sensor {
    pub unit: FleetUnit,
    style: FleetStyle,
    sample_bytes: Option<usize>,
    /// It reports at the ticks that leave `phase` when divided by `period`.
    pub period: u64,
    pub phase: u64,
    mean_temperature: f64,
    pub humidity: f64,
    pub pressure: f64,
    pub battery: f64,
    pub lat: f64,
    pub lon: f64,
    pub speed: f64,
}

/// The quantities that are drawn afresh for each reading.
pub struct Sample<'a> {
    pub ts: Instant<'a>,
    pub temperature: f64,
    pub signal: i32,
    pub status: &'static str,
}

impl Sensor {
    pub fn new(number: u32, fleet: &Fleet, clock: Clock, rng: &mut Rng) -> Self {
        let is_chatty = number < fleet.chatty;
        let usual = fleet.interval_seconds();
        let seconds = if is_chatty { usual.min(CHATTY_INTERVAL_SECONDS) } else { usual };
        let period = seconds / clock.tick_seconds;
        let firmware = FIRMWARES[usize::from(rng.u8(..FIRMWARES.len() as u8))];
        let phase = rng.u64(..period);
        let mean_temperature = between(rng, 12.0, 28.0);
        let unit = FleetUnit {
            number,
            serial: match fleet.style {
                FleetStyle::Regular => format!("SN-{number:06}"),
                // Multiplying by an odd number scatters the names and keeps them distinct.
                FleetStyle::Irregular => format!("node-{:08x}", number.wrapping_mul(0x9e37_79b1)),
            },
            site: format!("b{:03}", number / UNITS_A_SITE),
            firmware,
            signal_strength: rng.i32(-95..=-55),
            is_chatty,
            interval: Duration::from_secs(seconds),
            readings: clock.ticks.saturating_sub(phase).div_ceil(period),
        };
        Self {
            unit,
            style: fleet.style,
            sample_bytes: fleet.sample_bytes.map(|bytes| bytes.max(Fleet::MIN_SAMPLE_BYTES)),
            period,
            phase,
            mean_temperature,
            humidity: between(rng, 30.0, 70.0),
            pressure: between(rng, 995.0, 1025.0),
            battery: between(rng, 3.8, 4.2),
            lat: between(rng, 43.0, 54.0),
            lon: between(rng, -2.0, 18.0),
            speed: 0.0,
        }
    }

    pub fn report(&mut self, tick: &Tick, rng: &mut Rng) -> FleetReading {
        let sample = self.measure(tick, rng);
        let mut json = String::with_capacity(USUAL_BYTES.max(self.sample_bytes.unwrap_or(0)));
        // The filler has numbers of its own, so that the size does not change the measurements.
        let filler = &mut Rng::with_seed(!rng.get_seed()).fork();
        match (self.style, self.sample_bytes) {
            (FleetStyle::Regular, None) => self.write_regular(&mut json, &sample),
            (FleetStyle::Regular, Some(bytes)) => self
                .write_regular(&mut json, &sample)
                .and_then(|()| text::resize(&mut json, bytes, &sample, filler)),
            (FleetStyle::Irregular, bytes) => self
                .write_irregular(&mut json, &sample, rng)
                .map(|()| _ = text::fill(&mut json, bytes.unwrap_or(0), filler)),
        }
        .expect("writing to a String cannot fail");
        let FleetUnit { number, serial, .. } = &self.unit;
        FleetReading { device: serial.clone(), unit: *number, time: sample.ts.timestamp(), json }
    }

    /// Uses up the random numbers of a report, in the quickest way.
    pub fn skip(&mut self, tick: &Tick, rng: &mut Rng) {
        match self.style {
            FleetStyle::Regular => _ = self.measure(tick, rng),
            FleetStyle::Irregular => _ = self.report(tick, rng),
        }
    }

    fn measure<'a>(&mut self, tick: &'a Tick, rng: &mut Rng) -> Sample<'a> {
        self.drift(rng);
        let (temperature, status) = if chance(rng, 0.001) {
            (between(rng, 100.01, 140.0), "alarm")
        } else {
            let status = if self.battery < 3.4 { "low" } else { "ok" };
            (self.mean_temperature + tick.warmth + noise(rng, 0.3), status)
        };
        let ts = Instant { tick, millis: rng.u32(..tick.delays) };
        Sample { ts, temperature, signal: self.unit.signal_strength + rng.i32(-3..=3), status }
    }

    fn drift(&mut self, rng: &mut Rng) {
        self.humidity = (self.humidity + noise(rng, 0.6)).clamp(5.0, 99.0);
        self.pressure += noise(rng, 0.15);
        self.battery = if self.battery < 3.3 { 4.2 } else { self.battery - between(rng, 0.0, 0.0012) };
        if chance(rng, 0.08) {
            self.speed = if chance(rng, 0.3) { between(rng, 20.0, 110.0) } else { 0.0 };
        }
        if self.speed > 0.0 {
            let stride = 0.001 * (self.unit.interval.as_secs_f64() / 60.0).min(60.0);
            self.speed = (self.speed + noise(rng, 4.0)).max(1.0);
            self.lat += noise(rng, stride);
            self.lon += noise(rng, stride);
        }
    }
}

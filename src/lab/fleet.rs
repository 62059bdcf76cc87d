//! A seeded generator of sensor readings, in the order in which a fleet would send them.

use std::f64::consts::TAU;
use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

const MINUTES_A_DAY: u64 = 24 * 60;
const USUAL_PERIOD_MINUTES: u64 = 15;
const FIRMWARES: [&str; 3] = ["2.3.9", "2.4.0", "2.4.1"];
const NOTE_WORDS: [&str; 16] = [
    "door",
    "left",
    "open",
    "filter",
    "replaced",
    "after",
    "reset",
    "probe",
    "reads",
    "high",
    "Kühlraum",
    "dock",
    "cable",
    "loose",
    r#"\"north\""#,
    "checked",
];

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
    /// How many units there are. Each reports every 15 minutes.
    pub units: u32,
    /// How many of the units report every minute instead.
    pub chatty: u32,
    /// How long the fleet runs, from [`Fleet::START`].
    pub days: f64,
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
    /// A JSON object on one line, with no line end.
    pub json: String,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { units: 2100, chatty: 40, days: 7.0, seed: 1, style: FleetStyle::Regular }
    }
}

impl Fleet {
    /// When every fleet starts: 2026-12-01T00:00:00Z.
    pub const START: Timestamp = Timestamp::constant(1_796_083_200, 0);

    /// The readings in arrival order, generated as they are asked for.
    pub fn readings(&self) -> impl Iterator<Item = FleetReading> + use<> {
        let style = self.style;
        let mut rng = Rng::with_seed(self.seed);
        let mut units: Vec<Unit> =
            (0..self.units).map(|number| Unit::new(number, number < self.chatty, style, &mut rng)).collect();
        let minutes = (self.days * MINUTES_A_DAY as f64).round() as u64;
        (0..minutes).map_while(Minute::new).flat_map(move |minute| {
            let due = units.iter_mut().filter(|unit| minute.number % unit.period == unit.phase);
            due.map(|unit| unit.report(&minute, style, &mut rng)).collect::<Vec<_>>()
        })
    }

    /// Writes the readings as JSON Lines and returns how many there were.
    pub fn write_to(&self, out: impl Write) -> io::Result<u64> {
        let mut out = BufWriter::with_capacity(1 << 20, out);
        let mut count = 0;
        for reading in self.readings() {
            out.write_all(reading.json.as_bytes())?;
            out.write_all(b"\n")?;
            count += 1;
        }
        out.flush()?;
        Ok(count)
    }
}

/// What all the readings of one minute share.
struct Minute {
    number: u64,
    /// The timestamp as far as its minutes.
    text: String,
    /// How far the time of day moves every temperature.
    warmth: f64,
}

impl Minute {
    /// `None` past the end of the calendar.
    fn new(number: u64) -> Option<Self> {
        let start = Fleet::START.checked_add(SignedDuration::from_mins(number as i64)).ok()?;
        let warmth = 5.0 * (TAU * (number % MINUTES_A_DAY) as f64 / MINUTES_A_DAY as f64).sin();
        Some(Self { number, text: start.strftime("%Y-%m-%dT%H:%M").to_string(), warmth })
    }
}

/// A unit's fixed traits, and the quantities that drift from one reading to the next.
struct Unit {
    number: u32,
    name: String,
    firmware: &'static str,
    period: u64,
    phase: u64,
    mean_temperature: f64,
    mean_signal: i32,
    humidity: f64,
    pressure: f64,
    battery: f64,
    lat: f64,
    lon: f64,
    speed: f64,
}

/// The quantities that are drawn afresh for each reading.
struct Sample<'a> {
    ts: Instant<'a>,
    temperature: f64,
    signal: i32,
    status: &'static str,
}

impl Unit {
    fn new(number: u32, chatty: bool, style: FleetStyle, rng: &mut Rng) -> Self {
        let period = if chatty { 1 } else { USUAL_PERIOD_MINUTES };
        Self {
            number,
            name: match style {
                FleetStyle::Regular => format!("SN-{number:06}"),
                // Multiplying by an odd number scatters the names and keeps them distinct.
                FleetStyle::Irregular => format!("node-{:08x}", number.wrapping_mul(0x9e37_79b1)),
            },
            firmware: FIRMWARES[usize::from(rng.u8(..FIRMWARES.len() as u8))],
            period,
            phase: rng.u64(..period),
            mean_temperature: between(rng, 12.0, 28.0),
            mean_signal: rng.i32(-95..=-55),
            humidity: between(rng, 30.0, 70.0),
            pressure: between(rng, 995.0, 1025.0),
            battery: between(rng, 3.8, 4.2),
            lat: between(rng, 43.0, 54.0),
            lon: between(rng, -2.0, 18.0),
            speed: 0.0,
        }
    }

    fn report(&mut self, minute: &Minute, style: FleetStyle, rng: &mut Rng) -> FleetReading {
        self.drift(rng);
        let (temperature, status) = if chance(rng, 0.001) {
            (between(rng, 100.01, 140.0), "alarm")
        } else {
            let status = if self.battery < 3.4 { "low" } else { "ok" };
            (self.mean_temperature + minute.warmth + noise(rng, 0.3), status)
        };
        let ts = Instant { minute: &minute.text, millis: rng.u32(..4000) };
        let sample = Sample { ts, temperature, signal: self.mean_signal + rng.i32(-3..=3), status };
        let mut json = String::with_capacity(320);
        match style {
            FleetStyle::Regular => self.write_regular(&mut json, &sample),
            FleetStyle::Irregular => self.write_irregular(&mut json, &sample, rng),
        }
        .expect("writing to a String cannot fail");
        FleetReading { device: self.name.clone(), json }
    }

    fn drift(&mut self, rng: &mut Rng) {
        self.humidity = (self.humidity + noise(rng, 0.6)).clamp(5.0, 99.0);
        self.pressure += noise(rng, 0.15);
        self.battery = if self.battery < 3.3 { 4.2 } else { self.battery - between(rng, 0.0, 0.0012) };
        if chance(rng, 0.08) {
            self.speed = if chance(rng, 0.3) { between(rng, 20.0, 110.0) } else { 0.0 };
        }
        if self.speed > 0.0 {
            let stride = 0.001 * self.period as f64;
            self.speed = (self.speed + noise(rng, 4.0)).max(1.0);
            self.lat += noise(rng, stride);
            self.lon += noise(rng, stride);
        }
    }

    fn write_regular(&self, out: &mut String, sample: &Sample) -> fmt::Result {
        let Sample { ts, temperature, signal, status } = sample;
        write!(out, r#"{{"serial":"{}","ts":"{ts}","temperature":{}"#, self.name, short(*temperature, 2))?;
        write!(out, r#","humidity":{},"pressure":{}"#, short(self.humidity, 1), short(self.pressure, 1))?;
        write!(out, r#","battery":{},"signalStrength":{signal}"#, short(self.battery, 3))?;
        write!(out, r#","lat":{},"lon":{}"#, padded(self.lat, 5), padded(self.lon, 5))?;
        write!(out, r#","speed":{},"status":"{status}""#, short(self.speed, 1))?;
        write!(out, r#","firmware":"{}","site":"b{:03}"}}"#, self.firmware, self.number / 20)
    }

    fn write_irregular(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        match self.number % 3 {
            0 => self.write_climate_sensor(out, sample, rng)?,
            1 => self.write_tracker(out, sample, rng)?,
            _ => self.write_cold_store(out, sample, rng)?,
        }
        if chance(rng, 0.02) {
            out.push_str(r#","note":""#);
            for _ in 0..rng.u8(2..9) {
                write!(out, "{} ", NOTE_WORDS[usize::from(rng.u8(..NOTE_WORDS.len() as u8))])?;
            }
            write!(out, r#"(job {})""#, rng.u32(..100_000))?;
        }
        out.write_char('}')
    }

    fn write_climate_sensor(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        write!(out, r#"{{"deviceId":"{}","ts":"{}","model":"climate-2""#, self.name, sample.ts)?;
        write!(out, r#","env":{{"tempC":{},"rh":"#, short(sample.temperature, 2))?;
        if chance(rng, 0.03) {
            out.push_str("null");
        } else {
            write!(out, "{}", short(self.humidity, 1))?;
        }
        if chance(rng, 0.8) {
            write!(out, r#","hPa":{}"#, padded(self.pressure, 2))?;
        }
        write!(out, r#"}},"power":{{"volts":{},"low":{}}}"#, short(self.battery, 3), self.battery < 3.4)?;
        write!(out, r#","radio":{{"rssi":{},"band":"eu868"}},"fw":"{}""#, sample.signal, self.firmware)
    }

    fn write_tracker(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        write!(out, r#"{{"ts":"{}","model":"tracker-5","deviceId":"{}","gps":"#, sample.ts, self.name)?;
        if chance(rng, 0.05) {
            out.push_str("null");
        } else {
            write!(out, r#"{{"fix":{{"lat":{},"lng":{}}}"#, short(self.lat, 6), short(self.lon, 6))?;
            write!(out, r#","sats":{}}}"#, rng.u8(4..13))?;
        }
        if self.speed > 0.0 {
            write!(out, r#","motion":{{"kmh":{},"heading":{}}}"#, short(self.speed, 1), rng.u16(..360))?;
        }
        write!(out, r#","mV":{},"state":"{}","rssi":"#, (self.battery * 1000.0) as u32, sample.status)?;
        if chance(rng, 0.01) { out.write_str(r#""n/a""#) } else { write!(out, "{}", sample.signal) }
    }

    fn write_cold_store(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        write!(out, r#"{{"model":"cold-1","fw":"{}","deviceId":"{}","probes":["#, self.firmware, self.name)?;
        for probe in 0..rng.u8(..5) {
            let separator = if probe == 0 { "" } else { "," };
            write!(out, "{separator}{}", short(sample.temperature - 30.0 + noise(rng, 0.2), 1))?;
        }
        write!(out, r#"],"doorOpen":{},"location":{{"zone":"z{}"}}"#, chance(rng, 0.1), self.number / 50)?;
        let quote = if chance(rng, 0.01) { "\"" } else { "" };
        write!(out, r#","volts":{quote}{}{quote}"#, short(self.battery, 2))?;
        if sample.status != "ok" {
            write!(out, r#","alerts":[{{"kind":"{}","level":{}}}]"#, sample.status, rng.u8(1..4))?;
        }
        write!(out, r#","ts":"{}""#, sample.ts)
    }
}

/// A moment within a minute, displayed in RFC 3339.
struct Instant<'a> {
    minute: &'a str,
    millis: u32,
}

impl Display for Instant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{:02}.{:03}Z", self.minute, self.millis / 1000, self.millis % 1000)
    }
}

/// A rounded number, displayed from integers because that is far quicker than displaying a float.
struct Decimal {
    scaled: i64,
    places: u32,
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.scaled < 0 { "-" } else { "" };
        let (magnitude, one) = (self.scaled.unsigned_abs(), 10u64.pow(self.places));
        write!(f, "{sign}{}.{:02$}", magnitude / one, magnitude % one, self.places as usize)
    }
}

/// `value` with exactly `places` decimals.
fn padded(value: f64, places: u32) -> Decimal {
    Decimal { scaled: (value * f64::from(10u32.pow(places))).round() as i64, places }
}

/// `value` with one to `places` decimals and no needless zeros.
fn short(value: f64, places: u32) -> Decimal {
    let mut decimal = padded(value, places);
    while decimal.places > 1 && decimal.scaled % 10 == 0 {
        decimal = Decimal { scaled: decimal.scaled / 10, places: decimal.places - 1 };
    }
    decimal
}

fn chance(rng: &mut Rng, probability: f64) -> bool {
    rng.f64() < probability
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Normally distributed around zero, by the Box-Muller transform.
fn noise(rng: &mut Rng, deviation: f64) -> f64 {
    deviation * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;

    fn small(style: FleetStyle) -> Fleet {
        Fleet { units: 30, chatty: 2, days: 1.0, seed: 7, style }
    }

    #[test]
    fn readings_are_json_that_names_its_device_and_arrives_minute_by_minute() {
        for (style, device_field) in [(FleetStyle::Regular, "serial"), (FleetStyle::Irregular, "deviceId")] {
            let mut minutes = Vec::new();
            for reading in small(style).readings() {
                let json: Value = serde_json::from_str(&reading.json).unwrap();
                assert_eq!(json[device_field], reading.device);
                let ts: Timestamp = json["ts"].as_str().unwrap().parse().unwrap();
                minutes.push(ts.duration_since(Fleet::START).as_mins());
            }
            assert_eq!(minutes.len(), 2 * 1440 + 28 * 96);
            assert!(minutes.is_sorted());
            assert_eq!((minutes.first(), minutes.last()), (Some(&0), Some(&1439)));
        }
    }

    #[test]
    fn the_seed_settles_the_bytes() {
        let bytes = |seed| {
            let mut out = Vec::new();
            Fleet { seed, ..small(FleetStyle::Irregular) }.write_to(&mut out).unwrap();
            out
        };
        assert!(bytes(1) == bytes(1));
        assert!(bytes(1) != bytes(2));
    }

    #[test]
    fn only_the_irregular_style_varies_its_fields() {
        let field_sets = |style| {
            let objects = small(style).readings().map(|r| serde_json::from_str::<Value>(&r.json).unwrap());
            let fields = objects.map(|json| json.as_object().unwrap().keys().cloned().collect());
            fields.collect::<HashSet<Vec<String>>>().len()
        };
        assert_eq!(field_sets(FleetStyle::Regular), 1);
        assert!(field_sets(FleetStyle::Irregular) > 6);
    }

    #[test]
    fn decimals_are_spelled_as_asked() {
        assert_eq!(short(12.0, 2).to_string(), "12.0");
        assert_eq!(short(-0.0504, 3).to_string(), "-0.05");
        assert_eq!(padded(1.5, 5).to_string(), "1.50000");
    }
}

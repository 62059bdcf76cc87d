//! The JSON of a reading.

use std::fmt::{self, Write as _};

use fastrand::Rng;

use super::Fleet;
use super::numbers::{chance, noise, padded, short};
use super::sensor::{Sample, Sensor};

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

/// The member that makes up a reading's size, as far as its value.
const FILLER: &str = r#","x":""#;
/// The size of `{"ts":"2026-12-01T00:00:00.000Z"}`.
pub const SMALLEST_DATED_BYTES: usize = 33;

impl Sensor {
    /// Most of a fleet's time goes here, so it is spelled without the formatting machinery.
    pub fn write_regular(&self, out: &mut String, sample: &Sample) -> fmt::Result {
        out.extend([r#"{"serial":""#, &self.unit.serial, r#"","ts":""#]);
        sample.ts.write_to(out)?;
        let numbers = [
            (r#"","temperature":"#, short(sample.temperature, 2)),
            (r#","humidity":"#, short(self.humidity, 1)),
            (r#","pressure":"#, short(self.pressure, 1)),
            (r#","battery":"#, short(self.battery, 3)),
            (r#","signalStrength":"#, padded(sample.signal.into(), 0)),
            (r#","lat":"#, padded(self.lat, 5)),
            (r#","lon":"#, padded(self.lon, 5)),
            (r#","speed":"#, short(self.speed, 1)),
        ];
        for (name, number) in numbers {
            out.push_str(name);
            number.write_to(out)?;
        }
        out.extend([r#","status":""#, sample.status, r#"","firmware":""#, self.unit.firmware]);
        out.extend([r#"","site":""#, &self.unit.site, r#""}"#]);
        Ok(())
    }

    pub fn write_irregular(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        match self.unit.number % 3 {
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
        write!(out, r#"{{"deviceId":"{}","ts":"{}","model":"climate-2""#, self.unit.serial, sample.ts)?;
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
        write!(out, r#","radio":{{"rssi":{},"band":"eu868"}},"fw":"{}""#, sample.signal, self.unit.firmware)
    }

    fn write_tracker(&self, out: &mut String, sample: &Sample, rng: &mut Rng) -> fmt::Result {
        write!(
            out,
            r#"{{"ts":"{}","model":"tracker-5","deviceId":"{}","gps":"#,
            sample.ts, self.unit.serial
        )?;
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
        write!(
            out,
            r#"{{"model":"cold-1","fw":"{}","deviceId":"{}","probes":["#,
            self.unit.firmware, self.unit.serial
        )?;
        for probe in 0..rng.u8(..5) {
            let separator = if probe == 0 { "" } else { "," };
            write!(out, "{separator}{}", short(sample.temperature - 30.0 + noise(rng, 0.2), 1))?;
        }
        write!(
            out,
            r#"],"doorOpen":{},"location":{{"zone":"z{}"}}"#,
            chance(rng, 0.1),
            self.unit.number / 50
        )?;
        let quote = if chance(rng, 0.01) { "\"" } else { "" };
        write!(out, r#","volts":{quote}{}{quote}"#, short(self.battery, 2))?;
        if sample.status != "ok" {
            write!(out, r#","alerts":[{{"kind":"{}","level":{}}}]"#, sample.status, rng.u8(1..4))?;
        }
        write!(out, r#","ts":"{}""#, sample.ts)
    }
}

/// The fields that regular readings of a size may have, in their order.
pub fn columns(bytes: Option<usize>) -> Vec<&'static str> {
    const NATURAL: &str =
        "serial,ts,temperature,humidity,pressure,battery,signalStrength,lat,lon,speed,status,firmware,site";
    match bytes {
        None => NATURAL.split(',').collect(),
        Some(..SMALLEST_DATED_BYTES) => vec!["t"],
        Some(_) => NATURAL.split(',').chain(["x"]).collect(),
    }
}

/// Makes a regular reading exactly `bytes` long, by dropping its last fields and adding a filler.
pub fn resize(json: &mut String, bytes: usize, sample: &Sample, rng: &mut Rng) -> fmt::Result {
    let room = bytes.saturating_sub(FILLER.len() + 2);
    // No value has a comma, so each field ends at one or at the closing brace.
    let ends = json.match_indices([',', '}']).map(|(end, _)| end);
    // The time is the second field, and worth more than the first.
    if let Some(end) = ends.skip(1).take_while(|&end| end <= room).last() {
        json.truncate(end);
        json.push('}');
        fill(json, bytes, rng);
        return Ok(());
    }
    json.clear();
    if bytes < SMALLEST_DATED_BYTES {
        let most = if bytes > Fleet::MIN_SAMPLE_BYTES { 99.9 } else { 9.9 };
        write!(json, r#"{{"t":{}"#, padded(sample.temperature.clamp(0.0, most), 1))?;
        json.extend((json.len() + 1..bytes).map(|_| rng.digit(10)));
        return json.write_char('}');
    }
    write!(json, r#"{{"ts":"{}"}}"#, sample.ts)?;
    if !fill(json, bytes, rng) {
        json.insert_str(json.len() - r#"Z"}"#.len(), &"0".repeat(bytes.saturating_sub(json.len())));
    }
    Ok(())
}

/// Grows an object to `bytes` with a member of random hex digits, if there is room for one.
pub fn fill(json: &mut String, bytes: usize, rng: &mut Rng) -> bool {
    let Some(digits) = bytes.checked_sub(json.len() + FILLER.len() + 1) else { return false };
    json.pop();
    json.push_str(FILLER);
    json.extend((0..digits).map(|_| rng.digit(16)));
    json.push_str("\"}");
    true
}

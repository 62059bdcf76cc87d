//! Random quantities, and their spelling.

use std::f64::consts::TAU;
use std::fmt::{self, Display};

use fastrand::Rng;

/// A rounded number, displayed from integers because that is far quicker than displaying a float.
pub struct Decimal {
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
pub fn padded(value: f64, places: u32) -> Decimal {
    Decimal { scaled: (value * f64::from(10u32.pow(places))).round() as i64, places }
}

/// `value` with one to `places` decimals and no needless zeros.
pub fn short(value: f64, places: u32) -> Decimal {
    let mut decimal = padded(value, places);
    while decimal.places > 1 && decimal.scaled % 10 == 0 {
        decimal = Decimal { scaled: decimal.scaled / 10, places: decimal.places - 1 };
    }
    decimal
}

pub fn chance(rng: &mut Rng, probability: f64) -> bool {
    rng.f64() < probability
}

pub fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Normally distributed around zero, by the Box-Muller transform.
pub fn noise(rng: &mut Rng, deviation: f64) -> f64 {
    deviation * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_spelled_as_asked() {
        assert_eq!(short(12.0, 2).to_string(), "12.0");
        assert_eq!(short(-0.0504, 3).to_string(), "-0.05");
        assert_eq!(padded(1.5, 5).to_string(), "1.50000");
    }
}

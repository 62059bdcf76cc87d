//! Random quantities, and their spelling.

use std::f64::consts::TAU;
use std::fmt::{self, Display};

use fastrand::Rng;

/// A rounded number, displayed from integers because that is far quicker than displaying a float.
pub struct Decimal {
    scaled: i64,
    places: u32,
}

impl Decimal {
    #[inline]
    pub fn write_to(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.scaled.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.places as usize));
        if self.scaled < 0 {
            out.write_char('-')?;
        }
        out.write_str(if whole.is_empty() { "0" } else { whole })?;
        if self.places > 0 {
            out.write_char('.')?;
        }
        (fraction.len()..self.places as usize).try_for_each(|_| out.write_char('0'))?;
        out.write_str(fraction)
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_to(f)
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

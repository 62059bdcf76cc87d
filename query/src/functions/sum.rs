//! Sums and moments that hardly depend on the order of their terms.

use crate::Value;

/// A decimal of up to this many places, and below [`MAX_EXACT`], is summed exactly.
const PLACES: u32 = 9;
const UNITS: i128 = 10_i128.pow(PLACES);
const MAX_EXACT: f64 = 1e6;

/// The state of SUM and AVG. Integers and short decimals, which is what sensors report, are summed exactly, so rows
/// and vectors in any order give one answer. The sum of other numbers is compensated.
#[derive(Clone, Copy, Debug, Default)]
// Every accumulator is as large as this, and there may be millions.
#[repr(Rust, packed(8))]
pub struct Sum {
    /// How many numbers there have been.
    pub count: u64,
    /// In billionths. That leaves room for billions of the largest integers.
    exact: i128,
    floats: f64,
    /// What rounding has taken from `floats`.
    lost: f64,
}

impl Sum {
    /// Ignores a value that is not a number.
    #[inline]
    pub fn add(&mut self, value: &Value) {
        match *value {
            Value::Int(number) => self.add_exact(i128::from(number) * UNITS),
            Value::Float(number) => {
                let units = (number * UNITS as f64 + 0.5_f64.copysign(number)) as i64;
                if Self::is_small(number) && units as f64 / UNITS as f64 == number {
                    self.add_exact(units.into());
                } else {
                    self.add_float(number);
                }
            }
            _ => return,
        }
        self.count += 1;
    }

    /// Whether decimals of this scale, none further from zero than `largest`, may be given to [`Self::of_decimals`].
    pub fn takes_decimals(scale: u32, largest: f64) -> bool {
        scale == 0 || scale <= PLACES && largest < MAX_EXACT
    }

    /// Whether a number adds the same as a float that it would as an integer, if it is one.
    #[inline]
    pub(crate) fn is_small(number: f64) -> bool {
        number.abs() < MAX_EXACT
    }

    /// The sum of `count` decimals whose digits add up to `digits`.
    pub fn of_decimals(count: u64, digits: i128, scale: u32) -> Self {
        Self { count, exact: digits * 10_i128.pow(PLACES - scale), ..Self::default() }
    }

    /// Goes on from a [`Self::total`] as JSON has it. A decimal is taken exactly, however large.
    pub fn resume(total: &Value, count: u64) -> Self {
        let mut sum = Self::default();
        let text = total.to_string();
        let (whole, places) = text.split_once('.').unwrap_or((&text, ""));
        match format!("{whole}{places}").parse::<i64>() {
            Ok(digits) if places.len() <= PLACES as usize => {
                return Self::of_decimals(count, digits.into(), places.len() as u32);
            }
            // JSON has infinities and NaN as strings.
            _ => sum.add_float(text.trim_matches('"').parse().unwrap_or_default()),
        }
        Self { count, ..sum }
    }

    #[inline]
    fn add_exact(&mut self, units: i128) {
        match self.exact.checked_add(units) {
            Some(sum) => self.exact = sum,
            None => self.add_float(units as f64 / UNITS as f64),
        }
    }

    /// Knuth's two-sum.
    #[inline]
    fn add_float(&mut self, number: f64) {
        let sum = self.floats + number;
        let taken = sum - self.floats;
        self.lost += (self.floats - (sum - taken)) + (number - taken);
        self.floats = sum;
    }

    /// Adds the numbers of another.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.add_exact(other.exact);
        self.add_float(other.floats);
        self.lost += other.lost;
    }

    /// The state, as values from which [`Self::restore`] makes it again.
    pub fn save(&self) -> [Value; 5] {
        let [count, high, low] =
            [self.count as i64, (self.exact >> 64) as i64, self.exact as i64].map(Value::Int);
        [count, high, low, self.floats.into(), self.lost.into()]
    }

    /// The opposite of [`Self::save`].
    pub fn restore(saved: &[Value]) -> Self {
        use Value::{Float, Int};
        let &[Int(count), Int(high), Int(low), Float(floats), Float(lost)] = saved else {
            return Self::default();
        };
        Self { count: count as u64, exact: i128::from(high) << 64 | i128::from(low as u64), floats, lost }
    }

    /// Zero if there were no numbers.
    pub fn total(&self) -> Value {
        match i64::try_from(self.exact / UNITS) {
            Ok(total) if self.exact % UNITS == 0 && self.floats == 0.0 && self.lost == 0.0 => {
                Value::Int(total)
            }
            _ => Value::Float(self.as_f64()),
        }
    }

    /// NULL if there were no numbers.
    pub fn mean(&self) -> Value {
        if self.count == 0 { Value::Null } else { Value::Float(self.as_f64() / self.count as f64) }
    }

    fn as_f64(mut self) -> f64 {
        // Without its trailing zeros the sum is likely to be a float exactly, so that the quotient is rounded once.
        let is_long = self.exact.unsigned_abs() >= 1 << f64::MANTISSA_DIGITS;
        let zeros =
            (1..=PLACES).take_while(|&zeros| is_long && self.exact % 10_i128.pow(zeros) == 0).count() as u32;
        self.add_float((self.exact / 10_i128.pow(zeros)) as f64 / 10_i128.pow(PLACES - zeros) as f64);
        if self.floats.is_finite() { self.floats + self.lost } else { self.floats }
    }
}

impl<'a> FromIterator<&'a Value> for Sum {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(values: I) -> Self {
        let mut sum = Self::default();
        values.into_iter().for_each(|value| sum.add(value));
        sum
    }
}

/// The state of the variances, after Welford and Chan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub count: u64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
}

impl Moments {
    #[inline]
    pub fn add(&mut self, number: f64) {
        self.count += 1;
        let distance = number - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (number - self.mean);
    }

    /// The state, as values from which [`Self::restore`] makes it again.
    pub fn save(&self) -> [Value; 3] {
        [Value::Int(self.count as i64), self.mean.into(), self.squares.into()]
    }

    /// The opposite of [`Self::save`].
    pub fn restore(saved: &[Value]) -> Self {
        let &[Value::Int(count), Value::Float(mean), Value::Float(squares)] = saved else {
            return Self::default();
        };
        Self { count: count as u64, mean, squares }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let share = other.count as f64 / (self.count + other.count) as f64;
            let distance = other.mean - self.mean;
            self.squares += other.squares + distance * distance * self.count as f64 * share;
            self.mean += distance * share;
            self.count += other.count;
        }
    }
}

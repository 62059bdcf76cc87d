//! Sums and moments that hardly depend on the order of their terms.

use crate::Value;

/// The state of SUM and AVG: an exact sum of the integers, and a compensated one of the other numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub count: u64,
    integers: i128,
    floats: f64,
    /// What rounding has taken from `floats`.
    lost: f64,
}

impl Sum {
    /// Ignores a value that is not a number.
    #[inline]
    pub fn add(&mut self, value: &Value) {
        match *value {
            Value::Int(number) => self.integers += i128::from(number),
            Value::Float(number) => self.add_float(number),
            _ => return,
        }
        self.count += 1;
    }

    /// Knuth's two-sum.
    #[inline]
    fn add_float(&mut self, number: f64) {
        let sum = self.floats + number;
        let taken = sum - self.floats;
        self.lost += (self.floats - (sum - taken)) + (number - taken);
        self.floats = sum;
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.integers += other.integers;
        self.add_float(other.floats);
        self.lost += other.lost;
    }

    /// Zero if there were no numbers.
    pub fn total(&self) -> Value {
        match i64::try_from(self.integers) {
            Ok(total) if self.floats == 0.0 && self.lost == 0.0 => Value::Int(total),
            _ => Value::Float(self.as_f64()),
        }
    }

    /// NULL if there were no numbers.
    pub fn mean(&self) -> Value {
        if self.count == 0 { Value::Null } else { Value::Float(self.as_f64() / self.count as f64) }
    }

    fn as_f64(mut self) -> f64 {
        self.add_float(self.integers as f64);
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
    mean: f64,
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

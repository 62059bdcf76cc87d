//! Couchbase's order of all values.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{Object, Value};

impl Value {
    /// The position of the value's type in the collation.
    #[inline]
    pub(crate) fn rank(&self) -> u8 {
        match self {
            Self::Missing => 0,
            Self::Null => 1,
            Self::Bool(_) => 2,
            Self::Int(_) | Self::Float(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
            Self::Binary(_) => 7,
        }
    }
}

/// NaN comes before every other number.
#[inline]
fn floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// Exact, even where the integer has more digits than a float holds.
#[inline]
fn integer_and_float(a: i64, b: f64) -> Ordering {
    floats(a as f64, b).then_with(|| i128::from(a).cmp(&(b as i128)))
}

/// By number of fields, and then field by field in order of name, where lacking one comes first.
fn objects(a: &Object, b: &Object) -> Ordering {
    let mut fields = a.iter().zip(b.iter()).map(|(a, b)| b.0.cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    a.len().cmp(&b.len()).then_with(|| fields.find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => floats(*a, *b),
            (Self::Int(a), Self::Float(b)) => integer_and_float(*a, *b),
            (Self::Float(a), Self::Int(b)) => integer_and_float(*b, *a).reverse(),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) => a.cmp(b),
            (Self::Object(a), Self::Object(b)) => objects(a, b),
            (Self::Binary(a), Self::Binary(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Missing | Self::Null => self.rank().hash(state),
            Self::Bool(value) => value.hash(state),
            Self::Int(number) => number.hash(state),
            Self::Float(number) if number.is_nan() => {}
            Self::Float(number) => self.as_i64().unwrap_or(number.to_bits() as i64).hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(array) => array.hash(state),
            Self::Object(object) => object.hash(state),
            Self::Binary(bytes) => bytes.hash(state),
        }
    }
}

//! The values of SQL++: those of JSON, MISSING, and the bytes of a document that is not JSON.

mod collation;
mod needs;
mod object;
mod parse;
mod print;
mod reprint;
pub(crate) mod sortable;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use needs::Needs;
pub use object::Object;
pub(crate) use parse::{EXACT, POWERS_OF_TEN};

/// How many arrays and objects deep a value may go.
pub(crate) const MAX_DEPTH: usize = 256;

/// What a block of the heap takes besides its contents: a count, a capacity and the allocator's own share.
const BLOCK_BYTES: usize = 32;

/// A string that is cheap to clone.
pub type Text = ecow::EcoString;
/// An array that is cheap to clone, and is copied when a clone is changed. It may hold MISSING, which prints as `null`.
pub type Array = ecow::EcoVec<Value>;

/// A value. Its `Eq`, `Ord` and `Hash` are those of ORDER BY and GROUP BY, so MISSING equals MISSING and 1 equals 1.0.
/// It displays as JSON.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// What an absent field has.
    #[default]
    Missing,
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number. It may also be whole.
    Float(f64),
    /// A string.
    String(Text),
    /// An array.
    Array(Array),
    /// An object.
    Object(Object),
    /// Bytes that are not JSON.
    Binary(Arc<Bytes>),
}

impl Value {
    /// Whether it is MISSING.
    #[inline]
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    /// Whether it is neither MISSING nor NULL.
    #[inline]
    pub fn is_valued(&self) -> bool {
        !matches!(self, Self::Missing | Self::Null)
    }

    /// Whether a condition with this value holds.
    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(value) => *value,
            Self::Missing | Self::Null => false,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0 && !number.is_nan(),
            Self::String(text) => !text.is_empty(),
            Self::Array(array) => !array.is_empty(),
            Self::Object(object) => !object.is_empty(),
            Self::Binary(bytes) => !bytes.is_empty(),
        }
    }

    /// What the TYPE function says.
    pub fn type_name(&self) -> &'static str {
        ["missing", "null", "boolean", "number", "string", "array", "object", "binary"][self.rank() as usize]
    }

    /// The number, if it is one.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The number, if it is a whole one that fits.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Float(number) => (number.fract() == 0.0
                && (i64::MIN as f64..i64::MAX as f64).contains(&number))
            .then_some(number as i64),
            _ => None,
        }
    }

    /// The string, if it is one.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The array, if it is one.
    #[inline]
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// The object, if it is one.
    #[inline]
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// An object's field, or MISSING.
    #[inline]
    pub fn field(&self, name: &str) -> &Self {
        self.as_object().and_then(|object| object.get(name)).unwrap_or(&Self::Missing)
    }

    /// An object with these fields.
    pub fn object<N: Into<Text>>(fields: impl IntoIterator<Item = (N, Self)>) -> Self {
        Self::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// Whether both are plainly the same. That takes no time: arrays and objects must be clones of each other.
    #[inline]
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => std::ptr::eq(a.as_slice(), b.as_slice()),
            (Self::Object(a), Self::Object(b)) => std::ptr::eq(a.iter().as_slice(), b.iter().as_slice()),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self == other,
        }
    }

    /// Takes the value's size from `room`. Fails if it is too deep, or leaves no room.
    #[inline]
    pub(crate) fn measure(&self, room: &mut usize, depth: usize) -> Option<()> {
        let own = match self {
            Self::String(text) if text.len() > Text::INLINE_LIMIT => BLOCK_BYTES + text.len(),
            Self::Binary(bytes) => 2 * BLOCK_BYTES + bytes.len(),
            Self::Array(array) => BLOCK_BYTES + (array.capacity() - array.len()) * size_of::<Self>(),
            Self::Object(object) => {
                BLOCK_BYTES + object.iter().map(|(name, _)| name.len().max(size_of::<Text>())).sum::<usize>()
            }
            _ => 0,
        };
        *room = room.saturating_sub(size_of::<Self>() + own);
        match self {
            _ if *room == 0 => None,
            Self::Array(_) | Self::Object(_) => self.measure_parts(room, depth),
            _ => Some(()),
        }
    }

    /// Kept apart, so that a scalar is measured without a call.
    #[inline(never)]
    fn measure_parts(&self, room: &mut usize, depth: usize) -> Option<()> {
        let measure = |part: &Self| part.measure(room, depth.checked_sub(1)?);
        match self {
            Self::Object(object) => object.values().try_for_each(measure),
            _ => self.as_array()?.iter().try_for_each(measure),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $make:expr),* $(,)?) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from(value: $from) -> Self {
                $make(value)
            }
        }
    )*};
}

conversions! {
    bool => Value::Bool,
    i32 => |number: i32| Value::Int(number.into()),
    u32 => |number: u32| Value::Int(number.into()),
    i64 => Value::Int,
    u64 => |number: u64| i64::try_from(number).map_or(Value::Float(number as f64), Value::Int),
    usize => |number: usize| Value::from(number as u64),
    f64 => Value::Float,
    Text => Value::String,
    &str => |text: &str| Value::String(text.into()),
    String => |text: String| Value::String(text.into()),
    Array => Value::Array,
    Vec<Value> => |values: Vec<Value>| Value::Array(values.into()),
    Object => Value::Object,
    Bytes => |bytes: Bytes| Value::Binary(bytes.into()),
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(values: I) -> Self {
        Self::Array(values.into_iter().collect())
    }
}

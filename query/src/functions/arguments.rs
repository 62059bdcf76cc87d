//! A function's arguments. Asking for one of the wrong type ends the call with NULL.

use std::ops::Deref;

use crate::{Array, Error, Object, Value};

/// Why a function ended early.
pub enum Stop {
    Null,
    Failed(Error),
}

pub type Outcome<T = Value> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub trait OrNull<T> {
    /// The content, or else the function's result is NULL.
    fn or_null(self) -> Outcome<T>;
}

impl<T> OrNull<T> for Option<T> {
    #[inline]
    fn or_null(self) -> Outcome<T> {
        self.ok_or(Stop::Null)
    }
}

impl<T, E> OrNull<T> for Result<T, E> {
    #[inline]
    fn or_null(self) -> Outcome<T> {
        self.map_err(|_| Stop::Null)
    }
}

#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a [Value]);

impl<'a> Args<'a> {
    #[inline]
    pub fn str(self, index: usize) -> Outcome<&'a str> {
        self.0[index].as_str().or_null()
    }

    #[inline]
    pub fn number(self, index: usize) -> Outcome<f64> {
        self.0[index].as_f64().or_null()
    }

    /// A whole number. One past the range of `i64` becomes the nearest in it.
    #[inline]
    pub fn integer(self, index: usize) -> Outcome<i64> {
        whole(&self.0[index]).or_null()
    }

    /// A whole number that is not negative.
    pub fn size(self, index: usize) -> Outcome<usize> {
        usize::try_from(self.integer(index)?).or_null()
    }

    pub fn boolean(self, index: usize) -> Outcome<bool> {
        if let Value::Bool(value) = self.0[index] { Ok(value) } else { Err(Stop::Null) }
    }

    #[inline]
    pub fn array(self, index: usize) -> Outcome<&'a Array> {
        self.0[index].as_array().or_null()
    }

    pub fn object(self, index: usize) -> Outcome<&'a Object> {
        self.0[index].as_object().or_null()
    }

    /// An argument that may be left out, read by one of the other methods.
    #[inline]
    pub fn optional<T>(self, index: usize, read: impl Fn(Self, usize) -> Outcome<T>) -> Outcome<Option<T>> {
        (index < self.len()).then(|| read(self, index)).transpose()
    }

    /// The arguments from `first` on, each read by one of the other methods.
    pub fn rest<T>(self, first: usize, read: impl Fn(Self, usize) -> Outcome<T>) -> Outcome<Vec<T>> {
        (first..self.len()).map(|index| read(self, index)).collect()
    }

    /// An object of options that may be left out.
    pub fn options(self, index: usize) -> Outcome<&'a Value> {
        self.optional(index, Self::object)?;
        Ok(self.0.get(index).unwrap_or(&Value::Missing))
    }
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}

/// See [`Args::integer`].
#[inline]
pub fn whole(value: &Value) -> Option<i64> {
    match *value {
        Value::Int(number) => Some(number),
        Value::Float(number) if number.trunc() == number => Some(number as i64),
        _ => None,
    }
}

impl Value {
    /// A Boolean in an object of options.
    pub(super) fn flag(&self, name: &str, default: bool) -> bool {
        if let Self::Bool(flag) = *self.field(name) { flag } else { default }
    }
}

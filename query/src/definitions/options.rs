//! The object after `WITH`.

use std::ops::RangeInclusive;

use crate::context::Context;
use crate::syntax::Expr;
use crate::{Error, Result, Value};

const INVALID_OPTION: u32 = 12038;
const INVALID_VALUE: u32 = 12039;

pub(super) struct Options(Value);

impl Options {
    /// Fails on an option that is not `known`.
    pub fn read(context: &Context, with: Option<&Expr>, known: &[&str]) -> Result<Self> {
        let Some(with) = with else { return Ok(Self(Value::Missing)) };
        let value = context.evaluate(with)?;
        let object = value.as_object().ok_or_else(|| Error::new(INVALID_VALUE, "WITH takes an object"))?;
        if let Some((name, _)) = object.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            return Err(
                Error::new(INVALID_OPTION, format!("Invalid option '{name}'")).suggesting(name, known)
            );
        }
        Ok(Self(value))
    }

    /// The option, if it is given. `convert` fails unless it is what `wanted` says.
    pub fn get<'a, T>(
        &'a self,
        name: &str,
        wanted: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.0.field(name) {
            Value::Missing => Ok(None),
            value => convert(value).map(Some).ok_or_else(|| Self::invalid(name, wanted)),
        }
    }

    pub fn integer(&self, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.get(name, &wanted, |value| value.as_i64().filter(|number| range.contains(number)))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.get(name, "true or false", |value| matches!(value, Value::Bool(_)).then(|| value.is_true()))
    }

    pub fn invalid(name: &str, wanted: &str) -> Error {
        Error::new(INVALID_VALUE, format!("Invalid value for '{name}': it must be {wanted}"))
    }
}

//! Functions that choose between their arguments.

use super::operators::equal;
use super::{Args, Function, MANY, Outcome, function, lazy};
use crate::{Result, Value};

type Argument<'a> = &'a mut dyn FnMut(usize) -> Result<Value>;

pub const TABLE: &[Function] = &[
    lazy(&["IFMISSING", "IF_MISSING"], 2..=MANY, |count, get| first(count, get, |value| !value.is_missing())),
    lazy(&["IFNULL", "IF_NULL"], 2..=MANY, |count, get| {
        first(count, get, |value| !matches!(value, Value::Null))
    }),
    lazy(&["IFMISSINGORNULL", "IF_MISSING_OR_NULL", "COALESCE"], 2..=MANY, |count, get| {
        first(count, get, Value::is_valued)
    }),
    lazy(&["NVL"], 2..=2, |_, get| {
        get(0).and_then(|value| if value.is_valued() { Ok(value) } else { get(1) })
    }),
    lazy(&["NVL2"], 3..=3, |_, get| get(0).and_then(|value| get(if value.is_valued() { 1 } else { 2 }))),
    lazy(&["DECODE"], 3..=MANY, decode),
    lazy(&["IFINF", "IF_INF"], 2..=MANY, |count, get| {
        first_number(count, get, |number| !number.is_infinite())
    }),
    lazy(&["IFNAN", "IF_NAN"], 2..=MANY, |count, get| first_number(count, get, |number| !number.is_nan())),
    lazy(&["IFNANORINF", "IF_NAN_OR_INF"], 2..=MANY, |count, get| first_number(count, get, f64::is_finite)),
    function(&["MISSINGIF", "MISSING_IF"], 2..=2, |args, _| if_equal(args, Value::Missing)),
    function(&["NULLIF", "NULL_IF"], 2..=2, |args, _| if_equal(args, Value::Null)),
    function(&["NANIF", "NAN_IF"], 2..=2, |args, _| if_equal(args, f64::NAN.into())),
    function(&["NEGINFIF", "NEGINF_IF"], 2..=2, |args, _| if_equal(args, f64::NEG_INFINITY.into())),
    function(&["POSINFIF", "POSINF_IF"], 2..=2, |args, _| if_equal(args, f64::INFINITY.into())),
    function(&["GREATEST"], 2..=MANY, |args, _| Ok(valued(&args).max().cloned().unwrap_or(Value::Null)))
        .taking_missing(),
    function(&["LEAST"], 2..=MANY, |args, _| Ok(valued(&args).min().cloned().unwrap_or(Value::Null)))
        .taking_missing(),
];

pub fn valued(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| value.is_valued())
}

fn first(count: usize, get: Argument, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
    (0..count).map(get).find(|value| value.as_ref().map_or(true, &wanted)).unwrap_or(Ok(Value::Null))
}

/// Skips MISSING, but any other value that is no number makes the result NULL.
fn first_number(count: usize, get: Argument, wanted: fn(f64) -> bool) -> Result<Value> {
    let value = first(count, get, |value| !value.is_missing() && value.as_f64().is_none_or(wanted))?;
    Ok(if value.as_f64().is_some() { value } else { Value::Null })
}

fn decode(count: usize, get: Argument) -> Result<Value> {
    let subject = get(0)?;
    for search in (1..count - 1).step_by(2) {
        if get(search)? == subject {
            return get(search + 1);
        }
    }
    if count.is_multiple_of(2) { get(count - 1) } else { Ok(Value::Null) }
}

fn if_equal(args: Args, replacement: Value) -> Outcome {
    Ok(match equal(&args[0], &args[1]) {
        Value::Bool(true) => replacement,
        Value::Bool(false) => args[0].clone(),
        unknown => unknown,
    })
}

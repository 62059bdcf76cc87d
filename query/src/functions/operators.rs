//! The operators that evaluate all of their operands.

use std::cmp::Ordering;

use super::arguments::whole;
pub use super::like::{like, like_prefix};
use crate::budget::Budget;
use crate::syntax::{Binary, Unary};
use crate::{Result, Text, Value};

#[inline]
pub fn unary(operator: Unary, operand: &Value) -> Value {
    match (operator, operand) {
        (Unary::IsMissing, _) => operand.is_missing().into(),
        (Unary::IsValued, _) => operand.is_valued().into(),
        (_, Value::Missing) => Value::Missing,
        (Unary::IsNull, _) => matches!(operand, Value::Null).into(),
        (Unary::Not, _) if operand.is_valued() => (!operand.is_true()).into(),
        (Unary::Negate, &Value::Int(number)) => {
            number.checked_neg().map_or(Value::Float(-(number as f64)), Value::Int)
        }
        (Unary::Negate, &Value::Float(number)) => Value::Float(-number),
        (Unary::Exists, Value::Array(array)) => (!array.is_empty()).into(),
        _ => Value::Null,
    }
}

#[inline]
pub fn binary(operator: Binary, a: &Value, b: &Value, budget: &Budget) -> Result<Value> {
    Ok(match operator {
        Binary::Add => arithmetic(a, b, i64::checked_add, |a, b| a + b),
        Binary::Subtract => arithmetic(a, b, i64::checked_sub, |a, b| a - b),
        Binary::Multiply => arithmetic(a, b, i64::checked_mul, |a, b| a * b),
        Binary::Divide | Binary::Modulo if b.as_f64() == Some(0.0) => unknown(a, b),
        Binary::Divide => arithmetic(a, b, |a, b| (a.checked_rem(b)? == 0).then(|| a / b), |a, b| a / b),
        Binary::Modulo => arithmetic(a, b, i64::checked_rem, |a, b| a % b),
        Binary::Power => arithmetic(a, b, |a, b| a.checked_pow(b.try_into().ok()?), f64::powf),
        Binary::Concatenate => return concatenate(a, b, budget),
        Binary::Equal => equal(a, b),
        Binary::Less => ordered(a, b, Ordering::is_lt),
        Binary::LessOrEqual => ordered(a, b, Ordering::is_le),
        Binary::Greater => ordered(a, b, Ordering::is_gt),
        Binary::GreaterOrEqual => ordered(a, b, Ordering::is_ge),
        Binary::IsDistinctFrom => (a != b).into(),
        Binary::In => b.as_array().map_or_else(|| unknown(a, b), |array| member(a, array)),
        Binary::Within => within(a, b),
    })
}

/// The result for operands that do not suit an operator.
#[inline]
fn unknown(a: &Value, b: &Value) -> Value {
    if a.is_missing() || b.is_missing() { Value::Missing } else { Value::Null }
}

/// `exact` gives nothing where the result is no `i64`.
#[inline]
fn arithmetic(
    a: &Value,
    b: &Value,
    exact: impl Fn(i64, i64) -> Option<i64>,
    inexact: impl Fn(f64, f64) -> f64,
) -> Value {
    if let (&Value::Int(a), &Value::Int(b)) = (a, b)
        && let Some(result) = exact(a, b)
    {
        return Value::Int(result);
    }
    match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => Value::Float(inexact(a, b)),
        _ => unknown(a, b),
    }
}

fn concatenate(a: &Value, b: &Value, budget: &Budget) -> Result<Value> {
    let (Value::String(first), Value::String(second)) = (a, b) else { return Ok(unknown(a, b)) };
    budget.check_room(first.len() + second.len())?;
    let mut text = Text::with_capacity(first.len() + second.len());
    text.push_str(first);
    text.push_str(second);
    Ok(text.into())
}

/// `a = b`. An unknown inside an array or object makes the result unknown, unless something else differs.
#[inline]
pub fn equal(a: &Value, b: &Value) -> Value {
    match (a, b) {
        (Value::Missing | Value::Null, _) | (_, Value::Missing | Value::Null) => unknown(a, b),
        (Value::Float(a), Value::Float(b)) => (a == b).into(),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => all_equal(&mut a.iter().zip(b)),
        (Value::Object(a), Value::Object(b)) if a.iter().map(|a| &a.0).eq(b.iter().map(|b| &b.0)) => {
            all_equal(&mut a.values().zip(b.values()))
        }
        _ => (a == b).into(),
    }
}

fn all_equal(pairs: &mut dyn Iterator<Item = (&Value, &Value)>) -> Value {
    let mut result = Value::Bool(true);
    for (a, b) in pairs {
        match equal(a, b) {
            Value::Bool(false) => return Value::Bool(false),
            other => result = result.min(other),
        }
    }
    result
}

/// The order of two values, or else the MISSING or NULL that was met before any difference.
#[inline]
fn compare(a: &Value, b: &Value) -> Result<Ordering, Value> {
    match (a, b) {
        (Value::Missing | Value::Null, _) | (_, Value::Missing | Value::Null) => Err(unknown(a, b)),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => compare_parts(a, b),
        _ => Ok(a.cmp(b)),
    }
}

fn compare_parts(a: &Value, b: &Value) -> Result<Ordering, Value> {
    let decides = |order: &Result<Ordering, Value>| !matches!(order, Ok(Ordering::Equal));
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.iter().zip(b).map(|(a, b)| compare(a, b)).find(decides).unwrap_or(Ok(a.len().cmp(&b.len())))
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b.iter());
            let mut orders =
                fields.map(|(a, b)| if a.0 == b.0 { compare(&a.1, &b.1) } else { Ok(b.0.cmp(&a.0)) });
            orders.find(decides).unwrap_or(Ok(Ordering::Equal))
        }
        _ => Ok(a.cmp(b)),
    }
}

#[inline]
fn ordered(a: &Value, b: &Value, holds: impl Fn(Ordering) -> bool) -> Value {
    compare(a, b).map_or_else(|unknown| unknown, |order| holds(order).into())
}

#[inline]
pub fn between(value: &Value, low: &Value, high: &Value) -> Value {
    match (compare(value, low), compare(value, high)) {
        (Ok(low), Ok(high)) => (low.is_ge() && high.is_le()).into(),
        (Err(Value::Missing), _) | (_, Err(Value::Missing)) => Value::Missing,
        _ => Value::Null,
    }
}

fn member(value: &Value, candidates: &[Value]) -> Value {
    match value {
        Value::Missing => Value::Missing,
        Value::Null if !candidates.is_empty() => Value::Null,
        _ if candidates.iter().any(|other| matches!(equal(value, other), Value::Bool(true))) => true.into(),
        _ => candidates.iter().filter(|other| !other.is_valued()).max().cloned().unwrap_or(false.into()),
    }
}

fn within(value: &Value, container: &Value) -> Value {
    if !matches!(container, Value::Array(_) | Value::Object(_)) {
        return unknown(value, container);
    }
    let mut candidates = Vec::new();
    descendants(container, &mut candidates);
    member(value, &candidates)
}

/// Adds everything that is inside a value, each before what is inside it.
pub fn descendants(value: &Value, out: &mut Vec<Value>) {
    let visit = |child: &Value| {
        out.push(child.clone());
        descendants(child, out);
    };
    match value {
        Value::Array(array) => array.iter().for_each(visit),
        Value::Object(object) => object.values().for_each(visit),
        _ => {}
    }
}

/// A position that, if negative, counts from the end. It may be past the end.
#[inline]
pub fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok()
}

/// `base[index]`.
#[inline]
pub fn element(base: &Value, index: &Value) -> Value {
    match (base, whole(index)) {
        (Value::Array(array), Some(index)) => {
            position(index, array.len()).and_then(|index| array.get(index)).cloned().unwrap_or_default()
        }
        (_, Some(_)) => Value::Missing,
        _ => unknown(base, index),
    }
}

/// `base[start:end]`.
pub fn slice(base: &Value, start: Option<&Value>, end: Option<&Value>) -> Value {
    if [Some(base), start, end].into_iter().flatten().any(Value::is_missing) {
        return Value::Missing;
    }
    let bound = |bound: Option<&Value>| bound.map_or(Some(None), |bound| whole(bound).map(Some));
    let (Value::Array(array), Some(start), Some(end)) = (base, bound(start), bound(end)) else {
        return Value::Null;
    };
    let part = || match (position(start.unwrap_or(0), array.len())?, end) {
        (first, Some(end)) => array.get(first..position(end, array.len())?),
        (first, None) => array.get(first..).filter(|rest| !rest.is_empty() || start.is_none()),
    };
    part().map_or(Value::Missing, |part| Value::Array(part.into()))
}

/// `base.[name]`.
pub fn field(base: &Value, name: &Value, ignore_case: bool) -> Value {
    let Value::String(name) = name else { return unknown(base, name) };
    match (base.field(name), base) {
        (Value::Missing, Value::Object(object)) if ignore_case => {
            let name = name.to_lowercase();
            let found = object.iter().find(|field| field.0.to_lowercase() == name);
            found.map_or(Value::Missing, |field| field.1.clone())
        }
        (value, _) => value.clone(),
    }
}

//! Forms of expression that a column's order or type lets be worked out for many values at once.

use super::pipeline::{Reduction, Shortcut};
use super::{Comprehension, Expr, Operator};
use crate::syntax::{Binary, ComprehensionKind};
use crate::{Text, Value};

const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// An expression of which one operand depends on the row.
pub(super) struct Known {
    /// The positions that lead to that operand.
    way: &'static [usize],
    pub shortcut: Shortcut,
    /// The operand may be rounded down to a multiple of this: milliseconds for a time, or else units.
    pub unit: Option<i64>,
}

impl Known {
    pub fn operand<'e>(&self, expr: &'e mut Expr) -> &'e mut Expr {
        self.way.iter().fold(expr, |expr, &position| match expr {
            Expr::Operation(_, operands) => &mut operands[position],
            other => other,
        })
    }
}

pub(super) fn recognize(expr: &Expr, is_constant: &dyn Fn(&Expr) -> bool) -> Option<Known> {
    use Binary::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let Expr::Operation(operator, operands) = expr else { return None };
    let within = |way, low, high| Some(Known { way, shortcut: Shortcut::Within(low, high), unit: None });
    match (operator, &operands[..]) {
        (
            Operator::Binary(order @ (Equal | Less | LessOrEqual | Greater | GreaterOrEqual)),
            [left, right],
        ) => {
            let (way, limit, is_mirrored): (&[usize], _, _) = match (is_constant(left), is_constant(right)) {
                (false, true) => (&[0], right, false),
                (true, false) => (&[1], left, true),
                _ => return None,
            };
            let limit = Some((limit.clone(), !matches!(order, Less | Greater)));
            match order {
                Equal => within(way, limit.clone(), limit),
                _ if matches!(order, Less | LessOrEqual) != is_mirrored => within(way, None, limit),
                _ => within(way, limit, None),
            }
        }
        (Operator::Between, [value, low, high])
            if !is_constant(value) && is_constant(low) && is_constant(high) =>
        {
            within(&[0], Some((low.clone(), true)), Some((high.clone(), true)))
        }
        (Operator::Element, [array @ Expr::Field(..), Expr::Constant(Value::Int(index))])
            if !is_constant(array) =>
        {
            Some(Known { way: &[0], shortcut: Shortcut::Item(*index), unit: None })
        }
        (Operator::Call(function), [first, others @ ..]) if !is_constant(first) => {
            call(function.name, first, others)
        }
        _ => None,
    }
}

fn call(name: &str, first: &Expr, others: &[Expr]) -> Option<Known> {
    let constant = |expr: &Expr| if let Expr::Constant(value) = expr { Some(value.clone()) } else { None };
    let others: Vec<_> = others.iter().map(constant).collect::<Option<_>>()?;
    let coarse = |way, unit| Some(Known { way, shortcut: Shortcut::None, unit: Some(unit) });
    // An array that has to be worked out is better reduced on the spot.
    let is_stored = match first {
        Expr::Comprehension(it) => it.condition.is_none() && matches!(it.results[..], [Expr::Field(..)]),
        _ => matches!(first, Expr::Field(..)),
    };
    let reduce = |how| is_stored.then_some(Known { way: &[0], shortcut: Shortcut::Reduce(how), unit: None });
    match (name, &others[..]) {
        ("ARRAY_LENGTH", []) => reduce(Reduction::Length),
        ("ARRAY_SUM", []) => reduce(Reduction::Sum),
        ("ARRAY_AVG", []) => reduce(Reduction::Mean),
        ("ARRAY_MIN", []) => reduce(Reduction::Least),
        ("ARRAY_MAX", []) => reduce(Reduction::Most),
        ("STR_TO_MILLIS" | "MILLIS", []) => Some(Known { way: &[0], shortcut: Shortcut::Millis, unit: None }),
        // A time that is stored as one is in UTC, and these functions keep to a string's own zone.
        ("DATE_TRUNC_STR" | "DATE_PART_STR", [part]) => coarse(&[0], unit_of(part.as_str()?)?),
        ("WEEKDAY_STR", []) => coarse(&[0], DAY),
        ("SUBSTR" | "SUBSTR0", [start, length]) => {
            let (start, length) = (start.as_i64().filter(|&start| start >= 0)?, length.as_i64()?);
            let ends = [("2026-12-01T", DAY), ("2026-12-01T00:", HOUR), ("2026-12-01T00:00:", MINUTE)];
            coarse(
                &[0],
                ends.into_iter().find(|(text, _)| start.saturating_add(length) <= text.len() as i64)?.1,
            )
        }
        // Since 1972 every zone has been whole quarters of an hour from UTC.
        ("DATE_TRUNC_MILLIS" | "DATE_PART_MILLIS", [part, ..]) => {
            coarse(&[0], unit_of(part.as_str()?)?.min(15 * MINUTE))
        }
        ("FLOOR", []) => match first {
            Expr::Operation(Operator::Binary(Binary::Divide), operands) => {
                coarse(&[0, 0], constant(&operands[1])?.as_i64().filter(|&divisor| divisor > 1)?)
            }
            _ => None,
        },
        _ => None,
    }
}

/// How long a part of a date stays the same, at least.
fn unit_of(part: &str) -> Option<i64> {
    match part.to_ascii_lowercase().as_str() {
        "second" => Some(SECOND),
        "minute" => Some(MINUTE),
        "hour" => Some(HOUR),
        "day" | "week" | "iso_week" | "month" | "quarter" | "year" | "iso_year" | "day_of_week" | "dow"
        | "iso_dow" | "day_of_year" | "doy" => Some(DAY),
        _ => None,
    }
}

/// What an expression takes from an array, if that can be had from its elements' columns.
pub(super) enum ArrayUse<'e> {
    Length,
    /// `array[index].path`.
    Pick(i64, Vec<Text>),
    /// `array[*].field`.
    Star(&'e Text),
    /// `ARRAY … FOR … IN array END`.
    Mapped(&'e Comprehension),
}

/// The array, and its use.
pub(super) fn array_use(expr: &Expr) -> Option<(&Expr, ArrayUse<'_>)> {
    match expr {
        Expr::Operation(Operator::Call(function), array) if function.name == "ARRAY_LENGTH" => {
            Some((&array[0], ArrayUse::Length))
        }
        Expr::Operation(Operator::Element, operands)
            if let [array, Expr::Constant(index)] = &operands[..] =>
        {
            Some((array, ArrayUse::Pick(index.as_i64()?, Vec::new())))
        }
        Expr::Field(base, name) => match &**base {
            Expr::Operation(Operator::Call(function), array) if function.name == "ARRAY_STAR" => {
                Some((&array[0], ArrayUse::Star(name)))
            }
            _ => match array_use(base)? {
                (array, ArrayUse::Pick(index, path)) => {
                    Some((array, ArrayUse::Pick(index, [path, vec![name.clone()]].concat())))
                }
                _ => None,
            },
        },
        Expr::Comprehension(it) if it.kind == ComprehensionKind::Array => {
            Some((&it.bindings.first()?.source, ArrayUse::Mapped(it)))
        }
        _ => None,
    }
}

//! What a scan's conditions say of an external collection's folders and row groups. The conditions themselves are
//! still tested on every row that is read, so whatever is in doubt here is let through.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::Runner;
use crate::external::Filter;
use crate::functions::operators::like_prefix;
use crate::plan::{Expr, Join, Operator, Part, path_from};
use crate::syntax::Binary;
use crate::{Object, Text, Value};

/// A longer list after IN is taken as the range from its least value to its greatest.
const MAX_LISTED: usize = 256;

/// A condition that needs only some fields of the row.
pub(super) struct OnFields<'e> {
    condition: &'e Expr,
    fields: Vec<Text>,
}

/// Those of the conditions that can be tried on a part of a row.
pub(super) fn on_fields<'e>(join: &Join, conditions: &'e [Expr]) -> Vec<OnFields<'e>> {
    let on_fields = |condition: &'e Expr| {
        let (mut copy, mut fields, mut uses_more) = (condition.clone(), Vec::new(), false);
        copy.walk(&mut |expr| {
            match expr {
                Expr::Field(base, name) if **base == Expr::Variable(join.slot) => fields.push(name.clone()),
                Expr::Variable(slot) => uses_more |= join.slots().any(|own| own == *slot),
                _ => return true,
            }
            false
        });
        let is_usable = !uses_more && !fields.is_empty() && !Part::Expr(&mut copy).is_volatile();
        is_usable.then_some(OnFields { condition, fields })
    };
    conditions.iter().filter_map(on_fields).collect()
}

impl Runner<'_> {
    /// Whether a row that has these fields, among others, may meet the conditions.
    pub(super) fn admits(&mut self, join: &Join, conditions: &[OnFields], known: &Object) -> bool {
        self.frame.slots[join.slot] = known.clone().into();
        let mut decided =
            conditions.iter().filter(|it| it.fields.iter().all(|name| known.get(name).is_some()));
        decided.all(|it| self.holds(it.condition).unwrap_or(true))
    }

    pub(super) fn filter(&mut self, join: &Join, conditions: &[Expr]) -> Filter {
        Filter::All(conditions.iter().filter_map(|condition| self.filter_of(join, condition)).collect())
    }

    fn filter_of(&mut self, join: &Join, condition: &Expr) -> Option<Filter> {
        use Binary::{Equal, Greater, GreaterOrEqual, In, Less, LessOrEqual};
        let Expr::Operation(operator, operands) = condition else { return None };
        match (operator, &operands[..]) {
            (Operator::And, parts) => Some(self.filter(join, parts)),
            (Operator::Or, parts) => {
                parts.iter().map(|part| self.filter_of(join, part)).collect::<Option<_>>().map(Filter::Any)
            }
            (
                Operator::Binary(order @ (Equal | Less | LessOrEqual | Greater | GreaterOrEqual)),
                [left, right],
            ) => {
                let is_mirrored = subject(join, left).is_none();
                let (within, limit) =
                    if is_mirrored { (subject(join, right)?, left) } else { (subject(join, left)?, right) };
                let limit = self.known(join, limit).filter(is_scalar)?;
                let bound = if matches!(order, Less | Greater) { Excluded(limit) } else { Included(limit) };
                Some(match order {
                    Equal => within(bound.clone(), bound),
                    _ if matches!(order, Less | LessOrEqual) != is_mirrored => within(Unbounded, bound),
                    _ => within(bound, Unbounded),
                })
            }
            (Operator::Between, [value, low, high]) => {
                let within = subject(join, value)?;
                let [low, high] = [low, high]
                    .map(|limit| self.known(join, limit).filter(is_scalar).map_or(Unbounded, Included));
                Some(within(low, high))
            }
            (Operator::InSet(_) | Operator::Binary(In), [value, list]) => {
                let (within, list) = (subject(join, value)?, self.known(join, list)?);
                let list = list.as_array().filter(|list| list.iter().all(is_scalar))?;
                let between =
                    |low: &Value, high: &Value| within(Included(low.clone()), Included(high.clone()));
                Some(match list.len() {
                    ..=MAX_LISTED => Filter::Any(list.iter().map(|value| between(value, value)).collect()),
                    _ => between(list.iter().min()?, list.iter().max()?),
                })
            }
            (Operator::Like, [value, pattern]) => {
                let within = subject(join, value)?;
                let prefix = like_prefix(self.known(join, pattern)?.as_str()?, '\\');
                let mut after = prefix.clone();
                let last = after.pop()?;
                after.push((last..=char::MAX).nth(1)?);
                Some(within(Included(prefix.into()), Excluded(after.into())))
            }
            _ => None,
        }
    }

    /// The value of an expression that is the same for all of the source's rows.
    fn known(&mut self, join: &Join, expr: &Expr) -> Option<Value> {
        let mut copy = expr.clone();
        let inputs = copy.inputs();
        let varies = join.slots().any(|slot| inputs.contains(&slot)) || Part::Expr(&mut copy).is_volatile();
        // An error is left for the rows to meet, if there are any.
        if varies { None } else { self.evaluate(expr).ok() }
    }
}

/// For a path in the row, or its `STR_TO_MILLIS`: what makes the filter that it be within bounds.
fn subject(join: &Join, expr: &Expr) -> Option<impl Fn(Bound<Value>, Bound<Value>) -> Filter + use<>> {
    let (expr, in_millis) = match expr {
        Expr::Operation(Operator::Call(function), operands)
            if matches!(function.name, "STR_TO_MILLIS" | "MILLIS") && operands.len() == 1 =>
        {
            (&operands[0], true)
        }
        _ => (expr, false),
    };
    let path = path_from(expr, join.slot).filter(|path| !path.is_empty())?;
    Some(move |low, high| Filter::Within { path: path.clone(), in_millis, bounds: (low, high) })
}

fn is_scalar(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(_) | Value::String(_))
        || matches!(value, Value::Float(number) if !number.is_nan())
}

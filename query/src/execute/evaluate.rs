//! The meaning of each expression, for one row.

use ecow::EcoVec;
use foldhash::HashSet;

use super::{ENOUGH, Kept, MORE, Memo, Runner};
use crate::functions::operators;
use crate::plan::{Expr, MemoId, Operator, Subquery};
use crate::syntax::{Binary, Name};
use crate::{Array, Error, Object, Result, Text, Value, definitions};

/// An array shorter than this is searched as it is.
const SHORTEST_HASHED: usize = 12;

/// An array prepared for `IN`.
pub(super) struct Members {
    plain: HashSet<Value>,
    /// The elements that may give NULL or MISSING when compared, as an array.
    others: Value,
}

/// The value of a constant, a variable or a path from one, where it lies.
#[inline]
fn peek<'v>(slots: &'v [Value], expr: &'v Expr) -> Option<&'v Value> {
    match expr {
        Expr::Constant(value) => Some(value),
        Expr::Variable(slot) => Some(&slots[*slot]),
        Expr::Field(base, name) => Some(peek(slots, base)?.field(name)),
        Expr::Operation(Operator::Element, operands)
            if let [array, Expr::Constant(Value::Int(index @ 0..))] = &operands[..] =>
        {
            peek(slots, array)?.as_array()?.get(*index as usize)
        }
        _ => None,
    }
}

/// Whether `=` on the value is the equality of hash tables. It is not with NULL, MISSING or NaN anywhere in it.
#[inline]
pub(super) fn equals_itself(value: &Value) -> bool {
    matches!(value, Value::String(_) | Value::Int(_)) || operators::equal(value, value).is_true()
}

impl Runner<'_> {
    #[inline]
    pub fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Variable(slot) => Ok(self.frame.slots[*slot].clone()),
            Expr::Field(base, name) => self.with_value(base, |base| base.field(name).clone()),
            Expr::Operation(operator, operands) => self.operation(operator, operands),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::Subquery(subquery) => self.subquery(subquery),
        }
    }

    #[inline]
    pub(super) fn holds(&mut self, condition: &Expr) -> Result<bool> {
        Ok(self.evaluate(condition)?.is_true())
    }

    #[inline]
    pub fn all_hold<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        for condition in conditions {
            if !self.holds(condition)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn evaluate_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.evaluate(expr)).collect()
    }

    pub(super) fn optional(&mut self, expr: Option<&Expr>) -> Result<Value> {
        expr.map_or(Ok(Value::Missing), |expr| self.evaluate(expr))
    }

    /// The value of an expression that is to be kept in a variable.
    pub(super) fn variable(&mut self, expr: &Expr) -> Result<Value> {
        let value = self.evaluate(expr)?;
        if matches!(expr, Expr::Operation(..) | Expr::Comprehension(_)) {
            self.admit(value)
        } else {
            Ok(value)
        }
    }

    fn with_value<T>(&mut self, expr: &Expr, f: impl FnOnce(&Value) -> T) -> Result<T> {
        match peek(&self.frame.slots, expr) {
            Some(value) => Ok(f(value)),
            None => Ok(f(&self.evaluate(expr)?)),
        }
    }

    #[inline]
    fn with_values<T>(
        &mut self,
        left: &Expr,
        right: &Expr,
        f: impl FnOnce(&Value, &Value) -> T,
    ) -> Result<T> {
        if let (Some(left), Some(right)) = (peek(&self.frame.slots, left), peek(&self.frame.slots, right)) {
            return Ok(f(left, right));
        }
        let left = self.evaluate(left)?;
        self.with_value(right, |right| f(&left, right))
    }

    fn operation(&mut self, operator: &Operator, operands: &[Expr]) -> Result<Value> {
        let budget = self.budget();
        match (operator, operands) {
            (Operator::Binary(operator), [a, b]) => {
                self.with_values(a, b, |a, b| operators::binary(*operator, a, b, budget))?
            }
            (Operator::Unary(operator), [operand]) => {
                self.with_value(operand, |value| operators::unary(*operator, value))
            }
            (Operator::Element, [array, index]) => self.with_values(array, index, operators::element),
            (Operator::And, _) => self.junction(false, operands),
            (Operator::Or, _) => self.junction(true, operands),
            (Operator::Case { subject }, _) => self.case(*subject, operands),
            (Operator::Record(names), _) => self.record(names, operands),
            (Operator::Call(function), _) if let Some(lazy) = function.lazy => {
                lazy(operands.len(), &mut |index| self.evaluate(&operands[index]))
            }
            _ => {
                let first = self.arguments.len();
                let pushed = operands
                    .iter()
                    .try_for_each(|operand| self.evaluate(operand).map(|value| self.arguments.push(value)));
                let result = pushed.and_then(|()| self.apply(operator, first));
                self.arguments.truncate(first);
                result
            }
        }
    }

    /// An operator whose operands are the arguments from `first` on.
    fn apply(&mut self, operator: &Operator, first: usize) -> Result<Value> {
        match (operator, &self.arguments[first..]) {
            (Operator::Call(function), arguments) => function.call(arguments, &mut self.env),
            (Operator::Between, [value, low, high]) => Ok(operators::between(value, low, high)),
            (Operator::Like, [value, pattern, escape @ ..]) => {
                operators::like(value, pattern, escape.first(), &mut self.env)
            }
            (Operator::Slice { start, end }, [array, bounds @ ..]) => {
                Ok(operators::slice(array, bounds.first().filter(|_| *start), bounds.last().filter(|_| *end)))
            }
            (Operator::ComputedField { ignore_case }, [base, name]) => {
                Ok(operators::field(base, name, *ignore_case))
            }
            (Operator::Array, elements) => Ok(Value::Array(elements.into())),
            (Operator::Object, fields) => Ok(object(fields)),
            (Operator::Merge, [only @ Value::Object(_)]) => Ok(only.clone()),
            (Operator::Merge, parts) => {
                let parts = parts.iter().filter_map(Value::as_object);
                let mut fields = EcoVec::with_capacity(parts.clone().map(Object::len).sum());
                parts.for_each(|part| fields.extend_from_slice(part.iter().as_slice()));
                Ok(Value::Object(fields.into()))
            }
            (Operator::Exclude(within), [object, paths @ ..]) => {
                super::exclude::exclude(object.clone(), paths, within.as_ref())
            }
            (Operator::Sequence { name, next }, _) => self.draw(name, *next),
            _ => {
                let arguments = self.arguments.split_off(first);
                match (operator, &arguments[..]) {
                    (Operator::InSet(memo), [value, array]) => self.is_in(*memo, value, array),
                    (Operator::UserCall(callee), _) => self.call(callee, arguments),
                    (Operator::Evaluate(scope), _) => self.evaluate_statement(&arguments, scope.as_ref()),
                    (Operator::RecursiveCte(scope), _) => self.recursive_cte(&arguments, scope.as_ref()),
                    _ => Err(Error::evaluation("an operator has the wrong number of operands")),
                }
            }
        }
    }

    /// AND, which a false operand decides, or OR, which a true one does.
    fn junction(&mut self, decisive: bool, operands: &[Expr]) -> Result<Value> {
        let (mut null, mut missing) = (false, false);
        for operand in operands {
            match self.evaluate(operand)? {
                Value::Missing => missing = true,
                Value::Null => null = true,
                value if value.is_true() == decisive => return Ok(decisive.into()),
                _ => {}
            }
        }
        Ok(match (null, missing) {
            (false, false) => (!decisive).into(),
            (true, _) if decisive || !missing => Value::Null,
            _ => Value::Missing,
        })
    }

    fn case(&mut self, has_subject: bool, operands: &[Expr]) -> Result<Value> {
        let (subject, branches) = operands.split_at(has_subject.into());
        let subject = subject.first().map(|subject| self.evaluate(subject)).transpose()?;
        let (branches, otherwise) = branches.as_chunks();
        for [condition, result] in branches {
            let is_taken = match &subject {
                Some(subject) => {
                    self.with_value(condition, |value| operators::equal(subject, value).is_true())?
                }
                None => self.holds(condition)?,
            };
            if is_taken {
                return self.evaluate(result);
            }
        }
        self.optional(otherwise.first())
    }

    fn record(&mut self, names: &[Text], values: &[Expr]) -> Result<Value> {
        let mut fields = EcoVec::with_capacity(names.len());
        for (name, value) in names.iter().zip(values) {
            let value = match peek(&self.frame.slots, value) {
                Some(value) => value.clone(),
                None => self.evaluate(value)?,
            };
            if !value.is_missing() {
                fields.push((name.clone(), value));
            }
        }
        Ok(Value::Object(Object::from_sorted(fields)))
    }

    fn draw(&mut self, sequence: &Name, next: bool) -> Result<Value> {
        if let Some((_, number)) = self.drawn.iter().find(|(other, _)| other.parts == sequence.parts) {
            return Ok(number.clone());
        }
        let number = definitions::sequence_value(self.context, sequence, next)?;
        self.drawn.extend(next.then(|| (sequence.clone(), number.clone())));
        Ok(number)
    }

    fn is_in(&mut self, memo: MemoId, value: &Value, array: &Value) -> Result<Value> {
        let budget = self.budget();
        let search = |array: &Value| operators::binary(Binary::In, value, array, budget);
        let is_plain =
            |value: &Value| !matches!(value, Value::Array(_) | Value::Object(_)) && equals_itself(value);
        let Some(elements) =
            array.as_array().filter(|elements| elements.len() >= SHORTEST_HASHED && is_plain(value))
        else {
            return search(array);
        };
        // The set is built only when the same array comes a second time.
        let Some(Memo { kept, .. }) =
            self.frame.memos[memo].as_mut().filter(|memo| memo.inputs[0].is_identical(array))
        else {
            self.frame.memos[memo] = Some(Memo {
                inputs: vec![array.clone()],
                kept: Kept::Nothing,
                _memory: budget.reservation(),
            });
            return search(array);
        };
        if let Kept::Nothing = kept {
            let (plain, others): (Vec<_>, Vec<_>) = elements.iter().cloned().partition(equals_itself);
            *kept = Kept::Set(Members { plain: plain.into_iter().collect(), others: others.into() });
        }
        match kept {
            Kept::Set(members) if members.plain.contains(value) => Ok(true.into()),
            Kept::Set(members) => search(&members.others),
            _ => search(array),
        }
    }

    fn subquery(&mut self, subquery: &Subquery) -> Result<Value> {
        if let Some((memo, inputs)) = &subquery.memo {
            match self.frame.recall(*memo, inputs) {
                Some(Kept::Value(rows)) => return Ok(rows.clone()),
                _ => self.frame.memos[*memo] = None,
            }
        }
        let (mut rows, mut memory) = (Array::new(), self.budget().reservation());
        let drawn = std::mem::take(&mut self.drawn);
        let _ = self.query(&subquery.query, &mut |_, row| {
            memory.hold(std::slice::from_ref(&row))?;
            rows.push(row);
            if subquery.first_only && subquery.recursion.is_none() { ENOUGH } else { MORE }
        })?;
        if let Some(recursion) = &subquery.recursion {
            rows = self.recurse(rows, &recursion.limits, &mut memory, &mut |runner, level, emit| {
                runner.frame.slots[recursion.slot] = level;
                runner.query(&recursion.step, emit)
            })?;
        }
        self.drawn = drawn;
        if let Some((memo, inputs)) = &subquery.memo {
            self.remember(*memo, inputs, Kept::Value(rows.clone().into()), memory);
        }
        Ok(rows.into())
    }
}

/// The object of names and values in turn. A name that is MISSING or NULL adds nothing, and any other must be a string.
fn object(fields: &[Value]) -> Value {
    let named = fields.as_chunks().0.iter().filter(|[name, _]| name.is_valued());
    let fields = named.map(|[name, value]| Some((Text::from(name.as_str()?), value.clone())));
    fields.collect::<Option<Object>>().map_or(Value::Null, Value::Object)
}

//! A planned expression as text, by way of the syntax tree that would give it.

use super::{Expr, Layout, Operator, Slot};
use crate::syntax::{self, Binary, Identifier, Name};
use crate::{Place, Text, Value};

impl Layout {
    pub fn show(&self, expr: &Expr) -> String {
        self.unbind(expr).to_string().replace('`', "")
    }

    fn unbind(&self, expr: &Expr) -> syntax::Expr {
        let name = |slot: Slot| self.names[slot].clone();
        crate::budget::with_stack(|| match expr {
            Expr::Constant(value) => syntax::Expr::Literal(value.clone()),
            Expr::Variable(slot) => syntax::Expr::Identifier(identifier(name(*slot))),
            Expr::Field(base, field) => {
                syntax::Expr::Field(Box::new(self.unbind(base)), identifier(field.clone()))
            }
            Expr::Operation(operator, operands) => {
                operation(operator, operands.iter().map(|operand| self.unbind(operand)).collect())
            }
            Expr::Subquery(subquery) => {
                syntax::Expr::Identifier(identifier(format!("({})", subquery.text.replace('`', "")).into()))
            }
            Expr::Comprehension(it) => {
                let bindings = it.bindings.iter().map(|binding| syntax::Binding {
                    position: binding.position.map(name),
                    variable: name(binding.variable),
                    within: binding.within,
                    source: self.unbind(&binding.source),
                });
                syntax::Expr::Comprehension(Box::new(syntax::Comprehension {
                    kind: it.kind,
                    bindings: bindings.collect(),
                    condition: it.condition.as_ref().map(|condition| self.unbind(condition)),
                    results: it.results.iter().map(|result| self.unbind(result)).collect(),
                }))
            }
        })
    }
}

fn identifier(name: Text) -> Identifier {
    Identifier { name, ignore_case: false, place: Place::default() }
}

fn operation(operator: &Operator, operands: Vec<syntax::Expr>) -> syntax::Expr {
    use syntax::Expr as E;
    let call = |name: &str, arguments| {
        E::Call(Box::new(syntax::Call::plain(
            Name { namespace: None, parts: vec![name.into()], place: Place::default() },
            arguments,
        )))
    };
    let mut rest = operands.into_iter();
    let mut next = || Box::new(rest.next().unwrap_or(E::Literal(Value::Missing)));
    match operator {
        Operator::Unary(operator) => E::Unary(*operator, next()),
        Operator::Binary(operator) => E::Binary(*operator, next(), next()),
        Operator::InSet(_) => E::Binary(Binary::In, next(), next()),
        Operator::Between => E::Between(Box::new([*next(), *next(), *next()])),
        Operator::Like => E::Like { value: next(), pattern: next(), escape: rest.next().map(Box::new) },
        Operator::Element => E::Element(next(), next()),
        Operator::Slice { start, end } => {
            E::Slice { base: next(), start: start.then(&mut next), end: end.then(next) }
        }
        Operator::ComputedField { ignore_case } => {
            E::ComputedField { base: next(), name: next(), ignore_case: *ignore_case }
        }
        Operator::Case { subject } => {
            let (subject, otherwise) = (subject.then(next), rest.next_back().map(Box::new));
            E::Case {
                subject,
                branches: std::iter::from_fn(|| rest.next().zip(rest.next())).collect(),
                otherwise,
            }
        }
        Operator::Sequence { name, next } => E::Sequence { name: name.clone(), next: *next },
        Operator::And => E::And(rest.collect()),
        Operator::Or => E::Or(rest.collect()),
        Operator::Array => E::Array(rest.collect()),
        Operator::Object => E::Object(std::iter::from_fn(|| rest.next().zip(rest.next())).collect()),
        Operator::Record(names) => {
            E::Object(names.iter().map(|name| E::Literal(name.clone().into())).zip(rest).collect())
        }
        Operator::Merge => call("OBJECT_CONCAT", rest.collect()),
        Operator::Exclude(_) => call("OBJECT_REMOVE_FIELDS", rest.collect()),
        Operator::Call(function) => call(function.name, rest.collect()),
        Operator::UserCall(callee) => call(&callee.0, rest.collect()),
        Operator::Evaluate(_) => call("EVALUATE", rest.collect()),
        Operator::RecursiveCte(_) => call("RECURSIVE_CTE", rest.collect()),
    }
}

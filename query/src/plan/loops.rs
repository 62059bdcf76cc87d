//! Restates loops over a document's array, such as subqueries, FIRST and ANY, as `ARRAY … FOR`, which columns can serve.
//!
//! The new forms mean the same only for an array that has elements, which every document on vectors has.

use super::merge::is_harmless_operation;
use super::vectorize::Maker;
use super::{Aggregation, Binding, Block, Body, Comprehension, Expr, Operator, Part, Source, Step, Subquery};
use crate::functions::aggregates::Aggregate;
use crate::syntax::{Binary, ComprehensionKind as Kind, Unary};
use crate::{Value, functions};

impl Maker<'_> {
    pub(super) fn restate_loops(&mut self, expr: &mut Expr) {
        expr.walk(&mut |inner| {
            let restated = match inner {
                Expr::Subquery(subquery) => self.of_subquery(subquery),
                Expr::Comprehension(it) => self.of_comprehension(it),
                _ => None,
            };
            let goes_on = restated.is_none() && !matches!(inner, Expr::Subquery(_));
            restated.into_iter().for_each(|restated| *inner = restated);
            goes_on
        });
    }

    /// Whether it makes something of the document's array, and cannot fail, so that it may be worked out before it is wanted.
    pub(super) fn is_summary(&mut self, expr: &Expr) -> bool {
        let is_of_arrays = match expr {
            Expr::Operation(Operator::Call(function), _) => REDUCTIONS.contains(&function.name),
            Expr::Operation(operator, _) => matches!(operator, Operator::Element),
            _ => matches!(expr, Expr::Field(..) | Expr::Comprehension(_) | Expr::Subquery(_)),
        };
        self.tries += usize::from(is_of_arrays);
        if !is_of_arrays || self.has_tried_enough() || self.usual_layout().is_none() {
            return false;
        }
        let summary = self.attempt(|maker| {
            let mut expr = expr.clone();
            (expr.inputs() == [maker.document].into()).then_some(())?;
            maker.restate_loops(&mut expr);
            (cannot_fail(&mut expr) && Part::Expr(&mut expr).any(|inner| maker.is_the_array(inner)))
                .then_some(())
        });
        summary.is_some()
    }

    fn of_comprehension(&mut self, it: &Comprehension) -> Option<Expr> {
        let [binding @ Binding { within: false, position: None, source, .. }] = &it.bindings[..] else {
            return None;
        };
        let matches = || count(binding, it.condition.iter());
        let restated = match it.kind {
            Kind::Any => Expr::binary(Binary::Greater, matches(), Expr::Constant(0.into())),
            Kind::Every | Kind::AnyAndEvery => {
                Expr::binary(Binary::Equal, matches(), call("ARRAY_LENGTH", source.clone()))
            }
            Kind::First => {
                let all = gathered(binding, it.results[0].clone(), it.condition.iter());
                Expr::Operation(Operator::Element, vec![all, Expr::Constant(0.into())])
            }
            Kind::Array | Kind::Object => return None,
        };
        self.is_the_array(source).then_some(restated)
    }

    fn of_subquery(&mut self, subquery: &Subquery) -> Option<Expr> {
        let (Body::Block(block), None) = (&subquery.query.body, &subquery.recursion) else { return None };
        let Block { offset: None, limit: None, windows: None, distinct: false, .. } = **block else {
            return None;
        };
        let [Step::Join(join)] = &block.steps[..] else { return None };
        let Source::Values(source) = &join.source else { return None };
        (block.with.is_empty() && block.order.is_empty() && join.table.is_none()).then_some(())?;
        let binding = &Binding { position: None, variable: join.slot, within: false, source: source.clone() };
        let mut result = block.result.clone();
        let restated = match &block.group {
            _ if result.has_query() => return None,
            Some(group) if group.keys.is_empty() && group.steps.is_empty() => {
                let reduced =
                    |(slot, call): &(_, Aggregation)| Some((*slot, reduced(binding, &join.on, call)?));
                let values = group.aggregates.iter().map(reduced).collect::<Option<Vec<_>>>()?;
                result.walk(&mut |inner| {
                    let found = values.iter().find(|(slot, _)| *inner == Expr::Variable(*slot));
                    found.map(|(_, value)| *inner = value.clone()).is_none()
                });
                Expr::Operation(Operator::Array, vec![result])
            }
            Some(_) => return None,
            None if subquery.first_only => {
                cannot_fail(&mut result).then_some(())?;
                gathered(binding, Expr::Constant(true.into()), join.on.iter())
            }
            // A subquery keeps a result that is MISSING, and ARRAY does not.
            None if matches!(result, Expr::Operation(Operator::Record(_), _)) => {
                gathered(binding, result, join.on.iter())
            }
            None => return None,
        };
        self.is_the_array(source).then_some(restated)
    }
}

const REDUCTIONS: [&str; 7] =
    ["ARRAY_AVG", "ARRAY_COUNT", "ARRAY_LENGTH", "ARRAY_MAX", "ARRAY_MIN", "ARRAY_STAR", "ARRAY_SUM"];

fn cannot_fail(expr: &mut Expr) -> bool {
    !Part::Expr(expr).any(|inner| match inner {
        Expr::Operation(Operator::Call(function), _) if REDUCTIONS.contains(&function.name) => false,
        Expr::Operation(Operator::Record(_) | Operator::InSet(_), _) => false,
        Expr::Operation(operator, operands) => !is_harmless_operation(operator, operands),
        _ => matches!(inner, Expr::Subquery(_)),
    })
}

fn call(name: &str, array: Expr) -> Expr {
    Expr::Operation(Operator::Call(functions::find(name).expect("a function of arrays")), vec![array])
}

fn gathered<'e>(binding: &Binding, result: Expr, conditions: impl Iterator<Item = &'e Expr>) -> Expr {
    let both = |a, b| Expr::Operation(Operator::And, vec![a, b]);
    Expr::Comprehension(Box::new(Comprehension {
        kind: Kind::Array,
        bindings: vec![binding.clone()],
        condition: conditions.cloned().reduce(both),
        results: vec![result],
    }))
}

fn count<'e>(binding: &Binding, conditions: impl Iterator<Item = &'e Expr>) -> Expr {
    call("ARRAY_LENGTH", gathered(binding, Expr::Constant(true.into()), conditions))
}

fn reduced(binding: &Binding, conditions: &[Expr], aggregation: &Aggregation) -> Option<Expr> {
    let values =
        gathered(binding, aggregation.argument.clone(), conditions.iter().chain(&aggregation.filter));
    Some(match aggregation.function {
        _ if aggregation.distinct => return None,
        Aggregate::Count => call("ARRAY_COUNT", values),
        Aggregate::Avg => call("ARRAY_AVG", values),
        Aggregate::Max => call("ARRAY_MAX", values),
        Aggregate::Min => call("ARRAY_MIN", values),
        // With no numbers SUM is NULL, and ARRAY_SUM is 0.
        Aggregate::Sum => {
            let has_none =
                Expr::Operation(Operator::Unary(Unary::IsNull), vec![call("ARRAY_AVG", values.clone())]);
            let operands = vec![has_none, Expr::Constant(Value::Null), call("ARRAY_SUM", values)];
            Expr::Operation(Operator::Case { subject: false }, operands)
        }
        _ => return None,
    })
}

//! What a statement's conditions say in terms of an index: which entries can match, and whether a partial one will do.

use super::{Binding, Comprehension, Expr, Join, Operator, Slot};
use crate::Value;
use crate::index::{Comparison, Index, Intervals, Span, Test};
use crate::syntax::{Binary, ComprehensionKind, Unary};

/// ANDs of ORs are multiplied out into at most this many spans.
const MAX_SPANS: usize = 64;
/// A span that has this many tests gets no more.
const MAX_TESTS: usize = 64;

/// Compares an index's expressions, "ours", with a statement's, "theirs".
pub(super) struct Matcher<'m> {
    index: &'m Index,
    /// Our slots with theirs, innermost last.
    names: Vec<(Slot, Slot)>,
}

/// Whether an expression can be worked out before the source is read.
pub(super) type IsKnown<'k> = &'k dyn Fn(&mut Expr) -> bool;

impl<'m> Matcher<'m> {
    pub fn new(index: &'m Index, join: &Join) -> Self {
        Self { index, names: index.join.slots().zip(join.slots()).collect() }
    }

    pub fn same(&mut self, ours: &Expr, theirs: &Expr) -> bool {
        match (ours, theirs) {
            (Expr::Constant(a), Expr::Constant(b)) => a == b,
            (Expr::Variable(a), Expr::Variable(b)) => {
                self.names.iter().rfind(|(ours, theirs)| ours == a || theirs == b) == Some(&(*a, *b))
            }
            (Expr::Field(a, name), Expr::Field(b, other)) => name == other && self.same(a, b),
            (Expr::Operation(operator, a), Expr::Operation(other, b)) => {
                (operator == other || matches!((operator, other), (Operator::InSet(_), Operator::InSet(_))))
                    && self.all_same(a, b)
            }
            (Expr::Comprehension(a), Expr::Comprehension(b)) if a.kind == b.kind => {
                let is_same = |matcher: &mut Self| {
                    matcher.all_same(a.condition.as_slice(), b.condition.as_slice())
                        && matcher.all_same(&a.results, &b.results)
                };
                self.inside(&a.bindings, &b.bindings, is_same).unwrap_or(false)
            }
            _ => false,
        }
    }

    fn all_same(&mut self, ours: &[Expr], theirs: &[Expr]) -> bool {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| self.same(a, b))
    }

    /// Calls `f` with the variables paired, if the bindings go through the same values.
    fn inside<T>(
        &mut self,
        ours: &[Binding],
        theirs: &[Binding],
        f: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let pairs = || ours.iter().zip(theirs);
        let is_same = ours.len() == theirs.len()
            && pairs().all(|(a, b)| {
                (a.within, a.position.is_some()) == (b.within, b.position.is_some())
                    && self.same(&a.source, &b.source)
            });
        is_same.then(|| {
            let outer = self.names.len();
            self.names.extend(
                pairs().flat_map(|(a, b)| {
                    a.position.zip(b.position).into_iter().chain([(a.variable, b.variable)])
                }),
            );
            let result = f(self);
            self.names.truncate(outer);
            result
        })
    }

    /// Whether `ours` holds whenever all of `theirs` do.
    pub fn is_implied(&mut self, ours: &Expr, theirs: &[&Expr]) -> bool {
        let mut parts = Vec::new();
        theirs.iter().for_each(|condition| conjuncts(condition, &mut parts));
        if parts.iter().any(|part| self.same(ours, part)) {
            return true;
        }
        let is_implied = match ours {
            Expr::Constant(value) => value.is_true(),
            Expr::Operation(Operator::And, all) => all.iter().all(|ours| self.is_implied(ours, &parts)),
            Expr::Operation(Operator::Or, any) => any.iter().any(|ours| self.is_implied(ours, &parts)),
            _ => self.follows_from_comparisons(ours, &parts),
        };
        is_implied
            || parts.iter().any(|part| {
                matches!(part, Expr::Operation(Operator::Or, any) if any.iter().all(|one| self.is_implied(ours, &[one])))
            })
    }

    fn follows_from_comparisons(&mut self, ours: &Expr, theirs: &[&Expr]) -> bool {
        let mut wanted = comparisons(ours);
        // The two sides of a comparison say the same, but both ends of a BETWEEN are needed.
        if !matches!(ours, Expr::Operation(Operator::Between, _)) {
            wanted.retain(|(_, _, operand)| matches!(operand, Expr::Constant(_)));
        }
        !wanted.is_empty()
            && wanted.into_iter().all(|(subject, comparison, operand)| {
                let Some(value) = constant(operand).filter(|value| comparison.is_exact_for(value)) else {
                    return false;
                };
                let known = theirs.iter().flat_map(|condition| comparisons(condition));
                let known = known.filter(|(other, ..)| self.same(subject, other));
                let known =
                    known.map(|(_, comparison, operand)| Intervals::of(comparison, constant(operand), false));
                known
                    .reduce(|a, b| a.intersect(&b))
                    .is_some_and(|known| known.is_within(&Intervals::of(comparison, Some(value), false)))
            })
    }

    /// Spans that between them have an entry of each document that meets all of the conditions, and the conditions
    /// that have a part in them.
    pub fn spans<'c>(&mut self, conditions: &[&'c Expr], is_known: IsKnown) -> (Vec<Span>, Vec<&'c Expr>) {
        let (array, mut spans, mut used) =
            (self.index.array().map(|key| &key.value), everything(), Vec::new());
        for &condition in conditions {
            let more = self.of_condition(condition, array, is_known);
            if more.iter().all(|span| !span.is_empty()) {
                spans = self.both(spans, more, false);
                used.push(condition);
            }
        }
        (spans, used)
    }

    /// `array` is the part of the array key that is within the comprehensions which `condition` is in.
    fn of_condition(&mut self, condition: &Expr, array: Option<&Expr>, is_known: IsKnown) -> Vec<Span> {
        match (condition, array) {
            (Expr::Operation(Operator::And, parts), _) => parts.iter().fold(everything(), |spans, part| {
                let more = self.of_condition(part, array, is_known);
                self.both(spans, more, matches!(array, Some(Expr::Operation(..))))
            }),
            (Expr::Operation(Operator::Or, parts), _) => {
                let spans: Vec<_> =
                    parts.iter().flat_map(|part| self.of_condition(part, array, is_known)).collect();
                if spans.iter().any(Vec::is_empty) { everything() } else { spans }
            }
            (Expr::Comprehension(theirs), Some(Expr::Comprehension(ours))) => {
                self.of_any(ours, theirs, is_known).unwrap_or_else(everything)
            }
            _ => vec![self.tests(condition, array, is_known)],
        }
    }

    fn of_any(
        &mut self,
        ours: &Comprehension,
        theirs: &Comprehension,
        is_known: IsKnown,
    ) -> Option<Vec<Span>> {
        let is_any = matches!(theirs.kind, ComprehensionKind::Any | ComprehensionKind::AnyAndEvery);
        let condition = theirs.condition.as_ref().filter(|_| is_any)?;
        self.inside(&ours.bindings, &theirs.bindings, |matcher| {
            let has_all = ours.condition.iter().all(|when| matcher.is_implied(when, &[condition]));
            has_all.then(|| matcher.of_condition(condition, ours.results.first(), is_known))
        })?
    }

    fn tests(&mut self, condition: &Expr, array: Option<&Expr>, is_known: IsKnown) -> Span {
        let (index, mut span) = (self.index, Span::new());
        let first = index.array().map_or(0, |key| key.component);
        let of_element = if let Some(Expr::Operation(_, values)) = array { &values[..] } else { &[] };
        let mut found = Vec::new();
        for (subject, comparison, operand) in comparisons(condition) {
            let keys =
                index.scalars().map(|key| (key.component, &key.value)).chain((first..).zip(of_element));
            found.extend(
                keys.filter(|(_, key)| self.same(key, subject)).map(|(at, _)| (at, comparison, operand)),
            );
        }
        if let (Some((value, elements)), Some(Expr::Comprehension(ours))) = (membership(condition), array)
            && let ([binding], None, [Expr::Operation(_, values)]) =
                (&ours.bindings[..], &ours.condition, &ours.results[..])
            && (binding.within, binding.position) == (false, None)
            && values[0] == Expr::Variable(binding.variable)
            && self.same(&binding.source, elements)
        {
            found.push((first, Comparison::Equal, value));
        }
        for (component, comparison, operand) in found {
            let mut operand = operand.clone();
            let is_known = matches!(operand, Expr::Constant(_))
                || is_known(&mut operand)
                    && !operand.inputs().iter().any(|it| self.names.iter().any(|(_, own)| own == it));
            if is_known {
                span.push(Test { component, comparison, operand });
            }
        }
        span
    }

    /// Whether a condition on the index's array holds for each document that has an exact entry in `span`.
    pub fn is_answered(&mut self, condition: &Expr, span: &Span) -> bool {
        self.index.array().is_some_and(|key| self.is_answered_within(condition, &key.value, None, span))
    }

    /// `when` holds for the element that `array` is of.
    fn is_answered_within(
        &mut self,
        condition: &Expr,
        array: &Expr,
        when: Option<&Expr>,
        span: &Span,
    ) -> bool {
        if let (Expr::Comprehension(theirs), Expr::Comprehension(ours)) = (condition, array) {
            let inner = |matcher: &mut Self| {
                let condition = theirs.condition.as_ref().filter(|_| theirs.kind == ComprehensionKind::Any);
                condition.is_some_and(|it| {
                    matcher.is_answered_within(it, &ours.results[0], ours.condition.as_ref(), span)
                })
            };
            return self.inside(&ours.bindings, &theirs.bindings, inner).unwrap_or(false);
        }
        let (mut parts, mut given, mut has_element) = (Vec::new(), Vec::new(), false);
        conjuncts(condition, &mut parts);
        when.into_iter().for_each(|when| conjuncts(when, &mut given));
        parts.retain(|part| !given.iter().any(|ours| self.same(ours, part)));
        let is_tested = |part: &&Expr| {
            let tests = self.tests(part, Some(array), &|_| false);
            let is_whole = !matches!(part, Expr::Operation(Operator::Between, all) if all[1..].iter().any(|it| constant(it).is_none()));
            let is_kept = |test: &Test| {
                constant(&test.operand).is_some_and(|value| test.comparison.is_exact_for(value))
                    && span.contains(test)
            };
            // A document with no elements has an entry in which they are MISSING.
            has_element |=
                tests.iter().any(|test| self.is_of_array(test) && !test.comparison.admits_missing());
            is_whole && !tests.is_empty() && tests.iter().all(is_kept)
        };
        parts.iter().all(is_tested) && has_element
    }

    fn is_of_array(&self, test: &Test) -> bool {
        self.index.scalars().all(|key| key.component != test.component)
    }

    /// Two conditions on an array may be met by different elements, and then only one of them selects entries.
    fn both(&self, a: Vec<Span>, b: Vec<Span>, is_one_element: bool) -> Vec<Span> {
        if let [only] = &a[..]
            && only.is_empty()
        {
            return b;
        }
        if a.iter().any(|span| span.len() >= MAX_TESTS) {
            return a;
        }
        if a.len().min(b.len()) > 1 && a.len() * b.len() > MAX_SPANS || a.len() * b.len() > MAX_SPANS.pow(2) {
            let leads = |spans: &[Span]| spans.iter().all(|span| span.iter().any(|test| test.component == 0));
            return if leads(&a) { a } else { b };
        }
        let is_of_array = |test: &Test| self.is_of_array(test);
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
        let joined = pairs.map(|(a, b)| {
            let takes_all = is_one_element || !a.iter().any(is_of_array);
            a.iter().chain(b.iter().filter(|test| takes_all || !is_of_array(test))).cloned().collect()
        });
        joined.collect()
    }
}

fn constant(expr: &Expr) -> Option<&Value> {
    if let Expr::Constant(value) = expr { Some(value) } else { None }
}

fn everything() -> Vec<Span> {
    vec![Span::new()]
}

fn conjuncts<'e>(condition: &'e Expr, all: &mut Vec<&'e Expr>) {
    match condition {
        Expr::Operation(Operator::And, parts) => parts.iter().for_each(|part| conjuncts(part, all)),
        _ => all.push(condition),
    }
}

/// The value and the array of a condition that holds only if one is in the other.
fn membership(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::Operation(operator, operands) = condition else { return None };
    match (operator, &operands[..]) {
        (Operator::InSet(_), [value, array]) => Some((value, array)),
        (Operator::Call(function), [array, value]) if function.name == "ARRAY_CONTAINS" => {
            Some((value, array))
        }
        _ => None,
    }
}

/// What is true of parts of a condition whenever it holds: each part, a comparison, and its operand.
fn comparisons(condition: &Expr) -> Vec<(&Expr, Comparison, &Expr)> {
    use Comparison as C;
    static NONE: Expr = Expr::Constant(Value::Missing);
    let (is_negated, inner) = match condition {
        Expr::Operation(Operator::Unary(Unary::Not), operands) => (true, &operands[0]),
        _ => (false, condition),
    };
    let alone = |subject, comparison| vec![(subject, comparison, &NONE)];
    let Expr::Operation(operator, operands) = inner else { return alone(inner, C::Other) };
    let either_way =
        |ours, theirs| vec![(&operands[0], ours, &operands[1]), (&operands[1], theirs, &operands[0])];
    match (is_negated, operator, &operands[..]) {
        (false, Operator::Binary(Binary::Equal), _) => either_way(C::Equal, C::Equal),
        (true, Operator::Binary(Binary::Equal), _) => either_way(C::NotEqual, C::NotEqual),
        (false, Operator::Binary(Binary::Less), _) | (true, Operator::Binary(Binary::GreaterOrEqual), _) => {
            either_way(C::Less, C::Greater)
        }
        (false, Operator::Binary(Binary::LessOrEqual), _) | (true, Operator::Binary(Binary::Greater), _) => {
            either_way(C::AtMost, C::AtLeast)
        }
        (false, Operator::Binary(Binary::Greater), _) | (true, Operator::Binary(Binary::LessOrEqual), _) => {
            either_way(C::Greater, C::Less)
        }
        (false, Operator::Binary(Binary::GreaterOrEqual), _) | (true, Operator::Binary(Binary::Less), _) => {
            either_way(C::AtLeast, C::AtMost)
        }
        (false, Operator::Between, [value, low, high]) => {
            vec![(value, C::AtLeast, low), (value, C::AtMost, high)]
        }
        (false, Operator::InSet(_), [value, list]) => vec![(value, C::In, list)],
        (false, Operator::Like, [value, pattern]) => vec![(value, C::Like, pattern)],
        (_, Operator::Between | Operator::InSet(_) | Operator::Like, [value, ..]) => alone(value, C::Other),
        (false, Operator::Unary(Unary::IsNull), [value]) => alone(value, C::Null),
        (false, Operator::Unary(Unary::IsMissing), [value]) => alone(value, C::Missing),
        (true, Operator::Unary(Unary::IsMissing), [value]) => alone(value, C::NotMissing),
        (true, Operator::Unary(Unary::IsValued), [value]) => alone(value, C::NotValued),
        (false, Operator::Unary(Unary::IsValued), [value])
        | (true, Operator::Unary(Unary::IsNull), [value]) => alone(value, C::Valued),
        _ => alone(inner, C::Other),
    }
}

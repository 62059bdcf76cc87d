//! Binding what follows SELECT or RETURNING, which becomes one expression.

use super::{Binder, Kind, duplicate, implicit_name};
use crate::plan::{Expr, Operator, Part};
use crate::syntax::{self, Binary, Projection, Term, Unary};
use crate::{Columns, Error, Result, Text, Value, code};

pub(super) struct Terms(Vec<Bound>);

struct Bound {
    /// None for a star.
    name: Option<Text>,
    is_explicit: bool,
    value: Expr,
}

impl Terms {
    pub fn explicit_names(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter(|term| term.is_explicit).flat_map(|term| &term.name)
    }

    /// Swaps the value of the term with this name.
    pub fn replace(&mut self, name: &Text, value: Expr) -> Expr {
        let term = self.0.iter_mut().find(|term| term.name.as_ref() == Some(name));
        term.map_or(Expr::MISSING, |term| std::mem::replace(&mut term.value, value))
    }
}

impl Binder<'_> {
    pub(super) fn terms(&mut self, projection: &Projection) -> Result<Terms> {
        let (mut terms, mut names, mut unnamed) = (Vec::new(), foldhash::HashSet::default(), 0);
        for term in &projection.terms {
            terms.push(match term {
                Term::Star(None) => Bound { name: None, is_explicit: false, value: self.whole_row()? },
                Term::Star(Some(value)) => Bound { name: None, is_explicit: false, value: self.expr(value)? },
                Term::Value(value, alias) => {
                    let given = alias.as_ref().or(implicit_name(value));
                    unnamed += usize::from(given.is_none());
                    let name = given.map_or_else(|| format!("${unnamed}").into(), |given| given.name.clone());
                    if !names.insert(name.clone()) {
                        return Err(given
                            .into_iter()
                            .fold(duplicate(&name), |error, given| error.at(given.place)));
                    }
                    Bound { name: Some(name), is_explicit: alias.is_some(), value: self.expr(value)? }
                }
            });
        }
        Ok(Terms(terms))
    }

    /// What `*` stands for: each term of FROM under its name.
    fn whole_row(&self) -> Result<Expr> {
        let rows = self.variables[self.level.first_variable..].iter();
        let rows = rows.filter(|it| matches!(it.kind, Kind::Keyspace | Kind::WithRow | Kind::Row));
        let fields: Vec<_> = rows.map(|row| (row.name.clone(), Expr::Variable(row.slot))).collect();
        if fields.is_empty() && self.variables.is_empty() {
            return Err(Error::new(code::AMBIGUOUS_REFERENCE, "SELECT * needs a FROM"));
        }
        Ok(Expr::record(fields))
    }

    pub(super) fn projection(
        &mut self,
        projection: &Projection,
        Terms(mut terms): Terms,
    ) -> Result<(Expr, Columns)> {
        let (result, columns) = match &mut terms[..] {
            [only] if projection.raw => {
                let signature = type_name(&only.value).into();
                (only.value.take(), Columns { names: Vec::new(), signature })
            }
            _ => {
                let describe = |term: &Bound| match &term.name {
                    Some(name) => (name.clone(), type_name(&term.value).into()),
                    None => ("*".into(), "*".into()),
                };
                let names = terms.iter().flat_map(|term| term.name.clone()).collect();
                let columns = Columns { names, signature: Value::object(terms.iter().map(describe)) };
                (merged(terms), columns)
            }
        };
        if projection.exclude.is_empty() {
            return Ok((result, columns));
        }
        let has_star = projection.terms.contains(&Term::Star(None));
        let within = self.level.only_row.as_ref().filter(|_| has_star).map(|row| row.name.clone());
        let mut operands = vec![result];
        for path in &projection.exclude {
            operands.push(if is_path(path) {
                Expr::Constant(path.to_string().into())
            } else {
                self.expr(path)?
            });
        }
        Ok((Expr::Operation(Operator::Exclude(within), operands), columns))
    }
}

fn merged(mut terms: Vec<Bound>) -> Expr {
    // A record works out its fields in order of name, and PREVVAL can tell.
    let in_any_order = !terms.iter_mut().any(|term| Part::Expr(&mut term.value).is_volatile());
    let runs = terms.chunk_by_mut(|a, b| in_any_order && a.name.is_some() && b.name.is_some());
    let mut parts: Vec<_> = runs
        .map(|run| match run {
            [Bound { name: None, value, .. }] => value.take(),
            named => Expr::record(
                named
                    .iter_mut()
                    .map(|term| (term.name.take().unwrap_or_default(), term.value.take()))
                    .collect(),
            ),
        })
        .collect();
    match &mut parts[..] {
        [record @ Expr::Operation(Operator::Record(_), _)] => record.take(),
        _ => Expr::Operation(Operator::Merge, parts),
    }
}

fn is_path(expr: &syntax::Expr) -> bool {
    match expr {
        syntax::Expr::Identifier(_) => true,
        syntax::Expr::Field(base, _) | syntax::Expr::Element(base, _) | syntax::Expr::Star(base) => {
            is_path(base)
        }
        _ => false,
    }
}

/// The type that a signature gives a term: `json` unless its form says more.
fn type_name(expr: &Expr) -> &'static str {
    use Binary::{Add, Concatenate, Divide, Modulo, Multiply, Power, Subtract};
    match expr {
        Expr::Constant(value) => value.type_name(),
        Expr::Subquery(_) | Expr::Operation(Operator::Array | Operator::Slice { .. }, _) => "array",
        Expr::Operation(operator, _) => match operator {
            Operator::Unary(Unary::Negate)
            | Operator::Binary(Add | Subtract | Multiply | Divide | Modulo | Power) => "number",
            Operator::Binary(Concatenate) => "string",
            Operator::Unary(_)
            | Operator::Binary(_)
            | Operator::And
            | Operator::Or
            | Operator::Between
            | Operator::Like => "boolean",
            Operator::Object | Operator::Record(_) => "object",
            _ => "json",
        },
        _ => "json",
    }
}

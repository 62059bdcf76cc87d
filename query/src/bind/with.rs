//! Binding WITH, also recursive.

use super::{Binder, Kind, invalid};
use crate::plan::{Body, Expr, Part, Query, Recursion, RecursionLimits, Slot, Step, Subquery};
use crate::syntax::{self, Select, SetOperator, With};
use crate::{Result, Text, Value};

impl Binder<'_> {
    pub(super) fn withs(&mut self, select: &Select) -> Result<Vec<(Slot, Expr)>> {
        let mut bind = |with: &With| {
            let value = match &with.value {
                syntax::Expr::Subquery(inner) if select.recursive => self.recursive(with, inner),
                _ if !select.recursive && (with.options.is_some() || !with.cycle.is_empty()) => {
                    Err(invalid("CYCLE and OPTIONS need WITH RECURSIVE"))
                }
                value => self.expr(value),
            };
            let value = value.map_err(|error| error.at(with.name.place))?;
            Ok((self.declare(&with.name.name, with.name.place, Kind::With)?, value))
        };
        select.with.iter().map(&mut bind).collect()
    }

    fn recursive(&mut self, with: &With, select: &Select) -> Result<Expr> {
        let options = match &with.options {
            None => &Value::Missing,
            Some(syntax::Expr::Literal(options)) => options,
            Some(syntax::Expr::Parameter(name, place)) => &self.parameter(name, *place)?,
            Some(_) => return Err(invalid("OPTIONS takes an object of constants")),
        };
        let mut limits = recursion_limits(options, &[], &with.cycle)?;
        if !select.order.is_empty() || select.limit.is_some() || select.offset.is_some() {
            return Err(invalid("ORDER BY, LIMIT and OFFSET are not allowed in WITH RECURSIVE"));
        }
        let split = match &select.body {
            syntax::Body::Combined(first, others) if select.with.is_empty() => others
                .split_last()
                .filter(|((last, _), _)| last.operator == SetOperator::Union)
                .map(|parts| (first, parts)),
            _ => None,
        };
        let Some((first, ((union, step), earlier))) = split else {
            let subquery = self.subquery(select)?;
            return check_shape(&subquery.query, false).map(|()| Expr::Subquery(Box::new(subquery)));
        };
        let anchor = if earlier.is_empty() {
            (**first).clone()
        } else {
            syntax::Body::Combined(first.clone(), earlier.to_vec())
        };
        let query = self.body(&anchor)?.0;
        let slot = self.declare(&with.name.name, with.name.place, Kind::With)?;
        let step = self.body(step);
        self.variables.pop();
        let mut step = step?.0;
        let mut references = 0;
        Part::Query(&mut step).walk(&mut |expr| {
            references += usize::from(*expr == Expr::Variable(slot));
            true
        });
        check_shape(&query, false)?;
        check_shape(&step, references > 0)?;
        match references {
            0 => {
                limits =
                    RecursionLimits { levels: Some(1), is_plain_union: true, ..RecursionLimits::default() }
            }
            1 => {}
            _ => return Err(invalid(format!("{} may refer to itself only once", with.name.name))),
        }
        limits.distinct = !union.all;
        let recursion = Some(Recursion { slot, step, limits });
        Ok(Expr::Subquery(Box::new(Subquery::new(query, recursion, select.to_string()))))
    }
}

/// Refuses what Couchbase refuses in the parts of a recursive query.
fn check_shape(query: &Query, is_recursive: bool) -> Result<()> {
    match &query.body {
        Body::Combined(first, others) => others
            .iter()
            .map(|(_, other)| other)
            .chain([&**first])
            .try_for_each(|part| check_shape(part, is_recursive)),
        Body::Block(block) if block.distinct || block.group.is_some() || block.windows.is_some() => {
            Err(invalid("DISTINCT, GROUP BY, aggregates and windows are not allowed in WITH RECURSIVE"))
        }
        Body::Block(block)
            if is_recursive
                && block.steps.iter().any(|step| matches!(step, Step::Join(it) if it.outer || it.nest)) =>
        {
            Err(invalid("outer joins and NEST are not allowed in the recursive part of WITH RECURSIVE"))
        }
        Body::Block(_) => Ok(()),
    }
}

/// Reads the `levels` and `documents` of `options`, which may also have the `other` fields.
pub(crate) fn recursion_limits(
    options: &Value,
    other: &[&str],
    cycle: &[syntax::Expr],
) -> Result<RecursionLimits> {
    if !matches!(options, Value::Missing | Value::Object(_)) {
        return Err(invalid("the options of a recursive query must be an object"));
    }
    let known = [&["levels", "documents"], other].concat();
    let mut names = options.as_object().into_iter().flat_map(|object| object.iter()).map(|(name, _)| name);
    if let Some(name) = names.find(|name| !known.contains(&name.as_str())) {
        return Err(invalid(format!("a recursive query has no option {name}")).suggesting(name, known));
    }
    let count = |name: &str| match options.field(name) {
        Value::Missing => Ok(None),
        value => value
            .as_i64()
            .map(|count| u64::try_from(count).ok())
            .ok_or_else(|| invalid(format!("{name} must be a whole number"))),
    };
    let cycle = cycle
        .iter()
        .map(field_path)
        .collect::<Option<_>>()
        .ok_or_else(|| invalid("CYCLE takes fields or dotted paths"))?;
    Ok(RecursionLimits {
        cycle,
        levels: count("levels")?,
        documents: count("documents")?,
        ..RecursionLimits::default()
    })
}

fn field_path(expr: &syntax::Expr) -> Option<Vec<Text>> {
    match expr {
        syntax::Expr::Identifier(name) => Some(vec![name.name.clone()]),
        syntax::Expr::Field(base, name) => Some([field_path(base)?, vec![name.name.clone()]].concat()),
        _ => None,
    }
}

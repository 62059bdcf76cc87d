//! Queries to text.

use std::fmt::{Display, Formatter, Result, Write};

use super::{Base, clause, clause_with, separated};
use crate::Value;
use crate::budget::with_stack;
use crate::syntax::*;

fn assignments(f: &mut Formatter, keyword: &str, items: &[(Identifier, Expr)]) -> Result {
    clause_with(f, keyword, items, |(name, value), f| write!(f, "{name} = {value}"))
}

impl Display for SortTerm {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let option = |option: &Expr, f: &mut Formatter| match option {
            Expr::Literal(Value::String(keyword)) => f.write_str(keyword),
            parameter => parameter.fmt(f),
        };
        self.value.fmt(f)?;
        clause_with(f, " ", self.direction.as_slice(), option)?;
        clause_with(f, " nulls ", self.nulls.as_slice(), option)
    }
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter) -> Result {
        clause(f, if self.recursive { "with recursive " } else { "with " }, &self.with)?;
        f.write_str(if self.with.is_empty() { "" } else { " " })?;
        with_stack(|| self.body.fmt(f))?;
        clause(f, " order by ", &self.order)?;
        clause(f, " limit ", self.limit.as_slice())?;
        clause(f, " offset ", self.offset.as_slice())
    }
}

impl Display for With {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{} as ({})", self.name, self.value)?;
        clause(f, " cycle ", &self.cycle)?;
        f.write_str(if self.cycle.is_empty() { "" } else { " restrict" })?;
        // Without parentheses, a name would call the query in parentheses that may follow.
        self.options.iter().try_for_each(|options| write!(f, " options ({options})"))
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Block(block) => block.fmt(f),
            Self::Nested(select) => write!(f, "({select})"),
            Self::Combined(first, rest) => {
                first.fmt(f)?;
                rest.iter().try_for_each(|(SetOperation { operator, all }, body)| {
                    let operator = match operator {
                        SetOperator::Union => "union",
                        SetOperator::Intersect => "intersect",
                        SetOperator::Except => "except",
                    };
                    write!(f, " {operator}{} {body}", if *all { " all" } else { "" })
                })
            }
        }
    }
}

impl Display for Block {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(if self.distinct { "select distinct " } else { "select " })?;
        clause(f, if self.projection.raw { "raw " } else { "" }, &self.projection.terms)?;
        clause(f, " exclude ", &self.projection.exclude)?;
        if let Some((first, joins)) = &self.from {
            write!(f, " from {first}")?;
            separated(f, "", joins, Join::fmt)?;
        }
        assignments(f, " let ", &self.lets)?;
        clause(f, " where ", self.filter.as_slice())?;
        if let Some(grouping) = &self.grouping {
            clause_with(f, " group by ", &grouping.keys, |(key, alias), f| {
                key.fmt(f)?;
                clause(f, " as ", alias.as_slice())
            })?;
            clause(f, " group as ", grouping.group_as.as_slice())?;
            assignments(f, " letting ", &grouping.letting)?;
            clause(f, " having ", grouping.having.as_slice())?;
        }
        clause_with(f, " window ", &self.windows, |(name, window), f| write!(f, "{name} as {window}"))
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Star(None) => f.write_char('*'),
            Self::Star(Some(base)) => write!(f, "{}.*", Base(base)),
            Self::Value(value, alias) => value.fmt(f).and_then(|()| clause(f, " as ", alias.as_slice())),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match &self.origin {
            Origin::Name(name) => name.fmt(f)?,
            Origin::Expr(subquery @ Expr::Subquery(_)) => subquery.fmt(f)?,
            Origin::Expr(expr) => write!(f, "({expr})")?,
        }
        clause(f, " as ", self.alias.as_slice())?;
        f.write_str(if self.keys.is_some() || !self.indexes.is_empty() { " use" } else { "" })?;
        clause_with(f, " index (", &self.indexes, |name, f| Quoted(name).fmt(f))?;
        f.write_str(if self.indexes.is_empty() { "" } else { ")" })?;
        clause(f, " keys ", self.keys.as_slice())
    }
}

impl Display for Join {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let kind = match self.kind {
            JoinKind::Join if self.on.is_none() => "cross join",
            JoinKind::Join => "join",
            JoinKind::Right => "right join",
            JoinKind::Nest => "nest",
            JoinKind::Unnest => "unnest",
        };
        let left = if self.outer && self.kind != JoinKind::Right { " left" } else { "" };
        write!(f, "{left} {kind} {}", self.source)?;
        match &self.on {
            None => Ok(()),
            Some(On::Condition(condition)) => write!(f, " on ({condition})"),
            Some(On::Keys(keys)) => write!(f, " on keys {keys}"),
            Some(On::KeyFor(key, alias)) => write!(f, " on key {key} for {alias}"),
        }
    }
}

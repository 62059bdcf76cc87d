//! Queries.

use super::{Kind, Parser};
use crate::Result;
use crate::syntax::{
    Block, Body, Expr, Grouping, Identifier, Projection, Select, SetOperation, SetOperator, SortTerm, Term,
    With,
};

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.peek().kind == Kind::Reserved && self.peek().is_any(&["SELECT", "WITH", "FROM"])
    }

    pub(super) fn select(&mut self) -> Result<Select> {
        self.descend(1, |parser| {
            let (mut with, mut recursive) = (Vec::new(), false);
            if parser.eat("WITH") {
                recursive = !parser.ahead(1).is("AS") && parser.eat("RECURSIVE");
                with = parser.list(Self::with)?;
            }
            let first = parser.body()?;
            parser.rest_of_select(with, recursive, first)
        })
    }

    /// The query whose first operand was taken for a subquery.
    pub(super) fn select_starting_with(&mut self, first: Box<Select>) -> Result<Select> {
        self.push_down()?;
        self.descend(1, |parser| parser.rest_of_select(Vec::new(), false, Body::Nested(first)))
    }

    fn rest_of_select(&mut self, with: Vec<With>, recursive: bool, first: Body) -> Result<Select> {
        use SetOperator::*;
        let mut rest = Vec::new();
        while let Some(operator) =
            self.choice(&[("UNION", Union), ("INTERSECT", Intersect), ("EXCEPT", Except)])
        {
            let all = !self.skip("DISTINCT") && self.eat("ALL");
            rest.push((SetOperation { operator, all }, self.body()?));
        }
        let body = if rest.is_empty() { first } else { Body::Combined(Box::new(first), rest) };
        let order = self.by_list("ORDER", Self::sort_term)?;
        let (offset, limit) = self.offset_and_limit()?;
        let bare = with.is_empty() && order.is_empty() && offset.is_none() && limit.is_none();
        Ok(match body {
            Body::Nested(inner) if bare => *inner,
            body => Select { with, recursive, body, order, offset, limit },
        })
    }

    /// They may come in either order.
    pub(super) fn offset_and_limit(&mut self) -> Result<(Option<Expr>, Option<Expr>)> {
        let limit = self.after("LIMIT", Self::expr)?;
        let offset = self.after("OFFSET", Self::expr)?;
        Ok((offset, if limit.is_some() { limit } else { self.after("LIMIT", Self::expr)? }))
    }

    fn with(&mut self) -> Result<With> {
        let name = self.identifier()?;
        self.expect("AS")?;
        let value = self.descend(1, Self::parenthesized)?;
        let cycle = self.list_after("CYCLE", Self::expr)?;
        if !cycle.is_empty() {
            self.expect("RESTRICT")?;
        }
        Ok(With { name, value, cycle, options: self.after("OPTIONS", Self::expr)? })
    }

    fn body(&mut self) -> Result<Body> {
        if self.peek().is("(") {
            return Ok(Body::Nested(Box::new(self.in_parentheses(Self::select)?)));
        }
        let head = if self.peek().is("FROM") { None } else { Some(self.select_clause()?) };
        let mut from = self.after("FROM", Self::sources)?;
        let lets = self.list_after("LET", Self::assignment)?;
        let filter = self.after("WHERE", Self::expr)?;
        let grouping = self.grouping()?;
        let windows = self.list_after("WINDOW", |parser| {
            let name = parser.identifier()?;
            parser.expect("AS")?;
            Ok((name, parser.window()?))
        })?;
        let (hints_at, distinct, projection) = head.map_or_else(|| self.select_clause(), Ok)?;
        if let Some((first, joins)) = &mut from {
            self.apply_hints(hints_at, first, joins);
        }
        Ok(Body::Block(Box::new(Block { distinct, projection, from, lets, filter, grouping, windows })))
    }

    /// The position of its hint comment, whether it is `DISTINCT`, and its projection.
    fn select_clause(&mut self) -> Result<(usize, bool, Projection)> {
        self.expect("SELECT")?;
        let hints_at = self.at;
        let distinct = !self.skip("ALL") && self.eat("DISTINCT");
        Ok((hints_at, distinct, self.projection()?))
    }

    pub(super) fn projection(&mut self) -> Result<Projection> {
        let raw = self.skip_before_operand(&["RAW", "ELEMENT", "VALUE"]);
        let terms = if raw { vec![Term::Value(self.expr()?, self.alias()?)] } else { self.list(Self::term)? };
        let exclude = if self.skip("EXCLUDE") { self.list(Self::expr)? } else { Vec::new() };
        Ok(Projection { raw, terms, exclude })
    }

    /// Takes one of the keywords, unless what follows shows it to be a name.
    pub(super) fn skip_before_operand(&mut self, keywords: &[&str]) -> bool {
        let next = self.ahead(1);
        let found = self.peek().is_any(keywords)
            && match next.kind {
                Kind::Symbol => next.is_any(&["(", "[", "{", "-"]),
                Kind::Reserved => next.is_any(&[
                    "ANY", "ARRAY", "CASE", "EVERY", "EXISTS", "FALSE", "FIRST", "MISSING", "NOT", "NULL",
                    "OBJECT", "SELF", "SOME", "TRUE",
                ]),
                kind => kind != Kind::End,
            };
        if found {
            self.advance();
        }
        found
    }

    fn term(&mut self) -> Result<Term> {
        if self.eat("*") {
            return Ok(Term::Star(None));
        }
        let value = self.expr()?;
        Ok(if self.skip_all(&[".", "*"]) {
            Term::Star(Some(value))
        } else {
            Term::Value(value, self.alias()?)
        })
    }

    pub(super) fn alias(&mut self) -> Result<Option<Identifier>> {
        if self.eat("AS") {
            return self.identifier().map(Some);
        }
        let join = self.peek().is_any(&["CROSS", "FULL"]) && self.ahead(1).is_any(&["JOIN", "OUTER"]);
        if !self.peek().is_name() || join {
            return Ok(None);
        }
        // If an error follows, this was more likely one of these, misspelt.
        self.expected.extend(["FROM", "WHERE", "JOIN", "UNNEST", "GROUP", "HAVING", "ORDER", "LIMIT", "SET"]);
        self.identifier().map(Some)
    }

    /// `name = value`.
    pub(super) fn assignment(&mut self) -> Result<(Identifier, Expr)> {
        let name = self.identifier()?;
        self.expect("=")?;
        Ok((name, self.expr()?))
    }

    fn grouping(&mut self) -> Result<Option<Grouping>> {
        let keys = self.by_list("GROUP", |parser| Ok((parser.expr()?, parser.alias()?)))?;
        let named = !keys.is_empty() && self.skip_all(&["GROUP", "AS"]);
        let group_as = if named { Some(self.identifier()?) } else { None };
        let letting = if self.skip("LETTING") { self.list(Self::assignment)? } else { Vec::new() };
        let having = self.after("HAVING", Self::expr)?;
        let any = !keys.is_empty() || !letting.is_empty() || having.is_some();
        Ok(any.then_some(Grouping { keys, group_as, letting, having }))
    }

    /// `[keyword BY item, …]`.
    pub(super) fn by_list<T>(
        &mut self,
        keyword: &'static str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.eat(keyword) { self.expect("BY").and_then(|()| self.list(item)) } else { Ok(Vec::new()) }
    }

    pub(super) fn sort_term(&mut self) -> Result<SortTerm> {
        let value = self.expr()?;
        let direction = self.sort_option(&[("ASC", "asc"), ("DESC", "desc")]);
        let nulls = self.after("NULLS", |parser| {
            parser.sort_option(&[("FIRST", "first"), ("LAST", "last")]).ok_or_else(|| parser.unexpected())
        })?;
        Ok(SortTerm { value, direction, nulls })
    }

    fn sort_option(&mut self, choices: &[(&'static str, &str)]) -> Option<Expr> {
        if self.peek().kind == Kind::Parameter {
            return Some(self.parameter());
        }
        let keyword = self.choice(choices).map(|word| Expr::Literal(word.into()));
        let is_parameter =
            self.function_parameters.iter().any(|name| name == self.peek().text.trim_matches('`'));
        keyword.or_else(|| is_parameter.then(|| self.identifier().ok().map(Expr::Identifier))?)
    }
}

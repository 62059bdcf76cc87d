//! The syntax tree of a query.

use super::{Expr, Identifier, Window};
use crate::{Place, Text};

/// The dotted name of a keyspace, scope, function or sequence.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    /// What comes before a colon, such as `default` or `system`.
    pub namespace: Option<Text>,
    /// One or more.
    pub parts: Vec<Text>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub with: Vec<With>,
    pub recursive: bool,
    pub body: Body,
    pub order: Vec<SortTerm>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

/// `name AS (value) [CYCLE … RESTRICT] [OPTIONS …]`.
#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub name: Identifier,
    pub value: Expr,
    pub cycle: Vec<Expr>,
    pub options: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Block(Box<Block>),
    /// A query in parentheses.
    Nested(Box<Select>),
    /// One or more set operations, which apply from left to right.
    Combined(Box<Body>, Vec<(SetOperation, Body)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetOperation {
    pub operator: SetOperator,
    pub all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// One `SELECT … FROM …`.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub distinct: bool,
    pub projection: Projection,
    pub from: Option<(Source, Vec<Join>)>,
    pub lets: Vec<(Identifier, Expr)>,
    pub filter: Option<Expr>,
    pub grouping: Option<Grouping>,
    pub windows: Vec<(Identifier, Window)>,
}

/// What follows `SELECT` or `RETURNING`.
#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    /// `RAW`, `ELEMENT` or `VALUE`, with one term.
    pub raw: bool,
    pub terms: Vec<Term>,
    /// After `EXCLUDE`.
    pub exclude: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// `*`, or `expression.*`.
    Star(Option<Expr>),
    Value(Expr, Option<Identifier>),
}

/// `GROUP BY`, `LETTING` and `HAVING`. `keys` is empty if there is no `GROUP BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct Grouping {
    pub keys: Vec<(Expr, Option<Identifier>)>,
    pub group_as: Option<Identifier>,
    pub letting: Vec<(Identifier, Expr)>,
    pub having: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    pub value: Expr,
    /// `"asc"` or `"desc"`: a keyword gives a string literal in lower case, but a parameter may stand here too.
    pub direction: Option<Expr>,
    /// Likewise `"first"` or `"last"`.
    pub nulls: Option<Expr>,
}

/// A term of `FROM`, or the target of a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub origin: Origin,
    pub alias: Option<Identifier>,
    /// After `USE KEYS`.
    pub keys: Option<Expr>,
    /// The indexes that `USE INDEX` or a hint comment names. Other hints are read and dropped.
    pub indexes: Vec<Text>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A dotted name in no parentheses: a path if it starts with a variable, and otherwise a keyspace.
    Name(Name),
    /// Any other expression, such as a subquery or a parameter.
    Expr(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    /// `LEFT [OUTER]`. With [`JoinKind::Right`] it is always set.
    pub outer: bool,
    /// For `UNNEST` the origin is always an expression. `LATERAL` is read and dropped.
    pub source: Source,
    pub on: Option<On>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// `JOIN`, or with no condition a comma or `CROSS JOIN`.
    Join,
    Right,
    Nest,
    Unnest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum On {
    Condition(Expr),
    /// `ON KEYS expression`.
    Keys(Expr),
    /// `ON KEY expression FOR alias`.
    KeyFor(Expr, Identifier),
}

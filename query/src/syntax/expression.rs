//! The syntax tree of an expression.

use super::{Name, Select, SortTerm};
use crate::{Place, Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// Also an array or object that holds only literals, and a negative number.
    Literal(Value),
    /// `$name`, `@name`, `$1` or `?`, without its sign. Each `?` gets the next number.
    Parameter(Text, Place),
    Identifier(Identifier),
    /// `SELF`.
    Document(Place),
    /// `base.name`.
    Field(Box<Expr>, Identifier),
    /// `base.[name]`.
    ComputedField {
        base: Box<Expr>,
        name: Box<Expr>,
        ignore_case: bool,
    },
    /// `base[index]`.
    Element(Box<Expr>, Box<Expr>),
    /// `base[start:end]`.
    Slice {
        base: Box<Expr>,
        start: Option<Box<Expr>>,
        end: Option<Box<Expr>>,
    },
    /// `base[*]`, which is `ARRAY_STAR(base)`.
    Star(Box<Expr>),
    Array(Vec<Expr>),
    /// Names and values. Where the text gives only a value, its name is filled in.
    Object(Vec<(Expr, Expr)>),
    /// Two or more operands.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// Every negated operator, such as `NOT IN`, `!=` or `IS NOT NULL`, is `Not` of the plain one.
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// The value, the low end and the high end.
    Between(Box<[Expr; 3]>),
    Like {
        value: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<Box<Expr>>,
    },
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Comprehension(Box<Comprehension>),
    Call(Box<Call>),
    Subquery(Box<Select>),
    /// `NEXTVAL FOR name` or, if not `next`, `PREVVAL FOR name`.
    Sequence {
        name: Name,
        next: bool,
    },
}

impl Expr {
    /// The expressions directly within it, but for those of a subquery, or of a call's filter or window.
    pub fn operands(&self) -> Vec<&Self> {
        match self {
            Self::Literal(_)
            | Self::Parameter(..)
            | Self::Identifier(_)
            | Self::Document(_)
            | Self::Subquery(_)
            | Self::Sequence { .. } => Vec::new(),
            Self::Field(only, _) | Self::Star(only) | Self::Unary(_, only) => vec![only],
            Self::ComputedField { base: left, name: right, .. }
            | Self::Element(left, right)
            | Self::Binary(_, left, right) => {
                vec![left, right]
            }
            Self::Slice { base, start, end } => {
                [&**base].into_iter().chain(start.as_deref()).chain(end.as_deref()).collect()
            }
            Self::Array(all) | Self::And(all) | Self::Or(all) => all.iter().collect(),
            Self::Object(members) => members.iter().flat_map(|(name, value)| [name, value]).collect(),
            Self::Between(all) => all.iter().collect(),
            Self::Like { value, pattern, escape } => {
                [&**value, pattern].into_iter().chain(escape.as_deref()).collect()
            }
            Self::Case { subject, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                subject.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            Self::Comprehension(each) => {
                let sources = each.bindings.iter().map(|binding| &binding.source);
                sources.chain(&each.condition).chain(&each.results).collect()
            }
            Self::Call(call) => call.arguments.iter().collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identifier {
    pub name: Text,
    /// Written as `` `name`i ``.
    pub ignore_case: bool,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Not,
    Exists,
    IsNull,
    IsMissing,
    /// Also `IS KNOWN`.
    IsValued,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Concatenate,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    IsDistinctFrom,
    In,
    Within,
}

/// `ANY`, `EVERY`, `ARRAY`, `FIRST` or `OBJECT` … `END`.
#[derive(Clone, Debug, PartialEq)]
pub struct Comprehension {
    pub kind: ComprehensionKind,
    pub bindings: Vec<Binding>,
    /// After `SATISFIES` or `WHEN`.
    pub condition: Option<Expr>,
    /// What is built: nothing, the value, or for `OBJECT` the name and the value.
    pub results: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComprehensionKind {
    Any,
    Every,
    AnyAndEvery,
    Array,
    First,
    Object,
}

/// `[position:]variable IN|WITHIN source`.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub position: Option<Text>,
    pub variable: Text,
    pub within: bool,
    pub source: Expr,
}

/// A call of a scalar, aggregate, window or user's function. Its name is not looked up until it is planned.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// `(*)`, or `(alias.*)` with the alias as the one argument.
    pub star: bool,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// `IGNORE NULLS` or, if false, `RESPECT NULLS`.
    pub ignore_nulls: Option<bool>,
    /// `FROM LAST` or, if false, `FROM FIRST`.
    pub from_last: Option<bool>,
    pub over: Option<Window>,
}

impl Call {
    /// A call with nothing but arguments.
    pub fn plain(name: Name, arguments: Vec<Expr>) -> Self {
        Self {
            name,
            arguments,
            star: false,
            distinct: false,
            filter: None,
            ignore_nulls: None,
            from_last: None,
            over: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The named window that this is, or extends.
    pub base: Option<Identifier>,
    pub partition: Vec<Expr>,
    pub order: Vec<SortTerm>,
    pub frame: Option<Frame<Expr>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame<Offset> {
    pub unit: FrameUnit,
    pub start: FrameBound<Offset>,
    pub end: FrameBound<Offset>,
    pub exclusion: Exclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound<Offset> {
    UnboundedPreceding,
    Preceding(Offset),
    CurrentRow,
    Following(Offset),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

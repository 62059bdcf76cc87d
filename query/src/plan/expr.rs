//! An expression whose names have been resolved.

use std::sync::Arc;

use super::{MemoId, Query, Slot};
use crate::definitions::UserFunction;
use crate::functions::Function;
use crate::syntax::{Binary, ComprehensionKind, Name, Unary};
use crate::{Scope, Text, Value};

#[derive(Clone, PartialEq)]
pub(crate) enum Expr {
    Constant(Value),
    Variable(Slot),
    Field(Box<Expr>, Text),
    Operation(Operator, Vec<Expr>),
    Comprehension(Box<Comprehension>),
    Subquery(Box<Subquery>),
}

/// The comments give the operands, where the syntax does not.
#[derive(Clone, PartialEq)]
pub(crate) enum Operator {
    And,
    Or,
    Unary(Unary),
    Binary(Binary),
    /// `IN`, with a hash set of an array that is long and does not change.
    InSet(MemoId),
    Between,
    Like,
    Element,
    /// The array, and those of the start and the end that are given.
    Slice {
        start: bool,
        end: bool,
    },
    ComputedField {
        ignore_case: bool,
    },
    /// Any subject, each condition and its result, and what is left otherwise.
    Case {
        subject: bool,
    },
    Array,
    /// Each name and its value.
    Object,
    /// A value for each of these names, which are distinct and in order.
    Record(Arc<[Text]>),
    /// Objects, of which later ones prevail. Other values add nothing.
    Merge,
    /// An object, and strings that list the paths to remove from it or from its field of this name.
    Exclude(Option<Text>),
    Call(&'static Function),
    UserCall(Callee),
    Sequence {
        name: Name,
        next: bool,
    },
    /// `EVALUATE`, within a query context.
    Evaluate(Option<Scope>),
    /// `RECURSIVE_CTE`, likewise.
    RecursiveCte(Option<Scope>),
}

#[derive(Clone)]
pub(crate) struct Callee(pub Text, pub Arc<UserFunction>);

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.1, &other.1)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Comprehension {
    pub kind: ComprehensionKind,
    pub bindings: Vec<Binding>,
    pub condition: Option<Expr>,
    pub results: Vec<Expr>,
}

/// Its slots depend only on how deeply it is nested, so that the names of variables do not matter to equality.
#[derive(Clone, PartialEq)]
pub(crate) struct Binding {
    pub position: Option<Slot>,
    pub variable: Slot,
    pub within: bool,
    pub source: Expr,
}

#[derive(Clone)]
pub(crate) struct Subquery {
    pub query: Query,
    pub recursion: Option<Recursion>,
    /// Whether only its first row matters, as for `EXISTS`.
    pub first_only: bool,
    /// Where its result is kept until one of these slots changes.
    pub memo: Option<(MemoId, Vec<Slot>)>,
    pub text: String,
    /// The variables from outside that the text names, in order.
    pub outer: Vec<Slot>,
}

impl Subquery {
    pub fn new(query: Query, recursion: Option<Recursion>, text: String) -> Self {
        let mut expr = Expr::Subquery(Box::new(Self {
            query,
            recursion,
            first_only: false,
            memo: None,
            text,
            outer: Vec::new(),
        }));
        let (inputs, mut outer) = (expr.inputs(), Vec::new());
        expr.walk(&mut |inner| {
            if let Expr::Variable(slot) = inner
                && inputs.contains(slot)
            {
                outer.push(*slot);
            }
            true
        });
        let Expr::Subquery(subquery) = expr else { unreachable!("it was made as one") };
        Self { outer, ..*subquery }
    }
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.outer == other.outer
    }
}

/// What makes a subquery the anchor of a recursive one.
#[derive(Clone)]
pub(crate) struct Recursion {
    /// Holds the rows of the last level.
    pub slot: Slot,
    pub step: Query,
    pub limits: RecursionLimits,
}

#[derive(Clone, Default)]
pub(crate) struct RecursionLimits {
    /// `UNION` and not `UNION ALL`.
    pub distinct: bool,
    /// Paths whose values may not repeat.
    pub cycle: Vec<Vec<Text>>,
    pub levels: Option<u64>,
    pub documents: Option<u64>,
    /// Whether the step does not refer to the query after all, and so runs even if the anchor has no rows.
    pub is_plain_union: bool,
}

impl Expr {
    pub const MISSING: Self = Self::Constant(Value::Missing);

    pub fn field(self, name: impl Into<Text>) -> Self {
        Self::Field(Box::new(self), name.into())
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        Self::Operation(Operator::Binary(operator), vec![left, right])
    }

    /// An object with these fields, whose names are distinct.
    pub fn record(mut fields: Vec<(Text, Self)>) -> Self {
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let (names, values): (Vec<_>, _) = fields.into_iter().unzip();
        Self::Operation(Operator::Record(names.into()), values)
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::MISSING)
    }

    /// Adds the conditions that must all hold for this one to.
    pub fn split_into(self, conditions: &mut Vec<Self>) {
        match self {
            Self::Operation(Operator::And, parts) => {
                parts.into_iter().for_each(|part| part.split_into(conditions))
            }
            condition => conditions.push(condition),
        }
    }
}

impl Operator {
    /// Whether the same operands may give another result, or the call changes something.
    pub fn is_volatile(&self) -> bool {
        match self {
            Self::Call(function) => function.volatile,
            Self::UserCall(_) | Self::Sequence { .. } | Self::Evaluate(_) | Self::RecursiveCte(_) => true,
            _ => false,
        }
    }
}

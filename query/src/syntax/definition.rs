//! The syntax tree of a statement that defines or describes something.

use super::{Binding, Expr, Name};
use crate::Text;
use crate::external::Field;

#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// `lenient` is `IF NOT EXISTS` or `IF EXISTS`.
    Container {
        kind: Container,
        verb: Verb,
        name: Name,
        lenient: bool,
        with: Option<Expr>,
    },
    /// `text` is that of the whole statement.
    CreateIndex {
        keyspace: Name,
        index: Index,
        lenient: bool,
        with: Option<Expr>,
        text: String,
    },
    AlterIndex {
        keyspace: Name,
        name: Text,
        with: Expr,
    },
    DropIndex {
        keyspace: Name,
        name: Text,
        primary: bool,
        lenient: bool,
    },
    /// Each term is a name, or gives one or an array of them.
    BuildIndex {
        keyspace: Name,
        terms: Vec<Expr>,
    },
    /// With no `parameters`, it takes any number. `text` is that of the body.
    CreateFunction {
        name: Name,
        parameters: Option<Vec<Text>>,
        body: Expr,
        text: String,
        replace: bool,
        lenient: bool,
    },
    DropFunction {
        name: Name,
        lenient: bool,
    },
    ExplainFunction(Name),
    CreateExternal {
        name: Name,
        lenient: bool,
        fields: Vec<Field>,
        location: Expr,
        path: Text,
        with: Option<Expr>,
    },
    DropExternal {
        name: Name,
        lenient: bool,
    },
    /// Options that are given as keywords become an object too.
    Sequence {
        verb: Verb,
        name: Name,
        lenient: bool,
        with: Option<Expr>,
    },
    Infer {
        keyspace: Name,
        with: Option<Expr>,
    },
    /// `UPDATE STATISTICS` or `ANALYZE`. What it says of keys and indexes is read and dropped.
    Analyze {
        keyspace: Name,
        delete: bool,
        with: Option<Expr>,
    },
    Advise,
    Access(Access),
}

impl Definition {
    /// Whether it changes nothing.
    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::ExplainFunction(_) | Self::Infer { .. } | Self::Advise)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Bucket,
    Scope,
    Collection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Alter,
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: Text,
    /// A primary index has none.
    pub keys: Vec<IndexKey>,
    pub partition: Vec<Expr>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexKey {
    pub value: Indexed,
    pub descending: bool,
    pub include_missing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Indexed {
    Value(Expr),
    /// `ALL array` or `DISTINCT array`.
    Elements {
        distinct: bool,
        array: Expr,
    },
    /// `ALL` or `DISTINCT`, and `ARRAY each FOR … END`.
    Mapped {
        distinct: bool,
        each: Box<Indexed>,
        bindings: Vec<Binding>,
        condition: Option<Expr>,
    },
    /// `FLATTEN_KEYS(…)`, only as what is mapped to. Its keys are plain values.
    Flattened(Vec<IndexKey>),
}

/// A statement about users, groups or roles. What it leaves unsaid is `None`.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    User {
        verb: Verb,
        /// It may start with a domain and a colon.
        name: Text,
        lenient: bool,
        password: Option<Text>,
        full_name: Option<Text>,
        groups: Option<Vec<Text>>,
    },
    Group {
        verb: Verb,
        name: Text,
        lenient: bool,
        description: Option<Text>,
        roles: Option<Vec<Role>>,
    },
    /// `GRANT` or, if not `grant`, `REVOKE`. The `holders` are users unless they are `groups`.
    Roles {
        grant: bool,
        roles: Vec<Role>,
        groups: bool,
        holders: Vec<Text>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    /// In lower case, with `select`, `insert`, `update` and `delete` given their prefix `query_`.
    pub name: Text,
    /// A bucket, scope or collection. An `Authority` is given its full name.
    pub on: Option<Name>,
}

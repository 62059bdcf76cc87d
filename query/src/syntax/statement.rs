//! The syntax tree of a statement.

use super::{Binding, Definition, Expr, Identifier, Name, Projection, Select, Source};
use crate::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Select(Box<Select>),
    Change(Box<Change>),
    /// `EXPLAIN [ANALYZE]`.
    Explain {
        statement: Box<Statement>,
        analyze: bool,
    },
    /// `text` is that of the inner statement.
    Prepare {
        name: Option<Text>,
        force: bool,
        statement: Box<Statement>,
        text: String,
    },
    /// `EXECUTE name [USING arguments]`.
    Execute {
        name: Text,
        using: Option<Expr>,
    },
    ExecuteFunction {
        name: Name,
        arguments: Vec<Expr>,
    },
    Transaction(TransactionStatement),
    Define(Box<Definition>),
    Copy(Box<CopyTo>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyTo {
    pub query: Select,
    pub to: Expr,
    pub with: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TransactionStatement {
    Begin,
    Commit,
    /// To a savepoint, or altogether.
    Rollback(Option<Text>),
    Savepoint(Text),
    /// `SET TRANSACTION ISOLATION LEVEL READ COMMITTED`.
    SetIsolation,
}

/// A statement that changes documents.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub target: Source,
    pub action: Action,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    pub returning: Option<Projection>,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a statement has only one, in a box")]
pub enum Action {
    /// `INSERT` or `UPSERT` … `VALUES`.
    Values {
        upsert: bool,
        rows: Vec<NewDocument>,
    },
    /// `INSERT` or `UPSERT` … `SELECT`.
    InsertSelect {
        upsert: bool,
        document: NewDocument,
        select: Select,
    },
    Update {
        lets: Vec<(Identifier, Expr)>,
        edits: Vec<Edit>,
        filter: Option<Expr>,
    },
    Delete {
        lets: Vec<(Identifier, Expr)>,
        filter: Option<Expr>,
    },
    Merge(Box<Merge>),
}

/// A document to insert. Only `MERGE … ON KEY` has no key, and only `INSERT … SELECT` and `MERGE` may have no value.
#[derive(Clone, Debug, PartialEq)]
pub struct NewDocument {
    pub key: Option<Expr>,
    pub value: Option<Expr>,
    pub options: Option<Expr>,
}

/// A term of `SET` or, with no value, of `UNSET`.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// Fields and elements from an identifier or from a call of `META`.
    pub path: Expr,
    pub value: Option<Expr>,
    /// The bindings after each `FOR`, outermost first.
    pub loops: Vec<Vec<Binding>>,
    /// After `WHEN`.
    pub condition: Option<Expr>,
}

/// Each action has the condition after its `WHERE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub source: Source,
    /// Whether `on` follows `ON KEY`.
    pub by_key: bool,
    pub on: Expr,
    pub lets: Vec<(Identifier, Expr)>,
    pub update: Option<(Vec<Edit>, Option<Expr>)>,
    pub delete: Option<Option<Expr>>,
    pub insert: Option<(NewDocument, Option<Expr>)>,
}

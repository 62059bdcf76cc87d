//! The plan of a statement that changes documents.

use settee_storage::{Collection, Keyspace};

use super::{Binding, Block, Expr, Slot};
use crate::value::Needs;

pub(crate) struct Change {
    pub collection: Collection,
    pub name: Keyspace,
    /// Holds the document to change, and for RETURNING the changed one.
    pub slot: Slot,
    /// Holds its `META()`, which is MISSING if there is no such document.
    pub meta: Slot,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    /// Its steps find the rows. Its result is the whole document, so that a pipeline loads that for each.
    pub rows: Block,
    /// For each row, the first that applies is taken.
    pub actions: Vec<(Option<Expr>, Action)>,
    /// Whether changing a document twice is an error, as in MERGE.
    pub once_each: bool,
    pub returning: Option<Expr>,
    /// What RETURNING uses of `META()`.
    pub returned_meta: Needs,
}

#[expect(clippy::large_enum_variant, reason = "a statement has at most three")]
pub(crate) enum Action {
    Insert { upsert: bool, key: Expr, value: Expr, options: Option<Expr> },
    Update(Vec<Edit>),
    Delete,
}

pub(crate) struct Edit {
    pub path: Expr,
    /// MISSING for UNSET.
    pub value: Expr,
    pub loops: Vec<Vec<Binding>>,
    pub condition: Option<Expr>,
}

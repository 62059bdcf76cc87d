//! What a statement is run with, and what comes of it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::{Error, Result, Text, Value};

/// A statement with its parameters and limits. Name the fields you want, and end with `..Request::new(text)`.
#[derive(Clone)]
pub struct Request {
    /// The text of one statement.
    pub statement: String,
    /// The name of a prepared statement to run, in place of the text.
    pub prepared: Option<Text>,
    /// Makes `PREPARE` also run its statement, and give those rows.
    pub auto_execute: bool,
    /// The values of `$1`, `$2` or `?`.
    pub positional: Vec<Value>,
    /// The values of `$name`, by name without the `$`.
    pub named: HashMap<String, Value>,
    /// The query context: where a one-part name is looked for. With none, it is a bucket's.
    pub scope: Option<Scope>,
    /// Whether a one-part name that `scope` lacks may be a bucket's. Couchbase does not allow that.
    pub bare_buckets: bool,
    /// How long the statement may run.
    pub timeout: Option<Duration>,
    /// The bytes that it may hold at once; 1 GiB by default.
    pub memory_limit: usize,
    /// The bytes of temporary files that it may have at once, for what outgrows its memory; 8 GiB by default.
    pub spill_limit: u64,
    /// A collection with fewer items is read row by row, in key order, and not on vectors; 2,000 by default.
    pub min_items_for_vectors: usize,
    /// True by default. If false, no index is used, and joins and subqueries stay as they are written.
    pub plans_by_cost: bool,
    /// Refuses any statement that would change something.
    pub read_only: bool,
    /// Lets updated documents keep their expiry, which they otherwise lose.
    pub preserve_expiry: bool,
    /// The transaction that the statement is part of: the `txid` that `BEGIN WORK` returned.
    pub transaction: Option<Text>,
    /// For `BEGIN WORK`: how long the transaction may stay open.
    pub transaction_timeout: Option<Duration>,
    /// Couchbase's `txdata`: what an SDK says of its transaction, or of one operation in it.
    pub transaction_data: Value,
    /// The statement's number within its transaction, which must be above those before it.
    pub statement_number: Option<u64>,
    /// Runs a statement that is in no transaction in one of its own, so that it changes all or nothing.
    pub implicit_transaction: bool,
    /// Setting this ends the statement with an error.
    pub stop: Arc<AtomicBool>,
    /// Who is asking. With none, everything is allowed.
    pub authority: Option<Arc<dyn Authority>>,
    /// Holds it to the files that the store's owner has allowed, as having an `authority` does.
    pub is_remote: bool,
    /// What the paths of files start from, if not this process's working directory.
    pub folder: Option<PathBuf>,
    /// A name for the caller to know the request by.
    pub id: Text,
}

impl Request {
    /// A statement with no parameters and the default limits.
    pub fn new(statement: impl Into<String>) -> Self {
        Self {
            statement: statement.into(),
            prepared: None,
            auto_execute: false,
            positional: Vec::new(),
            named: HashMap::new(),
            scope: None,
            bare_buckets: false,
            timeout: None,
            memory_limit: 1 << 30,
            spill_limit: 8 << 30,
            min_items_for_vectors: 2_000,
            plans_by_cost: true,
            read_only: false,
            preserve_expiry: false,
            transaction: None,
            transaction_timeout: None,
            transaction_data: Value::Missing,
            statement_number: None,
            implicit_transaction: false,
            stop: Arc::default(),
            authority: None,
            is_remote: false,
            folder: None,
            id: Text::new(),
        }
    }

    pub(crate) fn user(&self) -> Option<Text> {
        self.authority.as_ref().map(|authority| authority.user())
    }
}

/// A scope's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    /// The bucket's name.
    pub bucket: String,
    /// The scope's own name.
    pub scope: String,
}

/// Says what a user may do.
pub trait Authority: Send + Sync {
    /// The user's name.
    fn user(&self) -> Text;

    /// Whether the user has a privilege on a path of bucket, scope and collection, or on a leading part of one.
    /// The empty path is the whole store.
    fn allows(&self, privilege: Privilege, path: &[&str]) -> bool;

    /// Carries out a statement about users, groups or roles, if the user may.
    fn administer(&self, statement: &crate::syntax::Access) -> Result<()>;

    /// The keys and documents of `system:active_requests`.
    fn active_requests(&self) -> Vec<(Text, Value)> {
        Vec::new()
    }
}

/// What a statement may need permission for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the description")]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    ManageIndexes,
    ManageFunctions,
    ExecuteFunctions,
    ManageSequences,
    UseSequences,
    ManageCollections,
    ManageBuckets,
    ReadSystem,
    SystemXattrs,
    /// `COPY … TO`.
    WriteFiles,
    /// What the KV port asks for, as do the KV operations of a transaction.
    ReadItems,
    WriteItems,
}

/// What a statement's rows will look like.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// The fields that the statement names, in its order. `*` may add others.
    pub names: Vec<Text>,
    /// Couchbase's `signature`.
    pub signature: Value,
}

/// Takes a statement's rows as they are found. An error from it ends the statement.
pub trait Sink {
    /// Called first, with the name that [`Request::auto_execute`] has prepared.
    fn prepared(&mut self, _name: &Text) {}

    /// Called at most once, before any row.
    fn columns(&mut self, _columns: Columns) -> Result<()> {
        Ok(())
    }

    /// Takes one row.
    fn row(&mut self, row: Value) -> Result<()>;
}

impl Sink for Vec<Value> {
    fn row(&mut self, row: Value) -> Result<()> {
        self.push(row);
        Ok(())
    }
}

/// How a statement went. One that changes documents goes on past those that it cannot change.
#[derive(Clone, Debug, Default)]
#[must_use = "the statement may have failed"]
pub struct Outcome {
    /// The documents that were changed.
    pub mutations: u64,
    /// The documents that were read.
    pub examined: u64,
    /// Empty if it succeeded.
    pub errors: Vec<Error>,
    /// What was odd, but no failure.
    pub warnings: Vec<Error>,
}

//! Transactions. Their writes are staged in memory, and are made all at once, if none of the documents has changed.
//!
//! The SDKs run transactions of their own over KV. `attempts` reads those, so that neither kind overwrites the other,
//! and `handover` takes one over when it comes to its first query.

mod attempts;
mod commit;
mod handover;
mod memory;
mod operations;
mod staging;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use settee_storage::Store;

use self::handover::Handover;
use self::memory::{Account, Charge};
pub(crate) use self::operations::Operation;
pub(crate) use self::staging::Staging;
use self::staging::Writes;
use crate::context::Context;
use crate::syntax::TransactionStatement;
use crate::{Error, Request, Result, Text, Value, code};

const MAX_OPEN: usize = 4_096;
const MAX_SAVEPOINTS: usize = 256;

/// What an error tells an SDK to do with its transaction.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    TryAgain,
    Failed,
    Expired,
    /// It may have been committed.
    Unknown,
}

impl Ending {
    fn error(self, code: u32, message: impl Into<String>) -> Error {
        let raise = match self {
            Self::TryAgain | Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Unknown => "commit_ambiguous",
        };
        let is_over = matches!(code, code::COMMIT | code::COMMIT_UNKNOWN | code::TRANSACTION_TIMEOUT);
        let advice = [
            ("raise", raise.into()),
            ("retry", (self == Self::TryAgain).into()),
            ("rollback", (!is_over).into()),
        ];
        Error::new(code, message).because(Value::object(advice))
    }
}

pub(crate) struct Transaction {
    pub staging: Staging,
    handover: Option<Handover>,
    savepoints: Vec<(Text, Writes, Charge)>,
    deadline: Option<Instant>,
    last_statement: u64,
    is_over: bool,
}

impl Transaction {
    /// Commits it, unless its time is up.
    pub fn finish(&self, store: &Store) -> Result<()> {
        self.check_time(store).and_then(|()| self.commit(store))
    }

    fn check_time(&self, store: &Store) -> Result<()> {
        if !has_passed(self.deadline) {
            return Ok(());
        }
        self.roll_back(store)?;
        Err(Ending::Expired.error(code::TRANSACTION_TIMEOUT, "Transaction timeout"))
    }

    /// Refuses a request that comes too late or out of turn.
    pub fn admit(&mut self, request: &Request, store: &Store) -> Result<()> {
        if self.is_over {
            return Err(not_open(request));
        }
        self.check_time(store)?;
        if let Some(number) = request.statement_number {
            if number <= self.last_statement {
                let message = format!("statement {number} is out of order: {} has run", self.last_statement);
                return Err(Error::new(code::OUT_OF_ORDER, message));
            }
            self.last_statement = number;
        }
        Ok(())
    }

    fn save(&mut self, name: &Text, request: &Request) -> Result<()> {
        self.savepoints.retain(|(other, ..)| other != name);
        if self.savepoints.len() == MAX_SAVEPOINTS {
            let message = format!("a transaction has at most {MAX_SAVEPOINTS} savepoints");
            return Err(Error::new(code::NO_SAVEPOINT, message));
        }
        let keys = self.staging.earlier.values().flat_map(|writes| writes.keys());
        let bytes = name.len() + keys.map(|key| key.len() + 2 * size_of_val(key)).sum::<usize>();
        let charge = self.staging.memory.charge(bytes, request.memory_limit)?;
        self.savepoints.push((name.clone(), self.staging.earlier.clone(), charge));
        Ok(())
    }

    fn restore(&mut self, name: &Text) -> Result<()> {
        let index = self.savepoints.iter().position(|(other, ..)| other == name);
        let index = index
            .ok_or_else(|| Error::new(code::NO_SAVEPOINT, format!("{name} savepoint is not defined")))?;
        self.savepoints.truncate(index + 1);
        self.staging.earlier = self.savepoints[index].1.clone();
        Ok(())
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

fn not_open(request: &Request) -> Error {
    let id = request.transaction.clone().unwrap_or_default();
    Error::new(code::NO_TRANSACTION, format!("Transaction context error: transaction {id} is not open"))
}

struct Entry {
    user: Option<Text>,
    deadline: Option<Instant>,
    transaction: Arc<Mutex<Transaction>>,
}

/// The open transactions, by `txid`.
#[derive(Default)]
pub(crate) struct Transactions {
    open: Mutex<HashMap<Text, Entry>>,
    memory: Account,
}

impl Transactions {
    /// The request's transaction, if it names one. The caller must [`Transaction::admit`] the request.
    pub fn of(&self, request: &Request) -> Result<Option<Arc<Mutex<Transaction>>>> {
        let Some(id) = &request.transaction else { return Ok(None) };
        let mut open = self.open.lock();
        let entry =
            open.get(id).filter(|entry| entry.user == request.user()).ok_or_else(|| not_open(request))?;
        let transaction = entry.transaction.clone();
        if has_passed(entry.deadline) {
            open.remove(id);
        }
        Ok(Some(transaction))
    }

    /// A transaction that is not yet listed.
    pub fn start(&self, request: &Request) -> Transaction {
        Transaction {
            staging: Staging::new(self.memory.another()),
            handover: None,
            savepoints: Vec::new(),
            deadline: request.transaction_timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            last_statement: request.statement_number.unwrap_or(0),
            is_over: false,
        }
    }

    /// What they had taken over from an SDK is left to the SDKs' cleanup.
    fn forget_expired(&self) {
        self.open.lock().retain(|_, entry| !has_passed(entry.deadline));
    }

    /// Returns the statement's row, if it has one.
    pub fn run(&self, statement: &TransactionStatement, context: &Context) -> Result<Option<Value>> {
        use TransactionStatement::{Begin, Commit, Rollback, Savepoint, SetIsolation};
        let (request, store) = (context.request, context.store());
        let misplaced = |message| Err(Error::new(code::NOT_IN_TRANSACTION, message));
        let transaction = match (statement, self.of(request)?) {
            (Begin, None) => return self.begin(context).map(Some),
            (Begin, Some(_)) => return misplaced("a transaction cannot begin within another"),
            (_, None) => return misplaced("there is no transaction; BEGIN WORK starts one"),
            (_, Some(transaction)) => transaction,
        };
        let mut transaction = transaction.lock();
        match (statement, transaction.admit(request, store)) {
            (Rollback(None), Err(error)) if error.code() == code::TRANSACTION_TIMEOUT => Ok(()),
            (_, Err(error)) => Err(error),
            (Commit | Rollback(None), _) => {
                transaction.is_over = true;
                request.transaction.as_ref().map(|id| self.open.lock().remove(id));
                if *statement == Commit { transaction.commit(store) } else { transaction.roll_back(store) }
            }
            (Savepoint(name), _) => transaction.save(name, request),
            (Rollback(Some(name)), _) => transaction.restore(name),
            (Begin | SetIsolation, _) => Ok(()),
        }
        .map(|()| None)
    }

    fn begin(&self, context: &Context) -> Result<Value> {
        let (request, data) = (context.request, &context.request.transaction_data);
        let refuse = |message: String| Err(Error::new(code::BEGIN, message));
        let id: Text = match data.field("id").field("atmpt") {
            Value::Missing => uuid::Uuid::new_v4().to_string().into(),
            Value::String(id) if attempts::is_id(id) => id.clone(),
            other => return refuse(format!("{other} cannot be the id of a transaction's attempt")),
        };
        let mut transaction = self.start(request);
        transaction.handover = Handover::take(context, &id, &transaction.staging)?;
        transaction.staging.end_statement(true);
        self.forget_expired();
        let mut open = self.open.lock();
        if open.contains_key(&id) {
            return refuse(format!("transaction {id} is open already"));
        } else if open.len() >= MAX_OPEN {
            return refuse(format!("there are {MAX_OPEN} open transactions already"));
        }
        let (user, deadline) = (request.user(), transaction.deadline);
        open.insert(id.clone(), Entry { user, deadline, transaction: Arc::new(Mutex::new(transaction)) });
        Ok(Value::object([("txid", id.into())]))
    }
}

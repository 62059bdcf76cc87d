//! Transactions. Their writes are staged in memory, and are made all at once, if none of the documents has changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use settee_storage::{Cas, Collection, CollectionId, Commit, MutateOptions, Store, StoreSemantics};

use crate::context::Context;
use crate::document::{About, Version};
use crate::syntax::TransactionStatement;
use crate::write::Write;
use crate::{Error, Request, Result, Text, Value, code};

const MAX_OPEN: usize = 4_096;
const MAX_SAVEPOINTS: usize = 256;

/// What a transaction has done to one document.
#[derive(Clone)]
pub(crate) struct Staged {
    collection: Collection,
    /// The version that it replaces, if the document was there.
    base: Option<Cas>,
    write: Write,
    /// How the transaction sees it; none if it is deleted.
    pub version: Option<Version>,
}

type Writes = BTreeMap<CollectionId, BTreeMap<Vec<u8>, Staged>>;

/// A transaction's writes. A statement reads those from before it, and adds its own only if it succeeds.
#[derive(Default)]
pub(crate) struct Staging {
    earlier: Writes,
    latest: Mutex<Writes>,
    bytes: Mutex<usize>,
}

impl Staging {
    pub fn of(&self, collection: CollectionId) -> Option<&BTreeMap<Vec<u8>, Staged>> {
        self.earlier.get(&collection)
    }

    pub fn stage(
        &self,
        context: &Context,
        collection: &Collection,
        write: &Write,
    ) -> Result<Option<Version>> {
        if !write.xattrs.is_empty() {
            return Err(Error::new(code::XATTRS_IN_TRANSACTION, "XATTRs are not permitted in a transaction"));
        }
        let bytes = self.bytes.lock().saturating_add(write.size());
        context.facts.budget.check_room(bytes)?;
        *self.bytes.lock() = bytes;
        let (key, mut latest) = (write.key.as_bytes(), self.latest.lock());
        let latest = latest.entry(collection.id()).or_default();
        let (base, current) = match latest.get(key).or_else(|| self.of(collection.id())?.get(key)) {
            Some(staged) => (staged.base, staged.version.clone()),
            None => context
                .version(collection, key)
                .map(|version| (version.as_ref().map(|it| it.about.cas), version))?,
        };
        match (&current, write.options.semantics) {
            (Some(_), StoreSemantics::Insert) => return Err(write.failure(settee_storage::Error::Exists)),
            (None, StoreSemantics::Replace) => return Err(write.failure(settee_storage::Error::NotFound)),
            _ => {}
        }
        let flags = write.options.flags.or(current.as_ref().map(|it| it.about.flags));
        let kept = current.as_ref().filter(|_| write.options.preserve_expiry).map(|it| it.about.expiry);
        let expiry = match kept {
            Some(expiry) => expiry,
            None => collection.expiry_of(write.options.expiry).map_err(|cause| write.failure(cause))?,
        };
        let version = write.body.clone().map(|body| Version {
            key: key.to_vec().into(),
            about: About {
                cas: base.unwrap_or(Cas(0)),
                expiry,
                flags: flags.unwrap_or(0),
                is_json: settee_storage::is_json(&body),
            },
            xattrs: current.map(|it| it.xattrs).unwrap_or_default(),
            body,
        });
        let options = MutateOptions {
            semantics: if base.is_some() { StoreSemantics::Replace } else { StoreSemantics::Insert },
            cas: base,
            expiry: settee_storage::Expiry::At(expiry.into()),
            flags,
            ..MutateOptions::default()
        };
        let write = Write { options, ..write.clone() };
        latest.insert(
            key.into(),
            Staged { collection: collection.clone(), base, write, version: version.clone() },
        );
        Ok(version)
    }

    /// Keeps or drops the writes of the statement that has just run.
    pub fn end_statement(&mut self, has_succeeded: bool) {
        for (collection, writes) in
            std::mem::take(self.latest.get_mut()).into_iter().filter(|_| has_succeeded)
        {
            self.earlier.entry(collection).or_default().extend(writes);
        }
    }

    fn commit(&self, store: &Store) -> Result<()> {
        let all = self.earlier.values().flat_map(BTreeMap::values);
        let mut changes = all.filter(|staged| staged.base.is_some() || staged.version.is_some());
        let mut failure = None;
        let made = store.transact(Commit::Durable, |transaction| {
            failure =
                changes.find_map(|staged| staged.write.apply(transaction, &staged.collection, false).err());
            failure.as_ref().map_or(Ok(()), |_| Err(settee_storage::Error::CasMismatch))
        });
        failure.map_or(made.map_err(Error::from), Err).map_err(|cause| {
            let reason = cause.reason().cloned().unwrap_or_default();
            Error::new(code::COMMIT, format!("the transaction could not be committed: {cause}"))
                .because(reason)
        })
    }
}

pub(crate) struct Transaction {
    pub staging: Staging,
    savepoints: Vec<(Text, Writes)>,
}

struct Entry {
    user: Option<Text>,
    deadline: Option<Instant>,
    transaction: Arc<Mutex<Transaction>>,
}

impl Entry {
    fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// The open transactions, by `txid`.
#[derive(Default)]
pub(crate) struct Transactions(Mutex<HashMap<Text, Entry>>);

impl Transactions {
    /// The request's transaction, if it names one.
    pub fn of(&self, request: &Request) -> Result<Option<Arc<Mutex<Transaction>>>> {
        let Some(id) = &request.transaction else { return Ok(None) };
        let mut open = self.0.lock();
        match open.get(id).filter(|entry| entry.user == request.user()) {
            None => Err(Error::new(
                code::NO_TRANSACTION,
                format!("Transaction context error: transaction {id} is not open"),
            )),
            Some(entry) if entry.has_expired() => {
                open.remove(id);
                Err(Error::new(code::TRANSACTION_TIMEOUT, "Transaction timeout"))
            }
            Some(entry) => Ok(Some(entry.transaction.clone())),
        }
    }

    /// Returns the statement's row, if it has one.
    pub fn run(
        &self,
        statement: &TransactionStatement,
        request: &Request,
        store: &Store,
    ) -> Result<Option<Value>> {
        use TransactionStatement::{Begin, Commit, Rollback, Savepoint, SetIsolation};
        let transaction = match (statement, self.of(request)?) {
            (Begin, None) => return self.begin(request, request.transaction_timeout).map(Some),
            (Begin, Some(_)) => {
                return Err(Error::new(
                    code::NOT_IN_TRANSACTION,
                    "a transaction cannot begin within another",
                ));
            }
            (_, None) => {
                return Err(Error::new(
                    code::NOT_IN_TRANSACTION,
                    "there is no transaction; BEGIN WORK starts one",
                ));
            }
            (_, Some(transaction)) => transaction,
        };
        let mut transaction = transaction.lock();
        match statement {
            Commit | Rollback(None) => {
                let was_open = request.transaction.as_ref().and_then(|id| self.0.lock().remove(id)).is_some();
                if *statement == Commit && was_open {
                    transaction.staging.commit(store)?;
                }
            }
            Savepoint(name) => {
                transaction.savepoints.retain(|(other, _)| other != name);
                if transaction.savepoints.len() == MAX_SAVEPOINTS {
                    return Err(Error::new(
                        code::NO_SAVEPOINT,
                        format!("a transaction has at most {MAX_SAVEPOINTS} savepoints"),
                    ));
                }
                let writes = transaction.staging.earlier.clone();
                transaction.savepoints.push((name.clone(), writes));
            }
            Rollback(Some(name)) => {
                let index = transaction.savepoints.iter().position(|(other, _)| other == name);
                let index = index.ok_or_else(|| {
                    Error::new(code::NO_SAVEPOINT, format!("{name} savepoint is not defined"))
                })?;
                transaction.savepoints.truncate(index + 1);
                transaction.staging.earlier = transaction.savepoints[index].1.clone();
            }
            Begin | SetIsolation => {}
        }
        Ok(None)
    }

    fn begin(&self, request: &Request, timeout: Option<Duration>) -> Result<Value> {
        let mut open = self.0.lock();
        open.retain(|_, entry| !entry.has_expired());
        if open.len() >= MAX_OPEN {
            return Err(Error::new(code::BEGIN, format!("there are {MAX_OPEN} open transactions already")));
        }
        let id = Text::from(uuid::Uuid::new_v4().to_string());
        let transaction =
            Arc::new(Mutex::new(Transaction { staging: Staging::default(), savepoints: Vec::new() }));
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        open.insert(id.clone(), Entry { user: request.user(), deadline, transaction });
        Ok(Value::object([("txid", id.into())]))
    }
}

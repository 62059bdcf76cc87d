//! What one running statement sees: the store at one moment, the request, and the names that it can use.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use settee_storage::{Catalog, Collection, DEFAULT_NAME, Keyspace, Snapshot, Store};

use crate::counters::Counters;
use crate::definitions::external;
use crate::document::Version;
use crate::external::Tally;
pub(crate) use crate::freshness::Freshness;
use crate::functions::Facts;
use crate::syntax::Name;
use crate::transaction::Staging;
use crate::{Engine, Error, Outcome, Privilege, Request, Result, Scope, code};

pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub request: &'a Request,
    pub snapshot: Snapshot,
    /// Which derived collections are up to date in the snapshot.
    pub freshness: Freshness,
    pub facts: &'a Facts,
    /// The writes of the statement's transaction, as they were when it began.
    pub staged: Option<&'a Staging>,
    pub outcome: &'a Mutex<Outcome>,
    pub counters: Counters,
    /// Set once an external collection is read.
    pub external: OnceLock<Arc<Tally>>,
}

impl<'a> Context<'a> {
    pub fn new(
        engine: &'a Engine,
        request: &'a Request,
        facts: &'a Facts,
        outcome: &'a Mutex<Outcome>,
        staged: Option<&'a Staging>,
        mut freshness: Freshness,
    ) -> Result<Self> {
        let snapshot = freshness.snapshot(&facts.store)?;
        Ok(Self {
            engine,
            request,
            snapshot,
            freshness,
            facts,
            staged,
            outcome,
            counters: Counters::default(),
            external: OnceLock::new(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.facts.store
    }

    pub fn catalog(&self) -> &Catalog {
        self.snapshot.catalog()
    }

    /// The document with this key, as the statement sees it.
    pub fn version(&self, collection: &Collection, key: &[u8]) -> Result<Option<Version>> {
        if let Some(staging) = self.staged {
            return staging.version(self, collection, key);
        }
        match self.snapshot.get(collection, key) {
            Err(settee_storage::Error::NotFound | settee_storage::Error::KeyLength { .. }) => Ok(None),
            item => Ok(Some(item?.into())),
        }
    }

    /// Whether there is enough in the collection for vectors to pay. They do not see a transaction's writes.
    pub fn suits_vectors(&self, collection: &Collection) -> Result<bool> {
        Ok(self.staged.is_none()
            && self.snapshot.has_about(collection, self.request.min_items_for_vectors)?)
    }

    pub fn allows(&self, privilege: Privilege, path: &[&str]) -> bool {
        self.request.authority.as_ref().is_none_or(|authority| authority.allows(privilege, path))
    }

    pub fn authorize(&self, privilege: Privilege, path: &[&str]) -> Result<()> {
        if self.allows(privilege, path) {
            return Ok(());
        }
        let place = if path.is_empty() { "the store".into() } else { format!("default:{}", path.join(".")) };
        let message = format!(
            "User does not have credentials to run this statement: it needs {privilege:?} on {place}"
        );
        Err(Error::new(code::FORBIDDEN, message))
    }

    /// Refuses a change in a read-only request.
    pub fn check_writable(&self) -> Result<()> {
        if self.request.read_only {
            return Err(Error::new(
                code::READ_ONLY,
                "The request is read-only and cannot accept this write statement",
            ));
        }
        Ok(())
    }

    /// The full name that `name` stands for within a query context. The collection need not exist.
    pub fn keyspace(&self, name: &Name, within: Option<&Scope>) -> Result<Keyspace> {
        let full = |bucket: &str, scope: &str, collection: &str| Keyspace {
            bucket: bucket.into(),
            scope: scope.into(),
            collection: collection.into(),
        };
        let no_keyspace = |message: String| Err(Error::new(code::NO_KEYSPACE, message).at(name.place));
        match (name.namespace.as_deref(), &name.parts[..], within) {
            (Some(namespace), ..) if namespace != "default" => {
                no_keyspace(format!("there is no namespace {namespace}"))
            }
            (_, [bucket, scope, collection], _) => Ok(full(bucket, scope, collection)),
            (None, [own], Some(within)) => {
                let collection = full(&within.bucket, &within.scope, own);
                let is_bucket = self.request.bare_buckets
                    && self.catalog().find(&collection).is_err()
                    && !external::exists(self, &collection)
                    && self.catalog().buckets().contains_key(own.as_str());
                Ok(if is_bucket { full(own, DEFAULT_NAME, DEFAULT_NAME) } else { collection })
            }
            (_, [bucket], _) => Ok(full(bucket, DEFAULT_NAME, DEFAULT_NAME)),
            _ => no_keyspace(format!(
                "Keyspace not found: {name}; a keyspace is a bucket or bucket.scope.collection"
            )),
        }
    }

    /// The collection that `name` stands for, if the user has `privilege` on it.
    pub fn collection(
        &self,
        name: &Name,
        within: Option<&Scope>,
        privilege: Privilege,
    ) -> Result<Collection> {
        let keyspace = self.keyspace(name, within)?;
        self.authorize(privilege, &path_of(&keyspace))?;
        match self.catalog().find(&keyspace) {
            Ok(info) => self.freshness.require(info.id).map(|()| self.store().collection_of(info)),
            Err(_) if external::exists(self, &keyspace) => {
                Err(external::only_for_reading(&keyspace).at(name.place))
            }
            Err(_) => Err(self.unknown_keyspace(name, &keyspace, within).at(name.place)),
        }
    }

    fn unknown_keyspace(&self, name: &Name, keyspace: &Keyspace, within: Option<&Scope>) -> Error {
        let bucket = self.catalog().buckets().get(&keyspace.bucket);
        let error = if bucket.is_some_and(|bucket| !bucket.scopes.contains(&keyspace.scope)) {
            Error::new(
                code::NO_SCOPE,
                format!("Scope not found: default:{}.{}", keyspace.bucket, keyspace.scope),
            )
        } else if keyspace.collection == DEFAULT_NAME {
            Error::new(code::NO_KEYSPACE, format!("Keyspace not found: default:{}", keyspace.bucket))
        } else {
            Error::new(code::NO_KEYSPACE, format!("Keyspace not found: default:{keyspace}"))
        };
        let visible = self.catalog().collections().iter().map(|info| &info.name);
        let visible = visible.filter(|other| self.allows(Privilege::Select, &path_of(other)));
        let written = name.parts.join(".");
        let shortest = |other: &Keyspace| match within {
            _ if name.parts.len() > 1 => other.to_string(),
            Some(within) if (&within.bucket, &within.scope) == (&other.bucket, &other.scope) => {
                other.collection.clone()
            }
            _ if other.collection == DEFAULT_NAME && (within.is_none() || self.request.bare_buckets) => {
                other.bucket.clone()
            }
            _ => other.to_string(),
        };
        match visible.clone().find(|other| other.collection == written) {
            Some(elsewhere) => error.meaning(&elsewhere.to_string()),
            None => error.suggesting(&written, visible.map(shortest)),
        }
    }
}

pub(crate) fn path_of(keyspace: &Keyspace) -> [&str; 3] {
    [&keyspace.bucket, &keyspace.scope, &keyspace.collection]
}

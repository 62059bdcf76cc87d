//! The definitions of indexes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use settee_storage::{CollectionId, CollectionInfo, Owner};

use super::options::Options;
use super::system::{DATASTORE, sees};
use super::{damaged, index_rules};
use crate::context::{Context, path_of};
use crate::syntax::{Definition, Expr, Index, Name, Statement, parse};
use crate::{Error, Privilege, Result, Text, Value, code};

const KIND: &str = "index";
const NO_PRIMARY: u32 = 12004;
const NOT_PRIMARY: u32 = 12035;

/// `defer_build`, and then what Couchbase takes about placement, which means nothing to one node.
const OPTIONS: &[&str] = &[
    "defer_build",
    "nodes",
    "num_replica",
    "num_partition",
    "retain_deleted_xattr",
    "secKeySize",
    "docKeySize",
    "arrSize",
    "numDoc",
    "residentRatio",
    "immutable",
];

pub(crate) struct StoredIndex {
    pub index: Index,
    /// It waits for `BUILD INDEX`, and must not be used.
    pub deferred: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    statement: String,
    deferred: bool,
}

impl Stored {
    fn read(name: &str, json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| damaged(name, error))
    }

    fn json(&self) -> Result<Option<String>> {
        serde_json::to_string(self).map(Some).map_err(|error| damaged("an index", error))
    }
}

/// A collection's indexes, in order of name.
pub(crate) fn indexes(context: &Context, collection: CollectionId) -> Result<Vec<Arc<StoredIndex>>> {
    let owner = Owner::Collection(collection);
    let owned = context.catalog().definitions(KIND).filter(|definition| definition.owner == owner);
    owned.filter_map(|definition| find(context, &owner, &definition.name).transpose()).collect()
}

fn find(context: &Context, owner: &Owner, name: &str) -> Result<Option<Arc<StoredIndex>>> {
    context.engine.definitions.indexes.get(context.catalog(), KIND, owner, name, |json| {
        let Stored { statement, deferred } = Stored::read(name, json)?;
        if let Statement::Define(definition) = parse(&statement).map_err(|error| damaged(name, error))?
            && let Definition::CreateIndex { index, .. } = *definition
        {
            return Ok(StoredIndex { index, deferred });
        }
        Err(damaged(name, "it is not that of an index"))
    })
}

fn managed(context: &Context, keyspace: &Name) -> Result<Owner> {
    let collection =
        context.collection(keyspace, context.request.scope.as_ref(), Privilege::ManageIndexes)?;
    Ok(Owner::Collection(collection.id()))
}

fn not_found(context: &Context, owner: &Owner, name: &str) -> Error {
    let others = context.catalog().definitions(KIND).filter(|definition| definition.owner == *owner);
    Error::new(code::NO_INDEX, format!("Index Not Found: GSI index {name} not found"))
        .suggesting(name, others.map(|definition| &definition.name))
}

pub(super) fn create(
    context: &Context,
    keyspace: &Name,
    index: &Index,
    lenient: bool,
    with: Option<&Expr>,
    text: &str,
) -> Result<()> {
    let owner = managed(context, keyspace)?;
    index_rules::check(index)?;
    let deferred = Options::read(context, with, OPTIONS)?.flag("defer_build")?.unwrap_or(false);
    if lenient && context.catalog().definition(KIND, &owner, &index.name).is_some() {
        return Ok(());
    }
    context.store().define(KIND, owner, &index.name, |old| match old {
        None => Stored { statement: text.into(), deferred }.json(),
        Some(old) if lenient => Ok(Some(old.into())),
        Some(_) => Err(Error::new(code::INDEX_EXISTS, format!("The index {} already exists.", index.name))),
    })
}

/// All that ALTER INDEX can change is where replicas are, so there is only the request to check.
pub(super) fn alter(context: &Context, keyspace: &Name, name: &str, with: &Expr) -> Result<()> {
    let owner = managed(context, keyspace)?;
    find(context, &owner, name)?.ok_or_else(|| not_found(context, &owner, name))?;
    let options = Options::read(context, Some(with), &["action", "num_replica", "nodes", "replicaId"])?;
    let actions = "\"move\", \"replica_count\" or \"drop_replica\"";
    let (needed, is_given) = match options.get("action", actions, Value::as_str)? {
        Some("move") => ("nodes", options.get("nodes", "an array", Value::as_array)?.is_some()),
        Some("replica_count") => ("num_replica", options.integer("num_replica", 0..=16)?.is_some()),
        Some("drop_replica") => ("replicaId", options.integer("replicaId", 0..=16)?.is_some()),
        _ => return Err(Options::invalid("action", actions)),
    };
    if !is_given {
        return Err(Options::invalid(needed, "given for this action"));
    }
    let message = "ALTER INDEX changed nothing: there is one node, and an index has no replicas";
    context.facts.warn(Error::new(code::NOT_SUPPORTED, message));
    Ok(())
}

pub(super) fn drop(
    context: &Context,
    keyspace: &Name,
    name: &str,
    primary: bool,
    lenient: bool,
) -> Result<()> {
    let owner = managed(context, keyspace)?;
    match find(context, &owner, name)? {
        None if lenient => Ok(()),
        None if primary => {
            Err(Error::new(NO_PRIMARY, format!("Primary Index not found: index {name} not found")))
        }
        None => Err(not_found(context, &owner, name)),
        Some(stored) if primary && !stored.index.keys.is_empty() => {
            Err(Error::new(NOT_PRIMARY, format!("Index {name} exists but is not a primary index")))
        }
        Some(_) => context.store().define(KIND, owner, name, |_| Ok(None)),
    }
}

pub(super) fn build(context: &Context, keyspace: &Name, terms: &[Expr]) -> Result<()> {
    let owner = managed(context, keyspace)?;
    let mut deferred = std::collections::BTreeSet::new();
    for term in terms {
        let value = context.evaluate(term)?;
        for name in value.as_array().map_or(std::slice::from_ref(&value), |names| names) {
            let name = name
                .as_str()
                .ok_or_else(|| Error::new(5410, format!("index name {name} must be a string")))?;
            let stored = find(context, &owner, name)?.ok_or_else(|| not_found(context, &owner, name))?;
            deferred.extend(stored.deferred.then(|| name.to_owned()));
        }
    }
    deferred.iter().try_for_each(|name| {
        context.store().define(KIND, owner.clone(), name, |old| match old {
            Some(old) => Stored { deferred: false, ..Stored::read(name, old)? }.json(),
            None => Ok(None),
        })
    })
}

/// `system:indexes`.
pub(super) fn catalog(context: &Context) -> Result<Vec<(Text, Value)>> {
    let mut rows = Vec::new();
    for definition in context.catalog().definitions(KIND) {
        let Owner::Collection(id) = definition.owner else { continue };
        let collection = context.catalog().collection(id)?;
        if sees(context, &path_of(&collection.name))
            && let Some(stored) = find(context, &definition.owner, &definition.name)?
        {
            rows.push(row(collection, &stored));
        }
    }
    Ok(rows)
}

fn row(collection: &CollectionInfo, StoredIndex { index, deferred }: &StoredIndex) -> (Text, Value) {
    let [bucket, scope, own] = path_of(&collection.name);
    let if_named = |name: &str| if collection.is_default() { Value::Missing } else { name.into() };
    let partition: Vec<String> = index.partition.iter().map(Expr::to_string).collect();
    let id = xxhash_rust::xxh3::xxh3_64_with_seed(index.name.as_bytes(), collection.id.0.into());
    let row = Value::object([
        ("id", format!("{id:016x}").into()),
        ("name", index.name.clone().into()),
        ("datastore_id", DATASTORE.into()),
        ("namespace_id", "default".into()),
        ("bucket_id", if_named(bucket)),
        ("scope_id", if_named(scope)),
        ("keyspace_id", if collection.is_default() { bucket } else { own }.into()),
        ("index_key", index.keys.iter().map(|key| key.to_string().into()).collect()),
        ("is_primary", if index.keys.is_empty() { true.into() } else { Value::Missing }),
        (
            "condition",
            index.condition.as_ref().map_or(Value::Missing, |condition| condition.to_string().into()),
        ),
        (
            "partition",
            if partition.is_empty() {
                Value::Missing
            } else {
                format!("HASH({})", partition.join(",")).into()
            },
        ),
        ("state", if *deferred { "deferred" } else { "online" }.into()),
        ("using", "gsi".into()),
        ("metadata", Value::object([("num_replica", 0.into())])),
    ]);
    (format!("default/{bucket}/{scope}/{own}/{}", index.name).into(), row)
}

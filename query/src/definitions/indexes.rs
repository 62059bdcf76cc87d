//! The definitions of indexes.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use settee_storage::{Collection, CollectionInfo, Owner, SideTable};

use super::options::Options;
use super::system::{DATASTORE, sees};
use super::{damaged, index_rules};
use crate::context::{Context, path_of};
use crate::syntax::{Definition, Expr, Index, Name, Statement, parse};
use crate::{Error, Privilege, Result, Text, Value, code, index};

pub(crate) const KIND: &str = "index";
/// After a fill of this many documents the store is sealed, so that the next to open it need not replay them.
const WORTH_SEALING: usize = 20_000;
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

pub(super) struct StoredIndex {
    pub index: Index,
    /// It waits for `BUILD INDEX`, and must not be used.
    pub deferred: bool,
    bound: OnceLock<Option<Arc<index::Index>>>,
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

/// A collection's indexes that have entries, in order of name. A primary index has none: the keys are in order anyway.
pub(crate) fn built_indexes(
    context: &Context,
    collection: &Collection,
) -> impl Iterator<Item = (Arc<index::Index>, Option<SideTable>)> {
    let owner = Owner::Collection(collection.id());
    let owned = context.catalog().definitions(KIND).filter(move |definition| definition.owner == owner);
    owned.filter_map(move |definition| {
        let stored = find(context, &definition.owner, &definition.name).ok()??;
        let bind = || index::Index::new(&stored.index, collection.clone(), context).ok().map(Arc::new);
        let is_built = !stored.deferred && !stored.index.keys.is_empty();
        Some((is_built.then(|| stored.bound.get_or_init(bind).clone())??, definition.side_table()))
    })
}

/// Makes an index's entries up to date, and durable. If that fails the index stays, and is filled when it is wanted.
fn fill(context: &Context, collection: Collection, definition: &Index) {
    let fill = || {
        let documents = index::fill(&index::Index::new(definition, collection, context)?, context, None)?;
        Ok::<_, Error>(if documents >= WORTH_SEALING {
            context.store().flush()
        } else {
            context.store().sync()
        }?)
    };
    if let Some(Err(cause)) = (!definition.keys.is_empty()).then(fill) {
        let message = format!(
            "The index {} is not complete yet, and BUILD INDEX goes on with it: {cause}",
            definition.name
        );
        context.facts.warn(Error::new(cause.code(), message));
    }
}

fn find(context: &Context, owner: &Owner, name: &str) -> Result<Option<Arc<StoredIndex>>> {
    context.engine.definitions.indexes.get(context.catalog(), KIND, owner, name, |json| {
        let Stored { statement, deferred } = Stored::read(name, json)?;
        if let Statement::Define(definition) = parse(&statement).map_err(|error| damaged(name, error))?
            && let Definition::CreateIndex { index, .. } = *definition
        {
            return Ok(StoredIndex { index, deferred, bound: OnceLock::new() });
        }
        Err(damaged(name, "it is not that of an index"))
    })
}

fn managed(context: &Context, keyspace: &Name) -> Result<(Collection, Owner)> {
    let collection =
        context.collection(keyspace, context.request.scope.as_ref(), Privilege::ManageIndexes)?;
    let owner = Owner::Collection(collection.id());
    Ok((collection, owner))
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
    let (collection, owner) = managed(context, keyspace)?;
    index_rules::check(index)?;
    index::Index::new(index, collection.clone(), context)?;
    let deferred = Options::read(context, with, OPTIONS)?.flag("defer_build")?.unwrap_or(false);
    if lenient && context.catalog().definition(KIND, &owner, &index.name).is_some() {
        return Ok(());
    }
    let mut is_due = false;
    context.store().define(KIND, owner, &index.name, |old| match old {
        None => Stored { statement: text.into(), deferred }.json().inspect(|_| is_due = !deferred),
        Some(old) if lenient => Ok(Some(old.into())),
        Some(_) => Err(Error::new(code::INDEX_EXISTS, format!("The index {} already exists.", index.name))),
    })?;
    if is_due {
        fill(context, collection, index);
    }
    Ok(())
}

/// All that ALTER INDEX can change is where replicas are, so there is only the request to check.
pub(super) fn alter(context: &Context, keyspace: &Name, name: &str, with: &Expr) -> Result<()> {
    let (_, owner) = managed(context, keyspace)?;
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
    let (_, owner) = managed(context, keyspace)?;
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
    let (collection, owner) = managed(context, keyspace)?;
    let mut named = std::collections::BTreeMap::new();
    for term in terms {
        let value = context.evaluate(term)?;
        for name in value.as_array().map_or(std::slice::from_ref(&value), |names| names) {
            let name = name
                .as_str()
                .ok_or_else(|| Error::new(5410, format!("index name {name} must be a string")))?;
            let stored = find(context, &owner, name)?.ok_or_else(|| not_found(context, &owner, name))?;
            named.insert(name.to_owned(), stored);
        }
    }
    for (name, stored) in named {
        context.store().define(KIND, owner.clone(), &name, |old| match old {
            Some(old) => Stored { deferred: false, ..Stored::read(&name, old)? }.json(),
            None => Ok(None),
        })?;
        fill(context, collection.clone(), &stored.index);
    }
    Ok(())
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

fn row(collection: &CollectionInfo, StoredIndex { index, deferred, .. }: &StoredIndex) -> (Text, Value) {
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

//! The keyspaces of the `system` namespace, cut down to what the user may see.

use settee_storage::DEFAULT_NAME;

use super::{allows_any, external, functions, indexes, sequences};
use crate::context::{Context, path_of};
use crate::{Error, Privilege, Result, Text, Value};

pub(super) const DATASTORE: &str = "settee";
const NOT_FOUND: u32 = 11002;

type Rows = Vec<(Text, Value)>;
type Lister = fn(&Context) -> Result<Rows>;

const KEYSPACES: &[(&str, Lister)] = &[
    ("active_requests", |context| {
        Ok(context
            .request
            .authority
            .as_ref()
            .map(|authority| authority.active_requests())
            .unwrap_or_default())
    }),
    ("all_indexes", indexes::catalog),
    ("all_keyspaces", |context| Ok([keyspaces(context), system_keyspaces()].concat())),
    ("all_scopes", |context| Ok(scopes(context, true))),
    ("all_sequences", sequences::catalog),
    ("buckets", |context| Ok(buckets(context))),
    ("datastores", |_| Ok(one(DATASTORE, [("id", DATASTORE.into()), ("url", DATASTORE.into())]))),
    ("dual", |_| Ok(vec![("dual".into(), Value::Null)])),
    ("external_collections", |context| Ok(external::catalog(context))),
    ("functions", functions::catalog),
    ("indexes", indexes::catalog),
    ("keyspaces", |context| Ok(keyspaces(context))),
    ("my_user_info", |context| Ok(user(context))),
    ("namespaces", |_| {
        Ok(one(
            "default",
            [("id", "default".into()), ("name", "default".into()), ("datastore_id", DATASTORE.into())],
        ))
    }),
    ("nodes", |_| {
        let services = ["index", "kv", "n1ql"].into_iter().map(Value::from).collect();
        Ok(one(DATASTORE, [("name", DATASTORE.into()), ("services", services)]))
    }),
    ("prepareds", |context| {
        context.authorize(Privilege::ReadSystem, &[]).map(|()| context.engine.prepared.catalog())
    }),
    ("scopes", |context| Ok(scopes(context, false))),
    ("sequences", sequences::catalog),
];

/// The keys and documents of `system:name`.
pub(crate) fn system_keyspace(context: &Context, name: &str) -> Result<Rows> {
    match KEYSPACES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, list)) => list(context),
        None => Err(Error::new(NOT_FOUND, format!("Keyspace not found in system namespace: {name}"))
            .suggesting(name, KEYSPACES.iter().map(|(known, _)| known))),
    }
}

/// Whether the user may know of a bucket, scope or collection.
pub(super) fn sees(context: &Context, path: &[&str]) -> bool {
    use Privilege::*;
    allows_any(context, &[Select, Insert, Update, Delete, ManageIndexes, ManageCollections, ReadSystem], path)
}

/// Whether the user may know of a bucket or scope, or of something in it.
fn sees_into(context: &Context, path: &[&str]) -> bool {
    let mut collections = context.catalog().collections().iter().map(|info| path_of(&info.name));
    sees(context, path) || collections.any(|inner| inner.starts_with(path) && sees(context, &inner))
}

fn one<const N: usize>(key: &str, fields: [(&str, Value); N]) -> Rows {
    vec![(key.into(), Value::object(fields))]
}

/// The row of the last thing on a path, with `others` besides the fields that all such rows have.
pub(super) fn row<const N: usize>(
    namespace: &str,
    path: &[&str],
    others: [(&str, Value); N],
) -> (Text, Value) {
    let shared = [
        ("name", path.last().copied().unwrap_or_default().into()),
        ("datastore_id", DATASTORE.into()),
        ("namespace", namespace.into()),
        ("namespace_id", namespace.into()),
        ("path", format!("{namespace}:{}", path.join(".")).into()),
    ];
    (format!("{namespace}/{}", path.join("/")).into(), Value::object(shared.into_iter().chain(others)))
}

fn buckets(context: &Context) -> Rows {
    let names = context.catalog().buckets().keys().filter(|bucket| sees_into(context, &[bucket]));
    names.map(|bucket| row("default", &[bucket], [])).collect()
}

fn scopes(context: &Context, with_default: bool) -> Rows {
    let buckets = context.catalog().buckets().iter();
    buckets
        .flat_map(|(bucket, info)| info.scopes.iter().map(move |scope| [bucket.as_str(), scope]))
        .filter(|path| (with_default || path[1] != DEFAULT_NAME) && sees_into(context, path))
        .map(|path| row("default", &path, [("bucket", path[0].into())]))
        .collect()
}

fn keyspaces(context: &Context) -> Rows {
    let paths = context.catalog().collections().iter().map(|info| path_of(&info.name));
    paths
        .filter(|path| sees(context, path))
        .map(|path| match path {
            [bucket, _, DEFAULT_NAME] => row("default", &[bucket], [("id", bucket.into())]),
            [bucket, scope, own] => row(
                "default",
                &path,
                [("id", own.into()), ("bucket", bucket.into()), ("scope", scope.into())],
            ),
        })
        .chain(external::catalog(context))
        .collect()
}

fn system_keyspaces() -> Rows {
    KEYSPACES.iter().map(|&(name, _)| row("#system", &[name], [("id", name.into())])).collect()
}

fn user(context: &Context) -> Rows {
    let name = context.facts.user.as_ref();
    name.map_or_else(Vec::new, |name| one(name, [("id", name.clone().into()), ("domain", "local".into())]))
}

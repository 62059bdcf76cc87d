//! A role given on part of the store, and the logins that hold such grants.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{Permission, Role};
use crate::{Catalog, CollectionId, CollectionInfo, Keyspace};

/// What a permission is wanted on.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    /// The whole store.
    Store,
    /// The whole of a bucket.
    Bucket(&'a str),
    /// The whole of a bucket's scope.
    Scope(&'a str, &'a str),
    /// A collection.
    Collection(&'a CollectionInfo),
}

/// A role, and the part of the store that it is given on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The role's id.
    pub role: String,
    /// A bucket, a scope of it and a collection of that, as far as they are given. None is the whole store.
    pub path: Vec<String>,
    /// Keeps the grant from passing to a later collection of the same name.
    collection: Option<CollectionId>,
    /// Does the same for a bucket and a scope.
    container: Option<(u64, Option<u64>)>,
}

/// What tells the bucket of a path, and its scope if it has one, from others that have had their names.
fn identify(path: &[String], catalog: &Catalog) -> Option<(u64, Option<u64>)> {
    let bucket = catalog.buckets().get(path.first()?)?;
    match path.get(1) {
        None => Some((bucket.uuid, None)),
        Some(scope) => {
            bucket.scopes.contains(scope).then(|| (bucket.uuid, bucket.scope_revisions.get(scope).copied()))
        }
    }
}

impl Grant {
    /// Reads `role` or `role[bucket:scope:collection]`, where `*` is any. The keyspace must exist.
    pub fn parse(text: &str, catalog: &Catalog) -> Option<Self> {
        let (id, mut path) = match text.split_once('[') {
            Some((id, path)) => (id, path.strip_suffix(']')?.split(':').map(str::to_owned).collect()),
            None => (text, Vec::new()),
        };
        let depth = Role::named(id)?.level as usize;
        if path.len() > depth || (path.is_empty() && depth > 0) {
            return None;
        }
        while path.pop_if(|name| name == "*").is_some() {}
        let collection = match <[String; 3]>::try_from(path.clone()) {
            Ok([bucket, scope, collection]) => {
                Some(catalog.find(&Keyspace { bucket, scope, collection }).ok()?.id)
            }
            Err(_) => None,
        };
        let container = identify(&path, catalog);
        Some(Self { role: id.into(), path, collection, container }).filter(|grant| grant.applies(catalog))
    }

    /// Whether what it was given on still exists.
    pub fn applies(&self, catalog: &Catalog) -> bool {
        match &self.path[..] {
            [] => true,
            [_] | [_, _] => self.container.is_some() && self.container == identify(&self.path, catalog),
            _ => self.collection.is_some_and(|id| catalog.collection(id).is_ok()),
        }
    }

    /// Whether its role gives a permission.
    pub fn gives(&self, permission: Permission) -> bool {
        self.permissions() & permission.bit() != 0
    }

    pub(super) fn full_admin() -> Self {
        Self { role: "admin".into(), path: Vec::new(), collection: None, container: None }
    }

    fn permissions(&self) -> u32 {
        Role::named(&self.role).map_or(0, |role| role.permissions)
    }

    fn covers(&self, resource: Resource<'_>) -> bool {
        let within = |names: &[&str]| {
            self.path.len() <= names.len() && self.path.iter().zip(names).all(|(own, name)| own == name)
        };
        match resource {
            Resource::Store => within(&[]),
            Resource::Bucket(bucket) => within(&[bucket]),
            Resource::Scope(bucket, scope) => within(&[bucket, scope]),
            Resource::Collection(info) => {
                self.collection == Some(info.id) || within(&[&info.name.bucket, &info.name.scope])
            }
        }
    }
}

/// A user who has proved who they are. It follows every later change of their roles and groups.
#[derive(Clone, Debug)]
pub struct Login(Arc<Rights>);

#[derive(Debug)]
struct Rights {
    name: String,
    /// The permissions held on the whole store, which take no lock to check.
    everywhere: AtomicU32,
    grants: RwLock<Vec<(u32, Grant)>>,
}

impl Login {
    pub(super) fn new(name: &str) -> Self {
        Self(Arc::new(Rights { name: name.into(), everywhere: 0.into(), grants: RwLock::default() }))
    }

    pub(super) fn set_grants<'a>(&self, grants: impl IntoIterator<Item = &'a Grant>) {
        let grants: Vec<_> = grants.into_iter().map(|grant| (grant.permissions(), grant.clone())).collect();
        let unlimited = grants.iter().filter(|(_, grant)| grant.path.is_empty());
        let everywhere = unlimited.fold(0, |all, (permissions, _)| all | permissions);
        *self.0.grants.write() = grants;
        self.0.everywhere.store(everywhere, Ordering::Release);
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The user's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether the user now has a permission on the whole of a resource.
    #[inline]
    pub fn may(&self, permission: Permission, resource: Resource<'_>) -> bool {
        self.0.everywhere.load(Ordering::Acquire) & permission.bit() != 0
            || self.holds(permission, |grant| grant.covers(resource))
    }

    /// Whether the user may add readings to a `bucket.scope`, whose collection for them may not exist yet.
    pub fn may_append(&self, catalog: &Catalog, scope: &str) -> bool {
        let (bucket, scope) = scope.rsplit_once('.').unwrap_or_default();
        let is_readings = |Keyspace { bucket: in_bucket, scope: in_scope, collection }: &Keyspace| {
            collection == "readings" && in_bucket == bucket && in_scope == scope
        };
        let mut readings = catalog.collections().iter().filter(|info| is_readings(&info.name));
        self.may(Permission::Write, Resource::Scope(bucket, scope))
            || readings.any(|info| self.may(Permission::Write, Resource::Collection(info)))
    }

    /// Whether the user has any role on any part of a bucket, and so may open it.
    pub fn may_open(&self, bucket: &str) -> bool {
        self.holds(Permission::See, |grant| grant.path.first().is_none_or(|name| name == bucket))
    }

    fn holds(&self, permission: Permission, fits: impl Fn(&Grant) -> bool) -> bool {
        self.0.grants.read().iter().any(|(given, grant)| given & permission.bit() != 0 && fits(grant))
    }
}

//! Buckets, scopes and collections: their names, ids and settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Definition, Error, Partitioning, Result};

/// The name of the scope and of the collection that every bucket starts with.
pub const DEFAULT_NAME: &str = "_default";
const MAX_BUCKET_NAME: usize = 100;
const MAX_NAME: usize = 251;
/// Couchbase's limit on a maxTTL, about 68 years.
const MAX_TTL_SECONDS: u32 = i32::MAX as u32;

/// Names a collection for as long as it exists. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CollectionId(pub u32);

impl CollectionId {
    /// The store's own collection, which has no name and holds the followers' checkpoints.
    pub(crate) const CHECKPOINTS: Self = Self(0);
    /// Where bulk expiries are logged. It has no segments.
    pub(crate) const RULES: Self = Self(u32::MAX);
    /// The ids above this, but for the last, are those of side tables.
    pub(crate) const SIDE_TABLES: u32 = 1 << 31;

    #[inline]
    pub(crate) fn is_side_table(self) -> bool {
        self.0 > Self::SIDE_TABLES && self != Self::RULES
    }
}

/// A collection's full name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Keyspace {
    /// The bucket's name.
    pub bucket: String,
    /// The scope's name.
    pub scope: String,
    /// The collection's own name.
    pub collection: String,
}

impl FromStr for Keyspace {
    type Err = Error;

    /// Reads `bucket.scope.collection`. Only a bucket's name may itself contain dots.
    fn from_str(name: &str) -> Result<Self> {
        let mut parts = name.rsplitn(3, '.').map(str::to_owned);
        match (parts.next(), parts.next(), parts.next()) {
            (Some(collection), Some(scope), Some(bucket)) => Ok(Self { bucket, scope, collection }),
            _ => Err(invalid("collection", name, "a full name is bucket.scope.collection")),
        }
    }
}

impl fmt::Display for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.bucket, self.scope, self.collection)
    }
}

/// A collection's maxTTL: both the default and the longest life of the items written to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MaxTtl {
    /// The bucket's, if it has one. Couchbase writes this as 0.
    #[default]
    Inherit,
    /// None, whatever the bucket's is. Couchbase writes this as -1.
    Unlimited,
    /// This many seconds. Zero is the same as `Inherit`.
    Seconds(u32),
}

/// What can be set on a collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectionSettings {
    /// Applies to later writes only.
    pub max_ttl: MaxTtl,
    /// Can be changed only until the collection's first write.
    pub partitioning: Partitioning,
}

/// What can be set on a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketSettings {
    /// The maxTTL in seconds of the collections that inherit it, or 0 for none.
    pub max_ttl: u32,
}

/// A bucket's settings and scopes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketInfo {
    /// Its settings.
    pub settings: BucketSettings,
    /// The names of its scopes.
    pub scopes: BTreeSet<String>,
    /// Tells it from any other bucket that has had its name, in this store or another. It never changes.
    #[serde(default)]
    pub uuid: u64,
    /// The revision that made each scope that came after the bucket, which tells it from others of its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scope_revisions: BTreeMap<String, u64>,
}

impl BucketInfo {
    fn new(name: &str, settings: BucketSettings) -> Self {
        Self {
            settings,
            scopes: [DEFAULT_NAME.into()].into(),
            uuid: xxh3_64(name.as_bytes()) >> 16,
            scope_revisions: BTreeMap::new(),
        }
    }
}

/// A collection's name and settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectionInfo {
    /// Its id.
    pub id: CollectionId,
    /// Its full name.
    pub name: Keyspace,
    /// Its settings.
    pub settings: CollectionSettings,
}

impl CollectionInfo {
    /// Whether this is the collection that its bucket started with.
    #[inline]
    pub fn is_default(&self) -> bool {
        self.name.collection == DEFAULT_NAME
    }
}

/// The keyspaces of a store at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    buckets: BTreeMap<String, BucketInfo>,
    /// In order of id.
    collections: Vec<CollectionInfo>,
    last_id: u32,
    /// In order of kind, owner and name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) definitions: Vec<Definition>,
    #[serde(default)]
    pub(crate) revision: u64,
    /// How many side tables there have been.
    #[serde(default)]
    pub(crate) side_tables: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) archived: Vec<crate::Archived>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) disk_limit: Option<u64>,
    /// For each collection, the last eviction that has been erased without tombstones.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) purged: BTreeMap<CollectionId, u64>,
}

impl Catalog {
    /// A number that rises with each change of a keyspace, a setting or a definition.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The buckets, by name.
    pub fn buckets(&self) -> &BTreeMap<String, BucketInfo> {
        &self.buckets
    }

    /// The collections, oldest first.
    pub fn collections(&self) -> &[CollectionInfo] {
        &self.collections
    }

    /// The collection with this name.
    pub fn find(&self, name: &Keyspace) -> Result<&CollectionInfo> {
        self.collections
            .iter()
            .find(|info| info.name == *name)
            .ok_or_else(|| Error::CollectionNotFound(name.to_string()))
    }

    /// The collection with this id, unless it has been dropped.
    #[inline]
    pub fn collection(&self, id: CollectionId) -> Result<&CollectionInfo> {
        match self.collections.binary_search_by_key(&id, |info| info.id) {
            Ok(index) => Ok(&self.collections[index]),
            Err(_) => Err(Error::CollectionDropped),
        }
    }

    /// The maxTTL in seconds that a write to the collection gets, from its own setting or its bucket's.
    pub fn max_ttl(&self, id: CollectionId) -> Result<Option<u32>> {
        let info = self.collection(id)?;
        Ok(match info.settings.max_ttl {
            MaxTtl::Unlimited => None,
            MaxTtl::Seconds(seconds @ 1..) => Some(seconds),
            _ => self
                .buckets
                .get(&info.name.bucket)
                .map(|bucket| bucket.settings.max_ttl)
                .filter(|&ttl| ttl > 0),
        })
    }

    /// The UUID of the bucket that a collection is in.
    pub(crate) fn bucket_uuid(&self, id: CollectionId) -> Result<u64> {
        Ok(self.buckets.get(&self.collection(id)?.name.bucket).ok_or(Error::CollectionDropped)?.uuid)
    }

    /// How a collection's keys are grouped, or `None` if it has been dropped.
    #[inline]
    pub(crate) fn partitioning(&self, id: CollectionId) -> Option<Partitioning> {
        match id {
            CollectionId::CHECKPOINTS => Some(Partitioning::None),
            _ => match self.collection(id) {
                Ok(info) => Some(info.settings.partitioning),
                Err(_) => self.side_table_ids().any(|other| other == id).then_some(Partitioning::None),
            },
        }
    }

    /// This earlier catalog as the successor of `current`, so that no id or revision is used twice.
    pub(crate) fn in_place_of(&self, current: &Arc<Self>) -> Arc<Self> {
        let Self { last_id, revision, side_tables, disk_limit, .. } = **current;
        let same = Self { last_id, revision, side_tables, disk_limit, ..self.clone() };
        if same == **current {
            current.clone()
        } else {
            Arc::new(Self { revision: same.revision + 1, ..same })
        }
    }

    /// The id of the newest collection, even if it has been dropped.
    pub(crate) fn last_id(&self) -> u32 {
        self.last_id
    }

    /// The catalog of these collections, which come in order of id. Of two with one name, the earlier had
    /// been dropped.
    pub(crate) fn of(collections: impl Iterator<Item = CollectionInfo>) -> Self {
        let mut catalog = Self::default();
        for info in collections {
            let new_bucket = || BucketInfo::new(&info.name.bucket, BucketSettings::default());
            catalog
                .buckets
                .entry(info.name.bucket.clone())
                .or_insert_with(new_bucket)
                .scopes
                .insert(info.name.scope.clone());
            catalog.collections.retain(|other| other.name != info.name);
            catalog.last_id = info.id.0;
            catalog.collections.push(info);
        }
        for bucket in catalog.buckets.clone().into_keys() {
            let name = Keyspace { bucket, scope: DEFAULT_NAME.into(), collection: DEFAULT_NAME.into() };
            if catalog.find(&name).is_err() {
                catalog.add(name, CollectionSettings::default());
            }
        }
        catalog
    }

    pub(crate) fn create_bucket(&mut self, name: &str, settings: BucketSettings) -> Result<()> {
        if !is_spelled_from(name, MAX_BUCKET_NAME, "_-%.") || name.starts_with('.') {
            return Err(invalid(
                "bucket",
                name,
                "use 1 to 100 of A-Z a-z 0-9 _ - % . and do not start with .",
            ));
        }
        if self.buckets.contains_key(name) {
            return Err(Error::BucketExists(name.into()));
        }
        self.buckets.insert(name.into(), BucketInfo::new(name, settings));
        let default =
            Keyspace { bucket: name.into(), scope: DEFAULT_NAME.into(), collection: DEFAULT_NAME.into() };
        self.add(default, CollectionSettings::default());
        self.set_bucket(name, settings)
    }

    /// Gives the buckets that `before` lacks UUIDs of their own. They fit in 48 bits, as Couchbase's do, so
    /// that JavaScript does not round them.
    pub(crate) fn identify_new_buckets(&mut self, before: &Self, now: u64) {
        for (name, bucket) in self.buckets.iter_mut().filter(|(name, _)| !before.buckets.contains_key(*name))
        {
            bucket.uuid = xxh3_64_with_seed(name.as_bytes(), now.wrapping_add(self.revision)) >> 16;
        }
    }

    /// Notes the revision of the scopes that `before` lacks.
    pub(crate) fn identify_new_scopes(&mut self, before: &Self) {
        for (name, bucket) in &mut self.buckets {
            let Some(old) = before.buckets.get(name) else { continue };
            bucket.scope_revisions.retain(|scope, _| bucket.scopes.contains(scope));
            let new = bucket.scopes.difference(&old.scopes);
            bucket.scope_revisions.extend(new.map(|scope| (scope.clone(), self.revision)));
        }
    }

    pub(crate) fn set_bucket(&mut self, name: &str, settings: BucketSettings) -> Result<()> {
        check_max_ttl(MaxTtl::Seconds(settings.max_ttl))?;
        self.bucket_mut(name)?.settings = settings;
        Ok(())
    }

    pub(crate) fn drop_bucket(&mut self, name: &str) -> Result<()> {
        self.bucket_mut(name)?;
        self.buckets.remove(name);
        self.collections.retain(|info| info.name.bucket != name);
        Ok(())
    }

    pub(crate) fn create_scope(&mut self, bucket: &str, scope: &str) -> Result<()> {
        let scopes = &mut self.bucket_mut(bucket)?.scopes;
        if scopes.contains(scope) {
            return Err(Error::ScopeExists(format!("{bucket}.{scope}")));
        }
        check_name("scope", scope)?;
        scopes.insert(scope.into());
        Ok(())
    }

    pub(crate) fn drop_scope(&mut self, bucket: &str, scope: &str) -> Result<()> {
        if scope == DEFAULT_NAME {
            return Err(Error::InvalidArgument("a bucket's default scope cannot be dropped"));
        }
        if !self.bucket_mut(bucket)?.scopes.remove(scope) {
            return Err(Error::ScopeNotFound(format!("{bucket}.{scope}")));
        }
        self.collections.retain(|info| info.name.bucket != bucket || info.name.scope != scope);
        Ok(())
    }

    pub(crate) fn create_collection(
        &mut self,
        name: &Keyspace,
        settings: CollectionSettings,
    ) -> Result<CollectionId> {
        if !self.bucket_mut(&name.bucket)?.scopes.contains(&name.scope) {
            return Err(Error::ScopeNotFound(format!("{}.{}", name.bucket, name.scope)));
        }
        if self.find(name).is_ok() {
            return Err(Error::CollectionExists(name.to_string()));
        }
        check_name("collection", &name.collection)?;
        check_max_ttl(settings.max_ttl)?;
        Ok(self.add(name.clone(), settings))
    }

    /// Creates whichever of the bucket, the scope and the collection are missing.
    pub(crate) fn ensure_collection(
        &mut self,
        name: &Keyspace,
        settings: CollectionSettings,
    ) -> Result<CollectionId> {
        if !self.buckets.contains_key(&name.bucket) {
            self.create_bucket(&name.bucket, BucketSettings::default())?;
        }
        if !self.bucket_mut(&name.bucket)?.scopes.contains(&name.scope) {
            self.create_scope(&name.bucket, &name.scope)?;
        }
        self.find(name).map(|info| info.id).or_else(|_| self.create_collection(name, settings))
    }

    pub(crate) fn set_collection(&mut self, id: CollectionId, settings: CollectionSettings) -> Result<()> {
        check_max_ttl(settings.max_ttl)?;
        self.collections.iter_mut().find(|info| info.id == id).ok_or(Error::CollectionDropped)?.settings =
            settings;
        Ok(())
    }

    pub(crate) fn drop_collection(&mut self, name: &Keyspace) -> Result<()> {
        let id = self.find(name)?.id;
        self.collections.retain(|info| info.id != id);
        Ok(())
    }

    fn add(&mut self, name: Keyspace, settings: CollectionSettings) -> CollectionId {
        self.last_id += 1;
        let id = CollectionId(self.last_id);
        self.collections.push(CollectionInfo { id, name, settings });
        id
    }

    fn bucket_mut(&mut self, name: &str) -> Result<&mut BucketInfo> {
        self.buckets.get_mut(name).ok_or_else(|| Error::BucketNotFound(name.into()))
    }
}

fn is_spelled_from(name: &str, longest: usize, punctuation: &str) -> bool {
    (1..=longest).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn check_name(kind: &'static str, name: &str) -> Result<()> {
    if !is_spelled_from(name, MAX_NAME, "_-%") || name.starts_with(['_', '%']) {
        return Err(invalid(kind, name, "use 1 to 251 of A-Z a-z 0-9 _ - % and do not start with _ or %"));
    }
    Ok(())
}

fn check_max_ttl(max_ttl: MaxTtl) -> Result<()> {
    match max_ttl {
        MaxTtl::Seconds(seconds) if seconds > MAX_TTL_SECONDS => {
            Err(Error::InvalidArgument("a maxTTL is at most 2147483647 seconds"))
        }
        _ => Ok(()),
    }
}

fn invalid(kind: &'static str, name: &str, rule: &'static str) -> Error {
    Error::InvalidName { kind, name: name.into(), rule }
}

//! The settings of Couchbase's buckets and collections that storage has no use for.
//!
//! They are kept so that clients read back what they set. Only `flush_enabled` and `durability` have effect.

use serde::{Deserialize, Serialize};

use crate::{Catalog, CollectionId, Error, Owner, Store};

const PROPERTIES: &str = "bucket";
const HISTORY: &str = "history";

/// How a Couchbase node would hold a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Couchstore,
    Magma,
    Ephemeral,
}

/// The least durability that a bucket's writes get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MinDurability {
    None,
    Majority,
    MajorityAndPersistActive,
    PersistToMajority,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct BucketProperties {
    pub flush_enabled: bool,
    pub durability: MinDurability,
    pub backend: Backend,
    pub ram_quota_mib: u64,
    pub replicas: u64,
    pub replica_index: bool,
    pub vbuckets: u64,
    pub rank: u64,
    pub eviction_policy: String,
    pub compression_mode: String,
    pub conflict_resolution: String,
    pub history_default: bool,
    pub history_bytes: u64,
    pub history_seconds: u64,
}

/// Those of a bucket that was not made over REST.
impl Default for BucketProperties {
    fn default() -> Self {
        Self {
            flush_enabled: false,
            durability: MinDurability::None,
            backend: Backend::Couchstore,
            ram_quota_mib: 100,
            replicas: 0,
            replica_index: true,
            vbuckets: 1024,
            rank: 0,
            eviction_policy: "valueOnly".into(),
            compression_mode: "passive".into(),
            conflict_resolution: "seqno".into(),
            history_default: true,
            history_bytes: 0,
            history_seconds: 0,
        }
    }
}

impl BucketProperties {
    pub fn of(catalog: &Catalog, bucket: &str) -> Self {
        Self::saved(catalog, bucket).unwrap_or_default()
    }

    /// Those that were set over REST, if any were.
    pub fn saved(catalog: &Catalog, bucket: &str) -> Option<Self> {
        serde_json::from_str(catalog.definition(PROPERTIES, &Owner::Bucket(bucket.into()), "")?).ok()
    }

    pub fn save(&self, store: &Store, bucket: &str) -> Result<(), Error> {
        let text = serde_json::json!(self).to_string();
        store.define(PROPERTIES, Owner::Bucket(bucket.into()), "", |_| Ok(Some(text)))
    }

    /// Whether its collections have a `history` setting.
    pub fn has_history(&self) -> bool {
        self.backend == Backend::Magma
    }
}

pub fn keeps_history(catalog: &Catalog, collection: CollectionId) -> bool {
    catalog.definition(HISTORY, &Owner::Collection(collection), "").is_some()
}

pub fn set_history(store: &Store, collection: CollectionId, history: bool) -> Result<(), Error> {
    store.define(HISTORY, Owner::Collection(collection), "", |_| Ok(history.then(String::new)))
}

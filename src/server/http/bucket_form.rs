//! A bucket's settings: reading them from a form, by Couchbase's rules, and showing them.

use serde_json::{Value, json};

use super::{Form, Refusal, Result};
use crate::BucketSettings;
use crate::server::bucket::{Backend, BucketProperties, MinDurability};

const MIN_QUOTA_MIB: u64 = 100;
/// What a Magma bucket of 1,024 vBuckets needs.
const LARGE_MAGMA_QUOTA_MIB: u64 = 1024;
const MIN_HISTORY_BYTES: u64 = 2 << 30;
const HISTORY_FIELDS: [&str; 3] =
    ["historyRetentionCollectionDefault", "historyRetentionBytes", "historyRetentionSeconds"];
const BACKENDS: [(&str, Backend); 2] = [("couchstore", Backend::Couchstore), ("magma", Backend::Magma)];
const DURABILITIES: [(&str, MinDurability); 4] = [
    ("none", MinDurability::None),
    ("majority", MinDurability::Majority),
    ("majorityAndPersistActive", MinDurability::MajorityAndPersistActive),
    ("persistToMajority", MinDurability::PersistToMajority),
];

/// The properties of a new bucket.
pub fn create(form: &Form) -> Result<BucketProperties> {
    let types = [("couchbase", false), ("membase", false), ("ephemeral", true)];
    let backend = match form.choice("bucketType", &types)? {
        Some(true) => Backend::Ephemeral,
        _ => form.choice("storageBackend", &BACKENDS)?.unwrap_or(Backend::Couchstore),
    };
    let quota =
        ram_quota(form)?.ok_or_else(|| Refusal::invalid("ramQuota", "The RAM Quota must be specified"))?;
    let is_small_magma = backend == Backend::Magma && quota < LARGE_MAGMA_QUOTA_MIB;
    let vbuckets = form.choice("numVBuckets", &[("128", 128), ("1024", 1024)])?;
    if form.text("conflictResolutionType") == Some("custom") {
        let rule = "Conflict resolution type 'custom' is supported only with developer preview enabled";
        return Err(Refusal::invalid("conflictResolutionType", rule));
    }
    let usual = BucketProperties::default();
    let new = BucketProperties {
        backend,
        replicas: 1,
        replica_index: form.flag("replicaIndex")?.unwrap_or(usual.replica_index),
        vbuckets: vbuckets.filter(|_| backend == Backend::Magma).unwrap_or(if is_small_magma {
            128
        } else {
            1024
        }),
        eviction_policy: eviction_policies(backend)[0].into(),
        conflict_resolution: form
            .word("conflictResolutionType", &["seqno", "lww"])?
            .unwrap_or(usual.conflict_resolution),
        ..usual
    };
    update(form, new)
}

/// A bucket's properties, with the changes that the form asks for.
pub fn update(form: &Form, old: BucketProperties) -> Result<BucketProperties> {
    if form.text("conflictResolutionType").is_some_and(|asked| asked != old.conflict_resolution) {
        let rule = "Conflict resolution type not allowed in update bucket";
        return Err(Refusal::invalid("conflictResolutionType", rule));
    }
    let (backend, durabilities) = match old.backend {
        Backend::Ephemeral => (Backend::Ephemeral, &DURABILITIES[..2]),
        _ => (form.choice("storageBackend", &BACKENDS)?.unwrap_or(old.backend), &DURABILITIES[..]),
    };
    let new = BucketProperties {
        backend,
        flush_enabled: form.flag("flushEnabled")?.unwrap_or(old.flush_enabled),
        durability: form.choice("durabilityMinLevel", durabilities)?.unwrap_or(old.durability),
        ram_quota_mib: ram_quota(form)?.unwrap_or(old.ram_quota_mib),
        replicas: form.number("replicaNumber", 0..=3)?.unwrap_or(old.replicas),
        rank: form.number("rank", 0..=1000)?.unwrap_or(old.rank),
        eviction_policy: form
            .word("evictionPolicy", &eviction_policies(backend))?
            .unwrap_or(old.eviction_policy),
        compression_mode: form
            .word("compressionMode", &["off", "passive", "active"])?
            .unwrap_or(old.compression_mode),
        history_default: form.flag(HISTORY_FIELDS[0])?.unwrap_or(old.history_default),
        history_bytes: form.number(HISTORY_FIELDS[1], 0..=u64::MAX)?.unwrap_or(old.history_bytes),
        history_seconds: form.number(HISTORY_FIELDS[2], 0..=u32::MAX.into())?.unwrap_or(old.history_seconds),
        ..old
    };
    check_together(form, &new).map(|()| new)
}

fn check_together(form: &Form, new: &BucketProperties) -> Result<()> {
    if let Some(field) = HISTORY_FIELDS.iter().find(|field| form.text(field).is_some() && !new.has_history())
    {
        return Err(Refusal::invalid(field, "History Retention can only used with Magma"));
    }
    if (1..MIN_HISTORY_BYTES).contains(&new.history_bytes) {
        return Err(Refusal::invalid(
            HISTORY_FIELDS[1],
            format!("The value must be 0, or at least {MIN_HISTORY_BYTES}"),
        ));
    }
    if new.backend == Backend::Magma && new.vbuckets == 1024 && new.ram_quota_mib < LARGE_MAGMA_QUOTA_MIB {
        return Err(Refusal::invalid("ramQuota", "Ram quota for magma must be at least 1024 MiB"));
    }
    if new.replicas == 3 && new.durability != MinDurability::None {
        let rule = "Durability minimum level cannot be specified with 3 replicas";
        return Err(Refusal::invalid("durabilityMinLevel", rule));
    }
    Ok(())
}

/// The part of the form that storage keeps.
pub fn settings(form: &Form, old: BucketSettings) -> Result<BucketSettings> {
    Ok(BucketSettings { max_ttl: form.number("maxTTL", 0..=i32::MAX as u32)?.unwrap_or(old.max_ttl) })
}

fn ram_quota(form: &Form) -> Result<Option<u64>> {
    let read = |field| form.number(field, 0..=u64::from(u32::MAX));
    match read("ramQuota")?.or(read("ramQuotaMB")?) {
        Some(..MIN_QUOTA_MIB) => Err(Refusal::invalid("ramQuota", "RAM quota cannot be less than 100 MiB")),
        quota => Ok(quota),
    }
}

/// The default comes first.
fn eviction_policies(backend: Backend) -> [&'static str; 2] {
    match backend {
        Backend::Couchstore => ["valueOnly", "fullEviction"],
        Backend::Magma => ["fullEviction", "valueOnly"],
        Backend::Ephemeral => ["noEviction", "nruEviction"],
    }
}

/// Adds a bucket's settings to its config.
pub fn show(properties: &BucketProperties, settings: BucketSettings, bucket: &mut Value) {
    let quota = properties.ram_quota_mib << 20;
    let is_ephemeral = properties.backend == Backend::Ephemeral;
    bucket["bucketType"] = json!(if is_ephemeral { "ephemeral" } else { "membase" });
    bucket["storageBackend"] = if is_ephemeral { json!("undefined") } else { json!(properties.backend) };
    bucket["authType"] = json!("sasl");
    bucket["quota"] = json!({"ram": quota, "rawRAM": quota});
    bucket["maxTTL"] = json!(settings.max_ttl);
    bucket["replicaNumber"] = json!(properties.replicas);
    bucket["numVBuckets"] = json!(properties.vbuckets);
    bucket["rank"] = json!(properties.rank);
    bucket["durabilityMinLevel"] = json!(properties.durability);
    bucket["evictionPolicy"] = json!(properties.eviction_policy);
    bucket["compressionMode"] = json!(properties.compression_mode);
    bucket["conflictResolutionType"] = json!(properties.conflict_resolution);
    if properties.backend == Backend::Couchstore {
        bucket["replicaIndex"] = json!(properties.replica_index);
    }
    if properties.has_history() {
        bucket[HISTORY_FIELDS[0]] = json!(properties.history_default);
        bucket[HISTORY_FIELDS[1]] = json!(properties.history_bytes);
        bucket[HISTORY_FIELDS[2]] = json!(properties.history_seconds);
    }
}

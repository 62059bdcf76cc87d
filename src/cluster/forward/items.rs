//! The calls that forwarding makes on one upstream collection, and what each failure means for it.

use std::time::Duration;

use couchbase::bucket::Bucket;
use couchbase::collection::Collection;
use couchbase::durability_level::DurabilityLevel;
use couchbase::error::{Error as SdkError, ErrorKind};
use couchbase::options::kv_binary_options::AppendOptions;
use couchbase::options::kv_options::{InsertOptions, MutateInOptions};
use couchbase::results::kv_results::{GetResult, LookupInResult};
use couchbase::subdoc::lookup_in_specs::{GetSpecOptions, LookupInSpec};
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use tokio::time::sleep;

use crate::cluster::link::{describe, ensure_collection, unless_missing, within};
use crate::cluster::{ClusterError, Result};
use crate::series::JSON_FLAGS;

const PERSISTED: DurabilityLevel = DurabilityLevel::PERSIST_TO_MAJORITY;
/// No item is expected to have this key, and none that has is changed.
const PROBE_KEY: &str = "settee::probe";
/// The SDK never reports a collection to be missing, so one that is silent for this long may be.
const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(300);

/// Why an item was not sent.
#[derive(Debug)]
pub(super) enum Fault {
    /// Upstream's copy is not as it was thought to be.
    Conflict,
    /// It has no room.
    Full,
    /// The trouble is with this item.
    Refused(String),
    /// The trouble may be with the item or with the link, and a write may have landed.
    Doubtful(String),
    /// No other item would do better.
    General(String),
}

impl From<SdkError> for Fault {
    fn from(error: SdkError) -> Self {
        use ErrorKind::*;
        match error.kind() {
            CasMismatch | DocumentExists | DocumentNotFound => Self::Conflict,
            ValueTooLarge => Self::Full,
            DocumentLocked | DocumentNotJSON | PathMismatch | PathNotFound | PathTooDeep | ValueTooDeep
            | ValueInvalid => Self::Refused(describe(&error)),
            AuthenticationFailure => Self::General("the user may not both read and write it".into()),
            DurabilityImpossible | DurabilityLevelNotAvailable => Self::General(format!(
                "{}; writes must be persisted by a majority of the bucket's copies",
                describe(&error)
            )),
            BucketNotFound
            | ScopeNotFound
            | CollectionNotFound
            | UnsupportedOperation
            | FeatureNotAvailable(_)
            | RateLimitedFailure
            | QuotaLimitedFailure => Self::General(describe(&error)),
            _ => Self::Doubtful(describe(&error)),
        }
    }
}

impl Fault {
    pub fn into_reason(self) -> String {
        match self {
            Self::Conflict => "another writer keeps changing it".into(),
            Self::Full => "it is too large".into(),
            Self::Refused(reason) | Self::Doubtful(reason) | Self::General(reason) => reason,
        }
    }
}

#[derive(Clone)]
pub(super) struct Items {
    collection: Collection,
    pub name: String,
    pub patience: Duration,
    /// Whether to allow for a slow link and large items, as a second try does.
    is_careful: bool,
}

impl Items {
    /// Creates the collection if it is missing and the user may. `shown` is its scope, for messages.
    pub async fn open(
        bucket: &Bucket,
        [scope, name]: [&str; 2],
        shown: &str,
        patience: Duration,
    ) -> Result<Self> {
        let collection = bucket.scope(scope).collection(name);
        let items = Self { collection, name: format!("{shown}.{name}"), patience, is_careful: false };
        let (careful, mut refusal) = (items.careful(), None);
        let create = async {
            sleep(SUSPICIOUS_SILENCE).await;
            refusal = ensure_collection(bucket, scope, name).await.err();
            std::future::pending().await
        };
        let answered = tokio::select! {
            answered = careful.probe() => answered,
            never = create => never,
        };
        match (answered, refusal) {
            (Ok(()), _) => Ok(items),
            (Err(Fault::Doubtful(_)), Some(refusal)) => Err(ClusterError::about(
                &items.name,
                format_args!(
                    "it is missing or does not answer, and cannot be created: {}",
                    describe(&refusal)
                ),
            )),
            (Err(fault), _) => Err(ClusterError::about(&items.name, fault.into_reason())),
        }
    }

    pub fn careful(&self) -> Self {
        Self { is_careful: true, ..self.clone() }
    }

    fn time_for(&self, bytes: usize) -> Duration {
        let (least, bytes_a_wait) = if self.is_careful { (3.0, 32 << 10) } else { (1.0, 512 << 10) };
        self.patience.mul_f64(least + bytes as f64 / f64::from(bytes_a_wait))
    }

    /// Whether upstream answers a write.
    pub async fn probe(&self) -> Result<(), Fault> {
        let (binary, options) = (self.collection.binary(), AppendOptions::new().durability_level(PERSISTED));
        match within(self.time_for(0), binary.append(PROBE_KEY, &[], options)).await.map_err(Fault::from) {
            Ok(_) | Err(Fault::Conflict) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// `size` is a guess.
    pub async fn get(&self, key: &str, size: usize) -> Result<Option<GetResult>, Fault> {
        let measured = if self.is_careful { self.figure(key, "$document.value_bytes").await? } else { None };
        let time = self.time_for(measured.map_or(size, |size| size as usize));
        Ok(unless_missing(within(time, self.collection.get(key, None)).await)?)
    }

    pub async fn lookup(&self, key: &str, specs: &[LookupInSpec]) -> Result<Option<LookupInResult>, Fault> {
        Ok(unless_missing(within(self.time_for(0), self.collection.lookup_in(key, specs, None)).await)?)
    }

    /// A number in the item's virtual xattrs.
    pub async fn figure(&self, key: &str, path: &str) -> Result<Option<u64>, Fault> {
        let found = self.lookup(key, &[LookupInSpec::get(path, GetSpecOptions::new().xattr(true))]).await?;
        Ok(found.map(|found| found.content_as(0)).transpose()?)
    }

    /// Returns the CAS, once the item is persisted.
    pub async fn insert(&self, key: &str, json: &[u8], expiry: Option<Duration>) -> Result<u64, Fault> {
        let mut options = InsertOptions::new().durability_level(PERSISTED);
        options.expiry = expiry;
        Ok(within(self.time_for(json.len()), self.collection.insert_raw(key, json, JSON_FLAGS, options))
            .await?
            .cas())
    }

    /// Changes the version with `cas`, and keeps its expiry. Returns the new CAS, once that version is persisted.
    pub async fn mutate(&self, key: &str, specs: &[MutateInSpec], cas: u64) -> Result<u64, Fault> {
        let time = self.time_for(specs.iter().map(|spec| spec.value.len()).sum());
        let options = MutateInOptions::new().cas(cas).preserve_expiry(true);
        // The SDK takes a durability level for this call too, but does not send it.
        let changed = within(time, self.collection.mutate_in(key, specs, options)).await?;
        self.persist(key, changed.cas()).await
    }

    /// Has the version with `cas` persisted, by a durable write that appends no bytes. Returns the new CAS.
    pub async fn persist(&self, key: &str, cas: u64) -> Result<u64, Fault> {
        let (binary, options) = (self.collection.binary(), AppendOptions::new().durability_level(PERSISTED));
        Ok(within(self.time_for(0), binary.append(key, &[], options.cas(cas))).await?.cas())
    }
}

/// Waits before try number `tries`, at random, so that two writers do not keep meeting. Fails after too many.
pub(super) async fn after_conflict(tries: u64) -> Result<(), Fault> {
    const MAX_TRIES: u64 = 12;
    match tries {
        MAX_TRIES.. => return Err(Fault::Doubtful(Fault::Conflict.into_reason())),
        2.. => sleep(Duration::from_millis(fastrand::u64(..5 * tries))).await,
        _ => {}
    }
    Ok(())
}

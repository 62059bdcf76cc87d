//! A collection that is made in a cluster for one bench, and dropped after it.

use std::time::{Duration, Instant};

use couchbase::bucket::Bucket;
use couchbase::collection::Collection;
use couchbase::error::{Error as SdkError, ErrorKind};
use couchbase::options::kv_options::ReplaceOptions;
use couchbase::subdoc::lookup_in_specs::{GetSpecOptions, LookupInSpec};
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use settee_storage::{DEFAULT_NAME, MutateSpec};

use super::link::{Link, SET_UP_TIME, describe, unless_missing, within};
use super::{ClusterError, Result, Upstream};
use crate::series::JSON_FLAGS;

/// Enough for a whole item of 20 MiB on a slow link.
const CALL_TIME: Duration = Duration::from_secs(120);

pub(crate) struct Scratch {
    bucket: Bucket,
    name: String,
    link: Link,
}

/// One thread's connection to a [`Scratch`].
pub(crate) struct ScratchItems {
    collection: Collection,
    shown: String,
    link: Link,
}

pub(crate) enum Answer {
    /// With the CAS.
    Found(Vec<u8>, u64),
    Written,
    CasMismatch,
    TooLarge,
}

impl Scratch {
    /// In the scope that the address names, or else in the default scope of its bucket or of `default`.
    pub fn create(upstream: &Upstream) -> Result<Self> {
        let mut upstream = upstream.clone();
        upstream.address = upstream.address.of_scope(("default", DEFAULT_NAME))?;
        let (link, address) = (Link::open(&upstream, &|| false)?, &upstream.address);
        let name = format!("settee_bench_{:016x}", fastrand::u64(..));
        let bucket = link.run(&|| false, async {
            let bucket = link.bucket(&address.path[0]).await?;
            let created = within(
                SET_UP_TIME,
                bucket.collections().create_collection(&address.path[1], &name, None, None),
            )
            .await;
            let subject = format!("cannot create the scratch collection {address}.{name}");
            created.map(|()| bucket).map_err(|cause| ClusterError::about(subject, describe(&cause)))
        })?;
        Ok(Self { bucket, name, link })
    }

    pub fn connect(&self) -> Result<ScratchItems> {
        let (link, address) = (Link::open(&self.link.upstream, &|| false)?, &self.link.upstream.address);
        let bucket = link.run(&|| false, link.bucket(&address.path[0]))?;
        let collection = bucket.scope(&address.path[1]).collection(&self.name);
        let items = ScratchItems { collection, shown: format!("{address}.{}", self.name), link };
        // The first call also looks the collection up, which is no part of any figure.
        items.run(async { unless_missing(items.collection.get("-", None).await) })?;
        Ok(items)
    }

    pub fn remove(self) -> Result<()> {
        let address = &self.link.upstream.address;
        self.link.run(&|| false, async {
            let dropped = within(
                SET_UP_TIME,
                self.bucket.collections().drop_collection(&address.path[1], &self.name, None),
            )
            .await;
            let subject = format!("cannot drop the scratch collection {address}.{}", self.name);
            dropped.map_err(|cause| ClusterError::about(subject, describe(&cause)))
        })
    }
}

/// Each call also gives the time that it took.
impl ScratchItems {
    pub fn get(&self, key: &str) -> Result<(Answer, Duration)> {
        self.call(async {
            let found = self.collection.get(key, None).await?;
            Ok(Answer::Found(found.content_as_raw().0.into(), found.cas()))
        })
    }

    pub fn insert(&self, key: &str, json: &[u8]) -> Result<(Answer, Duration)> {
        self.call(async {
            self.collection.insert_raw(key, json, JSON_FLAGS, None).await.map(|_| Answer::Written)
        })
    }

    pub fn replace(&self, key: &str, json: &[u8], cas: u64) -> Result<(Answer, Duration)> {
        let replace = self.collection.replace_raw(key, json, JSON_FLAGS, ReplaceOptions::new().cas(cas));
        self.call(async { replace.await.map(|_| Answer::Written) })
    }

    pub fn mutate_in(&self, key: &str, specs: &[MutateSpec]) -> Result<(Answer, Duration)> {
        let translate = |spec: &MutateSpec| match (spec.path(), spec.value()) {
            (path, value) if *spec == MutateSpec::upsert(path, value) => {
                Ok(MutateInSpec::upsert_raw(path, value.into(), None))
            }
            (path, value) if *spec == MutateSpec::replace(path, value) => {
                Ok(MutateInSpec::replace_raw(path, value.into(), None))
            }
            (path, value) if *spec == MutateSpec::array_append(path, value) => {
                Ok(MutateInSpec::array_append_raw(path, value.into(), None))
            }
            _ => Err(ClusterError::about(
                &self.shown,
                "a model makes a change that cannot be sent to a cluster",
            )),
        };
        let specs: Vec<_> = specs.iter().map(translate).collect::<Result<_>>()?;
        self.call(async { self.collection.mutate_in(key, &specs, None).await.map(|_| Answer::Written) })
    }

    /// The length of an item's value.
    pub fn size(&self, key: &str) -> Result<usize> {
        let specs = [LookupInSpec::get("$document.value_bytes", GetSpecOptions::new().xattr(true))];
        self.run(async { self.collection.lookup_in(key, &specs, None).await?.content_as(0) })
    }

    fn call(&self, call: impl Future<Output = Result<Answer, SdkError>>) -> Result<(Answer, Duration)> {
        self.run(async {
            let started = Instant::now();
            let answer = call.await.or_else(|cause| match cause.kind() {
                ErrorKind::CasMismatch => Ok(Answer::CasMismatch),
                ErrorKind::ValueTooLarge => Ok(Answer::TooLarge),
                _ => Err(cause),
            });
            Ok((answer?, started.elapsed()))
        })
    }

    fn run<T>(&self, call: impl Future<Output = Result<T, SdkError>>) -> Result<T> {
        let failure = |cause| ClusterError::about(&self.shown, describe(&cause));
        self.link.run(&|| false, async { within(CALL_TIME, call).await.map_err(failure) })
    }
}

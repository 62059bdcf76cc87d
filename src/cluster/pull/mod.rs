//! Copies a cluster's collections into a store. The SDK has no range scan, so SQL++ lists the keys a page at a
//! time, and each item is then read by its key.

mod fetch;
mod keep;

use couchbase::bucket::Bucket;
use couchbase::error::{Error as SdkError, ErrorKind};
use couchbase::options::query_options::{QueryOptions, ScanConsistency};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use settee_storage::{Keyspace, Store};

use self::fetch::fetch;
use self::keep::Keeper;
use super::link::{Link, SET_UP_TIME, describe, within};
use super::{ClusterError, Result, Stop, Upstream};
use crate::series::{Forwarding, Refusal};

const PAGE_KEYS: usize = 2048;
const READS_AT_ONCE: usize = 64;
/// A page is stored early once it has this much.
const PAGE_BYTES: usize = 8 << 20;
/// Couchbase's own, which users cannot write.
const SYSTEM_SCOPE: &str = "_system";
const SHOWN_FAILURES: usize = 10;
/// What Couchbase answers when no index can list the keys.
const NO_INDEX: [&str; 2] = ["no index available", "no primary index"];

/// How to copy the bucket, scope or collection that an upstream's address names, or else all its buckets.
/// Each keeps its name.
#[derive(Clone, Debug)]
pub struct Pull {
    /// Where from.
    pub upstream: Upstream,
    /// Whether to replace the items that were written or changed in the store, rather than pulled.
    pub overwrite: bool,
}

/// What one run did to one collection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pulled {
    /// Its name, as `bucket.scope.collection`.
    pub collection: String,
    /// Whether an earlier run had done part or all of it.
    pub resumed: bool,
    /// How many items were copied.
    pub items: u64,
    /// The size of their values.
    pub bytes: u64,
    /// How many were left as they are, because they had been changed in the store.
    pub kept: u64,
    /// How many could not be copied.
    pub failed: u64,
    /// The first ten of those.
    #[serde(skip)]
    pub failures: Vec<Refusal>,
}

impl Pull {
    /// Goes on from where an unfinished run ended, and otherwise copies everything afresh.
    /// `progress` gets the number of items that this run has copied.
    pub fn run(&self, store: &Store, stop: Stop<'_>, progress: &dyn Fn(u64)) -> Result<Vec<Pulled>> {
        let link = Link::open(&self.upstream, stop)?;
        link.run(stop, async {
            let sources = self.collections(&link).await?;
            for (_, name) in &sources {
                let readings = store.collection(&format!("{}.{}.readings", name.bucket, name.scope));
                if readings.map_or(Ok(None), |readings| Forwarding::of(&readings))?.is_some() {
                    return Err(ClusterError::Forwarded(format!("{}.{}", name.bucket, name.scope)));
                }
            }
            let (mut keepers, mut before) = (Vec::new(), 0);
            for (bucket, name) in &sources {
                let mut keeper = Keeper::open(store, name, self.upstream.address.cluster(), self.overwrite)?;
                copy(&link, (bucket, name), &mut keeper, &|items| progress(before + items)).await?;
                before += keeper.pulled.items;
                keepers.push(keeper);
            }
            keepers.into_iter().map(Keeper::close).collect()
        })
    }

    async fn collections(&self, link: &Link) -> Result<Vec<(Bucket, Keyspace)>> {
        let address = &self.upstream.address;
        let failure =
            |cause| ClusterError::about(format_args!("cannot list what is in {address}"), describe(&cause));
        let mut buckets = Vec::from_iter(address.path.first().cloned());
        if buckets.is_empty() {
            let all =
                within(SET_UP_TIME, link.cluster.buckets().get_all_buckets(None)).await.map_err(failure)?;
            buckets.extend(all.into_iter().map(|settings| settings.name));
        }
        let is_named = |place: usize, name: &str| address.path.get(place).map(|wanted| wanted == name);
        let mut found = Vec::new();
        for name in buckets {
            let bucket = link.bucket(&name).await?;
            let scopes =
                within(SET_UP_TIME, bucket.collections().get_all_scopes(None)).await.map_err(failure)?;
            let scopes =
                scopes.iter().filter(|it| is_named(1, it.name()).unwrap_or(it.name() != SYSTEM_SCOPE));
            for it in scopes
                .flat_map(|scope| scope.collections())
                .filter(|it| is_named(2, it.name()) != Some(false))
            {
                let (scope, collection) = (it.scope_name().into(), it.name().into());
                found.push((bucket.clone(), Keyspace { bucket: name.clone(), scope, collection }));
            }
        }
        found.sort_by_key(|(_, name)| name.to_string());
        if found.is_empty() {
            Err(ClusterError::about(address, "there is no such collection"))
        } else {
            Ok(found)
        }
    }
}

async fn copy(
    link: &Link,
    (bucket, name): (&Bucket, &Keyspace),
    keeper: &mut Keeper,
    progress: &dyn Fn(u64),
) -> Result<()> {
    let source = &bucket.scope(&name.scope).collection(&name.collection);
    let mut is_first = true;
    while let Some(after) = keeper.place() {
        let keys = list(link, name, after, std::mem::take(&mut is_first)).await?;
        let is_last = keys.len() < PAGE_KEYS;
        let read = |key: String| async move {
            let fetched = fetch(source, &key, link.upstream.patience).await;
            (key, fetched)
        };
        let (mut items, mut page, mut bytes) =
            (stream::iter(keys).map(read).buffered(READS_AT_ONCE), Vec::new(), 0);
        while let Some((key, fetched)) = items.next().await {
            let fetched = match fetched {
                Ok(fetched) => fetched,
                Err(cause) => {
                    keeper.keep(page, false)?;
                    return Err(ClusterError::about(
                        format_args!("cannot read {key:?} in {name}"),
                        describe(&cause),
                    ));
                }
            };
            bytes += fetched.size();
            page.push((key, fetched));
            if bytes >= PAGE_BYTES {
                keeper.keep(std::mem::take(&mut page), false)?;
                bytes = 0;
            }
        }
        keeper.keep(page, is_last)?;
        progress(keeper.pulled.items);
    }
    Ok(())
}

/// The next page of keys. The first waits for the index to have all that has been written.
async fn list(link: &Link, name: &Keyspace, after: &str, is_first: bool) -> Result<Vec<String>> {
    let keyspace = format!("`{}`.`{}`.`{}`", name.bucket, name.scope, name.collection);
    let statement = format!(
        "SELECT RAW META(d).id FROM {keyspace} AS d WHERE META(d).id > $1 ORDER BY META(d).id LIMIT {PAGE_KEYS}"
    );
    let ask = async {
        let consistency = if is_first { ScanConsistency::RequestPlus } else { ScanConsistency::NotBounded };
        let options = QueryOptions::new().read_only(true).scan_consistency(consistency);
        let mut answer = link.cluster.query(statement, options.add_positional_parameter(after)?).await?;
        answer.rows::<String>().try_collect().await
    };
    // The server's own limit on a query is 75 seconds.
    within(3 * SET_UP_TIME, ask).await.map_err(|cause| match lacks_index(&cause) {
        true => ClusterError::NoIndex { keyspace },
        false => ClusterError::about(format_args!("cannot list the keys of {name}"), describe(&cause)),
    })
}

fn lacks_index(cause: &SdkError) -> bool {
    let said = cause.to_string().to_lowercase();
    *cause.kind() == ErrorKind::IndexNotFound || NO_INDEX.iter().any(|words| said.contains(words))
}

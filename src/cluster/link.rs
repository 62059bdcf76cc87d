//! A connection to a cluster, with a runtime of its own on the caller's thread. Dropping it ends all that the SDK
//! has started, which nothing else does.

use std::sync::Arc;
use std::time::Duration;

use couchbase::bucket::Bucket;
use couchbase::cluster::Cluster;
use couchbase::error::{Error as SdkError, ErrorKind};
use couchbase::options::cluster_options::{KvOptions, OrphanReporterOptions, PollerOptions};
use couchbase::options::diagnostic_options::PingOptions;
use couchbase::retry::{RetryAction, RetryReason, RetryRequest, RetryStrategy};
use couchbase::service_type::ServiceType;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};
use tracing::Dispatch;

use super::complaints::Complaints;
use super::{ClusterError, Result, Stop, Upstream};

/// How long connecting, or a call to the management port, may take.
pub(super) const SET_UP_TIME: Duration = Duration::from_secs(30);
pub(super) const STOP_POLL: Duration = Duration::from_millis(100);
/// The SDK's default of 2.5 seconds would cost an idle, metered link megabytes a day.
const CONFIG_POLL: Duration = Duration::from_secs(30);
const MAX_RETRIES: u32 = 8;

pub(super) struct Link {
    pub cluster: Cluster,
    pub upstream: Upstream,
    driver: Driver,
}

struct Driver {
    runtime: Option<Runtime>,
    complaints: Arc<Complaints>,
    log: Dispatch,
}

impl Link {
    pub fn open(upstream: &Upstream, stop: Stop<'_>) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(ClusterError::Runtime)?;
        let complaints = Arc::<Complaints>::default();
        let driver = Driver { runtime: Some(runtime), log: Dispatch::new(complaints.clone()), complaints };
        let options = upstream
            .login()
            .default_retry_strategy(Arc::new(BriefRetries))
            .poller_options(PollerOptions::new().config_poll_interval(CONFIG_POLL))
            .orphan_reporter_options(OrphanReporterOptions::new().enabled(false))
            .kv_options(KvOptions::new().enable_mutation_tokens(false).enable_server_durations(false));
        let connect = async {
            let connected = Cluster::connect(upstream.address.connection_string(), options).await;
            connected.map_err(|cause| unreachable(upstream, describe(&cause)))
        };
        let cluster = driver.run(stop, driver.connecting(upstream, connect))?;
        Ok(Self { cluster, upstream: upstream.clone(), driver })
    }

    /// Runs `work` to its end, or until it is stopped.
    pub fn run<T>(&self, stop: Stop<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.driver.run(stop, work)
    }

    /// A bucket that has answered.
    pub async fn bucket(&self, name: &str) -> Result<Bucket> {
        let bucket = self.cluster.bucket(name);
        // Any call waits for the connection first. This one needs no collection, and no service but that for items.
        let connect =
            async { Ok(bucket.ping(PingOptions::new().service_types(vec![ServiceType::KV])).await.is_ok()) };
        self.driver.connecting(&self.upstream, connect).await.map(|_| bucket)
    }
}

impl Driver {
    fn run<T>(&self, stop: Stop<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = async {
            while !stop() {
                sleep(STOP_POLL).await;
            }
        };
        let either = async {
            tokio::select! {
                outcome = Box::pin(work) => outcome,
                () = stopped => Err(ClusterError::Stopped),
            }
        };
        let runtime = self.runtime.as_ref().ok_or(ClusterError::Stopped)?;
        tracing::dispatcher::with_default(&self.log, || runtime.block_on(either))
    }

    async fn connecting<T>(&self, upstream: &Upstream, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            Ok(outcome) = timeout(SET_UP_TIME, work) => return outcome,
            _ = timeout(SET_UP_TIME, self.complaints.all_failed()) => {}
        }
        let cause = self.complaints.latest().map_or("no answer".into(), |cause| explain(upstream, &cause));
        Err(unreachable(upstream, cause))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // A look-up of a name cannot be called off, and is not waited for.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn unreachable(upstream: &Upstream, cause: String) -> ClusterError {
    ClusterError::Unreachable { upstream: upstream.address.to_string(), cause }
}

/// The SDK's complaint, or for the common ones what to do about it.
fn explain(upstream: &Upstream, complaint: &str) -> String {
    let says = |words: &str| complaint.to_lowercase().contains(words);
    let user = &upstream.user;
    if says("auth error") || says("authentication") {
        format!("the user {user} was not let in; check the name and the password")
    } else if says("unknown bucket name") || says("access error") {
        format!("there is no such bucket, or the user {user} may not use it")
    } else if says("unknownissuer") {
        "its certificate is from an unknown authority; name that one's certificate with --cacert".into()
    } else {
        complaint.into()
    }
}

/// An error without the SDK's context, but with what the server said.
pub(super) fn describe(error: &SdkError) -> String {
    let (kind, whole) = (error.kind().to_string(), error.to_string());
    let context =
        whole.get(kind.len() + ": ".len()..).and_then(|json| serde_json::from_str::<Value>(json).ok());
    let context = context.unwrap_or_default();
    let said =
        ["xcontent", "message", "errorText"].iter().find_map(|it| context["extended_context"][it].as_str());
    said.filter(|said| !kind.contains(said)).map_or_else(|| kind.clone(), |said| format!("{kind} ({said})"))
}

/// The outcome of one call, which this SDK would wait for without end.
pub(super) fn within<T>(
    time: Duration,
    call: impl Future<Output = Result<T, SdkError>>,
) -> impl Future<Output = Result<T, SdkError>> {
    // A call's state is tens of KB, which would otherwise be a part of every future around it, and twice over.
    let call = Box::pin(call);
    let late =
        move || SdkError::new(ErrorKind::OtherFailure(format!("no answer in {:.1} s", time.as_secs_f64())));
    async move { timeout(time, call).await.unwrap_or_else(|_| Err(late())) }
}

pub(super) fn unless_missing<T>(outcome: Result<T, SdkError>) -> Result<Option<T>, SdkError> {
    match outcome {
        Err(error) if *error.kind() == ErrorKind::DocumentNotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Creates a collection, and its scope, unless they exist.
pub(super) async fn ensure_collection(bucket: &Bucket, scope: &str, name: &str) -> Result<(), SdkError> {
    let manager = bucket.collections();
    let create = || within(SET_UP_TIME, manager.create_collection(scope, name, None, None));
    let mut created = create().await;
    if created.as_ref().is_err_and(|cause| *cause.kind() == ErrorKind::ScopeNotFound) {
        created = match within(SET_UP_TIME, manager.create_scope(scope, None)).await {
            Err(cause) if *cause.kind() != ErrorKind::ScopeExists => Err(cause),
            _ => create().await,
        };
    }
    created.or_else(|cause| if *cause.kind() == ErrorKind::CollectionExists { Ok(()) } else { Err(cause) })
}

/// Tries again for a second or two where the server has said that it did nothing. Locks, missing indexes and lost
/// connections last longer than that, so the caller hears of them at once.
#[derive(Debug)]
struct BriefRetries;

impl RetryStrategy for BriefRetries {
    fn retry_after(&self, request: &RetryRequest, reason: &RetryReason) -> Option<RetryAction> {
        let is_brief = reason.allows_non_idempotent_retry()
            && !matches!(reason, RetryReason::KvLocked | RetryReason::QueryIndexNotFound);
        (is_brief && request.retry_attempts < MAX_RETRIES)
            .then(|| RetryAction::new(Duration::from_millis(5 << request.retry_attempts)))
    }
}

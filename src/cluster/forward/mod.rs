//! Sends a scope's readings to a cluster, each exactly once.
//!
//! `rounds` takes what has changed from the store's feed, and `batch` has many items under way at once. `buckets`
//! and `devices` each send one, by the calls in `items`. The checkpoint then passes those that upstream has
//! persisted or refused. It may be lost, since sending an item again changes nothing.

mod batch;
mod buckets;
mod devices;
mod items;
mod memory;
mod rounds;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::Timestamp;
use settee_storage::{Bytes, Collection, CollectionId, SideRows, Store};

pub use tally::Sent;

use self::batch::Sender;
use self::items::Items;
use self::tally::Tally;
use super::link::{Link, STOP_POLL};
use super::{ClusterError, Result, Stop, Upstream};
use crate::series::forwarding::contents::{DEVICES, READINGS};
use crate::series::forwarding::ledger::{Kind, Ledger};
use crate::series::{Refusal, Series};

/// How long new readings gather before they are sent.
const TICK: Duration = Duration::from_millis(500);
/// A device's document changes with each reading, and only its last version matters.
const DEVICE_INTERVAL: Duration = Duration::from_secs(10);
/// The checkpoint is made durable by any other write. If there is none, after this long.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);
const RECONNECTING: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(30) };
const RETRYING_REFUSED: Backoff = Backoff { first: Duration::from_secs(5), most: Duration::from_secs(600) };
/// A drain gives up when so many attempts in a row have got nowhere.
const DRAIN_ATTEMPTS: u32 = 4;

/// Something that a forwarder's user may want to know.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This much has now been sent.
    Progress(Sent),
    /// An item has been refused for the first time, or for a new reason.
    Refused(&'a Refusal),
    /// An attempt has failed, and the one before did not.
    Failing(&'a ClusterError),
    /// Upstream has taken all that was waiting since then.
    CaughtUp,
    /// The scope was forwarded to this other upstream, so all that is stored is compared with the new one.
    Redirected(&'a str),
    /// It will not try again.
    Ended(&'a ClusterError),
}

type Report<'a> = &'a dyn Fn(Event<'_>);

/// Sends one scope's readings and device documents to one upstream.
pub struct Forwarder {
    store: Store,
    scope: String,
    upstream: Upstream,
    /// The collection whose ledger has been seen to be for this upstream.
    adopted: Option<CollectionId>,
    sender: Sender,
    tally: Tally,
    /// The replaced values, by key and sequence number, that have been sent or refused.
    replaced_done: HashSet<(Bytes, u64)>,
    is_failing: bool,
    /// Whether it has caught up since it last connected.
    has_caught_up: bool,
}

struct Backoff {
    first: Duration,
    most: Duration,
}

impl Backoff {
    /// Partly at random, so that many gateways do not all come back at once.
    fn after(&self, failures: u32) -> Duration {
        self.first.saturating_mul(1 << failures.min(16)).min(self.most).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

impl Forwarder {
    /// Marks `bucket.scope` as forwarded, so that its readings are kept until upstream has them, and connects to
    /// nothing yet. If it is forwarded elsewhere, that changes only once this upstream has answered.
    pub fn start(store: &Store, scope: &str, mut upstream: Upstream) -> Result<Self> {
        let local = scope.rsplit_once('.').unwrap_or((scope, settee_storage::DEFAULT_NAME));
        upstream.address = upstream.address.of_scope(local)?;
        let (name, readings) = (upstream.address.to_string(), readings(store, scope)?);
        let ledger = Ledger::read(&readings)?.map_or_else(|| Ledger::start(&readings, &name), Ok)?;
        Ok(Self {
            store: store.clone(),
            scope: scope.into(),
            upstream,
            adopted: (ledger.upstream == name).then(|| readings.id()),
            sender: Sender::new(&name),
            tally: Tally::default(),
            replaced_done: HashSet::default(),
            is_failing: false,
            has_caught_up: false,
        })
    }

    /// Sends all that is waiting, and tries what was refused before. It gives up once it gets nowhere.
    /// [`Forwarding::status`](crate::series::Forwarding::status) tells what is still refused.
    pub fn drain(&mut self, stop: Stop<'_>, report: &dyn Fn(Event<'_>)) -> Result<Sent> {
        self.keep_trying(false, stop, report).map(|()| self.tally.sent)
    }

    /// Keeps sending, whatever fails, until the result is dropped or the scope is no longer forwarded here.
    pub fn spawn(mut self, report: impl Fn(Event<'_>) + Send + 'static) -> Result<ForwarderThread> {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let run = move || match self.keep_trying(true, &|| stopped.load(Ordering::Relaxed), &report) {
            Ok(()) | Err(ClusterError::Stopped) => {}
            Err(error) => report(Event::Ended(&error)),
        };
        let thread = thread::Builder::new().name("settee-forward".into()).spawn(run);
        Ok(ForwarderThread { stop, thread: Some(thread.map_err(ClusterError::Runtime)?) })
    }

    fn keep_trying(&mut self, is_endless: bool, stop: Stop<'_>, report: Report<'_>) -> Result<()> {
        let mut failures = 0;
        loop {
            let before = self.tally.sent;
            self.has_caught_up = false;
            let outcome = Link::open(&self.upstream, stop)
                .and_then(|link| link.run(stop, self.follow(&link, is_endless, report)));
            // The store may be what has failed.
            let _ = self.write_down(outcome.as_ref().err());
            let error = match outcome {
                Ok(()) | Err(ClusterError::Stopped | ClusterError::Ended(_)) => return outcome,
                Err(error) => error,
            };
            failures = if self.has_caught_up || self.tally.sent != before { 1 } else { failures + 1 };
            if !is_endless && failures >= DRAIN_ATTEMPTS {
                return Err(error);
            }
            if !std::mem::replace(&mut self.is_failing, true) {
                report(Event::Failing(&error));
            }
            let resumes = Instant::now() + RECONNECTING.after(failures - 1);
            while Instant::now() < resumes {
                if stop() {
                    return Err(ClusterError::Stopped);
                }
                thread::sleep(STOP_POLL);
            }
            if self.adopted.is_some()
                && let Err(ended @ ClusterError::Ended(_)) = self.ledger()
            {
                return Err(ended);
            }
        }
    }

    async fn follow(&mut self, link: &Link, is_endless: bool, report: Report<'_>) -> Result<()> {
        let (address, patience) = (&link.upstream.address, link.upstream.patience);
        let (bucket, scope, shown) =
            (link.bucket(&address.path[0]).await?, &*address.path[1], address.to_string());
        let readings = Items::open(&bucket, [scope, READINGS], &shown, patience).await?;
        self.adopt(report)?;
        let mut devices = None;
        let [mut devices_due, mut refused_due, mut synced] = [Instant::now(); 3];
        let mut retries = 0;
        // A drain tries the refused items first, so that it tries none twice. Otherwise they wait for the others.
        if !is_endless {
            self.retry_refused((Kind::Bucket, &readings), report).await?;
        }
        loop {
            while !self.send_buckets(&readings, report).await? {
                // A full disk takes no sync, and must not stop what will free it.
                let _ = self.store.sync();
            }
            let devices = match &mut devices {
                Some(devices) => &*devices,
                none => none.insert(Items::open(&bucket, [scope, DEVICES], &shown, patience).await?),
            };
            if !is_endless {
                self.retry_refused((Kind::Device, devices), report).await?;
            }
            if Instant::now() >= devices_due {
                while !self.send_devices(devices, report).await? {}
                devices_due = Instant::now() + DEVICE_INTERVAL;
            }
            if !is_endless {
                return Ok(());
            }
            self.has_caught_up = true;
            if std::mem::take(&mut self.is_failing) {
                report(Event::CaughtUp);
            }
            if Instant::now() >= refused_due {
                let any = self.retry_refused((Kind::Bucket, &readings), report).await?
                    | self.retry_refused((Kind::Device, devices), report).await?;
                retries = if any { retries + 1 } else { 0 };
                refused_due = Instant::now() + RETRYING_REFUSED.after(retries);
            }
            if synced.elapsed() >= SYNC_INTERVAL {
                let _ = self.ledger()?.follower.forget_remains().and_then(|()| self.store.sync());
                synced = Instant::now();
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Returns whether any is still refused.
    async fn retry_refused(&mut self, lane: (Kind, &Items), report: Report<'_>) -> Result<bool> {
        let any = |this: &mut Self| Ok(this.ledger()?.refused_keys(lane.0, b"")?.next().is_some());
        let mut after = any(self)?.then(Bytes::new);
        while let Some(key) = after {
            after = self.send_refused(lane, &key, report).await?;
        }
        any(self)
    }

    /// Makes this the scope's upstream, now that it has answered.
    fn adopt(&mut self, report: Report<'_>) -> Result<()> {
        if self.adopted.is_none() {
            let readings = readings(&self.store, &self.scope)?;
            let old = Ledger::read(&readings)?.ok_or_else(|| ClusterError::Ended(self.scope.clone()))?;
            let new = Ledger::start(&readings, &self.upstream.address.to_string())?;
            self.adopted = Some(readings.id());
            if old.upstream != new.upstream {
                report(Event::Redirected(&old.upstream));
            }
        }
        Ok(())
    }

    /// The ledger as it is now. It is begun again if `readings` has been dropped, or the store repaired.
    fn ledger(&mut self) -> Result<Ledger> {
        let (name, readings) = (self.upstream.address.to_string(), readings(&self.store, &self.scope)?);
        let is_same_collection = self.adopted.replace(readings.id()) == Some(readings.id());
        match Ledger::read(&readings)? {
            Some(ledger) if ledger.upstream == name && ledger.is_whole() => Ok(ledger),
            Some(ledger) if ledger.upstream == name => Ok(Ledger::start(&readings, &name)?),
            None if !is_same_collection => Ok(Ledger::start(&readings, &name)?),
            _ => Err(ClusterError::Ended(self.scope.clone())),
        }
    }

    fn devices(&self) -> Option<Collection> {
        self.store.collection(&format!("{}.{DEVICES}", self.scope)).ok()
    }

    /// Writes down how an attempt ended.
    fn write_down(&mut self, error: Option<&ClusterError>) -> Result<()> {
        let failure = error.filter(|error| !matches!(error, ClusterError::Stopped));
        if matches!(error, Some(ClusterError::Ended(_))) || failure.is_none() && !self.tally.has_unwritten() {
            return Ok(());
        }
        let Some(ledger) = Ledger::read(&readings(&self.store, &self.scope)?)? else { return Ok(()) };
        ledger.change(|ledger| {
            let mut state = ledger.state.clone();
            if let Some(error) = failure {
                let now = Timestamp::from_second(ledger.second().into()).unwrap_or_default();
                (state.last_error, state.failing) = (Some((now, error.to_string())), true);
            }
            self.tally.write(ledger, state, SideRows::default())
        })?;
        Ok(())
    }
}

/// The scope's `readings`, which is created if it is missing.
fn readings(store: &Store, scope: &str) -> Result<Collection> {
    let name = format!("{scope}.{READINGS}");
    store.collection(&name).or_else(|_| {
        Series::open(store, scope)?;
        Ok(store.collection(&name)?)
    })
}

/// A forwarder at work. Dropping this stops it, and waits until it has let go of the store.
pub struct ForwarderThread {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for ForwarderThread {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

//! Readings that arrive at a server: from a payload to a durable reading, or to the `rejected` collection.
//!
//! `formats::message` decodes a payload into a [`Batch`](batch::Batch), and [`Intake::store`] appends that to a
//! scope's series, together with its bad rows. The protocols are the server's.

mod batch;
mod rejects;
mod sessions;
mod status;
mod target;
mod topics;
mod upload;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;

pub(crate) use self::batch::Batch;
pub(crate) use self::sessions::{Session, Sessions};
pub(crate) use self::status::{Count, Source, Status};
use self::target::Target;
pub(crate) use self::topics::Topics;
pub use self::topics::{BadPattern, TopicPattern};
pub(crate) use self::upload::{Body, UploadError, Uploaded};
use crate::formats::message::Messages;
use crate::formats::{IngestOptions, OptionError, Settings};
use crate::series::{Appended, SeriesError};
use crate::{Commit, Error, Store, Transaction};

/// A batch of this size is stored before more is added to it.
pub(crate) const MAX_BATCH_BYTES: usize = 512 << 10;
/// Two arrivals are at least a microsecond apart, unless the clock has been set back by more than this.
const MAX_LEAD_MICROS: u64 = 1_000_000;

/// Is given a line for whoever runs the server.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// How a server reads the messages that it is sent.
#[derive(Clone)]
pub struct IntakeOptions {
    /// The `bucket.scope` that readings go to; `default._default` by default.
    pub scope: String,
    /// What the options of `ingest` say about MQTT messages and InfluxDB writes.
    pub layout: IngestOptions,
    /// Whether those get their arrival time even if they have a time of their own.
    pub arrival_time: bool,
    /// What the levels of topics mean. The first pattern that matches counts.
    pub topics: Vec<TopicPattern>,
    /// Topics whose messages are acknowledged and not stored.
    pub ignored_topics: Vec<TopicPattern>,
    /// Hears when readings are refused or set aside, and how the link to a broker is.
    pub notify: Option<Notify>,
}

impl Default for IntakeOptions {
    fn default() -> Self {
        Self {
            scope: "default._default".into(),
            layout: IngestOptions::default(),
            arrival_time: false,
            topics: Vec::new(),
            ignored_topics: Vec::new(),
            notify: None,
        }
    }
}

impl IntakeOptions {
    /// Finds an option whose value means nothing.
    pub fn check(&self) -> Result<(), OptionError> {
        Settings::new(&self.layout).map(drop)
    }
}

/// What all the ways in share.
pub(crate) struct Intake {
    pub store: Store,
    pub options: IntakeOptions,
    pub status: Arc<Status>,
    settings: Settings,
    targets: Mutex<HashMap<String, Arc<Target>>>,
    /// In microseconds since 1970.
    last_arrival: AtomicU64,
}

/// Why a batch was not stored.
pub(crate) enum Refusal {
    /// The readings at these indexes are for a locked bucket. The rest may be tried again.
    Locked(Vec<usize>, String),
    Store(SeriesError),
}

impl Intake {
    pub fn new(store: Store, options: IntakeOptions) -> Result<Self, OptionError> {
        let (settings, status) =
            (Settings::new(&options.layout)?, Status::new(options.notify.clone()).into());
        Ok(Self { store, options, status, settings, targets: Mutex::default(), last_arrival: 0.into() })
    }

    /// What reads payloads by the server's options.
    pub fn reader(&self) -> Messages {
        Messages::new(self.settings.clone(), self.options.arrival_time)
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_microsecond((self.store.now() / 1000) as i64).unwrap_or_default()
    }

    /// A time that no other reading has been given, so that two equal values are never taken for a repeat.
    fn arrival(&self) -> Timestamp {
        let now = self.store.now() / 1000;
        let after = |last: u64| if (now..now + MAX_LEAD_MICROS).contains(&last) { last + 1 } else { now };
        let (Ok(last) | Err(last)) =
            self.last_arrival.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(after(last)));
        Timestamp::from_microsecond(after(last) as i64).unwrap_or_default()
    }

    /// Creates what MQTT messages are stored in, if it is missing.
    pub fn prepare(&self) -> Result<(), SeriesError> {
        self.target(&self.options.scope)?;
        Ok(Sessions::of(&self.store).map(drop)?)
    }

    fn target(&self, scope: &str) -> Result<Arc<Target>, SeriesError> {
        let mut targets = self.targets.lock();
        if let Some(target) = targets.get(scope).filter(|target| target.is_current()) {
            return Ok(target.clone());
        }
        targets.retain(|_, target| target.is_current());
        let target = Arc::new(Target::open(&self.store, scope)?);
        targets.insert(scope.into(), target.clone());
        Ok(target)
    }

    /// Stores a batch's readings and bad rows and makes the changes of `also`, all or none.
    pub fn store(
        &self,
        (scope, source): (&str, Source),
        batch: &mut Batch,
        commit: Commit,
        mut also: impl FnMut(&mut Transaction<'_, '_>) -> crate::Result<()>,
    ) -> Result<Appended, Refusal> {
        loop {
            let appended = self.target(scope).and_then(|target| {
                let rejects = batch.rejects.ready(&self.store, scope, self.now())?;
                target.series.append_with(&batch.readings, commit, |transaction| {
                    rejects.as_ref().map_or(Ok(()), |rejects| rejects.write(transaction))?;
                    also(transaction)
                })
            });
            let error = match appended {
                Ok(appended) => {
                    self.status.stored(source, appended, &batch.rejects, scope);
                    return Ok(appended);
                }
                Err(error) => error,
            };
            let refused = match &error {
                SeriesError::Bucket { key, .. } => batch.indexes_in(key),
                _ => Vec::new(),
            };
            match &error {
                _ if refused.is_empty() => {
                    self.status.refusing(&error);
                    return Err(Refusal::Store(error));
                }
                SeriesError::Bucket { cause: Error::Locked, .. } => {
                    return Err(Refusal::Locked(refused, error.to_string()));
                }
                // Someone has put something else under the bucket's key, and waiting would not mend that.
                _ => batch.set_aside(&refused, &error.to_string()),
            }
        }
    }
}

//! The hourly bucket model.
//!
//! | Collection | Key | Body |
//! |---|---|---|
//! | `readings` | `reading::<serial>::<yyyyMMddHH>` | `{"serial":…,"bucketStart":…,"readings":[…]}` |
//! | `devices` | `device::<serial>` | `lastSeen` and a few other fields of the newest reading |
//! | `daily` | `daily::<serial>::<yyyyMMdd>` | If asked for: 24 hourly sums and counts of chosen fields |
//! | `anomalies` | `anomaly::<serial>::<yyyyMMddHH>::<hash>` | If asked for: a reading that meets a condition |

mod append;
mod bucket;
mod derived;
mod device_map;
mod devices;
pub(crate) mod forwarding;
pub(crate) mod hours;
mod key;
mod known;
mod migrate;
pub mod overview;
mod prepared;
mod read;
mod retention;
mod tally;

use std::cell::RefCell;

use parking_lot::Mutex;
use settee_storage::{Collection, CollectionSettings, Commit, Partitioning, Store, Transaction};

pub use derived::{AnomalyShare, Derived, MAX_ROLLUP_FIELDS};
pub(crate) use derived::{Deriver, daily};
pub(crate) use devices::attach_all;
pub use forwarding::{ForwardStatus, Forwarding, Refusal};
pub(crate) use key::Time;
pub use migrate::{Leftover, MigrateOptions, Migrated, Migration};
pub use prepared::{BadReading, MAX_DEVICE_BYTES, MAX_NESTING, MAX_READING_BYTES, Prepared};
pub use read::{Reading, Readings};
pub(crate) use retention::Warden;
pub use retention::{Bounds, Dropped, Evicted, Hold, MIN_KEEP, Notice, ScopeBounds};
pub use tally::Tally;

use self::append::Appender;

const READINGS: &str = "readings";
const DEVICES: &str = "devices";
/// The flags by which the Couchbase SDKs know a value to be JSON.
pub(crate) const JSON_FLAGS: u32 = 0x0200_0000;
/// A thread's buffer for preparing readings is let go once it has held more than this.
const KEPT_BUFFER_BYTES: usize = 4 << 20;

/// Why a call to a [`Series`] failed. An append that fails has stored nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SeriesError {
    /// One of the readings cannot be stored.
    #[error("the reading at index {index}: {cause}")]
    Reading {
        /// Its position among those given, from 0.
        index: usize,
        /// What is wrong with it.
        cause: BadReading,
    },
    /// An item refused a reading, because it is locked or is not a bucket.
    #[error("cannot append to {key}: {cause}")]
    Bucket {
        /// The key of the reading's bucket.
        key: String,
        /// The refusal.
        cause: settee_storage::Error,
    },
    /// An item has a bucket's key but no `readings` array.
    #[error("{0} has a bucket's key, but no \"readings\" array")]
    NotABucket(String),
    /// A field or a condition cannot be used.
    #[error("cannot {action} {text:?}: {cause}")]
    Setting {
        /// What it was given for.
        action: &'static str,
        /// Its text, or the start of that.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A collection that would be derived has items already.
    #[error("{0} already has documents, which deriving it would overwrite; drop it, or use another scope")]
    CollectionInUse(String),
    /// A destination in another process failed, in these words.
    #[error("{0}")]
    Elsewhere(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] settee_storage::Error),
}

impl SeriesError {
    /// Whether the store's disk limit refused the write. It may be tried again later.
    pub fn is_disk_limit(&self) -> bool {
        matches!(self, Self::Store(cause) if cause.is_disk_limit())
    }
}

type Result<T, E = SeriesError> = std::result::Result<T, E>;

/// What an append did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Appended {
    /// How many readings it stored.
    pub readings: u64,
    /// How many it left out as exact repeats of stored ones.
    pub duplicates: u64,
}

/// The readings of one scope, kept as hourly buckets. Threads can share it.
pub struct Series {
    scope: String,
    readings: Collection,
    appender: Mutex<Appender>,
    /// What reads see, once the series is frozen.
    moment: Option<settee_storage::Snapshot>,
}

impl Series {
    /// The series in `bucket.scope`, creating its collections if they are missing.
    pub fn open(store: &Store, scope: &str) -> Result<Self> {
        let settings =
            CollectionSettings { partitioning: Partitioning::Day, ..CollectionSettings::default() };
        let readings = store.ensure_collection_with(&format!("{scope}.{READINGS}"), settings)?;
        let found = readings.info()?.settings;
        if found.partitioning != settings.partitioning {
            // A collection that already has items keeps its layout, which costs speed and nothing else.
            match readings.set(CollectionSettings { partitioning: settings.partitioning, ..found }) {
                Err(settee_storage::Error::InvalidArgument(_)) => {}
                other => other?,
            }
        }
        devices::start_following(&readings, scope)?;
        Self::existing(store, scope)
    }

    /// The series in `bucket.scope`, which must have a `readings` collection. Nothing is created.
    pub fn existing(store: &Store, scope: &str) -> Result<Self> {
        let readings = store.collection(&format!("{scope}.{READINGS}"))?;
        Ok(Self { scope: scope.into(), readings, appender: Mutex::default(), moment: None })
    }

    /// Stores one reading: a JSON object with its time in `ts`.
    ///
    /// If `ts` is RFC 3339 text in UTC, the reading is stored byte for byte. An epoch or a time with an
    /// offset moves to `tsRaw`, and `ts` gets the same instant in UTC.
    pub fn append(&self, device: &str, json: impl AsRef<[u8]>) -> Result<Appended> {
        self.append_all([(device, json)])
    }

    /// Stores readings, each with its device's name, all or none.
    pub fn append_all(
        &self,
        readings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
    ) -> Result<Appended> {
        thread_local! {
            static BUFFER: RefCell<Option<Box<Prepared>>> = const { RefCell::new(None) };
        }
        let mut batch = BUFFER.try_with(RefCell::take).ok().flatten().unwrap_or_default();
        batch.clear();
        let appended = (0..)
            .zip(readings)
            .try_for_each(|(index, (device, json))| {
                let pushed = batch.push_converting(device.as_ref(), json.as_ref());
                pushed.map_err(|cause| SeriesError::Reading { index, cause })
            })
            .and_then(|()| self.append_prepared(&batch, Commit::Durable));
        if batch.rows().text_len() <= KEPT_BUFFER_BYTES {
            let _ = BUFFER.try_with(|buffer| buffer.replace(Some(batch)));
        }
        appended
    }

    /// Stores a batch, all or none.
    pub fn append_prepared(&self, batch: &Prepared, commit: Commit) -> Result<Appended> {
        self.append_with(batch, commit, |_| Ok(()))
    }

    /// Stores a batch and makes the changes of `also`, all or none.
    pub fn append_with(
        &self,
        batch: &Prepared,
        commit: Commit,
        mut also: impl FnMut(&mut Transaction<'_, '_>) -> settee_storage::Result<()>,
    ) -> Result<Appended> {
        // The appender is locked inside the transaction, so that it is free while this waits for a sync.
        let mut failed_key = None;
        let store = self.readings.store();
        let result = retention::with_room(store, || {
            store.transact(commit, |transaction| {
                also(transaction)?;
                self.appender.lock().append(transaction, &self.readings, batch).map_err(|(key, cause)| {
                    failed_key = Some(key);
                    cause
                })
            })
        });
        result.map_err(|cause| match (failed_key, &cause) {
            (Some(key), settee_storage::Error::Locked | settee_storage::Error::Path { .. }) => {
                SeriesError::Bucket { key, cause }
            }
            _ => cause.into(),
        })
    }

    /// Brings `devices` up to date and seals everything into segments, which makes it durable.
    pub fn finish(&self) -> Result<()> {
        Ok(self.readings.store().flush()?)
    }
}

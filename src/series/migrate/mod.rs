//! Moves readings from an array in each device's document into hourly buckets.
//!
//! A document goes through three steps, and keeps all its readings until the last:
//!
//! 1. `copy`: its readings are appended to their buckets, as an ingest's are.
//! 2. `verify`: once those are in segments on disk, they are read back.
//! 3. `remove`: one transaction takes the verified readings out of the document as it is by then.
//!
//! Nothing else is recorded, and nothing needs to be: a reading that is copied again is a duplicate.

mod array;
mod copy;
mod remove;
mod run;
mod schedule;
mod summary;
mod verify;

use std::ops::ControlFlow;
use std::time::Duration;

use settee_storage::{Collection, Error, Meta, Owner, Store};

use self::array::Array;
use self::copy::Dating;
pub use self::summary::{Leftover, Migrated};
use super::key::DEVICE_PREFIX;
use super::{DEVICES, READINGS, Result, Series, SeriesError};
use crate::formats::OptionError;

/// The kind of the definition that marks a `devices` collection while it is being migrated. Its name is the array's.
const UNDER_WAY: &str = "migration";
/// No document of the new model is this large.
const LARGE_DOCUMENT_BYTES: u32 = 64 << 10;

/// What to migrate, and how.
#[derive(Clone, Debug)]
pub struct MigrateOptions {
    /// What the documents' keys start with; the rest of a key names the device. `device::` by default.
    pub prefix: String,
    /// The field that holds the readings, with dots if it is nested. `readings` by default.
    pub array: String,
    /// As [`IngestOptions::time`](crate::ingest::IngestOptions::time). If unset it is `ts` in a document
    /// where any reading has that, and is otherwise found as in an ingest.
    pub time: Option<String>,
    /// As [`IngestOptions::time_format`](crate::ingest::IngestOptions::time_format).
    pub time_format: Option<String>,
    /// As [`IngestOptions::zone`](crate::ingest::IngestOptions::zone).
    pub zone: Option<String>,
    /// Leaves each emptied array in its document. One that is seen to grow meanwhile is left in any case.
    pub keep_array: bool,
    /// Counts, and neither changes nor creates anything.
    pub dry_run: bool,
    /// How long a locked document or bucket is waited for. The default outlasts the longest lock.
    pub lock_patience: Duration,
}

impl Default for MigrateOptions {
    fn default() -> Self {
        Self {
            prefix: DEVICE_PREFIX.into(),
            array: READINGS.into(),
            time: None,
            time_format: None,
            zone: None,
            keep_array: false,
            dry_run: false,
            lock_patience: Duration::from_secs(35),
        }
    }
}

/// A migration from one document a device to hourly buckets.
///
/// It may be stopped at any moment and run again, and others may write meanwhile.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use settee::series::{MigrateOptions, Migration};
///
/// let store = settee::Store::temp()?;
/// let old = store.ensure_collection("default._default.old")?;
/// old.upsert("device::p1", r#"{"site":"roof","readings":[{"ts":"2026-12-01T08:15:00Z","v":1}]}"#)?;
///
/// let migration = Migration::new(MigrateOptions::default())?;
/// let migrated = migration.run(&old, "default._default", |_, _| ControlFlow::Continue(()))?;
/// assert_eq!(migrated.readings, 1);
/// assert_eq!(old.get("device::p1")?.value, r#"{"site":"roof"}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Migration {
    options: MigrateOptions,
    dating: Dating,
}

impl Migration {
    /// Checks the options.
    pub fn new(options: MigrateOptions) -> Result<Self, OptionError> {
        Ok(Self { dating: Dating::new(&options)?, options })
    }

    /// Moves the readings in `source` into the series of `bucket.scope`. All is durable when this returns.
    ///
    /// `progress` gets the number of documents begun and of all of them. If it breaks, those that have been
    /// begun are finished.
    pub fn run(
        &self,
        source: &Collection,
        scope: &str,
        progress: impl Fn(u64, u64) -> ControlFlow<()> + Sync,
    ) -> Result<Migrated> {
        let store = source.store();
        if self.options.dry_run {
            let series = match Series::existing(store, scope) {
                Err(cause @ SeriesError::Store(Error::InvalidName { .. })) => return Err(cause),
                found => found.ok(),
            };
            return self.report(source, scope, series.as_ref(), &progress);
        }
        let is_followed = source.info()?.name.to_string() == format!("{scope}.{DEVICES}");
        let mark = |text: Option<String>| match is_followed {
            true => {
                store.define(UNDER_WAY, Owner::Collection(source.id()), &self.options.array, |_| Ok(text))
            }
            false => Ok::<(), SeriesError>(()),
        };
        mark(Some(String::new()))?;
        let migrated = self.report(source, scope, Some(&Series::open(store, scope)?), &progress)?;
        mark(None)?;
        Ok(migrated)
    }

    fn report(
        &self,
        source: &Collection,
        scope: &str,
        series: Option<&Series>,
        progress: run::Progress<'_>,
    ) -> Result<Migrated> {
        let migrated = run::all(self, source, series, progress)?;
        Ok(Migrated { max_ttl: max_ttl(source.store(), scope, series)?, ..migrated })
    }
}

/// How long a new bucket lives. A `readings` that is yet to be created will take its bucket's setting.
fn max_ttl(store: &Store, scope: &str, series: Option<&Series>) -> Result<Option<Duration>> {
    let catalog = store.catalog();
    let seconds = match series {
        Some(series) => catalog.max_ttl(series.readings.id())?,
        None => scope
            .rsplit_once('.')
            .and_then(|(bucket, _)| Some(catalog.buckets().get(bucket)?.settings.max_ttl))
            .filter(|&seconds| seconds > 0),
    };
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}

/// The arrays that are being migrated out of a `devices` collection. The follower of `readings` passes over
/// a document that has one, so that the document's own fields outlast its readings' move.
pub(super) struct UnderWay(Vec<String>);

impl UnderWay {
    pub fn of(devices: &Collection) -> Self {
        let (catalog, owner) = (devices.store().catalog(), Owner::Collection(devices.id()));
        let marks = catalog.definitions(UNDER_WAY).filter(|mark| mark.owner == owner);
        Self(marks.map(|mark| mark.name.clone()).collect())
    }

    /// Whether a document is sure to be waiting for the migration, which spares reading it.
    pub fn covers_size(&self, meta: &Meta) -> bool {
        !self.0.is_empty() && meta.size >= LARGE_DOCUMENT_BYTES
    }

    pub fn covers(&self, document: &[u8]) -> bool {
        self.0.iter().any(|path| Array::place(document, path).is_some())
    }
}

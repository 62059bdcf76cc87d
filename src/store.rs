//! The storage engine's store, with what Settee derives from readings attached, and SQL++.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use settee_storage::{Options, Result};

#[cfg(feature = "lake")]
use crate::lake::Lake;
use crate::query::{self, Engine, Request, Value};
use crate::series::{self, AnomalyShare, Derived, Deriver, Notice, SeriesError, Warden};

/// An open store. Clones are cheap and share it; it closes when the last clone, collection or series goes.
#[derive(Clone)]
pub struct Store {
    store: settee_storage::Store,
    engine: Arc<Engine>,
    #[cfg(feature = "lake")]
    lake: Arc<Lake>,
    deriver: Arc<Deriver>,
    warden: Arc<Warden>,
}

impl Store {
    /// Opens the store in a folder, creating it if the folder is missing or empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// [`Self::open`] with options.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let has_threads = options.background_threads;
        let store = settee_storage::Store::open_with(dir, options)?;
        series::attach_all(&store);
        Ok(Self::of(store, has_threads))
    }

    /// See [`settee_storage::Store::rebuild_manifest`].
    pub fn rebuild_manifest(dir: impl AsRef<Path>, options: Options) -> Result<()> {
        settee_storage::Store::rebuild_manifest(dir, options)
    }

    /// An empty store in a temporary folder. It never syncs, and is removed when it closes.
    pub fn temp() -> Result<Self> {
        Self::temp_with(Options::default())
    }

    /// [`Self::temp`] with options, of which the durability is ignored.
    pub fn temp_with(options: Options) -> Result<Self> {
        let has_threads = options.background_threads;
        settee_storage::Store::temp_with(options).map(|store| Self::of(store, has_threads))
    }

    fn of(store: settee_storage::Store, has_threads: bool) -> Self {
        let deriver = Arc::new(Deriver::new(&store, has_threads));
        let engine = Engine::new(store.clone());
        #[cfg(feature = "lake")]
        let lake = Arc::new(Lake::new(&store));
        #[cfg(feature = "lake")]
        let engine = engine.with_lake(lake.clone());
        Self {
            engine: Arc::new(engine),
            #[cfg(feature = "lake")]
            lake,
            deriver,
            warden: Arc::new(Warden::new(&store)),
            store,
        }
    }

    /// The time by the store's clock.
    pub fn time(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_micros((self.now() / 1000) as i64)
    }

    /// What `bucket.scope` derives from its readings.
    pub fn derived(&self, scope: &str) -> Result<Derived, SeriesError> {
        self.deriver.settings(scope)
    }

    /// Changes that for good, fills it in for the stored readings, and returns it. A field that is taken out loses
    /// its sums, and a collection with nothing left to derive is dropped. `change` must not use the store.
    ///
    /// ```
    /// let store = settee::Store::temp()?;
    /// store.change_derived("fleet.north", |derived| {
    ///     derived.rollups.push("temperature".into());
    ///     derived.anomaly = Some("temperature > 100".into());
    /// })?;
    /// let series = settee::Series::open(&store, "fleet.north")?;
    /// series.append("pump-1", r#"{"ts":"2026-12-01T08:15:00Z","temperature":101.5}"#)?;
    ///
    /// assert_eq!(store.query("SELECT RAW hours[8].sum.temperature FROM fleet.north.daily")?, [101.5.into()]);
    /// assert_eq!(store.query("SELECT RAW serial FROM fleet.north.anomalies")?, ["pump-1".into()]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn change_derived(
        &self,
        scope: &str,
        change: impl FnOnce(&mut Derived),
    ) -> Result<Derived, SeriesError> {
        self.deriver.change(scope, change)
    }

    /// How many writes a scope's `anomalies` adds, if it has a condition. This reads every bucket.
    pub fn anomaly_share(&self, scope: &str) -> Result<Option<AnomalyShare>, SeriesError> {
        self.deriver.anomaly_share(scope)
    }

    /// For how long `bucket.scope` keeps an hour's readings after the hour has ended. `None` is for ever.
    pub fn keep(&self, scope: &str) -> Option<Duration> {
        self.warden.keep(scope)
    }

    /// Changes that for good, drops the hours that are too old, and returns how many buckets went. An hour stays
    /// while it has yet to be forwarded, or while a [`Hold`](series::Hold) is on it.
    pub fn set_keep(&self, scope: &str, time: Option<Duration>) -> Result<u64, SeriesError> {
        self.warden.set_keep(scope, time)
    }

    /// Sets or lifts the most bytes that the folder may take, for good. The oldest hours that have a copy elsewhere
    /// make room. When none is left, writes fail with [`Error::DiskLimit`](crate::Error::DiskLimit), unless the store
    /// `drops_unforwarded` hours too.
    pub fn set_max_disk(&self, limit: Option<u64>, drops_unforwarded: bool) -> Result<()> {
        self.warden.set_disk_limit(limit, drops_unforwarded)
    }

    /// Drops the hours that those two settings call for. A store with threads does so by itself.
    pub fn apply_retention(&self) -> Result<()> {
        self.warden.apply()
    }

    /// Has `listener` told when the store fills, has room again, or drops unforwarded readings. It replaces any other.
    pub fn on_notice(&self, listener: impl Fn(Notice) + Send + 'static) {
        self.warden.listen(Box::new(listener));
    }

    /// As [`settee_storage::Store::close`]. If anything was written, retention is applied first.
    pub fn close(&self) -> Result<()> {
        // A failure leaves the work for another time.
        let _ = self.warden.apply_if_written();
        self.store.close()
    }

    /// Runs one statement of SQL++, and returns its rows. A name with one part is a bucket's.
    ///
    /// ```
    /// let store = settee::Store::temp()?;
    /// store.ensure_collection("shop.sales.orders")?.upsert("o1", r#"{"total":12}"#)?;
    /// assert_eq!(store.query("SELECT RAW SUM(total) FROM shop.sales.orders")?, [12.into()]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn query(&self, statement: &str) -> query::Result<Vec<Value>> {
        self.query_with(&Request::new(statement))
    }

    /// [`Self::query`] with parameters, a query context, limits or a transaction.
    pub fn query_with(&self, request: &Request) -> query::Result<Vec<Value>> {
        self.engine.query(request)
    }

    /// What runs the statements, and can give their rows one at a time. The store's clones share it.
    pub fn query_engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// How its statements reach files, for external collections and `COPY`.
    #[cfg(feature = "lake")]
    pub fn lake(&self) -> &Lake {
        &self.lake
    }
}

impl Deref for Store {
    type Target = settee_storage::Store;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

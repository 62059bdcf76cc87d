//! The handle to an open store.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use crate::catalog::{BucketSettings, Catalog, CollectionId, CollectionSettings, Keyspace};
use crate::derived::Derivations;
use crate::engine::{Engine, Writer};
use crate::items::Locks;
use crate::{Collection, Commit, Durability, Error, Options, Result, Snapshot};

/// An open store. Clones are cheap and share it; it closes when the last clone or [`Collection`] goes.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    pub derivations: Derivations,
    pub side_table_turns: crate::feed::Turns,
    pub eviction_turn: parking_lot::Mutex<[u64; 2]>,
    locks: Locks,
    temporary: Option<TempDir>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Whoever wants to hear of a failure calls `close`.
        let _ = self.engine.close(self.temporary.is_none());
    }
}

impl Store {
    /// Opens the store in a folder, creating it if the folder is missing or empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// [`Self::open`] with options.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        Ok(Self::new(Engine::open(dir.as_ref(), options)?, None))
    }

    /// An empty store in a temporary folder. It never syncs, and is removed when it closes.
    pub fn temp() -> Result<Self> {
        Self::temp_with(Options::default())
    }

    /// [`Self::temp`] with options, of which the durability is ignored.
    pub fn temp_with(options: Options) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        // The folder that it is in is open to every user.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let dir = builder.prefix("settee-").tempdir().map_err(Error::io(&std::env::temp_dir()))?;
        let engine =
            Engine::open(dir.path(), Options { create: true, durability: Durability::Never, ..options })?;
        Ok(Self::new(engine, Some(dir)))
    }

    fn new(engine: Arc<Engine>, temporary: Option<TempDir>) -> Self {
        Self(Arc::new(Shared {
            engine,
            derivations: Derivations::default(),
            side_table_turns: Default::default(),
            eviction_turn: Default::default(),
            locks: Locks::default(),
            temporary,
        }))
    }

    /// Whether it was made by [`Self::temp`].
    pub fn is_temporary(&self) -> bool {
        self.0.temporary.is_some()
    }

    /// What [`Options::background_threads`] was.
    pub fn has_background_threads(&self) -> bool {
        self.engine().has_background_threads()
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        &self.engine().folder.dir
    }

    /// The time by the store's clock, in nanoseconds since 1970.
    pub fn now(&self) -> u64 {
        self.engine().time().now
    }

    /// The wall clock beside the running time, for a caller that must tell a step of the clock from time passing.
    pub fn read_clock(&self) -> crate::ClockReading {
        self.engine().read_clock()
    }

    /// The buckets, scopes and collections as they are now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.engine().view().catalog().clone()
    }

    /// The collection named `bucket.scope.collection`.
    pub fn collection(&self, name: &str) -> Result<Collection> {
        Ok(self.handle(self.catalog().find(&name.parse()?)?.id))
    }

    /// A collection of this store's catalog. If that has since been dropped, each use of the handle says so.
    pub fn collection_of(&self, info: &crate::CollectionInfo) -> Collection {
        self.handle(info.id)
    }

    /// The collection named `bucket.scope.collection`, creating whichever of the three are missing.
    pub fn ensure_collection(&self, name: &str) -> Result<Collection> {
        self.ensure_collection_with(name, CollectionSettings::default())
    }

    /// [`Self::ensure_collection`], with the settings for a new collection.
    pub fn ensure_collection_with(&self, name: &str, settings: CollectionSettings) -> Result<Collection> {
        self.collection(name).or_else(|_| {
            let name = name.parse()?;
            Ok(self.handle(self.change_catalog(|catalog| catalog.ensure_collection(&name, settings))?))
        })
    }

    /// Creates a bucket, with its default scope and collection.
    pub fn create_bucket(&self, name: &str, settings: BucketSettings) -> Result<()> {
        self.change_catalog(|catalog| catalog.create_bucket(name, settings))
    }

    /// Changes a bucket's settings.
    pub fn set_bucket(&self, name: &str, settings: BucketSettings) -> Result<()> {
        self.change_catalog(|catalog| catalog.set_bucket(name, settings))
    }

    /// Removes a bucket and everything in it.
    pub fn drop_bucket(&self, name: &str) -> Result<()> {
        self.change_catalog(|catalog| catalog.drop_bucket(name))
    }

    /// Creates a scope in a bucket that exists.
    pub fn create_scope(&self, bucket: &str, scope: &str) -> Result<()> {
        self.change_catalog(|catalog| catalog.create_scope(bucket, scope))
    }

    /// Removes a scope and everything in it.
    pub fn drop_scope(&self, bucket: &str, scope: &str) -> Result<()> {
        self.change_catalog(|catalog| catalog.drop_scope(bucket, scope))
    }

    /// Creates the collection `bucket.scope.collection` in a scope that exists.
    pub fn create_collection(&self, name: &str, settings: CollectionSettings) -> Result<Collection> {
        let name: Keyspace = name.parse()?;
        Ok(self.handle(self.change_catalog(|catalog| catalog.create_collection(&name, settings))?))
    }

    /// Removes the collection `bucket.scope.collection` and its items.
    pub fn drop_collection(&self, name: &str) -> Result<()> {
        let name: Keyspace = name.parse()?;
        self.change_catalog(|catalog| catalog.drop_collection(&name))
    }

    /// The whole store as it is now. Later writes do not show in it.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_for(|_| true)
    }

    /// As [`Self::snapshot`], but the derived collections that are not `wanted` are left behind.
    pub fn snapshot_for(&self, wanted: impl Fn(CollectionId) -> bool) -> Result<Snapshot> {
        let behind = self.refresh_past_damage(wanted)?;
        let mut view = self.engine().view();
        behind.into_iter().for_each(|(collection, cause)| view.hide(collection, cause));
        Ok(Snapshot::new(self, view))
    }

    /// Makes every write so far survive a power cut, unless the durability is [`Durability::Never`].
    pub fn sync(&self) -> Result<()> {
        self.engine().sync()
    }

    /// Returns once the writes made with [`Commit::Unsettled`] last as others do.
    pub fn settle(&self) -> Result<()> {
        self.engine().settle()
    }

    /// Makes the next small durable writes quicker, at the price of writing the log's pages twice. Call it before
    /// each one, while hundreds come in a second.
    pub fn expect_small_syncs(&self) {
        self.engine().expect_small_syncs();
    }

    /// The sequence number of the last change.
    pub fn seq(&self) -> u64 {
        self.engine().visible_seq()
    }

    /// Seals every write so far into segments, which also makes it durable.
    pub fn flush(&self) -> Result<()> {
        // The derived collections catch up while what they come from is being sealed.
        self.engine().start_seal_if_large()?;
        self.refresh_past_damage(|_| true)?;
        self.engine().flush()
    }

    /// The sequence number up to which every change is in segments, and so durable.
    pub fn sealed_seq(&self) -> u64 {
        self.engine().sealed_seq()
    }

    /// Flushes, and then merges each partition into one segment, dropping expired values and old tombstones.
    /// It trusts the clock, even if that has just leapt far ahead.
    pub fn compact(&self) -> Result<()> {
        self.engine().trust_clock();
        self.refresh_past_damage(|_| true)?;
        self.purge()?;
        self.engine().compact()?;
        // The limit may have left no room to merge a large partition whole.
        if self.disk_limit().is_some() { self.tidy() } else { Ok(()) }
    }

    /// Makes every write durable and frees the folder. Other handles can then no longer write.
    pub fn close(&self) -> Result<()> {
        self.engine().close(self.0.temporary.is_none())
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    #[inline]
    pub(crate) fn locks(&self) -> &Locks {
        &self.0.locks
    }

    #[inline]
    pub(crate) fn write_to<T>(
        &self,
        collections: &[CollectionId],
        f: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        self.refresh_past_damage(|id| collections.contains(&id))?;
        self.engine().write(Commit::Durable, f)
    }

    pub(crate) fn handle(&self, id: CollectionId) -> Collection {
        Collection::new(self.clone(), id)
    }

    pub(crate) fn change_catalog<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        self.engine().change_catalog(|catalog, _| change(catalog))
    }
}

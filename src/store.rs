//! The storage engine's store, with what Settee derives from readings attached.

use std::ops::Deref;
use std::path::Path;

use settee_storage::{Options, Result};

use crate::series;

/// An open store. Clones are cheap and share it; it closes when the last clone, collection or series goes.
#[derive(Clone)]
pub struct Store(settee_storage::Store);

impl Store {
    /// Opens the store in a folder, creating it if the folder is missing or empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// [`Self::open`] with options.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let store = settee_storage::Store::open_with(dir, options)?;
        series::attach_all(&store);
        Ok(Self(store))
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
        settee_storage::Store::temp_with(options).map(Self)
    }
}

impl Deref for Store {
    type Target = settee_storage::Store;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

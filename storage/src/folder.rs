//! A store's folder: the paths in it, the numbers of its files, and whether they are synced at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::fs::{FileSystem, WritableFile};
use crate::{Error, Result};

pub(crate) struct Folder {
    pub fs: Arc<dyn FileSystem>,
    pub dir: PathBuf,
    pub syncs: bool,
    pub last_number: AtomicU64,
}

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// A number that no log or segment file has had.
    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn sync(&self, file: &dyn WritableFile, path: &Path) -> Result<()> {
        if self.syncs { file.sync().map_err(Error::io(path)) } else { Ok(()) }
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        if self.syncs { self.fs.sync_dir(dir).map_err(Error::io(dir)) } else { Ok(()) }
    }

    /// Removes a file that nothing refers to. If that fails, the next open tries again.
    pub fn discard(&self, path: &Path) {
        let _ = self.fs.remove(path);
    }
}

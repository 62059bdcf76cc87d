//! A store's folder: the paths in it, the numbers of its files, and whether they are synced at all.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::fs::{FileSystem, WritableFile};
use crate::{Error, Result};

pub(crate) const LOCK_NAME: &str = "LOCK";
/// The first file of a backup, which is removed last.
pub(crate) const UNFINISHED_BACKUP_NAME: &str = "UNFINISHED-BACKUP";
const DAMAGED_DIR: &str = "damaged";

pub(crate) struct Folder {
    pub fs: Arc<dyn FileSystem>,
    pub dir: PathBuf,
    pub syncs: bool,
    pub last_number: AtomicU64,
}

impl Folder {
    pub fn new(fs: Arc<dyn FileSystem>, dir: &Path, syncs: bool) -> Self {
        Self { fs, dir: dir.to_owned(), syncs, last_number: AtomicU64::new(0) }
    }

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

    /// The names in the folder, which has none if it is missing.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(if_present(self.fs.list(&self.dir), &self.dir)?.unwrap_or_default())
    }

    pub fn map_if_present(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.path(name);
        if_present(self.fs.map(&path), &path)
    }

    /// Makes a file with durable contents. Its name is not durable yet.
    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let file = self.fs.create(path).map_err(Error::io(path))?;
        file.write_at(bytes, 0).map_err(Error::io(path))?;
        self.sync(&*file, path)
    }

    pub fn lock(&self) -> Result<Box<dyn Send + Sync>> {
        let path = self.path(LOCK_NAME);
        self.fs.try_lock(&path).map_err(Error::io(&path))?.ok_or_else(|| Error::InUse(self.dir.clone()))
    }

    /// Keeps a file's bytes in `damaged/`, if it exists, overwriting nothing there. It is a copy, because the
    /// manifest in force names the file until one that does without it is durable.
    pub fn set_aside(&self, name: &str) -> Result<()> {
        let Some(bytes) = self.map_if_present(name)? else { return Ok(()) };
        let aside = Self::new(self.fs.clone(), &self.path(DAMAGED_DIR), self.syncs);
        self.fs.create_dir(&aside.dir).map_err(Error::io(&aside.dir))?;
        let mut kept_name = name.to_owned();
        for number in 2.. {
            match aside.map_if_present(&kept_name)? {
                Some(other) if other != bytes => kept_name = format!("{name}.{number}"),
                _ => break,
            }
        }
        let (draft, kept) = (aside.path(".copying"), aside.path(&kept_name));
        aside.write_file(&draft, &bytes).inspect_err(|_| self.discard(&draft))?;
        self.fs.rename(&draft, &kept).map_err(Error::io(&kept))?;
        self.sync_dir(&aside.dir)?;
        self.sync_dir(&self.dir)
    }

    /// Removes a file that nothing refers to. If that fails, the next open tries again.
    pub fn discard(&self, path: &Path) {
        let _ = self.fs.remove(path);
    }
}

fn if_present<T>(result: std::io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(Error::io(path)),
    }
}

//! A file system that stops taking changes.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use settee_storage::fs::{FileSystem, OsFileSystem, WritableFile};
use settee_storage::{Bytes, Options};

use crate::fixture::options;

/// Fails every change to a folder from some call on, as if the process had ended there.
pub struct Ending {
    pub steps: AtomicUsize,
    /// Makes seals fail, so that two logs are in use.
    pub refuses_segments: AtomicBool,
}

impl Ending {
    fn step(&self) -> io::Result<OsFileSystem> {
        let left = self.steps.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        left.map(|_| OsFileSystem).map_err(|_| io::Error::other("ended"))
    }
}

impl FileSystem for Ending {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.step()?.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsFileSystem.list(dir)
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        self.step().map(drop)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        if self.refuses_segments.load(Ordering::Relaxed) && path.extension().is_some_and(|kind| kind == "seg")
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.step()?.create(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        self.step()?.open(path)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        OsFileSystem.map(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?.remove(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        OsFileSystem.try_lock(path)
    }
}

pub fn ending_after(steps: usize) -> (Arc<Ending>, Options) {
    let ending = Arc::new(Ending { steps: steps.into(), refuses_segments: false.into() });
    (ending.clone(), Options { file_system: ending, ..options() })
}

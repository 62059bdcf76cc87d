//! Counts the room that a store's folder takes and the bytes that are written to it. No file grows past its ceiling.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use super::Budget;
use crate::fs::{BLOCK, FileSystem, WritableFile};
use crate::{Error, Result, manifest};

const NO_PAGE: u64 = u64::MAX;

pub(crate) struct Meter {
    fs: Arc<dyn FileSystem>,
    dir: PathBuf,
    /// 0 for none.
    limit: AtomicU64,
    /// The sum of all that `ledger` holds. It changes only under that lock.
    used: AtomicU64,
    written: AtomicU64,
    manifest_bytes: AtomicU64,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// The size of each of the engine's own files, in whole blocks. Open handles share it.
    own: HashMap<PathBuf, Arc<AtomicU64>>,
    /// What else is in the folder, and the folder itself.
    foreign: u64,
    /// The limit, unless the folder was found to be past it. It must then grow a little in order to shrink.
    ceiling: u64,
}

impl Meter {
    pub fn new(fs: Arc<dyn FileSystem>, dir: &Path) -> Arc<Self> {
        let (limit, used, written, manifest_bytes, ledger) = Default::default();
        Arc::new(Self { fs, dir: dir.to_owned(), limit, used, written, manifest_bytes, ledger })
    }

    /// The files, as the engine is to see them.
    pub fn files(self: &Arc<Self>) -> Arc<dyn FileSystem> {
        Arc::new(Metered(self.clone()))
    }

    #[inline]
    pub fn budget(&self) -> Option<Budget> {
        let limit = self.limit.load(Relaxed);
        (limit > 0).then(|| Budget { limit, manifest_bytes: self.manifest_bytes() })
    }

    /// Complete only after [`Self::measure`].
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The bytes written since the store was opened, as the kernel counts: each page once between two syncs.
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub fn manifest_bytes(&self) -> u64 {
        self.manifest_bytes.load(Relaxed)
    }

    /// To be followed by [`Self::measure`].
    pub fn set_limit(&self, limit: Option<u64>) {
        let mut ledger = self.ledger.lock();
        ledger.ceiling = limit.unwrap_or(0);
        self.limit.store(ledger.ceiling, Relaxed);
    }

    /// Finds what the meter has not seen being written. What cannot be looked at keeps its last figure.
    pub fn measure(&self, is_own: impl Fn(&str) -> bool) {
        let Ok(names) = self.fs.list(&self.dir) else { return };
        let (own, foreign): (Vec<_>, Vec<_>) = names.iter().partition(|name| is_own(name));
        let size = |name: &String| self.fs.size(&self.dir.join(name)).ok();
        let listing = (names.len() as u64 * 32).next_multiple_of(BLOCK);
        let foreign = listing + foreign.into_iter().filter_map(size).sum::<u64>();

        let mut ledger = self.ledger.lock();
        self.resize(std::mem::replace(&mut ledger.foreign, foreign), foreign);
        for name in own {
            let path = self.dir.join(name);
            if !ledger.own.contains_key(&path)
                && let Some(size) = size(name)
            {
                ledger.own.insert(path, Arc::new(size.into()));
                self.resize(0, size);
                if name == manifest::FILE_NAME {
                    self.manifest_bytes.store(size, Relaxed);
                }
            }
        }
        if let Some(budget) = self.budget() {
            ledger.ceiling = budget.ceiling(self.used(), ledger.ceiling);
        }
    }

    /// Counts `bytes` as used, if that leaves `spare`.
    pub fn claim(&self, bytes: u64, spare: u64) -> Result<()> {
        let _ledger = self.ledger.lock();
        match self.budget() {
            Some(Budget { limit, .. }) if self.used().saturating_add(bytes).saturating_add(spare) > limit => {
                Err(Error::DiskLimit { limit })
            }
            _ => {
                self.resize(0, bytes);
                Ok(())
            }
        }
    }

    /// Ends a claim. If it `is_kept`, its bytes are in the folder from now on.
    pub fn release(&self, bytes: u64, is_kept: bool) {
        let mut ledger = self.ledger.lock();
        if is_kept { ledger.foreign += bytes } else { self.resize(bytes, 0) }
    }

    fn resize(&self, from: u64, to: u64) {
        self.used.store(self.used() + to - from, Relaxed);
    }

    fn forget(&self, ledger: &mut Ledger, path: &Path) {
        // A handle that outlives its file must count nothing more.
        ledger.own.remove(path).inspect(|size| self.resize(size.swap(u64::MAX, Relaxed), 0));
    }

    fn holds(&self, path: &Path) -> bool {
        path.parent() == Some(&self.dir)
    }
}

struct Metered(Arc<Meter>);

impl Metered {
    fn handle(&self, file: Box<dyn WritableFile>, size: Arc<AtomicU64>) -> Box<dyn WritableFile> {
        Box::new(MeteredFile { meter: self.0.clone(), file, size, last_page: NO_PAGE.into() })
    }
}

impl FileSystem for Metered {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let meter = &self.0;
        if !meter.holds(path) {
            return meter.fs.create(path);
        }
        let mut ledger = meter.ledger.lock();
        let (file, size) = (meter.fs.create(path)?, Arc::<AtomicU64>::default());
        meter.forget(&mut ledger, path);
        ledger.own.insert(path.into(), size.clone());
        Ok(self.handle(file, size))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let (meter, file) = (&self.0, self.0.fs.open(path)?);
        let mut ledger = meter.ledger.lock();
        let size = ledger.own.entry(path.into()).or_insert_with(|| {
            let size = meter.fs.size(path).unwrap_or_default();
            meter.resize(0, size);
            Arc::new(size.into())
        });
        Ok(self.handle(file, size.clone()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (meter, mut ledger) = (&self.0, self.0.ledger.lock());
        meter.fs.rename(from, to)?;
        meter.forget(&mut ledger, to);
        if let Some(size) = ledger.own.remove(from) {
            meter.manifest_bytes.store(size.load(Relaxed), Relaxed);
            ledger.own.insert(to.into(), size);
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.fs.remove(path).map(|()| self.0.forget(&mut self.0.ledger.lock(), path))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.0.fs.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.fs.list(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.fs.sync_dir(dir)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.0.fs.map(path)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.0.fs.size(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        self.0.fs.try_lock(path)
    }
}

struct MeteredFile {
    meter: Arc<Meter>,
    file: Box<dyn WritableFile>,
    size: Arc<AtomicU64>,
    /// Files are written from start to end, so this is the only unsynced page that is written again.
    last_page: AtomicU64,
}

impl MeteredFile {
    #[inline]
    fn grow_to(&self, len: u64) -> io::Result<()> {
        if len <= self.size.load(Relaxed) {
            return Ok(());
        }
        let (meter, ledger) = (&self.meter, self.meter.ledger.lock());
        let old = self.size.load(Relaxed);
        let new = old.max(len.next_multiple_of(BLOCK));
        if let Some(Budget { limit, .. }) = meter.budget()
            && meter.used() + (new - old) > ledger.ceiling
        {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, Error::DiskLimit { limit }));
        }
        self.size.store(new, Relaxed);
        meter.resize(0, new - old);
        Ok(())
    }
}

impl WritableFile for MeteredFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        self.grow_to(end)?;
        self.file.write_at(bytes, offset)?;
        if !bytes.is_empty() {
            let (first, last) = (offset / BLOCK, (end - 1) / BLOCK);
            let pages = last - first + u64::from(self.last_page.load(Relaxed) != first);
            if pages > 0 {
                self.last_page.store(last, Relaxed);
                self.meter.written.fetch_add(pages * BLOCK, Relaxed);
            }
        }
        Ok(())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.grow_to(len)?;
        self.file.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.grow_to(len)?;
        self.file.truncate(len)?;
        let _ledger = self.meter.ledger.lock();
        let (old, new) = (self.size.load(Relaxed), len.next_multiple_of(BLOCK));
        if old != u64::MAX {
            self.size.store(new, Relaxed);
            self.meter.resize(old, new);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.last_page.store(NO_PAGE, Relaxed);
        self.file.sync()
    }
}

//! Counts what a store sends to the disk as the kernel does: in pages, each once between two syncs.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use settee_storage::Bytes;
use settee_storage::fs::{FileSystem, OsFileSystem, WritableFile};

const PAGE_BYTES: u64 = 4096;
const NO_PAGE: u64 = u64::MAX;

/// The operating system's files. Clones share the count.
#[derive(Clone)]
pub struct CountingFiles {
    pages: Arc<AtomicU64>,
    skips_syncs: bool,
}

struct CountingFile {
    file: Box<dyn WritableFile>,
    files: CountingFiles,
    /// Files are written from start to end, so this is the only unsynced page that is written again.
    last_page: AtomicU64,
}

impl CountingFiles {
    /// A sync that is skipped counts all the same.
    pub fn new(skips_syncs: bool) -> Self {
        Self { pages: Arc::default(), skips_syncs }
    }

    pub fn bytes_written(&self) -> u64 {
        self.pages.load(Relaxed) * PAGE_BYTES
    }

    fn counting(&self, file: Box<dyn WritableFile>) -> Box<dyn WritableFile> {
        Box::new(CountingFile { file, files: self.clone(), last_page: NO_PAGE.into() })
    }
}

impl FileSystem for CountingFiles {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        OsFileSystem.create(path).map(|file| self.counting(file))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        OsFileSystem.open(path).map(|file| self.counting(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsFileSystem.list(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        if self.skips_syncs { Ok(()) } else { OsFileSystem.sync_dir(dir) }
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        OsFileSystem.map(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsFileSystem.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.remove(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        OsFileSystem.try_lock(path)
    }
}

impl WritableFile for CountingFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if !bytes.is_empty() {
            let (first, last) = (offset / PAGE_BYTES, (offset + bytes.len() as u64 - 1) / PAGE_BYTES);
            let is_counted = self.last_page.swap(last, Relaxed) == first;
            self.files.pages.fetch_add(last - first + u64::from(!is_counted), Relaxed);
        }
        self.file.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.last_page.store(NO_PAGE, Relaxed);
        if self.files.skips_syncs { Ok(()) } else { self.file.sync() }
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.file.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.truncate(len)
    }
}

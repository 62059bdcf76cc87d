//! A location on this machine.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{Allowed, Children, Entry, joined};
use crate::lake::{Error, Result};

#[derive(Clone)]
pub(super) struct Folder {
    /// Absolute.
    pub root: PathBuf,
    pub allowed: Option<Arc<Allowed>>,
}

pub(super) fn shown(path: &Path) -> String {
    path.display().to_string()
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        ErrorKind::NotFound => Error::NotFound { url: shown(path) },
        _ => Error::io(path.display(), cause),
    }
}

impl Folder {
    pub fn path_of(&self, path: &str) -> PathBuf {
        if path.is_empty() { self.root.clone() } else { self.root.join(path) }
    }

    /// As [`Self::path_of`], if that may be reached.
    pub fn reach(&self, path: &str) -> Result<PathBuf> {
        let path = self.path_of(path);
        self.check(&path).map(|()| path)
    }

    fn check(&self, path: &Path) -> Result<()> {
        self.allowed.as_ref().map_or(Ok(()), |allowed| allowed.check_path(path))
    }

    /// The folders and files down to `depth`, leaving out those whose names are not `wanted`.
    pub fn walk(&self, folder: &str, depth: usize, wanted: fn(&str) -> bool) -> Result<Children> {
        let (start, mut found) = (self.reach(folder)?, Children::default());
        let is_wanted = |path: &Path| path.file_name().is_none_or(|name| wanted(&name.to_string_lossy()));
        let entries = WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth).into_iter();
        for entry in entries.filter_entry(|entry| is_wanted(entry.path())) {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok(found) => found,
                Err(error) => {
                    let path = error.path().unwrap_or(&start);
                    let is_gone = error.io_error().is_some_and(|cause| cause.kind() == ErrorKind::NotFound);
                    if is_gone && !path.is_symlink() || error.depth() > 0 && !is_wanted(path) {
                        continue;
                    }
                    self.check(path)?;
                    let cause = error
                        .io_error()
                        .map_or("a link leads to its own folder".into(), io::Error::to_string);
                    return Err(Error::io(path.display(), cause));
                }
            };
            if entry.path_is_symlink() || metadata.is_dir() {
                self.check(entry.path())?;
            }
            let mut path = folder.to_owned();
            for name in entry.path().strip_prefix(&start).into_iter().flatten() {
                let name = name
                    .to_str()
                    .ok_or_else(|| Error::io(entry.path().display(), "the name is not UTF-8"))?;
                path = joined(&path, name);
            }
            if metadata.is_dir() {
                found.folders.push(path);
            } else if metadata.is_file() {
                found.files.push(Entry { path, size: metadata.len(), version: version(&metadata) });
            }
        }
        Ok(found)
    }

    pub fn head(&self, path: &str) -> Result<Option<Entry>> {
        let full = self.reach(path)?;
        match fs::metadata(&full) {
            Ok(metadata) if metadata.is_file() => {
                Ok(Some(Entry { path: path.into(), size: metadata.len(), version: version(&metadata) }))
            }
            Err(cause) if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Err(failure(&full)(cause))
            }
            _ => Ok(None),
        }
    }

    pub fn get(&self, path: &str) -> Result<Bytes> {
        // A FIFO or a device might never end.
        self.head(path)?.ok_or_else(|| Error::NotFound { url: shown(&self.path_of(path)) })?;
        let path = self.path_of(path);
        fs::read(&path).map(Bytes::from).map_err(failure(&path))
    }

    pub fn get_ranges(&self, entry: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let path = self.reach(&entry.path)?;
        let mut file = File::open(&path).map_err(failure(&path))?;
        let read = |range: &Range<u64>| {
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.by_ref().take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(Bytes::from(bytes))
        };
        let parts = ranges.iter().map(read).collect::<io::Result<_>>().map_err(failure(&path))?;
        // Looking afterwards also catches a write that came during the reads.
        if version(&file.metadata().map_err(failure(&path))?) != entry.version {
            return Err(Error::Changed { url: shown(&path) });
        }
        Ok(parts)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let path = self.reach(path)?;
        match fs::remove_file(&path).and_then(|()| sync_parent(&path)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failure(&path)(cause)),
            _ => Ok(()),
        }
    }

    pub fn draft(&self, path: &str) -> Result<Draft> {
        let path = self.reach(path)?;
        let create = || {
            if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
                return Err(io::Error::other("this is a folder or a device, and not a file"));
            }
            let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
            create_durably(parent)?;
            let name: String =
                path.file_name().unwrap_or_default().to_string_lossy().chars().take(48).collect();
            let create_new = |path: &Path| File::create_new(path);
            tempfile::Builder::new().prefix(&format!(".{name}.")).suffix(".tmp").make_in(parent, create_new)
        };
        let file = create().map_err(|cause| Error::io(path.display(), cause))?;
        Ok(Draft { file: BufWriter::with_capacity(256 << 10, file), path })
    }
}

/// A hidden file that takes its name once it is whole. Dropping it removes it.
pub(super) struct Draft {
    pub file: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl Draft {
    /// False if there is a file of that name, and it may not be replaced.
    pub fn publish(self, may_replace: bool) -> Result<bool> {
        let Self { file, path } = self;
        let publish = || {
            let file = file.into_inner()?;
            // A file that only its owner could read stays so.
            if let Ok(old) = fs::metadata(&path) {
                file.as_file().set_permissions(old.permissions()).ok();
            }
            file.as_file().sync_all()?;
            if may_replace { file.persist(&path) } else { file.persist_noclobber(&path) }?;
            sync_parent(&path)
        };
        match publish() {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
            published => published.map(|()| true).map_err(|cause| Error::io(path.display(), cause)),
        }
    }
}

fn create_durably(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().filter(|_| cfg!(unix)).map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

/// A file that is renamed or unlinked while it is open keeps its version, as it does its bytes.
fn version(metadata: &Metadata) -> String {
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let identity = 0;
    let written = metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    format!("{identity:x}-{:x}-{:x}", written.unwrap_or_default().as_nanos(), metadata.len())
}

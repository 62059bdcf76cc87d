//! Where files are: a folder, or a prefix in an S3 bucket.

mod address;
mod allowed;
mod bucket;
mod folder;
pub(super) mod runtime;
mod settings;
mod upload;

use std::fmt;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub(super) use self::address::split_scheme;
use self::address::{Address, relative};
pub use self::allowed::Allowed;
use self::bucket::Bucket;
use self::folder::Folder;
pub use self::settings::{Keys, S3Settings};
pub use self::upload::Upload;
use self::upload::{Parts, Target};
use super::{Error, Result};

/// A folder of files. The paths that it takes and gives are relative to it, with `/` between their parts.
///
/// It displays as text that [`Location::parse`] takes back.
#[derive(Clone)]
pub struct Location(Place);

#[derive(Clone)]
enum Place {
    Folder(Folder),
    Bucket(Bucket),
}

/// One version of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Within the location.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// Differs once the file has been written again. Empty if the service gives no ETag.
    pub version: String,
}

/// What is directly in a folder, in order of name.
#[derive(Clone, Debug, Default)]
pub struct Children {
    /// Their paths within the location.
    pub folders: Vec<String>,
    /// The files.
    pub files: Vec<Entry>,
}

impl Location {
    /// A path, `file:///PATH`, or `s3://BUCKET/PREFIX` with [`S3Settings::from_env`]. Nothing is asked or created.
    pub fn parse(url: &str) -> Result<Self> {
        Self::open_with(url, S3Settings::from_env)
    }

    /// [`Self::parse`] with given settings.
    pub fn open(url: &str, settings: &S3Settings) -> Result<Self> {
        Self::open_with(url, || Ok(settings.clone()))
    }

    /// [`Self::parse`] with settings that are worked out only for S3.
    pub fn open_with(url: &str, settings: impl FnOnce() -> Result<S3Settings>) -> Result<Self> {
        Ok(Self(match Address::parse(url)? {
            Address::Folder(root) => Place::Folder(Folder { root, allowed: None }),
            Address::Bucket { name, prefix } => Place::Bucket(Bucket::new(name, prefix, &settings()?)?),
        }))
    }

    /// A path on this machine, however much it looks like a URL.
    pub fn of_path(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path).map_err(|cause| Error::io(path.display(), cause))?;
        Ok(Self(Place::Folder(Folder { root, allowed: None })))
    }

    /// Whether it is in a folder on this machine, wherever its links lead.
    pub fn is_within(&self, folder: &Path) -> bool {
        let Place::Folder(own) = &self.0 else { return false };
        allowed::resolved(&own.root)
            .zip(allowed::resolved(folder))
            .is_some_and(|(own, it)| own.starts_with(it))
    }

    /// This location, refusing whatever is not `allowed`, wherever its links lead.
    pub fn limited_to(mut self, allowed: Arc<Allowed>) -> Self {
        match &mut self.0 {
            Place::Folder(folder) => folder.allowed = Some(allowed),
            Place::Bucket(bucket) => bucket.allowed = Some(allowed),
        }
        self
    }

    /// Fails if a path may not be reached. Nothing is asked of a service.
    pub fn check(&self, path: &str) -> Result<()> {
        match &self.0 {
            Place::Folder(folder) => folder.reach(relative(path)?).map(drop),
            Place::Bucket(bucket) => bucket.reach(relative(path)?).map(drop),
        }
    }

    /// A folder within this one.
    pub fn join(&self, folder: &str) -> Result<Self> {
        let path = relative(folder)?;
        Ok(Self(match &self.0 {
            Place::Folder(folder) => Place::Folder(Folder { root: folder.path_of(path), ..folder.clone() }),
            Place::Bucket(bucket) => {
                Place::Bucket(Bucket { prefix: joined(&bucket.prefix, path), ..bucket.clone() })
            }
        }))
    }

    /// The folder that this is in, and its name there. For a location that names a file.
    pub fn split(&self) -> Option<(Self, String)> {
        Some(match &self.0 {
            Place::Folder(folder) => {
                let (root, name) = (folder.root.parent()?.into(), folder.root.file_name()?.to_str()?);
                (Self(Place::Folder(Folder { root, ..folder.clone() })), name.into())
            }
            Place::Bucket(bucket) if bucket.prefix.is_empty() => return None,
            Place::Bucket(bucket) => {
                let (prefix, name) = bucket.prefix.rsplit_once('/').unwrap_or(("", &bucket.prefix));
                (Self(Place::Bucket(Bucket { prefix: prefix.into(), ..bucket.clone() })), name.into())
            }
        })
    }

    /// Whether it is on this machine.
    pub fn is_local(&self) -> bool {
        matches!(self.0, Place::Folder(_))
    }

    /// The S3 service's URL, unless that is Amazon's.
    pub fn endpoint(&self) -> Option<&str> {
        if let Place::Bucket(bucket) = &self.0 { bucket.settings.endpoint.as_deref() } else { None }
    }

    /// A file's full path or URL.
    pub fn url_of(&self, path: &str) -> String {
        match &self.0 {
            Place::Folder(folder) => folder::shown(&folder.path_of(path)),
            Place::Bucket(bucket) => bucket.url_of(path),
        }
    }

    /// The files in a folder and below it, in order of path. A folder that does not exist has none.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.list_only(folder, |_| true)
    }

    /// [`Self::list`] of the files and folders whose names are `wanted`.
    pub fn list_only(&self, folder: &str, wanted: fn(&str) -> bool) -> Result<Vec<Entry>> {
        let path = relative(folder)?;
        let mut files = match &self.0 {
            Place::Folder(folder) => folder.walk(path, usize::MAX, wanted)?.files,
            Place::Bucket(bucket) => bucket.list(path)?,
        };
        let depth = path.split_terminator('/').count();
        files.retain(|file| file.path.split('/').skip(depth).all(wanted));
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// What is directly in a folder.
    pub fn children(&self, folder: &str) -> Result<Children> {
        self.children_only(folder, |_| true)
    }

    /// [`Self::children`] whose names are `wanted`.
    pub fn children_only(&self, folder: &str, wanted: fn(&str) -> bool) -> Result<Children> {
        let mut children = match &self.0 {
            Place::Folder(own) => own.walk(relative(folder)?, 1, wanted)?,
            Place::Bucket(bucket) => bucket.children(relative(folder)?)?,
        };
        let is_wanted = |path: &str| path.rsplit('/').next().is_some_and(wanted);
        children.folders.retain(|path| is_wanted(path));
        children.files.retain(|file| is_wanted(&file.path));
        children.folders.sort_unstable();
        children.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(children)
    }

    /// The files directly in a folder whose names have this start, in order. S3 is asked for no others.
    pub fn files_starting(&self, folder: &str, start: &str) -> Result<Vec<Entry>> {
        let start = joined(folder, start);
        let mut files = match &self.0 {
            Place::Folder(_) => self.children(folder)?.files,
            Place::Bucket(bucket) => bucket.files_starting(relative(&start)?)?,
        };
        files.retain(|file| file.path.starts_with(&start));
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// The file with this path, if there is one.
    pub fn head(&self, path: &str) -> Result<Option<Entry>> {
        match &self.0 {
            Place::Folder(folder) => folder.head(relative(path)?),
            Place::Bucket(bucket) => bucket.head(relative(path)?),
        }
    }

    /// A whole file.
    pub fn get(&self, path: &str) -> Result<Bytes> {
        match &self.0 {
            Place::Folder(folder) => folder.get(relative(path)?),
            Place::Bucket(bucket) => bucket.get(relative(path)?),
        }
    }

    /// Parts of one version of a file, or [`Error::Changed`].
    pub fn get_ranges(&self, file: &Entry, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        relative(&file.path)?;
        if let Some(range) = ranges.iter().find(|range| range.is_empty() || range.end > file.size) {
            let reason =
                format!("it is cut short or damaged: its {} bytes have no part {range:?}", file.size);
            return Err(Error::content(self.url_of(&file.path), reason));
        }
        let parts = match &self.0 {
            Place::Folder(folder) => folder.get_ranges(file, ranges)?,
            Place::Bucket(bucket) => bucket.get_ranges(file, ranges)?,
        };
        let is_whole =
            parts.iter().zip(ranges).all(|(part, range)| part.len() as u64 == range.end - range.start);
        if is_whole { Ok(parts) } else { Err(Error::Changed { url: self.url_of(&file.path) }) }
    }

    /// Writes a file, whole and durably or not at all.
    pub fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.write(path, bytes, true).map(drop)
    }

    /// [`Self::put`], unless there is such a file. Returns whether it wrote.
    ///
    /// In S3, a request that is sent again after its answer was lost finds its own file, and gives false.
    pub fn put_new(&self, path: &str, bytes: Bytes) -> Result<bool> {
        self.write(path, bytes, false)
    }

    fn write(&self, path: &str, bytes: Bytes, may_replace: bool) -> Result<bool> {
        match &self.0 {
            Place::Folder(folder) => {
                let mut draft = folder.draft(relative(path)?)?;
                draft.file.write_all(&bytes).map_err(|cause| Error::io(self.url_of(path), cause))?;
                draft.publish(may_replace)
            }
            Place::Bucket(bucket) => bucket.put(relative(path)?, bytes, may_replace),
        }
    }

    /// Starts a file of any size, which replaces any of that path when it is finished.
    pub fn upload(&self, path: &str) -> Result<Upload> {
        let target = match &self.0 {
            Place::Folder(folder) => Target::File(folder.draft(relative(path)?)?),
            Place::Bucket(bucket) => Target::Object(Parts::new(bucket.clone(), relative(path)?)?),
        };
        Ok(Upload::new(target, self.url_of(path)))
    }

    /// Removes a file, if there is one.
    pub fn delete(&self, path: &str) -> Result<()> {
        match &self.0 {
            Place::Folder(folder) => folder.delete(relative(path)?),
            Place::Bucket(bucket) => bucket.delete(relative(path)?),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url_of(""))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Two paths as one, of which either may be empty.
pub(super) fn joined(folder: &str, path: &str) -> String {
    let slash = if folder.is_empty() || path.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{path}")
}

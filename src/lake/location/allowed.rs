//! The places that someone who is not the store's owner may reach.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::{Address, folder};
use crate::lake::{Error, Result};

/// Folders and S3 prefixes, each with all that is in it. The default allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// With their links resolved.
    folders: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    /// Each a bucket's name and a prefix.
    prefixes: Vec<(String, String)>,
}

impl Allowed {
    /// Adds a folder, which must exist, or an `s3://` URL.
    pub fn allow(&mut self, url: &str) -> Result<()> {
        match Address::parse(url)? {
            Address::Folder(path) => {
                let real = path.canonicalize().map_err(|cause| Error::bad_location(url, cause))?;
                self.folders.push(real);
            }
            Address::Bucket { name, prefix } => self.prefixes.push((name, prefix)),
        }
        Ok(())
    }

    /// Leaves out a folder, whatever is allowed around it.
    pub fn exclude(&mut self, folder: &Path) {
        self.excluded.push(resolved(folder).unwrap_or_else(|| folder.to_owned()));
    }

    pub(super) fn has_key(&self, bucket: &str, key: &str) -> bool {
        self.prefixes.iter().any(|(name, prefix)| {
            let rest = key.strip_prefix(prefix.as_str()).filter(|_| name == bucket);
            rest.is_some_and(|rest| prefix.is_empty() || rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// The refusal is the same whether or not the path exists.
    pub(super) fn check_path(&self, path: &Path) -> Result<()> {
        let is_within =
            |real: &Path, folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder));
        // Where `..` leads depends on what exists on the way, which would tell of places that are not allowed.
        let is_direct = !path.components().any(|part| part == Component::ParentDir);
        match resolved(path).filter(|_| is_direct) {
            Some(real) if is_within(&real, &self.folders) && !is_within(&real, &self.excluded) => Ok(()),
            _ => Err(Error::Refused { url: folder::shown(path) }),
        }
    }
}

/// Where a path leads, or would if its last parts were created.
pub(super) fn resolved(path: &Path) -> Option<PathBuf> {
    for existing in path.ancestors() {
        match existing.canonicalize() {
            Ok(real) => return Some(real.join(path.strip_prefix(existing).ok()?)),
            Err(error) if error.kind() == ErrorKind::NotFound && !existing.is_symlink() => {}
            Err(error) if error.kind() == ErrorKind::NotADirectory => {}
            Err(_) => return None,
        }
    }
    None
}

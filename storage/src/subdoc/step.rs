//! The checks that lookups and mutations share, made before any item is read.

use super::path::Component;
use super::{Path, PathError};
use crate::limits::{MAX_PATH_BYTES, MAX_PATHS};
use crate::{Error, Result, xattrs};

/// The first component of every xattr path. It stands for the xattr's name, which follows other rules
/// than a member's does.
pub(super) const XATTR_KEY: &str = "x";

/// What a spec's path may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PathUse {
    Required,
    Optional,
    /// The spec is about the whole body.
    Unused,
}

/// The path of one spec.
pub(super) struct Step<'a> {
    pub index: usize,
    pub text: &'a str,
    /// The name of the xattr that it leads into; none for the body.
    pub xattr: Option<&'a str>,
    /// Bad syntax fails only this spec, and only when its turn comes.
    pub path: Result<Path, PathError>,
}

impl<'a> Step<'a> {
    /// Takes each spec's path, whether that is an xattr path, and what it may be.
    pub fn parse_all(specs: impl ExactSizeIterator<Item = (&'a str, bool, PathUse)>) -> Result<Vec<Self>> {
        if !(1..=MAX_PATHS).contains(&specs.len()) {
            return Err(Error::PathCount { count: specs.len(), limit: MAX_PATHS });
        }
        let mut steps: Vec<Self> = Vec::with_capacity(specs.len());
        for (text, is_xattr, path_use) in specs {
            if is_xattr && steps.last().is_some_and(|step| step.xattr.is_none()) {
                return Err(Error::XattrOrder);
            }
            steps.push(Self::parse(steps.len(), text, is_xattr, path_use)?);
        }
        Ok(steps)
    }

    fn parse(index: usize, text: &'a str, is_xattr: bool, path_use: PathUse) -> Result<Self> {
        if text.len() > MAX_PATH_BYTES {
            return Err(Error::PathTooLong { length: text.len(), limit: MAX_PATH_BYTES });
        }
        if !is_xattr {
            if text.is_empty() && path_use == PathUse::Required {
                return Err(Error::InvalidArgument("the operation needs a path that is not empty"));
            }
            return Ok(Self { index, text, xattr: None, path: Path::parse(text) });
        }
        if path_use == PathUse::Unused {
            return Err(Error::InvalidArgument("an operation on the whole body cannot name an xattr"));
        }
        let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        xattrs::check_name(name)?;
        let path = Path::parse_after(vec![Component::Key(XATTR_KEY.into())], rest);
        Ok(Self { index, text, xattr: Some(name), path })
    }

    pub fn path(&self) -> Result<&Path, PathError> {
        self.path.as_ref().map_err(|&cause| cause)
    }

    /// The components within the body, or within the xattr's value.
    pub fn inner_path(&self) -> Result<&[Component], PathError> {
        Ok(&self.path()?.0[usize::from(self.xattr.is_some())..])
    }

    /// For `map_err`: fails the whole call at this spec.
    pub fn blame(&self) -> impl Fn(PathError) -> Error {
        |cause| Error::Path { index: self.index, path: self.text.to_owned(), cause }
    }
}

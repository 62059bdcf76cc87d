//! The locations that one statement can open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::lake::location::split_scheme;
use crate::lake::{Allowed, Error, Location, Result, S3Settings};

#[derive(Clone, Debug)]
pub struct Reach {
    /// None for the store's owner.
    pub allowed: Option<Arc<Allowed>>,
    /// What relative paths start from.
    pub folder: Option<PathBuf>,
    pub s3: Result<S3Settings>,
}

impl Reach {
    /// Fails, before anything is asked of a disk or a service, if the place is not allowed.
    pub fn open(&self, url: &str) -> Result<Location> {
        let is_relative = !url.is_empty() && split_scheme(url).is_none() && Path::new(url).is_relative();
        if is_relative && self.allowed.is_some() {
            return Err(Error::bad_location(url, "on a server, give a full path or a URL"));
        }
        // No shell sees a statement's strings, and COPY would make a folder named ~.
        let at_home = url.strip_prefix("~/").and_then(|path| Some(std::env::home_dir()?.join(path)));
        let full =
            at_home.or_else(|| self.folder.as_ref().filter(|_| is_relative).map(|folder| folder.join(url)));
        let url = match &full {
            Some(path) => path.to_str().ok_or_else(|| Error::io(path.display(), "the name is not UTF-8"))?,
            None => url,
        };
        let location = Location::open_with(url, || self.s3.clone())?;
        let location = self.allowed.iter().cloned().fold(location, Location::limited_to);
        location.check("").map(|()| location)
    }
}

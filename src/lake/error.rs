//! Why a file cannot be reached or read. No message holds a key.

use std::fmt::Display;
use std::io;

/// The result of work on files in a [`Location`](super::Location).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each `url` is a file's or folder's path or URL.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields' names are the description")]
pub enum Error {
    /// The text names no location, or the settings for it are incomplete.
    #[error("{location}: {reason}")]
    BadLocation { location: String, reason: String },
    /// There is no such file.
    #[error("{url}: there is no such file")]
    NotFound { url: String },
    /// The file is no longer the version that was listed.
    #[error("{url} was replaced while it was being read; try again")]
    Changed { url: String },
    /// The place is not among those that are [`Allowed`](super::Allowed).
    #[error("{url} is not within a location that the server's owner has allowed")]
    Refused { url: String },
    /// The disk, the network or the service has failed, or denies access.
    #[error("{url}: {reason}")]
    Io { url: String, reason: String },
    /// The file is damaged, or is not what it was taken for.
    #[error("{url}: {reason}")]
    Content { url: String, reason: String },
}

impl Error {
    pub(super) fn bad_location(location: impl Display, reason: impl Display) -> Self {
        Self::BadLocation { location: location.to_string(), reason: reason.to_string() }
    }

    pub(super) fn io(url: impl Display, reason: impl Display) -> Self {
        Self::Io { url: url.to_string(), reason: reason.to_string() }
    }

    /// The error of a file that is damaged, or is not what it was taken for.
    pub fn content(url: impl Display, reason: impl Display) -> Self {
        Self::Content { url: url.to_string(), reason: reason.to_string() }
    }

    /// For a caller that names the file itself.
    pub(crate) fn without_url(self) -> io::Error {
        match self {
            Self::Content { reason, .. } | Self::Io { reason, .. } => io::Error::other(reason),
            other => other.into(),
        }
    }

    /// Takes back out an error that has passed through `Read` or `Write`.
    pub fn from_io(url: impl Display, error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::io(url, error))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

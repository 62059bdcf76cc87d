//! What can go wrong, in words that name the cause.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a call to the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A write that fails has changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// Stored bytes are missing or fail their checksum.
    #[error("{} is damaged: {detail}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        detail: String,
    },
    /// The folder holds no store, and the options say not to create one.
    #[error("there is no store in {}", .0.display())]
    NoStore(PathBuf),
    /// The folder holds other files, so no store is created in it.
    #[error("{} is not a Settee store and is not empty; choose a new or empty folder", .0.display())]
    NotAStore(PathBuf),
    /// A later release wrote the file.
    #[error("{} has format version {found}, and this release reads up to {supported}; upgrade Settee", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The version in its header.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
    /// Another process has the store open.
    #[error("the store in {} is open in another process", .0.display())]
    InUse(PathBuf),
    /// A sync failed, so what is on disk is unknown until the store is opened again.
    #[error("the store takes no writes until it is reopened, because a sync failed: {0}")]
    SyncFailed(String),
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
    /// One batch holds more than the limit.
    #[error("a batch may hold at most {limit} bytes")]
    BatchTooLarge {
        /// The limit in bytes.
        limit: usize,
    },
}

impl Error {
    /// For `map_err`: names the file that an I/O error is about.
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(path: &Path, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), detail: detail.into() }
    }
}

//! Why an ingest stopped.

use std::io;
use std::path::PathBuf;

use crate::formats::{FormatError, OptionError};
use crate::series::SeriesError;

/// Why an ingest stopped. A bad row is no error: the [`Summary`](super::Summary) counts it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IngestError {
    /// An option's value is wrong.
    #[error(transparent)]
    Option(#[from] OptionError),
    /// An input cannot be read. Nothing has been stored.
    #[error("{}: {cause}", name.display())]
    Input {
        /// The file or stream.
        name: PathBuf,
        /// What is wrong with it.
        cause: FormatError,
    },
    /// A folder holds no files to read.
    #[error("there are no files in {}", .0.display())]
    EmptyFolder(PathBuf),
    /// Rejected rows cannot be saved.
    #[error("cannot save rejected rows in {}: {cause}", folder.display())]
    Rejects {
        /// The folder for rejects files.
        folder: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// Readings that waited to be sorted cannot be read back.
    #[error("cannot read a temporary file of sorted readings: {0}")]
    Sorting(io::Error),
    /// The store refused a write.
    #[error(transparent)]
    Store(#[from] SeriesError),
}

impl IngestError {
    /// For `map_err`: names the input that an error is about.
    pub(super) fn input<E: Into<FormatError>>(name: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        move |cause| Self::Input { name: name.into(), cause: cause.into() }
    }
}

//! Turns what the user named into files and streams.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{IngestError, parquet};
use crate::formats::{ByteCount, Reader, Text};

/// Something to read.
pub enum Input {
    /// A file, a folder of files, or a FIFO or device, which is read as a live stream.
    Path(PathBuf),
    /// A live stream. A thread reads it, and may outlive a failed ingest until its read returns.
    Stream {
        /// Stands for a file's name: in messages, and as the device if the rows name none.
        name: String,
        /// Its bytes.
        reader: Reader,
    },
}

impl Input {
    /// A stream named `stdin`.
    pub fn stdin(reader: Reader) -> Self {
        Self::Stream { name: "stdin".to_owned(), reader }
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::Path(path.as_ref().to_owned())
    }
}

pub(super) enum Origin {
    File { len: u64 },
    Stream(Box<Text>),
}

/// A file's text, and whether that was made from Parquet.
pub(super) fn open(path: &Path, count: &ByteCount) -> io::Result<(Text, bool)> {
    let (is_parquet, bytes) = parquet::sniff(Box::new(File::open(path)?))?;
    let bytes = if is_parquet { parquet::lines(path, count.clone())? } else { count.watch(bytes) };
    Ok((Text::from_file(bytes)?, is_parquet))
}

/// Lists the files and streams in `input`, leaving out `skipped_folder`.
pub(super) fn expand(
    input: Input,
    skipped_folder: Option<&Path>,
    count: &ByteCount,
) -> Result<Vec<(PathBuf, Origin)>, IngestError> {
    let (name, stream) = match input {
        Input::Stream { name, reader } => {
            let reader = count.watch(reader);
            (name.into(), Text::from_stream(|| parquet::of_stream(reader)))
        }
        Input::Path(path) => {
            let metadata = fs::metadata(&path).map_err(IngestError::input(&path))?;
            if metadata.is_dir() {
                return files_in(&path, skipped_folder);
            } else if metadata.is_file() {
                return Ok(vec![(path, Origin::File { len: metadata.len() })]);
            }
            // Opening a FIFO waits for its writer, so the stream's own thread does that.
            let count = count.clone();
            (
                path.clone(),
                Text::from_stream(move || parquet::of_stream(count.watch(Box::new(File::open(&path)?)))),
            )
        }
    };
    let stream = stream.map_err(IngestError::input(&name))?;
    Ok(vec![(name, Origin::Stream(Box::new(stream)))])
}

fn files_in(folder: &Path, skipped_folder: Option<&Path>) -> Result<Vec<(PathBuf, Origin)>, IngestError> {
    let skipped_folder = skipped_folder.and_then(|folder| folder.canonicalize().ok());
    let is_skipped = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        // An archive keeps the names of its columns there.
        is_hidden
            || (entry.file_type().is_dir() && entry.depth() > 0 && entry.file_name() == "_columns")
            || (entry.file_type().is_dir()
                && skipped_folder.is_some()
                && entry.path().canonicalize().ok() == skipped_folder)
    };
    let unreadable = |error: walkdir::Error| {
        let path = error.path().unwrap_or(folder).to_owned();
        let cause =
            error.into_io_error().unwrap_or_else(|| io::Error::other("a link leads to its own folder"));
        IngestError::input(path)(cause)
    };
    let mut files = Vec::new();
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !is_skipped(entry)) {
        let entry = entry.map_err(unreadable)?;
        if entry.file_type().is_file() {
            let len = entry.metadata().map_err(unreadable)?.len();
            files.push((entry.into_path(), Origin::File { len }));
        }
    }
    if files.is_empty() { Err(IngestError::EmptyFolder(folder.to_owned())) } else { Ok(files) }
}

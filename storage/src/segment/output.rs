//! The files that one seal or compaction writes. Small segments share a file; a large one has its own,
//! so that its space comes back as soon as it is replaced.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use crate::codec::header;
use crate::folder::Folder;
use crate::fs::WritableFile;
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8; 8] = b"SETTEE-S";
const SHARED_FILE_BYTES: u64 = 256 << 10;
const LARGE_SEGMENT_ENTRIES: usize = 4096;
const WRITE_BYTES: usize = 256 << 10;

pub(crate) fn file_name(number: u64) -> String {
    format!("{number:08}.seg")
}

struct OpenFile {
    number: u64,
    path: PathBuf,
    file: Box<dyn WritableFile>,
    written: u64,
}

/// Dropping it removes the files, but for those given to [`Output::keep`].
pub(crate) struct Output<'a> {
    /// With none, everything stays in `buffer`.
    folder: Option<&'a Folder>,
    open: Option<OpenFile>,
    pub(super) buffer: Vec<u8>,
    created: Vec<PathBuf>,
}

impl<'a> Output<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder: Some(folder), open: None, buffer: Vec::new(), created: Vec::new() }
    }

    pub fn in_memory() -> Self {
        Self { folder: None, open: None, buffer: Vec::new(), created: Vec::new() }
    }

    /// Chooses the file for a segment of about `entries`, and returns its number.
    pub(super) fn start_segment(&mut self, entries: usize) -> Result<u64> {
        let Some(folder) = self.folder else { return Ok(0) };
        if self.position() >= SHARED_FILE_BYTES || entries >= LARGE_SEGMENT_ENTRIES {
            self.finish()?;
        }
        if let Some(open) = &self.open {
            return Ok(open.number);
        }
        let number = folder.next_number();
        let path = folder.path(&file_name(number));
        self.created.push(path.clone());
        let file = folder.fs.create(&path).map_err(Error::io(&path))?;
        self.buffer.extend_from_slice(&header(MAGIC));
        self.open = Some(OpenFile { number, path, file, written: 0 });
        Ok(number)
    }

    /// The offset in the file of the next byte added to `buffer`.
    pub(super) fn position(&self) -> u64 {
        self.open.as_ref().map_or(0, |open| open.written) + self.buffer.len() as u64
    }

    pub(super) fn error(&self, cause: std::io::Error) -> Error {
        let path = self.open.as_ref().map(|open| &open.path).or(self.folder.map(|folder| &folder.dir));
        Error::Io { path: path.cloned().unwrap_or_default(), cause }
    }

    pub(super) fn write_if_full(&mut self) -> Result<()> {
        if self.buffer.len() >= WRITE_BYTES && self.folder.is_some() { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        if let Some(open) = &mut self.open {
            open.file.write_at(&self.buffer, open.written).map_err(Error::io(&open.path))?;
            open.written += self.buffer.len() as u64;
        }
        self.buffer.clear();
        Ok(())
    }

    /// Completes the open file, and makes its contents durable.
    pub fn finish(&mut self) -> Result<()> {
        self.write()?;
        self.open
            .take()
            .zip(self.folder)
            .map_or(Ok(()), |(open, folder)| folder.sync(&*open.file, &open.path))
    }

    /// Leaves in place the files that a manifest names, since it may now be in force.
    pub fn keep(&mut self, names: &BTreeSet<String>) {
        self.created.retain(|path| {
            !path.file_name().and_then(OsStr::to_str).is_some_and(|name| names.contains(name))
        });
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.open = None;
        self.folder.inspect(|folder| self.created.iter().for_each(|path| folder.discard(path)));
    }
}

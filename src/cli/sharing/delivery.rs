//! Where a remote guest puts the file or the folder that its command makes. The server chooses no path.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use settee::fs::{FileSystem, OsFileSystem};
use settee::transfer::OutputFile;
use tempfile::TempDir;

use super::frame::{self, Kind};
use crate::cli::{Context, Failure, Files, Result};

pub struct Delivery {
    path: PathBuf,
    file: Option<OutputFile>,
    /// For a folder: where in it the files wait until all have come.
    waiting: Option<TempDir>,
}

impl Delivery {
    /// Finds out, before the command runs, whether its file or folder can be made.
    pub fn start(files: &Files, context: &Context) -> Result<Option<Self>> {
        let Some(typed) = files.output.as_ref().or(files.folder.as_ref()) else { return Ok(None) };
        let (path, about) = (context.locate(typed), |cause| Failure::about(typed.display(), cause));
        if files.output.is_some() {
            let file = Some(OutputFile::create(&path).map_err(about)?);
            return Ok(Some(Self { path, file, waiting: None }));
        }
        let mut entries = OsFileSystem.create_dir(&path).and_then(|()| fs::read_dir(&path)).map_err(about)?;
        if entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == "lost+found")) {
            return Err(settee::Error::FolderNotEmpty(path).into());
        }
        let waiting = Some(TempDir::with_prefix_in(".settee-", &path).map_err(about)?);
        Ok(Some(Self { path, file: None, waiting }))
    }

    pub fn take(&mut self, kind: Kind, payload: &[u8]) -> Result<()> {
        match kind {
            Kind::FileName => self.next_file(OsStr::from_bytes(payload)),
            Kind::FileEnd => self.finish(),
            _ => self.file.as_mut().ok_or_else(frame::unexpected).and_then(|file| file.write_all(payload)),
        }
        .map_err(|cause| Failure::about(self.path.display(), cause))
    }

    fn next_file(&mut self, name: &OsStr) -> io::Result<()> {
        let waiting = self.waiting.as_ref().filter(|_| Path::new(name).file_name() == Some(name));
        let next = OutputFile::create(&waiting.ok_or_else(frame::unexpected)?.path().join(name))?;
        self.file.replace(next).map_or(Ok(()), OutputFile::commit)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), OutputFile::commit)?;
        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        for entry in fs::read_dir(&waiting)?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(entry.path(), self.path.join(entry.file_name()))?;
        }
        waiting.close()?;
        File::open(&self.path)?.sync_all()
    }
}

//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

const BUFFER_BYTES: usize = 256 << 10;

/// Written under another name until [`Self::commit`]. If it is dropped first, the path is as it was.
pub struct OutputFile {
    file: BufWriter<File>,
    /// The name for now, and the final one. A FIFO or device is written directly, and has neither.
    names: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Starts the file. One that it replaces passes on its permissions, and a link to that stays a link.
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let path = match &existing {
            Some(found) if !found.is_file() => return Ok(Self::new(File::create(path)?, None)),
            Some(_) => path.canonicalize()?,
            None => std::path::absolute(path)?,
        };
        let mut unique = tempfile::Builder::new();
        let made =
            unique.prefix(".settee-").suffix(".part").make_in(folder(&path), |path| File::create_new(path));
        let (file, temporary) = made?.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self::new(file, Some((temporary, path))))
    }

    fn new(file: File, names: Option<(TempPath, PathBuf)>) -> Self {
        Self { file: BufWriter::with_capacity(BUFFER_BYTES, file), names }
    }

    /// Puts the file in place, such that it survives a power cut.
    pub fn commit(mut self) -> io::Result<()> {
        self.file.flush()?;
        if let Some((temporary, path)) = self.names {
            self.file.get_ref().sync_all()?;
            temporary.persist(&path)?;
            #[cfg(unix)]
            File::open(folder(&path))?.sync_all()?;
        }
        Ok(())
    }
}

fn folder(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

impl Write for OutputFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

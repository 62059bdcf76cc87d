//! The file that keeps rejected rows, as JSON Lines.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::IngestError;
use super::summary::{Reject, Summary};

/// How many rejects the summary repeats.
const SHOWN: usize = 5;

#[derive(Serialize)]
struct Record<'a> {
    file: &'a str,
    line: u64,
    reason: &'a str,
    text: &'a str,
    /// The exact bytes of a row that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    hex: Option<String>,
}

pub(super) struct Rejects {
    folder: PathBuf,
    file: Option<(PathBuf, BufWriter<File>)>,
    count: u64,
    synced: u64,
    first: Vec<Reject>,
}

impl Rejects {
    /// Creates nothing until there is a row to keep.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: None, count: 0, synced: 0, first: Vec::new() }
    }

    pub fn add(&mut self, reject: Reject, row: &[u8]) -> Result<(), IngestError> {
        self.write(&reject, row).map_err(|cause| self.error(cause))?;
        self.count += 1;
        if self.first.len() < SHOWN {
            self.first.push(reject);
        }
        Ok(())
    }

    fn write(&mut self, reject: &Reject, row: &[u8]) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(create_in(&self.folder)?),
        };
        let line_end = row.iter().rev().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let row = &row[..row.len() - line_end];
        let hex_digits = |&byte: &u8| {
            [byte >> 4, byte & 15].map(|half| char::from(b"0123456789abcdef"[usize::from(half)]))
        };
        let record = Record {
            file: &reject.file.to_string_lossy(),
            line: reject.line,
            reason: &reject.reason,
            text: &String::from_utf8_lossy(row),
            hex: str::from_utf8(row).is_err().then(|| row.iter().flat_map(hex_digits).collect()),
        };
        serde_json::to_writer(&mut *file, &record)?;
        file.write_all(b"\n")
    }

    pub fn sync(&mut self) -> Result<(), IngestError> {
        if let Some((_, file)) = self.file.as_mut().filter(|_| self.synced < self.count) {
            file.flush().and_then(|()| file.get_ref().sync_data()).map_err(|cause| self.error(cause))?;
            self.synced = self.count;
        }
        Ok(())
    }

    pub fn report(self, summary: &mut Summary) {
        summary.rejected = self.count;
        summary.rejects_file = self.file.map(|(path, _)| path);
        summary.first_rejects = self.first;
    }

    fn error(&self, cause: io::Error) -> IngestError {
        IngestError::Rejects { folder: self.folder.clone(), cause }
    }
}

fn create_in(folder: &Path) -> io::Result<(PathBuf, BufWriter<File>)> {
    fs::create_dir_all(folder)?;
    let prefix = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ-").to_string();
    let mut unique = tempfile::Builder::new();
    let (file, path) =
        unique.prefix(&prefix).suffix(".jsonl").make_in(folder, |path| File::create_new(path))?.keep()?;
    // A new name is durable only once its folder is synced, and the folder may be new too.
    #[cfg(unix)]
    for folder in path.ancestors().skip(1).take(2) {
        File::open(folder)?.sync_all()?;
    }
    Ok((folder.join(path.file_name().unwrap_or_default()), BufWriter::new(file)))
}

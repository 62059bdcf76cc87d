//! Figures that come from Linux, not from a contender's own accounts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// The bytes that this process sends towards the disk during `work`, which must sync what it writes.
pub fn bytes_written<T>(work: impl FnOnce() -> Result<T>) -> Result<(u64, T)> {
    let count = || proc_field("/proc/self/io", "write_bytes:").context("/proc/self/io has no write_bytes");
    let before = count()?;
    let result = work()?;
    let written = count()? - before;
    ensure!(written > 0, "the kernel counted no writes: pass --scratch with a folder on a real disk");
    Ok((written, result))
}

/// Runs `command` and returns the most anonymous memory, in bytes, that it was seen to hold.
pub fn peak_heap(mut command: Command) -> Result<u64> {
    let mut child = command.spawn()?;
    let status_file = format!("/proc/{}/status", child.id());
    let mut peak_kib = 0;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok(peak_kib * 1024);
        }
        // The field is absent once the process has begun to exit.
        peak_kib = peak_kib.max(proc_field(&status_file, "RssAnon:").unwrap_or(0));
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn sync_folder(dir: &Path) -> Result<()> {
    files(dir)?.iter().try_for_each(|file| Ok(File::open(file)?.sync_all()?))
}

/// The total length of the files in and below `dir`.
pub fn folder_bytes(dir: &Path) -> Result<u64> {
    files(dir)?.iter().map(|file| Ok(file.metadata()?.len())).sum()
}

fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(dir) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn proc_field(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

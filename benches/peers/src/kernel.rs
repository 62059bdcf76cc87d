//! Figures that come from Linux, not from a contender's own accounts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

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

/// How long a process ran, and the most that it was seen to hold.
#[derive(Default)]
pub struct Usage {
    pub seconds: f64,
    /// Anonymous memory.
    pub heap_bytes: u64,
    pub descriptors: usize,
}

/// What a process did over some time.
#[derive(Default, PartialEq)]
pub struct Activity {
    pub written_bytes: u64,
    pub cpu_nanos: u64,
}

/// Runs `command`, and looks at it every millisecond.
pub fn watch(mut command: Command) -> Result<Usage> {
    let start = Instant::now();
    let mut child = command.spawn()?;
    let [status_file, descriptors] = ["status", "fd"].map(|name| format!("/proc/{}/{name}", child.id()));
    let mut peak = Usage::default();
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok(Usage { seconds: start.elapsed().as_secs_f64(), ..peak });
        }
        // Both are absent once the process has begun to exit.
        peak.heap_bytes = peak.heap_bytes.max(proc_field(&status_file, "RssAnon:").unwrap_or(0) * 1024);
        peak.descriptors = peak.descriptors.max(fs::read_dir(&descriptors).map_or(0, Iterator::count));
        thread::sleep(Duration::from_millis(1));
    }
}

/// The most anonymous memory that a process is seen to hold during `work`, looked at every millisecond.
pub fn peak_heap(pid: u32, work: impl FnOnce() -> Result<()> + Send) -> Result<u64> {
    thread::scope(|scope| {
        let (worker, status_file, mut peak) = (scope.spawn(work), format!("/proc/{pid}/status"), 0);
        while !worker.is_finished() {
            peak = peak.max(proc_field(&status_file, "RssAnon:").context("the process has ended")? * 1024);
            thread::sleep(Duration::from_millis(1));
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| peak)
    })
}

/// Waits for `period`, and returns what all the threads of a process did meanwhile.
pub fn activity(pid: u32, period: Duration) -> Result<Activity> {
    let totals = || -> Result<[u64; 3]> {
        let io = |name| proc_field(&format!("/proc/{pid}/io"), name).context("the kernel counts no writes");
        let mut cpu_nanos = None;
        for task in fs::read_dir(format!("/proc/{pid}/task"))? {
            // A thread may end after it is listed.
            if let Some(nanos) = proc_field(&format!("{}/schedstat", task?.path().display()), "") {
                *cpu_nanos.get_or_insert(0) += nanos;
            }
        }
        Ok([io("wchar:")?, io("write_bytes:")?, cpu_nanos.context("the kernel has no schedstat")?])
    };
    let before = totals()?;
    thread::sleep(period);
    let after = totals()?;
    // A thread that ends takes its time out of the total, which is a sign of work too.
    let [passed, stored, cpu_nanos] = std::array::from_fn(|index| after[index].abs_diff(before[index]));
    Ok(Activity { written_bytes: passed.max(stored), cpu_nanos })
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    Ok(proc_field(&format!("/proc/{pid}/status"), "VmRSS:").context("the process has ended")? * 1024)
}

pub fn heap_bytes(pid: u32) -> Result<u64> {
    Ok(proc_field(&format!("/proc/{pid}/status"), "RssAnon:").context("the process has ended")? * 1024)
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

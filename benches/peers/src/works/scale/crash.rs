//! A streaming ingest that nearly fills a log, sits idle and is then killed.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use settee::lab::{Fleet, FleetReading};

use crate::kernel::{self, Activity};
use crate::stores::settee::Program;

/// How many readings are fed between looks at the log.
const STEP: usize = 10_000;
const FULL_PERCENT: usize = 90;
const PATIENCE: Duration = Duration::from_secs(120);
/// A store that has done nothing for this long has finished with its input.
/// After its last write a store looks once for space to get back: a large one, some seconds later.
const QUIET: Duration = Duration::from_secs(10);
const LONGEST_SETTLING: Duration = Duration::from_secs(60);
const IDLE: Duration = Duration::from_secs(3);

/// Readings that nearly fill one log.
pub struct Crash(Vec<FleetReading>);

/// `settee ingest` on a pipe. Dropping it sends SIGKILL.
struct Stream<'a> {
    program: &'a Program,
    dir: &'a Path,
    child: Child,
}

impl Crash {
    /// Finds how many readings a log takes, by feeding the empty store in `dir` until it starts another.
    pub fn prepare(program: &Program, dir: &Path, fleet: &Fleet) -> Result<Self> {
        eprintln!("Finding how much a log holds");
        // Years later than the stored fleet, so that they are new to it.
        let mut readings = Fleet { days: 30.0, ..fleet.clone() }.readings().map(|reading| FleetReading {
            json: reading.json.replacen("\"2026-12-", "\"2036-12-", 1),
            ..reading
        });
        let mut stream = Stream::start(program, dir)?;
        let mut fed: Vec<_> = readings.by_ref().take(STEP).collect();
        let first_log = stream.feed(&fed)?;
        loop {
            let step: Vec<_> = readings.by_ref().take(STEP).collect();
            if stream.feed(&step)? != first_log {
                fed.truncate(fed.len() * FULL_PERCENT / 100);
                eprintln!("{} readings nearly fill a log", fed.len());
                return Ok(Self(fed));
            }
            fed.extend(step);
        }
    }

    /// Leaves the store as `kill -9` does, and returns what the writer did while its pipe was silent.
    pub fn strike(&self, program: &Program, dir: &Path) -> Result<Activity> {
        let mut stream = Stream::start(program, dir)?;
        let (first, rest) = self.0.split_at(STEP.min(self.0.len() / 2));
        ensure!(stream.feed(first)? == stream.feed(rest)?, "the log filled up before the kill");
        let (pid, start) = (stream.child.id(), Instant::now());
        while kernel::activity(pid, QUIET)? != Activity::default() && start.elapsed() < LONGEST_SETTLING {}
        kernel::activity(pid, IDLE)
    }

    pub fn check_survival(&self, program: &Program, dir: &Path) -> Result<()> {
        ensure!(has_last(program, dir, &self.0)?, "the last reading before the kill is lost");
        Ok(())
    }
}

impl<'a> Stream<'a> {
    fn start(program: &'a Program, dir: &'a Path) -> Result<Self> {
        let mut command = program.command(dir);
        let child = command.arg("ingest").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        Ok(Self { program, dir, child })
    }

    /// Waits until the readings are stored, and returns the name of the newest log.
    fn feed(&mut self, readings: &[FleetReading]) -> Result<OsString> {
        let text: String = readings.iter().flat_map(|reading| [&reading.json, "\n"]).collect();
        self.child.stdin.as_mut().context("ingest has no input")?.write_all(text.as_bytes())?;
        let start = Instant::now();
        while !has_last(self.program, self.dir, readings)? {
            ensure!(self.child.try_wait()?.is_none(), "ingest ended early");
            ensure!(start.elapsed() < PATIENCE, "ingest did not store what it was fed");
            thread::sleep(Duration::from_millis(10));
        }
        let names =
            fs::read_dir(self.dir)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        let logs = names.into_iter().filter(|name| name.as_encoded_bytes().ends_with(b".log"));
        logs.max().context("the store has no log")
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        // These fail only if it has already gone.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Whether `settee read` shows the last of `readings`. It fails, and shows nothing, until there are any.
fn has_last(program: &Program, dir: &Path, readings: &[FleetReading]) -> Result<bool> {
    let last = readings.last().context("the readings ran out before the log was full")?;
    let fields: Value = serde_json::from_str(&last.json)?;
    let time = fields["ts"].as_str().context("a reading has no time")?;
    Ok(!program.command(dir).args(["read", &last.device, "--from", time]).output()?.stdout.is_empty())
}

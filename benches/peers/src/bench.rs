//! What the works share: the arguments, the fleet, the scratch folder and stores already filled.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;
use settee::lab::Fleet;
use tempfile::TempDir;

use crate::report::{Figure, Figures};
use crate::stores::duckdb::DuckDb;
use crate::stores::settee::Program;
use crate::stores::{Contender, Settings};
use crate::workload::Workload;
use crate::works::Work;
use crate::{Args, kernel};

pub struct Bench {
    pub args: Args,
    pub fleet_file: PathBuf,
    pub workload: Workload,
    scratch: TempDir,
    program: OnceCell<Program>,
    duckdb: OnceCell<DuckDb>,
}

impl Bench {
    pub fn new(args: Args) -> Result<Self> {
        let parent = args.scratch.clone().unwrap_or_else(env::temp_dir);
        let scratch = TempDir::with_prefix_in("settee-peers-", parent)?;
        let fleet_file = match &args.fleet {
            Some(file) => file.clone(),
            None => generate(&args.generated_fleet(), scratch.path())?,
        };
        let workload = Workload::read(&fleet_file).with_context(|| fleet_file.display().to_string())?;
        Ok(Self { args, fleet_file, workload, scratch, program: OnceCell::new(), duckdb: OnceCell::new() })
    }

    /// Settee and the peers that were asked for, as far as `takes_part` admits them.
    pub fn contenders(&self, takes_part: impl Fn(Contender) -> bool) -> Vec<Contender> {
        let peers = &self.args.peers;
        let wanted = |c: Contender| c == Contender::Settee || peers.is_empty() || peers.contains(&c);
        Contender::value_variants().iter().copied().filter(|&c| wanted(c) && takes_part(c)).collect()
    }

    /// Each contender's median. They take turns, so that a slow spell of the machine falls on all alike.
    pub fn medians(
        &self,
        label: &str,
        contenders: &[Contender],
        mut measure: impl FnMut(Contender, u64) -> Result<Figure>,
    ) -> Result<Figures> {
        let mut runs = vec![Vec::new(); contenders.len()];
        for round in 0..self.args.repeats {
            for (&contender, runs) in contenders.iter().zip(&mut runs) {
                let figure = measure(contender, round).with_context(|| format!("{label}: {contender}"))?;
                eprintln!("{label}: {contender} {figure}");
                runs.push(figure);
            }
        }
        Ok(contenders.iter().copied().zip(runs.into_iter().map(Figure::median)).collect())
    }

    /// The settings for writing.
    pub fn settings(&self, sync: bool) -> Settings {
        Settings { sync, cache_bytes: 512 << 20, device_prefix_bytes: self.workload.device_prefix_bytes() }
    }

    /// An empty folder that goes away when dropped.
    pub fn folder(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.scratch)?)
    }

    /// The folder of a closed, compacted store that holds the whole fleet. It is made on first use.
    pub fn filled(&self, contender: Contender) -> Result<PathBuf> {
        let dir = self.scratch.path().join(format!("{contender:?}"));
        if !dir.exists() {
            eprintln!("Filling {contender}");
            fs::create_dir(&dir)?;
            let mut store = contender.open(&dir, self.settings(false))?;
            store.fill(&self.workload)?;
            store.compact()?;
            store.close()?;
            kernel::sync_folder(&dir)?;
        }
        Ok(dir)
    }

    pub fn program(&self) -> Result<&Program> {
        get_or_try_init(&self.program, || {
            self.args.settee.clone().map_or_else(Program::build, |p| Ok(Program(p)))
        })
    }

    pub fn duckdb(&self) -> Result<&DuckDb> {
        get_or_try_init(&self.duckdb, || DuckDb::prepare(&self.args.python, &self.fleet_file))
    }

    /// The sentence that heads the table.
    pub fn describe(&self) -> Result<String> {
        Ok(format!(
            "{} readings ({:.0} MB) in {} buckets; {} cores; timings are medians of {}{}.{}",
            self.workload.readings.len(),
            fs::metadata(&self.fleet_file)?.len() as f64 / 1e6,
            self.workload.buckets.len(),
            thread::available_parallelism()?,
            self.args.repeats,
            if self.args.only.contains(&Work::Scale) { ", except that scale runs once" } else { "" },
            self.duckdb.get().map_or(String::new(), |duckdb| format!(" DuckDB {}.", duckdb.version)),
        ))
    }
}

/// Writes `fleet` into `dir`, and syncs it so that its write-back falls in no timing.
pub fn generate(fleet: &Fleet, dir: &Path) -> Result<PathBuf> {
    eprintln!("Generating {} days", fleet.days);
    let path = dir.join("fleet.jsonl");
    let file = File::create(&path)?;
    fleet.write_to(&file)?;
    file.sync_all()?;
    Ok(path)
}

/// What `work` gives, and the seconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn get_or_try_init<T>(cell: &OnceCell<T>, init: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => init().map(|value| cell.get_or_init(|| value)),
    }
}

//! DuckDB, driven through `duckdb_load.py`, which does its own timing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const SCRIPT: &str = include_str!("../../duckdb_load.py");
const DATABASE: &str = "fleet.duckdb";

pub struct DuckDb {
    pub version: String,
    python: PathBuf,
    file: PathBuf,
    columns: String,
}

#[derive(Deserialize)]
struct Description {
    version: String,
    columns: String,
}

#[derive(Deserialize)]
pub struct Load {
    pub seconds: f64,
    pub readings: usize,
}

#[derive(Deserialize)]
pub struct Sum {
    pub seconds: f64,
    pub sum: f64,
}

impl DuckDb {
    /// Works out the columns of `file`, which no load is then charged for.
    pub fn prepare(python: &Path, file: &Path) -> Result<Self> {
        let Description { version, columns } = answer(script(python).arg("describe").arg(file))?;
        Ok(Self { version, python: python.into(), file: file.into(), columns })
    }

    pub fn load(&self, dir: &Path) -> Result<Load> {
        answer(script(&self.python).arg("load").arg(&self.file).arg(dir.join(DATABASE)).arg(&self.columns))
    }

    /// The sum of `temperature` in what was loaded into `dir`.
    pub fn sum(&self, dir: &Path) -> Result<Sum> {
        answer(script(&self.python).arg("sum").arg(dir.join(DATABASE)))
    }

    /// Writes what was loaded into `dir` as JSON Lines.
    pub fn print(&self, dir: &Path, file: &Path) -> Result<Load> {
        answer(script(&self.python).arg("print").arg(dir.join(DATABASE)).arg(file))
    }

    /// Writes what was loaded into `dir` as a Parquet file.
    pub fn export(&self, dir: &Path, file: &Path, order: &str, version: &str) -> Result<Load> {
        answer(script(&self.python).arg("export").arg(dir.join(DATABASE)).arg(file).args([order, version]))
    }
}

fn script(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.args(["-c", SCRIPT]).stderr(Stdio::inherit());
    command
}

fn answer<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command.output().context("cannot start Python")?;
    ensure!(output.status.success(), "duckdb_load.py ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

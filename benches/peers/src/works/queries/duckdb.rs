//! A running `duckdb_queries.py`, which does its own timing.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::answer::Answer;

const SCRIPT: &str = include_str!("../../../duckdb_queries.py");

pub struct Session {
    process: Child,
    replies: BufReader<ChildStdout>,
}

/// The quickest way to one answer.
#[derive(Debug, Deserialize)]
pub struct Way {
    pub sql: String,
    pub is_prepared: bool,
    pub fetch: String,
}

impl Session {
    pub fn open(python: &Path, database: &Path) -> Result<Self> {
        let mut command = Command::new(python);
        command.args(["-c", SCRIPT]).arg(database).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().context("cannot start Python")?;
        let replies = BufReader::new(process.stdout.take().context("no pipe from Python")?);
        Ok(Self { process, replies })
    }

    /// Returns DuckDB's version.
    pub fn run(&mut self, sql: &str) -> Result<String> {
        self.ask(json!({ "run": sql }))
    }

    pub fn answer(&mut self, sql: &str) -> Result<Answer> {
        self.ask(json!({ "rows": sql }))
    }

    pub fn choose(&mut self, queries: &[String]) -> Result<Way> {
        self.ask(json!({ "choose": queries }))
    }

    /// The seconds of each run of the chosen query, which is repeated for about `seconds`.
    pub fn times(&mut self, seconds: f64) -> Result<Vec<f64>> {
        self.ask(json!({ "time": seconds }))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: serde_json::Value) -> Result<T> {
        let requests = self.process.stdin.as_mut().context("no pipe to Python")?;
        requests.write_all(format!("{request}\n").as_bytes())?;
        let mut reply = String::new();
        ensure!(self.replies.read_line(&mut reply)? > 0, "duckdb_queries.py ended at {request}");
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // This closes its input, at which it closes the database.
        let _ = self.process.wait();
    }
}

/// A table function that reads JSON Lines.
pub fn read_json(file: &Path) -> String {
    format!("read_json({}, format = 'newline_delimited')", quoted(file))
}

/// A table of an archive's files. Its times have no zone, as below.
pub fn read_archive(dir: &Path) -> String {
    let files = format!("read_parquet({}, hive_partitioning = true)", quoted(&dir.join("*/*.parquet")));
    format!("(SELECT * REPLACE (make_timestamp(epoch_us(ts)) AS ts) FROM {files})")
}

/// A table of readings. Their times have no zone, which is the quicker type.
pub fn read_readings(file: &Path) -> String {
    format!("(SELECT * REPLACE (ts::TIMESTAMP AS ts) FROM {})", read_json(file))
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}

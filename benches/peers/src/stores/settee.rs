//! Settee itself: everything that knows its library or its command line.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The `settee` command.
pub struct Program(pub PathBuf);

#[derive(Deserialize)]
struct IngestSummary {
    readings: usize,
}

impl Program {
    /// Makes a release build of the checkout that this package is in.
    pub fn build() -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut cargo = Command::new(env!("CARGO"));
        output(cargo.current_dir(&root).args([
            "build",
            "--release",
            "--bin",
            "settee",
            "--target-dir",
            "target",
        ]))?;
        Ok(Self(root.join("target/release/settee")))
    }

    pub fn ingest_command(&self, dir: &Path, file: &Path) -> Command {
        let mut command = self.command(dir);
        command.arg("ingest").arg(file).stdout(Stdio::null());
        command
    }

    /// Returns how many readings were stored.
    pub fn ingest(&self, dir: &Path, file: &Path) -> Result<usize> {
        let summary = output(self.ingest_command(dir, file).stdout(Stdio::piped()))?;
        Ok(serde_json::from_slice::<IngestSummary>(&summary)?.readings)
    }

    pub fn compact(&self, dir: &Path) -> Result<()> {
        output(self.command(dir).arg("compact")).map(drop)
    }

    fn command(&self, dir: &Path) -> Command {
        let mut command = Command::new(&self.0);
        command.arg("--json").arg("--data").arg(dir);
        command
    }
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(output.stdout)
}

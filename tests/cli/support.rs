//! Runs the binary in a scratch folder.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/readings.csv");

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the example file stored.
    pub fn with_example() -> Self {
        let scratch = Self::new();
        scratch.run_words(&["ingest", EXAMPLE]).ok();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn is_empty(&self) -> bool {
        self.0.path().read_dir().unwrap().next().is_none()
    }

    /// `line` is split at spaces, and nothing in it is special.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_settee"));
        command.args(line.split_whitespace()).current_dir(self.0.path()).env_remove("SETTEE_DATA");
        for variable in ["SETTEE_SERVER", "SETTEE_PASSWORD_FILE", "CB_USERNAME", "CB_PASSWORD"] {
            command.env_remove(variable);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::wait(self.spawn(line))
    }

    pub fn run_words(&self, words: &[&str]) -> Ran {
        Ran::wait(self.command("").args(words).spawn().unwrap())
    }

    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.spawn(line);
        // A command that refuses its input need not read it all.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ran::wait(child)
    }

    /// The `meta` of `get --meta`.
    pub fn meta(&self, collection_and_key: &str) -> Value {
        self.run(&format!("get --meta {collection_and_key}")).ok().row()["meta"].take()
    }

    /// Asserts that the item expires about `seconds` from now.
    #[track_caller]
    pub fn assert_expires_in(&self, collection_and_key: &str, seconds: i64) {
        let expiration = self.meta(collection_and_key)["expiration"].as_i64().unwrap();
        let left = expiration - jiff::Timestamp::now().as_second();
        assert!((seconds - 60..=seconds).contains(&left), "expires in {left} s, not {seconds}");
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ran {
    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code(), stdout: output.stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.ends(0, "")
    }

    #[track_caller]
    pub fn ends(self, status: i32, message: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{message:?} is not in {:?}", self.stderr);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn row(&self) -> Value {
        let [row] = self.rows().try_into().expect("one row");
        row
    }

    /// One field of each row.
    pub fn column(&self, field: &str) -> Value {
        self.rows().iter().map(|row| row[field].clone()).collect()
    }
}

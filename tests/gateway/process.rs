//! The `settee` binary, as a command and as a server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// `Administrator` and `password`.
pub const LOGIN: &str = "Authorization: Basic QWRtaW5pc3RyYXRvcjpwYXNzd29yZA==\r\n";
const PATIENCE: Duration = Duration::from_secs(180);

/// `line` is split at spaces, and runs beside the store's folder.
fn command(data: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_settee"));
    command
        .args(line.split_whitespace())
        .env_clear()
        .env("SETTEE_DATA", data)
        .current_dir(data.parent().unwrap());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn output_of(data: &Path, line: &str, input: &str) -> Output {
    let mut child = command(data, line).spawn().unwrap();
    // A command that fails need not read it all.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap()
}

pub fn messages_of(data: &Path, line: &str, input: &str) -> String {
    String::from_utf8(output_of(data, line, input).stderr).unwrap()
}

/// A command's rows, or its status and messages if it fails.
pub fn try_run(data: &Path, line: &str, input: &str) -> Result<Vec<Value>, (Option<i32>, String)> {
    let output = output_of(data, line, input);
    let rows = output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    let failure = (output.status.code(), String::from_utf8_lossy(&output.stderr).into());
    output.status.success().then(|| rows.collect()).ok_or(failure)
}

#[track_caller]
pub fn run(data: &Path, line: &str) -> Vec<Value> {
    try_run(data, line, "").unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Dropping it is `kill -9`.
pub struct Server {
    pub child: Child,
    ready: Value,
    log: PathBuf,
}

impl Server {
    pub fn start(data: &Path, options: &str) -> Self {
        let log = data.with_extension("log");
        let mut command = command(data, &format!("serve --json --stop-on-stdin --port 0 {options}"));
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        let (child, mut line) = (command.spawn().unwrap(), String::new());
        let mut server = Self { child, ready: Value::Null, log };
        BufReader::new(server.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        server.ready = serde_json::from_str(&line).expect("the server did not start");
        server
    }

    pub fn port(&self, service: &str) -> u16 {
        self.ready.pointer(&format!("/{service}")).unwrap().as_u64().unwrap() as u16
    }

    /// What it and the earlier servers of its folder have said.
    pub fn messages(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The status and the body.
    pub fn get(&self, path: &str, login: &str) -> (u16, String) {
        let (mut stream, mut reply) =
            (TcpStream::connect(("127.0.0.1", self.port("mgmt"))).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{login}\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    pub fn health(&self) -> Value {
        serde_json::from_str(&self.get("/health", LOGIN).1).unwrap()
    }

    /// The value of the first sample that starts so.
    pub fn metric(&self, start: &str) -> Option<u64> {
        let (_, page) = self.get("/metrics", LOGIN);
        page.lines().find(|line| line.starts_with(start))?.rsplit(' ').next()?.parse().ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let stats = try_run(&self.log.with_extension(""), "stats --store", "").map(Value::from);
            eprintln!("{}:\n{}{}", self.log.display(), self.messages(), stats.unwrap_or_default());
        }
    }
}

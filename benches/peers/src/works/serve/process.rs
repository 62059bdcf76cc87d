//! A server on a free loopback port, which is stopped when this is dropped.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::client::{Client, request};
use crate::bench::Bench;
use crate::stores::Contender;
use crate::stores::settee::output;

const STORE: &str = "store";

pub struct Served {
    contender: Contender,
    pub child: Child,
    pub port: u16,
    /// From starting the process to its first reply.
    pub time_to_ready: Duration,
    pub dir: TempDir,
}

impl Served {
    /// A server that syncs nothing.
    pub fn temporary(bench: &Bench, contender: Contender) -> Result<Self> {
        let (dir, port) = (bench.folder()?, free_port()?);
        let (command, ping) = match contender {
            Contender::Settee => {
                let mut command = serve(bench, dir.path(), "kv", port)?;
                command.arg("--temp").env("TMPDIR", dir.path());
                (command, no_op())
            }
            Contender::Memcached => {
                // It needs a user to become only if it is started by root.
                let words =
                    format!("-l 127.0.0.1 -p {port} -U 0 -t 1 -m 1024 -I 8m -R 1000 -B binary -u nobody");
                (program("memcached", &words, dir.path()), no_op())
            }
            Contender::Redis => {
                let mut command =
                    program("redis-server", &format!("--bind 127.0.0.1 --port {port}"), dir.path());
                command.args(["--save", ""]);
                (command, b"PING\r\n".to_vec())
            }
            _ => bail!("{contender} is not a server"),
        };
        Self::launch(contender, command, (dir, port), &ping)
    }

    /// Settee's KV port, which syncs each write before its reply.
    pub fn durable(bench: &Bench, options: &[&str]) -> Result<Self> {
        Self::settee(bench, "kv", &no_op(), options)
    }

    /// Settee on a new store. [`Self::port`] is that of `service`, which must answer `ping`.
    pub fn settee(bench: &Bench, service: &str, ping: &[u8], options: &[&str]) -> Result<Self> {
        let (dir, port) = (bench.folder()?, free_port()?);
        let mut command = serve(bench, dir.path(), service, port)?;
        command.args(options);
        Self::launch(Contender::Settee, command, (dir, port), ping)
    }

    /// Starts the command, and waits for the first byte of its reply to `ping`.
    pub fn launch(
        contender: Contender,
        mut command: Command,
        (dir, port): (TempDir, u16),
        ping: &[u8],
    ) -> Result<Self> {
        let start = Instant::now();
        let child =
            command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot start {command:?}"))?;
        let mut served = Self { contender, child, port, time_to_ready: Duration::ZERO, dir };
        let mut stream = loop {
            match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                Ok(stream) => break stream,
                Err(_) => thread::sleep(Duration::from_micros(100)),
            }
            ensure!(served.child.try_wait()?.is_none(), "{command:?} ended before it listened");
        };
        stream.write_all(ping)?;
        stream.read_exact(&mut [0])?;
        served.time_to_ready = start.elapsed();
        Ok(served)
    }

    pub fn client(&self) -> Result<Client> {
        let client = Client::connect(self.port)?;
        if self.contender == Contender::Settee { client.log_in() } else { Ok(client) }
    }

    /// Settee's `--data`.
    pub fn store(&self) -> PathBuf {
        self.dir.path().join(STORE)
    }

    /// The readings that are in Settee's store after `kill -9`.
    pub fn kill_and_count(mut self, bench: &Bench) -> Result<usize> {
        self.child.kill()?;
        self.child.wait()?;
        let mut command = bench.program()?.command(&self.store());
        command.args(["query", "SELECT RAW SUM(ARRAY_LENGTH(b.readings)) FROM readings b"]);
        Ok(serde_json::from_slice(&output(&mut command)?)?)
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn serve(bench: &Bench, dir: &Path, service: &str, port: u16) -> Result<Command> {
    let mut command = bench.program()?.command(&dir.join(STORE));
    command.args(["serve", "--port", &format!("0,{service}={port}")]);
    Ok(command)
}

fn no_op() -> Vec<u8> {
    request(0x0a, &[], &[], &[])
}

fn program(name: &str, words: &str, dir: &Path) -> Command {
    let mut command = Command::new(name);
    command.args(words.split(' ')).current_dir(dir);
    command
}

impl Drop for Served {
    fn drop(&mut self) {
        // It may have ended already, and its files go with the folder.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

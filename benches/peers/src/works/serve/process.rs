//! A server on a free loopback port, which is stopped when this is dropped.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::client::{Client, request};
use crate::bench::Bench;
use crate::stores::Contender;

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
        Self::start(bench, contender, &["--temp"])
    }

    /// Settee, syncing each write before its reply.
    pub fn durable(bench: &Bench) -> Result<Self> {
        Self::start(bench, Contender::Settee, &[])
    }

    fn start(bench: &Bench, contender: Contender, settee_options: &[&str]) -> Result<Self> {
        let (dir, port) = (bench.folder()?, free_port()?);
        let (command, ping) = match contender {
            Contender::Settee => {
                let mut command = bench.program()?.command(&dir.path().join("store"));
                command.args(["serve", "--port", &format!("0,kv={port}")]).args(settee_options);
                command.env("TMPDIR", dir.path()).env_remove("CB_USERNAME").env_remove("CB_PASSWORD");
                (command, request(0x0a, &[], &[], &[]))
            }
            Contender::Memcached => {
                // It needs a user to become only if it is started by root.
                let words =
                    format!("-l 127.0.0.1 -p {port} -U 0 -t 1 -m 1024 -I 8m -R 1000 -B binary -u nobody");
                (program("memcached", &words, dir.path()), request(0x0a, &[], &[], &[]))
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
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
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

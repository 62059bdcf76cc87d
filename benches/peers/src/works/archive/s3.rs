//! SeaweedFS on loopback, behind a proxy that counts what it sends.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::bench::Bench;

const SCRIPT: &str = include_str!("../../../../../tests/lake/seaweed.py");
const ENDPOINT: &str = "AWS_ENDPOINT_URL";

pub struct S3 {
    script: Child,
    variables: BTreeMap<String, String>,
    sent: Arc<AtomicU64>,
    _folder: TempDir,
}

impl S3 {
    pub fn start(bench: &Bench) -> Result<Self> {
        let (folder, mut python) = (bench.folder()?, Command::new(&bench.args.python));
        python.args(["-c", SCRIPT]).arg(&bench.args.weed).arg(folder.path());
        python.env("AWS_EC2_METADATA_DISABLED", "true").stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut script, mut line) = (python.spawn()?, String::new());
        BufReader::new(script.stdout.take().context("Python has no output")?).read_line(&mut line)?;
        let mut variables: BTreeMap<String, String> =
            serde_json::from_str(&line).context("SeaweedFS did not start: see --weed")?;

        let (listener, sent) = (TcpListener::bind("127.0.0.1:0")?, Arc::default());
        let server = variables.insert(ENDPOINT.into(), format!("http://{}", listener.local_addr()?));
        let (server, count) =
            (server.context("SeaweedFS has no endpoint")?.replace("http://", ""), Arc::clone(&sent));
        thread::spawn(move || listener.incoming().try_for_each(|client| relay(client?, &server, &count)));
        Ok(Self { script, variables, sent, _folder: folder })
    }

    /// Gives a command this server's endpoint and keys, and no other.
    pub fn admit(&self, mut command: Command) -> Command {
        command.env_clear().envs(&self.variables);
        command
    }

    /// The bytes of all its answers so far, headers and listings included.
    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::SeqCst)
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // This closes its input, at which it stops the server.
        let _ = self.script.wait();
    }
}

fn relay(client: TcpStream, server: &str, sent: &Arc<AtomicU64>) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    let ways = [(client.try_clone()?, server.try_clone()?, Arc::default()), (server, client, sent.clone())];
    for (mut from, mut to, count) in ways {
        to.set_nodelay(true)?;
        thread::spawn(move || {
            let mut block = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut block) {
                count.fetch_add(length as u64, Ordering::SeqCst);
                to.write_all(&block[..length])?;
            }
            to.shutdown(Shutdown::Write)
        });
    }
    Ok(())
}

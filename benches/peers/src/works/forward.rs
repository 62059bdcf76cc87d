//! Forwarding the fleet to a second Settee: as a backlog, and as it arrives.

use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::serve::process::Served;
use crate::bench::Bench;
use crate::kernel;
use crate::report::{Figure, Row, Target};
use crate::stores::settee::output;

const LIVE_TIME: jiff::SignedDuration = jiff::SignedDuration::from_hours(6);
const LIVE_PACE: u32 = 1000;
const CATCH_UP_TIME: Duration = Duration::from_secs(120);

#[derive(serde::Deserialize)]
struct Timed {
    ts: jiff::Timestamp,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let (mut times, mut heap_bytes) = (Vec::new(), 0);
    for _ in 0..bench.args.repeats {
        let (gateway, upstream) = (bench.folder()?, Served::durable(bench, &[])?);
        bench.program()?.ingest(gateway.path(), &bench.fleet_file)?;
        let mut command = command(bench, gateway.path(), &["forward", &url(&upstream)])?;
        command.stdout(Stdio::null());
        let usage = kernel::watch(command)?;
        eprintln!("Drained in {:.2} s", usage.seconds);
        compare(bench, gateway.path(), &upstream.store())?;
        times.push(Figure::from(usage.seconds));
        heap_bytes = heap_bytes.max(usage.heap_bytes);
    }
    let seconds = Figure::median(times).value;
    Ok(vec![
        Row::settee_only("Drain the backlog into a second Settee (s)", seconds, Target::AtMost(30.0)),
        Row::settee_only("Peak heap of that drain (MB)", heap_bytes as f64 / 1e6, Target::None),
        Row::settee_only(
            "Peak heap while forwarding live (MB)",
            live(bench)? as f64 / 1e6,
            Target::AtMost(32.0),
        ),
    ])
}

/// The gateway's highest heap.
fn live(bench: &Bench) -> Result<u64> {
    let upstream = Served::durable(bench, &[])?;
    let gateway = Served::durable(bench, &["--forward", &url(&upstream)])?;
    let mut heap_bytes = 0;
    let mut pause = || {
        thread::sleep(Duration::from_millis(5));
        kernel::heap_bytes(gateway.child.id()).map(|bytes| heap_bytes = heap_bytes.max(bytes))
    };
    let mut ingest = command(bench, &gateway.store(), &["ingest"])?;
    let mut ingest = ingest.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let mut input = ingest.stdin.take().context("the ingest has no input")?;
    let (mut first, started) = (None, Instant::now());
    for reading in &bench.workload.readings {
        let Timed { ts } = serde_json::from_str(reading.json)?;
        let due = ts.duration_since(*first.get_or_insert(ts));
        if due > LIVE_TIME {
            break;
        }
        while started.elapsed() * LIVE_PACE < Duration::try_from(due).unwrap_or_default() {
            pause()?;
        }
        input.write_all(format!("{}\n", reading.json).as_bytes())?;
    }
    drop(input);
    ensure!(ingest.wait()?.success(), "the ingest failed");
    let (mut status, fed) = (command(bench, &gateway.store(), &["forward", "--status"])?, Instant::now());
    while serde_json::from_slice::<Value>(&output(&mut status)?)?["backlog_buckets"] != 0 {
        ensure!(fed.elapsed() < CATCH_UP_TIME, "the gateway does not catch up");
        (0..50).try_for_each(|_| pause())?;
    }
    pause()?;
    compare(bench, &gateway.store(), &upstream.store())?;
    Ok(heap_bytes)
}

fn compare(bench: &Bench, gateway: &Path, upstream: &Path) -> Result<()> {
    let digest = |dir| -> Result<(usize, u64)> {
        let mut child = command(bench, dir, &["read"])?.stdout(Stdio::piped()).spawn()?;
        let mut text = child.stdout.take().context("the read has no output")?;
        let (mut hasher, mut length, mut block) = (DefaultHasher::new(), 0, Vec::new());
        while text.by_ref().take(1 << 20).read_to_end(&mut block)? > 0 {
            hasher.write(&block);
            length += block.len();
            block.clear();
        }
        ensure!(child.wait()?.success() && length > 0, "cannot read {}", dir.display());
        Ok((length, hasher.finish()))
    };
    ensure!(digest(gateway)? == digest(upstream)?, "upstream's readings differ from the gateway's");
    Ok(())
}

fn command(bench: &Bench, dir: &Path, words: &[&str]) -> Result<Command> {
    let mut command = bench.program()?.command(dir);
    command.args(words);
    Ok(command)
}

fn url(upstream: &Served) -> String {
    format!("couchbase://127.0.0.1:{}", upstream.port)
}

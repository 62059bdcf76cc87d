//! Readings over HTTP, beside what limits them: one synced write, or `settee ingest` of the same file.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use ureq::Agent;

use super::serve::client;
use super::serve::process::Served;
use super::varied::inputs::LINE_PROTOCOL;
use crate::bench::{Bench, timed};
use crate::report::{Figure, Row, Target};

/// How many requests of one reading are timed.
const TINY_REQUESTS: usize = 2000;
/// Lines in a large request. The first is what InfluxDB recommends.
const BATCHES: [usize; 2] = [5000, 50_000];
/// `Administrator:password`.
const LOGIN: &str = "Basic QWRtaW5pc3RyYXRvcjpwYXNzd29yZA==";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let dir = bench.folder()?;
    let points = LINE_PROTOCOL.with_readings(bench.workload.readings.len()).write(dir.path())?;
    let mut rows = Vec::new();
    for (path, file) in [("/settee/ingest", &bench.fleet_file), ("/api/v2/write?bucket=any", &points)] {
        rows.extend(endpoint(bench, path, file)?);
    }
    Ok(rows)
}

fn endpoint(bench: &Bench, path: &str, file: &Path) -> Result<Vec<Row>> {
    let (program, text) = (bench.program()?, fs::read_to_string(file)?);
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let few = &lines[..lines.len().min(TINY_REQUESTS)];
    let mut runs: [Vec<Figure>; 5] = Default::default();
    for _ in 0..bench.args.repeats {
        let dir = bench.folder()?;
        let (stored, ingest) = timed(|| program.ingest(dir.path(), file))?;
        ensure!(stored == lines.len(), "the ingest stored {stored} readings of {}", lines.len());
        let [small, large] = BATCHES.map(|batch| post(bench, path, &lines, batch));
        let seconds = [set(bench, few)?, post(bench, path, few, 1)?, ingest, small?, large?];
        eprintln!("{path}: sets, tiny requests, ingest and batches: {seconds:.3?} s");
        runs.iter_mut().zip(seconds).for_each(|(runs, seconds)| runs.push(seconds.into()));
    }
    let [sets, tiny, ingest, batches @ ..] = runs.map(|runs| Figure::median(runs).value);
    let micros_each = |seconds| seconds * 1e6 / few.len() as f64;
    let mut rows = vec![Row::settee_only(
        format!("`POST {path}`, one reading (µs a request)"),
        micros_each(tiny),
        Target::Within(2.0, micros_each(sets), "a durable set's"),
    )];
    rows.extend(BATCHES.iter().zip(batches).map(|(batch, seconds)| {
        let work = format!("`POST {path}`, {} readings, {batch} a request (s)", lines.len());
        Row::settee_only(work, seconds, Target::Within(2.0, ingest, "`settee ingest`'s"))
    }));
    Ok(rows)
}

/// The seconds to send `lines` to a new server, `batch` in each request, one request after another.
fn post(bench: &Bench, path: &str, lines: &[&str], batch: usize) -> Result<f64> {
    let served = Served::settee(bench, "mgmt", b"GET /ping HTTP/1.0\r\n\r\n", &[])?;
    let agent = Agent::from(Agent::config_builder().proxy(None).build());
    let origin = format!("http://127.0.0.1:{}", served.port);
    // The connection and its first login, which stretches the password, are not timed.
    let counts = agent.get(format!("{origin}/settee/ingest")).header("Authorization", LOGIN);
    counts.call()?.body_mut().read_to_vec()?;
    let (url, bodies) = (origin + path, Vec::from_iter(lines.chunks(batch).map(<[_]>::concat)));
    let ((), seconds) = timed(|| {
        bodies.iter().try_for_each(|body| {
            agent.post(&url).header("Authorization", LOGIN).send(body)?.body_mut().read_to_vec()?;
            Ok(())
        })
    })?;
    let stored = served.kill_and_count(bench)?;
    ensure!(stored == lines.len(), "{path} stored {stored} readings of {}", lines.len());
    Ok(seconds)
}

/// The seconds to store each line as an item, through a new server's KV port, one after another.
fn set(bench: &Bench, lines: &[&str]) -> Result<f64> {
    let served = Served::durable(bench, &[])?;
    let mut client = served.client()?;
    let set = |(number, line): (usize, &&str)| client::set(&number.to_string(), line.as_bytes());
    let sets = Vec::from_iter(lines.iter().enumerate().map(set));
    Ok(timed(|| sets.iter().try_for_each(|set| client.call(set).map(drop)))?.1)
}

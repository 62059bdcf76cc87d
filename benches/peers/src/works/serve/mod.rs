//! `settee serve` beside memcached and Redis.

pub mod client;
pub mod process;

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::process::Served;
use crate::bench::Bench;
use crate::kernel;
use crate::report::{Figure, Row, Target};
use crate::stores::Contender;
use crate::stores::settee::output;

const KEYS: usize = 100_000;
const TIME: Duration = Duration::from_secs(2);
const WRITERS: usize = 64;
const STARTS: usize = 9;

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let items = Items::new(bench);
    let mut rows = starting(bench)?;
    rows.extend(pipelined(bench, &items)?);
    rows.extend(durable(bench, &items)?);
    rows.extend(first_operation(bench)?);
    Ok(rows)
}

/// Keys in a random order, each with one of the fleet's readings.
struct Items {
    sets: Vec<Vec<u8>>,
    /// In another order, with the values that they must find.
    gets: Vec<Vec<u8>>,
    values: Vec<Vec<u8>>,
}

impl Items {
    fn new(bench: &Bench) -> Self {
        let values = bench.workload.readings.iter().map(|reading| reading.json.as_bytes()).cycle();
        let mut items: Vec<_> = (0..KEYS).map(|number| format!("item::{number:08}")).zip(values).collect();
        let mut random = fastrand::Rng::with_seed(1);
        random.shuffle(&mut items);
        let sets = items.iter().map(|(key, value)| client::set(key, value)).collect();
        random.shuffle(&mut items);
        let (gets, values) = items.iter().map(|(key, value)| (client::get(key), value.to_vec())).unzip();
        Self { sets, gets, values }
    }
}

fn starting(bench: &Bench) -> Result<Vec<Row>> {
    let servers = bench.contenders(Contender::serves);
    let (ready, idle) = ("Start to first reply (ms)", "Resident memory when idle (MB)");
    let times = bench.medians(ready, &servers, |contender, _| {
        let time = |_| Ok((Served::temporary(bench, contender)?.time_to_ready.as_secs_f64() * 1e3).into());
        (0..STARTS).map(time).collect::<Result<_>>().map(Figure::median)
    })?;
    let sizes = bench.medians(idle, &servers, |contender, _| {
        let served = Served::temporary(bench, contender)?;
        thread::sleep(Duration::from_secs(1));
        Ok((kernel::resident_bytes(served.child.id())? as f64 / 1e6).into())
    })?;
    let target = Target::Time(1.0, Contender::Redis);
    Ok(vec![Row::new(ready, times, target), Row::new(idle, sizes, target)])
}

fn pipelined(bench: &Bench, items: &Items) -> Result<Vec<Row>> {
    let servers = bench.contenders(|contender| contender.serves() && contender != Contender::Redis);
    let row = |label: &str, requests: &[Vec<u8>]| {
        let figures = bench.medians(label, &servers, |contender, _| {
            let served = Served::temporary(bench, contender)?;
            let mut client = served.client()?;
            client.pipeline(&items.sets, Duration::ZERO, |_| {})?;
            let (mut expected, mut are_right) = (items.values.iter(), true);
            client.pipeline(&items.gets, Duration::ZERO, |value| {
                are_right &= expected.next().is_some_and(|own| own == value)
            })?;
            ensure!(are_right, "{contender} gave back a wrong value");
            Ok((client.pipeline(requests, TIME, |_| {})? / 1e3).into())
        })?;
        Ok(Row::new(label, figures, Target::Rate(2.0, Contender::Memcached)))
    };
    [
        row("Pipelined gets (thousands a second)", &items.gets),
        row("Pipelined sets (thousands a second)", &items.sets),
    ]
    .into_iter()
    .collect()
}

fn durable(bench: &Bench, items: &Items) -> Result<Vec<Row>> {
    let rate = |writers: &str, connections: usize, in_flight: usize| -> Result<(String, f64)> {
        let label = format!("Durable sets, {writers} (a second)");
        let figures = bench.medians(&label, &[Contender::Settee], |_, _| {
            let served = Served::durable(bench, &[])?;
            let mut clients = (0..connections).map(|_| served.client()).collect::<Result<Vec<_>>>()?;
            Ok(client::keep_busy(&mut clients, in_flight, &items.sets, TIME)?.into())
        })?;
        Ok((label, figures[&Contender::Settee].value))
    };
    let (label, alone) = rate("one at a time", 1, 1)?;
    let mut rows = vec![Row::settee_only(label, alone, Target::None)];
    for (writers, connections) in [("64 connections", WRITERS), ("64 in flight on one connection", 1)] {
        let (label, together) = rate(writers, connections, WRITERS / connections)?;
        rows.push(Row::settee_only(label, together, Target::Multiple(10.0, alone)));
    }
    Ok(rows)
}

/// The SDK imports most of itself as it first connects, so each process goes on to a second new server.
fn first_operation(bench: &Bench) -> Result<Vec<Row>> {
    let (mut with_imports, mut without) = (Vec::new(), Vec::new());
    for _ in 0..bench.args.repeats {
        let servers =
            [Served::temporary(bench, Contender::Settee)?, Served::temporary(bench, Contender::Settee)?];
        let mut python = Command::new(&bench.args.python);
        python.args(["-c", include_str!("../../../first_operation.py")]);
        python.args(servers.iter().map(|served| served.port.to_string()));
        let [first, second]: [f64; 2] = serde_json::from_slice(&output(&mut python)?)?;
        with_imports.push(first.into());
        without.push(second.into());
    }
    let row = |label, seconds, target| Row::settee_only(label, Figure::median(seconds).value * 1e3, target);
    Ok(vec![
        row("Python SDK, from connecting to its first upsert (ms)", without, Target::AtMost(50.0)),
        row("The same, with the imports of a process's first connection (ms)", with_imports, Target::None),
    ])
}

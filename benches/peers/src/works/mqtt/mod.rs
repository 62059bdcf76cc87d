//! `settee serve --mqtt` beside mosquitto.

mod client;

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::client::Client;
use super::serve::process::{Served, free_port};
use crate::bench::Bench;
use crate::kernel;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;

const PUBLISHERS: usize = 100;
const TIME: Duration = Duration::from_secs(2);

/// What mosquitto does with a message.
#[derive(Clone, Copy, PartialEq)]
enum Keeping {
    OnDisk,
    InMemory,
    Nothing,
}

const MODES: [(Keeping, &str, Target); 3] = [
    (Keeping::OnDisk, "saves every message", Target::Rate(2.0, Contender::Mosquitto)),
    (Keeping::InMemory, "queues in memory", Target::Rate(1.0, Contender::Mosquitto)),
    (Keeping::Nothing, "has no subscriber, and keeps nothing", Target::Rate(1.0, Contender::Mosquitto)),
];

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let has_peer = bench.contenders(|contender| contender == Contender::Mosquitto).len() == 1;
    let (shares, mut rows) = (client::shares(&bench.workload.readings, PUBLISHERS), Vec::new());
    for in_flight in [1, 20] {
        let label = format!("QoS 1, {PUBLISHERS} publishers with {in_flight} in flight (thousands a second)");
        let rate = |served: &Served, name: &str| -> Result<(usize, Figure)> {
            let (count, seconds) = client::keep_busy(served.port, &shares, in_flight, TIME)?;
            let figure = Figure::from(count as f64 / seconds / 1e3);
            eprintln!("{label}: {name} {figure}");
            Ok((count, figure))
        };
        let (mut own, mut others) = (Vec::new(), MODES.map(|_| Vec::new()));
        for _ in 0..bench.args.repeats {
            let served = settee(bench)?;
            let (count, figure) = rate(&served, "Settee")?;
            ensure!(served.kill_and_count(bench)? >= count, "acknowledged readings are missing");
            own.push(figure);
            for ((keeping, name, _), runs) in MODES.iter().zip(&mut others).filter(|_| has_peer) {
                let served = mosquitto(bench, *keeping)?;
                runs.push(rate(&served, &format!("mosquitto {name}"))?.1);
                let has_saved = served.dir.path().join("mosquitto.db").exists();
                ensure!(has_saved == (*keeping == Keeping::OnDisk), "mosquitto did not keep to its settings");
            }
        }
        let own = Figure::median(own);
        for ((_, name, target), runs) in MODES.into_iter().zip(others) {
            let mut figures = Figures::from([(Contender::Settee, own)]);
            figures.extend(has_peer.then(|| (Contender::Mosquitto, Figure::median(runs))));
            rows.push(Row::new(format!("{label}; mosquitto {name}"), figures, target));
        }
    }
    Ok(rows)
}

pub fn heap(bench: &Bench) -> Result<Vec<Row>> {
    let (served, readings) = (settee(bench)?, &bench.workload.readings);
    let bytes = kernel::peak_heap(served.child.id(), || client::replay(served.port, readings, PUBLISHERS))?;
    ensure!(served.kill_and_count(bench)? == readings.len(), "the store does not have each reading once");
    let label = "Heap with the fleet's live load over MQTT (MB)";
    Ok(vec![Row::settee_only(label, bytes as f64 / 1e6, Target::AtMost(32.0))])
}

fn settee(bench: &Bench) -> Result<Served> {
    Served::settee(bench, "mqtt", &client::connect_packet("first", true), &[])
}

fn mosquitto(bench: &Bench, keeping: Keeping) -> Result<Served> {
    let (dir, port) = (bench.folder()?, free_port()?);
    // Started by root, it would become a user who cannot write to the folder.
    let mut settings = format!("listener {port} 127.0.0.1\nuser root\nallow_anonymous true\nlog_dest none\n");
    settings += "set_tcp_nodelay true\nmax_queued_messages 0\nsys_interval 0\n";
    if keeping == Keeping::OnDisk {
        settings += "persistence true\nautosave_on_changes true\nautosave_interval 1\n";
    }
    fs::write(dir.path().join("mosquitto.conf"), settings)?;
    let mut command = Command::new("mosquitto");
    command.args(["-c", "mosquitto.conf"]).current_dir(&dir);
    let served =
        Served::launch(Contender::Mosquitto, command, (dir, port), &client::connect_packet("first", true))?;
    if keeping != Keeping::Nothing {
        Client::connect(port, "away", false)?.subscribe_and_leave()?;
    }
    Ok(served)
}

//! Large stores: many items with random keys, and a long fleet. Each is also measured at a tenth of its size.

mod crash;
mod items;
mod probes;

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use settee::lab::Fleet;

use self::crash::Crash;
use self::items::Items;
use self::probes::Subject;
use crate::bench::Bench;
use crate::report::Row;

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let program = bench.program()?;
    let crash = Crash::prepare(program, bench.folder()?.path(), &bench.args.generated_fleet())?;

    let items = Items::generate(bench.args.items as usize)?;
    let mut rows = at_both_sizes(bench, &format!("{} items", bench.args.items), |tenths, dir| {
        let count = bench.args.items as usize * tenths / 10;
        let mut rows = items.load(bench, count, dir)?;
        let read_all = &["export", "json", "-f", "lines", "-o", "-"];
        let subject = Subject { program, dir, collection: "_default", read_all, items: Some(count) };
        rows.extend(subject.measure(&crash)?);
        Ok(rows)
    })?;
    drop(items);

    rows.extend(at_both_sizes(bench, &format!("{}-day fleet", bench.args.days * 10.0), |tenths, dir| {
        let fleet = Fleet { days: bench.args.days * tenths as f64, ..bench.args.generated_fleet() };
        pipe_in(bench, &fleet, dir)?;
        Subject { program, dir, collection: "readings", read_all: &["read"], items: None }.measure(&crash)
    })?);
    Ok(rows)
}

/// Joins the rows that `measure` gives for one tenth and for ten, each time in an empty folder.
fn at_both_sizes(
    bench: &Bench,
    name: &str,
    measure: impl Fn(usize, &Path) -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    let at = |tenths| {
        eprintln!("{name}: measuring at {tenths}/10 of the size");
        measure(tenths, bench.folder()?.path()).with_context(|| format!("{name}, at {tenths}/10 of the size"))
    };
    let (tenth, full) = (at(1)?, at(10)?);
    let join = |(tenth, full): (Row, Row)| Row {
        work: format!("{name}: {}", full.work),
        at_a_tenth: tenth.figures,
        ..full
    };
    Ok(tenth.into_iter().zip(full).map(join).collect())
}

fn pipe_in(bench: &Bench, fleet: &Fleet, dir: &Path) -> Result<()> {
    let mut command = bench.program()?.command(dir);
    command.args(["--sync", "1s", "ingest"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut ingest = command.spawn()?;
    let written = fleet.write_to(ingest.stdin.take().context("ingest has no input")?);
    let status = ingest.wait()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    written?;
    Ok(())
}

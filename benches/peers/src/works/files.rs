//! Loading the fleet's file with a whole program: its time, its heap and the folder that it leaves.

use std::path::Path;

use anyhow::{Result, ensure};
use settee::lab::Fleet;

use crate::bench::{Bench, generate, timed};
use crate::kernel;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;

fn loads_files(contender: Contender) -> bool {
    matches!(contender, Contender::Settee | Contender::Duckdb)
}

/// Loads the fleet's file into `dir`, and returns the seconds that it took.
fn load(bench: &Bench, contender: Contender, dir: &Path) -> Result<f64> {
    let (stored, seconds) = if contender == Contender::Duckdb {
        let load = bench.duckdb()?.load(dir)?;
        (load.readings, load.seconds)
    } else {
        let program = bench.program()?;
        timed(|| program.ingest(dir, &bench.fleet_file))?
    };
    let expected = bench.workload.readings.len();
    ensure!(stored == expected, "{contender} stored {stored} readings of {expected}");
    Ok(seconds)
}

pub fn ingest(bench: &Bench) -> Result<Vec<Row>> {
    let label = "Load the file, durable at the end (s)";
    let figures = bench.medians(label, &bench.contenders(loads_files), |contender, _| {
        Ok(load(bench, contender, bench.folder()?.path())?.into())
    })?;
    Ok(vec![Row::new(label, figures, Target::Time(3.0, Contender::Duckdb))])
}

pub fn size(bench: &Bench) -> Result<Vec<Row>> {
    let per_reading = |dir: &Path| -> Result<Figure> {
        Ok((kernel::folder_bytes(dir)? as f64 / bench.workload.readings.len() as f64).into())
    };
    let (mut loaded, mut compacted) = (Figures::new(), Figures::new());
    for contender in bench.contenders(|contender| contender.is_embedded() || loads_files(contender)) {
        if !loads_files(contender) {
            compacted.insert(contender, per_reading(&bench.filled(contender)?)?);
            continue;
        }
        let dir = bench.folder()?;
        load(bench, contender, dir.path())?;
        loaded.insert(contender, per_reading(dir.path())?);
        if contender == Contender::Settee {
            bench.program()?.compact(dir.path())?;
        }
        compacted.insert(contender, per_reading(dir.path())?);
    }
    Ok(vec![
        Row::new("Folder after ingest (bytes a reading)", loaded, Target::AtMost(12.0)),
        Row::new("Folder after compaction (bytes a reading)", compacted, Target::AtMost(11.0)),
    ])
}

pub fn heap(bench: &Bench) -> Result<Vec<Row>> {
    let row = |fleet: &str, file: &Path| -> Result<Row> {
        let dir = bench.folder()?;
        let peak = kernel::watch(bench.program()?.ingest_command(dir.path(), file))?.heap_bytes;
        let label = format!("Peak heap during ingest, {fleet} (MB)");
        Ok(Row::settee_only(label, peak as f64 / 1e6, Target::AtMost(128.0)))
    };
    let long = Fleet { days: bench.args.days * 10.0, ..bench.args.generated_fleet() };
    let long_dir = bench.folder()?;
    Ok(vec![
        row("this fleet", &bench.fleet_file)?,
        row(&format!("a generated {}-day fleet", long.days), &generate(&long, long_dir.path())?)?,
    ])
}

//! A file loaded, summed and printed again, by whole `settee` processes and by DuckDB.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::beside;
use super::inputs::Input;
use crate::bench::{Bench, timed};
use crate::kernel;
use crate::report::{Figure, Figures, Row, Target};
use crate::stores::Contender;
use crate::stores::duckdb::DuckDb;
use crate::stores::settee::output;

const SUM: &str = "SELECT RAW SUM(r.temperature) FROM readings b UNNEST b.readings r";

pub fn measure(bench: &Bench, input: &Input) -> Result<Vec<Row>> {
    let (program, files) = (bench.program()?, bench.folder()?);
    let (file, tenth) =
        (input.write(files.path())?, input.with_readings(input.readings / 10).write(files.path())?);
    let duckdb = DuckDb::prepare(&bench.args.python, &input.for_duckdb().write(files.path())?)?;
    let label = |work| format!("`{}`: {work}", input.name);
    let ingest = |dir: &Path, file: &Path| timed(|| program.ingest(dir, file));

    let (mut store, mut database) = (bench.folder()?, bench.folder()?);
    let load = beside(bench, label("load (ms)"), |side| {
        let (readings, seconds) = if side == Contender::Settee {
            store = bench.folder()?;
            ingest(store.path(), &file)?
        } else {
            database = bench.folder()?;
            duckdb.load(database.path()).map(|load| (load.readings, load.seconds))?
        };
        ensure!(readings == input.readings, "{side} stored {readings} readings of {}", input.readings);
        Ok(seconds)
    })?;
    let (store, database) = (store.path(), database.path());
    let size =
        |dir| kernel::folder_bytes(dir).map(|bytes| Figure::from(bytes as f64 / input.readings as f64));
    let sizes = Figures::from([(Contender::Settee, size(store)?), (Contender::Duckdb, size(database)?)]);

    let expected = duckdb.sum(database)?.sum;
    let sum = beside(bench, label("sum one field (ms)"), |side| {
        if side == Contender::Duckdb {
            return Ok(duckdb.sum(database)?.seconds);
        }
        let (printed, seconds) = timed(|| output(program.plain_command(store).args(["query", SUM])))?;
        let sum: f64 = serde_json::from_slice(&printed)?;
        ensure!((sum / expected - 1.0).abs() < 1e-9, "Settee's sum is {sum}, and DuckDB's {expected}");
        Ok(seconds)
    })?;

    let printed = files.path().join("printed");
    let print = beside(bench, label("print as JSON Lines (ms)"), |side| {
        let seconds = match side {
            Contender::Settee => print_to(program.plain_command(store).arg("read"), &printed)?,
            _ => duckdb.print(database, &printed)?.seconds,
        };
        let lines = BufReader::new(File::open(&printed)?).split(b'\n').count();
        ensure!(lines == input.readings, "{side} printed {lines} readings of {}", input.readings);
        std::fs::remove_file(&printed)?;
        Ok(seconds)
    })?;

    let own = |work, measure: &dyn Fn() -> Result<f64>| {
        bench.medians(&label(work), &[Contender::Settee], |_, _| Ok((measure()? * 1e3).into()))
    };
    let at_a_tenth = own("load a tenth (ms)", &|| Ok(ingest(bench.folder()?.path(), &tenth)?.1))?;
    let again = own("load again (ms)", &|| {
        let (stored, seconds) = ingest(store, &file)?;
        ensure!(stored == 0, "{stored} repeats were stored");
        Ok(seconds)
    })?;
    let heap = kernel::watch(program.ingest_command(bench.folder()?.path(), &file))?.heap_bytes;
    Ok(vec![
        Row { at_a_tenth, ..load },
        Row::new(label("load again, storing nothing (ms)"), again, Target::None),
        Row::settee_only(label("peak heap of the load (MB)"), heap as f64 / 1e6, Target::None),
        Row::new(label("bytes a reading"), sizes, Target::Time(1.0, Contender::Duckdb)),
        sum,
        print,
    ])
}

fn print_to(command: &mut Command, file: &Path) -> Result<f64> {
    Ok(timed(|| output(command.stdout(File::create(file)?)))?.1)
}

//! `settee migrate` of a fleet's old documents, against `settee ingest` of the same readings.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use settee::lab::Fleet;

use crate::bench::{Bench, generate};
use crate::kernel::{self, Usage};
use crate::report::{Figure, Row, Target};

const COLLECTION: &str = "devices";

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let fleet = Fleet { days: bench.args.migrate_days, ..bench.args.generated_fleet() };
    let readings: u64 = fleet.roster().iter().map(|unit| unit.readings).sum();
    let (program, files, old) = (bench.program()?, bench.folder()?, bench.folder()?);
    import(bench, &fleet, old.path())?;
    let lines = generate(&fleet, files.path())?;
    let run = |mut command: Command| -> Result<Usage> {
        let summary = files.path().join("summary.json");
        command.stdout(File::create(&summary)?);
        let usage = kernel::watch(command)?;
        let summary: serde_json::Value = serde_json::from_slice(&fs::read(summary)?)?;
        ensure!(summary["readings"] == readings, "{summary} should count {readings} readings");
        Ok(usage)
    };

    let (mut ingests, mut migrations, mut heap_bytes) = (Vec::new(), Vec::new(), 0);
    for _ in 0..bench.args.repeats {
        let ingest = run(program.ingest_command(bench.folder()?.path(), &lines))?;
        let copy = bench.folder()?;
        for file in fs::read_dir(old.path())? {
            let file = file?;
            fs::copy(file.path(), copy.path().join(file.file_name()))?;
        }
        kernel::sync_folder(copy.path())?;
        let mut command = program.command(copy.path());
        command.args(["migrate", COLLECTION]);
        let migration = run(command)?;
        eprintln!("Ingest {:.2} s, migration {:.2} s", ingest.seconds, migration.seconds);
        ingests.push(Figure::from(ingest.seconds));
        migrations.push(Figure::from(migration.seconds));
        heap_bytes = heap_bytes.max(migration.heap_bytes);
    }
    let [ingest, migration] = [ingests, migrations].map(|runs| Figure::median(runs).value);
    let (days, millions) = (fleet.days, readings as f64 / 1e6);
    Ok(vec![
        Row::settee_only(format!("Ingest {days} days (million readings/s)"), millions / ingest, Target::None),
        Row::settee_only(
            format!("Migrate {days} days (million readings/s)"),
            millions / migration,
            Target::None,
        ),
        Row::settee_only("Migration's time ÷ ingest's", migration / ingest, Target::AtMost(2.0)),
        Row::settee_only("Peak heap during migration (MB)", heap_bytes as f64 / 1e6, Target::AtMost(256.0)),
    ])
}

/// Fills a store with one document for each unit.
fn import(bench: &Bench, fleet: &Fleet, dir: &Path) -> Result<()> {
    eprintln!("Importing {} days as one document a unit", fleet.days);
    let mut command = bench.program()?.command(dir);
    command.args(["import", "json", "-d", "-", "-f", "lines", "-g", "device::%serial%"]);
    command.args(["--scope-collection-exp", COLLECTION]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.spawn()?;
    let overflow = fleet.write_monoliths_to(child.stdin.take().context("the import has no input")?);
    ensure!(child.wait()?.success(), "{command:?} failed");
    ensure!(overflow?.is_none(), "some documents would pass 20 MiB: pass fewer --migrate-days");
    Ok(())
}

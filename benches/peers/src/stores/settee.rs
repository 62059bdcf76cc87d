//! Settee itself: everything that knows its library or its command line.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use settee::{Collection, Durability, MutateSpec, Options, Series};

use super::{Settings, Store, Visit};
use crate::workload::{Day, Reading};

/// Settee has no mode that keeps its files and never syncs, so it syncs a little more than its peers do.
pub const UNSYNCED: Durability = Durability::Interval(Duration::from_secs(1));

pub struct Settee {
    store: settee::Store,
    series: Series,
    readings: Collection,
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    readings: &'a RawValue,
}

impl Settee {
    pub fn open(dir: &Path, Settings { sync, cache_bytes, .. }: Settings) -> Result<Self> {
        let durability = if sync { Durability::Always } else { UNSYNCED };
        let store = settee::Store::open_with(dir, Options { durability, cache_bytes, ..Options::default() })?;
        let series = Series::open(&store, "default._default")?;
        let readings = store.collection("default._default.readings")?;
        Ok(Self { store, series, readings })
    }
}

impl Store for Settee {
    fn append(&mut self, readings: &[Reading]) -> Result<()> {
        if let [reading] = readings {
            self.series.append(reading.device, reading.json.as_bytes())?;
        } else {
            self.series
                .append_all(readings.iter().map(|reading| (reading.device, reading.json.as_bytes())))?;
        }
        Ok(())
    }

    fn get(&self, key: &str, visit: Visit) -> Result<()> {
        visit(&self.readings.get(key)?.value);
        Ok(())
    }

    fn readings_in(&self, bucket: &str) -> Result<String> {
        Ok(serde_json::from_str::<Document>(bucket)?.readings.get().to_owned())
    }

    fn read_day(&self, day: &Day, visit: Visit) -> Result<()> {
        let mut readings = self.series.read(&day.device, day.times.clone())?;
        while let Some(json) = readings.next_json()? {
            visit(json);
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<()> {
        self.store.flush()?;
        self.store.compact()?;
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.store.close()?)
    }
}

/// An unsynced store whose only item holds an array.
pub struct ArrayItem {
    store: settee::Store,
    items: Collection,
}

impl ArrayItem {
    const KEY: &str = "device::1";

    /// Leaves the item on disk, in a closed store.
    pub fn create(dir: &Path, elements: &[&str]) -> Result<()> {
        let item = Self::open(dir)?;
        item.items.upsert(Self::KEY, Self::document(elements))?;
        item.store.compact()?;
        item.close()
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let store = settee::Store::open_with(dir, Options { durability: UNSYNCED, ..Options::default() })?;
        let items = store.ensure_collection("default._default.devices")?;
        Ok(Self { store, items })
    }

    pub fn append(&self, json: &str) -> Result<()> {
        self.items.mutate_in(Self::KEY, &[MutateSpec::array_append("readings", json)])?;
        Ok(())
    }

    pub fn holds(&self, elements: &[&str]) -> Result<bool> {
        Ok(self.items.get(Self::KEY)?.value == Self::document(elements))
    }

    /// Moves the changes out of the log first, so that what they cost there is counted too.
    pub fn close(self) -> Result<()> {
        self.store.flush()?;
        Ok(self.store.close()?)
    }

    fn document(elements: &[&str]) -> String {
        format!(r#"{{"serial":"1","readings":[{}],"firmware":"2.4.1"}}"#, elements.join(","))
    }
}

/// The `settee` command.
pub struct Program(pub PathBuf);

#[derive(Deserialize)]
struct IngestSummary {
    readings: usize,
}

impl Program {
    /// Makes a release build of the checkout that this package is in.
    pub fn build() -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut cargo = Command::new(env!("CARGO"));
        output(cargo.current_dir(&root).args([
            "build",
            "--release",
            "--bin",
            "settee",
            "--target-dir",
            "target",
        ]))?;
        Ok(Self(root.join("target/release/settee")))
    }

    pub fn ingest_command(&self, dir: &Path, file: &Path) -> Command {
        let mut command = self.command(dir);
        command.arg("ingest").arg(file).stdout(Stdio::null());
        command
    }

    /// Returns how many readings were stored.
    pub fn ingest(&self, dir: &Path, file: &Path) -> Result<usize> {
        let summary = output(self.ingest_command(dir, file).stdout(Stdio::piped()))?;
        Ok(serde_json::from_slice::<IngestSummary>(&summary)?.readings)
    }

    pub fn compact(&self, dir: &Path) -> Result<()> {
        output(self.command(dir).arg("compact")).map(drop)
    }

    /// The program on the store in `dir`, printing JSON.
    pub fn command(&self, dir: &Path) -> Command {
        let mut command = self.plain_command(dir);
        command.arg("--json");
        command
    }

    pub fn plain_command(&self, dir: &Path) -> Command {
        let mut command = Command::new(&self.0);
        // Servers and their clients all keep to the default login.
        command.arg("--data").arg(dir).env_remove("CB_USERNAME").env_remove("CB_PASSWORD");
        command
    }
}

/// What `command`, which must succeed, prints.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(output.stdout)
}

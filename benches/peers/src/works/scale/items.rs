//! Small documents with random UUIDs for keys, and loading them into Settee and RocksDB.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::Result;

use crate::bench::Bench;
use crate::kernel;
use crate::report::{Figures, Row, Target};
use crate::stores::rocksdb::Rocksdb;
use crate::stores::{BATCH, Contender};

/// Where in each body its key is.
const KEY: Range<usize> = 7..43;
const PLANS: [&str; 4] = ["free", "basic", "team", "enterprise"];

pub struct Items {
    /// JSON Lines.
    text: String,
    /// Where each line starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Items {
    pub fn generate(count: usize) -> Result<Self> {
        eprintln!("Generating {count} items");
        let mut rng = fastrand::Rng::with_seed(1);
        let mut items = Self { text: String::new(), bounds: vec![0] };
        let mut id = uuid::Uuid::encode_buffer();
        for _ in 0..count {
            let uuid = uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes()).into_uuid();
            writeln!(
                items.text,
                r#"{{"id":"{}","user":{},"plan":"{}","score":{}.{},"active":{},"created":{}}}"#,
                uuid.hyphenated().encode_lower(&mut id),
                rng.u32(..5_000_000),
                PLANS[rng.usize(..PLANS.len())],
                rng.u32(..1000),
                rng.u32(..10),
                rng.bool(),
                rng.u32(1_700_000_000..1_800_000_000),
            )?;
            items.bounds.push(items.text.len());
        }
        Ok(items)
    }

    /// Imports the first `count` into `dir`, and puts them into a RocksDB that is then deleted.
    pub fn load(&self, bench: &Bench, count: usize, dir: &Path) -> Result<Vec<Row>> {
        let import = self.import(bench, count, dir)?;
        let beside = |is_bulk| -> Result<Figures> {
            let mut seconds = Figures::from([(Contender::Settee, import.seconds.into())]);
            if bench.contenders(|_| true).contains(&Contender::Rocksdb) {
                seconds.insert(Contender::Rocksdb, self.put(count, bench.folder()?.path(), is_bulk)?.into());
            }
            Ok(seconds)
        };
        Ok(vec![
            Row::new("load, durable at the end (s)", beside(false)?, Target::Time(2.0, Contender::Rocksdb)),
            Row::new("load, with RocksDB set for a bulk load (s)", beside(true)?, Target::None),
            Row::settee_only("growth of the import's time (s)", import.seconds, Target::Linear),
            Row::settee_only("peak heap of the import (MB)", import.heap_bytes as f64 / 1e6, Target::Linear),
        ])
    }

    fn import(&self, bench: &Bench, count: usize, dir: &Path) -> Result<kernel::Usage> {
        let folder = bench.folder()?;
        let path = folder.path().join("items.jsonl");
        let mut file = File::create(&path)?;
        file.write_all(&self.text.as_bytes()[..self.bounds[count]])?;
        file.sync_all()?;
        let mut command = bench.program()?.command(dir);
        command.args(["import", "json", "-f", "lines", "-g", "%id%", "-d"]).arg(path).stdout(Stdio::null());
        kernel::watch(command)
    }

    /// The seconds from opening RocksDB until its log is synced.
    fn put(&self, count: usize, dir: &Path, is_bulk: bool) -> Result<f64> {
        let body = |line: &[usize]| &self.text.as_bytes()[line[0]..line[1] - 1];
        let bodies: Vec<&[u8]> = self.bounds[..=count].windows(2).map(body).collect();
        let start = Instant::now();
        let mut store = Rocksdb::open_for_loading(dir, is_bulk)?;
        for batch in bodies.chunks(BATCH) {
            store.put_all(batch.iter().map(|&body| (&body[KEY], body)))?;
        }
        store.sync()?;
        Ok(start.elapsed().as_secs_f64())
    }
}

//! What is measured on each large store, always as a whole `settee` process.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::crash::Crash;
use crate::bench::timed;
use crate::kernel;
use crate::report::{Figure, Row, Target};
use crate::stores::settee::{Program, output};

const PAGE: usize = 1000;
/// Commands that take milliseconds and change nothing are run this often, for their median.
const QUICK_RUNS: usize = 9;
/// How much longer than the first page the last may take and still count as the same.
const SAME_TIME: f64 = 1.25;
const TTL_SECONDS: i64 = 7 * 24 * 3600;

/// A closed store.
pub struct Subject<'a> {
    pub program: &'a Program,
    pub dir: &'a Path,
    pub collection: &'a str,
    /// The command that prints everything.
    pub read_all: &'a [&'a str],
    /// How many items the collection must have, if that is known.
    pub items: Option<usize>,
}

struct Landmarks {
    first: String,
    middle: String,
    before_last_page: String,
    last: String,
}

impl Subject<'_> {
    pub fn measure(&self, crash: &Crash) -> Result<Vec<Row>> {
        let keys = self.landmarks()?;
        let get = || Ok(self.run("get", &[&keys.middle])?.0);
        let clean: Vec<_> = (0..QUICK_RUNS).map(|_| get().map(Figure::from)).collect::<Result<_>>()?;
        let mut rows = vec![at_most("get after a clean stop (ms)", Figure::median(clean).value, 50.0)];
        rows.extend(self.read_everything()?);
        rows.extend(self.pages(&keys)?);

        let idle = crash.strike(self.program, self.dir)?;
        rows.push(at_most("get after kill -9 with a nearly full log (ms)", get()?, 500.0));
        crash.check_survival(self.program, self.dir)?;
        rows.push(at_most("written while idle (bytes)", idle.written_bytes as f64, 0.0));
        rows.push(at_most("CPU while idle (µs)", idle.cpu_nanos as f64 / 1e3, 0.0));
        rows.push(at_most("expire everything (ms)", self.expire(&keys)?, 50.0));
        Ok(rows)
    }

    /// Runs a command on the collection, and returns its milliseconds and what it printed.
    fn run(&self, verb: &str, arguments: &[&str]) -> Result<(f64, String)> {
        let mut command = self.program.plain_command(self.dir);
        command.args([verb, self.collection]).args(arguments);
        let (printed, seconds) = timed(|| output(&mut command))?;
        Ok((seconds * 1e3, String::from_utf8(printed)?))
    }

    fn landmarks(&self) -> Result<Landmarks> {
        let (_, printed) = self.run("keys", &[])?;
        let keys: Vec<&str> = printed.lines().collect();
        let count = keys.len();
        ensure!(self.items.is_none_or(|items| items == count), "the store has {count} keys");
        ensure!(count > PAGE, "{count} keys are too few to page through");
        let [first, middle, before_last_page, last] =
            [0, count / 2, count - 1 - PAGE, count - 1].map(|index| keys[index].to_owned());
        Ok(Landmarks { first, middle, before_last_page, last })
    }

    fn read_everything(&self) -> Result<[Row; 3]> {
        let mut command = self.program.plain_command(self.dir);
        command.args(self.read_all).stdout(Stdio::null());
        let usage = kernel::watch(command)?;
        Ok([
            Row::settee_only("read everything (s)", usage.seconds, Target::Linear),
            at_most("peak heap of reading everything (MB)", usage.heap_bytes as f64 / 1e6, 64.0),
            at_most("peak open files of reading everything", usage.descriptors as f64, 256.0),
        ])
    }

    fn pages(&self, keys: &Landmarks) -> Result<[Row; 3]> {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..QUICK_RUNS {
            for (after, runs) in [&keys.first, &keys.before_last_page].into_iter().zip(&mut runs) {
                let (millis, page) = self.run("keys", &["--after", after, "--limit", &PAGE.to_string()])?;
                ensure!(page.lines().count() == PAGE, "the page after {after} is not full");
                runs.push(Figure::from(millis));
            }
        }
        let [first, last] = runs.map(|runs| Figure::median(runs).value);
        Ok([
            Row::settee_only("first page of keys (ms)", first, Target::None),
            Row::settee_only("last page of keys (ms)", last, Target::None),
            at_most("last page ÷ first page", last / first, SAME_TIME),
        ])
    }

    fn expire(&self, keys: &Landmarks) -> Result<f64> {
        let earliest = Timestamp::now().as_second() + TTL_SECONDS;
        let (millis, _) = self.run("expire", &["--ttl", &format!("{TTL_SECONDS}s")])?;
        let latest = Timestamp::now().as_second() + TTL_SECONDS + 1;
        for key in [&keys.first, &keys.middle, &keys.last] {
            let item: Value = serde_json::from_str(&self.run("get", &[key, "--meta"])?.1)?;
            let expiry = item["meta"]["expiration"].as_i64().context("get --meta printed no expiration")?;
            ensure!((earliest..=latest).contains(&expiry), "{key} expires at {expiry}, not at {earliest}");
        }
        Ok(millis)
    }
}

fn at_most(work: &str, value: f64, most: f64) -> Row {
    Row::settee_only(work, value, Target::AtMost(most))
}

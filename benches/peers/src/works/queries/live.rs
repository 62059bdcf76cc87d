//! The dashboard's queries, while readings go on arriving.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};
use settee::lab::{Fleet, FleetReading};
use settee::{Series, Store};
use walkdir::WalkDir;

use super::data::{HOUR, SCOPE, write_lines};
use super::duckdb::read_readings;
use super::statements::{Blanks, DASHBOARD};
use super::{Queries, median_ms, rows};
use crate::bench::timed;
use crate::report::{Row, Target};

/// How many times as fast as in life the readings arrive.
const SPEED: u32 = 1_000;
/// The first is appended beforehand, so that every query meets readings that are not sealed.
const HOURS: i32 = 3;
const BETWEEN_APPENDS: Duration = Duration::from_millis(10);
const BETWEEN_QUERIES: Duration = Duration::from_millis(50);
const IDLE_ROUNDS: usize = 15;

impl Queries {
    pub(super) fn with_ingest(&mut self) -> Result<Vec<Row>> {
        let (original, dir, end) = (self.data.store()?, self.data.folder()?, self.blanks.end);
        for entry in WalkDir::new(&original).min_depth(1) {
            let entry = entry?;
            let copy = dir.path().join(entry.path().strip_prefix(&original)?);
            if entry.file_type().is_dir() {
                fs::create_dir(copy)?
            } else {
                fs::copy(entry.path(), copy).map(drop)?
            }
        }
        let longer = Fleet { days: self.data.fleet.days + 1.0, ..self.data.fleet.clone() }.readings();
        let later =
            Vec::from_iter(longer.filter(|reading| (end..end + HOUR * HOURS).contains(&reading.time)));
        let (store, hours) = (Store::open(dir.path())?, AtomicI32::new(0));
        let blanks = || Blanks { end: end + HOUR * hours.load(Ordering::Acquire), ..self.blanks.clone() };
        let paced = |goes_on: &dyn Fn(usize) -> bool| {
            let mut times = vec![Vec::new(); DASHBOARD.len()];
            while goes_on(times[0].len()) {
                for (query, times) in DASHBOARD.iter().zip(&mut times) {
                    thread::sleep(BETWEEN_QUERIES);
                    let statement = blanks().fill(query.settee);
                    times.push(timed(|| rows(&store, &statement))?.1);
                }
            }
            anyhow::Ok(Vec::from_iter(times.into_iter().map(median_ms)))
        };
        let idle = paced(&|rounds| rounds < IDLE_ROUNDS)?;

        let series = Series::open(&store, SCOPE)?;
        let append = |readings: &[FleetReading]| {
            series.append_all(readings.iter().map(|reading| (&reading.device, &reading.json)))
        };
        let (first, mut waiting) = later.split_at(later.partition_point(|reading| reading.time < end + HOUR));
        append(first)?;
        hours.store(1, Ordering::Release);
        let (start, count) = (Instant::now(), waiting.len());
        let (busy, rate) = thread::scope(|scope| {
            let ingest = scope.spawn(|| {
                while hours.load(Ordering::Relaxed) < HOURS {
                    thread::sleep(BETWEEN_APPENDS);
                    let now = end + HOUR + start.elapsed() * SPEED;
                    let due;
                    (due, waiting) = waiting.split_at(waiting.partition_point(|reading| reading.time < now));
                    append(due)?;
                    hours.store(HOURS.min(now.duration_since(end).as_hours() as i32), Ordering::Release);
                }
                anyhow::Ok(count as f64 / start.elapsed().as_secs_f64())
            });
            let busy = paced(&|rounds| rounds == 0 || !ingest.is_finished())?;
            anyhow::Ok((busy, ingest.join().map_err(|_| anyhow!("the ingest panicked"))??))
        })?;

        let (blanks, folder) = (blanks(), self.data.folder()?);
        let file = folder.path().join("later.jsonl");
        write_lines(&file, later.iter().map(|reading| &reading.json))?;
        let flat = format!(
            "(FROM by_time UNION ALL SELECT *, date_trunc('hour', ts) FROM {})",
            read_readings(&file)
        );
        let blanks = Blanks { site: super::hottest_site(&store, &blanks)?, ..blanks };
        let mut table = vec![Row::settee_only("Ingest beside the queries, readings/s", rate, Target::None)];
        for ((query, idle), busy) in DASHBOARD.iter().zip(idle).zip(busy) {
            let answer = self.duckdb.answer(&blanks.fill(query.duckdb[0]).replace("{flat}", &flat))?;
            answer
                .check(&rows(&store, &blanks.fill(query.settee))?, query.is_ordered())
                .context(query.name)?;
            let work = format!("`{}` during ingest, ms", query.name);
            table.push(Row::settee_only(work, busy, Target::Within(2.0, idle, "idle")));
        }
        Ok(table)
    }
}

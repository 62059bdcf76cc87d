//! A small fleet to look at. It has reported for two weeks up to now, and goes on doing so.

use std::iter::Peekable;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Fleet, FleetReading};
use crate::series::SeriesError;
use crate::{Collection, Error, MutateSpec, Series, Store, browse};

const UNITS: u32 = 160;
const CHATTY: u32 = 3;
const PAST_DAYS: i64 = 14;
const FUTURE_DAYS: i64 = 365;
const SECONDS_A_DAY: i64 = 86_400;
/// The units that have fallen silent, and how many hours ago.
const SILENT: [(u32, i64); 4] = [(7, 3), (23, 27), (88, 75), (131, 200)];
/// The units that are also kept as one document each, in the collection `monoliths`.
const MONOLITHS: [u32; 4] = [0, 3, 4, 5];
const READINGS_A_BATCH: usize = 8192;
const PAUSE: Duration = Duration::from_secs(1);

/// A fleet that reports to a store until this is dropped.
pub struct Demo {
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Reporter {
    store: Store,
    series: Series,
    monoliths: Collection,
    readings: Peekable<Box<dyn Iterator<Item = FleetReading> + Send>>,
}

impl Demo {
    /// Fills `bucket.scope` with the fleet's past, its rollups and its anomalies. `failed` hears why the fleet has
    /// stopped reporting, if it does.
    pub fn start(
        store: &Store,
        scope: &str,
        failed: impl FnOnce(SeriesError) + Send + 'static,
    ) -> Result<Self, SeriesError> {
        let now = store.time();
        // Temperatures follow the time of day, which is counted from the start.
        let midnight = (now.as_second() / SECONDS_A_DAY - PAST_DAYS) * SECONDS_A_DAY;
        let days = (PAST_DAYS + FUTURE_DAYS) as f64;
        let fleet = Fleet { units: UNITS, chatty: CHATTY, days, ..Fleet::default() };
        let is_heard = move |reading: &FleetReading| {
            let age = now.duration_since(reading.time);
            SILENT
                .iter()
                .all(|&(unit, hours)| unit != reading.unit || age > SignedDuration::from_hours(hours))
        };
        let readings: Box<dyn Iterator<Item = _> + Send> =
            Box::new(fleet.readings_from(Timestamp::from_second(midnight).unwrap_or(now)).filter(is_heard));
        let mut reporter = Reporter {
            store: store.clone(),
            series: Series::open(store, scope)?,
            monoliths: store.ensure_collection(&format!("{scope}.monoliths"))?,
            readings: readings.peekable(),
        };
        let past = reporter.report()?;
        for unit in fleet.roster().iter().filter(|unit| MONOLITHS.contains(&unit.number)) {
            let own = past.iter().filter(|reading| reading.unit == unit.number).map(|reading| &reading.json);
            browse::create(&reporter.monoliths, unit.key().as_bytes(), unit.monolith(now, own).as_bytes())?;
        }
        reporter.series.finish()?;
        store.change_derived(scope, |derived| {
            derived.rollups = vec!["temperature".into()];
            derived.anomaly = Some("temperature > 100".into());
        })?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                if let Err(cause) = reporter.go_on() {
                    return failed(cause);
                }
            }
        });
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Reporter {
    /// Appends the readings that are due, and returns those of the units that have a monolith.
    fn report(&mut self) -> Result<Vec<FleetReading>, SeriesError> {
        // The store's clock may be moved on by months, and the fleet is not to run away with it.
        let (now, mut kept) = (self.store.time().min(Timestamp::now()), Vec::new());
        loop {
            let due = std::iter::from_fn(|| self.readings.next_if(|reading| reading.time <= now));
            let batch = Vec::from_iter(due.take(READINGS_A_BATCH));
            if batch.is_empty() {
                return Ok(kept);
            }
            self.series.append_all(batch.iter().map(|reading| (&reading.device, &reading.json)))?;
            kept.extend(batch.into_iter().filter(|reading| MONOLITHS.contains(&reading.unit)));
        }
    }

    fn go_on(&mut self) -> Result<(), SeriesError> {
        for FleetReading { device, json, .. } in self.report()? {
            let append = [MutateSpec::array_append("readings", json)];
            match self.monoliths.mutate_in(format!("device::{device}"), &append) {
                // It has reached the limit, or is a visitor's now.
                Err(Error::ValueTooLarge { .. } | Error::NotFound | Error::Path { .. }) => {}
                other => _ = other?,
            }
        }
        Ok(())
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

//! `settee read`.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::time::Duration;

use clap::Args;
use settee::formats::TypedTimes;
use settee::series::SeriesError;
use settee::{Error, Series, Store, Timestamp};

use super::arguments::Global;
use super::evicted::{self, Times};
use super::rows::{self, Row};
use super::{Context, Failure, Result, Status, values};

#[derive(Args)]
#[command(after_help = "Examples:
  settee read pump-1 --last 24h
  settee read --site north --from 2026-12-01 --to '2026-12-01 18:00' --tz Europe/Berlin
  settee read --csv > readings.csv")]
pub struct Read {
    /// The devices to read [default: all]
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
    /// Only the devices whose document in `devices` has this site
    #[arg(long, value_name = "S")]
    site: Option<String>,
    /// Only this long up to now, such as 90s, 15m, 24h or 30d
    #[arg(long, value_name = "D", value_parser = values::duration, conflicts_with_all = ["from", "to"])]
    last: Option<Duration>,
    /// From this time on: a date, a date and time, an epoch, now, today, yesterday or '2h ago'
    #[arg(long, value_name = "T")]
    from: Option<String>,
    /// Up to this time, which is left out. A date means the start of that day
    #[arg(long, value_name = "T")]
    to: Option<String>,
    /// The zone of --from and --to, if they have no offset
    #[arg(long, value_name = "ZONE", default_value = "UTC", allow_hyphen_values = true)]
    tz: String,
}

impl Read {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let times = self.times(Timestamp::now())?;
        let mut series = existing_series(&context.store.open()?, global)?;
        // A table or CSV goes over the readings twice, and an ingest may be adding to them.
        series.freeze_local()?;
        let damage = OnceCell::new();
        let (mut devices, mut complaints) = self.choose_devices(&series, &damage)?;
        let is_all = self.devices.is_empty() && self.site.is_none();
        let history = evicted::fetch(&series, (!is_all).then_some(&devices), times, context)?;
        if let Some(history) = &history {
            devices = BTreeSet::from_iter(devices.into_iter().chain(history.fetched_devices()))
                .into_iter()
                .collect();
        }
        let count = rows::stream(global, context, |print| {
            for device in &devices {
                let named = (devices.len() > 1).then_some(device.as_str());
                if let Some(history) = &history {
                    history.read(device, |json| print(Row { json, device: named }))?;
                    continue;
                }
                let (mut printed, mut is_whole) = (0, false);
                if let Some(mut readings) = unless_damaged(series.read(device, times), &damage)? {
                    while let Some(next) = unless_damaged(readings.next_json(), &damage)? {
                        let Some(json) = next else {
                            is_whole = true;
                            break;
                        };
                        print(Row { json, device: named })?;
                        printed += 1;
                    }
                }
                if !is_whole {
                    for reading in series.read_undamaged(device, times)?.skip(printed) {
                        print(Row { json: reading?.json(), device: named })?;
                    }
                }
            }
            Ok(())
        })?;
        complaints.extend(damage.get().map(|cause| format!("readings may be missing, because {cause}")));
        complaints.iter().for_each(|complaint| context.stderr.say(format_args!("error: {complaint}")));
        if count == 0 && complaints.is_empty() {
            context.stderr.say(format_args!("No readings{}", in_words(times)));
        }
        Ok(Status::done_if(complaints.is_empty()))
    }

    fn times(&self, now: Timestamp) -> Result<Times> {
        if let Some(last) = self.last {
            return Ok((
                now.checked_sub(last).map_or(Bound::Unbounded, Bound::Included),
                Bound::Included(now),
            ));
        }
        let typed = TypedTimes::new(&self.tz, now).map_err(|cause| Failure::WrongUsage(cause.to_string()))?;
        let time = |flag: &str, text: &Option<String>| {
            let time = text.as_deref().map(|text| typed.read(text)).transpose();
            time.map_err(|cause| Failure::WrongUsage(format!("{flag}: {cause}")))
        };
        match (time("--from", &self.from)?, time("--to", &self.to)?) {
            (Some(from), Some(to)) if from > to => {
                Err(Failure::WrongUsage(format!("--from ({from}) is after --to ({to})")))
            }
            (from, to) => Ok((
                from.map_or(Bound::Unbounded, Bound::Included),
                to.map_or(Bound::Unbounded, Bound::Excluded),
            )),
        }
    }

    /// The devices to read, in order, and what is wrong with any that were asked for.
    fn choose_devices(
        &self,
        series: &Series,
        damage: &OnceCell<Error>,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let at_site = self.site.as_ref().map(|site| series.devices_at(site)).transpose()?;
        let site = self.site.as_deref().unwrap_or_default();
        let (mut devices, mut complaints) = (Vec::new(), Vec::new());
        if self.devices.is_empty() {
            if at_site.as_ref().is_some_and(Vec::is_empty) {
                complaints.push(format!("no device is at site {site:?}"));
            }
            let all =
                || unless_damaged(series.devices(), damage)?.map_or_else(|| series.undamaged_devices(), Ok);
            devices = at_site.map_or_else(all, Ok)?;
            return Ok((devices, complaints));
        }
        for device in BTreeSet::from_iter(&self.devices) {
            // Whether damage matters is for the read itself to find, which may cover less time.
            let ever = unless_damaged(series.read(device, ..), &OnceCell::new())?;
            let may_be_archived = !series.archived(..)?.is_empty() && series.knows(device)?;
            if ever.is_some_and(|mut readings| readings.next().is_none()) && !may_be_archived {
                complaints.push(format!("device {device:?} has no readings"));
            } else if at_site.as_ref().is_none_or(|at_site| at_site.contains(device)) {
                devices.push(device.clone());
            }
        }
        Ok((devices, complaints))
    }
}

pub fn existing_series(store: &Store, global: &Global) -> Result<Series> {
    match Series::existing(store, global.scope.as_str()) {
        Err(SeriesError::Store(
            Error::BucketNotFound(_) | Error::ScopeNotFound(_) | Error::CollectionNotFound(_),
        )) => Err(Failure::Failed(format!("there are no readings in scope {}", global.scope))),
        found => Ok(found?),
    }
}

/// Keeps the first error about damage for later, so that all that can be read is printed before it.
#[inline]
fn unless_damaged<T>(
    result: Result<T, SeriesError>,
    damage: &OnceCell<Error>,
) -> Result<Option<T>, SeriesError> {
    match result {
        Err(SeriesError::Store(cause @ Error::Damaged { .. })) => {
            damage.get_or_init(|| cause);
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn in_words((from, to): Times) -> String {
    let end = |word, bound| match bound {
        Bound::Included(time) | Bound::Excluded(time) => format!(" {word} {time:.0}"),
        Bound::Unbounded => String::new(),
    };
    end("from", from) + &end("up to", to)
}

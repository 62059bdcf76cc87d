//! `settee series`.

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use settee::series::{Derived, MIN_KEEP, SeriesError};

use super::arguments::Global;
use super::text::counted;
use super::{Context, Failure, Result, Status, progress, rows, values};

#[derive(Args)]
#[command(after_help = "Examples:
  settee series
  settee series --rollup temperature motor.rpm --anomaly 'temperature > 100'
  settee series --no-rollup motor.rpm --no-anomaly
  settee series --keep 30d")]
pub struct Series {
    /// Also keep hourly sums and counts of these fields in `daily`. A field is a SQL++ path
    #[arg(long, value_name = "FIELD", num_args = 1..)]
    rollup: Vec<String>,
    /// Erase the sums of these fields, or of all, for good. `daily` is dropped with the last
    #[arg(long, value_name = "FIELD", num_args = 0..)]
    no_rollup: Option<Vec<String>>,
    /// Keep a copy in `anomalies` of each reading that meets this SQL++ condition, in place of any other
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    anomaly: Option<String>,
    /// Remove the condition, and drop `anomalies`
    #[arg(long, conflicts_with = "anomaly")]
    no_anomaly: bool,
    /// Drop each hour this long after it ends, from now on, unless it has yet to be forwarded or archived
    #[arg(long, value_name = "DURATION|forever", value_parser = keep)]
    keep: Option<Keep>,
}

/// `None` is for ever.
#[derive(Clone, Copy)]
struct Keep(Option<Duration>);

fn keep(text: &str) -> Result<Keep, &'static str> {
    match values::duration(text) {
        Ok(time) if time >= MIN_KEEP => Ok(Keep(Some(time))),
        Ok(_) => Err("readings are dropped by the hour, so keep at least 1h (m is minutes)"),
        Err(_) if text == "forever" => Ok(Keep(None)),
        Err(_) => Err("write a duration such as 12h, 30d or 52w, or forever"),
    }
}

#[derive(Serialize)]
struct Shown {
    scope: String,
    #[serde(flatten)]
    derived: Derived,
    keep_seconds: Option<u64>,
}

impl Series {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let scope = global.scope.as_str();
        let added = Derived { rollups: self.rollup, anomaly: self.anomaly };
        added.validate().map_err(wrong_usage)?;
        let removed = self.no_rollup.iter().flatten().map(|field| Derived::rollup_name(field));
        let removed: Vec<_> = removed.collect::<Result<_, _>>().map_err(wrong_usage)?;
        let is_adding = added != Derived::default();
        let creates = is_adding || matches!(self.keep, Some(Keep(Some(_))));
        let store = if creates { context.store.open_or_create()? } else { context.store.open()? };
        let mut derived = store.derived(scope)?;
        let name = |field: &String| Derived::rollup_name(field).unwrap_or_default();
        if let Some(unknown) =
            removed.iter().find(|it| !derived.rollups.iter().any(|field| name(field) == **it))
        {
            return Err(Failure::Failed(format!("{unknown:?} is not rolled up in scope {scope}")));
        }
        if is_adding || self.no_rollup.is_some() || self.no_anomaly {
            let _spinner = progress::spinner(&context.stderr, "Filling in");
            let changed = store.change_derived(scope, |derived| {
                if self.no_rollup.is_some() {
                    derived.rollups.retain(|field| !removed.is_empty() && !removed.contains(&name(field)));
                }
                derived.rollups.extend(added.rollups);
                derived.anomaly = added.anomaly.or(derived.anomaly.take()).filter(|_| !self.no_anomaly);
            });
            derived = changed.map_err(wrong_usage)?;
        }
        // This comes last, so that what is derived has the hours that go.
        if let Some(Keep(time)) = self.keep {
            let spinner = progress::spinner(&context.stderr, "Dropping old hours");
            let dropped = store.set_keep(scope, time)?;
            drop(spinner);
            if dropped > 0 {
                context.stderr.say(format_args!("Dropped {}", counted(dropped, "hourly bucket")));
            }
        }
        let keep_seconds = store.keep(scope).map(|time| time.as_secs());
        rows::print(global, context, &[Shown { scope: scope.into(), derived, keep_seconds }])?;
        Ok(Status::Done)
    }
}

fn wrong_usage(cause: SeriesError) -> Failure {
    match cause {
        SeriesError::Setting { .. } => Failure::WrongUsage(cause.to_string()),
        _ => cause.into(),
    }
}

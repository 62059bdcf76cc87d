//! `settee profile`.

use clap::Args;
use serde::Serialize;
use settee::lab::bench::words;
use settee::server::profile::{Pattern, Profile as Traffic};

use super::arguments::Global;
use super::rows::{self, Form};
use super::{Context, Failure, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee profile --server http://127.0.0.1:8091
  settee profile --data /var/lib/settee --max-amplification 20 --reset

The server counts from when it starts, in memory, so ask before it stops.")]
pub struct Profile {
    /// Fail if a pattern writes more than N whole-item bytes for each byte that it changes, or if nothing was written
    #[arg(long, value_name = "N", value_parser = ratio)]
    max_amplification: Option<f64>,
    /// Start the profile afresh once it has been read
    #[arg(long)]
    reset: bool,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ratio: &f64| ratio.is_finite() && *ratio >= 1.0)
        .ok_or("write a number, 1 or more")
}

/// The figures, rounded, to fit a terminal.
#[derive(Serialize)]
struct Overview {
    collection: String,
    pattern: String,
    mutations: String,
    changed: String,
    written: String,
    amplification: String,
    largest: String,
    #[serde(rename = "growth/day")]
    growth: String,
    #[serde(rename = "days to 20 MiB")]
    days: String,
    conflicts: String,
}

impl Overview {
    fn of(pattern: &Pattern, scope: &str) -> Self {
        let about = if pattern.sampled { "~" } else { "" };
        Self {
            collection: pattern.collection.strip_prefix(scope).unwrap_or(&pattern.collection).into(),
            pattern: pattern.pattern.clone(),
            mutations: format!("{about}{}", words::count(pattern.mutations)),
            changed: words::bytes(pattern.changed_bytes as f64),
            written: words::bytes(pattern.item_bytes as f64),
            amplification: pattern.amplification.map(words::number).unwrap_or_default(),
            largest: words::bytes(pattern.largest_item_bytes as f64),
            growth: pattern.growth_bytes_per_day.map(words::bytes).unwrap_or_default(),
            days: pattern.days_until_limit.map(words::number).unwrap_or_default(),
            conflicts: words::count(pattern.cas_conflicts),
        }
    }
}

impl Profile {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let traffic = Traffic::of(&context.store.open()?).ok_or_else(|| {
            let advice = "start `settee serve`, run the application, and ask before the server stops";
            Failure::Failed(format!(
                "{} is not being served, so it has no profile; {advice}",
                context.store.dir().display()
            ))
        })?;
        let patterns = if self.reset { traffic.take() } else { traffic.patterns() };
        let printed = if Form::choose(global, context) == Form::Table {
            let scope = format!("{}.", global.scope);
            rows::print(global, context, &Vec::from_iter(patterns.iter().map(|it| Overview::of(it, &scope))))
        } else {
            rows::print(global, context, &patterns)
        };
        for Pattern { pattern, collection, rejected, .. } in patterns.iter().filter(|it| it.rejected > 0) {
            let writes = words::counted(*rejected as f64, "write");
            context
                .stderr
                .say(format_args!("warning: the 20 MiB limit refused {writes} to {pattern} in {collection}"));
        }
        if patterns.iter().any(|pattern| pattern.sampled) {
            context.stderr.say(
                "Some writes came too fast to measure each, so their figures are estimates from a sample",
            );
        }
        if patterns.is_empty() && self.max_amplification.is_none() {
            context.stderr.say("The server has seen no writes yet");
        }
        // The verdict stands even if the reader of the rows has gone.
        match self.max_amplification.map_or(Ok(Status::Done), |most| judge(&patterns, most, context))? {
            Status::Done => printed.map(|()| Status::Done),
            failed => Ok(failed),
        }
    }
}

fn judge(patterns: &[Pattern], most: f64, context: &Context) -> Result<Status> {
    if patterns.iter().all(|pattern| pattern.mutations == 0) {
        return Err(Failure::Failed(
            "the server has seen no writes, so there is no amplification to check".into(),
        ));
    }
    let mut status = Status::Done;
    for Pattern { pattern, collection, amplification, .. } in patterns {
        if let Some(ratio) = amplification.filter(|&ratio| ratio > most) {
            let complaint = format!(
                "{pattern} in {collection} has an amplification of {}, which is over {most}",
                words::number(ratio)
            );
            status = Failure::Failed(complaint).report(&context.stderr);
        }
    }
    Ok(status)
}

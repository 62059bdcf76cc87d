//! What a bench found, and under which conditions.

use serde::Serialize;
use settee_storage::Durability;

use super::figures::{Figures, in_days};
use super::workload::Workload;
use super::{Bench, words};

/// The result of a bench. It serializes as `settee bench --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// The figures of each model that was asked for.
    pub models: Vec<Figures>,
    /// Those of [`Bench::plotted_spans`] that are not among them.
    #[serde(skip)]
    pub plotted: Vec<Figures>,
    /// What they are figures of.
    #[serde(flatten)]
    pub setting: Setting,
}

/// The workload and the conditions of a bench.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The number of devices.
    pub units: usize,
    /// The length of the workload.
    pub days: f64,
    /// The sync mode of the disk figures: `always`, an interval such as `1s`, or `never`.
    pub sync: String,
    /// The cluster that the models ran on, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// See [`Network::round_trip`](super::Network::round_trip).
    pub round_trip_ms: f64,
    /// See [`Network::megabits_a_second`](super::Network::megabits_a_second).
    pub bandwidth_mbit: f64,
    /// See [`Network::blip_rate`](super::Network::blip_rate).
    pub blip_rate: f64,
    /// See [`Network::blip`](super::Network::blip).
    pub blip_ms: f64,
    /// See [`HealthChecks::every`](super::HealthChecks::every).
    pub health_seconds: f64,
    /// See [`HealthChecks::jitter`](super::HealthChecks::jitter).
    pub jitter_seconds: f64,
    /// See [`Bench::seed`].
    pub seed: u64,
    /// The workload in a sentence.
    pub workload: String,
    /// What a reader of the figures has to know, in a sentence or two each.
    pub notes: Vec<String>,
}

impl Setting {
    pub(super) fn new(bench: &Bench, workload: &Workload) -> Self {
        let Bench { network, health, .. } = bench;
        let sync = match bench.durability {
            Durability::Always => "always".into(),
            Durability::Interval(interval) => words::span(interval),
            Durability::Never => "never".into(),
        };
        let checks = match health.every.is_zero() {
            true => "There are no health checks, so each item has one writer.".into(),
            false => format!(
                "A health check runs every {} on its unit's own timer, with {} of jitter.",
                words::span(health.every),
                words::span(health.jitter.min(health.every))
            ),
        };
        let notes = vec![
            "Item bytes are what Couchbase would persist and replicate: the whole item at each mutation, for one \
             copy, before its own compression and its merging of rapid writes."
                .into(),
            match bench.target_name() {
                Some(target) => format!(
                    "The calls were made on {target}, one at a time for each model and with no durability level. \
                     Engine time is their real time, the real network included."
                ),
                None => format!(
                    "Disk bytes are Settee's own, with --sync {sync}. Settee logs only the change, so they say nothing \
                     of Couchbase's."
                ),
            },
            format!(
                "The network is simulated: {} there and back, {} Mbit/s, and {}% of messages held up for {}. {checks}",
                words::span(network.round_trip),
                network.megabits_a_second,
                (network.blip_rate * 100.0) as f32,
                words::span(network.blip)
            ),
        ];
        Self {
            units: workload.units.len(),
            days: in_days(workload.period),
            sync,
            target: bench.target_name(),
            round_trip_ms: network.round_trip.as_secs_f64() * 1e3,
            bandwidth_mbit: network.megabits_a_second,
            blip_rate: network.blip_rate,
            blip_ms: network.blip.as_secs_f64() * 1e3,
            health_seconds: health.every.as_secs_f64(),
            jitter_seconds: health.jitter.min(health.every).as_secs_f64(),
            seed: bench.seed,
            workload: in_words(workload),
            notes,
        }
    }
}

impl Findings {
    /// What was really run, in a sentence or two.
    pub fn sampling(&self) -> String {
        let samples = || self.models.iter().map(|figures| figures.sample);
        let (units, days) = (self.setting.units, self.setting.days);
        let mut parts = Vec::new();
        if let Some(run) = samples().map(|sample| sample.units).min().filter(|&run| run < units) {
            parts.push(format!(
                "{} of the {} units ran",
                words::count(run as u64),
                words::count(units as u64)
            ));
        }
        if let Some(run) = samples().map(|sample| sample.days).reduce(f64::min).filter(|&run| run < days) {
            parts.push(format!("the busiest stopped after {} or more", words::counted(run, "day")));
        }
        if samples().any(|sample| sample.abridged) {
            parts.push("replace made only some of its writes at their full size".into());
        }
        if parts.is_empty() && self.models.iter().any(|figures| figures.is_scaled("disk_bytes_written")) {
            parts.push("the units ran in groups, each with a store of its own".into());
        }
        match parts.is_empty() {
            true => "Everything ran in full. Figures are measured; ~ marks a projection.".into(),
            false => format!(
                "~ marks a scaled figure; the others are measured. To save time, {}.",
                parts.join(", and ")
            ),
        }
    }
}

fn in_words(workload: &Workload) -> String {
    let units = &workload.units;
    let readings: f64 = units.iter().map(|unit| unit.traits.readings as f64).sum();
    let size = words::bytes(units.iter().map(|unit| unit.bytes as f64).sum::<f64>() / readings);
    let mut paces = Vec::new();
    if workload.fleet().is_some() {
        for alike in units.chunk_by(|a, b| a.traits.interval == b.traits.interval).rev() {
            paces.push(format!(
                "{} every {}",
                words::count(alike.len() as u64),
                words::span(alike[0].traits.interval)
            ));
        }
    } else {
        paces.push(format!("recorded from {}", workload.start.strftime("%Y-%m-%d")));
    }
    format!(
        "{} ({}) for {}: {} of about {size}",
        words::counted(units.len() as f64, "unit"),
        paces.join(", "),
        words::counted(in_days(workload.period), "day"),
        words::counted(readings, "reading"),
    )
}

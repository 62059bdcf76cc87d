//! A model's figures for the whole workload, from those of its trials.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use settee_storage::limits::MAX_VALUE_BYTES;

use super::books::{Books, CURVE_STEPS, Sum, Sums};
use super::compression::Codec;
use super::model::Model;
use super::sampling::Group;
use super::trial::{Outcome, UnitOutcome};
use super::workload::{DAY, Unit, Workload};

/// What one model costs. `docs/lab.md` defines each figure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The model.
    #[serde(rename = "name", serialize_with = "as_text")]
    pub model: Model,
    /// How much time a bucket covers.
    pub span_seconds: Option<u64>,
    /// The readings that were stored.
    pub readings: u64,
    /// Their size, each with the comma or line end that follows it.
    pub reading_bytes: u64,
    /// The sum of the item's size after each mutation that stores a reading, in its bucket or its rollup.
    pub item_bytes: u64,
    /// The part of that which is rollups.
    pub rollup_item_bytes: u64,
    /// Item bytes for each reading byte.
    pub amplification: f64,
    /// The health checks that were stored.
    pub health_checks: u64,
    /// The sum of the item's size after each of those.
    pub health_item_bytes: u64,
    /// All requests and replies of both writers.
    pub network_bytes: u64,
    /// What Settee sent to the disk for both writers. A cluster does not tell.
    pub disk_bytes_written: Option<u64>,
    /// Those bytes for each reading byte.
    pub disk_amplification: Option<f64>,
    /// The largest item of any device.
    pub largest_item_bytes: u64,
    /// The largest item of the median device.
    pub typical_item_bytes: u64,
    /// The items at the end.
    pub items: u64,
    /// The writes of either writer that failed their CAS check.
    pub cas_conflicts: u64,
    /// The readings that were refused at 20 MiB.
    pub rejected: u64,
    /// The day, from 1, on which the first item meets 20 MiB, or would at its pace; `None` for never.
    pub limit_day: Option<u64>,
    /// The device whose item met it, if one did.
    pub limit_device: Option<String>,
    /// What is fetched for the median device's last 24 hours.
    pub read_24h_bytes: u64,
    /// The items that are read for the fleet's hourly averages over the last week.
    pub fleet_week_items: u64,
    /// The simulated time from a reading's arrival until it is stored, with the network and retries.
    pub latency_ms: Option<Percentiles>,
    /// Settee's real time for the calls that store one reading.
    pub engine_latency_us: Option<Percentiles>,
    /// What each codec would change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compressed: Vec<Compressed>,
    /// For each figure by name, how it was come by.
    pub basis: BTreeMap<&'static str, Basis>,
    /// How much was really run.
    pub sample: Sample,
    /// How the figures grew.
    #[serde(skip)]
    pub curves: Curves,
}

/// How a figure was come by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// It was seen as it is.
    Measured,
    /// It was multiplied up from a sample, or projected.
    Scaled,
}

/// How much of a workload a model really ran.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    /// The number of units.
    pub units: usize,
    /// The fewest days that any of them ran for.
    pub days: f64,
    /// Whether most writes left the readings out of the document.
    pub abridged: bool,
}

/// The times that half, 95% and 99% of the readings stayed within, and the longest seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "the type's comment says it all")]
pub struct Percentiles {
    pub p50: f32,
    pub p95: f32,
    pub p99: f32,
    pub max: f32,
}

/// A model's figures if each item were compressed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Compressed {
    /// How.
    pub codec: Codec,
    /// See [`Figures::item_bytes`]. Rollups are left as they are.
    pub item_bytes: u64,
    /// See [`Figures::amplification`].
    pub amplification: f64,
    /// See [`Figures::largest_item_bytes`].
    pub largest_item_bytes: u64,
    /// See [`Figures::limit_day`], if the application compresses: the limit is on the size that it sends.
    pub limit_day: Option<u64>,
}

/// Values at the end of each of some equal steps of the workload's time.
#[derive(Clone, Debug, Default)]
pub struct Curves {
    /// The largest item so far.
    pub largest_item_bytes: Vec<f64>,
    /// The item bytes of both writers so far.
    pub all_item_bytes: Vec<f64>,
}

type Trials<'a> = [(&'a Group, Outcome)];

impl Figures {
    pub(super) fn new(model: Model, workload: &Workload, bench: &super::Bench, trials: &Trials) -> Self {
        let codecs = &bench.codecs;
        let sums =
            trials.iter().fold(Sums::default(), |all, (group, it)| all.plus(it.sums, group.readings_each));
        let per_unit =
            trials.iter().fold(Sums::default(), |all, (group, it)| all.plus(it.sums, group.units_each));
        let whole = |value: f64| value.round() as u64;
        let of_readings = |bytes: f64| (100.0 * bytes / sums[Sum::ReadingBytes].max(1.0)).round() / 100.0;
        let item_bytes = sums[Sum::ReadingItemBytes] + sums[Sum::RollupItemBytes];

        let units =
            || trials.iter().flat_map(|(group, it)| it.units.iter().map(|unit| (unit, group.units_each)));
        let median = |value: fn(&UnitOutcome) -> u64| {
            let values = units().map(|(unit, weight)| (value(unit) as f64, weight));
            quantiles(values, [0.5]).map_or(0, |[median]| median as u64)
        };
        let largest_item_bytes = units().map(|(unit, _)| unit.largest_item_bytes).max().unwrap_or(0);
        let first_full = units().filter_map(|(unit, _)| Some((unit.full_at?, &unit.name))).min();
        let limit = match first_full {
            Some((at, _)) => Some(in_days(at)),
            None => model.span().is_none().then(|| projected_limit(workload, trials)),
        };

        let compressed = |(index, &codec): (usize, &Codec)| {
            let bytes = |(group, it): &(&Group, Outcome)| {
                it.sums[Sum::ReadingItemBytes] * it.shrinkage[index].all * group.readings_each
            };
            let item_bytes = trials.iter().map(bytes).sum::<f64>() + sums[Sum::RollupItemBytes];
            let largest = trials.iter().max_by_key(|(_, it)| it.books.readings.largest_item_bytes);
            let share = largest.map_or(1.0, |(_, it)| it.shrinkage[index].largest);
            let is_reached = |day: &f64| model.span().is_none_or(|span| *day < in_days(span));
            Compressed {
                codec,
                item_bytes: whole(item_bytes),
                amplification: of_readings(item_bytes),
                largest_item_bytes: whole(largest_item_bytes as f64 * share),
                limit_day: limit.map(|day| day / share).filter(is_reached).map(day_number),
            }
        };
        let percentiles = |times: fn(&Books) -> &[f32]| {
            let weighted = trials.iter().flat_map(|(group, Outcome { books, sums, .. })| {
                let weight = sums[Sum::Readings] * group.readings_each / times(books).len() as f64;
                times(books).iter().map(move |&time| (f64::from(time), weight))
            });
            let [p50, p95, p99, max] =
                quantiles(weighted, [0.5, 0.95, 0.99, 1.0])?.map(|it| (it as f32 * 100.0).round() / 100.0);
            Some(Percentiles { p50, p95, p99, max })
        };

        let sample = Sample {
            units: trials.iter().map(|(group, _)| group.sample.len()).sum(),
            days: in_days(trials.iter().map(|(_, it)| it.run_time).min().unwrap_or_default()),
            abridged: trials.iter().any(|(_, it)| it.is_abridged),
        };
        let disk_bytes = bench.target_name().is_none().then_some(sums[Sum::DiskBytes]);
        let is_sample =
            trials.iter().any(|(group, it)| group.units_each > 1.0 || it.run_time < workload.period);
        Self {
            model,
            span_seconds: model.span().map(|span| span.as_secs()),
            readings: whole(sums[Sum::Readings]),
            reading_bytes: whole(sums[Sum::ReadingBytes]),
            item_bytes: whole(item_bytes),
            rollup_item_bytes: whole(sums[Sum::RollupItemBytes]),
            amplification: of_readings(item_bytes),
            health_checks: whole(per_unit[Sum::HealthChecks]),
            health_item_bytes: whole(per_unit[Sum::HealthItemBytes]),
            network_bytes: whole(sums[Sum::NetworkBytes]),
            disk_bytes_written: disk_bytes.map(whole),
            disk_amplification: disk_bytes.map(of_readings),
            largest_item_bytes,
            typical_item_bytes: median(|unit| unit.largest_item_bytes),
            items: whole(per_unit[Sum::Items]),
            cas_conflicts: whole(sums[Sum::Conflicts]),
            rejected: whole(sums[Sum::Rejected]),
            limit_day: limit.map(day_number),
            limit_device: first_full.map(|(_, name)| name.clone()),
            read_24h_bytes: median(|unit| unit.read_24h_bytes),
            fleet_week_items: whole(per_unit[Sum::WeekItems]),
            latency_ms: percentiles(|books| &books.latency_millis),
            engine_latency_us: percentiles(|books| &books.engine_micros),
            compressed: codecs.iter().enumerate().map(compressed).collect(),
            basis: basis(
                is_sample,
                sample.abridged || trials.len() > 1,
                limit.is_some() && first_full.is_none(),
                !codecs.is_empty(),
            ),
            sample,
            curves: curves(trials),
        }
    }

    /// Whether the figure with this name in the JSON is scaled.
    pub fn is_scaled(&self, name: &str) -> bool {
        self.basis.get(name) == Some(&Basis::Scaled)
    }
}

/// `is_altered` if the stores did not get what one store for everything would have.
fn basis(
    is_sample: bool,
    is_altered: bool,
    is_projected: bool,
    has_codecs: bool,
) -> BTreeMap<&'static str, Basis> {
    let sizes = ["largest_item_bytes", "typical_item_bytes", "read_24h_bytes"];
    let counts = [
        "readings",
        "reading_bytes",
        "health_checks",
        "items",
        "cas_conflicts",
        "rejected",
        "fleet_week_items",
        "latency_ms",
    ];
    let volumes = [
        "item_bytes",
        "rollup_item_bytes",
        "amplification",
        "health_item_bytes",
        "network_bytes",
        "disk_bytes_written",
        "disk_amplification",
        "engine_latency_us",
    ];
    let kinds: [(&[&'static str], bool); 5] = [
        (&sizes, false),
        (&counts, is_sample),
        (&volumes, is_sample || is_altered),
        (&["limit_day"], is_projected),
        (if has_codecs { &["compressed"] } else { &[] }, true),
    ];
    let marked = |(names, is_scaled): (&[&'static str], bool)| {
        Vec::from_iter(
            names.iter().map(|&name| (name, if is_scaled { Basis::Scaled } else { Basis::Measured })),
        )
    };
    kinds.into_iter().flat_map(marked).collect()
}

/// In days. If no document has had two readings to show its pace, that comes from the units' intervals; and
/// where there is none, from the whole time.
fn projected_limit(workload: &Workload, trials: &Trials) -> f64 {
    let days = trials.iter().filter_map(|(_, it)| it.books.readings.nearest_limit()?.limit_day());
    days.min_by(f64::total_cmp).unwrap_or_else(|| {
        let senders = workload.units.iter().filter(|unit| unit.traits.readings > 0);
        let days = senders.map(|Unit { traits, bytes, .. }| {
            let interval = if traits.interval.is_zero() { workload.period } else { traits.interval };
            in_days(interval) * MAX_VALUE_BYTES as f64 * traits.readings as f64 / *bytes as f64
        });
        days.fold(f64::INFINITY, f64::min)
    })
}

fn curves(trials: &Trials) -> Curves {
    let (mut curves, mut largest, mut total) = (Curves::default(), 0.0_f64, 0.0);
    for step in 0..CURVE_STEPS {
        for (group, Outcome { books, .. }) in trials {
            largest = largest.max(books.largest[step]);
            total += books.item_bytes[step] * group.readings_each;
        }
        curves.largest_item_bytes.push(largest);
        curves.all_item_bytes.push(total);
    }
    curves
}

/// The values that the given shares of the total weight are at or below.
fn quantiles<const N: usize>(
    weighted: impl Iterator<Item = (f64, f64)>,
    shares: [f64; N],
) -> Option<[f64; N]> {
    let mut points = Vec::from_iter(weighted);
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut total = 0.0;
    for (_, weight) in &mut points {
        total += *weight;
        *weight = total;
    }
    let last = points.len().checked_sub(1)?;
    Some(shares.map(|share| points[points.partition_point(|point| point.1 < share * total).min(last)].0))
}

pub(super) fn in_days(time: Duration) -> f64 {
    time.div_duration_f64(DAY)
}

fn day_number(days: f64) -> u64 {
    (days as u64).saturating_add(1)
}

fn as_text<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(model)
}

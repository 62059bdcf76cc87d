//! Chooses the units that are run, and says how many each stands for.

use std::collections::BTreeMap;

use settee_storage::Durability;
use settee_storage::limits::MAX_VALUE_BYTES;

use super::workload::{Unit, Workload};
use super::{Bench, abridged};

/// So many bytes of a reading cost about as much as a call does.
const BYTES_A_JOB: u64 = 1000;
/// A write that waits for its sync, or for a cluster, costs about as much as so many that do not.
const JOBS_A_SYNC: u64 = 40;
/// Recorded units are alike if their numbers of readings, and their mean sizes, are in the same such step of
/// a doubling.
const STEPS_A_DOUBLING: f64 = 2.0;
/// However large the documents, so many runs of whole writes are made in each group.
const MIN_WHOLE_RUNS: u64 = 4;

/// How much work each model may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Up to so many readings and health checks are all run. A sample has about half as many.
    pub jobs: u64,
    /// Up to so many bytes of whole documents are all written by `replace`. A sample has about a third as many.
    pub replaced_bytes: u64,
}

impl Budget {
    /// Everything is run, however long that takes.
    pub const UNLIMITED: Self = Self { jobs: u64::MAX, replaced_bytes: u64::MAX };
}

impl Default for Budget {
    fn default() -> Self {
        Self { jobs: 800_000, replaced_bytes: 2_000_000_000 }
    }
}

/// Some units that are alike, or all that there are.
pub struct Group {
    /// The numbers of those that are run.
    pub sample: Vec<usize>,
    /// The group's units for each in the sample, and its readings for each of the sample's.
    pub units_each: f64,
    pub readings_each: f64,
    /// The sample's part of the whole workload's readings and checks.
    pub share: f64,
    /// If its one unit is over the budget by itself: after how many readings and checks it may be stopped.
    pub enough_jobs: Option<u64>,
    /// If `replace` is to be abridged: the writes of an item from one run of whole ones to the next.
    pub stride: Option<u64>,
}

pub fn groups(bench: &Bench, workload: &Workload) -> Vec<Group> {
    let units = &workload.units;
    let jobs = |&number: &usize| units[number].traits.readings + bench.health.count(units[number].active);
    let waits = bench.durability == Durability::Always || bench.target_name().is_some();
    let syncs = if waits { JOBS_A_SYNC } else { 1 };
    let cost = |number: &usize| (jobs(number) * syncs + units[*number].bytes / BYTES_A_JOB).max(1);
    let everyone = Vec::from_iter(0..units.len());
    let all_jobs: f64 = everyone.iter().map(|number| jobs(number) as f64).sum();
    let is_full = everyone.iter().map(cost).fold(0, u64::saturating_add) <= bench.budget.jobs;
    let classes = if is_full { vec![everyone] } else { classes(workload) };
    let count = classes.len() as u64;
    let allowance = if is_full { u64::MAX } else { bench.budget.jobs / 2 / count };

    let group = |class: Vec<usize>| {
        let mut spent = 0_u64;
        let affordable = class.iter().take_while(|number| {
            spent = spent.saturating_add(cost(number));
            spent <= allowance
        });
        let sample = class[..affordable.count().max(1)].to_vec();
        let readings = |numbers: &[usize]| numbers.iter().map(|&it| units[it].traits.readings).sum::<u64>();
        let is_too_long = workload.fleet().is_some() && cost(&sample[0]) > allowance;
        let enough_jobs = is_too_long
            .then(|| (jobs(&sample[0]) as f64 * allowance as f64 / cost(&sample[0]) as f64) as u64);

        let (writes, bytes) = sample
            .iter()
            .map(|number| replaced(&units[*number], jobs(number)))
            .fold((0.0, 0.0), |(writes, bytes), (more_writes, more_bytes)| {
                (writes + more_writes, bytes + more_bytes)
            });
        let allowed = (bench.budget.replaced_bytes / count) as f64;
        let stride =
            (abridged::RUN as f64 * 3.0 * bytes / allowed).min(writes / MIN_WHOLE_RUNS as f64) as u64;
        Group {
            units_each: class.len() as f64 / sample.len() as f64,
            readings_each: readings(&class) as f64 / readings(&sample).max(1) as f64,
            share: sample.iter().map(|number| jobs(number) as f64).sum::<f64>() / all_jobs,
            sample,
            enough_jobs,
            stride: (bytes > allowed).then_some(stride.max(abridged::RUN)),
        }
    };
    classes.into_iter().map(group).collect()
}

/// About how many writes `replace` makes for a unit until its document is full, and how many bytes it moves
/// in all. A reading that is refused has still fetched the document.
fn replaced(unit: &Unit, jobs: u64) -> (f64, f64) {
    let growing = (MAX_VALUE_BYTES as f64 / unit.bytes as f64).min(1.0);
    let final_size = unit.bytes.min(MAX_VALUE_BYTES as u64) as f64;
    (jobs as f64 * growing, jobs as f64 * final_size * (1.0 - growing / 2.0))
}

/// The units that are alike, each class with those first that stand for it best.
fn classes(workload: &Workload) -> Vec<Vec<usize>> {
    let units = &workload.units;
    let mut senders = Vec::from_iter((0..units.len()).filter(|&number| units[number].traits.readings > 0));
    if workload.fleet().is_some() {
        let same_pace = |&a: &usize, &b: &usize| units[a].traits.interval == units[b].traits.interval;
        return senders.chunk_by(same_pace).map(<[usize]>::to_vec).collect();
    }

    // The largest and the quickest to grow decide the largest item and the day of the limit, so they are run.
    let size = |unit: &Unit| unit.bytes as f64;
    let pace = |unit: &Unit| size(unit) / unit.traits.readings as f64 / unit.traits.interval.as_secs_f64();
    let mut classes = Vec::new();
    for measure in [&size as &dyn Fn(&Unit) -> f64, &pace] {
        let values = senders.iter().map(|&number| measure(&units[number])).enumerate();
        let most = values.filter(|(_, value)| value.is_finite()).max_by(|a, b| a.1.total_cmp(&b.1));
        classes.extend(most.map(|(place, _)| vec![senders.remove(place)]));
    }
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for number in senders {
        let (readings, bytes) = (units[number].traits.readings as f64, size(&units[number]));
        let steps = [readings, bytes / readings].map(|value| (value.log2() * STEPS_A_DOUBLING) as u32);
        alike.entry(steps).or_default().push(number);
    }
    for mut class in alike.into_values() {
        // A single document's cost for each reading goes with its size, so the mean is over readings.
        let total = |value: &dyn Fn(&Unit) -> f64| -> f64 {
            class.iter().map(|&number| value(&units[number]) * units[number].traits.readings as f64).sum()
        };
        let mean = total(&size) / total(&|_| 1.0);
        class.sort_by_key(|&number| (size(&units[number]) - mean).abs() as u64);
        classes.push(class);
    }
    classes
}

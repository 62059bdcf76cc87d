//! Runs one fleet through several document models on the real engine, and says what each costs.
//!
//! `sampling` chooses the units. A `trial` takes each group of them through a model: every `device` runs the
//! model's `steps` in simulated time, against a `target`. `figures` scales what the trials found.
//!
//! ```
//! use settee::lab::Fleet;
//! use settee::lab::bench::{Bench, Model, Workload};
//!
//! let workload = Workload::of_fleet(Fleet { units: 2, chatty: 0, days: 1.0, ..Fleet::default() })?;
//! let bench = Bench { models: vec![Model::Append, Model::HOURLY], ..Bench::default() };
//! let findings = bench.run(&workload, |_, _| std::ops::ControlFlow::Continue(()))?;
//! assert!(findings.models[0].amplification > 10.0 * findings.models[1].amplification);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod abridged;
mod books;
mod compression;
mod conditions;
mod device;
mod disk;
mod engine;
mod figures;
mod findings;
mod model;
#[cfg(feature = "cluster")]
mod remote;
mod report;
mod rollup;
mod sampling;
mod steps;
mod table;
mod target;
mod trial;
mod verdict;
pub mod words;
mod workload;

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{io, panic, thread};

use itertools::Itertools;
use settee_storage::Durability;

pub use compression::Codec;
pub use conditions::{HealthChecks, Network};
use engine::Engine;
pub use figures::{Basis, Compressed, Curves, Figures, Percentiles, Sample};
pub use findings::{Findings, Setting};
pub use model::Model;
pub use sampling::Budget;
use sampling::Group;
pub use table::Line;
use target::Ground;
use trial::{Outcome, Trial};
pub use workload::{Recording, Workload};

use crate::series::SeriesError;

/// Each trial holds a store's memtables and a few large documents.
const MAX_THREADS: usize = 8;
const READINGS_A_REPORT: u64 = 16;

/// Why a bench gave no figures.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BenchError {
    /// There is nothing to run.
    #[error("there are no readings to run through the models")]
    NoReadings,
    /// Even the smallest sample is too large.
    #[error("one unit would send {} a day; the limit is {}", words::bytes(*bytes as f64), words::bytes(*limit as f64))]
    UnitTooBusy {
        /// What it sends in a day.
        bytes: u64,
        /// The most that it may.
        limit: u64,
    },
    /// A bucket's span is not a whole number of minutes, or is too long.
    #[error("a bucket's span is a whole number of minutes, from 1m to 366d")]
    Span,
    /// The caller asked it to stop.
    #[error("stopped before the models had run")]
    Stopped,
    /// There is nowhere to work.
    #[error("cannot make a scratch folder (TMPDIR names the place): {0}")]
    Scratch(io::Error),
    /// A codec failed.
    #[error("cannot compress an item: {0}")]
    Compression(io::Error),
    /// A scratch store failed.
    #[error("in the scratch store: {0}")]
    Store(#[from] settee_storage::Error),
    /// The recorded readings cannot be read back.
    #[error("in the scratch store: {0}")]
    Series(#[from] SeriesError),
    /// The cluster failed.
    #[cfg(feature = "cluster")]
    #[error(transparent)]
    Cluster(#[from] crate::cluster::ClusterError),
}

type Result<T, E = BenchError> = std::result::Result<T, E>;

/// What to compare, and under which conditions.
#[derive(Clone, Debug)]
pub struct Bench {
    /// The models, in the order of their figures.
    pub models: Vec<Model>,
    /// More bucket spans to run, for the report's plot alone.
    pub plotted_spans: Vec<Duration>,
    /// The codecs whose effect is wanted.
    pub codecs: Vec<Codec>,
    /// The simulated network.
    pub network: Network,
    /// The second writer.
    pub health: HealthChecks,
    /// How the scratch stores sync, which changes only the disk bytes and the engine's latency.
    pub durability: Durability,
    /// When to sample.
    pub budget: Budget,
    /// Selects the blips and the jitter.
    pub seed: u64,
    /// A cluster to run on in place of scratch stores, in a collection that is made for the run and then dropped.
    #[cfg(feature = "cluster")]
    pub target: Option<crate::cluster::Upstream>,
}

impl Default for Bench {
    fn default() -> Self {
        Self {
            models: vec![Model::Replace, Model::Append, Model::HOURLY, Model::HourlyRollups],
            plotted_spans: Vec::new(),
            codecs: Vec::new(),
            network: Network::default(),
            health: HealthChecks::default(),
            durability: Durability::Interval(Duration::from_secs(1)),
            budget: Budget::default(),
            seed: 1,
            #[cfg(feature = "cluster")]
            target: None,
        }
    }
}

impl Bench {
    /// Runs the workload through each model, in scratch stores under the system's temporary folder.
    ///
    /// `progress` gets the readings run so far and the most that there will be, and may stop the run.
    pub fn run(
        &self,
        workload: &Workload,
        progress: impl Fn(u64, u64) -> ControlFlow<()> + Sync,
    ) -> Result<Findings> {
        let plotted = self.plotted_spans.iter().map(|&span| Model::Buckets(span));
        let mut models = self.models.clone();
        models.extend(plotted.filter(|model| !self.models.contains(model)));
        models.iter().filter_map(|model| model.span()).try_for_each(Model::check_span)?;

        let groups = sampling::groups(self, workload);
        let trials = Vec::from_iter(models.iter().copied().cartesian_product(&groups));
        let mut outcomes = self.run_on_target(workload, &trials, &progress)?.into_iter();
        let figures = |&model: &Model| {
            Figures::new(model, workload, self, &Vec::from_iter(groups.iter().zip(&mut outcomes)))
        };
        let mut models = Vec::from_iter(models.iter().map(figures));
        let plotted = models.split_off(self.models.len());
        Ok(Findings { models, plotted, setting: Setting::new(self, workload) })
    }

    /// The cluster that it runs on, if any.
    fn target_name(&self) -> Option<String> {
        #[cfg(feature = "cluster")]
        if let Some(upstream) = &self.target {
            return Some(upstream.address().to_string());
        }
        None
    }

    fn run_on_target(
        &self,
        workload: &Workload,
        trials: &[(Model, &Group)],
        progress: &(dyn Fn(u64, u64) -> ControlFlow<()> + Sync),
    ) -> Result<Vec<Outcome>> {
        #[cfg(feature = "cluster")]
        if let Some(upstream) = &self.target {
            let scratch = crate::cluster::Scratch::create(upstream)?;
            let outcomes = self
                .run_trials(workload, trials, progress, |number, _| remote::Remote::open(&scratch, number));
            // That comes first, since it leaves the user something to do.
            return scratch.remove().map_err(BenchError::from).and(outcomes);
        }
        self.run_trials(workload, trials, progress, |_, group| Engine::open(self.durability, group.share))
    }

    fn run_trials<G: Ground>(
        &self,
        workload: &Workload,
        trials: &[(Model, &Group)],
        progress: &(dyn Fn(u64, u64) -> ControlFlow<()> + Sync),
        open: impl Fn(usize, &Group) -> Result<G> + Sync,
    ) -> Result<Vec<Outcome>> {
        let readings =
            |group: &Group| group.sample.iter().map(|&it| workload.units[it].traits.readings).sum::<u64>();
        let total = trials.iter().map(|(_, group)| readings(group)).sum();
        let (taken, done, has_failed) = (AtomicUsize::new(0), AtomicU64::new(0), AtomicBool::new(false));
        let run = |number: usize, &(model, group): &(Model, &Group)| {
            let count = Cell::new(0_u64);
            let tick = || {
                count.set(count.get() + 1);
                let is_stopped = count.get().is_multiple_of(READINGS_A_REPORT)
                    && progress(done.fetch_add(READINGS_A_REPORT, Relaxed), total).is_break();
                if is_stopped || has_failed.load(Relaxed) { Err(BenchError::Stopped) } else { Ok(()) }
            };
            let trial = Trial { bench: self, workload, model, group, tick: &tick };
            let ground =
                if has_failed.load(Relaxed) { Err(BenchError::Stopped) } else { open(number, group) };
            let outcome = ground.and_then(|ground| trial.run(ground));
            done.fetch_add(readings(group) - count.get(), Relaxed);
            outcome.inspect_err(|_| has_failed.store(true, Relaxed))
        };
        let work = || {
            let indexes = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
            Vec::from_iter(indexes.map_while(|index| Some((index, run(index, trials.get(index)?)))))
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut outcomes: Vec<_> = thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            workers
                .into_iter()
                .flat_map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
                .collect()
        });
        // A failure stops the other trials, and is the one to report.
        outcomes.sort_by_key(|(index, outcome)| (matches!(outcome, Err(BenchError::Stopped)), *index));
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

//! `settee bench`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use itertools::Itertools;
use settee::ingest::Plan;
use settee::lab::bench::{
    self, BenchError, Budget, Codec, Findings, HealthChecks, Model, Network, Recording, Workload,
};

use super::arguments::Global;
use super::fleet::FleetOptions;
use super::ingest::{self, Layout};
use super::progress::Progress;
use super::text::{counted, printable};
use super::{Context, Failure, Output, Result, Status, rows, values};

/// What the report plots when no spans are asked for, in minutes.
const PLOTTED_SPANS: [u64; 4] = [15, 60, 6 * 60, 24 * 60];
const LAYOUT_OPTIONS: [&str; 7] = ["device", "device_id", "time", "time_format", "tz", "missing", "decimal"];
const MAX_SPANS: usize = 12;
const TEXT_WIDTH: usize = 100;

#[derive(Args)]
#[command(after_help = "Examples:
  settee bench
  settee bench --units 500 --chatty 0 --interval 10s --days 30 --span 5m,15m,1h --report bench.html
  settee bench --from readings.csv --compress --json
  settee bench --target couchbases://db.example.com/test --user ann --password-file secret.txt

The models run in scratch stores under TMPDIR; --data is not used. Disk figures use --sync 1s unless --sync is given.")]
#[command(group = ArgGroup::new("reading").args(LAYOUT_OPTIONS).multiple(true).requires("from"))]
#[command(mut_arg("sample_bytes", |option| {
    option.default_value("230").help("The bytes that each reading takes with its comma, from 10 up")
}))]
// On a cluster, 60 days of appends to one chatty unit's document would rewrite a terabyte.
#[cfg_attr(feature = "cluster", command(mut_arg("days", |option| {
    option.default_value_if("target", clap::builder::ArgPredicate::IsPresent, "1")
})))]
pub struct Bench {
    /// The models to compare [default: all]
    #[arg(long, value_name = "MODEL,…", value_delimiter = ',')]
    models: Vec<ModelName>,
    /// Bucket sizes to compare as well, such as 15m,1h,1d
    #[arg(long, value_name = "D,…", value_delimiter = ',', value_parser = span)]
    span: Vec<Duration>,
    /// Also show what compressing each item would change [default: with both codecs]
    #[arg(long, value_name = "CODEC,…", value_delimiter = ',', num_args = 0..=1, default_missing_values = ["snappy", "zstd"])]
    compress: Vec<CodecName>,
    /// Also write the figures and their plots as one HTML page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Run on this cluster, in a scratch collection: couchbase[s]://HOST/BUCKET[.SCOPE]. --days then defaults to 1
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "URL")]
    target: Option<String>,
    /// Run every unit, day and byte, however long that takes
    #[arg(long)]
    full: bool,
    #[command(flatten, next_help_heading = "A synthetic fleet")]
    fleet: FleetOptions,
    /// Replay these files or folders, in any format that `ingest` reads; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = "Your own readings")]
    #[arg(conflicts_with_all = ["units", "chatty", "interval", "days", "sample_bytes"])]
    from: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Your own readings")]
    layout: Layout,
    #[command(flatten, next_help_heading = "The second writer and the network")]
    conditions: Conditions,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Conditions {
    /// How often a health check writes to each device's document [default: 5m]
    #[arg(long, value_name = "D|off", value_parser = health)]
    health: Option<Duration>,
    /// The window in which a health check starts. As wide as --health, it is independent of readings [default: 4s]
    #[arg(long, value_name = "D", value_parser = delay)]
    jitter: Option<Duration>,
    /// The network's round-trip time [default: 2ms]
    #[arg(long, value_name = "D", value_parser = delay)]
    rtt: Option<Duration>,
    /// The speed of each writer's link, in Mbit/s
    #[arg(long, value_name = "MBIT", default_value_t = Network::default().megabits_a_second, value_parser = bandwidth)]
    bandwidth: f64,
    /// The share of messages that a network blip holds up
    #[arg(long, value_name = "SHARE", default_value_t = Network::default().blip_rate, value_parser = share)]
    blip_rate: f64,
    /// How long a blip lasts [default: 3s]
    #[arg(long, value_name = "D", value_parser = delay)]
    blip: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ModelName {
    Replace,
    Append,
    Hourly,
    HourlyRollups,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
enum CodecName {
    Snappy,
    Zstd,
}

impl Bench {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let fleet = self.fleet.fleet()?;
        let bench = self.bench(global, context, fleet.seed)?;
        let report = self.report.as_ref().map(|path| context.locate(path));
        if let Some(path) = &report {
            self.check_report(path, context)?;
        }
        // Stopping cleanly is what removes the scratch stores.
        let interrupt = context.catch_interrupt();
        let (workload, is_complete) = match self.from.is_empty() {
            true => (Workload::of_fleet(fleet)?, true),
            false => self.record(context)?,
        };
        let progress = Progress::share(&context.stderr);
        let findings = bench.run(&workload, |done, total| {
            progress.show(done, Some(total));
            interrupt.flow()
        })?;
        drop((progress, workload));

        // First, so that a closed pipe does not cost the report; but its failure must not cost the figures.
        let source = (!self.from.is_empty()).then(|| self.from.iter().map(|file| file.display()).join(", "));
        let write =
            |path: &PathBuf| fs::write(path, findings.to_html(source.as_deref())).map_err(unwritable(path));
        let reported = report.as_ref().map_or(Ok(()), write);
        let printed = match (global.json, global.csv) {
            (true, _) => rows::print(global, context, &[&findings]),
            (_, true) => rows::print(global, context, &findings.models),
            _ => print(&findings, &mut context.stdout),
        };
        reported.and(printed).map(|()| Status::done_if(is_complete))
    }

    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    fn bench(&self, global: &Global, context: &Context, seed: u64) -> Result<bench::Bench> {
        if self.span.len() > MAX_SPANS {
            return Err(Failure::WrongUsage(format!("--span takes at most {MAX_SPANS} sizes")));
        }
        let usual = bench::Bench::default();
        let named = self.models.iter().map(|name| match name {
            ModelName::Replace => Model::Replace,
            ModelName::Append => Model::Append,
            ModelName::Hourly => Model::HOURLY,
            ModelName::HourlyRollups => Model::HourlyRollups,
        });
        let named = if self.models.is_empty() { usual.models } else { named.collect() };
        let codecs = self.compress.iter().unique().map(|name| match name {
            CodecName::Snappy => Codec::Snappy,
            CodecName::Zstd => Codec::Zstd,
        });
        let plotted = PLOTTED_SPANS.map(|minutes| Duration::from_secs(60 * minutes));
        let Conditions { health, jitter, rtt, bandwidth, blip_rate, blip } = self.conditions;
        Ok(bench::Bench {
            models: named
                .into_iter()
                .chain(self.span.iter().map(|&span| Model::Buckets(span)))
                .unique()
                .collect(),
            plotted_spans: if self.report.is_some() && self.span.len() < 2 {
                plotted.into()
            } else {
                Vec::new()
            },
            codecs: codecs.collect(),
            network: Network {
                round_trip: rtt.unwrap_or(usual.network.round_trip),
                megabits_a_second: bandwidth,
                blip_rate,
                blip: blip.unwrap_or(usual.network.blip),
            },
            health: HealthChecks {
                every: health.unwrap_or(usual.health.every),
                jitter: jitter.unwrap_or(usual.health.jitter),
            },
            durability: if global.sync_is_given { global.sync } else { usual.durability },
            budget: if self.full { Budget::UNLIMITED } else { usual.budget },
            seed,
            #[cfg(feature = "cluster")]
            target: self
                .target
                .as_deref()
                .map(|url| super::upstream::named(url, &global.login(), context))
                .transpose()?,
        })
    }

    /// Finds out before the run, and changing nothing, whether the report can be written.
    fn check_report(&self, path: &Path, context: &Context) -> Result<()> {
        let Ok(existing) = fs::canonicalize(path) else {
            return tempfile::tempfile_in(path.parent().unwrap_or(path)).map(drop).map_err(unwritable(path));
        };
        if self.from.iter().any(|file| fs::canonicalize(context.locate(file)).is_ok_and(|it| it == existing))
        {
            return Err(Failure::WrongUsage("--report would overwrite a file that --from reads".into()));
        }
        if existing.is_file() || existing.is_dir() {
            OpenOptions::new().write(true).open(path).map_err(unwritable(path))?;
        }
        Ok(())
    }

    /// Ingests the files into a scratch store. Also says whether every row was read.
    fn record(&self, context: &mut Context) -> Result<(Workload, bool)> {
        let inputs = ingest::inputs(&self.from, context)?;
        let plan = Plan::examine(inputs, &self.layout.clone().options(), Some(context.store.dir()))?;
        ingest::describe(plan.inputs(), &context.stderr);
        let (interrupt, progress) = (context.interrupt.clone(), Progress::bytes(&context.stderr));
        let recording = Recording::new()?;
        let destination = recording.destination(|| interrupt.flow());
        let mut summary =
            plan.run(&destination, &recording.rejects_folder(), |done, total| progress.show(done, total))?;
        drop((progress, destination));

        summary.rejects_file = None;
        ingest::warn(&summary, &context.stderr);
        for (count, noun) in [(summary.rejected, "bad row"), (summary.duplicates, "duplicate")] {
            if count > 0 {
                context.stderr.say(format_args!("Left out {}", counted(count, noun)));
            }
        }
        Ok((Workload::of_recording(recording)?, summary.is_complete()))
    }
}

fn print(findings: &Findings, out: &mut Output) -> Result<()> {
    let width =
        out.terminal.and_then(|terminal| terminal.width).map_or(TEXT_WIDTH, |it| TEXT_WIDTH.min(it.into()));
    let paragraph =
        |out: &mut Output, text: &str| writeln!(out, "{}", textwrap::fill(&printable(text), width));
    paragraph(out, &findings.setting.workload)?;

    let names = Vec::from_iter(findings.models.iter().map(|figures| figures.model.to_string()));
    let table = findings.table();
    let figures = || table.iter().filter(|line| !line.cells.is_empty());
    let label_width = figures().map(|line| line.label.len()).max().unwrap_or(0);
    let widest = |(column, name): (usize, &String)| {
        figures()
            .map(|line| &line.cells[column])
            .chain([name])
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths = Vec::from_iter(names.iter().enumerate().map(widest));
    let row = |label: &str, cells: &[String]| {
        format!(
            "  {label:label_width$}  {}",
            cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).join("  ")
        )
    };
    writeln!(out, "\n{}", row("", &names))?;
    writeln!(out, "{}", row("", &Vec::from_iter(widths.iter().map(|&width| "─".repeat(width)))))?;
    for line in &table {
        writeln!(
            out,
            "{}",
            if line.cells.is_empty() { line.label.clone() } else { row(&line.label, &line.cells) }
        )?;
    }
    writeln!(out)?;
    [findings.sampling()].iter().chain(&findings.setting.notes).try_for_each(|note| paragraph(out, note))?;
    for (place, text) in findings.verdict().iter().enumerate() {
        writeln!(out)?;
        paragraph(out, &format!("{}{text}", if place == 0 { "Verdict. " } else { "" }))?;
    }
    Ok(())
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |cause| Failure::about(format_args!("cannot write {}", path.display()), cause)
}

impl From<BenchError> for Failure {
    fn from(cause: BenchError) -> Self {
        match cause {
            BenchError::UnitTooBusy { .. } | BenchError::Span => Self::WrongUsage(cause.to_string()),
            #[cfg(feature = "cluster")]
            BenchError::Cluster(cause) => cause.into(),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

fn span(text: &str) -> Result<Duration, String> {
    let span = values::duration(text)?;
    Model::check_span(span).map(|()| span).map_err(|cause| cause.to_string())
}

fn health(text: &str) -> Result<Duration, &'static str> {
    if matches!(text, "off" | "0") {
        return Ok(Duration::ZERO);
    }
    let allowed = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
    values::duration(text)
        .ok()
        .filter(|every| allowed.contains(every))
        .ok_or("write off, or a duration from 1s to 366d")
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    let delay = if text == "0" { Some(Duration::ZERO) } else { values::duration(text).ok() };
    delay
        .filter(|delay| *delay <= Duration::from_secs(86_400))
        .ok_or("write a duration of at most a day, such as 20ms or 5s")
}

fn bandwidth(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|speed| (0.001..=1e6).contains(speed))
        .ok_or("write a number from 0.001 to 1000000")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("write a number from 0 to 1, such as 0.01")
}

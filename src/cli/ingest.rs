//! `settee ingest`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde::Serialize;
use settee::Timestamp;
use settee::ingest::{DecimalMark, Description, Device, IngestOptions, Input, InputSummary, Plan, Summary};

use super::arguments::Global;
use super::destination::AnyOwner;
use super::progress::Progress;
use super::rows::{self, Form};
use super::text::counted;
use super::{Context, Failure, Messages, Result, Status};

/// Where in the store's folder bad rows are kept.
const REJECTS_FOLDER: &str = "rejected";
/// How many lines of one kind the summary has at most.
const SHOWN: usize = 10;

#[derive(Args)]
#[command(after_help = "Examples:
  settee ingest readings.csv
  settee ingest logs/ --tz Europe/Berlin --missing -200
  my-logger | settee ingest --device-id roof

Storing a file twice is safe. Bad rows are saved in the store's rejected/ folder.")]
pub struct Ingest {
    /// JSON Lines, a JSON array, CSV, TSV or InfluxDB line protocol, plain or in gzip or zstd; or a folder
    /// of them. None, or -, is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    layout: Layout,
}

/// How to read rows as readings.
#[derive(Args, Clone)]
#[command(about = None, long_about = None)]
pub struct Layout {
    /// The column, tag or dotted JSON path that names the device [default: found, or the file's name]
    #[arg(long, value_name = "FIELD", conflicts_with = "device_id")]
    device: Option<String>,
    /// One device for all rows
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    device_id: Option<String>,
    #[command(flatten)]
    times: TimeFlags,
    /// A value that means "not measured" and is left out; may be repeated
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The decimal mark of a table's numbers [default: found]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
}

#[derive(Args, Clone)]
pub struct TimeFlags {
    /// The time field, or a date field and a time field [default: found]
    #[arg(long, value_name = "FIELD[,FIELD]")]
    pub time: Option<String>,
    /// A strftime pattern; a date order (dmy, mdy, ymd); or a number's unit (s, ms, us, ns, excel)
    #[arg(long, value_name = "F")]
    pub time_format: Option<String>,
    /// The zone of times without an offset, such as Europe/Berlin or -05:00 [default: the header's, or UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub tz: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    Point,
    Comma,
}

#[derive(Serialize)]
struct Totals {
    readings: u64,
    duplicates: u64,
    rejected: u64,
    devices: u64,
    buckets: u64,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
}

impl Ingest {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let inputs = inputs(&self.files, context)?;
        let plan = Plan::examine(inputs, &self.layout.options(), Some(context.store.dir()))?;
        describe(plan.inputs(), &context.stderr);

        let rejects = context.store.dir().join(REJECTS_FOLDER);
        let is_live = plan.total_bytes().is_none();
        let destination = AnyOwner::find(&mut *context.store, global.scope.as_str(), is_live)?;
        let progress = Progress::bytes(&context.stderr);
        let summary = plan.run(&destination, &rejects, |done, total| progress.show(done, total))?;
        drop((progress, destination));

        warn(&summary, &context.stderr);
        if !global.json {
            context.stderr.say(in_words(&summary));
        }
        if Form::choose(global, context) != Form::Table {
            let Summary { readings, duplicates, rejected, devices, buckets, first, last, .. } = summary;
            rows::print(
                global,
                context,
                &[Totals { readings, duplicates, rejected, devices, buckets, first, last }],
            )?;
        }
        Ok(Status::done_if(summary.is_complete()))
    }
}

/// The files, folders and streams that were named.
pub fn inputs(files: &[PathBuf], context: &mut Context) -> Result<Vec<Input>> {
    let dash = Path::new("-");
    let mut files: Vec<&Path> = files.iter().map(PathBuf::as_path).collect();
    if files.is_empty() {
        files.push(dash);
    }
    if files.iter().filter(|&&file| file == dash).count() > 1 {
        return Err(Failure::WrongUsage("standard input (-) can be named only once".into()));
    }
    let input = |file: &Path| {
        let path = context.locate(file);
        if file == dash {
            let stdin = context.take_stdin();
            Input::stdin(context.catch_interrupt().ending(|| Ok(stdin)))
        } else if fs::metadata(&path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            let name = path.to_string_lossy().into_owned();
            Input::Stream {
                name,
                reader: context.catch_interrupt().ending(|| Ok(Box::new(File::open(path)?))),
            }
        } else {
            Input::Path(path)
        }
    };
    Ok(files.into_iter().map(input).collect())
}

impl Layout {
    pub fn options(self) -> IngestOptions {
        IngestOptions {
            device: self.device.map(Device::Field).or(self.device_id.map(Device::Id)),
            time: self.times.time,
            time_format: self.times.time_format,
            zone: self.times.tz,
            missing: self.missing,
            decimal: self.decimal.map(|mark| match mark {
                Mark::Point => DecimalMark::Point,
                Mark::Comma => DecimalMark::Comma,
            }),
        }
    }
}

/// Says how each input is read, with one line for all that are read alike.
pub fn describe(inputs: impl Iterator<Item = InputSummary>, stderr: &Messages) {
    let inputs: Vec<_> = inputs.collect();
    let are_many = inputs.len() > SHOWN;
    let mut groups: Vec<(&Path, u64, String)> = Vec::new();
    for input in &inputs {
        let method = input.description.as_ref().map_or("no rows".into(), |found| method(found, are_many));
        match groups.iter_mut().find(|(.., known)| *known == method) {
            Some((_, others, _)) => *others += 1,
            None => groups.push((&input.name, 0, method)),
        }
    }
    for (name, others, method) in groups {
        let others =
            if others > 0 { format!(" and {}", counted(others, "other file")) } else { String::new() };
        stderr.say(format_args!("{}{others}: {method}", name.display()));
    }
}

fn method(Description { format, device, time_fields, zone, .. }: &Description, are_many: bool) -> String {
    let device = match device {
        Device::Field(field) => format!("device field {field:?}"),
        Device::Id(_) if are_many => "one device a file".into(),
        Device::Id(id) => format!("all of device {id:?}"),
    };
    let time: Vec<_> = time_fields.iter().map(|field| format!("{field:?}")).collect();
    let plural = if time.len() > 1 { "s" } else { "" };
    format!("{format}; {device}; time field{plural} {}; zone {zone}", time.join(" and "))
}

pub fn warn(summary: &Summary, stderr: &Messages) {
    let texts =
        summary.inputs.iter().filter_map(|input| Some((&input.name, input.text_among_numbers.as_ref()?)));
    for (name, text) in texts.clone().take(SHOWN) {
        stderr.say(format_args!("warning: {}: {text}", name.display()));
    }
    if let others @ 1.. = texts.skip(SHOWN).count() {
        stderr.say(format_args!("warning: the same in {}", counted(others as u64, "other file")));
    }
    for input in &summary.inputs {
        if let Some(fault) = &input.fault {
            stderr.say(format_args!("error: {} was not read to its end: {fault}", input.name.display()));
        }
    }
    summary.first_rejects.iter().for_each(|reject| stderr.say(format_args!("rejected: {reject}")));
    if let Some(file) = &summary.rejects_file {
        stderr.say(format_args!("Saved {} in {}", counted(summary.rejected, "rejected row"), file.display()));
    }
}

fn in_words(summary: &Summary) -> String {
    let mut words = format!("Stored {}", counted(summary.readings, "reading"));
    if summary.duplicates > 0 {
        words += &format!(" and skipped {}", counted(summary.duplicates, "duplicate"));
    }
    if let (Some(first), Some(last)) = (summary.first, summary.last) {
        let (devices, buckets) =
            (counted(summary.devices, "device"), counted(summary.buckets, "hourly bucket"));
        words += &format!(": {devices}, {buckets}, {first} to {last}");
    }
    words
}

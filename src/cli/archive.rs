//! `settee archive`.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use settee::Timestamp;
use settee::formats::TypedTimes;
use settee::lake::Location;
use settee::lake::archive::{self, ArchiveError, ArchiveOptions, Summary};

use super::arguments::Global;
use super::progress::Progress;
use super::rows::{self, Form};
use super::{Context, Failure, Result, Status, read, values};

#[derive(Args)]
#[command(after_help = "Examples:
  settee archive /mnt/nas/readings
  settee archive s3://fleet/readings --gateway north-1 --evict --keep-local 7d

S3 is reached with AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")]
pub struct Archive {
    /// A folder, or s3://BUCKET/PREFIX
    url: String,
    /// Then read the files back, and free the local copy of each hour that they hold whole
    #[arg(long)]
    evict: bool,
    /// With --evict, leave the hours of this long up to now in the store as well, such as 36h or 7d
    #[arg(long, value_name = "D", value_parser = values::duration, requires = "evict")]
    keep_local: Option<Duration>,
    /// Only the hours that end by this time: a date, a date and time in UTC or with an offset, or '2d ago'
    #[arg(long, value_name = "T")]
    before: Option<String>,
    /// What this store's files are named after. No other store may use it [default: random, and then kept]
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// The archive's files were moved or copied to URL from here, so look for evicted hours at URL
    #[arg(long, value_name = "OLD_URL")]
    moved_from: Option<String>,
    /// Write nothing, and forget this archive. Its files stay, and hours evicted to it count as empty
    #[arg(long, conflicts_with_all = ["evict", "before", "gateway", "moved_from"])]
    forget: bool,
}

impl Archive {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        if context.remote.is_some() {
            return Err(Failure::WrongUsage("run `settee archive` on the server's own machine".into()));
        }
        let wrong = |cause: &dyn std::fmt::Display| Failure::WrongUsage(format!("--before: {cause}"));
        let typed = TypedTimes::new("UTC", Timestamp::now()).map_err(|cause| wrong(&cause))?;
        let before = self.before.map(|text| typed.read(&text)).transpose().map_err(|cause| wrong(&cause))?;
        let location = locate(&self.url, context)?;
        let moved_from = self.moved_from.map(|url| locate(&url, context)).transpose()?;
        let store = context.store.open()?;
        let series = read::existing_series(&store, global)?;
        let archive = archive::Archive::open(&series, location)?;
        if self.forget {
            return Ok(archive.forget().map(|()| Status::Done)?);
        }
        moved_from.map_or(Ok(()), |old| archive.moved_from(&old.to_string()))?;

        let now = Timestamp::from_nanosecond(store.now().into()).unwrap_or(Timestamp::MAX);
        let kept_from = now.checked_sub(self.keep_local.unwrap_or_default()).unwrap_or(Timestamp::MIN);
        let (bar, interrupt) = (Progress::share(&context.stderr), context.catch_interrupt());
        let summary = archive.run(&ArchiveOptions {
            gateway: self.gateway.as_deref(),
            before,
            evict_before: self.evict.then_some(kept_from),
            progress: Some(&|done, total| {
                bar.show(done as u64, Some(total as u64));
                interrupt.flow()
            }),
        })?;
        drop(bar);

        if Form::choose(global, context) == Form::Table {
            context.stderr.say(in_words(&summary));
        } else {
            rows::print(global, context, &[&summary])?;
        }
        summary.kept.iter().for_each(|kept| context.stderr.say(format_args!("warning: {kept}")));
        if let [first, ..] = &summary.first_left_out[..] {
            let count = summary.left_out;
            context.stderr.say(format_args!(
                "error: left out items that have a bucket's key but no \"readings\" array ({count}), such as {first}"
            ));
        }
        let is_done = summary.kept.iter().all(|kept| kept.reason.is_wait());
        Ok(Status::done_if(is_done && summary.left_out == 0))
    }
}

fn locate(url: &str, context: &Context) -> Result<Location> {
    let path = context.locate(Path::new(url));
    let url = if url.is_empty() || url.contains("://") { url.into() } else { path.to_string_lossy() };
    Location::open_with(&url, || context.s3_settings())
        .map_err(|cause| Failure::WrongUsage(cause.to_string()))
}

fn in_words(summary: &Summary) -> String {
    let count =
        |number: u64, noun| format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" });
    let mut words = match summary.files {
        0 => format!("{} has every closed hour", summary.archive),
        files => format!(
            "Wrote {} ({}) to {}, which {} {}",
            count(files, "file"),
            DecimalBytes(summary.bytes),
            summary.archive,
            if summary.readings < 0 { "lost" } else { "gained" },
            count(summary.readings.unsigned_abs(), "reading"),
        ),
    };
    if summary.open_hours > 0 {
        words += &format!("; left {} for later", count(summary.open_hours, "hour"));
    }
    if summary.evicted_hours > 0 {
        let (hours, freed) = (count(summary.evicted_hours, "hour"), DecimalBytes(summary.bytes_freed));
        words += &format!("; evicted {hours} and freed {freed}");
    }
    words
}

impl From<ArchiveError> for Failure {
    fn from(cause: ArchiveError) -> Self {
        match cause {
            ArchiveError::Series(cause) => cause.into(),
            ArchiveError::BadGateway(_) => Self::WrongUsage(cause.to_string()),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

//! `settee generate`.

use std::io::Write;

use clap::Args;
use settee::lab::Fleet;

use super::arguments::Global;
use super::fleet::FleetOptions;
use super::progress::Progress;
use super::text::counted;
use super::{Context, Failure, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee generate --days 1 | settee ingest
  settee generate --units 50 --interval 5m --days 7 --csv > fleet.csv
  settee generate --units 50 --monolith | settee import json -d - -f lines -g 'device::%serial%'

The default fleet is 15 million readings, or 3.6 GB. The same options always give the same bytes.")]
pub struct Generate {
    #[command(flatten)]
    fleet: FleetOptions,
    /// Print one document for each unit, with its readings in an array, for as long as they fit 20 MiB
    #[arg(long)]
    monolith: bool,
}

/// Shows how much has passed through it.
struct Watched<'a, W> {
    out: W,
    bytes: u64,
    progress: Option<&'a Progress>,
}

impl<W: Write> Write for Watched<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.out.write_all(bytes)?;
        self.bytes += bytes.len() as u64;
        self.progress.inspect(|progress| progress.show(self.bytes, None));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

impl Generate {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let fleet = self.fleet.fleet()?;
        if self.monolith && global.csv {
            return Err(Failure::WrongUsage("choose one of --monolith and --csv".into()));
        }
        let lacks = |what, least| {
            context
                .stderr
                .say(format_args!("warning: a reading of {least} bytes or fewer has no room for {what}"));
        };
        match fleet.sample_bytes.unwrap_or(usize::MAX) {
            ..Fleet::MIN_DATED_BYTES => lacks("its time", Fleet::MIN_DATED_BYTES),
            ..Fleet::MIN_NAMED_BYTES if !self.monolith => lacks("its serial", Fleet::MIN_NAMED_BYTES),
            _ => {}
        }
        let progress = context.stdout.terminal.is_none().then(|| Progress::written(&context.stderr));
        let out = Watched { out: &mut context.stdout, bytes: 0, progress: progress.as_ref() };
        if global.csv {
            fleet.write_csv_to(out)?;
        } else if !self.monolith {
            fleet.write_to(out)?;
        } else if let Some(overflow) = fleet.write_monoliths_to(out)? {
            drop(progress);
            context.stderr.say(format_args!(
                "warning: {} reached the limit of 20 MiB, the first on day {}; left out the {} that came later, \
                 as Couchbase would refuse them",
                counted(overflow.documents, "document"),
                overflow.first.duration_since(Fleet::START).as_hours() / 24 + 1,
                counted(overflow.readings, "reading"),
            ));
        }
        Ok(Status::Done)
    }
}

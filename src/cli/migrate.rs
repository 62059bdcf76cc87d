//! `settee migrate`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use indicatif::HumanDuration;
use serde::Serialize;
use settee::Timestamp;
use settee::series::{Leftover, MigrateOptions, Migrated, Migration};

use super::arguments::Global;
use super::ingest::TimeFlags;
use super::progress::Progress;
use super::rows::{self, Form};
use super::target::CollectionName;
use super::text::{counted, key_word};
use super::{Context, Failure, Messages, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee migrate devices --dry-run
  settee migrate legacy --prefix unit: --array history --time taken --tz Europe/Berlin

A reading leaves its document only once it is on disk in its bucket and has been read back.
It is safe to interrupt this and run it again, and others may write meanwhile.")]
pub struct Migrate {
    #[command(flatten)]
    collection: CollectionName,
    /// The field that holds the readings, with dots if it is nested
    #[arg(long, value_name = "FIELD", default_value_t = MigrateOptions::default().array)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    array: String,
    /// What the documents' keys start with. The rest of a key names the device
    #[arg(long, value_name = "P", allow_hyphen_values = true, default_value_t = MigrateOptions::default().prefix)]
    prefix: String,
    #[command(flatten)]
    times: TimeFlags,
    /// Leave each emptied array in its document, for writers that still append to it
    #[arg(long)]
    keep_array: bool,
    /// Count what would move and what would stay, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Totals {
    documents: u64,
    readings: u64,
    duplicates: u64,
    buckets: u64,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    left: u64,
    arrived: u64,
    skipped: u64,
    without_array: u64,
    other_keys: u64,
    dry_run: bool,
}

impl Migrate {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let TimeFlags { time, time_format, tz } = self.times.clone();
        let migration = Migration::new(MigrateOptions {
            prefix: self.prefix.clone(),
            array: self.array.clone(),
            time,
            time_format,
            zone: tz,
            keep_array: self.keep_array,
            dry_run: self.dry_run,
            ..MigrateOptions::default()
        })
        .map_err(|cause| Failure::WrongUsage(cause.to_string()))?;
        let source = self.collection.open(global, context)?;
        let (interrupt, progress) = (context.catch_interrupt(), Progress::documents(&context.stderr));
        let migrated = migration.run(&source, global.scope.as_str(), |done, total| {
            progress.show(done, Some(total));
            interrupt.flow()
        })?;
        drop(progress);

        self.warn(&migrated, &context.stderr);
        if !global.json {
            context.stderr.say(self.in_words(&migrated));
        }
        if Form::choose(global, context) != Form::Table {
            let Migrated { documents, readings, duplicates, buckets, first, last, .. } = migrated;
            let Migrated { left, arrived, skipped, without_array, other_keys, .. } = migrated;
            let dry_run = self.dry_run;
            #[rustfmt::skip]
            let totals = Totals {
                documents, readings, duplicates, buckets, first, last,
                left, arrived, skipped, without_array, other_keys, dry_run,
            };
            rows::print(global, context, &[totals])?;
        }
        Ok(Status::done_if(migrated.is_complete()))
    }

    fn warn(&self, migrated: &Migrated, stderr: &Messages) {
        for Leftover { key, elements, reason } in &migrated.leftovers {
            stderr.say(match *elements {
                None => format!("skipped: {}: {reason}", key_word(key)),
                Some(1) => format!("left: 1 element in {}: {reason}", key_word(key)),
                Some(count) => {
                    format!("left: {} in {}; the first: {reason}", counted(count, "element"), key_word(key))
                }
            });
        }
        let note = |count: u64, noun: &str, words: std::fmt::Arguments| {
            if count > 0 {
                stderr.say(format_args!("note: {} {words}", counted(count, noun)));
            }
        };
        let Self { array, prefix, .. } = self;
        let untold = migrated.leftover_documents - migrated.leftovers.len() as u64;
        note(untold, "other document", format_args!("with elements left, or skipped"));
        note(
            migrated.without_array,
            "document",
            format_args!("with no {array:?}: migrated already, or --array names another field"),
        );
        note(
            migrated.other_keys,
            "item",
            format_args!("passed over, with a key that is not {prefix}…; see --prefix"),
        );
        note(migrated.arrived, "reading", format_args!("appended meanwhile; the next run will move those"));
        match migrated.max_ttl.filter(|_| migrated.readings > 0) {
            Some(max_ttl) => stderr.say(format_args!(
                "warning: new buckets expire in {}, by the maxTTL of their collection",
                HumanDuration(max_ttl)
            )),
            None => note(
                migrated.expiring,
                "document",
                format_args!(
                    "with an expiry that buckets do not take over; `settee expire readings` sets one"
                ),
            ),
        }
        if migrated.is_interrupted {
            stderr.say("error: interrupted; run the same command again to go on");
        }
    }

    fn in_words(&self, migrated: &Migrated) -> String {
        let verb = if self.dry_run { "Would move" } else { "Moved" };
        let (readings, documents) =
            (counted(migrated.readings, "reading"), counted(migrated.documents, "document"));
        let mut words = format!("{verb} {readings}");
        if migrated.duplicates > 0 {
            words += &format!(", besides {},", counted(migrated.duplicates, "duplicate"));
        }
        words += &format!(" out of {documents}");
        if let (Some(first), Some(last)) = (migrated.first, migrated.last) {
            let fields =
                Vec::from_iter(migrated.time_fields.iter().map(|field| format!("{field:?}"))).join(" or ");
            words +=
                &format!(": {}, {first} to {last} by {fields}", counted(migrated.buckets, "hourly bucket"));
        }
        words
    }
}

//! `settee import`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde::Serialize;
use settee::formats::{ByteCount, Reader};
use settee::transfer::{self, CsvOptions, DocumentFormat, ImportOptions, Imported, TransferError};

use super::arguments::Global;
use super::cluster::{ClusterFlags, Layout};
use super::progress::Progress;
use super::rows::{self, Form};
use super::text::counted;
use super::{Context, Failure, Files, Result, Status};

#[derive(Subcommand)]
pub enum Import {
    /// Store the documents of a JSON file
    #[command(after_help = "Examples:
  settee import json -d file://users.jsonl -f lines -g 'user::%name%'
  settee import json -b travel -d hotels.json.gz -f list -g '#UUID#' --scope-collection-exp inventory.hotels")]
    Json {
        /// How the file holds its documents
        #[arg(short, long)]
        format: Layout,
        /// Pass over this many documents first
        #[arg(long, value_name = "N", default_value = "0")]
        skip_docs: u64,
        /// Then read at most this many
        #[arg(long, value_name = "N")]
        limit_docs: Option<u64>,
        #[command(flatten)]
        common: Common,
    },
    /// Store each row of a CSV file, whose first row names the fields, as a document
    #[command(after_help = "Example:\n  settee import csv -d file://users.csv -g 'user::%id%' --infer-types")]
    Csv {
        /// What is between cells; \t is a tab [default: ,]
        #[arg(long, value_name = "CHAR", value_parser = separator)]
        field_separator: Option<u8>,
        /// Store numbers and booleans as such, and not as strings
        #[arg(long)]
        infer_types: bool,
        /// Leave out empty cells, which are otherwise ""
        #[arg(long)]
        omit_empty: bool,
        /// Pass over this many rows after the header
        #[arg(long, value_name = "N", default_value = "0")]
        skip_rows: u64,
        /// Then read at most this many
        #[arg(long, value_name = "N")]
        limit_rows: Option<u64>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct Common {
    /// The file, plain or in gzip or zstd, as a path or file://PATH. - is standard input
    #[arg(short, long, value_name = "FILE")]
    dataset: PathBuf,
    /// Makes each key of text, %field%, %nested.field%, #MONO_INCR#, #MONO_INCR[100]# and #UUID#
    #[arg(short, long, value_name = "EXPR")]
    generate_key: String,
    /// The mark around a field in an expression
    #[arg(long, value_name = "CHAR", default_value = "%")]
    field_delimiter: char,
    /// The mark around a generator in an expression
    #[arg(long, value_name = "CHAR", default_value = "#")]
    generator_delimiter: char,
    /// Fields to leave out of the stored documents
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',')]
    ignore_fields: Vec<String>,
    /// SCOPE.COLLECTION, or a collection in --scope; either may use %field%
    #[arg(long, value_name = "EXPR", default_value = "_default")]
    scope_collection_exp: String,
    /// Save the documents that are bad or get no key in this file
    #[arg(short, long, value_name = "FILE", alias = "error-log")]
    errors_log: Option<PathBuf>,
    #[arg(long, hide = true)]
    http_cache_directory: Option<OsString>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// The store's owner waits for its guests. If it also feeds this one's input, that might never end.
fn set_stdin_aside(context: &mut Context) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(context.store.dir())?;
    io::copy(&mut context.take_stdin(), &mut file)?;
    file.rewind()?;
    (context.stdin, context.stdin_is_terminal) = (Box::new(file), false);
    Ok(())
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("write one ASCII character other than a quote, or \\t"),
    }
}

#[derive(Serialize)]
struct Totals {
    documents: u64,
    rejected: u64,
}

impl Import {
    pub fn files(&self) -> Files {
        let (Self::Json { common, .. } | Self::Csv { common, .. }) = self;
        Files { input: common.path().map(Path::to_owned), output: common.errors_log.clone(), folder: None }
    }

    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let (format, skip, limit, common) = match self {
            Self::Json { format, skip_docs, limit_docs, common } => {
                (DocumentFormat::Json(format.into()), skip_docs, limit_docs, common)
            }
            Self::Csv { field_separator, infer_types, omit_empty, skip_rows, limit_rows, common } => {
                let options = CsvOptions { separator: field_separator, infer_types, omit_empty };
                (DocumentFormat::Csv(options), skip_rows, limit_rows, common)
            }
        };
        let options = ImportOptions {
            format,
            key: common.generate_key.clone(),
            field_delimiter: common.field_delimiter,
            generator_delimiter: common.generator_delimiter,
            ignored_fields: common.ignore_fields.clone(),
            bucket: common.cluster.bucket(global),
            scope: global.scope.names().1.into(),
            collection: common.scope_collection_exp.clone(),
            skip,
            limit,
        };
        let imported = common.import(&options, global, context)?;
        common.report(&imported, global, context)?;
        Ok(Status::done_if(imported.rejected == 0 && imported.fault.is_none()))
    }
}

impl Common {
    fn import(&self, options: &ImportOptions, global: &Global, context: &mut Context) -> Result<Imported> {
        options.check()?;
        let (dataset, total) = self.open_dataset(global, context)?;
        let bytes_read = ByteCount::default();
        let import =
            transfer::Import::open(bytes_read.watch(dataset), options).map_err(|cause| match cause {
                TransferError::Input(cause) => Failure::about(self.dataset.display(), cause),
                _ => cause.into(),
            })?;
        let store = context.store.open_or_create()?;
        // A pipe may be silent for long, and Ctrl-C must not wait for it.
        let interrupt = if total.is_some() { context.catch_interrupt() } else { context.interrupt.clone() };
        let about_log = |cause| Failure::about("cannot write the errors log", cause);
        let log = self.errors_log.as_ref().map(|path| context.create_file(path));
        let mut log = log.transpose().map_err(about_log)?;
        self.cluster.explain(global, &context.stderr);
        if import.has_constant_key() {
            context
                .stderr
                .say("warning: the key has no %field% or #generator#, so each document replaces the last");
        }
        let progress = Progress::bytes(&context.stderr);
        let imported = import.run(&store, log.as_mut().map(|log| log as &mut dyn Write), |_| {
            progress.show(bytes_read.get(), total);
            interrupt.flow()
        })?;
        log.map_or(Ok(()), |log| log.commit()).map_err(about_log)?;
        Ok(imported)
    }

    /// The dataset's file, unless it is standard input.
    fn path(&self) -> Option<&Path> {
        match self.dataset.to_str() {
            Some("-" | "/dev/stdin" | "file:///dev/stdin") => None,
            text => {
                Some(text.and_then(|text| text.strip_prefix("file://")).map_or(&*self.dataset, Path::new))
            }
        }
    }

    /// Its bytes, and their number if it is a file.
    fn open_dataset(&self, global: &Global, context: &mut Context) -> Result<(Reader, Option<u64>)> {
        if self.dataset.to_str().is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"))
        {
            return Err(Failure::WrongUsage(
                "--dataset takes no URL; pipe it in: curl URL | settee import … -d -".into(),
            ));
        }
        let Some(path) = self.path().filter(|_| context.remote.is_none()) else {
            let mut opened = context.store.open_or_create();
            if global.server.is_none() && context.store.take_owner().is_some() {
                set_stdin_aside(context).map_err(|cause| Failure::about("standard input", cause))?;
                opened = context.store.open_or_create();
            }
            opened?;
            return Ok((context.take_stdin(), None));
        };
        let place = context.locate(path);
        let is_dataset = |log: &PathBuf| match (context.locate(log).canonicalize(), place.canonicalize()) {
            (Ok(log), Ok(dataset)) => log == dataset,
            _ => false,
        };
        if self.errors_log.as_ref().is_some_and(is_dataset) {
            return Err(Failure::WrongUsage("--errors-log would replace the dataset".into()));
        }
        let about_dataset = |cause| Failure::about(path.display(), cause);
        let found = place.metadata().map_err(about_dataset)?;
        // A pipe can be read only once, so it is left to the process that has the store.
        if !found.is_file() && !found.is_dir() {
            context.store.open_or_create()?;
        }
        Ok((Box::new(File::open(place).map_err(about_dataset)?), found.is_file().then_some(found.len())))
    }

    fn report(&self, imported: &Imported, global: &Global, context: &mut Context) -> Result<()> {
        let Imported { documents, rejected, .. } = *imported;
        let stderr = &context.stderr;
        for first in &imported.first_rejected {
            stderr.say(format_args!("rejected: line {}: {}", first.line, first.reason));
        }
        if let Some(fault) = &imported.fault {
            stderr.say(format_args!("error: {} was not read to its end: {fault}", self.dataset.display()));
        }
        let bad = counted(rejected, "document");
        match &self.errors_log {
            _ if rejected == 0 => {}
            Some(log) => stderr.say(format_args!("Rejected {bad}; see {}", log.display())),
            None => stderr.say(format_args!("Rejected {bad}; --errors-log FILE would save each one")),
        }
        if !global.json {
            stderr.say(format_args!("Imported {}", counted(documents, "document")));
        }
        if Form::choose(global, context) != Form::Table {
            rows::print(global, context, &[Totals { documents, rejected }])?;
        }
        Ok(())
    }
}

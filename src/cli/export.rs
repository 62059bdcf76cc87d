//! `settee export`.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::Serialize;
use settee::transfer::{self, ExportOptions, Exported, LeftOut, Selection, TransferError};

use super::arguments::Global;
use super::cluster::{ClusterFlags, Layout};
use super::progress::Progress;
use super::rows::{self, Form};
use super::text::{counted, key_word, printable};
use super::{Context, Failure, Files, Messages, Result, Status};

#[derive(Subcommand)]
pub enum Export {
    /// Write a bucket's JSON documents, as they are at one moment
    #[command(after_help = "Examples:
  settee export json -f lines -o devices.jsonl --include-data _default.devices --include-key id
  settee export json -f list -o all.json --include-key id --scope-field scope --collection-field collection")]
    Json(Json),
}

#[derive(Args)]
pub struct Json {
    /// How the file holds its documents
    #[arg(short, long)]
    format: Layout,
    /// The file, which appears only when it is whole. - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Add each document's key as a field with this name
    #[arg(long, value_name = "NAME")]
    include_key: Option<String>,
    /// Add its scope; needed if there are several
    #[arg(long, value_name = "NAME")]
    scope_field: Option<String>,
    /// Add its collection; needed if there are several
    #[arg(long, value_name = "NAME")]
    collection_field: Option<String>,
    /// Only these scopes and collections
    #[arg(long, value_name = "SCOPE[.COLLECTION],…", value_delimiter = ',', conflicts_with = "exclude_data")]
    include_data: Vec<String>,
    /// All but these
    #[arg(long, value_name = "SCOPE[.COLLECTION],…", value_delimiter = ',')]
    exclude_data: Vec<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
struct Totals {
    documents: u64,
    left_out: u64,
}

impl Export {
    pub fn files(&self) -> Files {
        let Self::Json(command) = self;
        Files { output: (!command.is_to_stdout()).then(|| command.output.clone()), ..Files::default() }
    }

    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let Self::Json(command) = self;
        let export = transfer::Export::open(&*context.store.open()?, &command.options(global))?;
        command.cluster.explain(global, &context.stderr);
        let is_to_stdout = command.is_to_stdout();
        let exported =
            if is_to_stdout { to_stdout(export, context)? } else { command.to_file(export, context)? };

        warn(&exported, &context.stderr);
        let Exported { documents, left_out, .. } = exported;
        if !global.json {
            context.stderr.say(format_args!("Exported {}", counted(documents, "document")));
        }
        if !is_to_stdout && Form::choose(global, context) != Form::Table {
            rows::print(global, context, &[Totals { documents, left_out }])?;
        }
        Ok(Status::done_if(left_out == 0))
    }
}

impl Json {
    fn is_to_stdout(&self) -> bool {
        ["-", "/dev/stdout"].iter().any(|name| self.output.as_os_str() == *name)
    }

    fn options(&self, global: &Global) -> ExportOptions {
        ExportOptions {
            bucket: self.cluster.bucket(global),
            selection: match self.include_data.is_empty() {
                true => Selection::AllBut(self.exclude_data.clone()),
                false => Selection::Only(self.include_data.clone()),
            },
            layout: self.format.into(),
            key_field: self.include_key.clone(),
            scope_field: self.scope_field.clone(),
            collection_field: self.collection_field.clone(),
        }
    }

    fn to_file(&self, export: transfer::Export, context: &Context) -> Result<Exported> {
        let about_file = |cause| Failure::about(self.output.display(), cause);
        let mut file = context.create_file(&self.output).map_err(about_file)?;
        let (progress, interrupt) = (Progress::documents(&context.stderr), context.catch_interrupt());
        let exported = export.run(&mut file, |count| {
            progress.show(count, None);
            interrupt.flow()
        })?;
        file.commit().map_err(about_file)?;
        Ok(exported)
    }
}

fn to_stdout(export: transfer::Export, context: &mut Context) -> Result<Exported> {
    let go_on = |_| ControlFlow::Continue(());
    let exported = match context.stdout.terminal {
        Some(_) => export.run(Harmless(&mut context.stdout), go_on),
        None => export.run(&mut context.stdout, go_on),
    };
    exported.map_err(|cause| match cause {
        TransferError::Output(cause) => cause.into(),
        _ => cause.into(),
    })
}

/// Spells out what could drive a terminal. Each write is of whole characters.
struct Harmless<W>(W);

impl<W: Write> Write for Harmless<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        let lines: Vec<_> = text.split('\n').map(printable).collect();
        self.0.write_all(lines.join("\n").as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

fn warn(exported: &Exported, stderr: &Messages) {
    for (count, what) in [
        (exported.wrapped, "a body that is not an object was wrapped as {\"value\":…}"),
        (exported.name_clashes, "a field had the name of an added one, and only one of the two is kept"),
        (exported.with_metadata, "the expiry or xattrs are not exported"),
    ] {
        if count > 0 {
            stderr.say(format_args!("warning: in {}, {what}", counted(count, "document")));
        }
    }
    for LeftOut { collection, key, reason } in &exported.first_left_out {
        stderr.say(format_args!("left out: {} in {collection}: {reason}", key_word(key)));
    }
    if exported.left_out > 0 {
        let count = counted(exported.left_out, "item");
        stderr.say(format_args!(
            "error: left out {count} that JSON cannot hold; `settee backup` copies everything"
        ));
    }
}

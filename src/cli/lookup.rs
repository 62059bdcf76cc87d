//! `settee lookup`.

use clap::Args;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use settee::{Bytes, LookupSpec, PathError};

use super::arguments::Global;
use super::rows::{self, Form};
use super::target::Target;
use super::{Context, Failure, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee lookup readings reading::pump-1::2026120108 serial 'readings[-1].temperature'
  settee lookup readings reading::pump-1::2026120108 --count readings
  settee lookup devices device::pump-1 --xattr '$document.exptime'")]
pub struct Lookup {
    #[command(flatten)]
    target: Target,
    /// Up to 16 paths, such as a.b[0], readings[-1] or `a.name.with.dots`
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    /// Give true or false for each path, instead of its value
    #[arg(long, conflicts_with = "count")]
    exists: bool,
    /// Give the number of elements or members at each path, instead of its value
    #[arg(long)]
    count: bool,
    /// Look in the xattrs: each path starts with an xattr's name, $document or $XTOC
    #[arg(long)]
    xattr: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    path: &'a str,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Value(Box<RawValue>),
    Error(String),
}

impl Lookup {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let specs: Vec<_> = self.paths.iter().map(|path| self.spec(path)).collect();
        let collection = self.target.collection.open(global, context)?;
        let found =
            collection.lookup_in(self.target.key(), &specs).map_err(|cause| self.target.failure(cause))?;
        let form = Form::choose(global, context);
        let mut answers = Vec::new();
        for (path, found) in self.paths.iter().zip(found.values) {
            let outcome = self.outcome(found, form).map_err(|cause| Failure::about(path, cause))?;
            answers.push(Answer { path, outcome });
        }
        rows::print(global, context, &answers)?;
        let mut status = Status::Done;
        for Answer { path, outcome } in &answers {
            if let Outcome::Error(cause) = outcome {
                status = Failure::about(format_args!("path {path:?}"), cause).report(&context.stderr);
            }
        }
        Ok(status)
    }

    fn spec(&self, path: &str) -> LookupSpec {
        let spec = match (self.exists, self.count) {
            (true, _) => LookupSpec::exists(path),
            (_, true) => LookupSpec::count(path),
            _ => LookupSpec::get(path),
        };
        if self.xattr { spec.xattr() } else { spec }
    }

    fn outcome(&self, found: Result<Bytes, PathError>, form: Form) -> serde_json::Result<Outcome> {
        let value = match found {
            Ok(_) | Err(PathError::NotFound) if self.exists => to_raw_value(&found.is_ok()),
            // As text, an object stays in one cell.
            Ok(json) if form != Form::JsonLines && json.starts_with(b"{") => {
                to_raw_value(&String::from_utf8_lossy(&json))
            }
            Ok(json) => serde_json::from_slice(&json),
            Err(cause) => return Ok(Outcome::Error(cause.to_string())),
        };
        value.map(Outcome::Value)
    }
}

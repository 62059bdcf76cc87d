//! `settee query`: SQL++ from an argument, a file, standard input or a shell.

mod completion;
mod editor;
mod printer;
mod script;
mod session;
mod shell;

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use settee::query::syntax::split;
use settee::query::{Request, Scope, Value};

use self::script::Script;
use self::session::Session;
use super::arguments::Global;
use super::{Context, Failure, Files, Result, Status, values};

#[derive(Args)]
#[command(after_help = r#"Examples:
  settee query "SELECT b.serial, MAX(r.temperature) AS top FROM readings b UNNEST b.readings r GROUP BY b.serial"
  settee query 'SELECT * FROM devices WHERE site = $site' --param 'site="north"'
  settee query --file setup.sql
  settee query"#)]
pub struct Query {
    /// Statements, with semicolons between. With none, standard input is read; on a terminal that is a shell
    statement: Option<String>,
    /// Run the statements in this file, up to the first that fails. `-` is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "statement")]
    file: Option<PathBuf>,
    /// The value of $NAME. May be repeated
    #[arg(long = "param", value_name = "NAME=JSON", value_parser = named_value)]
    named: Vec<(String, Value)>,
    /// The value of $1 or the first ?, and when repeated, of the next
    #[arg(long = "arg", value_name = "JSON", value_parser = json, allow_negative_numbers = true)]
    positional: Vec<Value>,
    /// Stop a statement that runs for longer, such as 30s
    #[arg(long, value_name = "D", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Refuse any statement that would change something
    #[arg(long)]
    read_only: bool,
    /// The most that one statement may hold in memory, such as 200MiB
    #[arg(long, value_name = "SIZE", value_parser = super::values::size, default_value = "1GiB")]
    memory: u64,
    #[cfg(feature = "lake")]
    #[command(flatten)]
    cache: super::external::CacheOption,
}

impl Query {
    pub fn files(&self) -> Files {
        Files { input: self.named_file().map(Path::to_owned), ..Files::default() }
    }

    fn named_file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        #[cfg(feature = "lake")]
        self.cache.apply(context)?;
        let mut session = Session::new(global, self.request(global, context));
        if self.statement.is_none() && self.file.is_none() && context.stdin_is_terminal {
            return shell::run(session, context);
        }
        // If another process has the store, it is to read the input.
        session.look_for_store(context)?;
        let script = self.script(context)?;
        if let Err(failure) = session.prepare_for(&script.text, context) {
            context.stdin = Box::new(Cursor::new(script.text));
            return Err(failure);
        }
        if self.statement.is_some() && split(&script.text).next().is_none() {
            return Err(Failure::WrongUsage("the statement is empty".into()));
        }
        let stop = context.catch_interrupt().flag();
        let status = session.run(&script, &stop, context);
        Ok(session.end(context).max(status?))
    }

    fn request(&self, global: &Global, context: &Context) -> Request {
        let (bucket, scope) = global.scope.names();
        Request {
            positional: self.positional.clone(),
            named: self.named.iter().cloned().collect(),
            scope: Some(Scope { bucket: bucket.into(), scope: scope.into() }),
            bare_buckets: true,
            timeout: self.timeout.filter(|timeout| !timeout.is_zero()),
            memory_limit: self.memory.try_into().unwrap_or(usize::MAX),
            read_only: self.read_only,
            is_remote: context.remote.is_some(),
            folder: Some(context.working_dir.clone()),
            ..Request::new("")
        }
    }

    fn script(&self, context: &mut Context) -> Result<Script> {
        if let Some(text) = &self.statement {
            return Ok(Script { name: None, text: text.clone() });
        }
        let name = self.named_file().map_or("standard input".into(), |path| path.display().to_string());
        let input: Box<dyn Read> = match self.named_file() {
            Some(path) if context.remote.is_none() => Box::new(
                std::fs::File::open(context.locate(path)).map_err(|cause| Failure::about(&name, cause))?,
            ),
            _ => context.take_stdin(),
        };
        Script::read(name, input)
    }
}

fn json(text: &str) -> Result<Value, String> {
    Value::from_json(text)
        .map_err(|_| format!("it is not JSON; a string needs its quotes, as in '{}'", Value::from(text)))
}

fn named_value(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=JSON, such as limit=10")?;
    Ok((name.trim_start_matches(['$', '@']).into(), json(value)?))
}

//! Runs the scripts in `scripts/`, each on a new store that has the bucket `default`, and compares their output.
//! `UPDATE_GOLDENFILES=1` rewrites it.
//!
//! `> statement` runs a statement. `set name=value …` changes later requests: `scope`, `read_only`,
//! `preserve_expiry`, `timeout_ms`, `memory_mib`, and `args` (a JSON array or object). `collection NAME` creates
//! one, `put COLLECTION KEY TEXT` and `get COLLECTION KEY` bypass SQL++, and `advance SECONDS` moves the clock.
//! `plan STATEMENT` shows only how each collection is read.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use goldenscript::Command;
use settee_query::{Columns, Engine, Request, Scope, Sink, Text, Value};
use settee_storage::{ManualClock, Options, Store};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// 2026-12-01T00:00:00Z.
const START: Duration = Duration::from_secs(1_796_083_200);

struct Script {
    store: Store,
    clock: Arc<ManualClock>,
    engine: Engine,
    request: Request,
}

#[derive(Default)]
struct Printer {
    names: Vec<Text>,
    text: Vec<u8>,
    transaction: Option<Text>,
}

impl Sink for Printer {
    fn columns(&mut self, columns: Columns) -> settee_query::Result<()> {
        self.names = columns.names;
        Ok(())
    }

    fn row(&mut self, row: Value) -> settee_query::Result<()> {
        self.transaction = row.field("txid").as_str().map(Text::from);
        if self.transaction.is_none() {
            row.write_json_with(&self.names, &mut self.text);
            self.text.push(b'\n');
        }
        Ok(())
    }
}

impl Script {
    fn statement(&mut self, statement: &str) -> Result<String> {
        let mut printer = Printer::default();
        self.request.statement = statement.into();
        let outcome = self.engine.run(&self.request, &mut printer);
        if printer.transaction.is_some() || ["COMMIT", "ROLLBACK"].contains(&statement) {
            self.request.transaction = printer.transaction;
        }
        let mut text = String::from_utf8(printer.text)?;
        if outcome.mutations > 0 {
            writeln!(text, "changed {}", outcome.mutations)?;
        }
        for (kind, all) in [("warning", outcome.warnings), ("error", outcome.errors)] {
            all.iter().try_for_each(|error| writeln!(text, "{kind} {}: {error}", error.code()))?;
        }
        Ok(text)
    }

    fn sources(&mut self, statement: &str) -> Result<String> {
        fn add(value: &Value, text: &mut String) {
            let (mut fields, inner) = (value.as_object().cloned().unwrap_or_default(), value.as_array());
            if fields.set("keyspace", Value::Missing).is_valued() {
                ["reads", "filter", "~subqueries"]
                    .into_iter()
                    .for_each(|name| _ = fields.set(name, Value::Missing));
                *text += &format!("{}\n", Value::from(fields));
            }
            let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
            inner.into_iter().flatten().chain(fields).for_each(|value| add(value, text));
        }
        self.request.statement = format!("EXPLAIN {statement}");
        let mut text = String::new();
        add(&self.engine.query(&self.request)?.into(), &mut text);
        Ok(text)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let request = &mut self.request;
        match name {
            "scope" => {
                request.scope = value
                    .rsplit_once('.')
                    .map(|(bucket, scope)| Scope { bucket: bucket.into(), scope: scope.into() })
            }
            "read_only" => request.read_only = value.parse()?,
            "preserve_expiry" => request.preserve_expiry = value.parse()?,
            "timeout_ms" => request.timeout = value.parse().ok().map(Duration::from_millis),
            "memory_mib" => request.memory_limit = value.parse::<usize>()? << 20,
            "args" => {
                let arguments = Value::from_json(value)?;
                request.positional = arguments.as_array().map(|all| all.to_vec()).unwrap_or_default();
                let named = arguments.as_object().into_iter().flat_map(|all| all.iter());
                request.named = named.map(|(name, value)| (name.to_string(), value.clone())).collect();
            }
            _ => return Err(format!("unknown setting {name}").into()),
        }
        Ok(())
    }
}

impl goldenscript::Runner for Script {
    fn run(&mut self, command: &Command) -> Result<String> {
        let words: Vec<_> = command.args.iter().map(|argument| argument.value.as_str()).collect();
        match (command.name.as_str(), &words[..]) {
            ("set", _) => command
                .args
                .iter()
                .try_for_each(|it| self.set(it.key.as_deref().unwrap_or_default(), &it.value))?,
            ("collection", [name]) => drop(self.store.ensure_collection(name)?),
            ("put", [name, key, text]) => self.store.ensure_collection(name)?.upsert(key, text).map(drop)?,
            ("get", [name, key]) => {
                return Ok(String::from_utf8(self.store.collection(name)?.get(key)?.value.to_vec())?);
            }
            ("plan", [statement]) => return self.sources(statement),
            ("advance", [seconds]) => self.clock.advance(Duration::from_secs(seconds.parse()?)),
            (statement, []) => return self.statement(statement),
            _ => return Err("unknown command".into()),
        }
        Ok(String::new())
    }
}

#[test]
fn scripts_give_their_output() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let clock = Arc::new(ManualClock::at(START));
        let store = Store::temp_with(Options { clock: clock.clone(), ..Options::default() }).unwrap();
        store.ensure_collection("default._default._default").unwrap();
        let mut script =
            Script { engine: Engine::new(store.clone()), store, clock, request: Request::new("") };
        goldenscript::run(&mut script, &path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}

//! Statements that run one after another, and may share a transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use settee::query::syntax::{self, Container, Definition, Piece, Statement, TransactionStatement, Verb};
use settee::query::{Engine, Error, Outcome, Request, code};
use settee::{DEFAULT_NAME, Store};

use super::printer::Printer;
use super::script::Script;
use crate::cli::arguments::Global;
use crate::cli::text::counted;
use crate::cli::{Context, Failure, Result, Status};

/// How many of a statement's errors are printed.
const MAX_ERRORS: usize = 10;

pub struct Session<'a> {
    global: &'a Global,
    /// What the statements have in common.
    request: Request,
    /// While the folder has no store, an empty one stands in.
    opened: Option<(Store, Engine)>,
    is_stand_in: bool,
    /// Whether to say how each statement went.
    pub is_interactive: bool,
}

impl<'a> Session<'a> {
    pub fn new(global: &'a Global, request: Request) -> Self {
        Self { global, request, opened: None, is_stand_in: true, is_interactive: false }
    }

    pub fn in_transaction(&self) -> bool {
        self.request.transaction.is_some()
    }

    pub fn store(&self) -> Option<&Store> {
        self.opened.as_ref().map(|(store, _)| store)
    }

    pub fn global(&self) -> &Global {
        self.global
    }

    /// Opens the folder's store if there is one.
    pub fn look_for_store(&mut self, context: &mut Context) -> Result<()> {
        if self.is_stand_in {
            match context.store.open() {
                Err(settee::Error::NoStore(_)) => {}
                opened => self.adopt(opened?, false, context),
            }
        }
        Ok(())
    }

    /// Makes sure of a store before any of the statements runs. Only `CREATE` can do anything with an empty one, so
    /// only that creates one.
    pub fn prepare_for(&mut self, text: &str, context: &mut Context) -> Result<()> {
        if self.is_stand_in && !self.request.read_only && !self.in_transaction() {
            let mut statements = syntax::split(text).map_while(|piece| syntax::parse(piece.text).ok());
            if statements.any(|statement| self.creates(&statement).is_some()) {
                self.adopt(context.store.open_or_create()?, false, context);
            }
        }
        if self.opened.is_none() {
            self.adopt(Store::temp()?, true, context);
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "lake"), expect(unused_variables))]
    fn adopt(&mut self, store: Store, is_stand_in: bool, context: &Context) {
        // Its own, so that its transaction and its unused sequence numbers end with it.
        let engine = Engine::new((*store).clone());
        #[cfg(feature = "lake")]
        let engine = engine.with_lake(Arc::new(store.lake().with_s3(context.s3_settings())));
        (self.opened, self.is_stand_in, self.request.transaction) =
            (Some((store, engine)), is_stand_in, None);
    }

    /// If the statement creates something that an empty store can hold: whether that goes into `--scope`.
    fn creates(&self, statement: &Statement) -> Option<bool> {
        let Statement::Define(definition) = statement else { return None };
        let (kind, name) = match &**definition {
            Definition::Container { kind, verb: Verb::Create, name, .. } => (Some(*kind), name),
            Definition::Sequence { verb: Verb::Create, name, .. }
            | Definition::CreateExternal { name, .. }
            | Definition::CreateFunction { name, .. } => (None, name),
            _ => return None,
        };
        let (bucket, scope) = self.global.scope.names();
        let path = &name.parts[..name.parts.len() - 1];
        match (kind, path) {
            (Some(Container::Bucket), _) => Some(false),
            (_, []) => Some(name.namespace.is_none()),
            (Some(Container::Scope), [first]) => (first == bucket && scope == DEFAULT_NAME).then_some(true),
            (_, [first, second]) => (first == bucket && second == scope).then_some(true),
            _ => None,
        }
    }

    /// As other commands do, creates `--scope` when something is first put into it.
    fn create_scope(&self, store: &Store) -> settee::Result<()> {
        let (bucket, scope) = self.global.scope.names();
        store.ensure_collection(&format!("{bucket}.{DEFAULT_NAME}.{DEFAULT_NAME}"))?;
        match store.create_scope(bucket, scope) {
            Err(settee::Error::ScopeExists(_)) => Ok(()),
            created => created,
        }
    }

    /// Runs the statements up to the first that fails. [`Self::prepare_for`] must have seen them.
    pub fn run(&mut self, script: &Script, stop: &Arc<AtomicBool>, context: &mut Context) -> Result<Status> {
        self.request.stop = stop.clone();
        let mut pieces = syntax::split(&script.text).peekable();
        while let Some(piece) = pieces.next() {
            let errors = match self.statement(&piece, context) {
                Err(Failure::ClosedPipe) if pieces.peek().is_some() => {
                    let line = piece.place.line;
                    return Err(Failure::Failed(format!(
                        "the output was closed, so no statement after that on line {line} ran"
                    )));
                }
                errors => errors?,
            };
            errors.iter().take(MAX_ERRORS).for_each(|error| script.report(&piece, error, &context.stderr));
            if errors.len() > MAX_ERRORS {
                context
                    .stderr
                    .say(format_args!("and {}", counted((errors.len() - MAX_ERRORS) as u64, "more error")));
            }
            if self.is_stand_in && errors.iter().any(|error| error.code() == code::NO_KEYSPACE) {
                Failure::from(settee::Error::NoStore(context.store.dir().into())).report(&context.stderr);
            }
            if !errors.is_empty() {
                return Ok(Status::Failed);
            }
        }
        Ok(Status::Done)
    }

    /// Runs one statement, and returns its errors.
    fn statement(&mut self, piece: &Piece, context: &mut Context) -> Result<Vec<Error>> {
        let stopped = |request: &Request| request.stop.load(Ordering::Relaxed);
        let stop_error = || Error::new(code::STOPPED, "the statement was stopped");
        let statement = match syntax::parse(piece.text) {
            Ok(_) if stopped(&self.request) => return Ok(vec![stop_error()]),
            Ok(statement) => statement,
            Err(error) => return Ok(vec![error]),
        };
        let Some((store, engine)) = &self.opened else { return Ok(Vec::new()) };
        if !self.request.read_only && !self.in_transaction() && self.creates(&statement) == Some(true) {
            self.create_scope(store)?;
        }
        self.request.statement = piece.text.into();
        let started = Instant::now();
        let (mut count, mut rows) = (0, Vec::new());
        let Outcome { mutations, mut errors, warnings, .. } = if let Statement::Transaction(_) = statement {
            engine.run(&self.request, &mut rows)
        } else {
            let mut printer = Printer::new(self.global, context);
            let outcome = engine.run(&self.request, &mut printer);
            count = printer.finish(|| stopped(&self.request))?;
            outcome
        };
        if errors.is_empty() && count > 0 && stopped(&self.request) {
            errors.push(stop_error());
        }
        match statement {
            Statement::Transaction(TransactionStatement::Begin) if errors.is_empty() => {
                self.request.transaction =
                    rows.first().and_then(|row| row.field("txid").as_str()).map(Into::into);
            }
            Statement::Transaction(TransactionStatement::Commit | TransactionStatement::Rollback(None)) => {
                self.request.transaction = None;
            }
            _ => {}
        }
        warnings
            .iter()
            .for_each(|warning| context.stderr.say(format_args!("warning: {}", warning.message())));
        let summary = match statement {
            _ if mutations > 0 => format!("{} changed", counted(mutations, "document")),
            _ if !errors.is_empty() => return Ok(errors),
            Statement::Change(_) => "No document changed".into(),
            Statement::Select(_) => counted(count, "row"),
            _ => "Done".into(),
        };
        if self.is_interactive {
            context.stderr.say(format_args!("{summary} in {:.1?}", started.elapsed()));
        } else if mutations > 0 || (context.stderr.terminal.is_some() && count == 0) {
            context.stderr.say(summary);
        }
        Ok(errors)
    }

    /// Fails if a transaction was left open, since its changes are then dropped.
    pub fn end(self, context: &Context) -> Status {
        if self.in_transaction() {
            context.stderr.say("error: the transaction was not committed, so its changes are rolled back");
        }
        Status::done_if(!self.in_transaction())
    }
}

//! The way in: takes a request from text to rows.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use settee_storage::Store;

use crate::bind::{self, Surroundings};
use crate::budget::{Budget, with_stack};
use crate::context::{Context, Freshness};
use crate::counters::Count;
use crate::execute::Runner;
use crate::external::{self, Lake};
use crate::functions::Facts;
use crate::plan::Program;
use crate::prepared::{Prepared, Prepareds};
use crate::syntax::{self, Call, Expr, Statement};
use crate::transaction::{Operation, Staging, Transactions};
use crate::{Columns, Error, Outcome, Request, Result, Sink, Text, Value, code, definitions};

/// Runs SQL++ on a store. It holds the prepared statements and the open transactions, and threads can share it.
pub struct Engine {
    store: Store,
    pub(crate) prepared: Prepareds,
    pub(crate) definitions: definitions::Cache,
    pub(crate) transactions: Transactions,
    pub(crate) background: crate::index::Background,
    held_mib: Arc<AtomicUsize>,
    lake: Option<Arc<dyn Lake>>,
}

impl Engine {
    /// An engine for a store, which it keeps open.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            prepared: Prepareds::default(),
            definitions: Default::default(),
            transactions: Transactions::default(),
            background: Default::default(),
            held_mib: Arc::default(),
            lake: None,
        }
    }

    /// This engine with external collections and `COPY`.
    pub fn with_lake(mut self, lake: Arc<dyn Lake>) -> Self {
        self.lake = Some(lake);
        self
    }

    pub(crate) fn lake(&self) -> Result<&dyn Lake> {
        let lacking = || {
            Error::new(
                code::NOT_SUPPORTED,
                "this build cannot read or write files: it lacks the lake feature",
            )
        };
        self.lake.as_deref().ok_or_else(lacking)
    }

    /// Runs a statement and gathers its rows, or returns its first error.
    pub fn query(&self, request: &Request) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        self.run(request, &mut rows).errors.into_iter().next().map_or(Ok(rows), Err)
    }

    /// Runs a statement, and gives `sink` each row as it is found. It sees every write acknowledged before this call.
    pub fn run(&self, request: &Request, sink: &mut dyn Sink) -> Outcome {
        let facts = self.facts(request);
        let outcome = Mutex::default();
        let run = Run { engine: self, request, facts: &facts, outcome: &outcome };
        let ended = with_stack(|| match &request.prepared {
            Some(name) => run.execute(name, None, sink),
            None => run.first(&syntax::parse(&request.statement)?, sink),
        });
        let mut outcome: Outcome = outcome.into_inner();
        outcome.errors.extend(ended.err());
        Outcome { warnings: facts.warnings.into_inner(), ..outcome }
    }

    /// Does work that no request has asked for.
    pub(crate) fn with_context<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let request = &Request { is_remote: true, ..Request::new("") };
        let run = Run { engine: self, request, facts: &self.facts(request), outcome: &Mutex::default() };
        with_stack(|| work(&run.context(Freshness::none())?))
    }

    fn facts(&self, request: &Request) -> Facts {
        Facts {
            budget: Budget::new(request.timeout, request.memory_limit, request.stop.clone())
                .sharing(self.held_mib.clone()),
            now: jiff::Timestamp::from_nanosecond(self.store.now().into()).unwrap_or_default(),
            store: self.store.clone(),
            user: request.user(),
            warnings: Mutex::default(),
        }
    }
}

#[derive(Clone, Copy)]
struct Run<'a> {
    engine: &'a Engine,
    request: &'a Request,
    facts: &'a Facts,
    outcome: &'a Mutex<Outcome>,
}

impl<'a> Run<'a> {
    /// Runs the request's own statement.
    fn first(self, statement: &Statement, sink: &mut dyn Sink) -> Result<()> {
        if !self.request.auto_execute || !matches!(statement, Statement::Prepare { .. }) {
            return self.statement(statement, sink);
        }
        let mut rows = Vec::new();
        run_within(&self.context(Freshness::all())?, statement, &mut rows)?;
        let name = rows.first().and_then(|row| row.field("name").as_str()).unwrap_or_default().into();
        sink.prepared(&name);
        self.execute(&name, None, sink)
    }

    fn statement(self, statement: &Statement, sink: &mut dyn Sink) -> Result<()> {
        let engine = self.engine;
        match statement {
            Statement::Transaction(statement) => {
                let row = engine.transactions.run(statement, &self.context(Freshness::none())?)?;
                row.map_or(Ok(()), |row| only_row(row, sink))
            }
            Statement::Execute { name, using } => self.execute(name, using.as_ref(), sink),
            Statement::Define(_) | Statement::Copy(_) if self.request.transaction.is_some() => {
                Err(Error::new(
                    code::NOT_IN_TRANSACTION,
                    "this statement is not supported within a transaction, which could not undo it",
                ))
            }
            Statement::Change(_) | Statement::Select(_)
                if self.request.implicit_transaction && self.request.transaction.is_none() =>
            {
                let mut transaction = engine.transactions.start(self.request);
                self.staging(&mut transaction.staging, Freshness::none(), |context| {
                    run_within(context, statement, sink)
                })?;
                transaction.finish(&engine.store).inspect_err(|_| self.outcome.lock().mutations = 0)
            }
            Statement::Change(_) | Statement::Select(_) | Statement::Explain { .. } | Statement::Copy(_) => {
                self.in_any_transaction(Freshness::none(), |context| run_within(context, statement, sink))
            }
            _ => self.in_any_transaction(Freshness::all(), |context| run_within(context, statement, sink)),
        }
    }

    /// Does `work` within the request's transaction, if it names one.
    fn in_any_transaction(
        self,
        freshness: Freshness,
        work: impl FnMut(&Context) -> Result<()>,
    ) -> Result<()> {
        let Some(transaction) = self.engine.transactions.of(self.request)? else {
            return self.counting(None, freshness, work);
        };
        let mut transaction = transaction.lock();
        transaction.admit(self.request, &self.engine.store)?;
        self.staging(&mut transaction.staging, freshness, work)
    }

    fn staging(
        self,
        staging: &mut Staging,
        freshness: Freshness,
        work: impl FnMut(&Context) -> Result<()>,
    ) -> Result<()> {
        let ended = self.counting(Some(staging), freshness, work);
        staging.end_statement(ended.is_ok());
        ended.inspect_err(|_| self.outcome.lock().mutations = 0)
    }

    /// Starts `work` again whenever binding finds that it needs a derived collection that was left behind.
    fn counting(
        self,
        staged: Option<&'a Staging>,
        mut freshness: Freshness,
        mut work: impl FnMut(&Context) -> Result<()>,
    ) -> Result<()> {
        loop {
            let context =
                Context::new(self.engine, self.request, self.facts, self.outcome, staged, freshness)?;
            let ended = work(&context);
            self.outcome.lock().examined = context.counters.get(Count::DocumentsExamined);
            match context.freshness.needed().filter(|_| ended.is_err()) {
                Some(needed) => freshness = needed,
                None => return ended,
            }
        }
    }

    fn context(self, freshness: Freshness) -> Result<Context<'a>> {
        Context::new(self.engine, self.request, self.facts, self.outcome, None, freshness)
    }

    fn execute(self, name: &Text, using: Option<&Expr>, sink: &mut dyn Sink) -> Result<()> {
        if let (Some(operation), None) = (Operation::named(name), using) {
            return self.in_any_transaction(Freshness::none(), |context| operation.run(context, sink));
        }
        let prepared = self.engine.prepared.find(name, self.request)?;
        if matches!(prepared.statement, Statement::Execute { .. }) {
            return Err(Error::new(code::SEMANTICS, "a prepared statement cannot be an EXECUTE of another"));
        }
        let Some(using) = using else { return self.statement(&prepared.statement, sink) };
        if !self.request.named.is_empty() || !self.request.positional.is_empty() {
            return Err(Error::new(
                code::BAD_ARGUMENT,
                "EXECUTE cannot have both USING and the request's own parameters",
            ));
        }
        let mut request = self.request.clone();
        let mut arguments = Value::Missing;
        self.counting(None, Freshness::none(), |context| {
            context.evaluate(using).map(|value| arguments = value)
        })?;
        match arguments {
            Value::Array(values) => request.positional = values.to_vec(),
            Value::Object(fields) => {
                request.named = fields
                    .iter()
                    .map(|(name, value)| (name.trim_start_matches('$').into(), value.clone()))
                    .collect();
            }
            _ => {
                return Err(Error::new(
                    code::BAD_ARGUMENT,
                    "USING takes an array or an object of parameters",
                ));
            }
        }
        Run { request: &request, ..self }.statement(&prepared.statement, sink)
    }
}

impl Context<'_> {
    /// The value of an expression that has no row.
    pub fn evaluate(&self, expr: &Expr) -> Result<Value> {
        let program = bind::value(expr, &[], Surroundings::of(self), self)?;
        let mut value = Vec::new();
        Runner::new(self, &program.layout).run(&program, &mut |row| value.row(row))?;
        Ok(value.pop().unwrap_or_default())
    }

    /// Refuses a body that could never run. The keyspaces and functions that it uses may yet change.
    pub fn check_function(&self, function: &definitions::UserFunction) -> Result<()> {
        let may_pass = [code::NO_KEYSPACE, code::NO_SCOPE, code::FUNCTION_ARGUMENTS, code::FORBIDDEN];
        bind::function(function, self)
            .err()
            .filter(|error| !may_pass.contains(&error.code()))
            .map_or(Ok(()), Err)
    }

    pub fn explain_function(&self, function: &definitions::UserFunction) -> Result<Value> {
        Ok(bind::function(function, self)?
            .explain()
            .field("~subqueries")
            .as_array()
            .cloned()
            .unwrap_or_default()
            .into())
    }
}

fn run_within(context: &Context, statement: &Statement, sink: &mut dyn Sink) -> Result<()> {
    match statement {
        Statement::Prepare { name, statement, text, .. } => {
            // Parameters come later, and the statement cannot be checked past the first of them.
            let columns = match plan(context, statement) {
                Err(error) if error.code() != code::EVALUATION => return Err(error),
                planned => planned.ok().flatten().map(|(_, columns)| columns).unwrap_or_default(),
            };
            let name = name.clone().unwrap_or_else(|| Prepared::name_for(text));
            let (scope, statement) = (context.request.scope.clone(), (**statement).clone());
            context.engine.prepared.add(Prepared {
                name: name.clone(),
                scope,
                user: context.request.user(),
                text: text.clone(),
                statement,
            })?;
            let fields = [
                ("name", name.into()),
                ("text", context.request.statement.as_str().into()),
                ("signature", columns.signature),
            ];
            only_row(Value::object(fields.into_iter().chain([("encoded_plan", "".into())])), sink)
        }
        Statement::Define(definition) => definitions::run(definition, context, sink),
        Statement::Copy(copy) => external::copy::run(copy, context, sink),
        Statement::Explain { statement, analyze } => {
            let cannot = || {
                Error::new(code::SEMANTICS, "EXPLAIN takes a SELECT or a statement that changes documents")
            };
            let (program, _) = plan(context, statement)?.ok_or_else(cannot)?;
            let profile = if *analyze { profile(context, &program)? } else { Value::Missing };
            let text = context.request.statement.as_str().into();
            only_row(Value::object([("plan", program.explain()), ("profile", profile), ("text", text)]), sink)
        }
        _ => {
            if matches!(statement, Statement::Change(_)) {
                context.check_writable()?;
            }
            let cannot = || Error::new(code::NOT_SUPPORTED, "this statement cannot be run here");
            let (program, columns) = plan(context, statement)?.ok_or_else(cannot)?;
            sink.columns(columns)?;
            Runner::new(context, &program.layout).run(&program, &mut |row| sink.row(row))
        }
    }
}

/// Runs a query, and says what that took.
fn profile(context: &Context, program: &Program) -> Result<Value> {
    if !matches!(program.work, crate::plan::Work::Query(_)) {
        return Err(Error::new(
            code::SEMANTICS,
            "EXPLAIN ANALYZE runs its statement, so that must be a SELECT",
        ));
    }
    let (start, mut rows) = (std::time::Instant::now(), 0_u64);
    Runner::new(context, &program.layout).run(program, &mut |_| {
        rows += 1;
        Ok(())
    })?;
    let totals = [("rows", rows.into()), ("milliseconds", (start.elapsed().as_micros() as f64 / 1e3).into())];
    let external = context.external.get().map(|tally| ("external", tally.describe()));
    Ok(Value::object(context.counters.fields().chain(totals).chain(external)))
}

/// None for a statement that has no plan.
fn plan(context: &Context, statement: &Statement) -> Result<Option<(Program, Columns)>> {
    let around = Surroundings::of(context);
    Ok(Some(match statement {
        Statement::Select(select) => bind::query(select, around, context)?,
        Statement::Change(change) => bind::change(change, context)?,
        Statement::ExecuteFunction { name, arguments } => {
            let call = Call::plain(name.clone(), arguments.clone());
            (bind::value(&Expr::Call(Box::new(call)), &[], around, context)?, Columns::default())
        }
        _ => return Ok(None),
    }))
}

pub(crate) fn only_row(row: Value, sink: &mut dyn Sink) -> Result<()> {
    sink.columns(Columns { names: Vec::new(), signature: "json".into() })?;
    sink.row(row)
}

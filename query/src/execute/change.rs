//! INSERT, UPSERT, UPDATE, DELETE and MERGE: turns each row into a write, and makes the writes in batches.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashSet;
use settee_storage::{Cas, Commit, Expiry, MutateOptions, StoreSemantics};

use super::feed::Made;
use super::{MORE, Runner, go_on};
use crate::context::path_of;
use crate::plan::{Action, Change, Edit, Expr};
use crate::write::Write;
use crate::{Error, Privilege, Result, Text, Value, code};

const BATCH_WRITES: usize = 4_096;
const BATCH_BYTES: usize = 4 << 20;
/// A statement gives up after failing to change this many documents.
const MAX_ERRORS: usize = 16;

/// The frame's slots, and the numbers drawn from sequences.
type Row = (Vec<Value>, Vec<(crate::syntax::Name, Value)>);

/// Writes that are yet to be made, each with the frame that its RETURNING sees.
#[derive(Default)]
struct Batch {
    writes: Vec<(Write, Row)>,
    bytes: usize,
}

/// What is to be done for a row, unless it is past LIMIT.
struct Planned {
    write: Result<Write>,
    is_insert: bool,
    row: Row,
}

impl Made for Vec<Option<Planned>> {
    fn measure_last(&self, room: &mut usize) -> Option<()> {
        *room = room.checked_sub(size_of::<Option<Planned>>())?;
        let Some(Some(Planned { write, row: (slots, _), .. })) = self.last() else { return Some(()) };
        *room = room.checked_sub(write.as_ref().map_or(0, Write::size))?;
        slots.iter().try_for_each(|value| value.measure(room, usize::MAX))
    }
}

impl Runner<'_> {
    pub(super) fn change(&mut self, change: &Change, row: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        let ended = self.change_rows(change, row);
        let ended = self.settle().and(ended);
        let only_inserts = change.actions.iter().all(|(_, action)| matches!(action, Action::Insert { .. }));
        if only_inserts || self.context.allows(Privilege::Select, &path_of(&change.name)) {
            return ended;
        }
        let hide = |errors: &mut Vec<Error>| *errors = errors.drain(..).map(Error::without_values).collect();
        hide(&mut self.context.outcome.lock().errors);
        hide(&mut self.context.facts.warnings.lock());
        ended.map_err(Error::without_values)
    }

    fn change_rows(&mut self, change: &Change, row: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        let mut page = self.page(change.offset.as_ref(), change.limit.as_ref())?;
        if page.take == 0 {
            return Ok(());
        }
        let (mut batch, mut touched, mut memory) =
            (Batch::default(), HashSet::default(), self.budget().reservation());
        let mut add = |runner: &mut Self, planned: Planned| {
            let write = match planned.write {
                Err(error) if (code::NO_KEY..=code::BAD_OPTIONS).contains(&error.code()) => {
                    return runner.report(error).and(MORE);
                }
                write => write?,
            };
            if change.once_each {
                memory.grow(size_of::<Text>() + write.key.len())?;
                if !touched.insert(write.key.clone()) {
                    return Err(Error::new(
                        if planned.is_insert { code::INSERTED_TWICE } else { code::CHANGED_TWICE },
                        format!("MERGE would change the document {:?} more than once", write.key),
                    ));
                }
            }
            batch.bytes += write.size();
            batch.writes.push((write, planned.row));
            if batch.writes.len() >= BATCH_WRITES || batch.bytes >= BATCH_BYTES {
                runner.flush(change, std::mem::take(&mut batch), row)?;
            }
            MORE
        };
        let to_skip = AtomicUsize::new(std::mem::take(&mut page.skip));
        let plan = |runner: &mut Self, made: &mut Vec<_>| {
            runner.plan_write(change, &to_skip).map(|planned| made.push(planned))
        };
        let _ = self.made_rows(&change.rows, &plan, &mut |runner, made| {
            for planned in made.drain(..).flatten() {
                go_on!(page.offer(|| add(runner, planned)));
            }
            MORE
        })?;
        self.flush(change, batch, row)
    }

    /// None if no action is for the row, or OFFSET skips it. Such a row draws from no sequence.
    fn plan_write(&mut self, change: &Change, to_skip: &AtomicUsize) -> Result<Option<Planned>> {
        let Some(action) = self.action(change)? else { return Ok(None) };
        if to_skip.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok() {
            return Ok(None);
        }
        let (write, is_insert) = (self.write_for(change, action), matches!(action, Action::Insert { .. }));
        let mut slots = if change.returning.is_some() { self.frame.slots.clone() } else { Vec::new() };
        // As in Couchbase, what is returned of a new document cannot refer to its source.
        if is_insert {
            slots.fill(Value::Missing);
        }
        Ok(Some(Planned { write, is_insert, row: (slots, self.drawn.clone()) }))
    }

    fn action<'c>(&mut self, change: &'c Change) -> Result<Option<&'c Action>> {
        for (condition, action) in &change.actions {
            let has_target =
                matches!(action, Action::Insert { .. }) || !self.frame.slots[change.meta].is_missing();
            if has_target && self.all_hold(condition)? {
                return Ok(Some(action));
            }
        }
        Ok(None)
    }

    fn write_for(&mut self, change: &Change, action: &Action) -> Result<Write> {
        let write = match action {
            Action::Insert { upsert, key, value, options } => {
                self.insert(*upsert, key, value, options.as_ref())?
            }
            Action::Update(edits) => self.update(change, edits)?,
            Action::Delete => {
                let (key, options) = self.target(change);
                Write { key, body: None, xattrs: Vec::new(), options }
            }
        };
        if write.xattrs.iter().any(|(name, _)| name.starts_with('_')) {
            self.context.authorize(Privilege::SystemXattrs, &path_of(&change.name))?;
        }
        Ok(write)
    }

    /// The key of the document that is being changed, and the options that write only over that version.
    fn target(&self, change: &Change) -> (Text, MutateOptions) {
        let meta = &self.frame.slots[change.meta];
        let cas = meta.field("cas").as_i64().map(|cas| Cas(cas as u64));
        (
            meta.field("id").as_str().unwrap_or_default().into(),
            MutateOptions { cas, ..MutateOptions::default() },
        )
    }

    fn insert(&mut self, upsert: bool, key: &Expr, value: &Expr, options: Option<&Expr>) -> Result<Write> {
        let (key, value, options) = (self.evaluate(key)?, self.variable(value)?, self.optional(options)?);
        let Value::String(key) = key else {
            return Err(Error::new(
                code::NO_KEY,
                format!("a document's key must be a string, and this is {} {key}", key.type_name()),
            ));
        };
        if value.is_missing() {
            return Err(Error::new(code::NO_VALUE, format!("the value for key {key:?} is MISSING")));
        }
        let xattrs = match (&options, options.field("xattrs")) {
            (
                Value::Missing | Value::Null | Value::Object(_),
                xattrs @ (Value::Missing | Value::Object(_)),
            ) => xattrs
                .as_object()
                .into_iter()
                .flat_map(|all| all.iter())
                .map(|(name, value)| (name.clone(), Some(value.to_json())))
                .collect(),
            _ => {
                return Err(Error::new(
                    code::BAD_OPTIONS,
                    format!("OPTIONS and its xattrs must be objects: {options}"),
                ));
            }
        };
        let options = MutateOptions {
            semantics: if upsert { StoreSemantics::Upsert } else { StoreSemantics::Insert },
            flags: Some(Write::flags_of(&value)),
            ..self.expiring(options.field("expiration"), MutateOptions::default())?
        };
        Ok(Write { key, body: Some(Write::body_of(&value)), xattrs, options })
    }

    fn update(&mut self, change: &Change, edits: &[Edit]) -> Result<Write> {
        let (key, options) = self.target(change);
        let [document, meta] = self.edited(change, edits)?;
        if document.is_missing() {
            return Err(Error::new(code::NO_VALUE, format!("the value for key {key:?} would be MISSING")));
        }
        let (before, after) = (self.frame.slots[change.meta].field("xattrs"), meta.field("xattrs"));
        let names = [before, after]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|all| all.iter())
            .map(|(name, _)| name);
        let changed = names
            .filter(|name| before.field(name) != after.field(name))
            .collect::<std::collections::BTreeSet<_>>();
        let xattrs = changed.into_iter().map(|name| {
            (name.clone(), Some(after.field(name)).filter(|it| !it.is_missing()).map(Value::to_json))
        });
        let xattrs = xattrs.collect();

        let stored = self.context.version(&change.collection, key.as_bytes())?;
        let body = match (&document, &self.frame.slots[change.slot], stored) {
            (Value::Binary(_), ..) | (_, Value::Binary(_), _) | (.., None) => Write::body_of(&document),
            (_, old, Some(stored)) => document.to_json_like(old, &stored.body).into(),
        };
        let expiration = Expr::Variable(change.meta).field("expiration");
        let given = if edits.iter().any(|edit| edit.path == expiration) {
            meta.field("expiration")
        } else {
            &Value::Missing
        };
        Ok(Write { key, body: Some(body), xattrs, options: self.expiring(given, options)? })
    }

    fn expiring(&self, expiration: &Value, options: MutateOptions) -> Result<MutateOptions> {
        if !expiration.is_valued() {
            return Ok(MutateOptions { preserve_expiry: self.context.request.preserve_expiry, ..options });
        }
        match expiration.as_f64().filter(|seconds| (0.0..=f64::from(u32::MAX)).contains(seconds)) {
            Some(seconds) => {
                Ok(MutateOptions { expiry: Expiry::from_wire(seconds.ceil() as u32), ..options })
            }
            None => Err(Error::new(
                code::BAD_OPTIONS,
                format!("an expiration is 0 to {} seconds, and not {expiration}", u32::MAX),
            )),
        }
    }

    /// Notes a document that could not be changed. In a transaction a statement is all or nothing.
    fn report(&mut self, error: Error) -> Result<()> {
        let mut outcome = self.context.outcome.lock();
        if self.context.staged.is_some() || outcome.errors.len() + 1 >= MAX_ERRORS {
            return Err(error);
        }
        outcome.errors.push(error);
        Ok(())
    }

    /// Makes the writes so far durable. Batches share a sync, up to the first that anyone is told of.
    fn settle(&self) -> Result<()> {
        let has_written = self.context.staged.is_none() && self.context.outcome.lock().mutations > 0;
        if has_written { Ok(self.context.store().settle()?) } else { Ok(()) }
    }

    fn flush(
        &mut self,
        change: &Change,
        batch: Batch,
        row: &mut dyn FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let collection = &change.collection;
        let writes = batch.writes.iter().map(|(write, _)| write);
        let wants_items = change.returning.is_some();
        let results: Vec<_> = match self.context.staged {
            _ if batch.writes.is_empty() => return Ok(()),
            Some(staged) => writes.map(|write| staged.stage(self.context, collection, write)).collect(),
            None => self.context.store().transact(Commit::Unsettled, |transaction| {
                Ok(writes.map(|write| write.apply(transaction, collection, wants_items)).collect())
            })?,
        };
        self.context.outcome.lock().mutations +=
            results.iter().filter(|result| result.is_ok()).count() as u64;
        if wants_items {
            self.settle()?;
        }
        let sees_system_xattrs = self.context.allows(Privilege::SystemXattrs, &path_of(&change.name));
        let mut failures = Vec::new();
        for ((_, (mut slots, drawn)), result) in batch.writes.into_iter().zip(results) {
            match (result, &change.returning) {
                (Err(error), _) => failures.push(error),
                (Ok(item), Some(returning)) => {
                    if let Some(item) = item {
                        let document = item.document();
                        slots[change.slot] = document.body(&crate::value::Needs::ALL)?;
                        slots[change.meta] = document.meta(&change.returned_meta, sees_system_xattrs);
                    }
                    std::mem::swap(&mut self.frame.slots, &mut slots);
                    self.drawn = drawn;
                    let returned = self.evaluate(returning);
                    self.frame.slots = slots;
                    row(self.printable(returned?)?)?;
                }
                (Ok(_), None) => {}
            }
        }
        failures.into_iter().try_for_each(|error| self.report(error))
    }
}

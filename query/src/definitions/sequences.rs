//! Sequences. Numbers are reserved in the catalog a block at a time, before any is used, so that a crash can skip
//! some but never repeat one.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use settee_storage::{Owner, Store};

use super::options::Options;
use super::{allows_any, damaged, full_name, owner_of, owner_path, scoped};
use crate::context::Context;
use crate::syntax::{Expr, Name, Quoted, Verb};
use crate::{Error, Privilege, Result, Text, Value};

const KIND: &str = "sequence";
const INVALID_RANGE: u32 = 19104;
const NOT_FOUND: u32 = 19106;
const EXISTS: u32 = 19108;
const EXHAUSTED: u32 = 19111;
const READ_ONLY: u32 = 19114;
const NO_SCOPE: u32 = 19116;
const NO_PREVIOUS: u32 = 19118;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sequence {
    start: i64,
    increment: i64,
    min: i64,
    max: i64,
    cycle: bool,
    cache: i64,
    /// The first number that is not reserved. It may be out of range.
    next: i128,
    /// Differs after each CREATE or ALTER, which voids the blocks reserved before.
    version: u64,
    /// How many blocks have been reserved.
    blocks: u64,
}

impl Sequence {
    const DEFAULT: Self = Self {
        start: 0,
        increment: 1,
        min: i64::MIN,
        max: i64::MAX,
        cycle: false,
        cache: 50,
        next: 0,
        version: 0,
        blocks: 0,
    };

    fn read(name: &str, json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| damaged(name, error))
    }

    fn json(&self) -> Result<Option<String>> {
        serde_json::to_string(self).map(Some).map_err(|error| damaged("a sequence", error))
    }

    fn holds(&self, number: i128) -> bool {
        (self.min.into()..=self.max.into()).contains(&number)
    }

    fn set(&mut self, options: &Options, verb: Verb) -> Result<()> {
        let any = i64::MIN..=i64::MAX;
        self.increment = options.integer("increment", any.clone())?.unwrap_or(self.increment);
        self.min = options.integer("min", any.clone())?.unwrap_or(self.min);
        self.max = options.integer("max", any.clone())?.unwrap_or(self.max);
        self.cache = options.integer("cache", 1..=i64::MAX)?.unwrap_or(self.cache);
        self.cycle = options.flag("cycle")?.unwrap_or(self.cycle);
        if self.increment == 0 {
            return Err(Options::invalid("increment", "other than 0"));
        }
        let invalid = |why: &str| {
            Err(Error::new(INVALID_RANGE, format!("Invalid range {} to {}: {why}", self.min, self.max)))
        };
        if self.min > self.max {
            return invalid("the minimum is above the maximum");
        }
        let restart = if verb == Verb::Create {
            self.start = options.integer("start", any)?.unwrap_or(0.clamp(self.min, self.max));
            Some(self.start)
        } else {
            let number =
                |value: &Value| if *value == Value::Bool(true) { Some(self.start) } else { value.as_i64() };
            options.get("restart", "a whole number, or true", number)?
        };
        match restart {
            Some(first) if !self.holds(first.into()) => return invalid(&format!("it does not hold {first}")),
            Some(first) => self.next = first.into(),
            None => {}
        }
        Ok(())
    }

    /// Reserves a block, and gives its first number, unless none is left.
    fn reserve(&mut self) -> Option<i128> {
        let (from, to) = if self.increment > 0 { (self.min, self.max) } else { (self.max, self.min) };
        let (increment, to) = (i128::from(self.increment), i128::from(to));
        let is_past_end = (self.next - to).signum() == increment.signum();
        let first = match self.holds(self.next) {
            true => self.next,
            false if self.cycle || !is_past_end => from.into(),
            false => return None,
        };
        self.next = first + increment * ((to - first) / increment + 1).min(self.cache.into());
        self.blocks += 1;
        Some(first)
    }
}

/// Reserved numbers, from `next` up to that of `reserved`.
struct Block {
    store: Store,
    /// A restore of the store voids the block.
    restores: u64,
    reserved: Sequence,
    next: i128,
    /// The last number that was handed out.
    previous: Option<i64>,
}

#[derive(Default)]
pub(super) struct Blocks(Mutex<foldhash::HashMap<(Owner, String), Block>>);

impl Drop for Blocks {
    /// Gives back what is unused, so that short-lived processes leave no gaps. If that fails there is only a gap.
    fn drop(&mut self) {
        for ((owner, name), Block { store, reserved, next, .. }) in self.0.get_mut().drain() {
            if next != reserved.next {
                let _ = store.define(KIND, owner, &name, |json| {
                    match json.map(|json| Sequence::read(&name, json)) {
                        Some(Ok(stored)) if stored == reserved => Sequence { next, ..stored }.json(),
                        _ => Err(not_found(&name)),
                    }
                });
            }
        }
    }
}

fn not_found(name: &str) -> Error {
    Error::new(NOT_FOUND, format!("Sequence '{name}' not found"))
}

fn resolve<'a>(context: &Context, name: &'a Name, privilege: Privilege) -> Result<(Owner, &'a str)> {
    let (scope @ Some(_), own) = scoped(context, name)? else {
        let message =
            format!("with no query context, the sequence {name} must be named as bucket.scope.name");
        return Err(Error::new(NO_SCOPE, message).at(name.place));
    };
    let owner = owner_of(scope.as_ref());
    context.authorize(privilege, &owner_path(&owner))?;
    Ok((owner, own))
}

pub(super) fn change(
    context: &Context,
    verb: Verb,
    name: &Name,
    lenient: bool,
    with: Option<&Expr>,
) -> Result<()> {
    let (owner, own) = resolve(context, name, Privilege::ManageSequences)?;
    let first = if verb == Verb::Create { "start" } else { "restart" };
    let options = Options::read(context, with, &[first, "increment", "min", "max", "cycle", "cache"])?;
    if lenient && context.catalog().definition(KIND, &owner, own).is_some() == (verb == Verb::Create) {
        return Ok(());
    }
    let full = full_name(&owner, own);
    context.store().define(KIND, owner, own, |old| {
        let mut sequence = match (verb, old) {
            (Verb::Create, None) => Sequence::DEFAULT,
            (Verb::Create, Some(old)) if lenient => return Ok(Some(old.into())),
            (Verb::Create, Some(_)) => {
                return Err(Error::new(EXISTS, format!("Sequence '{full}' already exists")));
            }
            (Verb::Alter, Some(old)) => Sequence::read(&full, old)?,
            (Verb::Drop, old) if lenient || old.is_some() => return Ok(None),
            _ => return Err(not_found(&full)),
        };
        sequence.set(&options, verb)?;
        sequence.version = fastrand::u64(..);
        sequence.json()
    })
}

/// Takes a sequence's `next` number, or else gives the last one that this engine took.
pub(crate) fn sequence_value(context: &Context, name: &Name, next: bool) -> Result<Value> {
    let (owner, own) = resolve(context, name, Privilege::UseSequences)?;
    if context.request.read_only {
        return Err(Error::new(READ_ONLY, "Sequences cannot be used in read-only requests"));
    }
    let key = (owner, own.to_owned());
    let full = || full_name(&key.0, own);
    let store = context.store();
    let mut blocks = context.engine.definitions.sequences.0.lock();
    // The statement's own catalog may be older than the block.
    let catalog = store.catalog();
    let stored =
        Sequence::read(own, catalog.definition(KIND, &key.0, own).ok_or_else(|| not_found(&full()))?)?;
    let restores = store.restores();
    let block = blocks
        .get_mut(&key)
        .filter(|block| (block.reserved.version, block.restores) == (stored.version, restores));
    if !next {
        let message = "Sequence previous value cannot be accessed before next value generation";
        return block
            .and_then(|block| block.previous)
            .map(Value::from)
            .ok_or_else(|| Error::new(NO_PREVIOUS, message));
    }
    if let Some(block) = block.filter(|block| block.next != block.reserved.next) {
        return Ok(block.take());
    }
    let mut block = Block { store: store.clone(), restores, reserved: stored, next: 0, previous: None };
    store.define(KIND, key.0.clone(), own, |json| {
        block.reserved = Sequence::read(own, json.ok_or_else(|| not_found(&full()))?)?;
        let exhausted = || Error::new(EXHAUSTED, format!("Sequence '{}' has reached its limit", full()));
        block.next = block.reserved.reserve().ok_or_else(exhausted)?;
        block.reserved.json()
    })?;
    let number = block.take();
    blocks.retain(|(owner, name), _| catalog.definition(KIND, owner, name).is_some());
    blocks.insert(key, block);
    Ok(number)
}

impl Block {
    fn take(&mut self) -> Value {
        let number = self.next as i64;
        self.next += i128::from(self.reserved.increment);
        self.previous = Some(number);
        number.into()
    }
}

/// `system:all_sequences`.
pub(super) fn catalog(context: &Context) -> Result<Vec<(Text, Value)>> {
    let privileges = [Privilege::UseSequences, Privilege::ManageSequences, Privilege::ReadSystem];
    let mut rows = Vec::new();
    for definition in context.catalog().definitions(KIND) {
        let (path, name) = (owner_path(&definition.owner), definition.name.as_str());
        let ([bucket, scope], true) = (&path[..], allows_any(context, &privileges, &path)) else { continue };
        let sequence = Sequence::read(name, &definition.body)?;
        let next = i64::try_from(sequence.next).map_or(Value::Null, Value::from);
        let row = Value::object([
            ("bucket", Value::from(*bucket)),
            ("scope_id", (*scope).into()),
            ("name", name.into()),
            ("namespace", "default".into()),
            ("namespace_id", "default".into()),
            ("path", format!("`default`:{}.{}.{}", Quoted(bucket), Quoted(scope), Quoted(name)).into()),
            ("cache", sequence.cache.into()),
            ("cycle", sequence.cycle.into()),
            ("increment", sequence.increment.into()),
            ("min", sequence.min.into()),
            ("max", sequence.max.into()),
            ("value", Value::object([("~next_block", next)])),
        ]);
        rows.push((full_name(&definition.owner, name).into(), row));
    }
    Ok(rows)
}

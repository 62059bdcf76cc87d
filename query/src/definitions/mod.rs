//! Statements that define things, and the look-ups by which other statements use them.
//!
//! Indexes, functions and sequences are texts in the store's catalog, and are dropped with what owns them.

mod containers;
pub(crate) mod external;
mod functions;
mod index_rules;
mod indexes;
mod infer;
mod options;
mod schema;
mod sequences;
mod statistics;
mod system;

pub use self::containers::MAX_BUCKETS;
use std::sync::Arc;

pub(crate) use functions::{UserFunction, function};
use indexes::StoredIndex;
pub(crate) use indexes::{KIND as INDEX, built_indexes};
use parking_lot::Mutex;
pub(crate) use sequences::sequence_value;
use settee_storage::{Catalog, Owner};
pub(crate) use statistics::{Sample, sample};
pub(crate) use system::system_keyspace;

use crate::context::Context;
use crate::syntax::{Access, Definition, Name, Role};
use crate::{Error, Privilege, Result, Scope, Sink, code};

/// What an engine remembers of the definitions.
#[derive(Default)]
pub(crate) struct Cache {
    functions: Parsed<UserFunction>,
    indexes: Parsed<StoredIndex>,
    sequences: sequences::Blocks,
    samples: statistics::Samples,
}

pub(crate) fn run(definition: &Definition, context: &Context, sink: &mut dyn Sink) -> Result<()> {
    if !definition.is_read_only() {
        context.check_writable()?;
    }
    match definition {
        Definition::Container { kind, verb, name, lenient, with } => {
            containers::change(context, *kind, *verb, name, *lenient, with.as_ref())
        }
        Definition::CreateIndex { keyspace, index, lenient, with, text } => {
            indexes::create(context, keyspace, index, *lenient, with.as_ref(), text)
        }
        Definition::AlterIndex { keyspace, name, with } => indexes::alter(context, keyspace, name, with),
        Definition::DropIndex { keyspace, name, primary, lenient } => {
            indexes::drop(context, keyspace, name, *primary, *lenient)
        }
        Definition::BuildIndex { keyspace, terms } => indexes::build(context, keyspace, terms),
        Definition::CreateFunction { name, parameters, body, text, replace, lenient } => {
            functions::create(context, name, parameters.as_deref(), body, text, *replace, *lenient)
        }
        Definition::DropFunction { name, lenient } => functions::drop(context, name, *lenient),
        Definition::ExplainFunction(name) => sink.row(functions::explain(context, name)?),
        Definition::CreateExternal { name, lenient, fields, location, path, with } => {
            external::create(context, name, *lenient, (fields, location, path), with.as_ref())
        }
        Definition::DropExternal { name, lenient } => external::drop(context, name, *lenient),
        Definition::Sequence { verb, name, lenient, with } => {
            sequences::change(context, *verb, name, *lenient, with.as_ref())
        }
        Definition::Infer { keyspace, with } => sink.row(infer::infer(context, keyspace, with.as_ref())?),
        Definition::Analyze { keyspace, delete, with } => {
            statistics::analyze(context, keyspace, *delete, with.as_ref())
        }
        Definition::Advise => Err(Error::new(code::NOT_SUPPORTED, "Settee does not support ADVISE")),
        Definition::Access(access) => administer(context, access.clone()),
    }
}

fn administer(context: &Context, mut access: Access) -> Result<()> {
    let Some(authority) = &context.request.authority else {
        let message = "users, groups and roles belong to the server: send this statement to `settee serve`";
        return Err(Error::new(code::NOT_SUPPORTED, message));
    };
    let roles: &mut [Role] = match &mut access {
        Access::Group { roles: Some(roles), .. } | Access::Roles { roles, .. } => roles,
        _ => &mut [],
    };
    for on in roles.iter_mut().filter_map(|role| role.on.as_mut()) {
        check_namespace(on)?;
        if let (None, [_], Some(within)) = (&on.namespace, &on.parts[..], &context.request.scope) {
            on.parts.splice(0..0, [within.bucket.as_str().into(), within.scope.as_str().into()]);
        }
    }
    authority.administer(&access)
}

fn check_namespace(name: &Name) -> Result<()> {
    match name.namespace.as_deref() {
        None | Some("default") => Ok(()),
        Some(other) => Err(Error::new(12002, format!("Namespace not found: {other}")).at(name.place)),
    }
}

/// The scope that a function or sequence is in, if its name or the query context gives one, and its own name.
fn scoped<'a>(context: &Context, name: &'a Name) -> Result<(Option<Scope>, &'a str)> {
    check_namespace(name)?;
    match &name.parts[..] {
        [own] => Ok((context.request.scope.clone().filter(|_| name.namespace.is_none()), own)),
        [bucket, scope, own] => {
            Ok((Some(Scope { bucket: bucket.to_string(), scope: scope.to_string() }), own))
        }
        _ => Err(Error::new(10200, format!("{name} must have one part, or three: bucket.scope.name"))
            .at(name.place)),
    }
}

fn owner_of(scope: Option<&Scope>) -> Owner {
    scope.map_or(Owner::Store, |scope| Owner::Scope(scope.bucket.clone(), scope.scope.clone()))
}

/// The bucket and scope of an owner that is a scope.
fn owner_path(owner: &Owner) -> Vec<&str> {
    if let Owner::Scope(bucket, scope) = owner { vec![bucket, scope] } else { Vec::new() }
}

/// As in `default:bucket.scope.name`.
fn full_name(owner: &Owner, name: &str) -> String {
    format!("default:{}", [owner_path(owner), vec![name]].concat().join("."))
}

fn allows_any(context: &Context, privileges: &[Privilege], path: &[&str]) -> bool {
    privileges.iter().any(|privilege| context.allows(*privilege, path))
}

fn damaged(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(code::INTERNAL, format!("the definition of {what} cannot be read: {cause}"))
}

/// Definitions of one kind, each parsed once for as long as its text stays the same.
struct Parsed<T>(Mutex<ParsedAt<T>>);

struct ParsedAt<T> {
    revision: u64,
    entries: foldhash::HashMap<(Owner, String), (Box<str>, Arc<T>)>,
}

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(Mutex::new(ParsedAt { revision: 0, entries: Default::default() }))
    }
}

impl<T> Parsed<T> {
    fn get(
        &self,
        catalog: &Catalog,
        kind: &str,
        owner: &Owner,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let Some(text) = catalog.definition(kind, owner, name) else { return Ok(None) };
        let mut parsed = self.0.lock();
        if parsed.revision < catalog.revision() {
            parsed.revision = catalog.revision();
            parsed.entries.retain(|(owner, name), _| catalog.definition(kind, owner, name).is_some());
        }
        let key = (owner.clone(), name.to_owned());
        if let Some((_, known)) = parsed.entries.get(&key).filter(|(known, _)| **known == *text) {
            return Ok(Some(known.clone()));
        }
        let fresh = Arc::new(parse(text)?);
        parsed.entries.insert(key, (text.into(), fresh.clone()));
        Ok(Some(fresh))
    }
}

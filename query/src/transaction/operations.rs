//! The KV operations of an SDK's transaction. Once that has run a query, they come as prepared statements with fixed
//! names, whose arguments are a keyspace, a key and, for a write, a document and options.

use settee_storage::{Expiry, MutateOptions, StoreSemantics};

use super::staging::not_found;
use crate::context::Context;
use crate::document::Version;
use crate::value::Needs;
use crate::write::Write;
use crate::{Error, Privilege, Result, Sink, Value, code, syntax};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Get,
    Store(StoreSemantics),
    Delete,
}

impl Operation {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "__get" => Self::Get,
            "__insert" => Self::Store(StoreSemantics::Insert),
            "__upsert" => Self::Store(StoreSemantics::Upsert),
            "__update" => Self::Store(StoreSemantics::Replace),
            "__delete" => Self::Delete,
            _ => return None,
        })
    }

    pub fn run(self, context: &Context, sink: &mut dyn Sink) -> Result<()> {
        let request = context.request;
        let outside = || Error::new(code::NOT_IN_TRANSACTION, "this statement runs only in a transaction");
        let staging = context.staged.ok_or_else(outside)?;
        let argument = |index| request.positional.get(index).unwrap_or(&Value::Missing);
        let (Some(keyspace), Value::String(key)) = (argument(0).as_str(), argument(1)) else {
            return Err(Error::new(code::EVALUATION, "the first two arguments must be a keyspace and a key"));
        };
        let name = syntax::parse_name(keyspace)?;
        let privilege = if self == Self::Get { Privilege::ReadItems } else { Privilege::WriteItems };
        let collection = context.collection(&name, None, privilege)?;
        context.catalog().check_key_is_local(collection.id(), key.as_bytes())?;
        let current = staging.version(context, &collection, key.as_bytes())?;
        let (semantics, document) = match self {
            Self::Get => return current.map_or(Ok(()), |version| sink.row(describe(&version)?)),
            Self::Store(_) if argument(2).is_missing() => {
                return Err(Error::new(code::NO_VALUE, "the third argument must be the document"));
            }
            Self::Store(semantics) => (semantics, Some(argument(2))),
            Self::Delete => (StoreSemantics::Replace, None),
        };
        context.check_writable()?;
        if let Some(expected) = request.transaction_data.field("scas").as_str()
            && current.ok_or_else(|| not_found(key))?.about.cas.0.to_string() != expected
        {
            let message = format!("CAS mismatch: {key} has changed since the transaction read it");
            return Err(Error::new(code::TRANSACTION_CAS_MISMATCH, message));
        }
        let expiry = argument(3).field("expiration").as_i64().and_then(|seconds| seconds.try_into().ok());
        let options = MutateOptions {
            semantics,
            flags: document.map(Write::flags_of),
            expiry: Expiry::from_wire(expiry.unwrap_or(0)),
            preserve_expiry: request.preserve_expiry && expiry.is_none(),
            ..MutateOptions::default()
        };
        let write =
            Write { key: key.clone(), body: document.map(Write::body_of), xattrs: Vec::new(), options };
        let version = staging.stage(context, &collection, &write)?;
        context.outcome.lock().mutations += 1;
        version.map_or(Ok(()), |version| sink.row(describe(&version)?))
    }
}

fn describe(version: &Version) -> Result<Value> {
    let cas = version.about.cas.0;
    Ok(Value::object([
        ("id", crate::document::id(&version.key)),
        ("cas", cas.into()),
        ("scas", cas.to_string().into()),
        ("doc", version.document().body(&Needs::ALL)?),
    ]))
}

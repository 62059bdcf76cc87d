//! Running the specs of a `lookup_in`.

use bytes::Bytes;
use serde_json::json;

use super::locate::find;
use super::path::Component;
use super::spec::Lookup;
use super::step::{PathUse, Step};
use super::{Document, LookupSpec, PathError, binary, elements, members};
use crate::clock::unix_seconds;
use crate::limits::MAX_DEPTH;
use crate::{Cas, Datatype, Error, Result, xattrs};

/// What a [`lookup_in`](crate::Collection::lookup_in) found, all in one version of the item.
#[derive(Clone, Debug)]
pub struct LookupResult {
    /// The version's CAS, or [`Cas::LOCKED`].
    pub cas: Cas,
    /// Whether the version is a tombstone.
    pub deleted: bool,
    /// The answer to each spec, in order.
    pub values: Vec<Result<Bytes, PathError>>,
}

/// Lookup specs that make a valid call.
pub(crate) struct Lookups<'a> {
    specs: &'a [LookupSpec],
    steps: Vec<Step<'a>>,
}

impl<'a> Lookups<'a> {
    pub fn new(specs: &'a [LookupSpec]) -> Result<Self> {
        if specs.iter().any(|spec| spec.binary && !spec.xattr) {
            return Err(Error::MisplacedBinary);
        }
        let paths = specs.iter().map(|spec| {
            let path_use = match spec.op {
                Lookup::Get | Lookup::Exists => PathUse::Required,
                Lookup::Count => PathUse::Optional,
                Lookup::Body => PathUse::Unused,
            };
            (spec.path.as_str(), spec.xattr, path_use)
        });
        Ok(Self { specs, steps: Step::parse_all(paths)? })
    }

    pub fn run(&self, document: &Document, now: u64) -> Result<LookupResult> {
        let mut values = Vec::with_capacity(self.specs.len());
        for (spec, step) in self.specs.iter().zip(&self.steps) {
            values.push(match step.inner_path() {
                Ok(path) => match step.xattr {
                    Some(name) => xattr_text(document, name, path, now)?,
                    None => body_text(document, spec.op)?,
                }
                .and_then(|text| answer(spec.op, text, path))
                .and_then(|value| {
                    if spec.binary && spec.op == Lookup::Get { binary::decode(&value) } else { Ok(value) }
                }),
                Err(cause) => Err(cause),
            });
        }
        Ok(LookupResult { cas: document.meta.cas, deleted: document.meta.removal().is_some(), values })
    }
}

fn body_text(document: &Document, op: Lookup) -> Result<Result<Bytes, PathError>> {
    let (body, datatype) = document.body()?;
    Ok(match op {
        Lookup::Body if body.is_empty() => Err(PathError::NotFound),
        _ if op == Lookup::Body || *datatype == Datatype::Json => Ok(body.clone()),
        _ => Err(PathError::NotJson),
    })
}

fn xattr_text(
    document: &Document,
    name: &str,
    path: &[Component],
    now: u64,
) -> Result<Result<Bytes, PathError>> {
    let stored = document.meta.xattrs();
    let value = match (name, path.first()) {
        ("$document", Some(Component::Key(field))) => document.describe(Some(field))?,
        ("$document", _) => document.describe(None)?,
        ("$XTOC", _) => {
            let is_shown = |name: &&str| !(document.hides_system_xattrs && xattrs::is_system(name));
            stored.iter().map(|(name, _)| name).filter(is_shown).collect()
        }
        ("$vbucket", _) => json!({"HLC": {"mode": "real", "now": unix_seconds(now).to_string()}}),
        _ if xattrs::is_virtual(name) => return Ok(Err(PathError::UnknownVirtualXattr)),
        _ => return Ok(stored.get(name).map(Bytes::copy_from_slice).ok_or(PathError::NotFound)),
    };
    Ok(Ok(value.to_string().into()))
}

fn answer(op: Lookup, text: Bytes, path: &[Component]) -> Result<Bytes, PathError> {
    let found = || find(&text, path, MAX_DEPTH).map(|range| text.slice(range));
    match op {
        Lookup::Get => found(),
        Lookup::Exists => found().map(|_| Bytes::new()),
        Lookup::Count => Ok(count(&found()?)?.to_string().into()),
        Lookup::Body => Ok(text),
    }
}

fn count(value: &[u8]) -> Result<usize, PathError> {
    match value.first() {
        Some(b'[') => Ok(elements(value).count()),
        Some(b'{') => Ok(members(value).count()),
        _ => Err(PathError::Mismatch),
    }
}

//! External collections: their statements, and the look-up by name.

use settee_storage::{Keyspace, Owner};

use super::system::{row, sees};
use super::{damaged, owner_path};
use crate::context::{Context, path_of};
use crate::external::{External, Field};
use crate::syntax::{Expr, Name};
use crate::{Error, Object, Privilege, Result, Scope, Text, Value, code};

const KIND: &str = "external";
const CANNOT_CREATE: u32 = 12027;

fn owner(keyspace: &Keyspace) -> Owner {
    Owner::Scope(keyspace.bucket.clone(), keyspace.scope.clone())
}

pub(crate) fn exists(context: &Context, keyspace: &Keyspace) -> bool {
    context.catalog().definition(KIND, &owner(keyspace), &keyspace.collection).is_some()
}

/// The external collection that a name stands for, if there is one and the user may read it.
pub(crate) fn find(
    context: &Context,
    name: &Name,
    within: Option<&Scope>,
) -> Result<Option<(Keyspace, External)>> {
    let keyspace = context.keyspace(name, within)?;
    let Some(json) = context.catalog().definition(KIND, &owner(&keyspace), &keyspace.collection) else {
        return Ok(None);
    };
    context.authorize(Privilege::Select, &path_of(&keyspace))?;
    find_name(context, name, &keyspace)?;
    let external = serde_json::from_str(json).map_err(|error| damaged(&keyspace.to_string(), error))?;
    Ok(Some((keyspace, external)))
}

/// As [`exists`], but it fails if a stored collection has the name too. Only SQL++ keeps that from happening.
pub(super) fn find_name(context: &Context, name: &Name, keyspace: &Keyspace) -> Result<bool> {
    let exists = exists(context, keyspace);
    if exists && context.catalog().find(keyspace).is_ok() {
        let message = format!(
            "{keyspace} names both a stored collection and an external one: DROP EXTERNAL COLLECTION, and create it \
             under another name"
        );
        return Err(Error::new(code::AMBIGUOUS_REFERENCE, message).at(name.place));
    }
    Ok(exists)
}

/// The error of a statement that takes an external collection for a stored one.
pub(crate) fn only_for_reading(keyspace: &Keyspace) -> Error {
    let message = format!(
        "{keyspace} is an external collection: it can only be read in FROM, and has no keys or indexes"
    );
    Error::new(code::NOT_SUPPORTED, message)
}

fn name_is_taken(keyspace: &Keyspace) -> Error {
    Error::new(CANNOT_CREATE, format!("Collection with name {keyspace} already exists"))
}

/// The object after `WITH`.
pub(crate) fn options(context: &Context, with: Option<&Expr>) -> Result<Object> {
    let Some(with) = with else { return Ok(Object::new()) };
    let options = context.evaluate(with)?.as_object().cloned();
    options.ok_or_else(|| Error::new(code::BAD_ARGUMENT, "WITH takes an object"))
}

/// The collection's full name, if the user may create and drop collections there.
fn managed(context: &Context, name: &Name) -> Result<Keyspace> {
    let (Some(Scope { bucket, scope }), own) = super::scoped(context, name)? else {
        let message = format!(
            "{name} cannot be used: with no query context, a collection's name is bucket.scope.collection"
        );
        return Err(Error::new(10200, message).at(name.place));
    };
    context.authorize(Privilege::ManageCollections, &[&bucket, &scope])?;
    Ok(Keyspace { bucket, scope, collection: own.into() })
}

pub(super) fn create(
    context: &Context,
    name: &Name,
    lenient: bool,
    (fields, location, path): (&[Field], &Expr, &str),
    with: Option<&Expr>,
) -> Result<()> {
    let keyspace = managed(context, name)?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-%".contains(&byte);
    if !(1..=251).contains(&keyspace.collection.len()) || !keyspace.collection.bytes().all(is_plain) {
        let message =
            format!("{name} cannot be used: a collection's name has up to 251 letters, digits, _, - and %");
        return Err(Error::new(CANNOT_CREATE, message).at(name.place));
    }
    let taken = || if lenient { Ok(()) } else { Err(name_is_taken(&keyspace).at(name.place)) };
    if exists(context, &keyspace) || context.catalog().find(&keyspace).is_ok() {
        return taken();
    }
    let location = context.evaluate(location)?.as_str().map(str::to_owned);
    let location =
        location.ok_or_else(|| Error::new(code::BAD_ARGUMENT, "ON takes a string: a path or a URL"))?;
    let options = serde_json::from_slice(&Value::from(options(context, with)?).to_json())
        .map_err(|cause| Error::new(code::BAD_ARGUMENT, format!("WITH cannot be used: {cause}")))?;
    let external = External { location, path: path.into(), fields: fields.to_vec(), options };
    let external = context.engine.lake()?.define(external, context.request)?;
    let json = serde_json::to_string(&external).map_err(|cause| damaged(&keyspace.to_string(), cause))?;
    context.store().define(KIND, owner(&keyspace), &keyspace.collection, |old| match old {
        Some(old) => taken().map(|()| Some(old.into())),
        None => Ok(Some(json)),
    })
}

/// Its files stay as they are.
pub(super) fn drop(context: &Context, name: &Name, lenient: bool) -> Result<()> {
    let keyspace = managed(context, name)?;
    if exists(context, &keyspace) {
        context.store().define(KIND, owner(&keyspace), &keyspace.collection, |_| Ok(None))
    } else if lenient {
        Ok(())
    } else {
        Err(Error::new(code::NO_KEYSPACE, format!("There is no external collection {keyspace}"))
            .at(name.place))
    }
}

/// The rows of `system:external_collections`, which `system:keyspaces` has too.
pub(super) fn catalog(context: &Context) -> Vec<(Text, Value)> {
    let describe = |definition: &settee_storage::Definition| {
        let path = [owner_path(&definition.owner), vec![&definition.name]].concat();
        let &[bucket, scope, own] = &path[..] else { return None };
        let external = Value::from_json(&*definition.body).unwrap_or_default();
        let fields =
            [("id", own.into()), ("bucket", bucket.into()), ("scope", scope.into()), ("external", external)];
        sees(context, &path).then(|| row("default", &path, fields))
    };
    context.catalog().definitions(KIND).filter_map(describe).collect()
}

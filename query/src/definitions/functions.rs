//! Inline functions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use settee_storage::Owner;

use super::{allows_any, damaged, full_name, owner_of, owner_path, scoped};
use crate::context::Context;
use crate::functions::aggregates::Aggregate;
use crate::functions::window::WindowFunction;
use crate::syntax::{Expr, Name, parse_body};
use crate::{Error, Privilege, Result, Scope, Text, Value, code};

const KIND: &str = "function";
const EXISTS: u32 = 10102;
const INVALID_NAME: u32 = 10105;

pub(crate) struct UserFunction {
    /// As in `default:bucket.scope.name`.
    pub name: Text,
    /// With none, it takes any number of arguments, as the array `args`.
    pub parameters: Option<Vec<Text>>,
    pub body: Expr,
    /// The scope that it is in, which is its body's query context.
    pub scope: Option<Scope>,
    /// The body as it was written.
    text: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    parameters: Option<Vec<String>>,
    text: String,
}

impl UserFunction {
    fn read(owner: &Owner, name: &str, json: &str) -> Result<Self> {
        let name = full_name(owner, name);
        let Stored { parameters, text } =
            serde_json::from_str(json).map_err(|error| damaged(&name, error))?;
        let scope = match owner {
            Owner::Scope(bucket, scope) => Some(Scope { bucket: bucket.clone(), scope: scope.clone() }),
            _ => None,
        };
        let parameters: Option<Vec<_>> = parameters.map(|names| names.into_iter().map(Text::from).collect());
        Ok(Self {
            body: parse_body(&text, parameters.as_deref().unwrap_or_default())
                .map_err(|error| damaged(&name, error))?,
            name: name.into(),
            parameters,
            scope,
            text,
        })
    }
}

/// The function that a call names, if the user may run it. A bare name is looked for in the query context, and
/// then globally.
pub(crate) fn function(context: &Context, name: &Name) -> Result<Option<Arc<UserFunction>>> {
    let (scope, own) = scoped(context, name)?;
    let global = (scope.is_some() && name.parts.len() == 1).then_some(Owner::Store);
    for owner in [owner_of(scope.as_ref())].into_iter().chain(global) {
        if let Some(function) = find(context, &owner, own)? {
            context.authorize(Privilege::ExecuteFunctions, &owner_path(&owner))?;
            return Ok(Some(function));
        }
    }
    Ok(None)
}

fn find(context: &Context, owner: &Owner, name: &str) -> Result<Option<Arc<UserFunction>>> {
    let cache = &context.engine.definitions.functions;
    cache.get(context.catalog(), KIND, owner, name, |json| UserFunction::read(owner, name, json))
}

/// The owner and own name of a function that the user may change.
fn managed<'a>(context: &Context, name: &'a Name) -> Result<(Owner, &'a str)> {
    let (scope, own) = scoped(context, name)?;
    let owner = owner_of(scope.as_ref());
    context.authorize(Privilege::ManageFunctions, &owner_path(&owner))?;
    Ok((owner, own))
}

pub(super) fn create(
    context: &Context,
    name: &Name,
    parameters: Option<&[Text]>,
    body: &Expr,
    text: &str,
    replace: bool,
    lenient: bool,
) -> Result<()> {
    let (owner, own) = managed(context, name)?;
    let is_built_in = crate::functions::find(own).is_some()
        || Aggregate::find(own).is_some()
        || WindowFunction::find(own).is_some();
    if own.is_empty() || (is_built_in && name.is(own)) {
        let message = format!("Invalid function name {name}: it is empty, or that of a built-in function");
        return Err(Error::new(INVALID_NAME, message).at(name.place));
    }
    let mut seen = foldhash::HashSet::default();
    if let Some(repeated) = parameters.into_iter().flatten().find(|name| !seen.insert(*name)) {
        return Err(Error::new(code::SEMANTICS, format!("the parameter {repeated} is named twice")));
    }
    let keep =
        || if lenient { Ok(()) } else { Err(Error::new(EXISTS, format!("Function '{own}' already exists"))) };
    if !replace && context.catalog().definition(KIND, &owner, own).is_some() {
        return keep();
    }
    let parameters = parameters.map(|names| names.iter().map(Text::to_string).collect());
    let json = serde_json::to_string(&Stored { parameters, text: text.into() })
        .map_err(|error| damaged(own, error))?;
    // The statement's own tree has the places that an error should name.
    context
        .check_function(&UserFunction { body: body.clone(), ..UserFunction::read(&owner, own, &json)? })?;
    context.store().define(KIND, owner, own, |old| match old {
        Some(old) if !replace => keep().map(|()| Some(old.into())),
        _ => Ok(Some(json)),
    })
}

pub(super) fn drop(context: &Context, name: &Name, lenient: bool) -> Result<()> {
    let (owner, own) = managed(context, name)?;
    if context.catalog().definition(KIND, &owner, own).is_none() {
        return if lenient { Ok(()) } else { Err(not_found(context, &full_name(&owner, own))) };
    }
    context.store().define(KIND, owner, own, |_| Ok(None))
}

pub(super) fn explain(context: &Context, name: &Name) -> Result<Value> {
    let function = function(context, name)?.ok_or_else(|| not_found(context, &name.parts.join(".")))?;
    Ok(Value::object([
        ("function", function.name.clone().into()),
        ("plans", context.explain_function(&function)?),
    ]))
}

fn not_found(context: &Context, name: &str) -> Error {
    let known = visible(context).map(|definition| full_name(&definition.owner, &definition.name));
    Error::new(code::NO_FUNCTION, format!("Function '{name}' not found")).suggesting(name, known)
}

fn visible<'a>(context: &'a Context) -> impl Iterator<Item = &'a settee_storage::Definition> {
    let privileges = [Privilege::ExecuteFunctions, Privilege::ManageFunctions, Privilege::ReadSystem];
    context
        .catalog()
        .definitions(KIND)
        .filter(move |function| allows_any(context, &privileges, &owner_path(&function.owner)))
}

/// `system:functions`.
pub(super) fn catalog(context: &Context) -> Result<Vec<(Text, Value)>> {
    let mut rows = Vec::new();
    for definition in visible(context) {
        let Some(function) = find(context, &definition.owner, &definition.name)? else { continue };
        let scope = function.scope.as_ref();
        let identity = Value::object([
            ("name", definition.name.as_str().into()),
            ("namespace", "default".into()),
            ("type", if scope.is_some() { "scope" } else { "global" }.into()),
            ("bucket", scope.map_or(Value::Missing, |scope| scope.bucket.as_str().into())),
            ("scope", scope.map_or(Value::Missing, |scope| scope.scope.as_str().into())),
        ]);
        let parameters =
            function.parameters.as_ref().map(|names| names.iter().cloned().map(Value::from).collect());
        let definition = Value::object([
            ("#language", "inline".into()),
            ("expression", function.body.to_string().into()),
            ("parameters", parameters.unwrap_or_default()),
            ("text", function.text.as_str().into()),
        ]);
        rows.push((
            function.name.clone(),
            Value::object([("identity", identity), ("definition", definition)]),
        ));
    }
    Ok(rows)
}

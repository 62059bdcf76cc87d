//! What an index may be made of: its expressions must depend on the document, and on nothing else.

use crate::functions::aggregates::Aggregate;
use crate::syntax::{Call, Expr, Index, IndexKey, Indexed};
use crate::{Error, Result, code, functions};

const NOT_INDEXABLE: u32 = 3280;
const MISSING_NOT_ALLOWED: u32 = 3281;
const ATTRIBUTES_NOT_ALLOWED: u32 = 3282;

pub(super) fn check(index: &Index) -> Result<()> {
    let name = index.name.as_str();
    let is_spelled_well = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "#_-".contains(letter));
    if !(is_spelled_well || (name == "#primary" && index.keys.is_empty())) {
        let message = format!(
            "{name:?} is not a valid index name: start with a letter or digit, and use A-Z a-z 0-9 # _ -"
        );
        return Err(Error::new(code::SEMANTICS, message));
    }
    if index.keys.iter().filter(|key| !matches!(key.value, Indexed::Value(_))).count() > 1 {
        return Err(Error::new(NOT_INDEXABLE, "an index may have only one key with ALL or DISTINCT"));
    }
    index.keys.iter().enumerate().try_for_each(|(position, key)| check_key(key, position == 0))?;
    index.partition.iter().try_for_each(check_value)?;
    index.condition.iter().try_for_each(|condition| reads_document(condition).map(drop))
}

fn check_key(key: &IndexKey, leads: bool) -> Result<()> {
    if key.include_missing && !leads {
        return Err(Error::new(
            MISSING_NOT_ALLOWED,
            format!("{key}: only the leading key may INCLUDE MISSING"),
        ));
    }
    let mut indexed = &key.value;
    while let Indexed::Mapped { each, bindings, condition, .. } = indexed {
        bindings
            .iter()
            .map(|binding| &binding.source)
            .chain(condition)
            .try_for_each(|expr| reads_document(expr).map(drop))?;
        indexed = each;
    }
    match indexed {
        Indexed::Value(value) | Indexed::Elements { array: value, .. } => check_value(value),
        Indexed::Flattened(_) if key.descending || key.include_missing => Err(Error::new(
            ATTRIBUTES_NOT_ALLOWED,
            "put DESC and INCLUDE MISSING on the arguments of FLATTEN_KEYS",
        )),
        Indexed::Flattened(keys) => {
            keys.iter().enumerate().try_for_each(|(position, key)| check_key(key, leads && position == 0))
        }
        Indexed::Mapped { .. } => Ok(()),
    }
}

fn check_value(value: &Expr) -> Result<()> {
    if reads_document(value)? { Ok(()) } else { Err(refuse(value, "it is a constant")) }
}

fn refuse(expr: &Expr, why: &str) -> Error {
    Error::new(NOT_INDEXABLE, format!("{expr} is not indexable: {why}"))
}

/// Fails if it depends on anything else.
fn reads_document(expr: &Expr) -> Result<bool> {
    let is_meta = |expr: &Expr| matches!(expr, Expr::Call(call) if call.name.is("META"));
    match expr {
        Expr::Identifier(_) | Expr::Document(_) => return Ok(true),
        Expr::Field(base, field)
            if is_meta(base) && matches!(&*field.name, "id" | "cas" | "expiration" | "xattrs") =>
        {
            return Ok(true);
        }
        _ if is_meta(expr) => return Err(refuse(expr, "take its id, cas, expiration or xattrs")),
        Expr::Parameter(..) | Expr::Sequence { .. } => {
            return Err(refuse(expr, "its value is not the document's"));
        }
        Expr::Subquery(_) => return Err(refuse(expr, "it is a subquery")),
        Expr::Call(call) => check_call(expr, call)?,
        _ => {}
    }
    expr.operands().into_iter().try_fold(false, |any, operand| Ok(reads_document(operand)? || any))
}

fn check_call(expr: &Expr, call: &Call) -> Result<()> {
    let name = call.name.parts.join(".");
    let is_scalar = call.over.is_none() && call.filter.is_none() && !call.star && !call.distinct;
    match functions::find(&name) {
        _ if !is_scalar || Aggregate::find(&name).is_some() => Err(refuse(expr, "it is an aggregate")),
        Some(function) if function.volatile || function.reads_facts => {
            Err(refuse(expr, "its result may change"))
        }
        Some(function) => function.check_arity(call.arguments.len()),
        None if call.name.is("FLATTEN_KEYS") => {
            Err(refuse(expr, "it belongs after ALL ARRAY or DISTINCT ARRAY"))
        }
        None => Err(functions::refusal(&name).unwrap_or_else(|| {
            refuse(expr, "it is not a built-in function").suggesting(&name, functions::names())
        })),
    }
}

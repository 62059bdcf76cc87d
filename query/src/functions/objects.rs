//! Functions on an object's own fields.

use super::arrays::{elements, same};
use super::{Args, Env, Function, MANY, OrNull, Outcome, Stop, function};
use crate::{Object, Text, Value};

pub const TABLE: &[Function] = &[
    function(&["OBJECT_LENGTH"], 1..=1, |args, _| Ok(args.object(0)?.len().into())),
    function(&["OBJECT_NAMES"], 1..=1, |args, _| {
        Ok(args.object(0)?.iter().map(|field| field.0.clone().into()).collect())
    }),
    function(&["OBJECT_VALUES", "OBJECT_OUTER_VALUES", "OBJECT_OUTERVALUES"], 1..=1, |args, _| {
        Ok(args.object(0)?.values().cloned().collect())
    }),
    function(&["OBJECT_INNER_VALUES", "OBJECT_INNERVALUES"], 1..=1, |args, _| {
        Ok(inner(args.object(0)?).values().cloned().collect())
    }),
    function(&["OBJECT_PAIRS", "OBJECT_OUTER_PAIRS", "OBJECT_OUTERPAIRS"], 1..=2, |args, _| {
        Ok(pairs(args.object(0)?, args.options(1)?.flag("types", false)))
    }),
    function(&["OBJECT_INNER_PAIRS", "OBJECT_INNERPAIRS"], 1..=1, |args, _| {
        Ok(pairs(&inner(args.object(0)?), false))
    }),
    function(&["OBJECT_TYPES"], 1..=1, |args, _| {
        Ok(map(args.object(0)?, |value| value.type_name().into()).into())
    }),
    function(&["OBJECT_TYPES_NESTED"], 1..=1, |args, env| {
        env.budget().admit(&args[0])?;
        Ok(map(args.object(0)?, nested_types).into())
    }),
    function(&["OBJECT_UNWRAP"], 1..=1, |args, _| match args.object(0)?.iter().as_slice() {
        [(_, value)] => Ok(value.clone()),
        _ => Err(Stop::Null),
    }),
    function(&["OBJECT_ADD"], 3..=3, |args, _| put(args, false)).taking_missing(),
    function(&["OBJECT_PUT"], 3..=3, |args, _| put(args, true)).taking_missing(),
    function(&["OBJECT_REMOVE"], 2..=MANY, |args, _| {
        let (object, mut names) = (args.object(0)?, args.rest(1, Args::str)?);
        names.sort_unstable();
        Ok(Value::object(
            object.iter().filter(|field| names.binary_search(&field.0.as_str()).is_err()).cloned(),
        ))
    }),
    function(&["OBJECT_RENAME"], 3..=3, |args, _| {
        let (mut object, new_name) = (args.object(0)?.clone(), args.str(2)?);
        let value = object.set(args.str(1)?, Value::Missing);
        if !value.is_missing() {
            object.set(new_name, value);
        }
        Ok(object.into())
    }),
    function(&["OBJECT_REPLACE"], 3..=3, |args, _| match (&args[0], &args[1]) {
        (Value::Missing, _) | (_, Value::Missing) => Ok(Value::Missing),
        (_, Value::Null) => Err(Stop::Null),
        (_, old) => {
            Ok(map(args.object(0)?, |value| if same(value, old) { &args[2] } else { value }.clone()).into())
        }
    })
    .taking_missing(),
    function(&["OBJECT_CONCAT"], 2..=MANY, |args, env| concatenate(args.iter(), env)),
    function(&["OBJECT_CONCAT2"], 2..=MANY, |args, env| {
        concatenate(args[..1].iter().chain(args[1..].iter().flat_map(elements)), env)
    }),
];

fn map(object: &Object, change: impl Fn(&Value) -> Value) -> Object {
    object.iter().map(|(name, value)| (name.clone(), change(value))).collect()
}

pub fn pair(name: Text, value: &Value, gives_type: bool) -> Value {
    let second = if gives_type { ("type", value.type_name().into()) } else { ("val", value.clone()) };
    Value::object([("name", name.into()), second])
}

fn pairs(object: &Object, gives_types: bool) -> Value {
    object.iter().map(|(name, value)| pair(name.clone(), value, gives_types)).collect()
}

/// Without the gaps that `array[*]` leaves where an element lacks a field.
fn inner(object: &Object) -> Object {
    map(object, |value| match value {
        Value::Array(array) if array.iter().any(Value::is_missing) => {
            let present: Vec<Value> = array.iter().filter(|value| !value.is_missing()).cloned().collect();
            if let [only] = present.as_slice() { only.clone() } else { present.into() }
        }
        _ => value.clone(),
    })
}

fn nested_types(value: &Value) -> Value {
    match value {
        Value::Array(array) => array.iter().map(nested_types).collect(),
        Value::Object(object) => map(object, nested_types).into(),
        _ => value.type_name().into(),
    }
}

fn put(args: Args, replaces: bool) -> Outcome {
    if args[..2].iter().any(Value::is_missing) {
        return Ok(Value::Missing);
    }
    let (mut object, name) = (args.object(0)?.clone(), args.str(1)?);
    if replaces || object.get(name).is_none() {
        object.set(name, args[2].clone());
    }
    Ok(object.into())
}

fn concatenate<'a>(objects: impl Iterator<Item = &'a Value>, env: &mut Env) -> Outcome {
    let mut fields = ecow::EcoVec::new();
    for object in objects {
        fields.extend_from_slice(object.as_object().or_null()?.iter().as_slice());
        env.room_for_values(2 * fields.len())?;
        env.tick()?;
    }
    Ok(Object::from(fields).into())
}

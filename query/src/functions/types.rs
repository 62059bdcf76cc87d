//! Functions that test and convert types.

use super::{Args, Env, Function, OrNull, Outcome, Stop, function};
use crate::{Object, Value};

pub const TABLE: &[Function] = &[
    function(&["TYPE", "TYPE_NAME", "TYPENAME"], 1..=1, |args, _| Ok(args[0].type_name().into()))
        .taking_missing(),
    function(&["ISARRAY", "IS_ARRAY"], 1..=1, |args, _| Ok(args.array(0).is_ok().into())),
    function(&["ISATOM", "IS_ATOM"], 1..=1, |args, _| Ok(is_atom(&args[0]).into())),
    function(&["ISBINARY", "IS_BINARY", "ISBIN", "IS_BIN"], 1..=1, |args, _| {
        Ok(matches!(args[0], Value::Binary(_)).into())
    }),
    function(&["ISBOOLEAN", "IS_BOOLEAN", "ISBOOL", "IS_BOOL"], 1..=1, |args, _| {
        Ok(args.boolean(0).is_ok().into())
    }),
    function(&["ISNUMBER", "IS_NUMBER", "ISNUM", "IS_NUM"], 1..=1, |args, _| {
        Ok(args.number(0).is_ok().into())
    }),
    function(&["ISOBJECT", "IS_OBJECT", "ISOBJ", "IS_OBJ"], 1..=1, |args, _| {
        Ok(args.object(0).is_ok().into())
    }),
    function(&["ISSTRING", "IS_STRING", "ISSTR", "IS_STR"], 1..=1, |args, _| Ok(args.str(0).is_ok().into())),
    function(&["TOARRAY", "TO_ARRAY"], 1..=1, |args, _| {
        Ok(args.array(0).map_or_else(|_| args.0.into(), Clone::clone).into())
    }),
    function(&["TOATOM", "TO_ATOM"], 1..=1, |args, _| atom(&args[0])),
    function(&["TOBOOLEAN", "TO_BOOLEAN", "TOBOOL", "TO_BOOL"], 1..=1, |args, _| {
        Ok(args[0].is_true().into())
    }),
    function(&["TONUMBER", "TO_NUMBER", "TONUM", "TO_NUM"], 1..=2, number),
    function(&["TOOBJECT", "TO_OBJECT", "TOOBJ", "TO_OBJ"], 1..=1, |args, _| {
        Ok(args.object(0).map_or(Object::new(), Clone::clone).into())
    }),
    function(&["TOSTRING", "TO_STRING", "TOSTR", "TO_STR"], 1..=1, |args, _| string(&args[0])),
];

fn is_atom(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::String(_))
}

fn atom(value: &Value) -> Outcome {
    match value {
        Value::Array(array) if array.len() == 1 => atom(&array[0]),
        Value::Object(object) if object.len() == 1 => atom(object.values().next().or_null()?),
        _ => is_atom(value).then(|| value.clone()).or_null(),
    }
}

pub fn string(value: &Value) -> Outcome {
    Ok(match value {
        Value::String(_) => value.clone(),
        Value::Int(number) => itoa::Buffer::new().format(*number).into(),
        &Value::Float(f64::INFINITY) => "+Inf".into(),
        &Value::Float(f64::NEG_INFINITY) => "-Inf".into(),
        Value::Float(number) if number.is_nan() => "NaN".into(),
        Value::Bool(_) | Value::Float(_) => value.to_string().into(),
        Value::Binary(bytes) => String::from_utf8_lossy(bytes).as_ref().into(),
        _ => return Err(Stop::Null),
    })
}

fn number(args: Args, _: &mut Env) -> Outcome {
    let parse =
        |text: &str| text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Float)).or_null();
    match &args[0] {
        Value::Int(_) | Value::Float(_) => Ok(args[0].clone()),
        Value::Bool(value) => Ok(i64::from(*value).into()),
        Value::String(text) if args.len() == 1 => parse(text),
        Value::String(text) => {
            let unwanted = super::strings::character_test(args.str(1)?);
            let kept: String =
                text.chars().filter(|&next| !next.is_whitespace() && !unwanted(next)).collect();
            // A comma is a decimal one only if no point follows it, even a stripped one.
            let has_decimal_comma = text.rfind(',') > text.rfind('.');
            parse(&if has_decimal_comma { kept.replacen(',', ".", 1) } else { kept })
        }
        _ => Err(Stop::Null),
    }
}

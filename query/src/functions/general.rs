//! Functions on any value, and facts about the statement and the server.

use super::strings::Unit;
use super::{Function, OrNull, Outcome, Stop, function, types};
use crate::{Array, Error, Value};

const ABORTED: u32 = 5011;
/// The release of Couchbase Server that clients are told.
/// The version of Couchbase Server that Settee answers as.
pub const SERVER_VERSION: &str = "7.6.2-0000-enterprise";
const LANGUAGE_VERSION: &str = "7.6.2-N1QL";

pub const TABLE: &[Function] = &[
    function(&["ABORT"], 1..=1, |args, env| {
        env.budget().admit(&args[0])?;
        let reason = args[0].as_str().map_or_else(|| args[0].to_string(), String::from);
        Err(Error::new(ABORTED, format!("Abort: {reason}")).into())
    })
    .taking_missing()
    .volatile(),
    function(&["LEN"], 1..=1, |args, _| length(&args[0], Unit::Byte)),
    function(&["MB_LEN"], 1..=1, |args, _| length(&args[0], Unit::Character)),
    function(&["POLY_LENGTH"], 1..=1, |args, _| match args[0] {
        Value::String(_) | Value::Array(_) | Value::Object(_) => length(&args[0], Unit::Byte),
        _ => Err(Stop::Null),
    }),
    function(&["FLATTEN_KEYS"], 1..=32, |args, _| Ok(Array::from(args.0).into())).taking_missing(),
    function(&["UUID"], 0..=0, |_, _| Ok(uuid::Uuid::new_v4().to_string().into())).volatile(),
    function(&["VERSION"], 0..=0, |_, _| Ok(LANGUAGE_VERSION.into())),
    function(&["DS_VERSION"], 0..=0, |_, _| Ok(SERVER_VERSION.into())),
    function(&["NODE_NAME"], 0..=0, |_, _| Ok("".into())),
    function(&["NODE_UUID"], 1..=1, |args, _| args.str(0).map(|_| "".into())),
    function(&["CURRENT_USER"], 0..=0, |_, env| env.facts.user.clone().map(Value::from).or_null())
        .reading_facts(),
    function(&["CURRENT_USERS"], 0..=0, |_, env| {
        Ok(env.facts.user.iter().map(|user| format!("local:{user}").into()).collect())
    })
    .reading_facts(),
];

fn length(value: &Value, unit: Unit) -> Outcome {
    Ok(match value {
        Value::String(text) => unit.count(text).into(),
        Value::Array(array) => array.len().into(),
        Value::Object(object) => object.len().into(),
        Value::Binary(bytes) => bytes.len().into(),
        Value::Bool(_) => 1.into(),
        _ => length(&types::string(value)?, unit)?,
    })
}

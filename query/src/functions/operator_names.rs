//! The operators, called as functions.

use super::like::{DEFAULT_ESCAPE, escape_character};
use super::operators::{between, binary, element, field, like, like_prefix, slice, unary};
use super::{Args, Env, Function, MANY, Outcome, function};
use crate::Value;
use crate::syntax::{Binary, Unary};

pub const TABLE: &[Function] = &[
    function(&["ADD"], 2..=MANY, |args, env| fold(Binary::Add, args, env)),
    function(&["SUB"], 2..=2, |args, env| fold(Binary::Subtract, args, env)),
    function(&["MULT"], 2..=MANY, |args, env| fold(Binary::Multiply, args, env)),
    function(&["DIV"], 2..=2, |args, env| fold(Binary::Divide, args, env)),
    function(&["MOD"], 2..=2, |args, env| fold(Binary::Modulo, args, env)),
    function(&["NEG"], 1..=1, |args, _| Ok(unary(Unary::Negate, &args[0]))),
    function(&["EQ"], 2..=2, |args, env| fold(Binary::Equal, args, env)),
    function(&["LT"], 2..=2, |args, env| fold(Binary::Less, args, env)),
    function(&["LE"], 2..=2, |args, env| fold(Binary::LessOrEqual, args, env)),
    function(&["BETWEEN"], 3..=3, |args, _| Ok(between(&args[0], &args[1], &args[2]))),
    function(&["IN"], 2..=2, |args, env| fold(Binary::In, args, env)).taking_null(),
    function(&["WITHIN"], 2..=2, |args, env| fold(Binary::Within, args, env)).taking_null(),
    function(&["EXISTS"], 1..=1, |args, _| Ok(unary(Unary::Exists, &args[0]))),
    function(&["NOT"], 1..=1, |args, _| Ok(unary(Unary::Not, &args[0]))),
    function(&["IS_NULL", "ISNULL"], 1..=1, |args, _| Ok((!args[0].is_valued()).into())).taking_null(),
    function(&["IS_NOT_NULL", "ISNOTNULL"], 1..=1, |args, _| Ok(args[0].is_valued().into())).taking_null(),
    function(&["IS_MISSING", "ISMISSING"], 1..=1, |args, _| Ok(args[0].is_missing().into())).taking_missing(),
    function(&["IS_NOT_MISSING", "ISNOTMISSING"], 1..=1, |args, _| Ok((!args[0].is_missing()).into()))
        .taking_missing(),
    function(
        &["IS_VALUED", "ISVALUED", "IS_KNOWN", "ISKNOWN", "IS_NOT_UNKNOWN", "ISNOTUNKNOWN"],
        1..=1,
        |args, _| Ok(args[0].is_valued().into()),
    )
    .taking_missing(),
    function(
        &["IS_NOT_VALUED", "ISNOTVALUED", "IS_NOT_KNOWN", "ISNOTKNOWN", "ISUNKNOWN"],
        1..=1,
        |args, _| Ok((!args[0].is_valued()).into()),
    )
    .taking_missing(),
    function(&["IS_DISTINCT_FROM", "ISDISTINCTFROM"], 2..=2, |args, _| Ok((args[0] != args[1]).into()))
        .taking_missing(),
    function(
        &["IS_NOT_DISTINCT_FROM", "ISNOTDISTINCTFROM"],
        2..=2,
        |args, _| Ok((args[0] == args[1]).into()),
    )
    .taking_missing(),
    function(&["ELEMENT"], 2..=2, |args, _| Ok(element(&args[0], &args[1]))).taking_null(),
    function(&["FIELD"], 2..=2, |args, _| Ok(field(&args[0], &args[1], false))).taking_null(),
    function(&["SLICE"], 1..=3, |args, _| Ok(slice(&args[0], args.get(1), args.get(2)))),
    function(&["LIKE"], 2..=3, |args, env| Ok(like(&args[0], &args[1], args.get(2), env)?)),
    function(&["LIKE_PREFIX"], 1..=2, |args, _| Ok(like_prefix(args.str(0)?, escape(args)?).into())),
    function(&["LIKE_STOP"], 1..=2, like_stop),
    function(&["LIKE_SUFFIX"], 1..=2, |args, _| {
        let escape = escape(args)?;
        Ok(args.str(0)?.trim_start_matches(|next| matches!(next, '%' | '_') && next != escape).into())
    }),
];

fn fold(operator: Binary, args: Args, env: &Env) -> Outcome {
    Ok(args[1..].iter().try_fold(args[0].clone(), |all, next| binary(operator, &all, next, env.budget()))?)
}

fn escape(args: Args) -> Outcome<char> {
    Ok(args.optional(1, Args::str)?.map_or(Ok(DEFAULT_ESCAPE), escape_character)?)
}

/// A value that comes after every string that matches.
fn like_stop(args: Args, env: &mut Env) -> Outcome {
    let (pattern, escape) = (args.str(0)?, escape(args)?);
    let mut prefix = like_prefix(pattern, escape);
    if env.like_pattern(pattern, escape)?.is_exact() {
        return Ok((prefix + "\0").into());
    }
    let next = prefix.pop().and_then(|last| (last..=char::MAX).nth(1));
    Ok(next.map_or(Value::Array(Default::default()), |next| format!("{prefix}{next}").into()))
}

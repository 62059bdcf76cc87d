//! Number and bitwise functions.

use std::f64::consts;

use super::arrays::elements;
use super::operators::binary;
use super::{Args, Env, Function, MANY, OrNull, Outcome, Stop, function};
use crate::Value;
use crate::syntax::Binary;

macro_rules! of_float {
    ($names:expr, $code:expr) => {
        function($names, 1..=1, |args, _| float(args, $code)).on_floats(|numbers, _| each(numbers, $code))
    };
}

macro_rules! rounding {
    ($names:expr, $arity:expr, $code:expr) => {
        function($names, $arity, |args, _| round(args, $code))
            .on_floats(|numbers, decimals| round_each(numbers, decimals, $code))
    };
}

pub const TABLE: &[Function] = &[
    function(&["E"], 0..=0, |_, _| Ok(consts::E.into())),
    function(&["PI"], 0..=0, |_, _| Ok(consts::PI.into())),
    function(&["NAN"], 0..=0, |_, _| Ok(f64::NAN.into())),
    function(&["POSINF", "POS_INF", "INF"], 0..=0, |_, _| Ok(f64::INFINITY.into())),
    function(&["NEGINF", "NEG_INF"], 0..=0, |_, _| Ok(f64::NEG_INFINITY.into())),
    of_float!(&["ACOS"], f64::acos),
    of_float!(&["ASIN"], f64::asin),
    of_float!(&["ATAN"], f64::atan),
    function(&["ATAN2"], 2..=2, |args, _| Ok(args.number(0)?.atan2(args.number(1)?).into())),
    of_float!(&["COS"], f64::cos),
    of_float!(&["SIN"], f64::sin),
    of_float!(&["TAN"], f64::tan),
    of_float!(&["DEGREES", "DEG"], |radians| radians * 180.0 / consts::PI),
    of_float!(&["RADIANS", "RAD"], |degrees| degrees * consts::PI / 180.0),
    of_float!(&["EXP"], f64::exp),
    of_float!(&["LN"], f64::ln),
    of_float!(&["LOG"], f64::log10),
    of_float!(&["SQRT"], f64::sqrt),
    function(&["POWER"], 2..=2, |args, env| Ok(binary(Binary::Power, &args[0], &args[1], env.budget())?)),
    function(&["ABS"], 1..=1, |args, _| match args[0] {
        Value::Int(number) => Ok(number.unsigned_abs().into()),
        _ => float(args, f64::abs),
    })
    .on_floats(|numbers, _| each(numbers, f64::abs)),
    function(&["SIGN"], 1..=1, |args, _| {
        Ok(args.number(0)?.partial_cmp(&0.0).map_or(0, |order| order as i64).into())
    }),
    rounding!(&["CEIL"], 1..=1, by(f64::ceil)),
    rounding!(&["FLOOR"], 1..=1, by(f64::floor)),
    rounding!(&["ROUND", "ROUND_EVEN"], 1..=2, by(f64::round_ties_even)),
    rounding!(&["ROUND_NEAREST"], 1..=2, by(f64::round)),
    rounding!(&["TRUNC"], 1..=2, truncate),
    function(&["IDIV"], 2..=2, |args, _| divide(args, i128::checked_div)),
    function(&["IMOD"], 2..=2, |args, _| divide(args, i128::checked_rem)),
    function(&["RANDOM"], 0..=1, random).volatile(),
    function(&["BITAND"], 2..=MANY, |args, _| fold_bits(args, |a, b| a & b)),
    function(&["BITOR"], 2..=MANY, |args, _| fold_bits(args, |a, b| a | b)),
    function(&["BITXOR"], 2..=MANY, |args, _| fold_bits(args, |a, b| a ^ b)),
    function(&["BITNOT"], 1..=1, |args, _| Ok((!bits(args, 0)?).into())),
    function(&["BITSET"], 2..=2, |args, _| Ok((bits(args, 0)? | mask(&args[1])?).into())),
    function(&["BITCLEAR"], 2..=2, |args, _| Ok((bits(args, 0)? & !mask(&args[1])?).into())),
    function(&["BITTEST", "ISBITSET"], 2..=3, |args, _| {
        let (bits, mask) = (bits(args, 0)?, mask(&args[1])?);
        Ok(if args.optional(2, Args::boolean)? == Some(true) {
            bits & mask == mask
        } else {
            bits & mask != 0
        }
        .into())
    }),
    function(&["BITSHIFT"], 2..=3, shift),
];

#[inline]
fn float(args: Args, f: impl Fn(f64) -> f64) -> Outcome {
    Ok(f(args.number(0)?).into())
}

#[inline]
fn each(numbers: &mut [f64], f: impl Fn(f64) -> f64) {
    numbers.iter_mut().for_each(|number| *number = f(*number));
}

/// Rounds to the number of decimals that the second argument gives.
#[inline]
fn round(args: Args, to_places: impl Fn(f64, Places) -> f64) -> Outcome {
    let (number, decimals) = (args.number(0)?, args.optional(1, Args::integer)?.unwrap_or(0));
    Ok(match (&args[0], decimals) {
        (Value::Int(_), 0..) => args[0].clone(),
        _ => to_places(number, Places::new(decimals)).into(),
    })
}

#[inline]
fn round_each(numbers: &mut [f64], decimals: f64, to_places: impl Fn(f64, Places) -> f64) {
    let places = Places::new(decimals as i64);
    if decimals.fract() == 0.0 {
        each(numbers, |number| to_places(number, places))
    } else {
        numbers.fill(f64::NAN)
    }
}

/// Where a number is rounded.
#[derive(Clone, Copy)]
struct Places {
    scale: f64,
    is_before_point: bool,
}

impl Places {
    #[inline]
    fn new(decimals: i64) -> Self {
        Self { scale: 10_f64.powi(decimals.unsigned_abs().min(308) as i32), is_before_point: decimals < 0 }
    }
}

#[inline]
fn by(to_whole: impl Fn(f64) -> f64) -> impl Fn(f64, Places) -> f64 {
    move |number, Places { scale, is_before_point }| match number * scale {
        _ if is_before_point => to_whole(number / scale) * scale,
        // So large a float has no fraction.
        scaled if scaled.abs() >= 2_f64.powi(52) => number,
        scaled => to_whole(scaled) / scale,
    }
}

/// A number that has no more digits stays as it is, though 0.29 * 100 is less than 29.
#[inline]
fn truncate(number: f64, places: Places) -> f64 {
    if by(f64::round)(number, places) == number { number } else { by(f64::trunc)(number, places) }
}

/// Divides the whole parts.
fn divide(args: Args, operation: fn(i128, i128) -> Option<i128>) -> Outcome {
    let whole_part = |index: usize| match args[index] {
        Value::Int(number) => Ok(i128::from(number)),
        Value::Float(number) if number.abs() < i128::MAX as f64 => Ok(number as i128),
        _ => Err(Stop::Null),
    };
    let result = operation(whole_part(0)?, whole_part(1)?).or_null()?;
    Ok(i64::try_from(result).map_or(Value::Float(result as f64), Value::Int))
}

fn random(args: Args, env: &mut Env) -> Outcome {
    let Some(seed) = args.optional(0, Args::integer)? else { return Ok(fastrand::f64().into()) };
    let start = || Ok::<_, Stop>(fastrand::Rng::with_seed(seed as u64));
    Ok(env.generators.get(itoa::Buffer::new().format(seed), start)?.f64().into())
}

fn bits(args: Args, index: usize) -> Outcome<i64> {
    args[index].as_i64().or_null()
}

fn fold_bits(args: Args, combine: fn(i64, i64) -> i64) -> Outcome {
    Ok((1..args.len())
        .try_fold(bits(args, 0)?, |all, index| bits(args, index).map(|next| combine(all, next)))?
        .into())
}

/// The bits at one position or several, counted from 1.
fn mask(positions: &Value) -> Outcome<i64> {
    let bit =
        |position: &Value| Some(1_i64.unbounded_shl(u32::try_from(position.as_i64()?).ok()?.checked_sub(1)?));
    elements(positions).iter().try_fold(0, |mask, position| Some(mask | bit(position)?)).or_null()
}

fn shift(args: Args, _: &mut Env) -> Outcome {
    let (bits, left) = (bits(args, 0)? as u64, args.integer(1)?);
    let distance = left.unsigned_abs().min(64) as u32;
    let shifted = match args.optional(2, Args::boolean)? {
        Some(true) => bits.rotate_left(left.rem_euclid(64) as u32),
        _ if left < 0 => bits.unbounded_shr(distance),
        _ => bits.unbounded_shl(distance),
    };
    Ok((shifted as i64).into())
}

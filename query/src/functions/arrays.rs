//! Array functions.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::conditionals::valued;
use super::operators::{equal, position};
use super::sum::Sum;
use super::{Args, Env, Function, MANY, OrNull, Outcome, Stop, function};
use crate::{Array, Value};

pub const TABLE: &[Function] = &[
    function(&["ARRAY"], 0..=MANY, |args, _| Ok(join(&[&args]))).taking_missing(),
    function(&["ARRAY_APPEND"], 2..=MANY, |args, _| Ok(join(&[args.array(0)?, &args[1..]]))).taking_null(),
    function(&["ARRAY_PREPEND"], 2..=MANY, |args, _| {
        let last = args.len() - 1;
        Ok(join(&[&args[..last], args.array(last)?]))
    })
    .taking_null(),
    function(&["ARRAY_INSERT"], 3..=MANY, |args, _| {
        let array = args.array(0)?;
        let (before, after) =
            position(args.integer(1)?, array.len()).and_then(|at| array.split_at_checked(at)).or_null()?;
        Ok(join(&[before, &args[2..], after]))
    })
    .taking_null(),
    function(&["ARRAY_CONCAT"], 2..=MANY, |args, env| {
        let arrays = args.rest(0, |args, index| Ok(args.array(index)?.as_slice()))?;
        env.room_for_values(arrays.iter().map(|array| array.len()).sum())?;
        Ok(join(&arrays))
    }),
    function(&["ARRAY_PUT", "ARRAY_ADD", "ARRAY_UPSERT"], 2..=MANY, |args, _| {
        let (array, mut absent) = (args.array(0)?, comparable(&args[1..]));
        array.iter().for_each(|value| _ = absent.remove(value));
        let added = args[1..].iter().filter(|&value| absent.remove(value) || !same(value, value));
        Ok(array.iter().chain(added).cloned().collect())
    }),
    function(&["ARRAY_REMOVE"], 2..=MANY, |args, _| Ok(without(args.array(0)?, &comparable(&args[1..])))),
    function(&["ARRAY_REPLACE"], 3..=4, |args, _| {
        if args[1].is_valued() { replace(args, same) } else { Err(Stop::Null) }
    })
    .taking_null(),
    function(&["ARRAY_REPLACE_EQUIVALENT"], 3..=4, |args, _| replace(args, Value::eq)).taking_null(),
    function(&["ARRAY_LENGTH"], 1..=1, |args, _| Ok(args.array(0)?.len().into())),
    function(&["ARRAY_COUNT"], 1..=1, |args, _| Ok(valued(args.array(0)?).count().into())),
    function(&["ARRAY_SUM"], 1..=1, |args, _| Ok(Sum::from_iter(args.array(0)?).total())),
    function(&["ARRAY_AVG"], 1..=1, |args, _| Ok(Sum::from_iter(args.array(0)?).mean())),
    function(&["ARRAY_MIN"], 1..=1, |args, _| valued(args.array(0)?).min().cloned().or_null()),
    function(&["ARRAY_MAX"], 1..=1, |args, _| valued(args.array(0)?).max().cloned().or_null()),
    function(&["ARRAY_IFNULL"], 1..=1, |args, _| valued(args.array(0)?).next().cloned().or_null()),
    function(&["ARRAY_CONTAINS"], 2..=2, |args, _| Ok(find(args)?.is_some().into())),
    function(&["ARRAY_POSITION", "ARRAY_POS"], 2..=2, |args, _| {
        Ok(find(args)?.map_or((-1).into(), Value::from))
    }),
    function(&["ARRAY_CONTAINS_ANY"], 2..=2, |args, _| {
        let present = comparable(args.array(0)?);
        Ok(elements(&args[1]).iter().any(|value| present.contains(value)).into())
    }),
    function(&["ARRAY_CONTAINS_ALL"], 2..=2, |args, _| {
        let present = comparable(args.array(0)?);
        Ok(elements(&args[1]).iter().all(|value| present.contains(value)).into())
    }),
    function(&["ARRAY_BINARY_SEARCH"], 2..=2, |args, _| {
        if args[0].is_missing() {
            return Ok(Value::Missing);
        }
        let array = args.array(0)?;
        let first = array.partition_point(|value| *value < args[1]);
        Ok(if array.get(first) == Some(&args[1]) { first.into() } else { (-1).into() })
    })
    .taking_missing(),
    function(&["ARRAY_SORT"], 1..=1, |args, _| rearrange(args, <[Value]>::sort)),
    function(&["ARRAY_REVERSE"], 1..=1, |args, _| rearrange(args, <[Value]>::reverse)),
    function(&["ARRAY_SWAP"], 3..=3, |args, _| {
        let (a, b) = (place(args, 1)?, place(args, 2)?);
        rearrange(args, |array| array.swap(a, b))
    }),
    function(&["ARRAY_MOVE"], 3..=3, |args, _| {
        let (from, to) = (place(args, 1)?, place(args, 2)?);
        rearrange(args, |array| {
            if from < to { array[from..=to].rotate_left(1) } else { array[to..=from].rotate_right(1) }
        })
    }),
    function(&["ARRAY_DISTINCT"], 1..=1, |args, env| by_occurrence(args, env, |_| true)),
    function(&["ARRAY_UNION"], 2..=MANY, |args, env| by_occurrence(args, env, |_| true)),
    function(&["ARRAY_INTERSECT"], 2..=MANY, |args, env| {
        by_occurrence(args, env, |arrays| arrays == args.len())
    }),
    function(&["ARRAY_SYMDIFF", "ARRAY_SYMDIFF1"], 2..=MANY, |args, env| {
        by_occurrence(args, env, |arrays| arrays == 1)
    }),
    function(&["ARRAY_SYMDIFFN"], 2..=MANY, |args, env| by_occurrence(args, env, |arrays| arrays % 2 == 1)),
    function(&["ARRAY_EXCEPT"], 2..=2, |args, _| {
        Ok(without(args.array(0)?, &args.array(1)?.iter().collect()))
    }),
    function(&["ARRAY_FLATTEN"], 2..=2, |args, env| {
        env.budget().admit(&args[0])?;
        let mut flat = Array::new();
        flatten(args.array(0)?, args.integer(1)?.try_into().unwrap_or(usize::MAX), &mut flat);
        Ok(flat.into())
    }),
    function(&["ARRAY_RANGE"], 2..=3, range),
    function(&["ARRAY_REPEAT"], 2..=2, |args, env| {
        let count = args.size(1)?;
        env.budget().check_room(env.budget().admit(&args[0])?.saturating_mul(count))?;
        Ok(Array::from_elem(args[0].clone(), count).into())
    })
    .taking_null(),
    function(&["ARRAY_STAR"], 1..=1, star),
    function(&["RANDOM_ELEMENT"], 1..=1, |args, _| fastrand::choice(args.array(0)?).cloned().or_null())
        .volatile(),
];

/// Whether `a = b` is TRUE.
pub fn same(a: &Value, b: &Value) -> bool {
    matches!(equal(a, b), Value::Bool(true))
}

/// Those values that anything can equal: the ones with nothing unknown in them.
fn comparable(values: &[Value]) -> HashSet<&Value> {
    values.iter().filter(|value| same(value, value)).collect()
}

/// An array's elements, or any other value by itself.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Array::as_slice)
}

fn join(parts: &[&[Value]]) -> Value {
    let mut array = Array::with_capacity(parts.iter().map(|part| part.len()).sum());
    parts.iter().for_each(|part| array.extend_from_slice(part));
    array.into()
}

fn without(array: &Array, unwanted: &HashSet<&Value>) -> Value {
    array.iter().filter(|value| !unwanted.contains(value)).cloned().collect()
}

fn find(args: Args) -> Outcome<Option<usize>> {
    Ok(args.array(0)?.iter().position(|value| same(value, &args[1])))
}

fn replace(args: Args, matches: fn(&Value, &Value) -> bool) -> Outcome {
    let limit = args.optional(3, Args::integer)?.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
    rearrange(args, |array| {
        array
            .iter_mut()
            .filter(|value| matches(value, &args[1]))
            .take(limit)
            .for_each(|value| *value = args[2].clone());
    })
}

fn rearrange(args: Args, change: impl FnOnce(&mut [Value])) -> Outcome {
    let mut array = args.array(0)?.clone();
    change(array.make_mut());
    Ok(array.into())
}

/// An argument that is the position of one of the first argument's elements.
fn place(args: Args, index: usize) -> Outcome<usize> {
    let length = args.array(0)?.len();
    position(args.integer(index)?, length).filter(|&at| at < length).or_null()
}

/// The distinct values that are in a wanted number of the arrays, in the order in which they first come.
fn by_occurrence(args: Args, env: &mut Env, wanted: impl Fn(usize) -> bool) -> Outcome {
    let arrays = args.rest(0, Args::array)?;
    // The number of arrays that have a value, and the last of them.
    let mut seen: HashMap<&Value, (usize, usize)> = HashMap::default();
    let mut distinct = Vec::new();
    for (index, &array) in arrays.iter().enumerate() {
        for value in array {
            env.tick()?;
            let (count, last) = seen.entry(value).or_insert_with(|| {
                distinct.push(value);
                (1, index)
            });
            *count += usize::from(std::mem::replace(last, index) != index);
        }
    }
    Ok(distinct.into_iter().filter(|value| wanted(seen[value].0)).cloned().collect())
}

fn flatten(array: &Array, depth: usize, flat: &mut Array) {
    for value in array {
        match value {
            Value::Array(inner) if depth > 0 => flatten(inner, depth - 1, flat),
            _ => flat.push(value.clone()),
        }
    }
}

fn range(args: Args, env: &mut Env) -> Outcome {
    let (start, end, step) =
        (args.number(0)?, args.number(1)?, args.optional(2, Args::number)?.unwrap_or(1.0));
    let exact = |index: usize| args.get(index).map_or(Some(1), Value::as_i64).map(i128::from);
    if let (Some(start), Some(end), Some(step)) = (exact(0), exact(1), exact(2).filter(|&step| step != 0)) {
        let count =
            usize::try_from(((end - start + step - step.signum()) / step).max(0)).unwrap_or(usize::MAX);
        env.room_for_values(count)?;
        return Ok((0..count).map(|index| Value::Int((start + step * index as i128) as i64)).collect());
    }
    let count = if step == 0.0 { 0 } else { ((end - start) / step).ceil() as usize };
    env.room_for_values(count)?;
    let numbers = (0..count).map(|index| start + step * index as f64);
    Ok(numbers.take_while(|number| (end - number) * step.signum() > 0.0).map(Value::Float).collect())
}

/// An array of objects as an object of arrays.
fn star(args: Args, env: &mut Env) -> Outcome {
    let array = args.array(0)?;
    let mut columns = BTreeMap::new();
    for (row, object) in array.iter().enumerate().filter_map(|(row, value)| Some((row, value.as_object()?))) {
        for (name, value) in object.iter() {
            if !columns.contains_key(name) {
                env.room_for_values((columns.len() + 1).saturating_mul(array.len()))?;
            }
            columns.entry(name).or_insert_with(|| vec![Value::Missing; array.len()])[row] = value.clone();
        }
    }
    Ok(Value::object(columns.into_iter().map(|(name, column)| (name.clone(), column.into()))))
}

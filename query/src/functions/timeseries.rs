//! `_TIMESERIES`, which unpacks the points of a document in Couchbase's time series format.

use std::ops::RangeInclusive;

use ecow::eco_format;

use super::arguments::whole;
use super::arrays::elements;
use super::{Args, Env, Function, OrNull, Outcome, function};
use crate::{Array, Text, Value};

pub const TABLE: &[Function] = &[function(&["_TIMESERIES"], 1..=2, points)];

fn points(args: Args, env: &mut Env) -> Outcome {
    let options = args.options(1)?;
    let mut part = |name| match options.field(name) {
        Value::Missing => Ok(args[0].field(name).clone()),
        path => env.follow(path.as_str().or_null()?, &args[0]),
    };
    let (start, end) = (whole(&part("ts_start")?).or_null()?, whole(&part("ts_end")?).or_null()?);
    let (interval, data) = (whole(&part("ts_interval")?).filter(|&interval| interval > 0), part("ts_data")?);
    let mut ranges = ranges(options.field("ts_ranges"));
    ranges.retain(|range| start.max(*range.start()) <= end.min(*range.end()));
    let wanted = options.field("ts_project");
    let wanted: Option<foldhash::HashSet<&Value>> =
        (!wanted.is_missing()).then(|| elements(wanted).iter().collect());

    let (mut points, mut names, mut memory) = (Array::new(), Vec::new(), env.budget().reservation());
    for (index, entry) in data.as_array().or_null()?.iter().enumerate().take_while(|_| !ranges.is_empty()) {
        env.tick()?;
        let point = match interval {
            Some(interval) => interval
                .checked_mul(index as i64)
                .and_then(|time| time.checked_add(start))
                .zip(Some(elements(entry))),
            None => entry.as_array().and_then(|entry| Some((whole(entry.first()?)?, &entry[1..]))),
        };
        let Some((time, values)) = point.filter(|(time, _)| ranges.iter().any(|range| range.contains(time)))
        else {
            continue;
        };
        memory.grow((values.len() + 2) * size_of::<(Text, Value)>())?;
        names.extend((names.len()..values.len()).map(|column| eco_format!("_v{column}")));
        let columns = (0..values.len())
            .filter(|&column| wanted.as_ref().is_none_or(|wanted| wanted.contains(&Value::from(column))));
        let fields = columns.map(|column| (names[column].clone(), values[column].clone()));
        points.push(Value::object(std::iter::once((Text::inline("_t"), time.into())).chain(fields)));
    }
    Ok(points.into())
}

/// One pair of times, or an array of pairs.
fn ranges(option: &Value) -> Vec<RangeInclusive<i64>> {
    let range = |pair: &Value| Some(whole(pair.as_array()?.first()?)?..=whole(pair.as_array()?.get(1)?)?);
    match range(option) {
        Some(range) => vec![range],
        None if option.is_missing() => vec![i64::MIN..=i64::MAX],
        None => elements(option).iter().filter_map(range).collect(),
    }
}

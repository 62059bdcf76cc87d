//! Passes over segments whose least and greatest values show that no row of theirs meets some condition.

use std::ops::{Bound, RangeBounds};

use settee_storage::columns::{Find, Level, Summary, Weigh, Zone};

use super::Worker;
use super::column::Unit;
use super::load::Place;
use crate::plan::pipeline::{NodeKind, Pipeline, Shortcut, Test};
use crate::{Result, Value};

/// A condition that a column, or its times as milliseconds, be within bounds.
pub(super) struct Limit<'p> {
    level: Level,
    place: Place<'p>,
    /// What a segment's ranges are kept under.
    name: Vec<u8>,
    in_millis: bool,
    bounds: (Bound<Value>, Bound<Value>),
}

/// The first and last of each stretch of the collation that a segment's values lie in, if that is known.
struct Ranges(Option<Vec<[Value; 2]>>);

impl Weigh for Ranges {
    fn bytes(&self) -> usize {
        256
    }
}

pub(super) fn limits<'p>(pipeline: &'p Pipeline, worker: &mut Worker) -> Vec<Limit<'p>> {
    let conditions = pipeline.tests.iter().flat_map(Test::conditions);
    let limit = |&node: &usize| {
        let NodeKind::Map(map) = &pipeline.nodes[node].kind else { return None };
        let Shortcut::Within(low, high) = &map.shortcut else { return None };
        let (input, in_millis) = match &pipeline.nodes[map.inputs[0].1].kind {
            NodeKind::Map(inner) if matches!(inner.shortcut, Shortcut::Millis) => (inner.inputs[0].1, true),
            _ => (map.inputs[0].1, false),
        };
        let (NodeKind::Column { path, index, name }, level) =
            (&pipeline.nodes[input].kind, pipeline.nodes[input].level)
        else {
            return None;
        };
        let array = pipeline.array.iter().flatten().flat_map(|name| name.bytes().chain(*b"."));
        let name = name.iter().copied().chain([in_millis.into()]).chain(array).collect();
        // An error is left for the rows to meet, if there are any.
        Some(Limit {
            level,
            place: Place::new(path, *index),
            name,
            in_millis,
            bounds: worker.bounds(low, high).ok()??,
        })
    };
    conditions.filter_map(limit).collect()
}

/// Whether some row in these segments may be within all of the limits. A document may be spread over several of them.
pub(super) fn may_match(
    segments: &[Summary],
    limits: &[Limit],
    pipeline: &Pipeline,
) -> settee_storage::Result<bool> {
    'limits: for limit in limits {
        for segment in segments {
            let ranges = segment.keep(&limit.name, || ranges(segment, limit, pipeline))?;
            let overlaps = |[first, last]: &[Value; 2]| {
                (limit.bounds.0.as_ref(), Bound::Unbounded).contains(last)
                    && (Bound::Unbounded, limit.bounds.1.as_ref()).contains(first)
            };
            if ranges.0.as_ref().is_none_or(|ranges| ranges.iter().any(overlaps)) {
                continue 'limits;
            }
        }
        return Ok(false);
    }
    Ok(true)
}

fn ranges(segment: &Summary, limit: &Limit, pipeline: &Pipeline) -> settee_storage::Result<Ranges> {
    if let Some(array) = pipeline.array.as_ref().filter(|_| limit.level == Level::Elements) {
        // An array that was not split off has its elements among its document's cells.
        let has_elements = |found: Result<Value>| {
            found.ok().is_none_or(|found| found.as_array().is_some_and(|array| !array.is_empty()))
        };
        let array = Place::new(array, None);
        if segment.shapes()?.any(|shape| has_elements(array.in_shape(shape)))
            || segment.zone(Level::Documents, &|_| Find::Absent)?.is_none()
        {
            return Ok(Ranges(None));
        }
    }
    let Some(Zone { numbers, seconds, has_others: false }) =
        segment.zone(limit.level, &|shape| limit.place.find(shape))?
    else {
        return Ok(Ranges(None));
    };
    let numbers = numbers.filter(|_| !limit.in_millis).map(|(least, most)| [least.into(), most.into()]);
    let times = seconds.map(|(first, last)| {
        if limit.in_millis {
            return [first, last + 1].map(|second| second.saturating_mul(1_000).into());
        }
        // Within its second, a time goes on with a point or a Z.
        let [first, last] = [first, last].map(|second| Unit::Time(0).value(second));
        [first.as_str().unwrap_or_default().trim_end_matches('Z').into(), last]
    });
    Ok(Ranges(Some(numbers.into_iter().chain(times).collect())))
}

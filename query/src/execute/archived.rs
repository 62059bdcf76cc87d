//! Refuses to read a collection whose archived hours might change the result.

use std::ops::RangeInclusive;

use settee_storage::{Archived, KeyRange};

use super::Runner;
use crate::functions::operators::like_prefix;
use crate::plan::{Access, Join, Relation, Scan, Source, Spelling, TimeBound};
use crate::{Result, Value};

const MILLIS_PER_HOUR: i64 = 3_600_000;

impl Runner<'_> {
    /// To be called before a join's source is read. Keys that are listed are checked as they are read.
    #[inline]
    pub(super) fn check_is_local(&mut self, join: &Join) -> Result<()> {
        match &join.source {
            Source::Collection(scan)
                if self.context.catalog().archived(scan.collection.id()).next().is_some() =>
            {
                self.check_hours(scan)
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn check_hours(&mut self, scan: &Scan) -> Result<()> {
        let ranges = match &scan.access {
            Access::Keys(_) | Access::KeySet(_) => return Ok(()),
            Access::Index(_) => vec![KeyRange::all()],
            access => self.key_ranges(access)?,
        };
        // An error is left for the rows to meet, if there are any.
        let limits =
            scan.time_bounds.iter().filter_map(|bound| Some((bound, self.evaluate(&bound.limit).ok()?)));
        let limits: Vec<_> = limits.collect();
        for archived in self.context.catalog().archived(scan.collection.id()) {
            let is_needed = |hours: &&RangeInclusive<i64>| {
                let mut known =
                    limits.iter().filter(|(bound, _)| !bound.of_element || archived.element_time.is_some());
                known.all(|(bound, limit)| may_meet(bound, limit, hours))
            };
            if let Some(hours) = ranges.iter().flat_map(|range| archived.spans_in(range)).find(is_needed) {
                return Err(archived.refusal(hours).into());
            }
        }
        Ok(())
    }
}

/// Whether some time in these hours may be within a bound.
fn may_meet(bound: &TimeBound, limit: &Value, hours: &RangeInclusive<i64>) -> bool {
    let (first, last) = (*hours.start(), *hours.end());
    let [least, most]: [Value; 2] = match bound.spelling {
        Spelling::Millis => {
            // A time may have a fraction of a millisecond.
            let more = if bound.of_element { MILLIS_PER_HOUR as f64 - 0.001 } else { 0.0 };
            [(first * MILLIS_PER_HOUR).into(), ((last * MILLIS_PER_HOUR) as f64 + more).into()]
        }
        Spelling::Text(length) => {
            // Within its second, a time goes on with a point or a Z, and the point sorts first.
            let [start, end] = if bound.of_element { ["00:00.", "59:59Z"] } else { ["00:00Z"; 2] };
            [(first, start), (last, end)].map(|(hour, rest)| {
                let text = format!("{}{rest}", Archived::start_of(hour).strftime("%Y-%m-%dT%H:"));
                text[..length.min(text.len())].into()
            })
        }
    };
    match bound.relation {
        Relation::Above => most > *limit,
        Relation::AtLeast => most >= *limit,
        Relation::Below => least < *limit,
        Relation::AtMost => least <= *limit,
        Relation::Like => {
            let (Some(pattern), Some(least), Some(most)) = (limit.as_str(), least.as_str(), most.as_str())
            else {
                return true;
            };
            let prefix = like_prefix(pattern, '\\');
            most >= prefix.as_str() && (least <= prefix.as_str() || least.starts_with(&prefix))
        }
    }
}

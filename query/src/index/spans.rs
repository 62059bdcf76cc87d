//! What conditions say of an index's values, and the ranges of entries that this comes to.
//!
//! The conditions are still tested on each document, so a range need only include every entry that can match.

use super::entries::MAX_VALUE_BYTES;
use crate::Value;
use crate::functions::operators::like_prefix;
use crate::plan::Expr;
use crate::value::sortable::{FIRST, PAST_LAST, components, encode, encode_prefix};

/// Lists of values for several keys are multiplied out into at most this many ranges.
const MAX_COMBINATIONS: usize = 4096;
/// With more spans than this, testing an entry against each costs more than it saves.
const MAX_FILTERS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    In,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Like,
    Null,
    Missing,
    Valued,
    NotValued,
    NotMissing,
    /// Some condition that never holds for MISSING.
    Other,
}

/// What must hold for one of an entry's values.
#[derive(Clone, PartialEq)]
pub(crate) struct Test {
    pub component: usize,
    pub comparison: Comparison,
    /// MISSING if the comparison takes none.
    pub operand: Expr,
}

/// Tests that all hold.
pub(crate) type Span = Vec<Test>;

impl Comparison {
    pub fn admits_missing(self) -> bool {
        matches!(self, Self::Missing | Self::NotValued)
    }

    /// Whether all values that pass are equal.
    pub fn fixes(self) -> bool {
        matches!(self, Self::Equal | Self::Null | Self::Missing)
    }

    /// Whether every value in its intervals passes.
    pub fn is_exact_for(self, operand: &Value) -> bool {
        let is_plain = |value: &Value| {
            matches!(value, Value::Bool(_) | Value::Int(_) | Value::String(_))
                || value.as_f64().is_some_and(f64::is_finite)
        };
        match self {
            Self::Other => false,
            Self::Like => {
                operand.as_str().is_some_and(|it| like_prefix(it, '\\') + "%" == it && !it.contains('\\'))
            }
            Self::In => operand.as_array().is_some_and(|values| values.iter().all(is_plain)),
            Self::Null | Self::Missing | Self::Valued | Self::NotValued | Self::NotMissing => true,
            _ => is_plain(operand),
        }
    }
}

/// The bytes from the first up to but without the second.
type Interval = (Vec<u8>, Vec<u8>);

/// A set of values, by their encodings.
#[derive(Clone)]
pub(crate) struct Intervals {
    /// In order, and apart.
    list: Vec<Interval>,
    /// Whether each is one value, which is then its start.
    are_points: bool,
}

/// The first bytes that come after all that start with `prefix`.
fn past(mut prefix: Vec<u8>) -> Vec<u8> {
    while prefix.pop_if(|byte| *byte == u8::MAX).is_some() {}
    prefix.last_mut().into_iter().for_each(|byte| *byte += 1);
    prefix
}

impl Intervals {
    fn all() -> Self {
        Self { list: vec![(vec![FIRST], vec![PAST_LAST])], are_points: false }
    }

    /// The values that may pass a comparison. `operand` is none if it is not known.
    pub fn of(comparison: Comparison, operand: Option<&Value>, descending: bool) -> Self {
        use Comparison as C;
        let point = |value: &Value| {
            let mut bytes = Vec::with_capacity(32);
            encode(value, descending, &mut bytes);
            (bytes.clone(), past(bytes))
        };
        // The bytes at which the values above this one start, or those that are not below it.
        let edge = |value: &Value, is_above: bool| {
            let (start, end) = point(value);
            if is_above == descending { start } else { end }
        };
        let top = || vec![if descending { FIRST } else { PAST_LAST }];
        let valued = || edge(&Value::Null, true);
        let between = |low: Vec<u8>, high: Vec<u8>| if descending { (high, low) } else { (low, high) };
        let (mut list, are_points) = match (comparison, operand) {
            (C::Null, _) => (vec![point(&Value::Null)], true),
            (C::Missing, _) => (vec![point(&Value::Missing)], true),
            (C::NotValued, _) => (vec![point(&Value::Missing), point(&Value::Null)], true),
            (C::NotMissing | C::Other, _) => (vec![between(edge(&Value::Missing, true), top())], false),
            (C::Valued, _) | (_, None) => (vec![between(valued(), top())], false),
            (_, Some(Value::Missing | Value::Null)) => (Vec::new(), true),
            (C::Equal, Some(value)) => (vec![point(value)], true),
            (C::In, Some(values)) => (
                values.as_array().into_iter().flatten().filter(|it| it.is_valued()).map(point).collect(),
                true,
            ),
            // NaN is unequal even to itself.
            (C::NotEqual, Some(value)) if C::NotEqual.is_exact_for(value) => {
                (vec![between(valued(), edge(value, false)), between(edge(value, true), top())], false)
            }
            (C::Less | C::AtMost, Some(value)) => {
                (vec![between(valued(), edge(value, comparison == C::AtMost))], false)
            }
            (C::Greater | C::AtLeast, Some(value)) => {
                (vec![between(edge(value, comparison == C::Greater), top())], false)
            }
            (C::Like, Some(Value::String(pattern))) => {
                let prefix = encode_prefix(&like_prefix(pattern, '\\'), descending);
                (vec![(prefix.clone(), past(prefix))], false)
            }
            (C::Like | C::NotEqual, _) => (vec![between(valued(), top())], false),
        };
        list.retain(|(start, end)| start < end);
        list.sort_unstable();
        list.dedup();
        Self { list, are_points }
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let (mut list, mut ours, mut theirs) = (Vec::new(), &self.list[..], &other.list[..]);
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (ours, theirs) {
            let (start, end) = ((&a.0).max(&b.0), (&a.1).min(&b.1));
            if start < end {
                list.push((start.clone(), end.clone()));
            }
            if a.1 < b.1 { ours = after_a } else { theirs = after_b }
        }
        Self { list, are_points: self.are_points || other.are_points }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.intersect(other).list == self.list
    }

    fn contains(&self, value: &[u8]) -> bool {
        let first_not_before = self.list.partition_point(|(_, end)| end[..] <= *value);
        self.list.get(first_not_before).is_some_and(|(start, _)| start[..] <= *value)
    }
}

/// The entries that some spans select.
pub(crate) struct Ranges {
    /// In order, and apart.
    pub(super) bounds: Vec<Interval>,
    /// For each span, what each value may be; none if the bounds say it all.
    filters: Vec<Vec<Option<Intervals>>>,
}

impl Ranges {
    /// `value` works out an operand, if it can.
    pub fn new(spans: &[Span], descending: &[bool], mut value: impl FnMut(&Expr) -> Option<Value>) -> Self {
        let (mut bounds, mut filters, mut says_all) = (Vec::new(), Vec::new(), true);
        for span in spans {
            let mut sets: Vec<Option<Intervals>> = vec![None; descending.len()];
            for Test { component, comparison, operand } in span {
                let set = Intervals::of(*comparison, value(operand).as_ref(), descending[*component]);
                let known = &mut sets[*component];
                *known = Some(known.as_ref().map(|known| known.intersect(&set)).unwrap_or(set));
            }
            let used = add_bounds(&sets, &mut bounds);
            says_all &= sets[used..].iter().all(Option::is_none);
            filters.push(sets);
        }
        for (start, end) in &mut bounds {
            start.truncate(MAX_VALUE_BYTES);
            if end.len() > MAX_VALUE_BYTES {
                *end = past(end[..MAX_VALUE_BYTES].to_vec());
            }
        }
        bounds.sort_unstable();
        bounds.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps && later.1 > earlier.1 {
                std::mem::swap(&mut later.1, &mut earlier.1);
            }
            overlaps
        });
        if says_all || filters.len() > MAX_FILTERS {
            filters.clear();
        }
        Self { bounds, filters }
    }

    pub fn count(&self) -> usize {
        self.bounds.len()
    }

    /// Whether an entry within the bounds may match.
    #[inline]
    pub(super) fn admit(&self, values: &[u8], descending: &[bool]) -> bool {
        let admits = |sets: &Vec<Option<Intervals>>| {
            components(values, descending)
                .zip(sets)
                .all(|(value, set)| set.as_ref().is_none_or(|set| set.contains(value)))
        };
        self.filters.is_empty() || self.filters.iter().any(admits)
    }
}

/// Returns how many of the sets the bounds stand for.
fn add_bounds(sets: &[Option<Intervals>], bounds: &mut Vec<Interval>) -> usize {
    let all = Intervals::all();
    let (mut prefixes, mut set, mut used) = (vec![Vec::new()], sets[0].as_ref().unwrap_or(&all), 1);
    while let Some(Some(next)) = sets.get(used)
        && set.are_points
        && (next.list.len() <= 1 || prefixes.len() * set.list.len() * next.list.len() <= MAX_COMBINATIONS)
    {
        let longer =
            prefixes.iter().flat_map(|prefix| set.list.iter().map(|it| [&prefix[..], &it.0].concat()));
        (prefixes, set, used) = (longer.collect(), next, used + 1);
    }
    for prefix in &prefixes {
        let within = |bytes: &[u8]| [prefix, bytes].concat();
        bounds.extend(set.list.iter().map(|(start, end)| (within(start), within(end))));
    }
    used
}

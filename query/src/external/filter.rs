//! The part of a statement's conditions that least and greatest values can rule out.

use std::ops::{Bound, RangeBounds};

use super::Vector;
use crate::{Text, Value};

/// A condition on a row's fields.
#[derive(Clone, Debug)]
pub enum Filter {
    /// With none, every row passes.
    All(Vec<Filter>),
    /// With none, no row does.
    Any(Vec<Filter>),
    /// What is at a path is neither MISSING nor NULL, and is within bounds in SQL++'s order of values.
    Within {
        /// Names of fields, from the row down.
        path: Vec<Text>,
        /// Whether the bounds are those of its `STR_TO_MILLIS`.
        in_millis: bool,
        /// Booleans, numbers or strings.
        bounds: (Bound<Value>, Bound<Value>),
    },
}

/// What is known of some rows' values at a path, leaving aside MISSING and NULL.
#[derive(Clone, Debug)]
pub enum Extent {
    /// They may be anything.
    Unknown,
    /// There are none.
    Nothing,
    /// None is below the first or above the second.
    Between(Value, Value),
    /// They are strings that spell times in UTC, from within the first of these Unix seconds to within the second.
    Seconds(i64, i64),
}

impl Filter {
    /// Whether some of the rows that `extent_of` describes may pass.
    pub fn may_match(&self, extent_of: &dyn Fn(&[Text]) -> Extent) -> bool {
        let (path, in_millis, (low, high)) = match self {
            Self::All(parts) => return parts.iter().all(|part| part.may_match(extent_of)),
            Self::Any(parts) => return parts.iter().any(|part| part.may_match(extent_of)),
            Self::Within { path, in_millis, bounds } => (path, *in_millis, bounds),
        };
        let (first, last) = match extent_of(path) {
            Extent::Nothing => return false,
            Extent::Between(first, last) if !in_millis => (first, last),
            Extent::Seconds(first, last) if [first, last].iter().all(|it| Vector::SECONDS.contains(it)) => {
                if in_millis {
                    ((first * 1_000).into(), (last * 1_000 + 1_000).into())
                } else {
                    // Within its second, a time goes on with a point or a Z.
                    let [first, last] = [first, last].map(Vector::time);
                    (first.as_str().unwrap_or_default().trim_end_matches('Z').into(), last)
                }
            }
            _ => return true,
        };
        (low.as_ref(), Bound::Unbounded).contains(&last) && (Bound::Unbounded, high.as_ref()).contains(&first)
    }
}

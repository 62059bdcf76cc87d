//! The keys that rows are sorted and grouped by, as bytes.

use crate::Value;
use crate::value::sortable::{ascending, invert};

/// Moves the tags of MISSING and NULL above all others.
const LAST: u8 = 0x80;

/// How one term sorts.
#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Direction {
    /// The collation's own order.
    pub const PLAIN: Self = Self { descending: false, nulls_first: true };
}

/// Adds a term that sorts in `direction`.
#[inline]
pub(crate) fn write_directed(value: &Value, direction: Direction, out: &mut Vec<u8>) {
    let start = out.len();
    write(value, out);
    if !value.is_valued() && direction.nulls_first == direction.descending {
        out[start] |= LAST;
    }
    if direction.descending {
        invert(&mut out[start..]);
    }
}

/// Adds a term that sorts in the collation's own order.
#[inline]
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    ascending(value, out);
}

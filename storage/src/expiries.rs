//! The span of the expiries in a memtable or a segment.

use serde::{Deserialize, Serialize};

/// The earliest and the latest expiry, or zeros if nothing expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Expiries {
    pub first: u32,
    pub last: u32,
}

impl Expiries {
    #[inline]
    pub fn add(&mut self, expiry: u32) {
        if expiry != 0 {
            self.first = if self.first == 0 { expiry } else { self.first.min(expiry) };
            self.last = self.last.max(expiry);
        }
    }

    /// Whether something may expire after the second `after`, up to and including `until`.
    pub fn any_between(self, after: u32, until: u32) -> bool {
        after < until && self.last > after && self.first <= until
    }
}

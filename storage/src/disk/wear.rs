//! How much a store has written over its life, and lately.

use serde::{Deserialize, Serialize};

const DAY: u32 = 24 * 60 * 60;
/// Over less than this, a rate would say little.
const SHORTEST_SPAN: u32 = 60;

/// What the manifest keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wear {
    /// All bytes written, less those of the logs in use. Those logs give their own count, even after a crash.
    pub settled: u64,
    /// Two Unix times at least a day apart, the older first, each with the total by then.
    marks: Option<[(u32, u64); 2]>,
}

impl Wear {
    pub fn update(&mut self, second: u32, total: u64, in_logs: u64) {
        self.settled = total.saturating_sub(in_logs);
        let marks = self.marks.get_or_insert([(second, total); 2]);
        if second.saturating_sub(marks[1].0) >= DAY {
            *marks = [marks[1], (second, total)];
        }
    }

    /// The rate since the older mark, which is over the last day or two of a store that is in use.
    pub fn per_day(self, second: u32, total: u64) -> Option<u64> {
        let [(since, before), _] = self.marks?;
        let span = second.checked_sub(since).filter(|&span| span >= SHORTEST_SPAN)?;
        (u128::from(total.saturating_sub(before)) * u128::from(DAY) / u128::from(span)).try_into().ok()
    }
}

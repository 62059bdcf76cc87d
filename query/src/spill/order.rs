//! Sorts keys in memory, twelve bytes at a time, as plain integers.

use rayon::prelude::*;

use crate::Result;
use crate::budget::Budget;

const STEP: usize = 12;
/// Keys that agree this far are compared whole.
const MAX_DEPTH: usize = 8 * STEP;
/// So are as few as this that agree at all.
const FEW: usize = 4;
/// From this many keys on, other threads help.
const MANY: usize = 1 << 15;
/// More keys than this are first split in two, so that the clock is never long unwatched.
const MAX_AT_ONCE: usize = 1 << 20;

/// Some bytes of a row's key, and below them its number, which keeps the sort stable.
type Entry = u128;

/// Keys end to end, of which none is the start of a longer one.
#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    pub const MAX_LEN: usize = u32::MAX as usize;
    /// What holding and sorting a key takes, besides its bytes.
    pub const OVERHEAD: usize = size_of::<usize>() + size_of::<Entry>();

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    pub fn append(&mut self, other: Self) {
        self.ends.extend(other.ends.iter().map(|end| self.bytes.len() + end));
        self.bytes.extend(other.bytes);
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// The rows' numbers, by key and then by number.
    pub fn order(&self, budget: &Budget) -> Result<impl Iterator<Item = usize> + use<>> {
        let mut entries = Vec::from_iter(0..self.len() as Entry);
        self.sort(&mut entries, 0, budget)?;
        Ok(entries.into_iter().map(row_of))
    }

    /// Sorts entries whose keys agree up to `depth`.
    fn sort(&self, entries: &mut [Entry], depth: usize, budget: &Budget) -> Result<()> {
        if entries.len() < 2 || self.get(row_of(entries[0])).len() <= depth {
            return Ok(());
        }
        let rest = |entry: Entry| &self.get(row_of(entry))[depth..];
        if entries.len() <= FEW || depth >= MAX_DEPTH {
            return sort_by(entries, budget, &|&a, &b| rest(a).cmp(rest(b)).then(a.cmp(&b)));
        }
        entries.iter_mut().for_each(|entry| *entry = head(rest(*entry)) | row_of(*entry) as Entry);
        sort_by(entries, budget, &Entry::cmp)?;
        let settle = |tied: &mut [Entry]| {
            if row_of(tied[0]).is_multiple_of(1024) {
                budget.check_time()?;
            }
            self.sort(tied, depth + STEP, budget)
        };
        if entries.len() < MANY {
            entries.chunk_by_mut(are_tied).try_for_each(settle)
        } else {
            entries.par_chunk_by_mut(are_tied).try_for_each(settle)
        }
    }
}

fn sort_by(
    entries: &mut [Entry],
    budget: &Budget,
    order: &(impl Fn(&Entry, &Entry) -> std::cmp::Ordering + Sync),
) -> Result<()> {
    if entries.len() < MANY {
        entries.sort_unstable_by(order);
        return Ok(());
    }
    budget.check_time()?;
    if entries.len() <= MAX_AT_ONCE {
        entries.par_sort_unstable_by(order);
        return Ok(());
    }
    let (low, _, high) = entries.select_nth_unstable_by(entries.len() / 2, order);
    sort_by(low, budget, order).and_then(|()| sort_by(high, budget, order))
}

/// Whether two entries have the same bytes of their keys.
#[inline]
pub(crate) fn are_tied(a: &Entry, b: &Entry) -> bool {
    a >> u32::BITS == b >> u32::BITS
}

#[inline]
pub(crate) fn row_of(entry: Entry) -> usize {
    entry as u32 as usize
}

/// The first [`STEP`] bytes, or as many as there are, at the top of an entry.
#[inline]
pub(crate) fn head(key: &[u8]) -> Entry {
    let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    Entry::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded)) >> u32::BITS << u32::BITS
}

//! What the mutations of a group of keys cost a store that writes the whole item each time, as Couchbase does.

use std::time::Duration;

use foldhash::HashMap;
use settee_storage::limits::MAX_VALUE_BYTES;
use xxhash_rust::xxh3::xxh3_64;

const SECONDS_A_DAY: f64 = 86_400.0;
/// The growth of at most this many items is followed. When there are more, the smaller half is forgotten.
const WATCHED_ITEMS: usize = 4096;

/// One mutation that succeeded.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The item's key.
    pub key: &'a [u8],
    /// When it happened, counted from any moment that all of a ledger's entries share.
    pub at: Duration,
    /// The bytes that the writer had to say: the appended reading, or the new values of some fields.
    pub changed_bytes: usize,
    /// The item's size afterwards.
    pub item_bytes: usize,
}

/// The running totals of a group of keys. An entry costs one hash lookup, and memory is bounded.
///
/// ```
/// use std::time::Duration;
/// use settee::lab::ledger::{Entry, Ledger};
///
/// let mut ledger = Ledger::default();
/// for minute in 1..=1440 {
///     let at = Duration::from_secs(60 * minute as u64);
///     ledger.record(Entry { key: b"device::1", at, changed_bytes: 230, item_bytes: 230 * minute });
/// }
/// assert_eq!(ledger.totals.amplification(), Some(720.5));
/// assert_eq!(ledger.nearest_limit().unwrap().days_until_limit().unwrap().round(), 62.0);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The sums so far. Whoever sees a conflict or a refusal counts it here.
    pub totals: Totals,
    /// The largest size that any item has had.
    pub largest_item_bytes: u64,
    /// By the hash of the key.
    watched: HashMap<u64, Growth>,
}

/// The sums of a [`Ledger`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The mutations that succeeded.
    pub mutations: u64,
    /// The sum of their [`Entry::changed_bytes`].
    pub changed_bytes: u64,
    /// The sum of their [`Entry::item_bytes`].
    pub item_bytes: u64,
    /// The mutations that failed their CAS check.
    pub cas_conflicts: u64,
    /// The mutations that were refused at the item limit.
    pub rejected: u64,
}

/// One item's size at the first and at the latest mutation that a ledger has of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The time and size at the first.
    pub first: (Duration, u64),
    /// The time and size at the latest.
    pub latest: (Duration, u64),
}

impl Ledger {
    /// Adds a mutation that succeeded.
    #[inline]
    pub fn record(&mut self, entry: Entry<'_>) {
        self.record_times(entry, 1);
    }

    /// Adds a mutation that was picked from a sample, and stands for `times` like it.
    #[inline]
    pub fn record_times(&mut self, Entry { key, at, changed_bytes, item_bytes }: Entry<'_>, times: u32) {
        let (now, times) = ((at, item_bytes as u64), u64::from(times));
        self.totals.mutations += times;
        self.totals.changed_bytes += changed_bytes as u64 * times;
        self.totals.item_bytes += now.1 * times;
        self.largest_item_bytes = self.largest_item_bytes.max(now.1);
        self.watched.entry(xxh3_64(key)).or_insert(Growth { first: now, latest: now }).latest = now;
        if self.watched.len() > WATCHED_ITEMS {
            self.forget_smaller_half();
        }
    }

    /// Stops following an item that has been removed. The totals keep its mutations.
    pub fn forget(&mut self, key: &[u8]) {
        self.watched.remove(&xxh3_64(key));
    }

    /// Stops following every item.
    pub fn forget_all(&mut self) {
        self.watched.clear();
    }

    /// Takes in the ledger of other keys.
    pub fn absorb(&mut self, Self { totals, largest_item_bytes, watched }: Self) {
        self.totals.mutations += totals.mutations;
        self.totals.changed_bytes += totals.changed_bytes;
        self.totals.item_bytes += totals.item_bytes;
        self.totals.cas_conflicts += totals.cas_conflicts;
        self.totals.rejected += totals.rejected;
        self.largest_item_bytes = self.largest_item_bytes.max(largest_item_bytes);
        self.watched.extend(watched);
        if self.watched.len() > WATCHED_ITEMS {
            self.forget_smaller_half();
        }
    }

    /// The growth of each of the larger items, in no order.
    pub fn growths(&self) -> impl Iterator<Item = Growth> {
        self.watched.values().copied()
    }

    /// The growing item that would meet the limit first, if each kept its pace for ever.
    pub fn nearest_limit(&self) -> Option<Growth> {
        let dated = self.growths().filter_map(|growth| Some((growth.limit_day()?, growth)));
        dated.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, growth)| growth)
    }

    #[cold]
    fn forget_smaller_half(&mut self) {
        // The hash settles ties, so that half go even if all are of one size.
        let mut ranks = Vec::from_iter(self.watched.iter().map(|(&hash, growth)| (growth.latest.1, hash)));
        let median = *ranks.select_nth_unstable(self.watched.len() / 2).1;
        self.watched.retain(|&hash, growth| (growth.latest.1, hash) > median);
    }
}

impl Totals {
    /// Whole-item bytes for each byte changed, once any has been.
    pub fn amplification(&self) -> Option<f64> {
        (self.changed_bytes > 0).then(|| self.item_bytes as f64 / self.changed_bytes as f64)
    }
}

impl Growth {
    /// The pace, if the item has grown and time has passed.
    pub fn bytes_a_day(&self) -> Option<f64> {
        let grown = self.latest.1.checked_sub(self.first.1).filter(|&bytes| bytes > 0)?;
        let elapsed = self.latest.0.checked_sub(self.first.0).filter(|elapsed| !elapsed.is_zero())?;
        Some(grown as f64 * SECONDS_A_DAY / elapsed.as_secs_f64())
    }

    /// The days from the latest mutation until the item has 20 MiB, at that pace.
    pub fn days_until_limit(&self) -> Option<f64> {
        Some((MAX_VALUE_BYTES as u64).saturating_sub(self.latest.1) as f64 / self.bytes_a_day()?)
    }

    /// The same, counted from the moment that [`Entry::at`] counts from.
    pub fn limit_day(&self) -> Option<f64> {
        Some(self.latest.0.as_secs_f64() / SECONDS_A_DAY + self.days_until_limit()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(ledger: &mut Ledger, key: &str, day: u64, item_bytes: usize) {
        let at = Duration::from_secs(day * 86_400);
        ledger.record(Entry { key: key.as_bytes(), at, changed_bytes: 1, item_bytes });
    }

    #[test]
    fn the_nearest_limit_is_that_of_the_quickest_item_and_not_the_largest() {
        let mut ledger = Ledger::default();
        for (key, sizes) in [("large", [10 << 20, 10 << 20]), ("slow", [0, 1000]), ("quick", [0, 1 << 20])] {
            record(&mut ledger, key, 0, sizes[0]);
            record(&mut ledger, key, 1, sizes[1]);
        }
        let nearest = ledger.nearest_limit().unwrap();
        assert_eq!((nearest.days_until_limit(), nearest.limit_day()), (Some(19.0), Some(20.0)));
        ledger.forget(b"quick");
        ledger.forget(b"slow");
        assert_eq!((ledger.nearest_limit(), ledger.largest_item_bytes), (None, 10 << 20));
    }

    #[test]
    fn a_large_item_stays_watched_among_any_number_of_small_ones() {
        let mut ledger = Ledger::default();
        record(&mut ledger, "large", 0, 1 << 20);
        (0..5 * WATCHED_ITEMS).for_each(|number| record(&mut ledger, &number.to_string(), 0, 100));
        record(&mut ledger, "large", 1, 2 << 20);
        assert!(ledger.growths().count() <= WATCHED_ITEMS);
        assert_eq!(ledger.nearest_limit().and_then(|growth| growth.limit_day()), Some(19.0));
    }
}

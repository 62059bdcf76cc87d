//! Puts a memtable's keys in order when a scan or a seal first needs that.

use std::ops::{Bound, Range};
use std::sync::Arc;

use super::{EntryId, Memtable, NO_NODE};
use crate::catalog::CollectionId;
use crate::codec::{common_prefix_len, same_bytes, word_at};

/// Keys added since the last scan are merged into a short run, and only now and then into the long one.
const SHORT_RUN: usize = 1024;

/// The first entries, in two runs that are each in order of collection and key.
#[derive(Default)]
pub(super) struct Order {
    long: Arc<[EntryId]>,
    short: Arc<[EntryId]>,
}

/// Some of one collection's entries, in key order.
pub(crate) struct Run {
    entries: Arc<[EntryId]>,
    rest: Range<usize>,
}

impl Iterator for Run {
    type Item = EntryId;

    fn next(&mut self) -> Option<EntryId> {
        self.rest.next().map(|at| self.entries[at])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rest.size_hint()
    }
}

impl Memtable {
    /// A collection's entries from `start` on: at least all that existed at `seq`, which is committed.
    pub fn runs(&self, collection: CollectionId, start: Bound<&[u8]>, seq: u64) -> [Run; 2] {
        let order = &mut *self.order.lock();
        // Entries are added by their first change, so those that may yet be rolled back come last.
        let uncommitted = self.nodes.iter().skip((seq + 1).saturating_sub(self.first_seq) as usize);
        let committed = self.entries.len() - uncommitted.filter(|node| node.previous == NO_NODE).count();
        let known = order.long.len() + order.short.len();
        if known < committed {
            order.short = self.merge(&order.short, &self.sorted(known as EntryId..committed as EntryId));
            if order.short.len() > SHORT_RUN {
                order.long = self.merge(&order.long, &std::mem::take(&mut order.short));
            }
        }
        [&order.long, &order.short].map(|entries| self.run(entries.clone(), collection, start))
    }

    /// A collection's entries from `start` on that changed after `since`, up to `seq`.
    pub fn changed(&self, collection: CollectionId, start: Bound<&[u8]>, since: u64, seq: u64) -> Run {
        let place = |seq: u64| ((seq + 1).saturating_sub(self.first_seq) as usize).min(self.nodes.len());
        let first = place(since);
        let nodes = self.nodes.get(first..place(seq)).unwrap_or_default();
        let first_changes =
            nodes.iter().filter(|node| node.previous == NO_NODE || (node.previous as usize) < first);
        let entries = first_changes.map(|node| node.entry).filter(|&entry| self.key(entry).0 == collection);
        self.run(self.sorted(entries).into(), collection, start)
    }

    pub fn entries(&self) -> Range<EntryId> {
        0..self.entries.len() as EntryId
    }

    /// Sorts on the first 16 bytes in which the keys differ, which nearly always settles it.
    pub fn sorted(&self, entries: impl Iterator<Item = EntryId>) -> Vec<EntryId> {
        let entries: Vec<_> = entries.collect();
        let mut shared = entries.first().map_or(&[][..], |&entry| self.key(entry).1);
        for (_, key) in entries.iter().map(|&entry| self.key(entry)) {
            if !key.get(..shared.len()).is_some_and(|start| same_bytes(start, shared)) {
                shared = &shared[..common_prefix_len(shared, key)];
            }
        }
        let summary = |&entry: &EntryId| {
            let (collection, key) = self.key(entry);
            let [high, low] = [0, 8].map(|at| word_at(key, shared.len() + at).swap_bytes());
            (u128::from(high) << 64 | u128::from(low), collection, entry)
        };
        let mut summaries: Vec<_> = entries.iter().map(summary).collect();
        summaries.sort_unstable_by_key(|&(start, ..)| start);
        if summaries.windows(2).any(|pair| pair[0].1 != pair[1].1) {
            summaries.sort_by_key(|&(_, collection, _)| collection);
        }
        for tied in summaries.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&(.., entry)| self.key(entry));
        }
        summaries.iter().map(|&(.., entry)| entry).collect()
    }

    fn merge(&self, mut long: &[EntryId], short: &[EntryId]) -> Arc<[EntryId]> {
        let mut merged = Vec::with_capacity(long.len() + short.len());
        for &entry in short {
            let before;
            (before, long) = long.split_at(long.partition_point(|&other| self.key(other) < self.key(entry)));
            merged.extend_from_slice(before);
            merged.push(entry);
        }
        merged.extend_from_slice(long);
        merged.into()
    }

    fn run(&self, entries: Arc<[EntryId]>, collection: CollectionId, start: Bound<&[u8]>) -> Run {
        let first = entries.partition_point(|&entry| match start {
            Bound::Included(key) => self.key(entry) < (collection, key),
            Bound::Excluded(key) => self.key(entry) <= (collection, key),
            Bound::Unbounded => self.key(entry).0 < collection,
        });
        let end = entries.partition_point(|&entry| self.key(entry).0 <= collection);
        Run { entries, rest: first..end }
    }
}

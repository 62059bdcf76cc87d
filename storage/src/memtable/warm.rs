//! Keeps a seal from waiting for memory.
//!
//! A seal visits changes in key order, and they lie in arrival order. Followed one by one, each is a
//! cache miss that waits for the last. Touching the next few hundred in a tight loop lets the misses overlap.

use std::hint::black_box;

use super::{EntryId, Memtable, op};

const CHANGES_AT_A_TIME: usize = 256;
/// Past this, the processor fetches ahead by itself.
const WARMED_VALUE_BYTES: u32 = 512;

pub(crate) struct Warmer<'a> {
    table: &'a Memtable,
    /// The nodes of each entry in turn, in the order of the visit.
    nodes: Vec<u32>,
    /// For each entry, where its nodes end.
    ends: Vec<u32>,
    warmed: usize,
}

impl<'a> Warmer<'a> {
    /// `order` lists the entries that will be visited, each once.
    pub fn new(table: &'a Memtable, order: impl Iterator<Item = EntryId>) -> Self {
        let mut counts = vec![0_u32; table.entries.len()];
        table.nodes.iter().for_each(|node| counts[node.entry as usize] += 1);
        // Entries that are not visited all land past the end.
        let mut ends = vec![table.nodes.len() as u32; counts.len()];
        let mut total = 0;
        for entry in order {
            ends[entry as usize] = total;
            total += counts[entry as usize];
        }
        let mut nodes = vec![0; total as usize];
        for (index, node) in (0..).zip(&table.nodes) {
            let end = &mut ends[node.entry as usize];
            if let Some(place) = nodes.get_mut(*end as usize) {
                (*place, *end) = (index, *end + 1);
            }
        }
        Self { table, nodes, ends, warmed: 0 }
    }

    /// Call before each visit.
    #[inline]
    pub fn reach(&mut self, entry: EntryId) {
        let end = self.ends[entry as usize] as usize;
        if end <= self.warmed {
            return;
        }
        let Memtable { nodes, ops, entries, keys, .. } = self.table;
        let ahead = &self.nodes[self.warmed..self.nodes.len().min(end + CHANGES_AT_A_TIME)];
        self.warmed += ahead.len();
        let ahead = || ahead.iter().map(|&node| &nodes[node as usize]);
        black_box(ahead().fold(0, |all, node| all ^ node.cas ^ u64::from(node.traits_and_code)));
        let byte = |bytes: &[u8], at: u32| u32::from(bytes.get(at as usize).copied().unwrap_or(0));
        black_box(ahead().fold(0, |all, node| {
            // A row is shorter than a cache line, but may lie across two. A value is as long as its size.
            let len = if node.code() & op::CODE == op::PUT { node.size.min(WARMED_VALUE_BYTES) } else { 48 };
            let all = (0..len).step_by(64).fold(all, |all, at| all ^ byte(ops, node.payload + at));
            all ^ byte(ops, node.payload + len) ^ entries[node.entry as usize].key_start
        }));
        black_box(ahead().fold(0, |all, node| all ^ byte(keys, entries[node.entry as usize].key_start + 16)));
    }
}

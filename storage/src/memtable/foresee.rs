//! Keeps a run of gets or writes from waiting for memory.
//!
//! Finding a key is a chain of cache misses: the index, the entry, the node, the value. Taken a link at a time
//! for many keys, the misses overlap.

use super::Memtable;
use crate::catalog::CollectionId;
use crate::cpu::prefetch;

/// How many keys are worth naming at a time to [`Reads::foresee`](crate::Reads::foresee).
pub const FORESEEN_KEYS: usize = 32;
/// Past this, the processor fetches ahead by itself.
const VALUE_BYTES: usize = 512;

impl Memtable {
    /// Changes nothing. A hash is enough to go by, since a wrong guess costs only a needless fetch.
    pub fn foresee(&self, collection: CollectionId, keys: &[&[u8]], with_values: bool) {
        let (mut hashes, mut found, mut count) = ([0; FORESEEN_KEYS], [0; FORESEEN_KEYS], 0);
        hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = self.hash((collection, key)));
        for &hash in hashes.iter().take(keys.len()) {
            if let Some(&entry) = self.index.find(hash, |_| true) {
                (found[count], count) = (entry as usize, count + 1);
            }
        }
        let entries = || found[..count].iter().map(|&entry| &self.entries[entry]);
        entries().for_each(|entry| prefetch(std::slice::from_ref(entry)));
        for entry in entries() {
            prefetch(&self.keys[entry.key_start as usize..][..entry.key_len.into()]);
            prefetch(std::slice::from_ref(&self.nodes[entry.newest as usize]));
        }
        for node in entries().filter(|_| with_values).map(|entry| &self.nodes[entry.newest as usize]) {
            let value = &self.ops[node.payload as usize..];
            // It may lie across one more line than its length needs.
            prefetch(&value[..value.len().min(VALUE_BYTES).min(node.size as usize + 63)]);
        }
    }
}

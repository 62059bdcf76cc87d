//! Hands a sealed memtable's buffers on to the next: fresh pages cost a fault each, which is a large part
//! of an append.

use super::Memtable;

impl Memtable {
    /// An empty memtable with this one's buffers.
    pub fn recycle(mut self, first_seq: u64) -> Self {
        self.ops.clear();
        self.nodes.clear();
        self.entries.clear();
        self.keys.clear();
        self.index.clear();
        let Self { ops, nodes, entries, keys, index, .. } = self;
        Self { ops, nodes, entries, keys, index, ..Self::new(first_seq) }
    }
}

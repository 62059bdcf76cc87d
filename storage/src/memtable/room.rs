//! The memory of a memtable that is going to be large.
//!
//! Fresh pages cost a fault each, which is a large part of an append. So a busy store asks for huge pages,
//! and hands a sealed memtable's buffers on to the next.

use super::Memtable;

/// A memtable with less than this may well stay small, and takes memory only as it needs it.
const SMALL: usize = 1 << 20;

impl Memtable {
    /// Once the memtable has outgrown a small size, makes room for it to reach `budget`.
    #[inline]
    pub fn make_room(&mut self, budget: usize) {
        if !self.has_room && self.memory() > SMALL {
            self.has_room = true;
            // Each gets a little more than the share that it has so far.
            let share =
                |bytes: usize| (bytes as u64 * budget as u64 / (self.memory() as u64 / 5 * 4)) as usize;
            let (ops, nodes) = (share(self.ops.len()), share(self.nodes.len()));
            reserve_huge(&mut self.ops, ops.min(budget + SMALL));
            reserve_huge(&mut self.nodes, nodes);
        }
    }

    /// An empty memtable with this one's buffers.
    pub fn recycle(mut self, first_seq: u64) -> Self {
        self.ops.clear();
        self.nodes.clear();
        self.entries.clear();
        self.keys.clear();
        self.index.clear();
        let Self { ops, nodes, entries, keys, index, has_room, .. } = self;
        Self { ops, nodes, entries, keys, index, has_room, ..Self::new(first_seq) }
    }
}

fn reserve_huge<T: Copy>(buffer: &mut Vec<T>, capacity: usize) {
    let mut larger = Vec::with_capacity(capacity.max(buffer.len()));
    advise_huge_pages(larger.spare_capacity_mut());
    larger.extend_from_slice(buffer);
    *buffer = larger;
}

#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `memory`, and this advice does not change its contents.
        // A kernel that refuses it just keeps to small pages.
        let _ =
            unsafe { rustix::mm::madvise(start.add(skipped).cast(), len, rustix::mm::Advice::LinuxHugepage) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}

//! What a free thread does next.
//!
//! Copies wait for the store to seal them in its own time. Sealing after each document would leave a
//! tiny segment in every day that it has readings in.

use std::collections::VecDeque;

use bytes::Bytes;
use settee_storage::{Collection, KeyRange, Result};

use super::copy::Copied;

/// Copies that wait may take this much memory. It is reached only if they add little that is new.
const MAX_WAITING_BYTES: usize = 24 << 20;
const KEYS_A_PAGE: usize = 1024;

pub(super) enum Job {
    Copy(Bytes),
    /// Verify and remove.
    Finish(Box<Copied>),
}

pub(super) struct Schedule<'a> {
    source: &'a Collection,
    keys: VecDeque<Bytes>,
    /// Where further keys come from.
    range: Option<KeyRange>,
    /// Copies, each with a change that is no earlier than its own last.
    waiting: VecDeque<(u64, Box<Copied>)>,
    waiting_bytes: usize,
    /// How many of the first of those are ready to be finished.
    ready: usize,
}

impl<'a> Schedule<'a> {
    pub fn new(source: &'a Collection, keys: Vec<Bytes>, range: Option<KeyRange>) -> Self {
        Self { source, keys: keys.into(), range, waiting: VecDeque::new(), waiting_bytes: 0, ready: 0 }
    }

    /// `None` if all that is left waits for a seal.
    pub fn next(&mut self) -> Result<Option<Job>> {
        if self.ready == 0 {
            self.look_for_seal()?;
        }
        if self.ready > 0 {
            self.ready -= 1;
            let copied = self.waiting.pop_front().map(|(_, copied)| copied);
            return Ok(copied.inspect(|copied| self.waiting_bytes -= copied.memory()).map(Job::Finish));
        }
        if let Some(range) = self.range.take_if(|_| self.keys.is_empty()) {
            let page = self.source.stale_snapshot().keys(self.source, range.clone())?.take(KEYS_A_PAGE);
            self.keys = page.collect::<Result<_>>()?;
            self.range = self.keys.get(KEYS_A_PAGE - 1).map(|last| range.after(last));
        }
        Ok(self.keys.pop_front().map(Job::Copy))
    }

    fn look_for_seal(&mut self) -> Result<()> {
        let store = self.source.store();
        if self.waiting_bytes > MAX_WAITING_BYTES {
            store.flush()?;
        }
        let sealed = store.sealed_seq();
        self.ready = self.waiting.partition_point(|&(seq, _)| seq <= sealed);
        if self.ready > 0 {
            // If the source is `devices`, its follower must pass the copies while their documents have arrays.
            self.source.snapshot()?;
            release_free_memory();
        }
        Ok(())
    }

    pub fn wait_for_seal(&mut self, copied: Copied) {
        self.waiting_bytes += copied.memory();
        self.waiting.push_back((self.source.stale_snapshot().seq(), Box::new(copied)));
    }

    /// Begins no more documents. Returns whether there may have been any.
    pub fn stop(&mut self) -> bool {
        self.range.take().is_some() | !std::mem::take(&mut self.keys).is_empty()
    }
}

/// Once glibc has freed something as large as a document, it keeps freed memtables too, in each thread's
/// own heap. That would double the memory in use.
fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, touches only free memory, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

//! What upstream was last known to hold, for the items of the last hour or two. Forgetting costs only a read.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// As many as fit a table of 32,768 places.
const MAX_GENERATION: usize = 28 << 10;
/// Longer than a bucket is written to.
const GENERATION_TIME: Duration = Duration::from_secs(65 * 60);

/// By a hash of the key. A mistake for another item is harmless, since what is remembered is checked by its CAS.
pub(super) struct Memory<T>(RefCell<Generations<T>>);

struct Generations<T> {
    young: HashMap<u64, T>,
    old: HashMap<u64, T>,
    since: Instant,
}

impl<T> Default for Memory<T> {
    fn default() -> Self {
        Self(RefCell::new(Generations {
            young: HashMap::default(),
            old: HashMap::default(),
            since: Instant::now(),
        }))
    }
}

impl<T> Memory<T> {
    /// Forgets it as well, since it is not known how the write that follows will end.
    pub fn take(&self, key: u64) -> Option<T> {
        let mut all = self.0.borrow_mut();
        all.young.remove(&key).or_else(|| all.old.remove(&key))
    }

    pub fn put(&self, key: u64, value: T) {
        let mut all = self.0.borrow_mut();
        if all.young.len() >= MAX_GENERATION || all.since.elapsed() >= GENERATION_TIME {
            (all.old, all.since) = (std::mem::take(&mut all.young), Instant::now());
        }
        all.young.insert(key, value);
    }
}

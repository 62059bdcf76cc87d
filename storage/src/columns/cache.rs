//! Keeps what readers have worked out from blocks, such as decoded columns.

use std::any::{Any, TypeId};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::census::Census;
use crate::CollectionId;
use crate::segment::Segment;

const TYPICAL_BYTES: usize = 32 << 10;
/// How many things a segment in memory keeps for itself.
const MAX_MEMOS: usize = 256;

/// Something that can be kept for a block.
pub trait Weigh: Any + Send + Sync {
    /// Roughly the heap that it takes.
    fn bytes(&self) -> usize;
}

#[derive(PartialEq, Eq, Hash, Clone)]
struct Key {
    segment: (u64, u64),
    page: usize,
    kind: TypeId,
    name: Box<[u8]>,
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, Arc<dyn Weigh>> for Size {
    fn weight(&self, key: &Key, value: &Arc<dyn Weigh>) -> u64 {
        (value.bytes() + key.name.len() + 192) as u64
    }
}

type Kept = Cache<Key, Arc<dyn Weigh>, Size>;

/// What is kept for a segment in memory. Those come and go quickly, and take this with them.
#[derive(Default)]
pub(crate) struct Memos(Mutex<HashMap<Key, Arc<dyn Weigh>>>);

pub(crate) struct ColumnCache {
    /// Made at the first query, so that other uses of the store do not pay for it.
    kept: LazyLock<Kept, Box<dyn FnOnce() -> Kept + Send>>,
    pub(crate) censuses: Mutex<HashMap<CollectionId, Arc<Mutex<Census>>>>,
}

impl ColumnCache {
    pub fn new(capacity: usize) -> Self {
        let kept = move || Cache::with_weighter(capacity / TYPICAL_BYTES + 1, capacity as u64, Size);
        Self { kept: LazyLock::new(Box::new(kept)), censuses: Mutex::default() }
    }

    pub(super) fn get_or_make<T: Weigh, E>(
        &self,
        segment: &Segment,
        page: usize,
        name: &[u8],
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let key = Key { segment: segment.info.place(), page, kind: TypeId::of::<T>(), name: name.into() };
        let found = match &segment.memos {
            Some(memos) => memos.0.lock().get(&key).cloned(),
            None => self.kept.get(&key),
        };
        if let Some(Ok(found)) = found.map(|found| (found as Arc<dyn Any + Send + Sync>).downcast()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        match &segment.memos {
            Some(memos) => {
                let mut memos = memos.0.lock();
                if memos.len() == MAX_MEMOS {
                    memos.clear();
                }
                memos.insert(key, made.clone());
            }
            None => self.kept.insert(key, made.clone()),
        }
        Ok(made)
    }

    /// Forgets what came from files that are gone.
    pub fn retain_files(&self, is_live: impl Fn(u64) -> bool) {
        if !self.censuses.lock().is_empty() {
            self.kept.retain(|key, _| is_live(key.segment.0));
        }
    }
}

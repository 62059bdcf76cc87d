//! Keeps the items of much-read pages as text, so that they need not be rebuilt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::columns::ColumnCache;
use crate::shared_item::Rebuilt;

/// A page's file and offset, which no other page of the store ever has.
pub(super) type PageId = (u64, u64);
type Items = Arc<Rebuilt>;

/// Rebuilding a whole page costs as much as many gets, so it must have earned its place: soon while
/// there is room, but not on a scan's first pass, and seldom once it would push another page out.
const VISITS_WITH_ROOM: u8 = 3;
const VISITS_WHEN_FULL: u8 = 200;
const TYPICAL_PAGE_BYTES: usize = 16 << 10;

#[derive(Clone)]
struct Size;

impl Weighter<PageId, Items> for Size {
    fn weight(&self, _: &PageId, items: &Items) -> u64 {
        (items.bytes.len() + size_of_val(&*items.places) + 192) as u64
    }
}

pub(crate) struct PageCache {
    pages: Cache<PageId, Items, Size>,
    capacity: usize,
    full: AtomicBool,
    pub columns: ColumnCache,
}

impl PageCache {
    pub fn new(capacity: usize, column_capacity: usize) -> Self {
        let pages = Cache::with_weighter(capacity / TYPICAL_PAGE_BYTES + 1, capacity as u64, Size);
        Self { pages, capacity, full: AtomicBool::new(false), columns: ColumnCache::new(column_capacity) }
    }

    #[inline]
    pub(super) fn get(&self, page: PageId) -> Option<Items> {
        self.pages.get(&page)
    }

    /// How many visits earn a page its place.
    #[inline]
    pub(super) fn price(&self) -> u8 {
        if self.is_full() { VISITS_WHEN_FULL } else { VISITS_WITH_ROOM }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.full.load(Ordering::Relaxed)
    }

    pub(super) fn fits(&self, bytes: usize) -> bool {
        bytes <= self.capacity / 16
    }

    pub(super) fn insert(&self, page: PageId, items: Items) {
        self.pages.insert(page, items);
        self.note_weight();
    }

    /// Forgets the pages of files that are gone.
    pub fn retain_files(&self, is_live: impl Fn(u64) -> bool) {
        self.pages.retain(|&(file, _), _| is_live(file));
        self.columns.retain_files(is_live);
        self.note_weight();
    }

    fn note_weight(&self) {
        self.full.store(self.pages.weight() >= (self.capacity / 20 * 19) as u64, Ordering::Relaxed);
    }
}

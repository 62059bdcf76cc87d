//! Items that were rebuilt from a segment together, and share one buffer.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::cpu::prefetch;
use crate::{Item, Meta};

/// Where one version's parts are in a shared buffer.
#[derive(Clone)]
pub(crate) struct Place {
    pub meta: Meta,
    /// False for a change to an older version, which has no text here.
    pub is_whole: bool,
    pub key: Range<u32>,
    pub value: Range<u32>,
    pub element_bounds: Range<u32>,
}

#[inline]
fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Place {
    #[inline]
    pub fn item(&self, bytes: &Bytes) -> Item {
        let part = |part| bytes.slice(wide(part));
        Item {
            key: part(&self.key),
            value: part(&self.value),
            meta: self.meta.clone(),
            element_bounds: part(&self.element_bounds),
        }
    }
}

/// Neighbouring versions of a page, as text.
pub(crate) struct Rebuilt {
    pub bytes: Bytes,
    /// Element bounds and keys follow this much of values.
    pub values_len: usize,
    /// The page's entry that the first place belongs to.
    pub first: usize,
    pub places: Box<[Place]>,
}

impl Rebuilt {
    /// Asks for all but the values.
    #[inline]
    pub fn prefetch(&self) {
        const MOST_BYTES: usize = 2048;
        prefetch(&self.places);
        prefetch(&self.bytes[self.values_len.max(self.bytes.len().saturating_sub(MOST_BYTES))..]);
    }
}

/// Whole items that follow each other in a scan, with no other layer's key among them.
pub(crate) struct Stretch {
    rebuilt: Arc<Rebuilt>,
    rest: Range<usize>,
}

impl Stretch {
    /// The items after `entry`, for as long as `is_wanted` holds for their keys. Once it fails, it must keep failing.
    #[inline]
    pub fn after(rebuilt: &Arc<Rebuilt>, entry: usize, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Self> {
        let start = entry + 1 - rebuilt.first;
        let is_wanted = |place: &Place| is_wanted(&rebuilt.bytes[wide(&place.key)]);
        let later = rebuilt
            .places
            .get(start..)
            .filter(|later| later.first().is_some_and(|next| next.is_whole && is_wanted(next)))?;
        let later = &later[..later.iter().take_while(|place| place.is_whole).count()];
        let len =
            if later.last().is_some_and(is_wanted) { later.len() } else { later.partition_point(is_wanted) };
        Some(Self { rebuilt: rebuilt.clone(), rest: start..start + len })
    }

    /// Puts the next item in `slot`, if there is one. An earlier item of the stretch just moves on, which
    /// spares counting references.
    #[inline]
    pub fn next_into<'a>(&mut self, slot: &'a mut Option<SharedItem>) -> Option<&'a SharedItem> {
        let next = self.rest.next()?;
        match slot {
            Some(SharedItem(Parts::Rebuilt(rebuilt, index))) if Arc::ptr_eq(rebuilt, &self.rebuilt) => {
                *index = next
            }
            _ => *slot = Some(SharedItem(Parts::Rebuilt(self.rebuilt.clone(), next))),
        }
        slot.as_ref()
    }

    /// The page's entry of the last item.
    pub fn last_entry(&self) -> usize {
        self.rebuilt.first + self.rest.end - 1
    }
}

/// An item from a scan. It only lends its parts, which makes it cheaper than an [`Item`].
#[derive(Clone)]
pub struct SharedItem(Parts);

#[derive(Clone)]
enum Parts {
    Rebuilt(Arc<Rebuilt>, usize),
    Own(Arc<Item>),
}

impl From<Item> for SharedItem {
    fn from(item: Item) -> Self {
        Self(Parts::Own(Arc::new(item)))
    }
}

impl From<SharedItem> for Item {
    #[inline]
    fn from(shared: SharedItem) -> Self {
        match shared.0 {
            Parts::Rebuilt(rebuilt, index) => rebuilt.places[index].item(&rebuilt.bytes),
            Parts::Own(item) => Arc::unwrap_or_clone(item),
        }
    }
}

impl SharedItem {
    /// `None` if the entry's version is not whole.
    #[inline]
    pub(crate) fn of(rebuilt: &Arc<Rebuilt>, entry: usize) -> Option<Self> {
        let index = entry - rebuilt.first;
        rebuilt.places[index].is_whole.then(|| Self(Parts::Rebuilt(rebuilt.clone(), index)))
    }

    #[inline]
    fn part(&self, in_place: impl Fn(&Place) -> &Range<u32>, in_item: impl Fn(&Item) -> &Bytes) -> &[u8] {
        match &self.0 {
            Parts::Rebuilt(rebuilt, index) => &rebuilt.bytes[wide(in_place(&rebuilt.places[*index]))],
            Parts::Own(item) => in_item(item),
        }
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.part(|place| &place.key, |item| &item.key)
    }

    /// The value.
    #[inline]
    pub fn value(&self) -> &[u8] {
        self.part(|place| &place.value, |item| &item.value)
    }

    /// The metadata.
    #[inline]
    pub fn meta(&self) -> &Meta {
        match &self.0 {
            Parts::Rebuilt(rebuilt, index) => &rebuilt.places[*index].meta,
            Parts::Own(item) => &item.meta,
        }
    }

    /// Where the elements of the array at `path` are in the value, if the store knows without parsing
    /// it that each has a `ts` in UTC and that none is earlier than the one before.
    #[inline]
    pub fn timeline(&self, path: &str) -> Option<Timeline<'_>> {
        let bounds = self.part(|place| &place.element_bounds, |item| &item.element_bounds);
        let is_path =
            |array: &crate::item::ArrayEnd| crate::codec::same_bytes(array.path.as_bytes(), path.as_bytes());
        (!bounds.is_empty() && self.meta().traits.array_end.as_ref().is_some_and(is_path))
            .then_some(Timeline(bounds.as_chunks().0))
    }
}

/// The places of an array's elements, which are in time order.
#[derive(Clone, Copy, Debug)]
pub struct Timeline<'a>(&'a [[u8; 8]]);

impl Timeline<'_> {
    /// The number of elements, which is never 0.
    #[inline]
    pub fn count(self) -> usize {
        self.0.len()
    }

    /// Where an element is in the value. `index` must be less than the count.
    #[inline]
    pub fn element(self, index: usize) -> Range<usize> {
        let bounds = u64::from_le_bytes(self.0[index]);
        bounds as u32 as usize..(bounds >> 32) as usize
    }
}

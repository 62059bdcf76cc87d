//! A range of keys, in byte order.

use std::ops::{Bound, RangeBounds};

/// The keys that a scan covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    start: Bound<Vec<u8>>,
    end: Bound<Vec<u8>>,
}

impl KeyRange {
    /// Every key.
    pub fn all() -> Self {
        Self { start: Bound::Unbounded, end: Bound::Unbounded }
    }

    /// The keys in a range such as `"a".."m"` or `"a"..="m"`.
    pub fn new<K: AsRef<[u8]>>(range: impl RangeBounds<K>) -> Self {
        let owned = |key: &K| key.as_ref().to_vec();
        Self { start: range.start_bound().map(owned), end: range.end_bound().map(owned) }
    }

    /// The keys that start with `prefix`.
    pub fn prefix(prefix: impl AsRef<[u8]>) -> Self {
        let prefix = prefix.as_ref();
        let end = prefix.iter().rposition(|&byte| byte != u8::MAX);
        let end = end.map_or(Bound::Unbounded, |last| {
            Bound::Excluded([&prefix[..last], &[prefix[last] + 1]].concat())
        });
        Self { start: Bound::Included(prefix.to_vec()), end }
    }

    /// Leaves out `key` and all before it, for paging.
    pub fn after(mut self, key: impl AsRef<[u8]>) -> Self {
        if RangeBounds::<[u8]>::contains(&(self.start(), Bound::Unbounded), key.as_ref()) {
            self.start = Bound::Excluded(key.as_ref().to_vec());
        }
        self
    }

    pub(crate) fn start(&self) -> Bound<&[u8]> {
        self.start.as_ref().map(Vec::as_slice)
    }

    /// No key in the range is before this.
    pub(crate) fn start_key(&self) -> &[u8] {
        match &self.start {
            Bound::Included(key) | Bound::Excluded(key) => key,
            Bound::Unbounded => &[],
        }
    }

    #[inline]
    pub(crate) fn end(&self) -> Bound<&[u8]> {
        self.end.as_ref().map(Vec::as_slice)
    }

    #[inline]
    pub(crate) fn reaches(&self, key: &[u8]) -> bool {
        RangeBounds::<[u8]>::contains(&(Bound::Unbounded, self.end()), key)
    }
}

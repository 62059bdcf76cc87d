//! A dense summary of a segment's index, which spares a search most of its cache misses and comparisons.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::codec::{common_prefix_len, word_at};

/// Making the summary costs as much as one search for each this many separators, so it waits for that many.
const SEPARATORS_PER_SEARCH: usize = 16;

#[derive(Default)]
pub(super) struct Guide {
    searches: AtomicUsize,
    summary: OnceLock<Summary>,
}

struct Summary {
    /// What all the separators start with, and the next eight bytes of each.
    shared: Box<[u8]>,
    words: Box<[u64]>,
}

impl Guide {
    /// Of `count` separators in order, those that `key` must be compared with: any before them are less than
    /// it, and any after them are greater.
    #[inline]
    pub fn narrow<'a>(
        &self,
        key: &[u8],
        count: usize,
        separator: impl Fn(usize) -> &'a [u8],
    ) -> Range<usize> {
        let is_due =
            || count > 0 && self.searches.fetch_add(1, Ordering::Relaxed) > count / SEPARATORS_PER_SEARCH;
        let make = || {
            let first = separator(0);
            let shared = &first[..common_prefix_len(first, separator(count - 1))];
            Summary {
                shared: shared.into(),
                words: (0..count).map(|at| word_at(separator(at), shared.len()).swap_bytes()).collect(),
            }
        };
        let summary = self.summary.get().or_else(|| is_due().then(|| self.summary.get_or_init(make)));
        let Some(Summary { shared, words }) = summary.filter(|summary| key.starts_with(&summary.shared))
        else {
            return 0..count;
        };
        let word = word_at(key, shared.len()).swap_bytes();
        let start = words.partition_point(|&other| other < word);
        let ties = &words[start..];
        match ties.iter().take(4).position(|&other| other != word) {
            Some(len) => start..start + len,
            None => start..start + ties.partition_point(|&other| other == word),
        }
    }
}

//! The texts of a column, which its cells are numbers in.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;

/// Each different text once, by number.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
    numbers: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl Texts {
    /// The text with a number that [`Self::add`] gave.
    #[inline]
    pub fn get(&self, number: u32) -> &[u8] {
        &self.bytes[self.spans[number as usize].clone()]
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The number of `text`, which is added if it is new.
    pub fn add(&mut self, text: &[u8]) -> u32 {
        let known = |&number: &u32| &self.bytes[self.spans[number as usize].clone()];
        let next = self.spans.len() as u32;
        let entry = self.numbers.entry(
            self.hasher.hash_one(text),
            |other| known(other) == text,
            |other| self.hasher.hash_one(known(other)),
        );
        let number = *entry.or_insert(next).get();
        if number == next {
            self.spans.push(self.bytes.len()..self.bytes.len() + text.len());
            self.bytes.extend_from_slice(text);
        }
        number
    }
}

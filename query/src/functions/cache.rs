//! What was compiled from the last few texts.

use crate::Text;

const CAPACITY: usize = 16;

/// A statement has few patterns, unless they come from its data, and then keeping more would not help.
pub struct Cache<T> {
    entries: Vec<(Text, T)>,
    oldest: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), oldest: 0 }
    }
}

impl<T> Cache<T> {
    #[inline]
    pub fn get<E>(&mut self, text: &str, compile: impl FnOnce() -> Result<T, E>) -> Result<&mut T, E> {
        let index = match self.entries.iter().position(|entry| entry.0 == text) {
            Some(index) => index,
            None => self.insert(text, compile()?),
        };
        Ok(&mut self.entries[index].1)
    }

    #[cold]
    fn insert(&mut self, text: &str, compiled: T) -> usize {
        if self.entries.len() < CAPACITY {
            self.entries.push((text.into(), compiled));
            return self.entries.len() - 1;
        }
        let index = self.oldest;
        self.oldest = (index + 1) % CAPACITY;
        self.entries[index] = (text.into(), compiled);
        index
    }
}

//! Walks several key-ordered cursors as one.

use crate::Result;
use crate::segment::SegmentCursor;

/// A position among keys in order.
pub(crate) trait Cursor {
    fn key(&self) -> &[u8];
    /// Moves to the next key. After false, the cursor is not used again.
    fn advance(&mut self) -> Result<bool>;
}

impl Cursor for SegmentCursor {
    #[inline]
    fn key(&self) -> &[u8] {
        self.key()
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        self.advance()
    }
}

pub(crate) struct Merge<C> {
    /// Of two that have a key, the earlier has the newer version.
    pub cursors: Vec<C>,
    /// The cursors that are at the current key, newest first.
    pub current: Vec<usize>,
    /// The others that are not used up, with the next key last.
    waiting: Vec<usize>,
}

impl<C: Cursor> Merge<C> {
    /// Each cursor is at its first key. The merge is before the first.
    pub fn new(cursors: Vec<C>) -> Self {
        let mut waiting: Vec<usize> = (0..cursors.len()).collect();
        waiting.sort_unstable_by(|&a, &b| (cursors[b].key(), b).cmp(&(cursors[a].key(), a)));
        Self { cursors, current: Vec::new(), waiting }
    }

    /// Moves to the next key that any cursor has. A cursor that fails is left last in `current`.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        while let Some(index) = self.current.pop() {
            if !self.cursors[index].advance().inspect_err(|_| self.current.push(index))? {
                continue;
            }
            let key = self.cursors[index].key();
            // One cursor mostly has a run of keys to itself.
            if self.current.is_empty()
                && self.waiting.last().is_none_or(|&next| key < self.cursors[next].key())
            {
                self.current.push(index);
                return Ok(true);
            }
            let place =
                self.waiting.partition_point(|&other| (self.cursors[other].key(), other) > (key, index));
            self.waiting.insert(place, index);
        }
        let Some(first) = self.waiting.pop() else { return Ok(false) };
        self.current.push(first);
        while let Some(same) =
            self.waiting.pop_if(|next| self.cursors[*next].key() == self.cursors[first].key())
        {
            self.current.push(same);
        }
        Ok(true)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.current.first().map_or(&[], |&index| self.cursors[index].key())
    }

    /// The cursor at the current key, if only one is, and the next key of any other.
    #[inline]
    pub fn alone(&mut self) -> Option<(&mut C, Option<&[u8]>)> {
        match (&self.current[..], self.waiting.last()) {
            (&[only], None) => Some((&mut self.cursors[only], None)),
            (&[only], Some(&next)) => {
                self.cursors.get_disjoint_mut([only, next]).ok().map(|[only, next]| (only, Some(next.key())))
            }
            _ => None,
        }
    }

    /// The cursor with the current key's newest version. `advance` must have given true.
    #[inline]
    pub fn newest(&mut self) -> &mut C {
        &mut self.cursors[self.current[0]]
    }
}

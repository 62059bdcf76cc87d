//! A change to a value, as the pieces that the new value is made of.

use std::ops::Range;

use crate::codec::{Reader, put_varint};

#[derive(Clone, Copy, Debug)]
struct Piece {
    /// Whether it comes from the delta's own text rather than the old value.
    inserted: bool,
    start: usize,
    len: usize,
}

/// Pieces of the old value, in their old order, with new text between them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Delta {
    pieces: Vec<Piece>,
    text: Vec<u8>,
}

impl Delta {
    /// Replaces `range` of a value of `old_len` bytes, unless it lies outside the value.
    pub fn splice(old_len: usize, range: Range<usize>, text: &[u8]) -> Option<Self> {
        let rest = old_len.checked_sub(range.end).filter(|_| range.start <= range.end)?;
        let mut delta = Self::default();
        delta.copy(0, range.start);
        delta.insert(text);
        delta.copy(range.end, rest);
        Some(delta)
    }

    /// Inserts `text` before the last `tail` bytes, giving a value of `new_len` bytes.
    pub fn before_tail(new_len: usize, tail: usize, text: &[u8]) -> Option<Self> {
        let old_len = new_len.checked_sub(text.len())?;
        let at = old_len.checked_sub(tail)?;
        Self::splice(old_len, at..at, text)
    }

    /// The length of the new value.
    pub fn new_len(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len).sum()
    }

    /// One delta with the effect of `deltas`, oldest first. Halving keeps long runs from being quadratic.
    pub fn chain(deltas: &mut [Self]) -> Option<Self> {
        if deltas.len() < 2 {
            return deltas.first_mut().map(std::mem::take);
        }
        let (earlier, later) = deltas.split_at_mut(deltas.len() / 2);
        Self::chain(earlier)?.then(&Self::chain(later)?)
    }

    fn then(&self, later: &Self) -> Option<Self> {
        let mut both = Self::default();
        // The piece that `later` has reached, and where it starts in this delta's result.
        let (mut index, mut offset) = (0, 0);
        for wanted in &later.pieces {
            if wanted.inserted {
                both.insert(&later.text[wanted.start..][..wanted.len]);
                continue;
            }
            let (mut at, end) = (wanted.start, wanted.start + wanted.len);
            while at < end {
                let piece = self.pieces.get(index)?;
                let skip = at.checked_sub(offset)?;
                if skip >= piece.len {
                    (index, offset) = (index + 1, offset + piece.len);
                    continue;
                }
                let len = (piece.len - skip).min(end - at);
                if piece.inserted {
                    both.insert(&self.text[piece.start + skip..][..len]);
                } else {
                    both.copy(piece.start + skip, len);
                }
                at += len;
            }
        }
        Some(both)
    }

    pub fn apply(&self, old: &[u8]) -> Option<Vec<u8>> {
        let mut new = Vec::with_capacity(self.new_len().min(old.len() + self.text.len()));
        for piece in &self.pieces {
            let source = if piece.inserted { &self.text } else { old };
            new.extend_from_slice(source.get(piece.start..piece.start + piece.len)?);
        }
        Some(new)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.pieces.len() as u64);
        for piece in &self.pieces {
            put_varint(out, (piece.len as u64) << 1 | u64::from(piece.inserted));
            if piece.inserted {
                out.extend_from_slice(&self.text[piece.start..][..piece.len]);
            } else {
                put_varint(out, piece.start as u64);
            }
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        let mut delta = Self::default();
        let mut copied_to = 0;
        for _ in 0..reader.count()? {
            let head = reader.count()?;
            if head & 1 == 1 {
                delta.insert(reader.bytes(head >> 1)?);
            } else {
                let start = reader.count().filter(|&start| start >= copied_to)?;
                delta.copy(start, head >> 1);
                copied_to = start + (head >> 1);
            }
        }
        Some(delta)
    }

    fn copy(&mut self, start: usize, len: usize) {
        self.push(Piece { inserted: false, start, len });
    }

    fn insert(&mut self, text: &[u8]) {
        self.push(Piece { inserted: true, start: self.text.len(), len: text.len() });
        self.text.extend_from_slice(text);
    }

    fn push(&mut self, piece: Piece) {
        match self.pieces.last_mut() {
            _ if piece.len == 0 => {}
            Some(last) if last.inserted == piece.inserted && last.start + last.len == piece.start => {
                last.len += piece.len;
            }
            _ => self.pieces.push(piece),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    proptest! {
        #![proptest_config(crate::row::tests::seeded(500))]

        #[test]
        fn chained_splices_equal_splicing_in_turn(
            old in "[a-z]{0,30}",
            edits in prop::collection::vec(any::<(Index, Index)>().prop_flat_map(|at| (Just(at), "[A-Z]{0,4}")), 1..12),
        ) {
            let mut expected = old.clone().into_bytes();
            let mut deltas = Vec::new();
            for ((start, len), text) in edits {
                let start = start.index(expected.len() + 1);
                let range = start..start + len.index((expected.len() - start).min(5) + 1);
                deltas.push(Delta::splice(expected.len(), range.clone(), text.as_bytes()).unwrap());
                expected.splice(range, text.bytes());
            }
            let mut stored = Vec::new();
            Delta::chain(&mut deltas).unwrap().encode(&mut stored);
            let delta = Delta::decode(&mut Reader::new(&stored)).unwrap();
            prop_assert_eq!(delta.apply(old.as_bytes()), Some(expected));
        }
    }
}

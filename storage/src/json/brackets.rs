//! Finds the brackets of JSON text that are outside its strings, 64 bytes at a time.

use wide::u8x16;

const BLOCK: usize = 64;

/// Each bracket's position, and whether it opens.
pub(super) struct Brackets<'a> {
    json: &'a [u8],
    /// Where the block after the one in hand starts.
    next: usize,
    /// A bit for each byte of the block in hand that is a bracket still to give.
    left: u64,
    /// All ones if the next block starts inside a string, and 1 if it starts with an escaped byte.
    in_string: u64,
    is_escaped: u64,
}

impl<'a> Brackets<'a> {
    /// `start` must be outside any string.
    #[inline]
    pub fn from(json: &'a [u8], start: usize) -> Self {
        Self { json, next: start, left: 0, in_string: 0, is_escaped: 0 }
    }

    #[inline(always)]
    fn read(&mut self, block: &[u8; BLOCK]) {
        let (mut quotes, mut backslashes, mut brackets) = (0, 0, 0);
        for (index, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
            let (bytes, all) = (u8x16::from_array(*bytes), u8x16::splat);
            let bits = |matches: u8x16| u64::from(matches.to_bitmask()) << (16 * index);
            quotes |= bits(bytes.simd_eq(all(b'"')));
            backslashes |= bits(bytes.simd_eq(all(b'\\')));
            // One bit tells a brace from a square bracket.
            let braces = bytes | all(b'{' ^ b'[');
            brackets |= bits(braces.simd_eq(all(b'{')) | braces.simd_eq(all(b'}')));
        }
        let mut escaped = std::mem::take(&mut self.is_escaped);
        while backslashes & !escaped != 0 {
            let first = 1 << (backslashes & !escaped).trailing_zeros();
            (escaped, backslashes, self.is_escaped) =
                (escaped | first << 1, backslashes ^ first, first >> 63);
        }
        // A byte is in a string if an odd number of quotes lead up to it.
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |odd, shift| odd ^ odd << shift);
        let inside = odd ^ self.in_string;
        self.in_string = (inside >> 63).wrapping_neg();
        self.left = brackets & !inside;
    }
}

impl Iterator for Brackets<'_> {
    type Item = (usize, bool);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, bool)> {
        while self.left == 0 {
            let rest = self.json.get(self.next..).filter(|rest| !rest.is_empty())?;
            let mut padded;
            self.read(match rest.first_chunk() {
                Some(block) => block,
                None => {
                    padded = [0; BLOCK];
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            });
            self.next += BLOCK;
        }
        let at = self.next - BLOCK + self.left.trailing_zeros() as usize;
        self.left &= self.left - 1;
        Some((at, matches!(self.json[at], b'[' | b'{')))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::row::tests::seeded(500))]

        #[test]
        fn only_brackets_outside_strings_are_found(
            parts in prop::collection::vec((r"[\[\]{}:,a;=]{0,40}", r#"([\[\]{}aé]|\\\\|\\"){0,50}"#), 0..8),
        ) {
            let (mut json, mut expected) = ("[\"".to_owned(), Vec::new());
            for (outside, inside) in parts {
                let brackets = outside.char_indices().filter(|(_, byte)| "[]{}".contains(*byte));
                expected.extend(brackets.map(|(at, byte)| (json.len() + at, "[{".contains(byte))));
                json += &format!("{outside}\"{inside}\"");
            }
            prop_assert_eq!(Vec::from_iter(Brackets::from(json.as_bytes(), 2)), expected);
        }
    }
}

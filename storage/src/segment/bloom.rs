//! A Bloom filter whose bits for one key all lie in one 64-byte block, so a probe is one cache miss.

use xxhash_rust::xxh3::xxh3_64;

const BLOCK: usize = 64;
const BITS_PER_KEY: usize = 10;
const PROBES: usize = 6;

/// A key's hash, computed once for all the segments that a read asks.
#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(xxh3_64(key))
    }

    /// The byte and the bit of each probe.
    #[inline]
    fn probes(self, filter_len: usize) -> impl Iterator<Item = (usize, u8)> {
        let block = ((u128::from(self.0) * (filter_len / BLOCK) as u128) >> 64) as usize;
        let bits = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 10;
        (0..PROBES).map(move |probe| {
            let bit = (bits >> (9 * probe)) as usize % (8 * BLOCK);
            (block * BLOCK + bit / 8, 1 << (bit % 8))
        })
    }

    #[inline]
    pub(super) fn may_be_in(self, filter: &[u8]) -> bool {
        self.probes(filter.len()).all(|(byte, bit)| filter.get(byte).is_none_or(|byte| byte & bit != 0))
    }
}

pub(super) struct BloomWriter(Vec<u8>);

impl BloomWriter {
    pub fn new(most_keys: usize) -> Self {
        let blocks = (most_keys * BITS_PER_KEY).div_ceil(8 * BLOCK).max(1);
        Self(vec![0; BLOCK * if blocks > 8 { blocks.next_multiple_of(8) } else { blocks }])
    }

    pub fn add(&mut self, key: &[u8]) {
        KeyHash::of(key).probes(self.0.len()).for_each(|(byte, bit)| self.0[byte] |= bit);
    }

    /// The filter, halved for as long as it has twice the room that `keys` need. Halving is exact, since
    /// a key's block is its hash scaled to the number of blocks.
    pub fn finish(mut self, keys: usize) -> Vec<u8> {
        while self.0.len().is_multiple_of(2 * BLOCK) && keys * BITS_PER_KEY <= self.0.len() * 4 {
            let pairs = self.0.chunks_exact(2 * BLOCK);
            self.0 = pairs.flat_map(|pair| (0..BLOCK).map(|at| pair[at] | pair[BLOCK + at])).collect();
        }
        self.0
    }
}

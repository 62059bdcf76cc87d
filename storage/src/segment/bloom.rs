//! A Bloom filter whose bits for one key all lie in one 64-byte block, so a probe is one cache miss.

use xxhash_rust::xxh3::xxh3_64;

const BLOCK: usize = 64;
const BITS_PER_KEY: usize = 14;
/// A large filter misses the cache for each key, so this many are added together and the misses overlap.
const KEYS_AT_A_TIME: usize = 64;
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
        // Without a branch for each probe, the misses in several segments' filters overlap.
        self.probes(filter.len())
            .fold(true, |all, (byte, bit)| all & filter.get(byte).is_none_or(|byte| byte & bit != 0))
    }
}

pub(super) struct BloomWriter {
    filter: Vec<u8>,
    waiting: Vec<KeyHash>,
}

impl BloomWriter {
    pub fn new(most_keys: usize) -> Self {
        let blocks = (most_keys * BITS_PER_KEY).div_ceil(8 * BLOCK).max(1);
        let filter = vec![0; BLOCK * if blocks > 8 { blocks.next_multiple_of(8) } else { blocks }];
        Self { filter, waiting: Vec::new() }
    }

    pub fn add(&mut self, key: &[u8]) {
        self.waiting.push(KeyHash::of(key));
        if self.waiting.len() == KEYS_AT_A_TIME {
            self.add_waiting();
        }
    }

    fn add_waiting(&mut self) {
        let len = self.filter.len();
        let first_bytes =
            self.waiting.iter().filter_map(|hash| hash.probes(len).next()).map(|(byte, _)| self.filter[byte]);
        std::hint::black_box(first_bytes.fold(0, |all, byte| all ^ byte));
        for hash in self.waiting.drain(..) {
            hash.probes(len).for_each(|(byte, bit)| self.filter[byte] |= bit);
        }
    }

    /// The filter, halved for as long as it has twice the room that `keys` need. Halving is exact, since
    /// a key's block is its hash scaled to the number of blocks.
    pub fn finish(mut self, keys: usize) -> Vec<u8> {
        self.add_waiting();
        while self.filter.len().is_multiple_of(2 * BLOCK) && keys * BITS_PER_KEY <= self.filter.len() * 4 {
            let pairs = self.filter.chunks_exact(2 * BLOCK);
            self.filter = pairs.flat_map(|pair| (0..BLOCK).map(|at| pair[at] | pair[BLOCK + at])).collect();
        }
        self.filter
    }
}

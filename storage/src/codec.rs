//! The byte-level pieces that every file is made of: varints, and a header with the format version.

use std::path::Path;

use crate::{Error, Result};

/// The version of the on-disk format, which every file states.
pub const FORMAT_VERSION: u32 = 1;
pub(crate) const HEADER_LEN: usize = 16;

/// The first bytes of a file: what it is, the format version, and a checksum of both.
pub(crate) fn header(magic: &[u8; 8]) -> [u8; HEADER_LEN] {
    let mut header = [0; HEADER_LEN];
    header[..8].copy_from_slice(magic);
    header[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

pub(crate) fn check_header(path: &Path, bytes: &[u8], magic: &[u8; 8]) -> Result<()> {
    let version = || {
        let mut reader = Reader::new(bytes);
        let (found, version, checksum) = (reader.bytes(8)?, reader.u32()?, reader.u32()?);
        (found == magic && checksum == crc32fast::hash(&bytes[..12])).then_some(version)
    };
    match version() {
        None => Err(Error::damaged(path, "its header is missing or fails its checksum")),
        Some(found) if found > FORMAT_VERSION => {
            Err(Error::NewerFormat { path: path.to_owned(), found, supported: FORMAT_VERSION })
        }
        Some(_) => Ok(()),
    }
}

/// A fuzzer cannot work checksums out, so for it only a stored zero fails.
#[inline]
pub(crate) fn checksum_passes(stored: u32, computed: u32) -> bool {
    stored == computed || (cfg!(fuzzing) && stored != 0)
}

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, zigzag(value));
}

/// Writes a length and then the bytes.
#[inline]
pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// The little-endian word at `at`, with zeros for whatever lies past the end.
#[inline(always)]
pub(crate) fn word_at(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn short_word(bytes: &[u8], at: usize) -> u64 {
        match (bytes.last_chunk(), bytes.len().saturating_sub(at)) {
            (_, 0) => 0,
            (Some(&last), len) => u64::from_le_bytes(last) >> (64 - 8 * len),
            (None, _) => bytes[at..].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
    match bytes.get(at..at.wrapping_add(8)).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => short_word(bytes, at),
    }
}

#[inline]
pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks().0).take_while(|(a, b)| a == b).count();
    8 * words + a[8 * words..].iter().zip(&b[8 * words..]).take_while(|(a, b)| a == b).count()
}

#[inline]
pub(crate) fn common_suffix_len(a: &[u8], b: &[u8]) -> usize {
    let words = a
        .as_rchunks::<8>()
        .1
        .iter()
        .rev()
        .zip(b.as_rchunks().1.iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let [a, b] = [a, b].map(|text| text[..text.len() - 8 * words].iter().rev());
    8 * words + a.zip(b).take_while(|(a, b)| a == b).count()
}

/// Reads stored bytes. Every method gives `None` if they end early or make no sense.
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    pub source: &'a [u8],
    pub at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a [u8]) -> Self {
        Self { source, at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.source.len()
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        let byte = *self.source.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        let bytes = self.source.get(self.at..self.at.checked_add(len)?)?;
        self.at += len;
        Some(bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(4)?.first_chunk()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(8)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// A varint that must fit 32 bits.
    #[inline(always)]
    pub fn small(&mut self) -> Option<u32> {
        self.varint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn count(&mut self) -> Option<usize> {
        self.small().map(|count| count as usize)
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(unzigzag)
    }

    #[inline]
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let len = self.count()?;
        self.bytes(len)
    }
}

/// `a == b`, without a call for the short texts that most cells and keys are.
#[inline(always)]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => same_ends::<2>(a, b),
            4..8 => same_ends::<4>(a, b),
            8..16 => same_ends::<8>(a, b),
            16..=32 => same_ends::<16>(a, b),
            _ => a == b,
        }
}

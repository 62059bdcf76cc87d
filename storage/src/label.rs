//! Labels: what a log or a segment says of itself, so that a store can do without its manifest.

use crate::Partitioning;
use crate::catalog::{CollectionId, CollectionInfo, CollectionSettings, MaxTtl};
use crate::codec::{Reader, checksum_passes, put_sized, put_varint};

/// Labels are found by searching for this.
pub(crate) const MARK: &[u8; 4] = b"\xffLBL";

/// The checksum covers the label's place, so that a copy inside a value is not taken for one.
fn checksum(file: u64, offset: u64, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    [&file.to_le_bytes(), &offset.to_le_bytes(), body].iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// A label as it is stored at `offset` in the file with this number.
pub(crate) fn wrap(file: u64, offset: u64, body: &[u8]) -> Vec<u8> {
    let mut label = [*MARK, checksum(file, offset, body).to_le_bytes()].concat();
    put_sized(&mut label, body);
    label
}

/// The body of the intact label at `at` in a file's `bytes`, and where the label ends.
pub(crate) fn unwrap(file: u64, bytes: &[u8], at: usize) -> Option<(Reader<'_>, usize)> {
    let mut reader = Reader { source: bytes, at };
    let (mark, stored, body) = (reader.bytes(MARK.len())?, reader.u32()?, reader.sized()?);
    (mark == MARK && checksum_passes(stored, checksum(file, at as u64, body)))
        .then_some((Reader::new(body), reader.at))
}

impl CollectionInfo {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.id.0.into());
        put_sized(out, self.name.to_string().as_bytes());
        out.push(match self.settings.partitioning {
            Partitioning::None => 0,
            Partitioning::Day => 1,
        });
        let max_ttl = match self.settings.max_ttl {
            MaxTtl::Inherit => 0,
            MaxTtl::Unlimited => u32::MAX,
            MaxTtl::Seconds(seconds) => seconds,
        };
        put_varint(out, max_ttl.into());
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        let (id, name) = (CollectionId(reader.small()?), str::from_utf8(reader.sized()?).ok()?.parse().ok()?);
        let partitioning = *[Partitioning::None, Partitioning::Day].get(usize::from(reader.byte()?))?;
        let max_ttl = match reader.small()? {
            0 => MaxTtl::Inherit,
            u32::MAX => MaxTtl::Unlimited,
            seconds => MaxTtl::Seconds(seconds),
        };
        Some(Self { id, name, settings: CollectionSettings { max_ttl, partitioning } })
    }
}

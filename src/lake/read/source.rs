//! One version of a file, whose parts come from its location or from the cache.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::lake::{Cache, Entry, Location, Result};
use crate::query::external::{Counted, Tally};

/// A text file is fetched in parts of this size.
const TEXT_PART_BYTES: u64 = 4 << 20;

/// What a statement's files have in common.
#[derive(Clone, Default)]
pub struct Reading {
    /// For remote files. A local one is as near as the cache is.
    pub cache: Option<Arc<Cache>>,
    /// Counts what is fetched and passed over.
    pub tally: Arc<Tally>,
}

#[derive(Clone)]
pub(in crate::lake) struct Source {
    pub location: Location,
    pub entry: Entry,
    pub reading: Reading,
}

impl Source {
    pub fn url(&self) -> String {
        self.location.url_of(&self.entry.path)
    }

    pub fn parts(&self, ranges: &[Range<u64>], is_metadata: bool) -> Result<Vec<Bytes>> {
        let Self { location, entry, reading: Reading { cache, tally } } = self;
        let cache = cache.as_ref().filter(|_| !location.is_local() && !entry.version.is_empty());
        let key = |range: &Range<u64>| {
            format!("{:?}\n", (location.endpoint(), self.url(), &entry.version, entry.size, range))
        };
        let mut parts: Vec<_> = ranges.iter().map(|range| cache?.get(&key(range))).collect();
        tally.add(Counted::BytesFromCache, parts.iter().flatten().map(Bytes::len).sum());
        let mut lacking: Vec<_> = ranges.iter().zip(&mut parts).filter(|(_, part)| part.is_none()).collect();
        if !lacking.is_empty() {
            let wanted: Vec<_> = lacking.iter().map(|(range, _)| Range::clone(range)).collect();
            for ((range, part), bytes) in lacking.iter_mut().zip(location.get_ranges(entry, &wanted)?) {
                tally.add(Counted::BytesFetched, bytes.len());
                tally.add(Counted::MetadataBytesFetched, if is_metadata { bytes.len() } else { 0 });
                cache.inspect(|cache| cache.put(&key(range), &bytes));
                **part = Some(bytes);
            }
        }
        Ok(parts.into_iter().flatten().collect())
    }

    pub fn part(&self, range: Range<u64>, is_metadata: bool) -> Result<Bytes> {
        Ok(self.parts(&[range], is_metadata)?.pop().unwrap_or_default())
    }

    /// All of its bytes, in order.
    pub fn reader(self) -> impl Read + Send {
        Sequential { source: self, fetched: 0, part: Bytes::new() }
    }
}

struct Sequential {
    source: Source,
    fetched: u64,
    part: Bytes,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.source.entry.size.min(self.fetched + TEXT_PART_BYTES);
        if self.part.is_empty() && self.fetched < end {
            (self.part, self.fetched) = (self.source.part(self.fetched..end, false)?, end);
        }
        (&mut self.part).reader().read(buffer)
    }
}

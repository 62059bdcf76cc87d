//! What a store holds, in figures.

use bytes::Bytes;

use crate::catalog::Keyspace;
use crate::{KeyRange, Result, Store};

/// A store's figures.
#[derive(Clone, Debug)]
pub struct Stats {
    /// The sequence number of the last change.
    pub seq: u64,
    /// The bytes of log that are not yet sealed into segments.
    pub log_bytes: u64,
    /// The bytes of all segments.
    pub segment_bytes: u64,
    /// Each collection's figures, oldest collection first.
    pub collections: Vec<CollectionStats>,
}

/// A collection's figures.
#[derive(Clone, Debug)]
pub struct CollectionStats {
    /// Its full name.
    pub name: Keyspace,
    /// The number of live items.
    pub items: u64,
    /// How many of those have an expiry.
    pub expiring: u64,
    /// The number of removed or expired items that are still remembered.
    pub tombstones: u64,
    /// The total length of the live items' values.
    pub value_bytes: u64,
    /// The key and the length of the largest value.
    pub largest: Option<(Bytes, u32)>,
    /// The number of its segments.
    pub segments: u64,
    /// The bytes that its segments take on disk.
    pub segment_bytes: u64,
}

impl Store {
    /// The bytes of all segments and of the log. Unlike [`Self::stats`], this reads nothing.
    pub fn disk_bytes(&self) -> u64 {
        let view = self.engine().view();
        view.segments().map(|segment| segment.len).sum::<u64>() + view.log_bytes()
    }

    /// The sequence number of the last change.
    pub fn last_seq(&self) -> u64 {
        self.engine().view().seq()
    }

    /// False once the store has closed, and from a failed sync until the store has recovered from it.
    pub fn takes_writes(&self) -> bool {
        self.engine().takes_writes()
    }

    /// Counts what the store holds. This reads every item's metadata, but no value.
    pub fn stats(&self) -> Result<Stats> {
        let view = self.snapshot()?.view;
        let mut collections = Vec::new();
        for info in view.catalog().collections() {
            let segments = || view.segments().filter(|segment| segment.collection == info.id);
            let mut stats = CollectionStats {
                name: info.name.clone(),
                items: 0,
                expiring: 0,
                tombstones: 0,
                value_bytes: 0,
                largest: None,
                segments: segments().count() as u64,
                segment_bytes: segments().map(|segment| segment.len).sum(),
            };
            let mut versions = view.clone().versions(info.id, KeyRange::all())?;
            while versions.advance()? {
                let meta = versions.meta()?;
                if !meta.is_live(view.now()) {
                    stats.tombstones += 1;
                    continue;
                }
                stats.items += 1;
                stats.expiring += u64::from(meta.expiry != 0);
                stats.value_bytes += u64::from(meta.size);
                if stats.largest.as_ref().is_none_or(|(_, size)| meta.size > *size) {
                    stats.largest = Some((Bytes::copy_from_slice(versions.key()), meta.size));
                }
            }
            collections.push(stats);
        }
        let segment_bytes = view.segments().map(|segment| segment.len).sum();
        Ok(Stats { seq: view.seq(), log_bytes: view.log_bytes(), segment_bytes, collections })
    }
}

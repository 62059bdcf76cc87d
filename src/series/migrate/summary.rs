//! What a migration did.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

/// How many documents that keep readings are described.
const MAX_LEFTOVERS: usize = 20;

/// What a migration did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migrated {
    /// The documents that readings were taken from, or whose empty array was removed.
    pub documents: u64,
    /// The readings that were stored in buckets.
    pub readings: u64,
    /// The readings that were in their buckets already: exact repeats, and those of an interrupted run.
    pub duplicates: u64,
    /// The array elements that stay in their documents, because they have no usable time or fit no bucket.
    pub left: u64,
    /// The array elements that writers added after the last look at their documents.
    pub arrived: u64,
    /// The documents that stay as they are because of a fault, such as not being JSON.
    pub skipped: u64,
    /// The documents that lack the array, as migrated ones do.
    pub without_array: u64,
    /// The collection's items whose keys have another prefix.
    pub other_keys: u64,
    /// The migrated documents that have an expiry, which their buckets do not take over.
    pub expiring: u64,
    /// The number of different pairs of device and hour.
    pub buckets: u64,
    /// The earliest reading's time.
    pub first: Option<Timestamp>,
    /// The latest reading's time.
    pub last: Option<Timestamp>,
    /// The fields that times were taken from. A date field and a time field are joined by a comma.
    pub time_fields: BTreeSet<String>,
    /// How long new buckets live, if their collection has a maxTTL.
    pub max_ttl: Option<Duration>,
    /// The first twenty documents, by key, that were skipped or have elements left.
    pub leftovers: Vec<Leftover>,
    /// How many such documents there are.
    pub leftover_documents: u64,
    /// Whether it was asked to stop before it had begun every document.
    pub is_interrupted: bool,
}

/// A document that keeps some or all of its array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    /// Its key.
    pub key: Bytes,
    /// How many elements stay; `None` if the whole document was skipped.
    pub elements: Option<u64>,
    /// Why the document was skipped, or the first of the elements stays.
    pub reason: String,
}

impl Migrated {
    /// Whether every reading that was there at the start is in a bucket.
    pub fn is_complete(&self) -> bool {
        self.leftover_documents == 0 && !self.is_interrupted
    }

    pub(super) fn note(&mut self, leftover: Leftover) {
        self.leftover_documents += 1;
        match leftover.elements {
            Some(count) => self.left += count,
            None => self.skipped += 1,
        }
        let place = self.leftovers.partition_point(|other| other.key < leftover.key);
        self.leftovers.insert(place, leftover);
        self.leftovers.truncate(MAX_LEFTOVERS);
    }
}

//! A document's entries: how they are worked out, and how a side table holds them.

use settee_storage::{SideRows, SideTable, Snapshot};
use sha2::{Digest, Sha256};

use super::Index;
use crate::context::Context;
use crate::document::Document;
use crate::execute::Runner;
use crate::value::sortable::encode;
use crate::{Error, Result, Value, code};

/// The key of the checkpoint.
pub(super) const CHECKPOINT: &[u8] = &[0];
/// The values of the one entry of a document that could not be indexed. Every scan reads such documents.
pub(super) const FAILED: &[u8] = &[1];
/// Goes before a document's key, in the key of the record of its entries.
pub(super) const RECORD: &[u8] = &[u8::MAX];

/// An entry's values are cut to this, so that they leave room in a stored key.
pub(super) const MAX_VALUE_BYTES: usize = 160;
/// A longer document key is kept in the stored value, and its hash stands in for it.
const MAX_INLINE_KEY_BYTES: usize = 88;
const MAX_RECORD_BYTES: usize = 8 << 20;

/// Flags: decoding would not give the values themselves; the document's key is not in the stored key.
const INEXACT: u8 = 1;
const HASHED: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Entry<'e> {
    pub values: &'e [u8],
    /// The document's.
    pub key: &'e [u8],
    /// Whether `values` decode to just what the document has.
    pub is_exact: bool,
}

impl Entry<'_> {
    /// Calls `f` with the entry that has this stored key.
    #[inline]
    pub(super) fn read<T>(
        stored: &[u8],
        (table, snapshot): (SideTable, &Snapshot),
        f: impl FnOnce(Entry) -> Result<T>,
    ) -> Result<T> {
        let unreadable = || Error::new(code::INTERNAL, "an index has an entry that cannot be read");
        let (rest, &[flags, length]) = stored.split_last_chunk().ok_or_else(unreadable)?;
        let (values, key) = rest.split_at(rest.len().checked_sub(length.into()).ok_or_else(unreadable)?);
        let entry = Entry { values, key, is_exact: flags & INEXACT == 0 };
        if flags & HASHED == 0 {
            return f(entry);
        }
        f(Entry { key: &table.get(snapshot, stored)?.ok_or_else(unreadable)?.value, ..entry })
    }

    /// Adds it to a table with an expiry, or with none removes it.
    pub(super) fn write(self, expiry: Option<u32>, rows: &mut SideRows) {
        let hash = (self.key.len() > MAX_INLINE_KEY_BYTES).then(|| Sha256::digest(self.key));
        let (key, value) = hash.as_ref().map_or((self.key, &[][..]), |hash| (hash, self.key));
        let flags = u8::from(!self.is_exact) * INEXACT + u8::from(hash.is_some()) * HASHED;
        let stored = [self.values, key, &[flags, key.len() as u8]];
        match expiry {
            Some(expiry) => rows.put(&stored, value, expiry),
            None => rows.remove(&stored),
        }
    }
}

/// Entries in memory.
#[derive(Default)]
pub(crate) struct Entries {
    bytes: Vec<u8>,
    /// Where each starts, the lengths of its values and its key, and whether it is exact.
    places: Vec<(usize, u8, u8, bool)>,
}

impl Entries {
    pub fn push(&mut self, Entry { values, key, is_exact }: Entry) {
        self.places.push((self.bytes.len(), values.len() as u8, key.len() as u8, is_exact));
        self.bytes.extend_from_slice(values);
        self.bytes.extend_from_slice(key);
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn get(&self, index: usize) -> Entry<'_> {
        let (start, values, key, is_exact) = self.places[index];
        let (values, rest) = self.bytes[start..].split_at(values.into());
        Entry { values, key: &rest[..key.into()], is_exact }
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn sort(&mut self) {
        let bytes = &self.bytes;
        self.places.sort_by_key(|&(start, values, ..)| &bytes[start..][..values.into()]);
    }

    /// Those of sorted entries whose values are not before `start`.
    pub(super) fn from(&self, start: &[u8]) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        let first =
            self.places.partition_point(|&(at, values, ..)| self.bytes[at..][..values.into()] < *start);
        (first..self.len()).map(|index| self.get(index))
    }
}

/// The entries in a document's record, in which each is a length, flags and its values. They are in order.
pub(super) fn recorded<'r>(mut record: &'r [u8], key: &'r [u8]) -> impl Iterator<Item = Entry<'r>> {
    std::iter::from_fn(move || {
        let (&[length, flags], rest) = record.split_first_chunk()?;
        let values;
        (values, record) = rest.split_at_checked(length.into())?;
        Some(Entry { values, key, is_exact: flags & INEXACT == 0 })
    })
}

/// What is known of all the documents that an index has seen.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Seen {
    /// Some have no entry only because their first value is MISSING.
    pub missing: bool,
    pub failed: bool,
}

/// Works out documents' records.
pub(super) struct Recorder<'i, 'a> {
    index: &'i Index,
    runner: Runner<'a>,
    values: Vec<Value>,
    record: Vec<u8>,
    pub seen: Seen,
}

impl<'i, 'a> Recorder<'i, 'a> {
    pub fn new(index: &'i Index, context: &'a Context<'a>, seen: Seen) -> Self {
        Self {
            index,
            runner: Runner::new(context, &index.layout),
            values: Vec::new(),
            record: Vec::new(),
            seen,
        }
    }

    pub fn record(&mut self, document: Document) -> Result<&[u8]> {
        self.record.clear();
        if self.add_entries(document).is_err() || self.record.len() > MAX_RECORD_BYTES {
            self.runner.context.facts.budget.check_time()?;
            self.record = [&[FAILED.len() as u8, INEXACT], FAILED].concat();
            self.seen.failed = true;
        }
        Ok(&self.record)
    }

    fn add_entries(&mut self, document: Document) -> Result<()> {
        let index = self.index;
        self.runner.load(&index.join, &index.reads, document, true)?;
        if !self.runner.all_hold(&index.conditions)? {
            return Ok(());
        }
        self.values.clear();
        self.values.resize(index.descending.len(), Value::Missing);
        for key in index.scalars() {
            self.values[key.component] = self.runner.evaluate(&key.value)?;
        }
        if let Some(key) = index.array() {
            let elements = self.runner.evaluate(&key.value)?;
            let mut count = 0;
            self.add_elements(&elements, key.depth, key.component, &mut count);
            if count > 0 {
                self.sort();
                return Ok(());
            }
        }
        self.add_entry();
        Ok(())
    }

    fn add_elements(&mut self, value: &Value, depth: usize, component: usize, count: &mut usize) {
        let Some(parts) = value.as_array().filter(|_| self.record.len() <= MAX_RECORD_BYTES) else { return };
        if depth > 0 {
            return parts.iter().for_each(|part| self.add_elements(part, depth - 1, component, count));
        }
        self.values[component..][..parts.len()].clone_from_slice(parts);
        *count += 1;
        self.add_entry();
    }

    fn add_entry(&mut self) {
        if self.values[0].is_missing() && !self.index.has_missing {
            self.seen.missing = true;
            return;
        }
        let start = self.record.len() + 2;
        self.record.resize(start, 0);
        let mut is_exact = true;
        for (value, &descending) in self.values.iter().zip(&self.index.descending) {
            is_exact &= encode(value, descending, &mut self.record);
        }
        is_exact &= self.record.len() - start <= MAX_VALUE_BYTES;
        self.record.truncate(start + MAX_VALUE_BYTES);
        self.record[start - 2] = (self.record.len() - start) as u8;
        self.record[start - 1] = u8::from(!is_exact) * INEXACT;
    }

    fn sort(&mut self) {
        if self.record.len() > MAX_RECORD_BYTES {
            return;
        }
        let mut entries: Vec<_> = recorded(&self.record, &[]).map(|it| (it.values, it.is_exact)).collect();
        entries.sort_unstable();
        entries.dedup();
        let mut sorted = Vec::with_capacity(self.record.len());
        for (values, is_exact) in entries {
            sorted.extend([values.len() as u8, u8::from(!is_exact) * INEXACT]);
            sorted.extend_from_slice(values);
        }
        self.record = sorted;
    }
}

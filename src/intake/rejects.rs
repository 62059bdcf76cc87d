//! The `rejected` collection: a ring of the latest bad rows.
//!
//! They are items so that they are written in the readings' own transaction, count against the store's limits, and
//! can be read from anywhere that the store can.

use std::fmt::{Display, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::series::JSON_FLAGS;
use crate::{Collection, Element, Error, Result, Rows, Store, Transaction, WriteOptions};

pub(super) const COLLECTION: &str = "rejected";
const MAX_SLOTS: u64 = 10_000;
/// Under a disk limit, the ring's texts take at most one part in this many, so that they keep no reading out.
const PARTS_OF_DISK: u64 = 20;
/// The memory for one batch's bad rows. Only a large payload that is mostly bad has more, which are just counted.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// What a row takes beside its text.
const OVERHEAD_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_ORIGIN_BYTES: usize = 512;

#[derive(Clone, Serialize)]
pub(super) struct Reject {
    pub origin: String,
    pub line: u64,
    pub reason: String,
    /// The row's whole length.
    bytes: usize,
    text: String,
    /// The exact bytes of a row that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    hex: Option<String>,
}

/// A batch's bad rows.
#[derive(Default)]
pub(super) struct Rejects {
    pub kept: Vec<Reject>,
    pub count: u64,
    /// Roughly the memory of those that are kept.
    pub bytes: usize,
}

/// Bad rows as documents.
pub(super) struct Ready {
    collection: Collection,
    documents: Rows,
    slots: u64,
}

impl Rejects {
    pub fn add(&mut self, origin: &str, line: u64, row: &[u8], reason: impl Display) {
        self.count += 1;
        if self.bytes > MAX_KEPT_BYTES {
            return;
        }
        let (text, hex) = match str::from_utf8(row) {
            Ok(text) => (text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into(), None),
            Err(_) => {
                let start = &row[..row.len().min(MAX_TEXT_BYTES / 4)];
                let mut hex = String::new();
                start.iter().for_each(|byte| _ = write!(hex, "{byte:02x}"));
                (String::from_utf8_lossy(start).into(), Some(hex))
            }
        };
        self.bytes += row.len().min(MAX_TEXT_BYTES) + OVERHEAD_BYTES;
        let origin = origin[..origin.floor_char_boundary(MAX_ORIGIN_BYTES)].into();
        self.kept.push(Reject { origin, line, reason: reason.to_string(), bytes: row.len(), text, hex });
    }

    /// `None` if there are none. The collection is created for the first.
    pub fn ready(&self, store: &Store, scope: &str, at: Timestamp) -> Result<Option<Ready>> {
        #[derive(Serialize)]
        struct Document<'a> {
            at: String,
            #[serde(flatten)]
            reject: &'a Reject,
        }
        if self.kept.is_empty() {
            return Ok(None);
        }
        let room =
            store.disk_limit().map_or(MAX_SLOTS, |limit| limit / PARTS_OF_DISK / MAX_TEXT_BYTES as u64);
        let (slots, mut documents) = (room.clamp(1, MAX_SLOTS), Rows::default());
        for reject in &self.kept[self.kept.len().saturating_sub(slots as usize)..] {
            // Always with as many digits, so that the texts sort as the times do.
            let document = Document { at: format!("{at:.6}"), reject };
            documents.push(&serde_json::to_vec(&document).unwrap_or_default());
        }
        let collection = store.ensure_collection(&format!("{scope}.{COLLECTION}"))?;
        Ok(Some(Ready { collection, documents, slots }))
    }
}

impl Ready {
    pub fn write(&self, transaction: &mut Transaction<'_, '_>) -> Result<()> {
        // The collection's mark counts the rows that it has had.
        let first = transaction.mark(&self.collection)?;
        for (number, index) in (u64::from(first)..).zip(0..self.documents.len()) {
            let key = format!("rejected::{:04}", number % self.slots);
            let options = WriteOptions { flags: JSON_FLAGS, ..WriteOptions::default() };
            let document = Element { rows: &self.documents, index };
            match transaction.upsert(&self.collection, key.as_bytes(), document, options) {
                Ok(_) | Err(Error::Locked) => {}
                Err(error) => return Err(error),
            }
        }
        transaction.raise_mark(&self.collection, first.saturating_add(self.documents.len() as u32))
    }
}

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
const SLOTS: u32 = 1000;
/// One batch fills at most this many, so that one bad file does not push out all that came before.
const MAX_KEPT_AT_ONCE: usize = 100;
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
    /// The text that is kept.
    pub bytes: usize,
}

/// Bad rows as documents.
pub(super) struct Ready {
    collection: Collection,
    documents: Rows,
}

impl Rejects {
    pub fn add(&mut self, origin: &str, line: u64, row: &[u8], reason: impl Display) {
        self.count += 1;
        if self.kept.len() == MAX_KEPT_AT_ONCE {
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
        self.bytes += row.len().min(MAX_TEXT_BYTES);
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
        let mut documents = Rows::default();
        for reject in &self.kept {
            // Always with as many digits, so that the texts sort as the times do.
            let document = Document { at: format!("{at:.6}"), reject };
            documents.push(&serde_json::to_vec(&document).unwrap_or_default());
        }
        Ok(Some(Ready { collection: store.ensure_collection(&format!("{scope}.{COLLECTION}"))?, documents }))
    }
}

impl Ready {
    pub fn write(&self, transaction: &mut Transaction<'_, '_>) -> Result<()> {
        // The collection's mark counts the rows that it has had.
        let first = transaction.mark(&self.collection)?;
        for (number, index) in (u64::from(first)..).zip(0..self.documents.len()) {
            let key = format!("rejected::{:03}", number % u64::from(SLOTS));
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

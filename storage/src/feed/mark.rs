//! A number and some notes for each collection, which are kept beside the checkpoints and no reader of it sees.

use super::keeping::plain;
use crate::catalog::CollectionId;
use crate::engine::Writer;
use crate::item::Content;
use crate::{Bytes, Collection, Error, Result};

const CHECKPOINTS: CollectionId = CollectionId::CHECKPOINTS;

fn key_of(collection: CollectionId) -> [u8; 5] {
    let [a, b, c, d] = collection.0.to_be_bytes();
    [0xfe, a, b, c, d]
}

fn note_key(collection: CollectionId, name: &str) -> Vec<u8> {
    [&key_of(collection)[..], b":", name.as_bytes()].concat()
}

impl Collection {
    /// The JSON that [`Transaction::set_note`](crate::Transaction::set_note) last gave a name, unless damage hides it.
    pub fn note(&self, name: &str) -> Result<Option<Bytes>> {
        match self.store().engine().view().item(CHECKPOINTS, &note_key(self.id(), name)) {
            Err(Error::Damaged { .. }) => Ok(None),
            item => Ok(item?.map(|item| item.value)),
        }
    }
}

impl Writer<'_> {
    pub(crate) fn set_note(&mut self, collection: CollectionId, name: &str, json: &[u8]) -> Result<()> {
        let key = note_key(collection, name);
        let (previous, _) = self.replaced(CHECKPOINTS, &key)?;
        self.put(CHECKPOINTS, &key, previous.as_ref(), 0, &plain(Content::Binary), json).map(drop)
    }

    /// 0 if there is none, or if damage hides it.
    pub(crate) fn mark(&self, collection: CollectionId) -> Result<u32> {
        let item = match self.item(CHECKPOINTS, &key_of(collection)) {
            Err(Error::Damaged { .. }) => None,
            item => item?,
        };
        Ok(item.and_then(|item| serde_json::from_slice(&item.value).ok()).unwrap_or_default())
    }

    pub(crate) fn set_mark(&mut self, collection: CollectionId, mark: u32) -> Result<()> {
        let (key, value) = (key_of(collection), mark.to_string());
        let (previous, _) = self.replaced(CHECKPOINTS, &key)?;
        self.put(CHECKPOINTS, &key, previous.as_ref(), 0, &plain(Content::Json), value.as_bytes()).map(drop)
    }
}

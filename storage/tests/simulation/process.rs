//! One process's hold on the store.

use std::rc::Rc;

use settee_storage::*;

use crate::model::{Document, Documents};
use crate::run::Verdict;
use crate::work::{Write, key_named};

pub struct Process {
    pub store: Store,
    pub collections: [Option<Collection>; 2],
    pub durability: Durability,
    pub has_written: bool,
}

impl Process {
    pub fn apply(&self, writes: &[Write], commit: Commit) -> Result<Vec<Cas>> {
        let collection = |write: &Write| self.collections[write.place.0].as_ref().unwrap();
        if commit == Commit::Deferred {
            return self.store.transact(commit, |transaction| {
                writes.iter().map(|write| write.make_in(transaction, collection(write))).collect()
            });
        }
        let mut batch = Batch::new();
        writes.iter().for_each(|write| write.add_to(&mut batch, collection(write)));
        Ok(self.store.apply(&batch)?.iter().map(|made| made.cas).collect())
    }

    /// Every live item. No fault of the disk is an excuse for failing to give them.
    pub fn read(&self) -> Verdict<Documents> {
        let mut documents = Documents::new();
        for (number, collection) in self.collections.iter().enumerate() {
            let Some(collection) = collection else { continue };
            let items: Result<Vec<_>> = collection.scan(KeyRange::all()).and_then(Iterator::collect);
            for Item { key, value, meta, .. } in items.map_err(|error| format!("a read failed: {error}"))? {
                let document = Document { text: value, expiry: meta.expiry, cas: Some(meta.cas) };
                documents.insert((number, key_named(&key)), Rc::new(document));
            }
        }
        Ok(documents)
    }
}

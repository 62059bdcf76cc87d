//! Documents on their way into a store: checked and given keys on one thread, and written on another.

use std::ops::Range;

use foldhash::HashMap;
use settee_storage::{Collection, Commit, Element, Error, Rows, Store, WriteOptions};

use super::field::{Draft, Field};
use super::generator::Generator;
use crate::formats::{MAX_DEPTH, Record, TOO_DEEP};
use crate::series::JSON_FLAGS;

/// Small enough to stay in a core's cache, and to keep other writers waiting only briefly.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_DOCUMENTS: usize = 4096;
/// As many as a Couchbase cluster holds. A wrong expression would otherwise make one for each document.
const MAX_COLLECTIONS: usize = 1000;

/// Reused, to keep its buffers and the shapes that its `Rows` has learnt.
#[derive(Default)]
pub(super) struct Batch {
    entries: Vec<Entry>,
    /// The entries' keys, and their text as it is in the file.
    bytes: Vec<u8>,
    bodies: Rows,
    collections: Vec<Collection>,
}

struct Entry {
    line: u64,
    text: Range<usize>,
    outcome: Result<Document, String>,
}

struct Document {
    collection: usize,
    key: Range<usize>,
    body: usize,
}

impl Batch {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
        self.bodies.clear();
        self.collections.clear();
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES || self.entries.len() >= BATCH_DOCUMENTS
    }

    /// Writes the documents, and returns how many the store took.
    pub fn store(&mut self, store: &Store) -> Result<u64, Error> {
        let options = WriteOptions { flags: JSON_FLAGS, ..WriteOptions::default() };
        store.transact(Commit::Deferred, |transaction| {
            let mut count = 0;
            for entry in &mut self.entries {
                let Ok(Document { collection, key, body }) = &entry.outcome else { continue };
                let body = Element { rows: &self.bodies, index: *body };
                match transaction.upsert(
                    &self.collections[*collection],
                    &self.bytes[key.clone()],
                    body,
                    options,
                ) {
                    Ok(_) => count += 1,
                    Err(cause @ (Error::KeyLength { .. } | Error::ValueTooLarge { .. } | Error::Locked)) => {
                        entry.outcome = Err(cause.to_string());
                    }
                    Err(cause) => return Err(cause),
                }
            }
            Ok(count)
        })
    }

    /// The line and text of each document that was not stored, and why.
    pub fn rejected(&self) -> impl Iterator<Item = (u64, &[u8], &str)> {
        self.entries.iter().filter_map(|Entry { line, text, outcome }| {
            Some((*line, &self.bytes[text.clone()], outcome.as_ref().err()?.as_str()))
        })
    }
}

/// What makes a stored document of a record.
pub(super) struct Recipe {
    pub key: Generator,
    pub ignored: Vec<Field>,
    pub bucket: String,
    pub scope: String,
    pub collection: Generator,
}

/// Fills batches by a recipe.
pub(super) struct Filler<'a> {
    recipe: &'a Recipe,
    store: &'a Store,
    /// How many documents have been given a key.
    count: u64,
    draft: Draft,
    name: Vec<u8>,
    /// By what the recipe's expression gave.
    collections: HashMap<Vec<u8>, Collection>,
}

/// The inner error rejects one document, and the outer ends the import.
type Verdict<T> = Result<Result<T, String>, Error>;

impl<'a> Filler<'a> {
    pub fn new(recipe: &'a Recipe, store: &'a Store) -> Self {
        Self {
            recipe,
            store,
            count: 0,
            draft: Draft::default(),
            name: Vec::new(),
            collections: HashMap::default(),
        }
    }

    pub fn add(&mut self, Record { line, text, json }: Record<'_>, batch: &mut Batch) -> Result<(), Error> {
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(text);
        let outcome = match json {
            Ok(json) => self.document(json, batch)?,
            Err(cause) => Err(cause.to_string()),
        };
        batch.entries.push(Entry { line, text: start..start + text.len(), outcome });
        Ok(())
    }

    fn document(&mut self, json: &[u8], batch: &mut Batch) -> Verdict<Document> {
        match batch.bodies.push(json) {
            None => return Ok(Err(why_not_json(json))),
            Some(row) if row.nesting() > MAX_DEPTH => return Ok(Err(TOO_DEEP.into())),
            Some(_) => {}
        }
        let key_start = batch.bytes.len();
        self.name.clear();
        let generated = (self.recipe.key.generate(json, self.count, &mut batch.bytes))
            .and_then(|()| self.recipe.collection.generate(json, self.count, &mut self.name));
        if let Err(reason) = generated {
            return Ok(Err(reason));
        }
        if let Err(reason) = self.choose_collection(&mut batch.collections)? {
            return Ok(Err(reason));
        }
        if !self.recipe.ignored.is_empty() {
            self.draft.reset(&[json]);
            self.recipe.ignored.iter().for_each(|field| _ = self.draft.remove(field));
            batch.bodies.pop();
            if batch.bodies.push(self.draft.json()).is_none() {
                return Ok(Err(why_not_json(self.draft.json())));
            }
        }
        self.count += 1;
        let (collection, body) = (batch.collections.len() - 1, batch.bodies.len() - 1);
        Ok(Ok(Document { collection, key: key_start..batch.bytes.len(), body }))
    }

    /// Makes the collection that `self.name` names the last of `used`, creating it if need be.
    fn choose_collection(&mut self, used: &mut Vec<Collection>) -> Verdict<()> {
        if let Some(collection) = self.collections.get(&self.name) {
            if used.last().is_none_or(|last| last.id() != collection.id()) {
                used.push(collection.clone());
            }
            return Ok(Ok(()));
        }
        let (Recipe { bucket, scope, .. }, name) = (self.recipe, String::from_utf8_lossy(&self.name));
        let full_name = match name.matches('.').count() {
            _ if self.collections.len() == MAX_COLLECTIONS => {
                return Ok(Err(format!("an import fills at most {MAX_COLLECTIONS} collections")));
            }
            0 => format!("{bucket}.{scope}.{name}"),
            1 => format!("{bucket}.{name}"),
            _ if self.recipe.collection.is_constant() => {
                return Err(Error::InvalidName {
                    kind: "collection",
                    name: name.into(),
                    rule: "write SCOPE.COLLECTION",
                });
            }
            _ => return Ok(Err(format!("{name:.100} is not SCOPE.COLLECTION"))),
        };
        match self.store.ensure_collection(&full_name) {
            Err(cause @ Error::InvalidName { .. }) if !self.recipe.collection.is_constant() => {
                Ok(Err(cause.to_string()))
            }
            found => {
                used.push(self.collections.entry(self.name.clone()).or_insert(found?).clone());
                Ok(Ok(()))
            }
        }
    }
}

#[cold]
fn why_not_json(text: &[u8]) -> String {
    match str::from_utf8(text).map(serde_json::from_str::<serde::de::IgnoredAny>) {
        Ok(Err(cause)) => format!("not JSON: {cause}").replace(" at line 1 column", " at column"),
        _ => "the text is not UTF-8; save or convert the file as UTF-8".into(),
    }
}

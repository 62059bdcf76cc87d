//! Ways in for the targets in `fuzz/`: the parts of an import, with no threads and no store.

use std::io::Cursor;

use super::DocumentFormat;
use super::field::{Draft, Field};
use super::generator::{Generator, Marks};
use crate::formats::DocumentReader;

/// The text of each document in a file, up to any fault. Only a table's is known to be JSON.
pub fn documents(file: &[u8], format: DocumentFormat) -> Vec<Vec<u8>> {
    let mut documents = Vec::new();
    if let Ok(mut reader) = DocumentReader::open(Box::new(Cursor::new(file.to_vec())), format) {
        while let Ok(Some(record)) = reader.next() {
            documents.extend(record.json.map(<[u8]>::to_vec));
        }
    }
    documents
}

/// The key that `expression` gives the valid document `json`.
pub fn key(expression: &str, columns: Option<&[String]>, json: &[u8]) -> Result<Vec<u8>, String> {
    let (generator, mut key) =
        (Generator::parse(expression, Marks { field: '%', generator: '#' }, columns)?, Vec::new());
    generator.generate(json, u64::MAX, &mut key).map(|()| key)
}

/// The valid document `json` without one field.
pub fn without(field: &str, json: &[u8]) -> Result<Vec<u8>, String> {
    let mut draft = Draft::default();
    draft.reset(&[json]);
    draft.remove(&Field::parse(field, None)?);
    Ok(draft.json().to_vec())
}

//! A byte of options, and a table to ingest and to import.

#![no_main]

use settee::transfer::fuzzing::documents;
use settee::transfer::{CsvOptions, DocumentFormat};
use settee_fuzz::{ingest, options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bits, file @ ..] = input else { return };
    ingest("table.csv", file, &options(*bits));
    let separator = (bits & 32 != 0).then_some(b';');
    let options = CsvOptions { separator, infer_types: bits & 64 != 0, omit_empty: bits & 128 != 0 };
    for document in documents(file, DocumentFormat::Csv(options)) {
        assert!(settee::is_json(&document), "{}", document.escape_ascii());
    }
});

//! A byte of options, and JSON to ingest and to import.

#![no_main]

use serde_json::Value;
use settee::transfer::fuzzing::documents;
use settee::transfer::{DocumentFormat, JsonLayout};
use settee_fuzz::{ingest, options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bits, file @ ..] = input else { return };
    ingest("readings.json", file, &options(*bits));
    documents(file, DocumentFormat::Json(JsonLayout::Lines));
    let listed = documents(file, DocumentFormat::Json(JsonLayout::List));
    if let Ok(expected) = serde_json::from_slice::<Vec<Value>>(file) {
        let listed: Vec<Value> = listed.iter().map(|json| serde_json::from_slice(json).unwrap()).collect();
        assert_eq!(listed, expected);
    }
});

//! A byte of options, and line protocol to ingest.

#![no_main]

use settee_fuzz::{ingest, options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [bits, file @ ..] = input {
        ingest("points.lp", file, &options(*bits));
    }
});

//! A log file, in which any checksum but zero passes.

#![no_main]

use settee_storage::fuzzing::read_log;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // A clean close changes what counts as damage, but not which records are read.
    let [left_open, closed] = [0, file.len() as u64].map(|closed_len| read_log(file, closed_len).ok());
    assert_eq!(left_open, closed);
});

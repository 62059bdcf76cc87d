//! A segment file, in which any checksum but zero passes.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    settee_storage::fuzzing::read_segments(file, settee_fuzz::scratch());
});

//! The operations inside valid records: replayed, read and sealed.

#![no_main]

libfuzzer_sys::fuzz_target!(|ops: &[u8]| {
    settee_storage::fuzzing::replay(ops, settee_fuzz::scratch());
});

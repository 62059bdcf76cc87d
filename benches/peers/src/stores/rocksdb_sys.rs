//! The few functions of RocksDB's C API (`rocksdb/c.h`) that are needed, so that an installed library
//! serves and nothing is compiled from source.

use std::ffi::{c_char, c_void};

/// Any of the API's opaque objects.
pub type Handle = *mut c_void;
/// Where a call leaves its error message.
pub type ErrorSlot = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    pub fn rocksdb_free(pointer: *mut c_void);

    pub fn rocksdb_options_create() -> Handle;
    pub fn rocksdb_options_destroy(options: Handle);
    pub fn rocksdb_get_options_from_string(base: Handle, text: *const c_char, new: Handle, error: ErrorSlot);
    pub fn rocksdb_open(options: Handle, dir: *const c_char, error: ErrorSlot) -> Handle;
    pub fn rocksdb_close(db: Handle);

    pub fn rocksdb_writeoptions_create() -> Handle;
    pub fn rocksdb_writeoptions_destroy(options: Handle);
    pub fn rocksdb_writeoptions_set_sync(options: Handle, sync: u8);
    pub fn rocksdb_writebatch_create() -> Handle;
    pub fn rocksdb_writebatch_destroy(batch: Handle);
    pub fn rocksdb_writebatch_clear(batch: Handle);
    pub fn rocksdb_writebatch_merge(
        batch: Handle,
        key: *const u8,
        key_len: usize,
        value: *const u8,
        len: usize,
    );
    pub fn rocksdb_writebatch_put(
        batch: Handle,
        key: *const u8,
        key_len: usize,
        value: *const u8,
        len: usize,
    );
    pub fn rocksdb_writebatch_delete(batch: Handle, key: *const u8, key_len: usize);
    pub fn rocksdb_flush_wal(db: Handle, sync: u8, error: ErrorSlot);
    pub fn rocksdb_write(db: Handle, options: Handle, batch: Handle, error: ErrorSlot);

    pub fn rocksdb_readoptions_create() -> Handle;
    pub fn rocksdb_readoptions_destroy(options: Handle);
    pub fn rocksdb_readoptions_set_iterate_upper_bound(options: Handle, key: *const u8, len: usize);
    pub fn rocksdb_get_pinned(
        db: Handle,
        options: Handle,
        key: *const u8,
        len: usize,
        error: ErrorSlot,
    ) -> Handle;
    pub fn rocksdb_pinnableslice_value(slice: Handle, len: *mut usize) -> *const u8;
    pub fn rocksdb_pinnableslice_destroy(slice: Handle);

    pub fn rocksdb_create_iterator(db: Handle, options: Handle) -> Handle;
    pub fn rocksdb_iter_destroy(iterator: Handle);
    pub fn rocksdb_iter_seek(iterator: Handle, key: *const u8, len: usize);
    pub fn rocksdb_iter_valid(iterator: Handle) -> u8;
    pub fn rocksdb_iter_next(iterator: Handle);
    pub fn rocksdb_iter_value(iterator: Handle, len: *mut usize) -> *const u8;
    pub fn rocksdb_iter_get_error(iterator: Handle, error: ErrorSlot);

    pub fn rocksdb_compactoptions_create() -> Handle;
    pub fn rocksdb_compactoptions_destroy(options: Handle);
    pub fn rocksdb_compactoptions_set_bottommost_level_compaction(options: Handle, mode: u8);
    pub fn rocksdb_compact_range_opt(
        db: Handle,
        options: Handle,
        start: *const u8,
        start_len: usize,
        end: *const u8,
        end_len: usize,
    );
}

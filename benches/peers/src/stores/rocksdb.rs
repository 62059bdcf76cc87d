//! RocksDB with its built-in concatenating merge operator.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use anyhow::{Context, Result, anyhow};

use super::rocksdb_sys::*;
use super::{Settings, Store, Visit};
use crate::workload::{Day, Reading};

/// `BottommostLevelCompaction::kForceOptimized`: files that were only moved down are rewritten too, so
/// that every bucket ends as one value under the bottom level's compression.
const FORCE_OPTIMIZED: u8 = 3;

const FOR_PUTS: &str = "create_if_missing=true;\
     allow_concurrent_memtable_write=false;\
     write_buffer_size=64M;\
     max_write_buffer_number=6;\
     max_background_jobs=4;\
     level0_file_num_compaction_trigger=8;\
     compression=kLZ4Compression;";

pub struct Rocksdb {
    db: Owned,
    write_options: Owned,
    get_options: Owned,
    range_options: Owned,
    batch: Owned,
}

/// An object of the C API, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: every `Owned` is made from a live object and its own destructor, which runs only here.
        unsafe { (self.1)(self.0) }
    }
}

/// Makes a call that reports failure through an error slot.
fn checked<T>(call: impl FnOnce(ErrorSlot) -> T) -> Result<T> {
    let mut message = ptr::null_mut();
    let result = call(&mut message);
    if message.is_null() {
        return Ok(result);
    }
    // SAFETY: RocksDB left a C string in the slot, which is ours to free once copied.
    unsafe {
        let error = anyhow!("{}", CStr::from_ptr(message).to_string_lossy());
        rocksdb_free(message.cast());
        Err(error)
    }
}

impl Rocksdb {
    pub fn open(dir: &Path, settings: Settings, block_bytes: usize) -> Result<Self> {
        let Settings { sync, cache_bytes, device_prefix_bytes } = settings;
        let text = format!(
            "create_if_missing=true;\
             merge_operator=stringappend;\
             write_buffer_size=64M;\
             max_write_buffer_number=4;\
             max_background_jobs=4;\
             allow_concurrent_memtable_write=false;\
             memtable_insert_with_hint_prefix_extractor=capped:{device_prefix_bytes};\
             level0_file_num_compaction_trigger=8;\
             level_compaction_dynamic_level_bytes=true;\
             compression=kLZ4Compression;\
             bottommost_compression=kZSTD;\
             block_based_table_factory={{\
                 block_size={block_bytes};\
                 block_cache={cache_bytes};\
                 filter_policy=bloomfilter:10:false\
             }}"
        );
        Self::open_with(dir, &text, sync)
    }

    /// Opens it for puts of random keys. For a bulk load, memtables are sorted only when flushed and nothing
    /// is compacted, which leaves it unfit for reading.
    pub fn open_for_loading(dir: &Path, is_bulk: bool) -> Result<Self> {
        let table = "block_based_table_factory={block_size=65536;filter_policy=bloomfilter:10:false};";
        let bulk = "memtable=vector;disable_auto_compactions=true;max_background_flushes=4";
        Self::open_with(dir, &[FOR_PUTS, table, if is_bulk { bulk } else { "" }].concat(), false)
    }

    /// Opens it for single puts, gets and deletes, with blocks small enough to read one item at a time.
    pub fn open_for_items(dir: &Path, cache_bytes: usize) -> Result<Self> {
        let table = format!("block_size=4096;block_cache={cache_bytes};filter_policy=bloomfilter:10:false");
        let filter = "memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02";
        Self::open_with(dir, &format!("{FOR_PUTS}block_based_table_factory={{{table}}};{filter}"), false)
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        // SAFETY: the objects live as long as `self`, and the batch copies the key.
        unsafe {
            rocksdb_writebatch_clear(self.batch.0);
            rocksdb_writebatch_delete(self.batch.0, key.as_ptr(), key.len());
            checked(|error| rocksdb_write(self.db.0, self.write_options.0, self.batch.0, error))
        }
    }

    /// Puts keys and their values as one write.
    pub fn put_all<'a>(&mut self, items: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        // SAFETY: the objects live as long as `self`, and the batch copies each key and value.
        unsafe {
            rocksdb_writebatch_clear(self.batch.0);
            for (key, value) in items {
                rocksdb_writebatch_put(self.batch.0, key.as_ptr(), key.len(), value.as_ptr(), value.len());
            }
            checked(|error| rocksdb_write(self.db.0, self.write_options.0, self.batch.0, error))
        }
    }

    /// Makes every write so far durable.
    pub fn sync(&mut self) -> Result<()> {
        // SAFETY: the database lives as long as `self`.
        checked(|error| unsafe { rocksdb_flush_wal(self.db.0, 1, error) })
    }

    fn open_with(dir: &Path, options: &str, sync: bool) -> Result<Self> {
        let dir = CString::new(dir.as_os_str().as_bytes())?;
        let text = CString::new(options)?;
        // SAFETY: each object is live and of the kind that its call expects, and the strings outlive the calls.
        unsafe {
            let options = Owned(rocksdb_options_create(), rocksdb_options_destroy);
            checked(|error| rocksdb_get_options_from_string(options.0, text.as_ptr(), options.0, error))?;
            let write_options = Owned(rocksdb_writeoptions_create(), rocksdb_writeoptions_destroy);
            rocksdb_writeoptions_set_sync(write_options.0, sync.into());
            Ok(Self {
                db: Owned(checked(|error| rocksdb_open(options.0, dir.as_ptr(), error))?, rocksdb_close),
                write_options,
                get_options: Owned(rocksdb_readoptions_create(), rocksdb_readoptions_destroy),
                range_options: Owned(rocksdb_readoptions_create(), rocksdb_readoptions_destroy),
                batch: Owned(rocksdb_writebatch_create(), rocksdb_writebatch_destroy),
            })
        }
    }
}

impl Store for Rocksdb {
    fn append(&mut self, readings: &[Reading]) -> Result<()> {
        // SAFETY: the objects live as long as `self`, and the batch copies each key and value.
        unsafe {
            rocksdb_writebatch_clear(self.batch.0);
            for Reading { key, json, .. } in readings {
                rocksdb_writebatch_merge(self.batch.0, key.as_ptr(), key.len(), json.as_ptr(), json.len());
            }
            checked(|error| rocksdb_write(self.db.0, self.write_options.0, self.batch.0, error))
        }
    }

    fn get(&self, key: &str, visit: Visit) -> Result<()> {
        // SAFETY: the objects live as long as `self`, and the value stays pinned until after the visit.
        unsafe {
            let found = checked(|error| {
                rocksdb_get_pinned(self.db.0, self.get_options.0, key.as_ptr(), key.len(), error)
            })?;
            let found = ptr::NonNull::new(found).context("no such bucket")?;
            let pinned = Owned(found.as_ptr(), rocksdb_pinnableslice_destroy);
            let mut len = 0;
            let value = rocksdb_pinnableslice_value(pinned.0, &mut len);
            visit(slice::from_raw_parts(value, len));
        }
        Ok(())
    }

    fn read_day(&self, day: &Day, visit: Visit) -> Result<()> {
        let (start, end) = (&day.keys.start, &day.keys.end);
        // SAFETY: the bound outlives the iterator and is set afresh before `range_options` is used again.
        // Each value is visited before the iterator moves.
        unsafe {
            rocksdb_readoptions_set_iterate_upper_bound(self.range_options.0, end.as_ptr(), end.len());
            let iterator =
                Owned(rocksdb_create_iterator(self.db.0, self.range_options.0), rocksdb_iter_destroy);
            rocksdb_iter_seek(iterator.0, start.as_ptr(), start.len());
            while rocksdb_iter_valid(iterator.0) != 0 {
                let mut len = 0;
                let value = rocksdb_iter_value(iterator.0, &mut len);
                visit(slice::from_raw_parts(value, len));
                rocksdb_iter_next(iterator.0);
            }
            checked(|error| rocksdb_iter_get_error(iterator.0, error))
        }
    }

    fn compact(&mut self) -> Result<()> {
        // SAFETY: the objects are live, and null bounds mean the whole key range.
        unsafe {
            let options = Owned(rocksdb_compactoptions_create(), rocksdb_compactoptions_destroy);
            rocksdb_compactoptions_set_bottommost_level_compaction(options.0, FORCE_OPTIMIZED);
            rocksdb_compact_range_opt(self.db.0, options.0, ptr::null(), 0, ptr::null(), 0);
        }
        Ok(())
    }
}

//! How a store is opened.

use std::sync::Arc;
use std::time::Duration;

use crate::fs::{FileSystem, OsFileSystem};
use crate::{Clock, SystemClock};

/// What a write survives once its call has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// A power cut. Writers that wait at the same time share one sync.
    #[default]
    Always,
    /// The process being killed. A power cut loses at most about this much of the latest writes.
    Interval(Duration),
    /// A clean close only. Nothing is ever synced, so a power cut may leave the store unreadable.
    Never,
}

/// When a transaction's changes are made to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// Before the call returns, as far as the store's [`Durability`] goes.
    Durable,
    /// As [`Self::Durable`] once [`Store::settle`](crate::Store::settle) has returned, so that one thread's
    /// transactions can share a sync.
    Unsettled,
    /// By the next durable write, sync, flush or close. If the store is flushed first they never pass
    /// through the log, which suits an import. A crash loses the latest such transactions, each whole.
    Deferred,
    /// As [`Self::Deferred`], for changes that can be worked out again from other items. They are taken
    /// even on a full disk, so that reads of derived data go on, and a close does not fail for losing them.
    Derived,
}

/// The settings of [`Store::open_with`](crate::Store::open_with). They are not stored.
#[derive(Clone)]
pub struct Options {
    /// Whether a missing or empty folder becomes a new store. True by default.
    pub create: bool,
    /// What a write survives.
    pub durability: Durability,
    /// The memory for items kept as text after being rebuilt from columns; 32 MiB by default.
    pub cache_bytes: usize,
    /// The memory for columns that queries have decoded; 256 MiB by default.
    pub column_cache_bytes: usize,
    /// The memory at which recent changes are sealed into segments; 32 MiB by default, and at most
    /// 1 GiB. Twice this is in use while a seal runs.
    pub memtable_bytes: usize,
    /// Whether seals, compactions and the syncs of [`Durability::Interval`] get threads of their own; true
    /// by default. If false the store starts no thread: the call that makes such work due does it before
    /// it returns, and an interval's sync waits for the first write after it, a `sync` or the close.
    pub background_threads: bool,
    /// The source of time.
    pub clock: Arc<dyn Clock>,
    /// The source of files.
    pub file_system: Arc<dyn FileSystem>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            create: true,
            durability: Durability::Always,
            cache_bytes: 32 << 20,
            column_cache_bytes: 256 << 20,
            memtable_bytes: 32 << 20,
            background_threads: true,
            clock: Arc::new(SystemClock),
            file_system: Arc::new(OsFileSystem),
        }
    }
}

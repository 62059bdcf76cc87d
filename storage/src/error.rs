//! What can go wrong, in words that name the cause.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a call to the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A write that fails has changed nothing, unless the error is [`Error::SyncFailed`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// Stored bytes are missing or fail their checksum.
    #[error("{} is damaged: {detail}; run `settee check`", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        detail: String,
    },
    /// A read needs hours that have moved to an archive. See [`Archived`](crate::Archived).
    #[error(
        "this needs the hours from {hours}, which were evicted to the archive at {location}; \
         leave them out, or use `settee read` or an external collection"
    )]
    Archived {
        /// The archive's URL.
        location: String,
        /// The first such hours, in words.
        hours: String,
    },
    /// Both copies of the manifest are missing or damaged. See [`Store::rebuild_manifest`](crate::Store::rebuild_manifest).
    #[error("both copies of the manifest in {} are missing or damaged; run `settee check --repair` to rebuild it", .0.display())]
    ManifestLost(PathBuf),
    /// The folder holds part of a backup.
    #[error("{} is a backup that was not finished, so it cannot be used", .0.display())]
    UnfinishedBackup(PathBuf),
    /// A backup was to go into a folder that holds something.
    #[error("{} is not empty; choose a new or empty folder", .0.display())]
    FolderNotEmpty(PathBuf),
    /// The folder holds no store, and the options say not to create one.
    #[error("there is no store in {}", .0.display())]
    NoStore(PathBuf),
    /// The folder holds other files, so no store is created in it.
    #[error("{} is not a Settee store and is not empty; choose a new or empty folder", .0.display())]
    NotAStore(PathBuf),
    /// A later release wrote the file.
    #[error("{} has format version {found}, and this release reads up to {supported}; upgrade Settee", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The version in its header.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
    /// Another process has the store open.
    #[error("the store in {} is open in another process", .0.display())]
    InUse(PathBuf),
    /// A sync failed, so the call's change may or may not last. The next write recovers the store.
    #[error("a sync failed, so the change may not last: {0}")]
    SyncFailed(String),
    /// The write would take the store past its [limit](crate::Store::set_disk_limit).
    #[error(
        "the store has no room under its disk limit of {limit} bytes, and nothing more in it may be dropped; \
         forward or archive its readings, or raise --max-disk"
    )]
    DiskLimit {
        /// The limit in bytes.
        limit: u64,
    },
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
    /// One batch holds more than the limit.
    #[error("a batch may hold at most {limit} bytes")]
    BatchTooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// A bucket, scope, collection or follower cannot have this name.
    #[error("{name:?} is not a valid {kind} name: {rule}")]
    InvalidName {
        /// What was being named.
        kind: &'static str,
        /// The name.
        name: String,
        /// The rule that it breaks.
        rule: &'static str,
    },
    /// No bucket has this name.
    #[error("there is no bucket {0}")]
    BucketNotFound(String),
    /// No scope has this name.
    #[error("there is no scope {0}")]
    ScopeNotFound(String),
    /// No collection has this name.
    #[error("there is no collection {0}")]
    CollectionNotFound(String),
    /// The collection was dropped after the handle was made.
    #[error("the collection has been dropped")]
    CollectionDropped,
    /// A bucket already has this name.
    #[error("bucket {0} already exists")]
    BucketExists(String),
    /// A scope already has this name.
    #[error("scope {0} already exists")]
    ScopeExists(String),
    /// A collection already has this name.
    #[error("collection {0} already exists")]
    CollectionExists(String),
    /// No live item has the key (status 0x01).
    #[error("no item has that key")]
    NotFound,
    /// An insert found the key taken (0x02).
    #[error("an item with that key already exists")]
    Exists,
    /// The item is no longer the version that the CAS names (0x02).
    #[error("the CAS does not match: the item has changed since it was read")]
    CasMismatch,
    /// The value and user xattrs would pass their limit (0x03).
    #[error("the value and its user xattrs would be {size} bytes, and the limit is {limit} ({} MiB)", limit >> 20)]
    ValueTooLarge {
        /// What they would come to, in bytes.
        size: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// The system xattrs would pass their limit (0x03).
    #[error("the system xattrs would be {size} bytes, and the limit is {limit} ({} MiB)", limit >> 20)]
    SystemXattrsTooLarge {
        /// What they would come to, in bytes.
        size: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// The key is empty or too long (0x04).
    #[error("the key is {length} bytes, and a key in this collection must be 1 to {limit}")]
    KeyLength {
        /// The key's length in bytes.
        length: usize,
        /// The collection's limit in bytes.
        limit: usize,
    },
    /// A sub-document path is too long (0x04).
    #[error("the path is {length} bytes, and the limit is {limit}")]
    PathTooLong {
        /// The path's length in bytes.
        length: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// An expiry does not fit in 32 bits of Unix time (0x04).
    #[error("the expiry is past the limit, 2106-02-07T06:28:15Z")]
    ExpiryTooLate,
    /// The arguments contradict each other (0x04).
    #[error("{0}")]
    InvalidArgument(&'static str),
    /// A binary append or prepend found no item to add to (0x05).
    #[error("no item has that key, so there is nothing to add to")]
    NotStored,
    /// A counter operation found another kind of value (0x06).
    #[error("the value is not a counter: a decimal number from 0 to {}", u64::MAX)]
    NotACounter,
    /// The item is locked, and the call did not bring the lock's CAS (0x09).
    #[error("the item is locked")]
    Locked,
    /// An unlock found no lock (0x0e).
    #[error("the item is not locked")]
    NotLocked,
    /// An xattr's name breaks the rules (0x87).
    #[error(
        "{name:?} is not an xattr name: it must be 1 to {limit} bytes, and start with no punctuation \
         but `_` or `$` before another character"
    )]
    InvalidXattrName {
        /// The name.
        name: String,
        /// The longest name in bytes.
        limit: usize,
    },
    /// A sub-document call has no paths, or too many (0xcb).
    #[error("a sub-document call takes 1 to {limit} paths, and this has {count}")]
    PathCount {
        /// How many it has.
        count: usize,
        /// The most that it may have.
        limit: usize,
    },
    /// Deleting the document was combined with another change to its body (0xcb).
    #[error("deleting the document must come last, with no other change to the body")]
    DeleteNotAlone,
    /// One path of a sub-document call failed (0xcc).
    #[error("path {path:?}: {cause}")]
    Path {
        /// The position of its spec in the call, from 0.
        index: usize,
        /// The path.
        path: String,
        /// What went wrong there.
        cause: crate::PathError,
    },
    /// A spec for the body asks for macros (0xce).
    #[error("macros are expanded only in xattrs")]
    MacroOutsideXattr,
    /// A binary value is outside an xattr, or is also to be a macro (0xce).
    #[error("a binary value must be in an xattr, and cannot be a macro")]
    MisplacedBinary,
    /// A value that should be a macro is not one (0xd0).
    #[error("{0} is not a macro")]
    UnknownMacro(String),
    /// A change names a virtual xattr (0xd2).
    #[error("{0} is a virtual xattr, which is read-only")]
    ReadOnlyXattr(String),
    /// A spec for an xattr follows one for the body (0xd4).
    #[error("xattr paths must come before body paths")]
    XattrOrder,
    /// A revival found a live item (0xd6).
    #[error("only a deleted item can be revived")]
    NotDeleted,
    /// A change would give a tombstone a body (0xd7).
    #[error("a deleted item cannot have a value unless it is revived")]
    TombstoneWithValue,
    /// One operation of a batch failed, so none took effect.
    #[error("the batch's operation at index {index} failed: {cause}")]
    InBatch {
        /// Its position in the batch, from 0.
        index: usize,
        /// Why it failed.
        cause: Box<Error>,
    },
}

impl Error {
    /// For `map_err`: names the file that an I/O error is about.
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        // The disk limit is met inside a file's calls.
        move |cause| cause.downcast().unwrap_or_else(|cause| Self::Io { path: path.to_owned(), cause })
    }

    pub(crate) fn damaged(path: &Path, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), detail: detail.into() }
    }
}

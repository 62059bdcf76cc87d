//! A limit on the size of the store's folder.
//!
//! Two checks hold it. The [`Meter`] lets no file grow past it. Well before that, the engine refuses the writes
//! that would leave too little to seal, merge and save checkpoints in, so that room can always be freed.

mod budget;
mod meter;
mod wear;

use std::sync::Arc;

pub use budget::MIN_DISK_LIMIT;
pub(crate) use budget::{Budget, Load};
pub(crate) use meter::Meter;
pub(crate) use wear::Wear;

use crate::{Error, Result, Store};

/// How much room a store with a limit has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskRoom {
    /// The limit, in bytes.
    pub limit: u64,
    /// What the folder takes, in whole blocks.
    pub used: u64,
    /// What writes can add before they are refused, counting the logs as sealed.
    pub free: u64,
    /// How much has to be freed before that is more than 0.
    pub excess: u64,
    /// What the last write needed, if it was refused; otherwise 0.
    pub wanted: u64,
    /// Whether writes are being refused. One that takes more than a sixteenth of the limit does not count.
    pub is_full: bool,
}

/// What a store has written to its own files, counted as the kernel does: each page once between two syncs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BytesWritten {
    /// Since the store was made.
    pub total: u64,
    /// The rate over the last day or two. A store has none in its first minute.
    pub per_day: Option<u64>,
}

/// Room under the disk limit for a file that the engine does not write. Dropping it gives the room back.
#[must_use]
pub struct DiskClaim {
    meter: Arc<Meter>,
    bytes: u64,
}

impl DiskClaim {
    pub(crate) fn new(meter: &Arc<Meter>, bytes: u64, spare: u64) -> Result<Self> {
        meter.claim(bytes, spare).map(|()| Self { meter: meter.clone(), bytes })
    }

    pub(crate) fn none(meter: &Arc<Meter>) -> Self {
        Self { meter: meter.clone(), bytes: 0 }
    }

    /// For a file that stays in the folder. Its room comes back at the first measuring after it is removed.
    pub fn keep(mut self) {
        self.meter.release(std::mem::take(&mut self.bytes), true);
    }

    /// Makes one claim of two.
    pub fn join(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Drop for DiskClaim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.meter.release(self.bytes, false);
        }
    }
}

impl Error {
    /// Whether this is [`Error::DiskLimit`].
    pub fn is_disk_limit(&self) -> bool {
        matches!(self, Self::DiskLimit { .. })
    }
}

impl Store {
    /// The most bytes that the store's folder may take.
    pub fn disk_limit(&self) -> Option<u64> {
        self.engine().meter.budget().map(|budget| budget.limit)
    }

    /// Sets or lifts that limit, for good. A write that would pass it fails with [`Error::DiskLimit`].
    pub fn set_disk_limit(&self, limit: Option<u64>) -> Result<()> {
        if limit.is_some_and(|limit| limit < MIN_DISK_LIMIT) {
            return Err(Error::InvalidArgument("a disk limit must be at least 1 MB"));
        }
        self.engine().set_disk_limit(limit)
    }

    /// `None` without a limit. This reads no file.
    pub fn disk_room(&self) -> Option<DiskRoom> {
        self.engine().disk_room()
    }

    /// The bytes that the folder takes, in whole blocks. It notices files that others have added or removed.
    pub fn measure_disk(&self) -> u64 {
        self.engine().measure_disk()
    }

    /// Takes room for a file of the caller's own in the folder, unless data could not have it either.
    pub fn claim_disk(&self, bytes: u64) -> Result<DiskClaim> {
        self.engine().claim_disk(bytes)
    }

    /// Frees what room it can without losing an item: logs, evicted and replaced versions, and expired values.
    /// It works within the limit, however full the store is.
    pub fn tidy(&self) -> Result<()> {
        self.engine().tidy()
    }

    /// How much it has written.
    pub fn bytes_written(&self) -> BytesWritten {
        self.engine().bytes_written()
    }
}

//! How a disk limit is shared out between data and the room that the engine needs to work in.

/// The lowest limit that leaves room for both.
pub const MIN_DISK_LIMIT: u64 = 1_000_000;
/// What a seal adds for each partition besides its versions: a schema, a label, and a line in four manifests.
const PARTITION_BYTES: u64 = 3 << 10;
/// The part-filled blocks of a few new files.
const ROUNDING_BYTES: u64 = 32 << 10;

/// What a write holds, from the least to the most dispensable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Load {
    /// Checkpoints and rules, without which no room could ever be freed.
    #[default]
    Bookkeeping,
    /// Removals, and what is derived from data that is already stored.
    Upkeep,
    Data,
}

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub limit: u64,
    pub manifest_bytes: u64,
}

impl Budget {
    /// The most that one merge may take in without asking for room.
    pub fn merge(self) -> u64 {
        self.limit / 8
    }

    /// A memtable is sealed once its log or its segments would take this much.
    pub fn memtable(self) -> u64 {
        self.limit / 16
    }

    /// How far ahead of its records a log may be allocated.
    pub fn log_ahead(self) -> u64 {
        self.limit / 64
    }

    /// The least that lets a checkpoint be saved and a manifest be replaced.
    fn least(self) -> u64 {
        2 * self.manifest_bytes + ROUNDING_BYTES
    }

    /// What must stay free after a write.
    pub fn spare_after(self, load: Load) -> u64 {
        let bookkeeping = self.limit / 16 + self.least();
        match load {
            Load::Bookkeeping => 0,
            Load::Upkeep => bookkeeping + self.merge() / 2,
            Load::Data => bookkeeping + self.merge(),
        }
    }

    /// What must stay free while a merge runs.
    pub fn spare_beside_merge(self) -> u64 {
        self.limit / 32 + self.least()
    }

    /// About the most that sealing takes. Text that does not compress gains a key index and a Bloom filter.
    pub fn seal(ops_bytes: usize, partitions: u64) -> u64 {
        ops_bytes as u64 * 5 / 4 + partitions * PARTITION_BYTES
    }

    /// The size that the folder may reach, now that it has been found to take `used`.
    pub fn ceiling(self, used: u64, before: u64) -> u64 {
        let is_stuck = |ceiling| used + self.least() > ceiling;
        let stretched = used + self.spare_after(Load::Data);
        match (is_stuck(self.limit), is_stuck(before)) {
            (false, _) => self.limit,
            (true, false) => before.min(stretched),
            (true, true) => stretched,
        }
    }
}

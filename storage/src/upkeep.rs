//! Checking, repairing and copying a store. `docs/upkeep.md` is the guide.

use std::path::Path;

use crate::engine::Engine;
use crate::{Backup, Collection, Damage, Items, KeyRange, Options, Report, Result, Store};

impl Collection {
    /// For a range that [`Self::scan`] fails on: the items in it that [`Self::get`] can still give. Others
    /// may be missing from it. It is slow, and holds the range's keys in memory.
    pub fn scan_undamaged(&self, range: KeyRange) -> Result<Items> {
        self.view_of(&range)?.undamaged_versions(self.id(), range).map(Items::new)
    }
}

impl Store {
    /// The damage that this store has met and that no repair has dealt with. This reads nothing.
    pub fn known_damage(&self) -> Vec<Damage> {
        self.engine().known_damage()
    }

    /// Verifies every checksum, rebuilds every value, and says what is lost. Writes go on meanwhile.
    pub fn check(&self) -> Result<Report> {
        self.engine().check()
    }

    /// Checks, and then accepts the losses: each key keeps its newest intact version, which may be an
    /// older one than was last written, and the damaged files go to `damaged/`. Writers wait meanwhile.
    pub fn repair(&self) -> Result<Report> {
        self.engine().repair()
    }

    /// Makes a store that fails with [`Error::ManifestLost`](crate::Error::ManifestLost) open again, from
    /// what its files say of themselves. Follow it with [`Self::repair`]. Any other store is left as it is.
    pub fn rebuild_manifest(dir: impl AsRef<Path>, options: Options) -> Result<()> {
        Engine::rebuild_manifest(dir.as_ref(), options)
    }

    /// Copies the store as it is now into a new or empty folder, durably. Writes go on meanwhile. Damage
    /// is an error, and a copy that was cut short does not open.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<Backup> {
        self.refresh_past_damage(|_| true)?;
        self.engine().backup(dir.as_ref())
    }
}

//! What a test can do to a temporary store: move its clock, and take it back to an earlier state.

use std::time::Duration;

use crate::clock::{NANOS_PER_SECOND, nanos};
use crate::derived::Attached;
use crate::engine::Saved;
use crate::items::SavedLocks;
use crate::{Error, Result, Store};

/// The start of the year 2100. An expiry cannot be much later.
const LAST_SECOND: u64 = 4_102_444_800;

/// A temporary store's whole state at one moment. It shares the store's files and memory, and keeps what it
/// needs of them until it is dropped.
pub struct Checkpoint {
    saved: Saved,
    locks: SavedLocks,
    derivations: Attached,
}

impl Store {
    /// Keeps the state of a temporary store, in a time that does not depend on how much it holds.
    ///
    /// ```
    /// let store = settee_storage::Store::temp()?;
    /// let items = store.ensure_collection("default._default._default")?;
    /// items.upsert("counter", "1")?;
    /// let checkpoint = store.checkpoint()?;
    /// items.upsert("counter", "2")?;
    /// store.restore(&checkpoint)?;
    /// assert_eq!(items.get("counter")?.value, "1");
    /// # Ok::<(), settee_storage::Error>(())
    /// ```
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.check_temporary()?;
        let (saved, (locks, derivations)) =
            self.engine().save_state(|| (self.locks().save(), self.0.derivations.attached()))?;
        Ok(Checkpoint { saved, locks, derivations })
    }

    /// Puts back a checkpoint's items, keyspaces, definitions, followers and locks, and how far the clock
    /// was ahead. Handles go on working, and snapshots keep what they show.
    ///
    /// Later CAS values, sequence numbers, collection ids and catalog revisions are above all earlier ones.
    /// The change feed does not report what a restore changes.
    pub fn restore(&self, checkpoint: &Checkpoint) -> Result<()> {
        let Checkpoint { saved, locks, derivations } = checkpoint;
        self.0.derivations.while_idle(|| {
            self.engine().restore_state(saved, || {
                self.locks().restore(locks);
                self.0.derivations.restore(derivations, &self.catalog());
            })
        })
    }

    /// How often it has been restored. What a caller remembers of the store is void once this has changed.
    pub fn restores(&self) -> u64 {
        self.engine().restores()
    }

    /// Moves a temporary store's clock on, as if so much time had passed. It is not taken for a wrong clock.
    pub fn advance_clock(&self, by: Duration) -> Result<()> {
        self.check_temporary()?;
        self.engine().advance_clock(nanos(by), |then| match then / NANOS_PER_SECOND {
            ..LAST_SECOND => Ok(()),
            _ => Err(Error::InvalidArgument("the clock cannot be advanced into the year 2100")),
        })
    }

    /// How far [`Self::advance_clock`] has put the clock ahead.
    #[inline]
    pub fn clock_ahead(&self) -> Duration {
        Duration::from_nanos(self.engine().clock_ahead())
    }

    fn check_temporary(&self) -> Result<()> {
        let rule = "only a temporary store has checkpoints, and a clock that can be advanced";
        self.is_temporary().then_some(()).ok_or(Error::InvalidArgument(rule))
    }
}

//! Brings up to date only the derived collections that a statement uses.
//!
//! A statement sees one snapshot, which is taken before its names are bound. So the first snapshot leaves every
//! derived collection behind, and binding that meets one stops, to start again on a snapshot that has it.

use parking_lot::Mutex;
use settee_storage::{CollectionId, Snapshot, Store};

use crate::{Error, Result};

/// Which derived collections a snapshot has up to date.
pub(crate) struct Freshness {
    /// `None` for all.
    wanted: Option<Vec<CollectionId>>,
    behind: Vec<CollectionId>,
    /// Those of them that have been asked for.
    missed: Mutex<Vec<CollectionId>>,
}

impl Freshness {
    pub fn all() -> Self {
        Self::of(None)
    }

    pub fn none() -> Self {
        Self::of(Some(Vec::new()))
    }

    fn of(wanted: Option<Vec<CollectionId>>) -> Self {
        Self { wanted, behind: Vec::new(), missed: Mutex::default() }
    }

    pub fn snapshot(&mut self, store: &Store) -> Result<Snapshot> {
        let is_wanted = |id| self.wanted.as_ref().is_none_or(|wanted| wanted.contains(&id));
        // Whether a statement needs archived hours depends on its conditions: see `execute::archived`.
        let snapshot = store.snapshot_for(is_wanted)?.local();
        self.behind = store.derived_collections().into_iter().filter(|&id| !is_wanted(id)).collect();
        Ok(snapshot)
    }

    /// To be called before anything is run, for each collection that will be read. Pass the error on.
    pub fn require(&self, collection: CollectionId) -> Result<()> {
        self.miss(if self.behind.contains(&collection) { std::slice::from_ref(&collection) } else { &[] })
    }

    /// [`Self::require`] for every collection.
    pub fn require_all(&self) -> Result<()> {
        self.miss(&self.behind)
    }

    fn miss(&self, collections: &[CollectionId]) -> Result<()> {
        if collections.is_empty() {
            return Ok(());
        }
        self.missed.lock().extend(collections);
        Err(Error::evaluation("a derived collection is not up to date"))
    }

    /// What to start again with, if anything was missed.
    pub fn needed(self) -> Option<Self> {
        let missed = Some(self.missed.into_inner()).filter(|missed| !missed.is_empty())?;
        Some(Self::of(Some([self.wanted?, missed].concat())))
    }
}

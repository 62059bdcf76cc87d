//! What a test can do to a served temporary store: take it back to a checkpoint, and make requests fail.
//! The clock is the store's own. `http::controls` has the calls.

pub mod faults;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use self::faults::Faults;
use super::Shared;
use super::access::{Access, AccessError, Directory};
use crate::{Checkpoint, Error, Store};

/// Each may hold on to a memtable, and to files that the store has since replaced.
pub const MAX_CHECKPOINTS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("There is no checkpoint named {0}")]
    NoCheckpoint(String),
    #[error("There are {MAX_CHECKPOINTS} checkpoints already; delete one first")]
    TooManyCheckpoints,
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Store(#[from] Error),
}

pub struct Controls {
    pub faults: Faults,
    /// The store as the server found it, if it is temporary.
    ready: Option<State>,
    named: Mutex<BTreeMap<String, State>>,
}

struct State {
    store: Checkpoint,
    users: Arc<Directory>,
}

impl State {
    fn of(store: &Store, access: &Access) -> Result<Self, Error> {
        let (users, store) = access.save_with(|| store.checkpoint());
        Ok(Self { store: store?, users })
    }
}

impl Controls {
    pub fn new(store: &Store, access: &Access) -> Result<Self, Error> {
        let ready = store.is_temporary().then(|| State::of(store, access)).transpose()?;
        Ok(Self { faults: Faults::default(), ready, named: Mutex::default() })
    }

    pub fn checkpoint_names(&self) -> Vec<String> {
        self.named.lock().keys().cloned().collect()
    }

    pub fn delete_checkpoint(&self, name: &str) -> Result<(), ControlError> {
        self.named.lock().remove(name).map(drop).ok_or_else(|| ControlError::NoCheckpoint(name.into()))
    }
}

impl Shared {
    /// Takes a checkpoint, in place of any of that name.
    pub fn checkpoint(&self, name: &str) -> Result<(), ControlError> {
        let _managing = self.managing.lock();
        let mut named = self.controls.named.lock();
        if named.len() >= MAX_CHECKPOINTS && !named.contains_key(name) {
            return Err(ControlError::TooManyCheckpoints);
        }
        named.insert(name.into(), State::of(&self.store, &self.access)?);
        Ok(())
    }

    pub fn restore(&self, name: &str) -> Result<(), ControlError> {
        let _managing = self.managing.lock();
        let named = self.controls.named.lock();
        self.put_back(named.get(name).ok_or_else(|| ControlError::NoCheckpoint(name.into()))?)
    }

    /// Goes back to the state that the server started with, which had no faults.
    pub fn reset(&self) -> Result<(), ControlError> {
        let _managing = self.managing.lock();
        self.controls.ready.iter().try_for_each(|ready| self.put_back(ready))?;
        self.controls.faults.clear();
        Ok(())
    }

    fn put_back(&self, state: &State) -> Result<(), ControlError> {
        Ok(self.access.restore_with(&state.users, || self.store.restore(&state.store))?)
    }
}

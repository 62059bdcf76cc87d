//! A store that this process opens for one command.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use settee::{Durability, Error, Options, Result, Store};

use super::context::StoreSource;

/// How long another command is given to finish with the store.
const PATIENCE: Duration = Duration::from_secs(5);

/// Opens the store in a folder when it is first asked for.
pub struct Folder {
    dir: PathBuf,
    durability: Durability,
    store: Option<Store>,
}

impl Folder {
    pub fn new(dir: PathBuf, durability: Durability) -> Self {
        Self { dir, durability, store: None }
    }

    fn store(&mut self, create: bool) -> Result<Store> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let options = Options { create, durability: self.durability, ..Options::default() };
        let started = Instant::now();
        loop {
            match Store::open_with(&self.dir, options.clone()) {
                Err(Error::InUse(_)) if started.elapsed() < PATIENCE => {
                    // At random, so that waiting commands do not all come back at once.
                    std::thread::sleep(Duration::from_millis(fastrand::u64(2..20)));
                }
                opened => return Ok(self.store.insert(opened?).clone()),
            }
        }
    }
}

impl StoreSource for Folder {
    fn dir(&self) -> &Path {
        &self.dir
    }

    fn open(&mut self) -> Result<Store> {
        self.store(false)
    }

    fn open_or_create(&mut self) -> Result<Store> {
        self.store(true)
    }

    fn in_use(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    fn release(&mut self) -> Result<()> {
        self.store.take().map_or(Ok(()), |store| store.close())
    }
}

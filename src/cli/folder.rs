//! A store that this process opens for one command, or finds open in another.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use settee::{Durability, Error, Options, Result, Store};

use super::context::StoreSource;
use super::sharing::{self, Host, Owner};

/// How long a process that does not answer is given to finish with the store.
const PATIENCE: Duration = Duration::from_secs(5);

/// A temporary store has no log to replay, so it can keep more in memory before it seals.
#[cfg(feature = "server")]
const TEMP_MEMTABLE_BYTES: usize = 128 << 20;

/// A gateway's memory for recent changes, of which twice is in use during a seal, and for items that were read.
const FRUGAL_MEMTABLE_BYTES: usize = 4 << 20;
const FRUGAL_CACHE_BYTES: usize = 2 << 20;

/// What the process that has the store says when it is asked to serve this one.
#[cfg_attr(not(unix), expect(dead_code))]
pub enum Answer {
    Welcome(Owner),
    /// It is closing the store, however long that takes.
    Leaving,
    Refusal(String),
    Silence,
}

/// Opens the store in a folder when it is first asked for.
pub struct Folder {
    dir: PathBuf,
    durability: Durability,
    opened: Option<(Store, Host)>,
    owner: Option<Owner>,
    is_temporary: bool,
    is_frugal: bool,
}

impl Folder {
    pub fn new(dir: PathBuf, durability: Durability) -> Self {
        Self { dir, durability, opened: None, owner: None, is_temporary: false, is_frugal: false }
    }

    fn store(&mut self, create: bool) -> Result<Store> {
        if let Some((store, _)) = &self.opened {
            return Ok(store.clone());
        }
        let mut options = Options { create, durability: self.durability, ..Options::default() };
        if self.is_frugal {
            (options.memtable_bytes, options.cache_bytes) = (FRUGAL_MEMTABLE_BYTES, FRUGAL_CACHE_BYTES);
        }
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            let in_use = match Store::open_with(&self.dir, options.clone()) {
                Ok(store) => {
                    self.opened = Some((store.clone(), Host::start(&store, self.durability)));
                    return Ok(store);
                }
                Err(in_use @ Error::InUse(_)) => in_use,
                Err(cause) => return Err(cause),
            };
            match sharing::knock(&self.dir) {
                Answer::Welcome(owner) => {
                    self.owner = Some(owner);
                    return Err(in_use);
                }
                Answer::Leaving => deadline = Instant::now() + PATIENCE,
                _ if Instant::now() < deadline => {}
                Answer::Refusal(reason) => {
                    return Err(Error::Io { path: self.dir.clone(), cause: std::io::Error::other(reason) });
                }
                Answer::Silence => return Err(in_use),
            }
            // At random, so that waiting commands do not all come back at once.
            std::thread::sleep(Duration::from_millis(fastrand::u64(2..20)));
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

    #[cfg(feature = "server")]
    fn open_temp(&mut self) -> Result<Store> {
        let store = Store::temp_with(Options { memtable_bytes: TEMP_MEMTABLE_BYTES, ..Options::default() })?;
        (self.dir, self.is_temporary) = (store.dir().to_owned(), true);
        self.opened = Some((store.clone(), Host::start(&store, Durability::Never)));
        Ok(store)
    }

    #[cfg(feature = "server")]
    fn be_frugal(&mut self) {
        self.is_frugal = true;
    }

    fn in_use(&self) -> Option<&Store> {
        self.opened.as_ref().map(|(store, _)| store)
    }

    fn take_owner(&mut self) -> Option<Owner> {
        self.owner.take()
    }

    fn host(&self) -> Option<&Host> {
        self.opened.as_ref().map(|(_, host)| host)
    }

    fn release(&mut self) -> Result<()> {
        self.opened.take().map_or(Ok(()), |(store, _host)| {
            store.close()?;
            // The store would do this when its last handle went, but the host's thread never lets go of one.
            let removed = if self.is_temporary { std::fs::remove_dir_all(&self.dir) } else { Ok(()) };
            removed.map_err(|cause| Error::Io { path: self.dir.clone(), cause })
        })
    }
}

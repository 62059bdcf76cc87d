//! A scratch store that answers a model's calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use settee_storage::{
    Collection, CollectionSettings, Durability, Error, Options, Partitioning, Store, WriteOptions,
};
use tempfile::TempDir;

use super::disk::CountingFiles;
use super::target::{Action, Call, Document, Ground, Reply, Space, Target};
use super::{BenchError, Result};
use crate::series::JSON_FLAGS;

/// Below this, the fixed cost of each seal would count for much.
const MIN_MEMTABLE_BYTES: usize = 1 << 20;

pub struct Engine {
    /// In the order of [`Space`].
    collections: [Collection; 3],
    store: Store,
    files: CountingFiles,
    /// The size on the wire of the writes that succeeded.
    written_bytes: u64,
    /// Last, so that the store has closed when this is removed.
    _folder: TempDir,
}

/// What a store came to.
pub struct Footprint {
    pub items: u64,
    pub disk_bytes: u64,
    /// The size on the wire of the writes that this took.
    pub written_bytes: u64,
}

/// A folder of its own, which goes when the result does.
pub fn scratch_folder() -> Result<TempDir> {
    TempDir::with_prefix("settee-bench-").map_err(BenchError::Scratch)
}

impl Engine {
    /// `share` is how much of the workload it takes. It is sealed as often as one store for all would be.
    pub fn open(durability: Durability, share: f64) -> Result<Self> {
        // Small memtables bring thousands of syncs, which take no part in any figure unless writes wait for them.
        let skips_syncs = share < 1.0 && durability != Durability::Always;
        let (folder, files) = (scratch_folder()?, CountingFiles::new(skips_syncs));
        let usual = Options::default();
        let memtable_bytes = ((usual.memtable_bytes as f64 * share) as usize).max(MIN_MEMTABLE_BYTES);
        let options = Options { durability, memtable_bytes, file_system: Arc::new(files.clone()), ..usual };
        let store = Store::open_with(folder.path(), options)?;
        let collection = |name, partitioning| {
            let settings = CollectionSettings { partitioning, ..CollectionSettings::default() };
            store.ensure_collection_with(&format!("default._default.{name}"), settings)
        };
        let collections = [
            collection("devices", Partitioning::None)?,
            collection("readings", Partitioning::Day)?,
            collection("daily", Partitioning::None)?,
        ];
        Ok(Self { collections, store, files, written_bytes: 0, _folder: folder })
    }

    fn run(&self, space: Space, key: &str, action: &Action) -> Result<Reply, Error> {
        let items = &self.collections[space as usize];
        let options = WriteOptions { flags: JSON_FLAGS, ..WriteOptions::default() };
        match action {
            Action::Get => {
                items.get(key).map(|item| Reply::Found(Document::whole(item.value), item.meta.cas))
            }
            Action::Insert(text) => items.insert_with(key, text, options).map(|_| Reply::Written(text.len())),
            Action::Replace(Document { text, .. }, cas) => items
                .replace_with(key, text, WriteOptions { cas: Some(*cas), ..options })
                .map(|_| Reply::Written(text.len())),
            Action::MutateIn(specs) => items.mutate_in(key, specs).map(|result| Reply::Written(result.size)),
        }
    }
}

impl Target for Engine {
    fn call(&mut self, call: &Call) -> Result<(Reply, Option<Duration>)> {
        let started = Instant::now();
        let outcome = self.run(call.address.space, &call.address.key, &call.action);
        let took = started.elapsed();
        let reply = match outcome {
            Err(Error::CasMismatch) => Reply::CasMismatch,
            Err(Error::ValueTooLarge { .. }) => Reply::TooLarge,
            other => other?,
        };
        if let Reply::Written(_) = reply {
            self.written_bytes += call.wire_bytes() as u64;
        }
        Ok((reply, Some(took)))
    }
}

impl Ground for Engine {
    /// Seals what is only in the log, as the store sooner or later would, and closes it.
    fn close(self) -> Result<Footprint> {
        self.store.flush()?;
        let items = self.store.stats()?.collections.iter().map(|collection| collection.items).sum();
        self.store.close()?;
        Ok(Footprint { items, disk_bytes: self.files.bytes_written(), written_bytes: self.written_bytes })
    }
}

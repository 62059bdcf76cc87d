//! A small closed store with several segments and a log, and every version that was written to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use settee_storage::*;
use tempfile::TempDir;

use crate::support::{ITEMS, copy_of, files, unsynced};

pub const DAYS: &str = "default._default.days";

/// A collection's name and a key.
pub type Name = (&'static str, String);

pub struct Version {
    /// `None` for a removal.
    pub value: Option<Bytes>,
    /// The files that hold it, and the versions that it is a change to.
    pub files: Vec<String>,
}

pub struct Fixture {
    pub folder: TempDir,
    /// Oldest first.
    pub history: BTreeMap<Name, Vec<Version>>,
    pub last: Mutation,
}

/// A clock that stands still, so that it cannot be what keeps a CAS from being used twice.
pub fn options() -> Options {
    let clock = Arc::new(ManualClock::at(Duration::from_secs(1_800_000_000)));
    Options { clock, background_threads: false, ..unsynced() }
}

pub fn open(dir: &Path) -> Store {
    Store::open_with(dir, options()).unwrap()
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().into()
}

pub fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1 << (at % 8);
    fs::write(path, bytes).unwrap();
}

pub fn get(store: &Store, (collection, key): &Name) -> Result<Option<Bytes>> {
    match store.collection(collection)?.get(key) {
        Err(Error::NotFound) => Ok(None),
        item => Ok(Some(item?.value)),
    }
}

enum Write {
    Put(String),
    Append,
    Remove,
}

fn writes(round: usize) -> Vec<(Name, Write)> {
    let item = |number: usize| (ITEMS, format!("k{number:02}"));
    let day = |day: usize| (DAYS, format!("reading::a::2026010{day}"));
    let put = |number| Write::Put(format!(r#"{{"round":{round},"list":[{{"n":{number}}}]}}"#));
    let mut writes =
        vec![(day(round + 1), put(0)), ((ITEMS, format!("text{round}")), Write::Put("plain".into()))];
    if round == 0 {
        writes.extend((0..70).map(|number| (item(number), put(number))));
    } else {
        writes.extend([(item(round * 20), put(1)), (item(round * 20 + 1), Write::Remove)]);
        writes.extend([
            (item(5), Write::Append),
            (item(30 + round), Write::Append),
            (day(round), Write::Append),
        ]);
    }
    writes
}

impl Fixture {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let durability = Durability::Interval(Duration::from_secs(3600));
        let store = Store::open_with(folder.path(), Options { durability, ..options() }).unwrap();
        store.ensure_collection(ITEMS).unwrap();
        let by_day = CollectionSettings { partitioning: Partitioning::Day, ..Default::default() };
        store.ensure_collection_with(DAYS, by_day).unwrap();
        let mut history = BTreeMap::<Name, Vec<Version>>::new();
        let mut last = Mutation { cas: Cas(0), seq: 0 };
        for round in 0..4 {
            let mut written = Vec::new();
            for (name, write) in writes(round) {
                let (collection, key) = (store.collection(name.0).unwrap(), &name.1);
                match &write {
                    Write::Put(value) => _ = collection.upsert(key, value).unwrap(),
                    Write::Remove => _ = collection.remove(key).unwrap(),
                    Write::Append => {
                        _ = collection.mutate_in(key, &[MutateSpec::array_append("list", "7")]).unwrap()
                    }
                }
                let Meta { cas, seq, .. } = collection.get_meta(key).unwrap();
                last = Mutation { cas, seq };
                written.push((get(&store, &name).unwrap(), name, write));
            }
            if round < 3 { store.flush() } else { store.close() }.unwrap();
            let file = name_of(files(folder.path(), if round < 3 { ".seg" } else { ".log" }).last().unwrap());
            for (value, name, write) in written {
                let versions = history.entry(name).or_default();
                let base = versions.last().filter(|_| matches!(write, Write::Append));
                let files =
                    base.into_iter().flat_map(|base| base.files.clone()).chain([file.clone()]).collect();
                versions.push(Version { value, files });
            }
        }
        history.insert((ITEMS, "k10 never written".into()), Vec::new());
        Self { folder, history, last }
    }

    pub fn copy(&self) -> TempDir {
        copy_of(self.folder.path())
    }

    pub fn newest(&self, name: &Name) -> Option<Bytes> {
        self.history[name].last().and_then(|version| version.value.clone())
    }

    /// The name of the `index`th file that has this ending.
    pub fn file(&self, ending: &str, index: usize) -> String {
        name_of(&files(self.folder.path(), ending)[index])
    }

    #[track_caller]
    pub fn assert_all_in(&self, store: &Store) {
        self.history
            .keys()
            .for_each(|name| assert_eq!(get(store, name).unwrap(), self.newest(name), "{name:?}"));
    }
}

//! What the tests of item semantics share: a store with a clock of its own, and short ways to look at it.
#![allow(dead_code, unused_imports, unused_macros, reason = "each test file uses a part")]

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use settee_storage::*;
use tempfile::TempDir;

/// The Unix time at which every fixture's clock starts.
pub const START: u32 = 1_800_000_000;

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        match $result {
            Err($error) => {}
            Err(other) => panic!("expected {}, got {other:?}", stringify!($error)),
            Ok(_) => panic!("expected {}, but the call succeeded", stringify!($error)),
        }
    };
}
pub(crate) use assert_fails;

/// Stands for the collection `default._default.items` of its store.
pub struct Fixture {
    items: Collection,
    pub store: Store,
    pub clock: Arc<ManualClock>,
    folder: TempDir,
}

impl Deref for Fixture {
    type Target = Collection;

    fn deref(&self) -> &Collection {
        &self.items
    }
}

impl Fixture {
    pub fn new() -> Self {
        Self::open(TempDir::new().unwrap(), Arc::new(ManualClock::at(seconds(START))))
    }

    /// A fixture with `body` under the key `k`.
    pub fn with(body: impl AsRef<[u8]>) -> Self {
        let fixture = Self::new();
        fixture.upsert("k", body).unwrap();
        fixture
    }

    fn open(folder: TempDir, clock: Arc<ManualClock>) -> Self {
        let options = Options { clock: clock.clone(), ..Default::default() };
        let store = Store::open_with(folder.path(), options).unwrap();
        Self { items: store.ensure_collection("default._default.items").unwrap(), store, clock, folder }
    }

    pub fn reopen(self) -> Self {
        let Self { items, store, clock, folder } = self;
        drop((items, store));
        Self::open(folder, clock)
    }

    pub fn wait(&self, time: u32) {
        self.clock.advance(seconds(time));
    }

    pub fn text(&self, key: &str) -> String {
        String::from_utf8(self.get(key).unwrap().value.into()).unwrap()
    }

    pub fn expiry(&self, key: &str) -> u32 {
        self.get_meta(key).unwrap().expiry
    }

    /// One lookup on `k`, alive or not.
    pub fn look(&self, spec: LookupSpec) -> Result<String, PathError> {
        let mut found = self
            .lookup_in_with("k", &[spec], LookupOptions { access_deleted: true, ..Default::default() })
            .unwrap();
        found.values.remove(0).map(|value| String::from_utf8(value.into()).unwrap())
    }

    pub fn xattr(&self, path: &str) -> Result<String, PathError> {
        self.look(LookupSpec::get(path).xattr())
    }

    /// One mutation of `k`, and the body that it leaves.
    pub fn edit(&self, spec: MutateSpec) -> Result<String, PathError> {
        match self.mutate_in("k", &[spec]) {
            Ok(_) => Ok(self.text("k")),
            Err(Error::Path { cause, .. }) => Err(cause),
            Err(other) => panic!("{other}"),
        }
    }

    /// Gives `k` the xattrs `user` and `_system`.
    pub fn add_xattrs(&self) {
        let specs = [set_xattr("user", "1"), set_xattr("_system", "2")];
        self.mutate_in_with("k", &specs, MutateOptions { preserve_expiry: true, ..Default::default() })
            .unwrap();
    }

    pub fn xattr_names(&self) -> Vec<String> {
        self.get_meta("k").unwrap().xattrs().iter().map(|(name, _)| name.to_owned()).collect()
    }
}

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

pub fn set_xattr(path: &str, value: impl AsRef<[u8]>) -> MutateSpec {
    MutateSpec::upsert(path, value).xattr().create_parents()
}

pub fn expiring(expiry: impl Into<Expiry>) -> WriteOptions {
    WriteOptions { expiry: expiry.into(), ..Default::default() }
}

pub fn with_cas(cas: Cas) -> WriteOptions {
    WriteOptions { cas: Some(cas), ..Default::default() }
}

pub fn semantics(semantics: StoreSemantics) -> MutateOptions {
    MutateOptions { semantics, ..Default::default() }
}

/// A JSON string of `size` bytes, quotes included.
pub fn json_string(size: usize) -> String {
    format!("\"{}\"", "x".repeat(size - 2))
}

//! A disk in memory that may, at any call, fail, fill up, kill the process or lose its power.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use settee_storage::Bytes;
use settee_storage::fs::{FileSystem, WritableFile};

use crate::file::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Error,
    Full,
    Kill,
    PowerCut,
}

/// What is being synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncOf {
    Log,
    Segment,
    Manifest,
    Folder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Folder,
    File(usize),
}

/// How much of a call takes effect. All but the first report an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effect {
    Done,
    None,
    Part,
    All,
}

/// Names in one folder that are bound or removed in one step.
type Naming = Vec<(PathBuf, Option<Node>)>;
type Names = BTreeMap<PathBuf, Node>;

#[derive(Default)]
pub struct Disk {
    /// The chance of a fault at each call, and the faults to choose from.
    pub risk: f32,
    pub faults: Vec<Fault>,
    /// Syncs of this kind succeed and do nothing.
    pub ignored_sync: Option<SyncOf>,
    /// How long a file's sync keeps its thread waiting.
    pub sync_time: Duration,
    pub is_traced: bool,
    /// The bytes that are free, if they are few.
    pub room: Option<usize>,
    /// Why the process has died. Its calls do nothing from then on.
    pub death: Option<Fault>,
    /// How many calls have failed, and how many of those for lack of room.
    pub failures: usize,
    pub refusals: usize,
    rng: Rng,
    calls: DefaultHasher,
    files: Vec<File>,
    names: Names,
    durable_names: Names,
    unsynced_names: Vec<Naming>,
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), ..Self::default() }
    }

    /// A hash of every call so far, and its fate.
    pub fn digest(&self) -> u64 {
        self.calls.finish()
    }

    /// Readies the disk for a new process, once the old one has gone. Returns how that died.
    pub fn restart(&mut self) -> Option<Fault> {
        if self.death == Some(Fault::PowerCut) {
            for naming in std::mem::take(&mut self.unsynced_names) {
                if self.rng.bool() {
                    bind(&mut self.durable_names, &naming);
                }
            }
            let all = self.durable_names.clone();
            let is_reachable = |path: &Path| path.parent().is_none() || all.contains_key(path);
            self.durable_names.retain(|path, _| path.ancestors().all(is_reachable));
            self.names = self.durable_names.clone();
            for node in self.names.values() {
                if let &Node::File(file) = node {
                    self.files[file].cut_power(&mut self.rng);
                }
            }
        }
        self.death.take()
    }

    /// Decides the fate of a call, and has `act` carry out as much of it as takes effect.
    fn call<T>(
        &mut self,
        (name, path, detail): (&str, &Path, u64),
        act: impl FnOnce(&mut Self, Effect) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.death.is_some() {
            return Err(io::Error::other("the process is dead"));
        }
        let fault = (self.rng.f32() < self.risk).then(|| self.rng.choice(&self.faults).copied()).flatten();
        let effect = match fault {
            None => Effect::Done,
            Some(Fault::Full) => {
                self.room = Some([0, 0, 300, 5000][self.rng.usize(..4)]);
                Effect::Done
            }
            Some(fault) => {
                self.death = Some(fault).filter(|&fault| fault != Fault::Error);
                [Effect::None, Effect::Part, Effect::All][self.rng.usize(..3)]
            }
        };
        (name, path.as_os_str(), detail, effect).hash(&mut self.calls);
        let result = match effect {
            Effect::Done => act(self, effect),
            Effect::None => Err(io::Error::other("a simulated fault")),
            _ => act(self, effect).and(Err(io::Error::other("a simulated fault"))),
        };
        let error = result.as_ref().err().map(io::Error::kind);
        self.failures += usize::from(error.is_some_and(|kind| kind != ErrorKind::NotFound));
        self.refusals += usize::from(error == Some(ErrorKind::StorageFull));
        if self.is_traced {
            println!("    {name} {} {detail}: {fault:?} {effect:?} {error:?}", path.display());
        }
        result
    }

    fn rename(&mut self, naming: Naming) {
        bind(&mut self.names, &naming);
        self.unsynced_names.push(naming);
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(&Node::File(file)) => Ok(file),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn file_or_new(&mut self, path: &Path) -> io::Result<usize> {
        self.file(path).or_else(|missing| {
            self.names.get(path.parent().unwrap()).ok_or(missing)?;
            self.check_full_by_chance()?;
            self.files.push(File::default());
            self.rename(vec![(path.into(), Some(Node::File(self.files.len() - 1)))]);
            Ok(self.files.len() - 1)
        })
    }

    /// On a full disk, calls that add no bytes to a file may fail too.
    fn check_full_by_chance(&mut self) -> io::Result<()> {
        if self.room == Some(0) && self.rng.bool() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// Takes the room for a file to reach `len`, and returns how far it can.
    fn grow(&mut self, file: usize, len: usize) -> usize {
        let (Some(room), old) = (&mut self.room, self.files[file].cached.len()) else { return len };
        let added = len.saturating_sub(old).min(*room);
        *room -= added;
        len.min(old + added)
    }

    fn shrink(&mut self, file: usize, len: usize) {
        self.room = self.room.map(|room| room + self.files[file].cached.len().saturating_sub(len));
    }
}

fn bind(names: &mut Names, naming: &Naming) {
    for (path, node) in naming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

#[derive(Clone)]
pub struct Mounted(pub Arc<Mutex<Disk>>);

struct Handle {
    disk: Mounted,
    path: PathBuf,
    file: usize,
}

impl Mounted {
    fn handle(&self, path: &Path, file: usize) -> Box<dyn WritableFile> {
        Box::new(Handle { disk: self.clone(), path: path.into(), file })
    }
}

impl FileSystem for Mounted {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.0.lock().call(("create_dir", path, 0), |disk, _| {
            for folder in path.ancestors().filter(|folder| folder.parent().is_some()) {
                if !disk.names.contains_key(folder) {
                    disk.rename(vec![(folder.into(), Some(Node::Folder))]);
                }
            }
            Ok(())
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.lock().call(("list", dir, 0), |disk, _| {
            disk.names.get(dir).ok_or(ErrorKind::NotFound)?;
            let inside = disk.names.keys().filter(|path| path.parent() == Some(dir));
            Ok(inside.map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect())
        })
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.lock().call(("sync_dir", dir, 0), |disk, effect| {
            disk.check_full_by_chance()?;
            if effect != Effect::Part && disk.ignored_sync != Some(SyncOf::Folder) {
                for naming in disk.unsynced_names.extract_if(.., |naming| naming[0].0.parent() == Some(dir)) {
                    bind(&mut disk.durable_names, &naming);
                }
            }
            Ok(())
        })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        self.0.lock().call(("create", path, 0), |disk, _| {
            let file = disk.file_or_new(path)?;
            if !disk.files[file].cached.is_empty() {
                disk.shrink(file, 0);
                disk.files[file].resize(0);
            }
            Ok(self.handle(path, file))
        })
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        self.0.lock().call(("open", path, 0), |disk, _| Ok(self.handle(path, disk.file(path)?)))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.0.lock().call(("map", path, 0), |disk, _| Ok(disk.files[disk.file(path)?].cached.clone().into()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.lock().call(("rename", to, 0), |disk, _| {
            let file = disk.file(from)?;
            disk.check_full_by_chance()?;
            disk.file(to).into_iter().for_each(|replaced| disk.shrink(replaced, 0));
            disk.rename(vec![(from.into(), None), (to.into(), Some(Node::File(file)))]);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.lock().call(("remove", path, 0), |disk, _| {
            disk.shrink(disk.file(path)?, 0);
            disk.rename(vec![(path.into(), None)]);
            Ok(())
        })
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        self.0.lock().call(("lock", path, 0), |disk, _| disk.file_or_new(path))?;
        Ok(Some(Box::new(())))
    }
}

impl WritableFile for Handle {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.0.lock().call(("write", &self.path, offset + bytes.len() as u64), |disk, effect| {
            let at = offset as usize;
            let wanted = if effect == Effect::Part { disk.rng.usize(..=bytes.len()) } else { bytes.len() };
            let fits = disk.grow(self.file, at + wanted).saturating_sub(at);
            disk.files[self.file].write(at, &bytes[..fits]);
            if fits < wanted { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.disk.0.lock().call(("allocate", &self.path, len), |disk, _| {
            let reached = disk.grow(self.file, len as usize);
            if reached > disk.files[self.file].cached.len() {
                disk.files[self.file].resize(reached);
            }
            if reached < len as usize { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.0.lock().call(("truncate", &self.path, len), |disk, _| {
            disk.shrink(self.file, len as usize);
            disk.files[self.file].resize(len as usize);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let kind = match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("log") => SyncOf::Log,
            Some("seg") => SyncOf::Segment,
            _ => SyncOf::Manifest,
        };
        let delay = self.disk.0.lock().sync_time;
        std::thread::sleep(delay);
        self.disk.0.lock().call(("sync", &self.path, 0), |disk, effect| {
            let had_room = disk.check_full_by_chance();
            if had_room.is_err() || effect == Effect::Part && disk.death.is_none() {
                disk.files[self.file].scatter(&mut disk.rng);
            } else if effect != Effect::Part && disk.ignored_sync != Some(kind) {
                disk.files[self.file].sync();
            }
            had_room
        })
    }
}

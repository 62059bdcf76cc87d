//! One seed: processes that open the store, work on it and die, each checked against the model.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use settee_storage::*;

use crate::disk::{Disk, Fault, Mounted, SyncOf};
use crate::model::{History, State};
use crate::process::Process;
use crate::work::{BulkExpiry, Write};

pub const FOLDER: &str = "/card/store";
const COLLECTIONS: [(&str, Partitioning); 2] =
    [("default._default.plain", Partitioning::None), ("default._default.days", Partitioning::Day)];
const STEPS: usize = 50;
const START: u32 = 1_800_000_000;
const INTERVAL_SECONDS: u32 = 5;

/// `Err` says how the store broke a promise.
pub type Verdict<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub has_threads: bool,
    pub ignored_sync: Option<SyncOf>,
    pub is_traced: bool,
}

/// What happened in a run that kept every promise.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub writes: usize,
    pub failed_calls: usize,
    pub kills: usize,
    pub power_cuts: usize,
    pub crashes_in_recovery: usize,
    pub digest: u64,
}

struct Run {
    setup: Setup,
    rng: Rng,
    disk: Arc<Mutex<Disk>>,
    clock: Arc<ManualClock>,
    now: u32,
    history: History,
    /// Whether each collection exists, and whether a failed call may have changed that on disk.
    exists: [bool; 2],
    is_doubtful: [bool; 2],
    was_opened: bool,
    steps_left: usize,
    tally: Tally,
}

pub fn run(seed: u64, setup: Setup) -> Verdict<Tally> {
    let mut rng = Rng::with_seed(seed);
    let mut disk = Disk::new(rng.u64(..));
    (disk.ignored_sync, disk.is_traced) = (setup.ignored_sync, setup.is_traced);
    // Each seed has its own mix, so that one kind of fault does not always cut another's story short.
    for fault in [Fault::Error, Fault::Full, Fault::Kill, Fault::PowerCut] {
        disk.faults.extend(vec![fault; [0, 1, 1, 4][rng.usize(..4)]]);
    }
    let mut run = Run {
        setup,
        rng,
        disk: Arc::new(Mutex::new(disk)),
        clock: Arc::new(ManualClock::at(Duration::from_secs(START.into()))),
        now: START,
        history: History::new(),
        exists: [false; 2],
        is_doubtful: [false; 2],
        was_opened: false,
        steps_left: STEPS,
        tally: Tally::default(),
    };
    run.all_processes()?;
    let disk = run.disk.lock();
    Ok(Tally { failed_calls: disk.failures, digest: disk.digest(), ..run.tally })
}

impl Run {
    fn all_processes(&mut self) -> Verdict {
        while self.steps_left > 0 {
            self.steps_left -= 1;
            self.disk.lock().risk = [0.005, 0.02, 0.05, 0.15][self.rng.usize(..4)];
            if let Some(mut process) = self.open()? {
                // Some do no work, so that what recovery leaves unsynced is put to the test.
                let has_work = self.rng.u8(..4) > 0;
                while has_work
                    && self.steps_left > 0
                    && self.disk.lock().death.is_none()
                    && self.step(&mut process)?
                {
                    self.steps_left -= 1;
                }
                // If it is still alive, it ends between two calls.
                let death =
                    if self.steps_left > 0 && self.rng.bool() { Fault::Kill } else { Fault::PowerCut };
                self.disk.lock().death.get_or_insert(death);
            }
            self.restart();
        }
        // Whatever came before, a sound disk must give a store that works.
        let mut disk = self.disk.lock();
        (disk.risk, disk.room) = (0.0, None);
        drop(disk);
        let mut process = self.open()?.ok_or("the store does not open on a sound disk")?;
        match &process.store.check().map_err(|error| format!("the check failed: {error}"))?.damage[..] {
            [] => self.write(&mut process, Commit::Durable),
            damage => Err(format!("the check found {damage:?}")),
        }
    }

    fn restart(&mut self) {
        match self.disk.lock().restart() {
            Some(Fault::PowerCut) => {
                self.tally.power_cuts += 1;
                self.history.cut_power();
            }
            Some(_) => self.tally.kills += 1,
            None => {}
        }
    }

    /// Makes a call, which may fail only if the disk failed during it, and only by saying so.
    fn attempt<T>(&self, what: impl std::fmt::Debug, call: impl FnOnce() -> Result<T>) -> Verdict<Result<T>> {
        if self.setup.is_traced {
            println!("{what:?}");
        }
        let failures = self.disk.lock().failures;
        let result = call();
        // Another thread may have met the failure a moment before the call.
        let has_excuse = self.disk.lock().failures > if self.setup.has_threads { 0 } else { failures };
        match result {
            Ok(_) => Ok(result),
            Err(Error::Io { .. } | Error::SyncFailed(_))
                if has_excuse || self.disk.lock().death.is_some() =>
            {
                Ok(result)
            }
            Err(error) => Err(format!("{what:?} failed: {error}")),
        }
    }

    fn open(&mut self) -> Verdict<Option<Process>> {
        self.free_room_by_chance();
        let interval =
            Duration::from_secs(INTERVAL_SECONDS.into()) / if self.setup.has_threads { 10_000 } else { 1 };
        let durability = [Durability::Always, Durability::Interval(interval)][self.rng.usize(..2)];
        let memtable_bytes = [1, 600, 2000, 1 << 20][self.rng.usize(..4)];
        let options = Options {
            durability,
            memtable_bytes,
            cache_bytes: 0,
            background_threads: self.setup.has_threads,
            clock: self.clock.clone(),
            file_system: Arc::new(Mounted(self.disk.clone())),
            ..Options::default()
        };
        let store = match self
            .attempt(("open", durability, memtable_bytes), || Store::open_with(FOLDER, options))?
        {
            Ok(store) => store,
            Err(Error::Io { path, cause })
                if self.tally.writes > 0 && cause.kind() == std::io::ErrorKind::StorageFull =>
            {
                return Err(format!("the store does not open on a full disk, because of {}", path.display()));
            }
            Err(_) => {
                self.tally.crashes_in_recovery +=
                    usize::from(self.was_opened && self.disk.lock().death.is_some());
                return Ok(None);
            }
        };
        self.was_opened = true;
        if let [damage, ..] = &store.known_damage()[..] {
            return Err(format!("a crash was taken for damage: {damage:?}"));
        }
        let collections = COLLECTIONS.map(|(name, _)| store.collection(name).ok());
        for (number, collection) in collections.iter().enumerate() {
            if collection.is_some() != self.exists[number] {
                if !self.is_doubtful[number] {
                    return Err(format!("the creation or removal of {} was undone", COLLECTIONS[number].0));
                }
                self.exists[number] = collection.is_some();
            }
        }
        let process = Process { store, collections, durability, has_written: false };
        let missing = (0..COLLECTIONS.len()).filter(|&number| !self.exists[number]);
        self.history.recover(&process.read()?, self.now, missing.collect())?;
        Ok(Some(process))
    }

    fn free_room_by_chance(&mut self) {
        if self.rng.u8(..4) == 0 {
            self.disk.lock().room = None;
        }
    }

    /// Returns false if the process is to end.
    fn step(&mut self, process: &mut Process) -> Verdict<bool> {
        self.free_room_by_chance();
        let store = &process.store;
        match self.rng.u8(..100) {
            0..46 => self.write(process, Commit::Durable)?,
            46..52 => self.expire(process)?,
            52..67 => self.write(process, Commit::Deferred)?,
            67..75 => {
                let seconds = [1, 6, 30, 4 * 24 * 60 * 60][self.rng.usize(..4)];
                self.now += seconds;
                self.clock.advance(Duration::from_secs(seconds.into()));
            }
            75..79 => self.make_durable("sync", || store.sync())?,
            79..84 => self.make_durable("flush", || store.flush())?,
            84..87 => self.make_durable("compact", || store.compact())?,
            87..89 => {
                let number = self.rng.usize(..COLLECTIONS.len());
                self.create_or_drop(process, number)?;
            }
            89..93 => self.check(process)?,
            93..97 => {
                if self.attempt("close", || store.close())?.is_ok() && process.has_written {
                    self.history.mark_durable();
                }
                return Ok(false);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn check(&self, process: &Process) -> Verdict {
        let (found, wanted) = (process.read()?, self.history.present());
        wanted
            .matches(&found, self.now)
            .then_some(())
            .ok_or_else(|| format!("read {found:?}\nand not {wanted:?}"))
    }

    fn make_durable(&mut self, what: &str, call: impl FnOnce() -> Result<()>) -> Verdict {
        if self.attempt(what, call)?.is_ok() {
            self.history.mark_durable();
        }
        Ok(())
    }

    fn create_or_drop(&mut self, process: &mut Process, number: usize) -> Verdict {
        let ((name, partitioning), store) = (COLLECTIONS[number], &process.store);
        if !self.exists[number] {
            // The model could not tell a new collection from an old one that has come back.
            if self.is_doubtful[number] && self.attempt("sync", || store.sync())?.is_err() {
                return Ok(());
            }
            self.history.drop_collection(number);
        }
        let settings = CollectionSettings { partitioning, ..Default::default() };
        let result = match self.exists[number] {
            true => self.attempt(("drop", name), || store.drop_collection(name).map(|()| None))?,
            false => {
                self.attempt(("create", name), || store.ensure_collection_with(name, settings).map(Some))?
            }
        };
        match result {
            Ok(collection) => {
                (self.exists[number], self.is_doubtful) = (collection.is_some(), [false; 2]);
                process.collections[number] = collection;
                self.history.drop_collection(number);
            }
            Err(error) => self.is_doubtful[number] |= matches!(error, Error::SyncFailed(_)),
        }
        Ok(())
    }

    /// Makes one atomic write of one or more items, or creates a collection that it would need.
    fn write(&mut self, process: &mut Process, commit: Commit) -> Verdict {
        let count = [1, 1, 2, 5][self.rng.usize(..4)];
        let numbers: Vec<_> = (0..count).map(|_| self.rng.usize(..COLLECTIONS.len())).collect();
        if let Some(&missing) = numbers.iter().find(|&&number| !self.exists[number]) {
            return self.create_or_drop(process, missing);
        }
        let mut next = self.history.present().successor();
        let writes: Vec<_> = numbers
            .into_iter()
            .map(|number| Write::random(&mut self.rng, number, &mut next, self.now))
            .collect();
        let failures = self.disk.lock().failures;
        let result = self.attempt((commit, &writes), || process.apply(&writes, commit))?;
        for (write, &cas) in writes.iter().zip(result.iter().flatten()) {
            next.stamp(&[write.place], cas)?;
        }
        self.settle(process, next, commit, result.err(), failures)
    }

    fn expire(&mut self, process: &mut Process) -> Verdict {
        let number = self.rng.usize(..COLLECTIONS.len());
        let Some(collection) = &process.collections[number] else { return Ok(()) };
        let mut next = self.history.present().successor();
        let (bulk, changed) = BulkExpiry::random(&mut self.rng, number, &mut next, self.now);
        let failures = self.disk.lock().failures;
        let result = self.attempt((number, &bulk), || bulk.make_in(collection))?;
        result.iter().try_for_each(|&cas| next.stamp(&changed, cas))?;
        self.settle(process, next, Commit::Durable, result.err(), failures)
    }

    /// Records the outcome of a write that would lead to `next`, made when the disk had had `failures`.
    fn settle(
        &mut self,
        process: &mut Process,
        next: State,
        commit: Commit,
        error: Option<Error>,
        failures: usize,
    ) -> Verdict {
        if let Some(error) = error {
            if matches!(error, Error::SyncFailed(_)) && self.check(process).is_err() {
                self.history.add(next);
            } else {
                self.history.add_doubtful(next);
            }
            return self.check(process);
        }
        self.tally.writes += 1;
        (process.has_written, self.is_doubtful) = (true, [false; 2]);
        self.history.add(next);
        match (commit, process.durability) {
            (Commit::Durable, Durability::Always) => self.history.mark_durable(),
            (Commit::Durable, _) => {
                self.history.mark_logged(self.now);
                if !self.setup.has_threads && self.disk.lock().failures == failures {
                    self.history.mark_durable_if_logged_by(self.now - INTERVAL_SECONDS);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

//! Random runs of everything that a store can do, compared with a plain map.

mod plain;
mod steps;

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use settee_storage::*;
use tempfile::TempDir;

use self::plain::{Edit, Version, Write};
use self::steps::{Key, Place, Range, Step, step};
use crate::items_support::{START, seconds, set_xattr};
use crate::support::{DAY, seeded};

const COLLECTIONS: [(&str, Partitioning); 2] =
    [("b.s.plain", Partitioning::None), ("b.s.by-day", Partitioning::Day)];

type Model = BTreeMap<Place, Version>;

struct Run {
    store: Store,
    collections: [Collection; 2],
    options: Options,
    clock: Arc<ManualClock>,
    /// The true time, whatever the wall clock says.
    now: u32,
    model: Model,
    last_cas: Cas,
    snapshots: Vec<(Snapshot, [Collection; 2], Model, u32)>,
    /// The feed's cursor as JSON, and the live items that the feed has told of.
    cursor: String,
    replica: BTreeMap<Place, Cas>,
    folder: TempDir,
}

fn open_collections(store: &Store) -> [Collection; 2] {
    COLLECTIONS.map(|(name, partitioning)| {
        store.ensure_collection_with(name, CollectionSettings { partitioning, ..Default::default() }).unwrap()
    })
}

fn keeping_expiry() -> MutateOptions {
    MutateOptions { preserve_expiry: true, ..Default::default() }
}

fn specs(edits: &[Edit]) -> Vec<MutateSpec> {
    edits.iter().map(Edit::spec).collect()
}

fn add_to(batch: &mut Batch, collection: &Collection, key: &Key, write: &Write) {
    match write {
        Write::Store { body, flags, ttl, must_be_new } => {
            let options = WriteOptions { flags: *flags, expiry: seconds(*ttl).into(), ..Default::default() };
            if *must_be_new {
                batch.insert_with(collection, key, body.text(), options)
            } else {
                batch.upsert_with(collection, key, body.text(), options)
            }
        }
        Write::Remove(Removal::Eviction) => batch.evict(collection, key),
        Write::Remove(_) => batch.remove(collection, key),
        Write::Touch { ttl } => batch.touch(collection, key, seconds(*ttl)),
        Write::Concatenate { at_end: true, bytes } => batch.append(collection, key, bytes),
        Write::Concatenate { bytes, .. } => batch.prepend(collection, key, bytes),
        Write::Edit(edits) => batch.mutate_in_with(collection, key, &specs(edits), keeping_expiry()),
        Write::SetXattr(name, value) => {
            batch.mutate_in_with(collection, key, &[set_xattr(name, value)], keeping_expiry())
        }
    };
}

fn live(model: &Model, at: usize, now: u32) -> impl Iterator<Item = (&Key, &Version)> {
    let is_live =
        move |(place, version): &(&Place, &Version)| place.0 == at && version.removal(now).is_none();
    model.iter().filter(is_live).map(|((_, key), version)| (key, version))
}

#[track_caller]
fn check_scan(items: Items, keys: Keys, expected: Vec<(&Key, &Version)>, now: u32) {
    let expected_keys: Vec<_> = expected.iter().map(|(key, _)| Bytes::copy_from_slice(key)).collect();
    assert_eq!(keys.map(Result::unwrap).collect::<Vec<_>>(), expected_keys);
    let items: Vec<_> = items.map(Result::unwrap).collect();
    assert_eq!(items.iter().map(|item| item.key.clone()).collect::<Vec<_>>(), expected_keys);
    items.iter().zip(expected).for_each(|(item, (_, version))| version.check(item, now));
}

#[track_caller]
fn check_get(found: Result<Item>, version: Option<&Version>, now: u32) {
    match (found, version.filter(|version| version.removal(now).is_none())) {
        (Ok(item), Some(version)) => version.check(&item, now),
        (Err(Error::NotFound), None) => {}
        (found, version) => panic!("expected {version:?}, found {found:?}"),
    }
}

impl Run {
    fn new(options: Options) -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), Arc::new(ManualClock::at(seconds(START))));
        let options = Options { clock: clock.clone(), ..options };
        let store = Store::open_with(folder.path(), options.clone()).unwrap();
        let run = Self {
            collections: open_collections(&store),
            store,
            options,
            clock,
            now: START,
            model: Model::new(),
            last_cas: Cas(0),
            snapshots: Vec::new(),
            cursor: serde_json::to_string(&Cursor::default()).unwrap(),
            replica: BTreeMap::new(),
            folder,
        };
        run.save_followers();
        run
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Batch(writes) => self.batch(&writes),
            Step::Deferred(edits) => self.deferred(edits),
            Step::Repeat(place, write, times) => {
                (0..times).for_each(|_| self.batch(&[(place.clone(), write.clone())]));
            }
            Step::Fill(at, write, keys) => {
                let key = |number| format!("k::{}::202612{:04}", number / 20, 100 + number % 20).into();
                self.batch(&(0..keys).map(|number| ((at, key(number)), write.clone())).collect::<Vec<_>>());
            }
            Step::Expire(at, prefix, ttl, only_unset) => {
                self.expire(at, ttl, ExpireOptions { prefix: &prefix, only_unset });
            }
            Step::Wait(time) => {
                self.clock.advance(seconds(time));
                self.now += time;
            }
            Step::SetClock(behind) => self.set_clock(self.now.saturating_sub(behind)),
            Step::Leap(steps) => self.leap(steps),
            Step::Flush => self.store.flush().unwrap(),
            Step::Compact => self.store.compact().unwrap(),
            Step::Reopen => {
                // With a wrong clock, only a write tells the next opening how late it is.
                if self.clock.now() != seconds(self.now).as_nanos() as u64 {
                    self.save_followers();
                }
                self.store.close().unwrap();
                self.store = Store::open_with(self.folder.path(), self.options.clone()).unwrap();
                self.collections = open_collections(&self.store);
            }
            Step::Recreate(at) => {
                self.store.drop_collection(COLLECTIONS[at].0).unwrap();
                self.collections = open_collections(&self.store);
                self.model.retain(|place, _| place.0 != at);
                self.replica.retain(|place, _| place.0 != at);
                self.save_followers();
            }
            Step::Snapshot => {
                let snapshot = self.store.snapshot().unwrap();
                self.snapshots.push((snapshot, self.collections.clone(), self.model.clone(), self.now));
            }
            Step::Scan(at, range, after) => self.scan(at, &range, after.as_ref()),
            Step::Follow(limit) => self.follow(limit),
            Step::CheckAll => self.check_all(),
        }
    }

    fn set_clock(&self, second: u32) {
        // The store knows only the times that it has seen.
        self.store.now();
        self.clock.set(seconds(second));
        self.store.now();
    }

    fn leap(&mut self, steps: Vec<Step>) {
        let later = self.now + 3650 * DAY;
        self.set_clock(later);
        steps.into_iter().for_each(|step| self.take(step));
        for ((at, key), version) in &self.model {
            check_get(self.collections[*at].get(key), Some(version), later);
        }
        self.set_clock(self.now);
    }

    fn batch(&mut self, writes: &[(Place, Write)]) {
        let mut batch = Batch::new();
        writes.iter().for_each(|((at, key), write)| add_to(&mut batch, &self.collections[*at], key, write));
        self.expect(writes, self.store.apply(&batch));
    }

    /// The model touches each item.
    fn expire(&mut self, at: usize, ttl: u32, options: ExpireOptions<'_>) {
        let now = self.now;
        let touched: Vec<_> = live(&self.model, at, now)
            .filter(|(key, old)| key.starts_with(options.prefix) && (old.expiry == 0 || !options.only_unset))
            .map(|(key, old)| ((at, key.clone()), Write::Touch { ttl }.apply(Some(old), now).unwrap()))
            .collect();
        assert_eq!(self.collections[at].count_to_expire(options).unwrap(), touched.len() as u64);
        let made = self.collections[at].expire_with(seconds(ttl), options).unwrap();
        assert!(std::mem::replace(&mut self.last_cas, made.cas) < made.cas);
        for (place, version) in touched {
            self.model.insert(place.clone(), Version { made, ..version });
            self.check_key(&place);
        }
    }

    fn deferred(&mut self, edits: Vec<(Place, Vec<Edit>)>) {
        let result = self.store.transact(Commit::Deferred, |transaction| {
            let made = edits.iter().map(|((at, key), edits)| {
                transaction.mutate_in(&self.collections[*at], key, &specs(edits), keeping_expiry())
            });
            made.map(|made| made.map(|made| Mutation { cas: made.cas, seq: made.seq })).collect()
        });
        let writes: Vec<_> = edits.into_iter().map(|(place, edits)| (place, Write::Edit(edits))).collect();
        self.expect(&writes, result);
    }

    /// Makes all of the writes in the model or none, and checks that the store did the same.
    fn expect(&mut self, writes: &[(Place, Write)], result: Result<Vec<Mutation>>) {
        let mut changed = Model::new();
        let allowed = writes.iter().all(|(place, write)| {
            let new = write.apply(changed.get(place).or(self.model.get(place)), self.now);
            new.map(|new| changed.insert(place.clone(), new)).is_some()
        });
        assert_eq!(result.is_ok(), allowed, "{result:?} for {writes:?}");
        for ((place, _), made) in writes.iter().zip(result.unwrap_or_default()) {
            assert!(std::mem::replace(&mut self.last_cas, made.cas) < made.cas);
            self.model.insert(place.clone(), Version { made, ..changed[place].clone() });
        }
        writes.iter().for_each(|(place, _)| self.check_key(place));
    }

    fn check_key(&self, place @ (at, key): &Place) {
        let (version, now) = (self.model.get(place), self.now);
        check_get(self.collections[*at].get(key), version, now);
        match (self.collections[*at].get_meta(key), version) {
            (Ok(meta), Some(version)) => version.check_meta(&meta, now),
            (Err(Error::NotFound), _) if version.is_none_or(|version| version.may_be_purged(now)) => {}
            (found, _) => panic!("expected {version:?}, found {found:?}"),
        }
    }

    fn scan(&self, at: usize, range: &Range, after: Option<&Key>) {
        let is_in = |key: &Key| match range {
            Range::Between(start, end) => (start.clone(), end.clone()).contains(key),
            Range::Prefix(prefix) => key.starts_with(prefix),
        };
        let expected = live(&self.model, at, self.now).filter(|(key, _)| is_in(key) && Some(*key) > after);
        let range = match range.clone() {
            Range::Between(start, end) => KeyRange::new::<Key>((start, end)),
            Range::Prefix(prefix) => KeyRange::prefix(prefix),
        };
        let (range, collection) = (after.into_iter().fold(range, KeyRange::after), &self.collections[at]);
        let (items, keys) = (collection.scan(range.clone()).unwrap(), collection.keys(range).unwrap());
        check_scan(items, keys, expected.collect(), self.now);
    }

    fn follow(&mut self, limit: usize) {
        let mut changes = self.store.changes(serde_json::from_str(&self.cursor).unwrap()).unwrap();
        let now = self.now;
        for _ in 0..limit {
            let Some(change) = changes.next_change().unwrap() else {
                let live = self.model.iter().filter(|(_, version)| version.removal(now).is_none());
                assert_eq!(self.replica, live.map(|(place, live)| (place.clone(), live.made.cas)).collect());
                break;
            };
            let at = self.collections.iter().position(|known| known.id() == change.collection).unwrap();
            let place = (at, change.key.to_vec());
            self.model[&place].check_meta(&change.meta, now);
            match change.meta.removal() {
                None => assert_ne!(self.replica.insert(place, change.meta.cas), Some(change.meta.cas)),
                Some(_) => drop(self.replica.remove(&place)),
            }
        }
        self.cursor = serde_json::to_string(&changes.cursor()).unwrap();
        self.save_followers();
    }

    fn save_followers(&self) {
        for collection in &self.collections {
            collection
                .follower("replica")
                .unwrap()
                .save(&serde_json::from_str(&self.cursor).unwrap())
                .unwrap();
        }
    }

    fn check_all(&mut self) {
        self.model.keys().for_each(|place| self.check_key(place));
        (0..2).for_each(|at| self.scan(at, &Range::Prefix(Vec::new()), None));
        for (snapshot, collections, model, then) in self.snapshots.drain(..) {
            for (at, collection) in collections.iter().enumerate() {
                let items = snapshot.scan(collection, KeyRange::all()).unwrap();
                let keys = snapshot.keys(collection, KeyRange::all()).unwrap();
                check_scan(items, keys, live(&model, at, then).collect(), then);
            }
            for place @ (at, key) in self.model.keys() {
                check_get(snapshot.get(&collections[*at], key), model.get(place), then);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_store_behaves_like_a_map(
        memtable_bytes in select(vec![1, 2_000, 30_000, 32 << 20]),
        cache_bytes in select(vec![0, 40_000, 32 << 20]),
        is_logged in prop::bool::weighted(0.2),
        steps in prop::collection::vec(step(), 0..250),
    ) {
        let durability = if is_logged { Durability::Interval(seconds(DAY)) } else { Durability::Never };
        let mut run = Run::new(Options { memtable_bytes, cache_bytes, durability, ..Options::default() });
        let ending = [
            Step::CheckAll,
            Step::Follow(usize::MAX),
            Step::Compact,
            Step::Reopen,
            Step::CheckAll,
            Step::Wait(9 * DAY),
            Step::Follow(usize::MAX),
            Step::Compact,
            Step::CheckAll,
        ];
        steps.into_iter().chain(ending).for_each(|step| run.take(step));
        let stats = run.store.stats().unwrap();
        prop_assert_eq!(stats.collections.iter().map(|collection| collection.tombstones).sum::<u64>(), 0);
    }
}

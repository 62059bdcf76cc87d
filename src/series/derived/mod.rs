//! Rollups and anomalies. One follower of a scope's `readings` keeps both, and storage keeps the values of
//! buckets that expire or are evicted until it has seen them.

mod anomalies;
mod catch_up;
pub(crate) mod daily;
mod day;
mod settings;
mod upkeep;

use std::sync::Arc;

use parking_lot::Mutex;
use settee_storage::{
    Collection, CollectionId, CollectionSettings, Cursor, Error, KeyRange, MaxTtl, Point, Store,
};

pub use anomalies::AnomalyShare;
pub use settings::{Derived, MAX_ROLLUP_FIELDS};

use self::catch_up::CatchUp;
use self::settings::Saved;
use self::upkeep::Upkeep;
use super::{READINGS, Result, Series, SeriesError};

const DAILY: &str = "daily";
const ANOMALIES: &str = "anomalies";
const FOLLOWER: &str = "derived";

/// Keeps what one store's scopes derive.
pub(crate) struct Deriver {
    store: Store,
    turn: Turn,
    /// Runs from when anything is first derived.
    upkeep: Mutex<Option<Upkeep>>,
}

/// What a catch-up needs besides the store, of which it must hold no handle.
#[derive(Clone)]
struct Turn {
    /// Held while catching up, and while changing settings.
    lock: Arc<Mutex<()>>,
    has_threads: bool,
}

impl Deriver {
    /// Attaches the follower wherever the store has settings for it.
    pub fn new(store: &Store, has_threads: bool) -> Self {
        let turn = Turn { lock: Arc::default(), has_threads };
        let deriver = Self { store: store.clone(), turn, upkeep: Mutex::default() };
        Saved::all(store).for_each(|(readings, saved)| deriver.attach(readings.id(), &saved));
        deriver
    }

    fn attach(&self, readings: CollectionId, saved: &Saved) {
        for target in saved.targets(&self.store) {
            let turn = self.turn.clone();
            target.derive_with(move |store| {
                let _turn = turn.lock.lock();
                let Some(readings) = collection(store, readings) else { return Ok(true) };
                Ok(turn.catch_up(&readings)?.is_some())
            });
        }
        if self.turn.has_threads {
            let mut upkeep = self.upkeep.lock();
            if upkeep.is_none() {
                *upkeep = Upkeep::start(self.store.clone(), self.turn.clone(), upkeep::INTERVAL);
            }
        }
    }

    pub fn settings(&self, scope: &str) -> Result<Derived> {
        Ok(self.readings(scope)?.and_then(|readings| Saved::of(&readings)).unwrap_or_default().derived)
    }

    pub fn change(&self, scope: &str, change: impl FnOnce(&mut Derived)) -> Result<Derived> {
        let _turn = self.turn.lock.lock();
        let before = self.settings(scope)?;
        let mut derived = before.clone();
        change(&mut derived);
        derived.check(&self.store)?;
        if derived == before {
            return Ok(derived);
        }
        Series::open(&self.store, scope)?;
        let readings = self.store.collection(&format!("{scope}.{READINGS}"))?;
        let old = Saved::of(&readings).unwrap_or_default();
        let wanted = [
            (DAILY, old.daily, !derived.rollups.is_empty()),
            (ANOMALIES, old.anomalies, derived.anomaly.is_some()),
        ];
        let wanted = wanted.map(|(name, id, is_wanted)| (format!("{scope}.{name}"), id, is_wanted));
        for (name, ..) in wanted.iter().filter(|(_, id, is_wanted)| *is_wanted && id.is_none()) {
            self.check_unused(name)?;
        }
        // What has expired is counted by the settings under which it was stored.
        let since = match derived == Derived::default() {
            true => Point::default(),
            false => self.turn.catch_up(&readings)?.ok_or(Error::Locked)?,
        };
        let [daily, anomalies] = wanted.map(|(name, id, is_wanted)| match (id, is_wanted) {
            (None, true) => self.create(&name).map(Some),
            // That alone removes the setting, so a crash cannot leave the collection behind.
            (Some(_), false) => self.store.drop_collection(&name).map(|()| None),
            _ => Ok(id),
        });
        let saved = Saved { derived, daily: daily?, anomalies: anomalies?, since };
        if saved.derived != Derived::default() {
            // From the beginning again. The settings must outlive neither that nor the changes before `since`.
            readings.follower(FOLLOWER)?.save(&Cursor::default())?;
            self.store.sync()?;
            self.attach(readings.id(), &saved);
            saved.save(&readings)?;
        }
        self.turn.catch_up(&readings)?;
        Ok(saved.derived)
    }

    pub fn anomaly_share(&self, scope: &str) -> Result<Option<AnomalyShare>> {
        let Some(readings) = self.readings(scope)? else { return Ok(None) };
        let anomalies = Saved::of(&readings).and_then(|saved| collection(&self.store, saved.anomalies?));
        Ok(anomalies.map(|anomalies| AnomalyShare::of(&readings, &anomalies)).transpose()?)
    }

    fn readings(&self, scope: &str) -> Result<Option<Collection>> {
        match self.store.collection(&format!("{scope}.{READINGS}")) {
            Err(Error::CollectionNotFound(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn check_unused(&self, name: &str) -> Result<()> {
        let Ok(found) = self.store.collection(name) else { return Ok(()) };
        match found.stale_snapshot().keys(&found, KeyRange::all())?.next_key()? {
            Some(_) => Err(SeriesError::CollectionInUse(name.into())),
            None => Ok(()),
        }
    }

    /// Its items are to outlive the readings, so it does not take the bucket's maxTTL.
    fn create(&self, name: &str) -> Result<CollectionId, Error> {
        let lasting = CollectionSettings { max_ttl: MaxTtl::Unlimited, ..CollectionSettings::default() };
        let collection = self.store.ensure_collection_with(name, lasting)?;
        let found = collection.info()?.settings;
        if found.max_ttl == MaxTtl::Inherit {
            collection.set(CollectionSettings { max_ttl: MaxTtl::Unlimited, ..found })?;
        }
        Ok(collection.id())
    }
}

impl Turn {
    /// Returns the point reached, or `None` if a locked document is in the way. The caller holds the lock.
    fn catch_up(&self, readings: &Collection) -> Result<Option<Point>, Error> {
        /// Someone may write to a derived document between its being read and written here.
        const TRIES: usize = 3;
        let follower = readings.follower(FOLLOWER)?;
        let Some(saved) = Saved::of(readings).filter(|saved| saved.derived != Derived::default()) else {
            // Nothing is derived any more, so nothing is to wait for this follower.
            if follower.checkpoint()?.is_some() {
                follower.remove()?;
            }
            if Saved::of(readings).is_some() {
                follower.keep_values(None)?;
            }
            return Ok(Some(follower.settled_changes(Cursor::default()).point()));
        };
        let tries = (0..TRIES).map(|_| CatchUp::run(readings.store(), &follower, &saved, self.has_threads));
        tries.filter_map(Result::transpose).next().transpose()
    }
}

fn collection(store: &Store, id: CollectionId) -> Option<Collection> {
    store.catalog().collection(id).ok().map(|info| store.collection_of(info))
}

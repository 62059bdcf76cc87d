//! Drops old hours: by their age, to stay within the store's disk limit, or at a caller's word.
//!
//! All three are evictions, so nothing is deleted upstream, and rollups and anomalies keep what the hours gave.

mod bounds;
mod evict;
mod keep;
mod release;
mod room;
mod warden;

use std::ops::{Bound, RangeBounds};

use jiff::Timestamp;
use settee_storage::{Collection, Error, Meta, Store};

pub use bounds::{Bounds, ScopeBounds};
pub use evict::Dropped;
pub use keep::MIN_KEEP;
pub use release::Hold;
pub(super) use room::with_room;
pub use warden::Notice;
pub(crate) use warden::Warden;

use self::evict::{Hours, Verdict};
use self::release::Release;
use super::{READINGS, Result, Series};

/// What [`Series::evict`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    /// How many buckets went.
    pub buckets: u64,
    /// How many more were chosen, and stay because they have not been forwarded.
    pub unforwarded: u64,
    /// How much smaller the store's segments and logs became.
    pub bytes_freed: u64,
}

impl Series {
    /// Evicts the buckets whose hour starts in `hours` and that `choose` picks, and frees their room. One stays if it
    /// has yet to be forwarded, or changes after `choose` has seen it. No [`Hold`] is asked.
    pub fn evict(
        &self,
        hours: impl RangeBounds<Timestamp>,
        mut choose: impl FnMut(&[u8], &Meta) -> bool,
    ) -> Result<Evicted> {
        let store = self.readings.store();
        let _turn = store.eviction_turn();
        let (release, before, mut unforwarded) = (Release::of(&self.readings)?, store.disk_bytes(), 0);
        let just_after = |time: &Timestamp| time.checked_add(jiff::SignedDuration::from_nanos(1)).ok();
        let hours = Hours::starting_between(
            match hours.start_bound() {
                Bound::Included(time) => Some(*time),
                Bound::Excluded(time) => just_after(time).or(Some(*time)),
                Bound::Unbounded => None,
            },
            match hours.end_bound() {
                Bound::Included(time) => just_after(time),
                Bound::Excluded(time) => Some(*time),
                Bound::Unbounded => None,
            },
        );
        let buckets = evict::evict(
            &self.readings,
            hours,
            |_| true,
            |key, _, meta| match (choose(key, meta), release.is_forwarded(key, meta)) {
                (true, true) => Verdict::Evict,
                (is_chosen, _) => {
                    unforwarded += u64::from(is_chosen);
                    Verdict::Keep
                }
            },
        )?;
        Ok(Evicted { buckets, unforwarded, bytes_freed: before.saturating_sub(store.disk_bytes()) })
    }

    /// Sets or lifts a hold, durably. While it lasts, neither age nor the disk limit drops what it has not released.
    pub fn hold(&self, name: &str, hold: Option<Hold>) -> Result<()> {
        Ok(Hold::set(&self.readings, name, hold)?)
    }

    /// What has been evicted so far.
    pub fn dropped(&self) -> Result<Dropped> {
        Ok(Dropped::of(&self.readings)?)
    }
}

/// Each scope's readings.
fn all_readings(store: &Store) -> Vec<Collection> {
    let catalog = store.catalog();
    let named = catalog.collections().iter().filter(|info| info.name.collection == READINGS);
    named.map(|info| store.collection_of(info)).collect()
}

fn to_json(value: &impl serde::Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|_| Error::InvalidArgument("unprintable settings"))
}

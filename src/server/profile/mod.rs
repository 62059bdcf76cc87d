//! What an application's writes cost a store that writes the whole item each time, by key pattern.

mod groups;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use self::groups::{Group, Groups};
use crate::lab::ledger::{Entry, Totals};
use crate::{Observer, Outcome, Store, Traffic};

/// The records that the SDKs keep of their own transactions are no part of an application's model.
const TRANSACTION_RECORDS: &[u8] = b"_txn:";

/// The writes to a served store since its server started, or since [`Self::take`].
#[derive(Default)]
pub struct Profile(Mutex<State>);

#[derive(Default)]
struct State {
    groups: Groups,
    restores: u64,
}

/// The writes to the keys of one pattern in one collection.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pattern {
    /// The collection's full name, or `*` for the keys that came once there were too many patterns.
    pub collection: String,
    /// The keys, with `*` for each part that varies.
    pub pattern: String,
    /// The writes that succeeded.
    pub mutations: u64,
    /// The bytes that they changed. Each but a removal counts as at least 1.
    pub changed_bytes: u64,
    /// The sum of the items' sizes after each.
    pub item_bytes: u64,
    /// Whole-item bytes for each byte changed.
    pub amplification: Option<f64>,
    /// The largest size that an item has had.
    pub largest_item_bytes: u64,
    /// The pace of the item that grows the quickest, by the store's clock.
    pub growth_bytes_per_day: Option<f64>,
    /// The days from its last write until the first item has 20 MiB. None if the items stop growing.
    pub days_until_limit: Option<f64>,
    /// The writes that named the CAS of another version.
    pub cas_conflicts: u64,
    /// The writes that were refused at the item limit.
    pub rejected: u64,
    /// Whether the writes came so fast that the mutations and bytes are estimates from a sample.
    pub sampled: bool,
}

impl Profile {
    pub(super) fn start(store: &Store) -> Arc<Self> {
        let profile = Arc::new(Self::default());
        store.set_observer(Some(profile.clone()));
        profile
    }

    /// The profile of a store, if that is being served.
    pub fn of(store: &Store) -> Option<Arc<Self>> {
        store.observer()
    }

    /// The patterns, with the most whole-item bytes first.
    pub fn patterns(&self) -> Vec<Pattern> {
        list(&self.0.lock().groups)
    }

    /// [`Self::patterns`], after which the profile starts afresh.
    pub fn take(&self) -> Vec<Pattern> {
        let groups = std::mem::take(&mut self.0.lock().groups);
        list(&groups)
    }
}

fn list(groups: &Groups) -> Vec<Pattern> {
    let mut patterns = Vec::from_iter(groups.iter().map(|(collection, pattern, group)| {
        let totals @ Totals { mutations, changed_bytes, item_bytes, cas_conflicts, rejected } =
            group.ledger.totals;
        let [quickest, nearest] = group.extremes();
        Pattern {
            collection: String::from_utf8_lossy(collection).into(),
            pattern: String::from_utf8_lossy(pattern).into(),
            mutations,
            changed_bytes,
            item_bytes,
            amplification: totals.amplification(),
            largest_item_bytes: group.ledger.largest_item_bytes,
            growth_bytes_per_day: quickest.and_then(|growth| growth.bytes_a_day()),
            days_until_limit: nearest.and_then(|growth| growth.days_until_limit()),
            cas_conflicts,
            rejected,
            sampled: group.is_sampled,
        }
    }));
    patterns.sort_by(|a, b| {
        (b.item_bytes, &a.collection, &a.pattern).cmp(&(a.item_bytes, &b.collection, &b.pattern))
    });
    patterns
}

impl Observer for Profile {
    fn observe(&self, traffic: &Traffic<'_>) {
        let State { groups, restores } = &mut *self.0.lock();
        // Sizes and times from before a restore cannot be compared with those after.
        if std::mem::replace(restores, traffic.restores) != traffic.restores {
            for group in groups.iter_mut() {
                group.earlier = group.extremes();
                group.ledger.forget_all();
            }
        }
        for (collection, key, outcome) in traffic.writes() {
            if let Ok(info) = traffic.catalog.collection(collection)
                && !key.starts_with(TRANSACTION_RECORDS)
            {
                record(groups.of(&info.name, key), key, Duration::from_nanos(traffic.now), outcome);
            }
        }
    }
}

fn record(Group { ledger, is_sampled, .. }: &mut Group, key: &[u8], at: Duration, outcome: Outcome) {
    match outcome {
        Outcome::Stored { weight, is_new, changed_bytes, item_bytes } => {
            if is_new {
                ledger.forget(key);
            }
            // A touch, or a replace that changes nothing, still writes the whole item.
            ledger.record_times(Entry { key, at, changed_bytes: changed_bytes.max(1), item_bytes }, weight);
            *is_sampled |= weight > 1;
        }
        Outcome::Removed { weight } => {
            ledger.forget(key);
            ledger.totals.mutations += u64::from(weight);
            *is_sampled |= weight > 1;
        }
        Outcome::CasMismatch => ledger.totals.cas_conflicts += 1,
        Outcome::TooLarge => ledger.totals.rejected += 1,
    }
}

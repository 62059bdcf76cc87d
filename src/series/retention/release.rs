//! Which versions of buckets nobody is waiting for.

use std::hash::{Hash, Hasher};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use settee_storage::{Collection, Error, Meta, Owner, PartitionInfo, Result};

use super::evict::Hours;
use crate::series::Forwarding;
use crate::series::key::Hour;

const HOLD: &str = "hold";

/// What the keeper of another copy, such as an archive, has taken. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hold {
    /// It has the versions whose sequence number is at most this.
    pub seq: u64,
    /// But only of the hours that start before this, if it is given.
    pub before: Option<Timestamp>,
    /// And none with these keys.
    pub except: Vec<String>,
}

impl Hold {
    pub(super) fn set(readings: &Collection, name: &str, mut hold: Option<Self>) -> Result<()> {
        hold.iter_mut().for_each(|hold| hold.except.sort_unstable());
        let body = hold.as_ref().map(super::to_json).transpose()?;
        // After a crash, the numbers of changes that were lost would go to new ones, which it has not taken.
        readings.store().sync()?;
        readings.store().define(HOLD, Owner::Collection(readings.id()), name, |_| Ok::<_, Error>(body))
    }
}

/// A scope's forwarder and holds at one moment. Later progress only releases more.
pub(super) struct Release {
    forwarding: Option<Forwarding>,
    holds: Vec<(Hours, Hold)>,
}

impl Release {
    pub fn of(readings: &Collection) -> Result<Self> {
        let catalog = readings.store().catalog();
        let own = catalog.definitions(HOLD).filter(|it| it.owner == Owner::Collection(readings.id()));
        let holds = own.map(|definition| serde_json::from_str::<Hold>(&definition.body).unwrap_or_default());
        let holds = holds.map(|hold| (Hours::starting_between(None, hold.before), hold)).collect();
        Ok(Self { forwarding: Forwarding::of(readings)?, holds })
    }

    /// Whether what it releases has a copy elsewhere.
    pub fn is_copied(&self) -> bool {
        self.forwarding.is_some() || !self.holds.is_empty()
    }

    /// Also true in a scope that is not forwarded.
    pub fn is_forwarded(&self, key: &[u8], meta: &Meta) -> bool {
        self.forwarding.as_ref().is_none_or(|forwarding| forwarding.has_forwarded(key, meta))
    }

    pub fn releases(&self, key: &[u8], hour: Hour, meta: &Meta) -> bool {
        let is_excepted =
            |hold: &Hold| hold.except.binary_search_by(|other| other.as_bytes().cmp(key)).is_ok();
        self.is_forwarded(key, meta)
            && self
                .holds
                .iter()
                .all(|(hours, hold)| meta.seq <= hold.seq && hours.has(hour) && !is_excepted(hold))
    }

    /// False if it can be told without reading that nothing in the partition is released.
    pub fn may_release(&self, partition: PartitionInfo) -> bool {
        self.forwarding.as_ref().is_none_or(|forwarding| forwarding.may_have_forwarded(partition.first_seq))
            && self
                .holds
                .iter()
                .all(|(hours, hold)| partition.first_seq <= hold.seq && hours.may_be_in(partition))
    }

    /// Adds all that decides which versions it releases.
    pub fn hash(&self, hasher: &mut impl Hasher) {
        self.forwarding.as_ref().map(Forwarding::progress).hash(hasher);
        self.holds.iter().for_each(|(_, hold)| hold.hash(hasher));
    }
}

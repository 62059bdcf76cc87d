//! One device's day, which is the unit of a catch-up, and the writes that come of it.

use jiff::civil::Date;
use settee_storage::{
    Cas, Collection, Error, KeyRange, MutateOptions, MutateSpec, Result, StoreSemantics, Transaction,
    WriteOptions,
};

use crate::series::JSON_FLAGS;
use crate::series::key::{self, BucketKey, Hour};

/// Some of a day's 24 hours.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Hours(u32);

impl Hours {
    pub const ALL: Self = Self((1 << 24) - 1);

    pub fn has(self, hour: usize) -> bool {
        self.0 >> hour & 1 == 1
    }

    pub fn set(&mut self, hour: usize, is_in: bool) {
        self.0 = self.0 & !(1 << hour) | u32::from(is_in) << hour;
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..24).filter(move |&hour| self.has(hour))
    }
}

pub(super) struct Day {
    pub device: Vec<u8>,
    /// Its first hour.
    pub start: Hour,
    pub date: Date,
    /// The hours in which a bucket has changed, expired or gone.
    pub changed: Hours,
}

impl Day {
    /// The hour of a bucket of this day.
    pub fn hour_of(&self, key: &[u8]) -> Option<(usize, u32)> {
        let key = BucketKey::parse_of(&self.device, key)?;
        Some((key.hour.of_day().filter(|_| key.hour.at(0) == self.start)?, key.part))
    }

    /// A range with the buckets of these hours.
    pub fn range(&self, hours: Hours) -> KeyRange {
        let [first, last] = [hours.iter().next(), hours.iter().next_back()].map(Option::unwrap_or_default);
        key::range(&self.device, self.start.at(first)..=self.start.at(last))
    }

    /// The device's name as JSON.
    pub fn serial(&self) -> String {
        serde_json::Value::from(String::from_utf8_lossy(&self.device)).to_string()
    }
}

/// A change to a derived document.
pub(super) struct Write {
    pub key: Vec<u8>,
    /// The version that it was worked out from.
    pub over: Option<Cas>,
    pub action: Action,
}

pub(super) enum Action {
    Store(Vec<u8>),
    Mutate(Vec<MutateSpec>),
    Remove,
}

/// Returns false if a document was locked or has changed, so that this must be worked out again.
pub(super) fn write_all(
    transaction: &mut Transaction<'_, '_>,
    collection: &Collection,
    all: &[Write],
) -> Result<bool> {
    transaction.write_each(collection, |writes| {
        let mut is_complete = true;
        for Write { key, over: cas, action } in all {
            let (cas, preserve_expiry) = (*cas, true);
            let semantics = if cas.is_some() { StoreSemantics::Replace } else { StoreSemantics::Insert };
            let written = match action {
                Action::Store(body) => {
                    let options =
                        WriteOptions { cas, preserve_expiry, flags: JSON_FLAGS, ..Default::default() };
                    writes.store(key, semantics, body, options).map(drop)
                }
                Action::Mutate(specs) => {
                    let flags = Some(JSON_FLAGS);
                    let options =
                        MutateOptions { semantics, cas, preserve_expiry, flags, ..Default::default() };
                    writes.mutate_in(key, specs, options).map(drop)
                }
                Action::Remove => writes.remove(key, cas).map(drop),
            };
            match written {
                Err(Error::Locked | Error::CasMismatch | Error::Exists | Error::NotFound) => {
                    is_complete = false
                }
                // Only a reading that someone else wrote can be too large for a copy with its device's name.
                Err(Error::ValueTooLarge { .. }) => {}
                other => other?,
            }
        }
        Ok(is_complete)
    })?
}

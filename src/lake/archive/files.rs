//! The archive's files: their names, and what Settee notes in them.
//!
//! A gateway's hour belongs to one file for good, and that file is only ever replaced whole. A reader that takes every
//! file it finds therefore has each reading once, whenever it looks and wherever a writer stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use settee_storage::Archived;

use super::columns::Column;
use crate::lake::{Entry, Error, Location, Result};

pub const FOOTER_KEY: &str = "settee.archive";
pub const FOOTER_VERSION: u32 = 1;
pub const HOURS_PER_DAY: i64 = 24;

/// Hours are counted from 1970, and so are days.
pub type Hours = RangeInclusive<i64>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footer {
    pub version: u32,
    /// The run that wrote the file, by which a store tells its own files from those of a copy of itself.
    pub run: u32,
    /// The last of the store's changes that it has.
    pub seq: u64,
    /// The hours of which it has readings that the store had lost.
    pub outlived: BTreeSet<i64>,
    /// For each hour whose buckets had expiries, the first of those.
    pub expiries: BTreeMap<i64, u32>,
    pub oddities: Oddities,
    pub columns: Vec<Column>,
}

/// What keeps a read's bounds from ruling evicted hours out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Oddities {
    /// Some device's name has `::` in it, or ends in `:`.
    pub names: bool,
    /// Some reading's `ts` is not RFC 3339 text in UTC, within its bucket's hour.
    pub times: bool,
}

impl Oddities {
    pub fn add(&mut self, other: Self) {
        *self = Self { names: self.names || other.names, times: self.times || other.times };
    }

    pub fn of(archived: &Archived) -> Self {
        Self { names: archived.has_odd_names, times: archived.element_time.is_none() }
    }

    pub fn note_in(self, archived: &mut Archived) {
        archived.has_odd_names |= self.names;
        archived.element_time.take_if(|_| self.times);
    }
}

/// One of a gateway's files.
#[derive(Clone)]
pub struct File {
    pub hours: Hours,
    pub entry: Entry,
}

pub fn day_of(hour: i64) -> i64 {
    hour.div_euclid(HOURS_PER_DAY)
}

pub fn hours_of(day: i64) -> Hours {
    day * HOURS_PER_DAY..=(day + 1) * HOURS_PER_DAY - 1
}

fn folder_of(day: i64) -> String {
    format!("day={}", Archived::start_of(day * HOURS_PER_DAY).date())
}

/// The hours are of one day.
pub fn path_of(gateway: &str, hours: &Hours) -> String {
    let [first, last] = [hours.start(), hours.end()].map(|hour| hour.rem_euclid(HOURS_PER_DAY));
    format!("{}/{gateway}-{first:02}-{last:02}.parquet", folder_of(day_of(*hours.start())))
}

/// `None` unless it is the name of one of the gateway's files.
fn hours_in_name(name: &str, gateway: &str, day: i64) -> Option<Hours> {
    let (first, last) =
        name.strip_prefix(gateway)?.strip_prefix('-')?.strip_suffix(".parquet")?.split_once('-')?;
    let hour = |digits: &str| digits.parse::<u8>().ok().map(|hour| day * HOURS_PER_DAY + i64::from(hour));
    Some(hour(first)?..=hour(last)?)
        .filter(|hours| path_of(gateway, hours) == format!("{}/{name}", folder_of(day)))
}

/// Removes the hidden, half-written files that a gateway's killed runs have left in a day's folder.
pub fn remove_drafts(location: &Location, gateway: &str, day: i64) -> Result<()> {
    let is_own = |draft: &&Entry| {
        let name =
            draft.path.rsplit_once("/.").and_then(|(_, name)| name.strip_suffix(".tmp")?.rsplit_once('.'));
        name.is_some_and(|(name, _)| hours_in_name(name, gateway, day).is_some())
    };
    if location.is_local() {
        let hidden = location.files_starting(&folder_of(day), &format!(".{gateway}-"))?;
        hidden.iter().filter(is_own).try_for_each(|draft| location.delete(&draft.path))?;
    }
    Ok(())
}

/// A gateway's files for a day, in order. Fails if one of the `evicted` hours is in none of them.
pub fn list(location: &Location, gateway: &str, day: i64, evicted: Option<&Archived>) -> Result<Vec<File>> {
    let folder = folder_of(day);
    let file = |entry: Entry| {
        let hours = hours_in_name(entry.path.rsplit('/').next()?, gateway, day)?;
        Some(File { hours, entry })
    };
    let files: Vec<_> =
        location.files_starting(&folder, &format!("{gateway}-"))?.into_iter().filter_map(file).collect();
    let is_missing = |hour: &i64| {
        evicted.is_some_and(|evicted| evicted.has(*hour))
            && !files.iter().any(|file| file.hours.contains(hour))
    };
    match hours_of(day).find(is_missing) {
        None => Ok(files),
        Some(hour) => {
            let reason = format!(
                "the hour from {}Z was evicted to this archive, which now has no file of {gateway} for it; \
                 put that back, or see --moved-from and --forget in `settee archive --help`",
                Archived::start_of(hour)
            );
            Err(Error::content(location.url_of(&folder), reason))
        }
    }
}

//! Damage as the user hears of it, and the record that a manifest keeps of what was found on opening.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, CollectionId};

pub(crate) const MISSING: &str = "it is missing";

/// Something wrong with one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    /// The file's name in the store's folder.
    pub file: String,
    /// What is wrong with it.
    pub problem: String,
    /// What that has cost.
    #[serde(flatten)]
    pub loss: Loss,
}

/// What damage has cost. Bytes of a key that are not UTF-8 are shown as U+FFFD.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "lost", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Loss {
    /// Every item can be recovered.
    Nothing,
    /// Only a check can tell.
    Unchecked,
    /// Versions whose keys are unknown, but lie between two others.
    Range {
        /// The collection's full name.
        collection: String,
        /// The day that the keys name, as `yyyyMMdd`, if the collection is partitioned by day.
        day: Option<u32>,
        /// The last intact key before them, if there is one.
        after: Option<String>,
        /// The first intact key after them, if there is one.
        before: Option<String>,
        /// How many they are, if that is known.
        count: Option<u64>,
    },
    /// The newest versions of known keys.
    Keys {
        /// The collection's full name.
        collection: String,
        /// How many they are.
        count: u64,
        /// The first of them, at most 100.
        keys: Vec<String>,
        /// The last of them.
        last: String,
    },
    /// A run of changes to any keys.
    Changes {
        /// The sequence number of the last change before them.
        after_seq: u64,
        /// How many are known of. There may have been more.
        at_least: u64,
    },
    /// Whatever only the manifest held.
    Settings,
}

/// What [`Store::check`](crate::Store::check) or [`Store::repair`](crate::Store::repair) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// How many files were verified.
    pub files: u64,
    /// How many intact versions of items they hold.
    pub versions: u64,
    /// Empty if the store is sound.
    pub damage: Vec<Damage>,
}

/// Damage that an open has set aside. It stays in the manifest until a repair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub damage: Damage,
    pub gap: Option<Gap>,
}

/// Changes are missing, so no older version is known to be its item's newest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    /// The first sequence number after them.
    pub resumes_at: u64,
    /// The ids of the collections that they may have been in.
    pub collections: std::ops::RangeInclusive<u32>,
}

impl Damage {
    pub(crate) fn new(file: impl Into<String>, problem: impl Into<String>, loss: Loss) -> Self {
        Self { file: file.into(), problem: problem.into(), loss }
    }
}

impl Loss {
    const LISTED_KEYS: usize = 100;

    pub(crate) fn no_keys(catalog: &Catalog, collection: CollectionId) -> Self {
        Self::Keys {
            collection: name_of(catalog, collection),
            count: 0,
            keys: Vec::new(),
            last: String::new(),
        }
    }

    /// Counts one more key, after all the others, into [`Loss::Keys`].
    pub(crate) fn add_key(&mut self, key: &[u8]) {
        if let Self::Keys { count, keys, last, .. } = self {
            (*count, *last) = (*count + 1, String::from_utf8_lossy(key).into());
            if keys.len() < Self::LISTED_KEYS {
                keys.push(last.clone());
            }
        }
    }
}

pub(crate) fn name_of(catalog: &Catalog, collection: CollectionId) -> String {
    catalog
        .collection(collection)
        .map_or_else(|_| "the followers' checkpoints".into(), |info| info.name.to_string())
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.file, self.problem, self.loss)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("no item is lost"),
            Self::Unchecked => f.write_str("items may be lost"),
            Self::Range { collection, day, after, before, count } => {
                write!(f, "in {collection}, ")?;
                match count {
                    Some(1) => f.write_str("1 key"),
                    Some(count) => write!(f, "{count} keys"),
                    None => f.write_str("keys"),
                }?;
                day.iter().try_for_each(|day| write!(f, " of the day {day:08}"))?;
                match (after, before) {
                    (Some(after), Some(before)) => write!(f, " between {after:?} and {before:?}"),
                    (Some(after), None) => write!(f, " after {after:?}"),
                    (None, Some(before)) => write!(f, " before {before:?}"),
                    (None, None) => Ok(()),
                }?;
                f.write_str(" may be missing or older")
            }
            Self::Keys { collection, count: 1, last, .. } => {
                write!(f, "in {collection}, the key {last:?} is missing or older")
            }
            Self::Keys { collection, count, keys, last } => {
                let first = keys.first().unwrap_or(last);
                write!(f, "in {collection}, {count} keys from {first:?} to {last:?} are missing or older")
            }
            Self::Changes { after_seq, at_least } => {
                match at_least {
                    0 => f.write_str("any changes that it had"),
                    1 => f.write_str("at least 1 change"),
                    _ => write!(f, "at least {at_least} changes"),
                }?;
                write!(f, " after number {after_seq} went with it, so any key not written since may be missing or older")
            }
            Self::Settings => f.write_str(
                "empty collections, bucket settings and recent bulk expiries are lost, and dropped collections may be back",
            ),
        }
    }
}

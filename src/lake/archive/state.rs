//! What a store remembers of a scope's archives. The files themselves say what they hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use settee_storage::{Collection, Owner};

use super::{ArchiveError, Result};

const KIND: &str = "archive";
const NAME: &str = "readings";
/// The files of runs before these are taken for another store's, which means only that nothing is removed from them.
const MAX_RUNS: usize = 2_000;
const MAX_GATEWAY_BYTES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// What its files' names start with, in every archive. Empty until it has written one.
    pub gateway: String,
    /// The random number of each run that has written files, and the last hour that it wrote.
    runs: Vec<(u32, i64)>,
    /// By URL.
    pub archives: BTreeMap<String, Progress>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The S3 service that the URL is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    pub written: Reach,
    /// What has been read back too, for the sake of a disk limit.
    pub verified: Reach,
}

/// Every change up to `seq`, in the hours before `before`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reach {
    pub seq: u64,
    pub before: Option<i64>,
}

impl Reach {
    /// Whether it takes in an hour's changes up to `seq`.
    pub fn has(self, hour: i64, seq: u64) -> bool {
        seq <= self.seq && self.before.is_some_and(|before| hour < before)
    }
}

impl State {
    pub fn of(readings: &Collection) -> Result<Self> {
        let catalog = readings.store().catalog();
        let text = catalog.definition(KIND, &owner(readings)?, NAME);
        text.map_or_else(|| Ok(Self::default()), serde_json::from_str).map_err(ArchiveError::State)
    }

    pub fn save(&self, readings: &Collection) -> Result<()> {
        let text = serde_json::to_string(self).map_err(ArchiveError::State)?;
        readings.store().define(KIND, owner(readings)?, NAME, |_| Ok(Some(text)))
    }

    /// Takes the name that is asked for, or a random one, unless it may have files by another.
    pub fn name_gateway(&mut self, wanted: Option<&str>) -> Result<()> {
        let is_name = |name: &str| {
            name.len() <= MAX_GATEWAY_BYTES
                && name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match wanted {
            Some(name) if !is_name(name) => return Err(ArchiveError::BadGateway(name.into())),
            Some(name) if self.runs.is_empty() => self.gateway = name.into(),
            Some(name) if name != self.gateway => {
                return Err(ArchiveError::OtherGateway(self.gateway.clone()));
            }
            None if self.gateway.is_empty() => self.gateway = format!("{:012x}", random() >> 16),
            _ => {}
        }
        Ok(())
    }

    /// Notes a new run, and forgets those that wrote only hours before the store's first.
    pub fn start_run(&mut self, first_held: i64, last_written: i64) -> u32 {
        self.runs.retain(|&(_, last)| last >= first_held);
        self.runs.drain(..self.runs.len().saturating_sub(MAX_RUNS));
        let run = random() as u32;
        self.runs.push((run, last_written));
        run
    }

    pub fn has_run(&self, run: u32) -> bool {
        self.runs.iter().any(|&(own, _)| own == run)
    }
}

/// From the operating system, since two copies of a store may well start at the same time by their clocks.
fn random() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low.rotate_left(32)
}

/// The scope, so that a `readings` that is dropped and filled again does not write its hours a second time.
fn owner(readings: &Collection) -> Result<Owner> {
    let name = readings.info()?.name;
    Ok(Owner::Scope(name.bucket, name.scope))
}

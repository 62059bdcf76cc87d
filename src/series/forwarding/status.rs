//! The backlog, and how the last attempts to send it went.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use settee_storage::{Error, Meta, Result};

use super::Forwarding;
use super::ledger::{COPY, Kind};
use crate::series::key::{BucketKey, Hour};

const SHOWN_REFUSALS: usize = 10;

/// An item that upstream did not take. It is tried again from time to time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// Its key.
    pub key: String,
    /// What went wrong the last time.
    pub reason: String,
}

/// How forwarding stands for one scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForwardStatus {
    /// The scope, as `bucket.scope`.
    pub scope: String,
    /// Where it goes. This never has a password.
    pub upstream: String,
    /// The buckets with readings that upstream may lack, refused and expired ones included.
    pub backlog_buckets: u64,
    /// Their size as JSON, with any readings of theirs that have been sent.
    pub backlog_bytes: u64,
    /// About how long the oldest of those readings has waited.
    pub backlog_age_seconds: u64,
    /// How many buckets and device documents upstream has refused.
    pub refused: u64,
    /// The first ten of them.
    pub refusals: Vec<Refusal>,
    /// How many readings upstream has acknowledged.
    pub readings_sent: u64,
    /// When upstream last took something.
    pub last_success: Option<Timestamp>,
    /// Why an attempt last failed, however long ago.
    pub last_error: Option<String>,
    /// When that was.
    pub last_error_at: Option<Timestamp>,
    /// Whether that was the latest attempt.
    pub failing: bool,
}

impl Forwarding {
    /// This reads the metadata of the backlog, and none of its values.
    pub fn status(&self) -> Result<ForwardStatus> {
        let (ledger, state) = (&self.ledger, &self.ledger.state);
        let mut changes = ledger.changes();
        let now = changes.point().second();
        let mut backlog = Backlog { buckets: 0, bytes: 0, oldest: now, earliest_hour: None };
        let caught_up = ledger.cursor.point().second().max(state.started);
        for replaced in changes.replaced(&ledger.follower)? {
            backlog.add(replaced?.json.len(), caught_up);
        }
        while let Some(change) = changes.next_written()? {
            if !self.refused.contains(change.key) {
                backlog.add_version(change.key, &change.meta, caught_up);
            }
        }
        // A late reading may be refused after the rest of its hour has moved to an archive.
        let held = changes.snapshot().clone().local();
        for key in &self.refused {
            match held.get(&ledger.readings, key) {
                Ok(item) => backlog.add(item.value.len(), second_of(&item.meta)),
                Err(Error::NotFound) => {
                    ledger.row(COPY, key)?.inspect(|copy| backlog.add(copy.len(), caught_up));
                }
                Err(error) => return Err(error),
            }
        }
        let (mut refused, mut refusals) = (0, Vec::new());
        for kind in [Kind::Bucket, Kind::Device] {
            for key in ledger.refused_keys(kind, b"")? {
                let (key, text) = (key?, |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
                refused += 1;
                if refusals.len() < SHOWN_REFUSALS {
                    let reason = ledger.row(kind.refusals(), &key)?.unwrap_or_default();
                    refusals.push(Refusal { key: text(&key), reason: text(&reason) });
                }
            }
        }
        let (last_error_at, last_error) = state.last_error.clone().unzip();
        Ok(ForwardStatus {
            scope: self.scope.clone(),
            upstream: ledger.upstream.clone(),
            backlog_buckets: backlog.buckets,
            backlog_bytes: backlog.bytes,
            backlog_age_seconds: (now - backlog.oldest).into(),
            refused,
            refusals,
            readings_sent: state.readings_sent,
            last_success: state.last_success,
            last_error,
            last_error_at,
            failing: state.failing,
        })
    }
}

struct Backlog {
    buckets: u64,
    bytes: u64,
    /// A Unix time.
    oldest: u32,
    /// Of the buckets that have been added to.
    earliest_hour: Option<Hour>,
}

impl Backlog {
    fn add(&mut self, bytes: usize, since: u32) {
        (self.buckets, self.bytes) = (self.buckets + 1, self.bytes + bytes as u64);
        self.oldest = self.oldest.min(since);
    }

    /// A version tells only when it was last changed. A bucket that has been added to may have had a reading waiting
    /// since its hour began, but not from before the forwarder was last `caught_up`.
    fn add_version(&mut self, key: &[u8], meta: &Meta, caught_up: u32) {
        let Some(BucketKey { hour, .. }) = BucketKey::parse(key) else { return };
        self.add(meta.size as usize, second_of(meta));
        if meta.rev > 1 && self.earliest_hour.is_none_or(|earliest| hour < earliest) {
            self.earliest_hour = Some(hour);
            let start = hour.start().and_then(|start| u32::try_from(start.as_second()).ok());
            self.oldest = self.oldest.min(start.unwrap_or(0).max(caught_up));
        }
    }
}

fn second_of(meta: &Meta) -> u32 {
    u32::try_from(meta.cas.0 / 1_000_000_000).unwrap_or(u32::MAX)
}

impl fmt::Display for ForwardStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is forwarded to {}", self.scope, self.upstream)?;
        let age = SignedDuration::from_secs(self.backlog_age_seconds as i64);
        match self.backlog_buckets {
            0 => write!(f, "\nBacklog: none")?,
            1 => write!(f, "\nBacklog: 1 bucket, which has waited {age:#}")?,
            buckets => write!(f, "\nBacklog: {buckets} buckets, of which the oldest has waited {age:#}")?,
        }
        write!(f, "\nReadings sent: {}", self.readings_sent)?;
        self.last_success.map_or(Ok(()), |time| write!(f, ", the last at {time:.0}"))?;
        if let Some((error, time)) = self.last_error.as_ref().zip(self.last_error_at) {
            write!(f, "\n{} at {time:.0}: {error}", if self.failing { "Failing" } else { "Last failed" })?;
        }
        self.refusals
            .iter()
            .try_for_each(|it| write!(f, "\nRefused: {}: {}", it.key.escape_debug(), it.reason))?;
        match self.refused - self.refusals.len() as u64 {
            0 => Ok(()),
            more => write!(f, "\nRefused: {more} more"),
        }
    }
}

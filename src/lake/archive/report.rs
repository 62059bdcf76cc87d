//! What a run did, or why it could not.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::lake;
use crate::series::SeriesError;

/// How many keys of items that were left out are named.
const NAMED: usize = 10;

/// Why archiving, or reading an archive, failed. Whatever was written stands, and nothing is lost.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    /// The archive cannot be reached, or one of its files is damaged or missing.
    #[error(transparent)]
    Lake(#[from] lake::Error),
    /// Likewise, for a read of evicted hours.
    #[error("this needs hours that were evicted to the archive at {location}, which cannot be read: {cause}")]
    Unreadable {
        /// The archive's URL.
        location: String,
        /// What went wrong.
        cause: lake::Error,
    },
    /// The store failed.
    #[error(transparent)]
    Series(#[from] SeriesError),
    /// A gateway cannot have this name.
    #[error(
        "{0:?} is no gateway's name: use up to 64 letters, digits, - and _, starting with a letter or digit"
    )]
    BadGateway(String),
    /// The scope is archived under this name already.
    #[error("these readings are archived as gateway {0}, and under another name they would be there twice")]
    OtherGateway(String),
    /// The scope has never been archived to this URL.
    #[error("these readings are not archived to {0}")]
    Unknown(String),
    /// The URL was of one S3 service, and would now be of Amazon's.
    #[error(
        "{location} is at {endpoint}; set AWS_ENDPOINT_URL, or use --moved-from if it has moved to Amazon"
    )]
    NoEndpoint {
        /// The archive's URL.
        location: String,
        /// The service that it was written to.
        endpoint: String,
    },
    /// Another run has the scope.
    #[error("these readings are being archived already; try again when that has ended")]
    Busy,
    /// The caller said to stop.
    #[error("stopped; the same command goes on from here")]
    Stopped,
    /// The store's record of its archives cannot be read.
    #[error("the store's record of its archives is unreadable: {0}")]
    State(serde_json::Error),
    /// The temporary file of fetched readings failed.
    #[error("cannot keep the archive's readings in a temporary file: {0}")]
    Spool(std::io::Error),
}

impl From<settee_storage::Error> for ArchiveError {
    fn from(cause: settee_storage::Error) -> Self {
        Self::Series(cause.into())
    }
}

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The archive's URL.
    pub archive: String,
    /// What the names of this store's files start with.
    pub gateway: String,
    /// How many more readings the archive has. Deletes can make it negative.
    pub readings: i64,
    /// How many files were written, or written again.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of the store's hours are not closed, and so were left for a later run.
    pub open_hours: u64,
    /// How many hours were evicted.
    pub evicted_hours: u64,
    /// The disk space that this gave back.
    pub bytes_freed: u64,
    /// The hours that were to be evicted, or released to the disk limit, and were not.
    pub kept: Vec<Kept>,
    /// How many items have a bucket's key and no `readings` array. They are not archived.
    pub left_out: u64,
    /// The keys of the first few.
    #[serde(skip)]
    pub first_left_out: Vec<String>,
}

impl Summary {
    pub(super) fn add_file(&mut self, readings: i64, bytes: usize) {
        self.readings += readings;
        self.files += 1;
        self.bytes += bytes as u64;
    }

    pub(super) fn keep(&mut self, start: Timestamp, reason: Reason, key: &str) {
        match self.kept.iter_mut().find(|kept| kept.reason == reason) {
            Some(kept) => kept.hours += 1,
            None => self.kept.push(Kept { reason, hours: 1, first: start, key: key.into() }),
        }
    }

    pub(super) fn leave_out(&mut self, keys: Vec<Vec<u8>>) {
        self.left_out += keys.len() as u64;
        let named = keys.iter().take(NAMED - self.first_left_out.len());
        self.first_left_out.extend(named.map(|key| String::from_utf8_lossy(key).into()));
    }
}

/// The hours that stay in the store for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct Kept {
    /// Why.
    pub reason: Reason,
    /// How many there are.
    pub hours: u64,
    /// The start of the first.
    pub first: Timestamp,
    /// A bucket of that hour to which the reason applies.
    pub key: String,
}

/// Why an hour was not evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// A forwarder has yet to send some of it.
    Unforwarded,
    /// Another of the series' archives has yet to get some of it.
    OtherArchive,
    /// A bucket has other fields, or xattrs, which an archive does not hold.
    MoreThanReadings,
    /// The file that was read back lacks some reading.
    NotInArchive,
}

impl Reason {
    /// Whether it ends by itself, once the hour has been sent somewhere else.
    pub fn is_wait(self) -> bool {
        matches!(self, Self::Unforwarded | Self::OtherArchive)
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hours, first, key, reason } = self;
        let why = match reason {
            Reason::Unforwarded => "has not been forwarded yet",
            Reason::OtherArchive => "is not in this scope's other archives yet",
            Reason::MoreThanReadings => {
                "has fields or xattrs besides its readings, which the archive does not hold"
            }
            Reason::NotInArchive => "has readings that the archive's file lacks when it is read back",
        };
        let count = if *hours == 1 { "1 hour".into() } else { format!("{hours} hours") };
        write!(f, "{count} from {first} on stayed in the store: {key} {why}")
    }
}

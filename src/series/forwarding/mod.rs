//! What of a scope's readings has reached the cluster that it is forwarded to. The answers come from what is in
//! the store, so they need no forwarder, nor a build that has one.

#[cfg(feature = "cluster")]
pub(crate) mod contents;
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) mod ledger;
mod status;

use foldhash::HashSet;
use settee_storage::{Bytes, Collection, Cursor, Meta, Result, Store};

pub use status::{ForwardStatus, Refusal};

use self::ledger::{Kind, Ledger};
use super::READINGS;
use super::key::BucketKey;

/// How far a scope had been forwarded at one moment.
///
/// ```
/// use settee::series::Forwarding;
///
/// let store = settee::Store::temp()?;
/// settee::Series::open(&store, "a.b")?.append("pump-1", r#"{"ts":"2026-12-01T08:15:00Z"}"#)?;
/// let readings = store.collection("a.b.readings")?;
/// assert!(Forwarding::of(&readings)?.is_none());
///
/// let forwarding = Forwarding::start(&readings, "couchbase://db.example.com/prod.iot")?;
/// let bucket = readings.get("reading::pump-1::2026120108")?;
/// assert!(!forwarding.has_forwarded(&bucket.key, &bucket.meta));
/// assert_eq!(forwarding.status()?.backlog_buckets, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Forwarding {
    scope: String,
    ledger: Ledger,
    refused: HashSet<Bytes>,
}

impl Forwarding {
    /// `None` unless the scope with these readings is forwarded.
    pub fn of(readings: &Collection) -> Result<Option<Self>> {
        Ledger::read(readings)?.map(Self::new).transpose()
    }

    /// Each scope that is forwarded.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        let catalog = store.catalog();
        let named = catalog.collections().iter().filter(|info| info.name.collection == READINGS);
        named.filter_map(|info| Self::of(&store.collection_of(info)).transpose()).collect()
    }

    /// From now on the readings are kept for `upstream`. If they were for another, none counts as forwarded.
    pub fn start(readings: &Collection, upstream: &str) -> Result<Self> {
        Self::new(Ledger::start(readings, upstream)?)
    }

    /// Ends forwarding for good, so that nothing is kept for upstream any more. False if there was none.
    pub fn stop(readings: &Collection) -> Result<bool> {
        Ledger::remove(readings)
    }

    fn new(ledger: Ledger) -> Result<Self> {
        let name = ledger.readings.info()?.name;
        let refused = ledger.refused_keys(Kind::Bucket, b"")?.collect::<Result<_>>()?;
        Ok(Self { scope: format!("{}.{}", name.bucket, name.scope), ledger, refused })
    }

    /// The scope, as `bucket.scope`.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// Where it is forwarded to.
    pub fn upstream(&self) -> &str {
        &self.ledger.upstream
    }

    /// Whether upstream has persisted all the readings in this version of a bucket.
    pub fn has_forwarded(&self, key: &[u8], meta: &Meta) -> bool {
        BucketKey::parse(key).is_some()
            && self.ledger.cursor.has_passed(self.ledger.readings.id(), key, meta.seq)
            && !self.refused.contains(key)
    }

    /// Whether that is sure of every version whose sequence number is at most `seq`.
    pub fn has_forwarded_all_until(&self, seq: u64) -> bool {
        self.ledger.cursor.point().includes(seq)
            && (self.refused.is_empty() || seq < self.ledger.state.refused_from)
    }

    /// False if no version whose sequence number is `seq` or more has been forwarded.
    pub(super) fn may_have_forwarded(&self, seq: u64) -> bool {
        self.ledger.cursor.has_passed(self.ledger.readings.id(), &[], seq)
    }

    /// What changes whenever more has been forwarded.
    pub(super) fn progress(&self) -> (&Cursor, u64) {
        (&self.ledger.cursor, self.refused.iter().fold(0, |all, key| all ^ xxhash_rust::xxh3::xxh3_64(key)))
    }

    /// Counts the readings that are stored now as forwarded, for when upstream has them by other means.
    pub fn skip_backlog(self) -> Result<()> {
        let mut changes = self.ledger.changes();
        while changes.next_written()?.is_some() {}
        self.ledger.change(|now| now.follower.save(&changes.cursor()))?;
        self.ledger.follower.forget_remains()
    }
}

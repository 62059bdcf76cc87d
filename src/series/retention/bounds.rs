//! How a store stands against its limits, for `stats`, health checks and metrics.

use serde::Serialize;
use settee_storage::{Collection, Result, Store};

use super::{Dropped, all_readings, keep, room};
use crate::series::{ForwardStatus, Forwarding};

/// A store's room and wear, and what waits in it to be forwarded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bounds {
    /// The most bytes that its folder may take.
    pub disk_limit: Option<u64>,
    /// What the folder takes.
    pub disk_used: u64,
    /// What writes can add under the limit before hours have to go.
    pub disk_free: Option<u64>,
    /// Whether the limit is refusing writes.
    pub full: bool,
    /// Whether the limit may drop readings that have no copy elsewhere.
    pub drop_unforwarded: bool,
    /// What it has written to its files since it was made, as the kernel counts.
    pub bytes_written: u64,
    /// The rate of that over the last day or two. There is none in a store's first minute.
    pub bytes_written_per_day: Option<u64>,
    /// The scopes that are forwarded, have a time to keep, or have had hours dropped.
    pub scopes: Vec<ScopeBounds>,
}

/// One scope's part of [`Bounds`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ScopeBounds {
    /// As `bucket.scope`.
    pub scope: String,
    /// For how long it keeps an hour.
    pub keep_seconds: Option<u64>,
    /// What it has dropped.
    pub dropped: Dropped,
    /// Its backlog, if it is forwarded.
    pub forwarding: Option<ForwardStatus>,
}

impl Bounds {
    /// This lists the folder and reads the metadata of the backlog.
    pub fn of(store: &Store) -> Result<Self> {
        let scopes = all_readings(store).into_iter().filter_map(|it| ScopeBounds::of(&it).transpose());
        let scopes = scopes.collect::<Result<_>>()?;
        let (disk_used, room, written) = (store.measure_disk(), store.disk_room(), store.bytes_written());
        Ok(Self {
            disk_limit: room.map(|room| room.limit),
            disk_used,
            disk_free: room.map(|room| room.free),
            full: room.is_some_and(|room| room.is_full),
            drop_unforwarded: room::drops_unforwarded(store),
            bytes_written: written.total,
            bytes_written_per_day: written.per_day,
            scopes,
        })
    }

    /// The state of each scope that is forwarded.
    pub fn forwarded(&self) -> impl Iterator<Item = &ForwardStatus> {
        self.scopes.iter().filter_map(|scope| scope.forwarding.as_ref())
    }
}

impl ScopeBounds {
    fn of(readings: &Collection) -> Result<Option<Self>> {
        let name = readings.info()?.name;
        let bounds = Self {
            scope: format!("{}.{}", name.bucket, name.scope),
            keep_seconds: keep::setting(readings).map(|keep| keep.as_secs()),
            dropped: Dropped::of(readings)?,
            forwarding: Forwarding::of(readings)?.map(|forwarding| forwarding.status()).transpose()?,
        };
        let is_plain =
            bounds.keep_seconds.is_none() && bounds.dropped.buckets == 0 && bounds.forwarding.is_none();
        Ok((!is_plain).then_some(bounds))
    }
}

//! The store's room, wear and backlog, as `/health` and `/metrics` give them.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use super::health::Page;
use crate::Store;
use crate::series::{Bounds, Dropped, ForwardStatus};

/// Counting a long backlog takes a while, and anyone may ask. It gets at most one part in this many of the time.
const REST_PER_COUNT: u32 = 20;

/// The last figures, and until when they will do.
#[derive(Default)]
pub struct RecentBounds(Mutex<Option<(Instant, Option<Arc<Bounds>>)>>);

impl RecentBounds {
    /// `None` if damage or a failed disk hides them.
    pub(super) fn get(&self, store: &Store) -> Option<Arc<Bounds>> {
        let mut recent = self.0.lock();
        let started = Instant::now();
        recent.take_if(|(until, _)| *until <= started);
        let (_, bounds) = recent.get_or_insert_with(|| {
            let bounds = Bounds::of(store).ok().map(Arc::new);
            (started + started.elapsed() * REST_PER_COUNT, bounds)
        });
        bounds.clone()
    }
}

/// What `/health` says beside its status. It names no scope or host, as it needs no login.
#[derive(Serialize)]
pub(super) struct Summary {
    disk_used: u64,
    disk_limit: Option<u64>,
    bytes_written_per_day: Option<u64>,
    dropped_unforwarded_readings: u64,
    /// Over all scopes that are forwarded, if any is.
    #[serde(flatten)]
    backlog: Option<Backlog>,
}

#[derive(Serialize)]
struct Backlog {
    backlog_buckets: u64,
    backlog_bytes: u64,
    backlog_age_seconds: u64,
    refused: u64,
    failing: bool,
    last_error_at: Option<Timestamp>,
    last_error: Option<String>,
}

impl Summary {
    /// An error's text names upstream, so only a caller who `is_trusted` gets it.
    pub fn of(bounds: &Bounds, is_trusted: bool) -> Self {
        let sum = |figure: fn(&ForwardStatus) -> u64| bounds.forwarded().map(figure).sum();
        let shown = |error: String| if is_trusted { error } else { "log in to see it".into() };
        let backlog = bounds.forwarded().max_by_key(|it| it.last_error_at).map(|latest| Backlog {
            backlog_buckets: sum(|it| it.backlog_buckets),
            backlog_bytes: sum(|it| it.backlog_bytes),
            backlog_age_seconds: bounds.forwarded().map(|it| it.backlog_age_seconds).fold(0, u64::max),
            refused: sum(|it| it.refused),
            failing: bounds.forwarded().any(|it| it.failing),
            last_error_at: latest.last_error_at,
            last_error: latest.last_error.clone().map(shown),
        });
        Self {
            disk_used: bounds.disk_used,
            disk_limit: bounds.disk_limit,
            bytes_written_per_day: bounds.bytes_written_per_day,
            dropped_unforwarded_readings: bounds
                .scopes
                .iter()
                .map(|it| it.dropped.unforwarded_readings)
                .sum(),
            backlog,
        }
    }
}

/// A name, what it means, and where it comes from.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_STORE: [Metric<Bounds>; 5] = [
    ("disk_used_bytes", "What the store's folder takes", |it| Some(it.disk_used)),
    ("disk_limit_bytes", "The most that it may take", |it| it.disk_limit),
    ("disk_full", "Whether that limit is refusing writes", |it| Some(it.full.into())),
    ("written_bytes_total", "Bytes written to files since the store was made", |it| Some(it.bytes_written)),
    ("written_bytes_per_day", "The rate of that over the last day or two", |it| it.bytes_written_per_day),
];

const OF_DROPPED: [Metric<Dropped>; 2] = [
    ("dropped_buckets_total", "Hourly buckets evicted", |it| Some(it.buckets)),
    ("dropped_unforwarded_readings_total", "Readings evicted that had no copy elsewhere", |it| {
        Some(it.unforwarded_readings)
    }),
];

const OF_FORWARDING: [Metric<ForwardStatus>; 7] = [
    ("backlog_buckets", "Buckets with readings that upstream may lack", |it| Some(it.backlog_buckets)),
    ("backlog_bytes", "Their size as JSON", |it| Some(it.backlog_bytes)),
    ("backlog_age_seconds", "How long the oldest of those has waited", |it| Some(it.backlog_age_seconds)),
    ("forward_readings_total", "Readings that upstream has acknowledged", |it| Some(it.readings_sent)),
    ("forward_refused", "Items that upstream has refused", |it| Some(it.refused)),
    ("forward_failing", "Whether the latest attempt failed", |it| Some(it.failing.into())),
    ("forward_last_success_timestamp_seconds", "When upstream last took something", |it| {
        it.last_success.map(unix_seconds)
    }),
];

const LAST_ERROR: &str = "forward_last_error_timestamp_seconds";

pub(super) fn measure(page: &mut Page, bounds: &Bounds) {
    for (name, help, figure) in OF_STORE {
        figure(bounds).inspect(|&value| page.single(name, help, value));
    }
    by_scope(page, &OF_DROPPED, bounds.scopes.iter().map(|it| (&it.scope, &it.dropped)).collect());
    by_scope(page, &OF_FORWARDING, bounds.forwarded().map(|it| (&it.scope, it)).collect());
    let errors = bounds.forwarded().filter_map(|it| Some((it, it.last_error.as_ref()?, it.last_error_at?)));
    for (index, (status, error, time)) in errors.enumerate() {
        if index == 0 {
            page.head(LAST_ERROR, "When an attempt last failed, and why");
        }
        page.sample(LAST_ERROR, &[("scope", &status.scope), ("error", error)], unix_seconds(time));
    }
}

fn by_scope<T>(page: &mut Page, metrics: &[Metric<T>], scopes: Vec<(&String, &T)>) {
    for (name, help, figure) in metrics.iter().filter(|_| !scopes.is_empty()) {
        page.family(name, help, "scope", scopes.iter().filter_map(|&(scope, it)| Some((scope, figure(it)?))));
    }
}

fn unix_seconds(time: Timestamp) -> u64 {
    time.as_second().try_into().unwrap_or(0)
}

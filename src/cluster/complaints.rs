//! Hears why the SDK cannot connect. It tries for ever, and gives the cause only to its log.

use std::fmt;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// If the SDK comes to word these otherwise, a failure to connect is a plain timeout.
const ONE_HOST_FAILED: &str = "Failed to connect to endpoint: ";
const ALL_HOSTS_FAILED: &str = "Failed to fetch config from any source";

#[derive(Default)]
pub(super) struct Complaints {
    latest: Mutex<Option<String>>,
    all_failed: Notify,
}

impl Complaints {
    /// Waits until the SDK has tried every host in vain.
    pub async fn all_failed(&self) {
        self.all_failed.notified().await;
    }

    pub fn latest(&self) -> Option<String> {
        self.latest.lock().clone()
    }
}

impl Visit for &Complaints {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        if let Some(cause) = text.strip_prefix(ONE_HOST_FAILED) {
            *self.latest.lock() = Some(cause.into());
        } else if text == ALL_HOSTS_FAILED {
            self.all_failed.notify_one();
        }
    }
}

impl Subscriber for Complaints {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::INFO
            && metadata.target() == "couchbase_core::agent"
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut &*self);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

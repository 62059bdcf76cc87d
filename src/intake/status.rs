//! What has come in since the server started, and what has gone wrong.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Notify;
use super::rejects::{COLLECTION, Rejects};
use crate::series::Appended;

/// Bad rows are mentioned at most this often.
const TIME_BETWEEN_MENTIONS: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Mqtt,
    Http,
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Payloads,
    Readings,
    Duplicates,
    Rejected,
    Ignored,
    Refused,
}

impl Source {
    pub const ALL: [(Self, &str); 2] = [(Self::Mqtt, "mqtt"), (Self::Http, "http")];
}

impl Count {
    /// Each with its name and meaning.
    pub const ALL: [(Self, &str, &str); 6] = [
        (Self::Payloads, "payloads", "Messages and requests received"),
        (Self::Readings, "readings", "Readings stored"),
        (Self::Duplicates, "duplicates", "Readings and retransmitted messages left out as repeats"),
        (Self::Rejected, "rejected", "Bad rows and payloads"),
        (
            Self::Ignored,
            "ignored",
            "Messages that were empty, ignored by topic, or retained and without a time",
        ),
        (Self::Refused, "refused", "Messages and requests that the store could not take"),
    ];
}

#[derive(Default)]
pub(crate) struct Status {
    counts: [[AtomicU64; Count::ALL.len()]; Source::ALL.len()],
    pub mqtt_clients: AtomicU64,
    pub is_subscribed: AtomicBool,
    /// Why the link to the broker is down.
    pub broker_error: Mutex<Option<String>>,
    /// Why the last batch was refused, unless one has been stored since.
    refusal: Mutex<Option<String>>,
    last_mention: Mutex<Option<Instant>>,
    notify: Option<Notify>,
}

impl Status {
    pub(super) fn new(notify: Option<Notify>) -> Self {
        Self { notify, ..Self::default() }
    }

    pub fn add(&self, source: Source, count: Count, more: u64) {
        self.counts[source as usize][count as usize].fetch_add(more, Ordering::Relaxed);
    }

    pub fn get(&self, source: Source, count: Count) -> u64 {
        self.counts[source as usize][count as usize].load(Ordering::Relaxed)
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.lock().clone()
    }

    pub fn say(&self, line: impl Display) {
        self.notify.iter().for_each(|notify| notify(&line.to_string()));
    }

    pub(super) fn stored(&self, source: Source, appended: Appended, rejects: &Rejects, scope: &str) {
        self.add(source, Count::Readings, appended.readings);
        self.add(source, Count::Duplicates, appended.duplicates);
        self.add(source, Count::Rejected, rejects.count);
        if appended.readings > 0 && self.refusal.lock().take().is_some() {
            self.say("Readings are being stored again");
        }
        let Some(first) = rejects.kept.first() else { return };
        let mut last = self.last_mention.lock();
        if last.is_none_or(|last| last.elapsed() >= TIME_BETWEEN_MENTIONS) {
            *last = Some(Instant::now());
            let (origin, reason) = (&first.origin, &first.reason);
            self.say(format_args!("rejected: {origin}: {reason}. Bad rows are kept in {scope}.{COLLECTION}"));
        }
    }

    pub fn refusing(&self, cause: &dyn Display) {
        if self.refusal.lock().replace(cause.to_string()).is_none() {
            self.say(format_args!("error: readings are not being acknowledged: {cause}"));
        }
    }
}
